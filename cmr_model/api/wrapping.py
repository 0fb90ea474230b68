"""A user's classifier inside `CMRClassifier`: as trees if we can see into it, or else as scores."""

from contextlib import suppress
from copy import deepcopy
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.utils.validation import check_is_fitted

from cmr_model.classifier_model import ClassifierModel
from cmr_model.data.choices import Choices
from cmr_model.data.columns import Categorical, Score
from cmr_model.data.guessing import COMMON_CATEGORIES
from cmr_model.data.own_classifier import OwnClassifier
from cmr_model.data.training import TrainingTable
from cmr_model.learn.classifiers.importing import Foreign, Imported
from cmr_model.learn.search.tables import encoded
from cmr_verify import InputError
from cmr_verify.toolkit import some_of, value_name

_MOST_NODES = 300_000  # of a forest that is read
_COMPARED = 20_000  # rows


class Wrapped(NamedTuple):
    """A fitted `estimator`, and the label of each of its classes."""

    estimator: Any
    labels: list[Any]

    def trees(self, columns: list[str]) -> Foreign | None:
        """Its trees, if it has some that can be read. Its features are these columns."""
        members = np.ravel(getattr(self.estimator, "estimators_", [self.estimator]))
        if sum(each.tree_.node_count for each in members if hasattr(each, "tree_")) <= _MOST_NODES:
            with suppress(InputError):
                found = Foreign.read(self.estimator, columns)
                classes = tuple(map(str, self.labels))
                return replace(found, model=found.model._replace(classes=classes), has_labels=True)
        return None

    def agrees(self, data: TrainingTable, imported: Imported, given: Any) -> bool:
        """Whether its `imported` trees decide some of the table's rows as it does those `given`."""
        rows = np.random.default_rng(0).permutation(len(data))[:_COMPARED]
        problem = encoded(data.take(rows))
        model = ClassifierModel.for_problem(problem, imported)
        model.add_label_classes(problem.train)
        said = np.ravel(self.estimator.predict(given))[rows]
        codes = (said[:, None] == np.asarray(self.estimator.classes_)).argmax(1)
        (target,) = (each for each in data.schema.having("target") if isinstance(each, Categorical))
        names = np.array(
            [value_name(target.name, str(target.value_of(str(y)))) for y in self.labels]
        )
        expected = names[codes][:, None] == np.array(target.names)
        return bool((model.parts.decide(problem.train).tasks == expected).all())

    def with_scores(
        self, data: TrainingTable, frame: pd.DataFrame, given: Any
    ) -> tuple[TrainingTable, OwnClassifier]:
        """The table with its scores of the rows, which are `given` as it takes them."""
        (target,) = (each for each in data.schema.having("target") if isinstance(each, Categorical))
        values = [target.value_of(str(label)) or str(label) for label in self.labels]
        scores = {
            value: Score(f"score of {task}", "score", task)
            for value in values
            if target.positive in ("", value) and (task := value_name(target.name, value))
        }
        columns = [scores[value].name if value in scores else None for value in values]
        own = OwnClassifier.of(self.estimator, frame, not isinstance(given, pd.DataFrame), columns)
        wider = replace(target, values=tuple(values))
        others = (wider if each is target else each for each in data.schema.columns)
        schema = replace(data.schema, columns=(*others, *scores.values()))
        return replace(data, table=own.added(data.table, own.scores(given)), schema=schema), own


def fitted(estimator: Any, given: Any, y: Any, weights: Any) -> Wrapped:
    """A copy of the estimator, which is fitted to these rows unless it was fitted before."""
    if not (hasattr(estimator, "fit") and hasattr(estimator, "predict")):
        hint = "the most rules of a rule list are passed as rules="
        raise InputError(f'estimator must be a classifier or "trees", not {estimator!r}', hint)
    try:
        check_is_fitted(estimator)
    except NotFittedError:
        labels, codes = np.unique(y, return_inverse=True)
        wants_codes = type(estimator).__module__.startswith("xgboost")
        more = {} if weights is None else {"sample_weight": weights}
        estimator = clone(estimator).fit(given, codes if wants_codes else y, **more)
        if wants_codes:
            return Wrapped(estimator, labels.tolist())
    else:
        if weights is not None:
            raise InputError("sample_weight is for fitting, and this classifier is fitted already")
        estimator = deepcopy(estimator)  # Or fitting it again would change this model.
    if not hasattr(estimator, "classes_"):
        raise InputError(f"a {type(estimator).__name__} is no classifier: it has no classes_")
    labels = np.asarray(estimator.classes_).tolist()
    if strangers := [label for label in np.unique(y).tolist() if label not in labels]:
        fact = f"y has {some_of(strangers)}, and the classifier was fitted on {some_of(labels)}"
        raise InputError(fact, "pass the labels that it was fitted on")
    return Wrapped(estimator, labels)


def for_scores(choices: Choices, frame: pd.DataFrame) -> Choices:
    """The classifier reads all columns. Texts and ids need not become concepts for that."""
    texts = frame.infer_objects().select_dtypes(exclude=["number", "bool"])
    wide = (str(name) for name, values in texts.items() if values.nunique() > COMMON_CATEGORIES)
    return replace(choices, ignore=tuple(name for name in wide if name not in choices.categorical))
