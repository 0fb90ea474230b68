"""A scikit-learn classifier that meets a specification: a rule list, or guards around another."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from html import escape
from numbers import Integral
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import check_array, check_random_state
from sklearn.utils.class_weight import compute_class_weight
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import (
    check_consistent_length,
    check_is_fitted,
    column_or_1d,
    validate_data,
)

from cmr_model.api.keywords import Keywords
from cmr_model.api.problems import to_specification
from cmr_model.api.wrapping import Wrapped, fitted, for_scores
from cmr_model.classifier_model import ClassifierModel
from cmr_model.core.errors import NoDecisionError, note
from cmr_model.core.predictions import Predictions
from cmr_model.data.choices import Choices
from cmr_model.data.columns import Categorical, Valued
from cmr_model.data.files import read_training
from cmr_model.data.formats.frames import as_pandas, is_frame
from cmr_model.data.layout import Layout
from cmr_model.data.own_classifier import lifted
from cmr_model.data.spellings import MISSING
from cmr_model.data.training import TrainingTable, screen
from cmr_model.learn.classifiers.importing import Foreign
from cmr_model.learn.search.tables import to_search, with_used_cuts
from cmr_model.model.notebook import rules_html
from cmr_model.model.rule_model import RuleModel
from cmr_model.rule_list import RuleListModel
from cmr_verify import InputError, Rulebook
from cmr_verify.toolkit import PathLike, Specification, some_of


class _BadInput(InputError, ValueError):
    """Scikit-learn's users expect a `ValueError`."""


class _NoDecision(NoDecisionError, ValueError):
    """The same for some rows."""


class CMRClassifier(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """An ordered list of rules, of which the first that fires decides; or your own classifier.

    It takes arrays, and frames of pandas, Polars or Arrow with numbers, categories and missing
    values. A frame is read by its column names.

    Parameters
    ----------
    estimator : a classifier, fitted or not, that decides wherever the guards leave a choice. With
        "trees", boosted trees are fitted to keep `increasing` and its like. None is a rule list.
    rules : the most rules beside the default class; None is 31. The data may support fewer.
    class_weight : `{class: cost of a mistake on one of its rows}`, or "balanced".
    enforce : one or more property files. `fit` ends with rules that pass them, or raises.
    positive : of two classes, the one to learn rules for, as `--positive` does.
    hide, cut, categorical, open : as the options of `cmr-model train`.
    random_state : fixes the search.

    Attributes
    ----------
    rulebook_ : the rules, for `cmr_verify`. A task is named `TARGET=CLASS`, by `y.name` or "y".
    model_ : the model, which edits and explains.
    estimator_ : the fitted copy of your classifier, if you gave one.
    """

    def __init__(
        self,
        estimator: Any = None,
        *,
        rules: int | None = None,
        class_weight: Any = None,
        enforce: Any = None,
        positive: Any = None,
        hide: Any = None,
        cut: Any = None,
        categorical: Any = None,
        open: Any = None,
        random_state: Any = 1,
    ) -> None:
        self.estimator = estimator
        self.rules = rules
        self.class_weight = class_weight
        self.enforce = enforce
        self.positive = positive
        self.hide = hide
        self.cut = cut
        self.categorical = categorical
        self.open = open
        self.random_state = random_state

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Whole weights count as so many rows. Others are scaled to a mean of 1."""
        frame, target = self._frame(X, reset=True), str(getattr(y, "name", None) or "y")
        y = column_or_1d(y, warn=True)
        if pd.isna(y).any():
            raise ValueError("y contains NaN: leave out the rows that have no class")
        check_classification_targets(check_array(y, ensure_2d=False, dtype=None, input_name="y"))
        check_consistent_length(frame, y)
        weights = _weights(sample_weight, len(y))
        while target in frame:
            target += "_"
        classes, kept = np.unique(y), weights > 0
        frame, y, weights = frame[kept], y[kept], weights[kept]
        if len(seen := np.unique(y)) < 2:
            raise ValueError("y has one class, and a classifier needs two")
        if self.positive is not None and len(seen) > 2:
            raise ValueError(f"positive is for two classes, and y has {len(seen)}")
        with _as_value_errors():
            labels = pd.Series(y, frame.index, name=target)
            self._takes_array = not is_frame(X)
            if self.estimator is None or self.estimator == "trees":
                data = self._table(frame, labels, self._choices(target))
                tasks = _tasks(data.schema, seen.tolist())
                costs = {tasks[c]: cost for c, cost in self._costs(classes, y, weights).items()}
                self.model_ = self._learned(data, weights, cost=costs)
            else:
                given = None if sample_weight is None else np.asarray(sample_weight)[kept]
                wrapped = fitted(self.estimator, self._given(frame), y, given)
                self.estimator_, classes = wrapped.estimator, np.asarray(wrapped.labels)
                self.model_ = self._around(wrapped, frame, labels)
                tasks = _tasks(self.model_.reader.schema, wrapped.labels)
        names = list(self.model_.vocabulary.tasks)
        places = {task: at for at, task in enumerate(names)}
        # After the tasks come "no task is true", and then a class that had no weight.
        self._places = [
            places.get(tasks[label], len(names)) if label in tasks else len(names) + 1
            for label in classes.tolist()
        ]
        self.classes_ = classes
        return self

    def predict(self, X: Any) -> NDArray[Any]:
        """The class that the rules give each row.

        A row that can get no decision raises `ValueError`. `model_.decide` marks it instead.
        """
        said = self._predictions(X).tasks
        labels: NDArray[Any] = self.classes_[self._by_class(said).argmax(1)]
        return labels

    def predict_proba(self, X: Any) -> NDArray[np.float64]:
        """The probability of each class, which is 0 where the guards rule the class out.

        Unless costs decide, the predicted class is lifted to be the likeliest.
        """
        predictions = self._predictions(X)
        chances, said = self._by_class(predictions.probabilities), self._by_class(predictions.tasks)
        has_trend = len(self.classes_) > 2 and self.model_.state.monotone  # Lifting could break it.
        chances /= chances.sum(1, keepdims=True)
        is_lifted = self.class_weight is None and not has_trend
        return np.asarray(lifted(chances, said > 0) if is_lifted else chances, float)

    def estimate_label(self, X: Any) -> NDArray[np.float64]:
        """The calibrated probability that a row's label is each class, whatever the guards say.

        It is no decision, and no proof covers it.
        """
        chances = self._by_class(self._predictions(X).scores)
        shares: NDArray[np.float64] = chances / chances.sum(1, keepdims=True)
        return shares

    @property
    def rulebook_(self) -> Rulebook:
        """The rules that it decides with."""
        check_is_fitted(self)
        return self.model_.rulebook

    def save(self, folder: PathLike, *, overwrite: bool = False) -> None:
        """Write a run, for `cmr_model.load` and the commands."""
        check_is_fitted(self)
        self.model_.save(folder, overwrite=overwrite)

    def _frame(self, X: Any, reset: bool) -> pd.DataFrame:
        if is_frame(X):
            with _as_value_errors():
                X = as_pandas(X)
            if not reset:
                X = self._in_order(X)
        else:
            X = np.array(X, object) if isinstance(X, list | tuple) else X
            X = check_array(X, dtype=None, ensure_all_finite=False, estimator=self)
        validate_data(self, X, reset=reset, skip_check_array=True)
        if reset:
            unnamed = (f"x{at}" for at in range(self.n_features_in_))
            self._columns = list(getattr(self, "feature_names_in_", unnamed))
            self._labels = list(pd.DataFrame(X).columns)
        return pd.DataFrame(X).set_axis(self._columns, axis=1).reset_index(drop=True)

    def _in_order(self, X: pd.DataFrame) -> pd.DataFrame:
        """The columns as `fit` had them. Named ones are never taken by their position."""
        if hasattr(self, "feature_names_in_"):
            if X.columns.is_unique and set(X.columns) == set(self._columns):
                return X[self._columns]
        elif any(isinstance(name, str) for name in X.columns):
            if set(X.columns) != set(self._columns):
                raise ValueError("X has column names, and fit was given none: pass an array")
            return X[self._columns].set_axis(range(len(self._columns)), axis=1)
        elif list(X.columns) != self._labels and set(X.columns) == set(self._labels):
            return X[self._labels]
        return X

    def _given(self, frame: pd.DataFrame) -> Any:
        """The rows as the user's classifier takes them."""
        return frame.to_numpy() if self._takes_array else frame.set_axis(self._labels, axis=1)

    def _choices(self, target: str) -> Choices:
        given = {"positive": self.positive, "cut": self.cut, "categorical": self.categorical}
        keywords = Keywords({"target": target, "open": self.open, **given})
        words = () if self.enforce is None else Specification.read(self.enforce).words
        choices = Choices(**keywords.take(Choices), _words=frozenset(words), _keep_ids=True)
        return replace(choices, categorical=(*choices.categorical, target))

    def _table(self, frame: pd.DataFrame, y: "pd.Series[Any]", choices: Choices) -> TrainingTable:
        """A complete column may be missing later, unless a blank could slip past a requirement."""
        layout = Layout(not_missing=tuple(set(MISSING).intersection(map(str, y.unique())) - {""}))
        data = read_training(pd.concat([frame, y.map(str)], axis=1), choices, layout)
        if self.enforce is not None:
            return data
        columns = (
            replace(c, missing=True) if isinstance(c, Valued) and c.role == "concept" else c
            for c in data.schema.columns
        )
        return replace(data, schema=replace(data.schema, columns=tuple(columns)))

    def _costs(self, classes: NDArray[Any], y: NDArray[Any], weights: Any) -> dict[Any, float]:
        seen = np.unique(y)
        if self.class_weight is None:
            return {}
        if self.class_weight == "balanced":
            return {c: weights.sum() / len(seen) / weights[y == c].sum() for c in seen.tolist()}
        costs = compute_class_weight(self.class_weight, classes=classes, y=classes).clip(1e-6, 1e6)
        return dict(zip(seen.tolist(), costs[np.isin(classes, seen)].tolist(), strict=True))

    def _around(self, wrapped: Wrapped, frame: pd.DataFrame, y: "pd.Series[Any]") -> RuleModel:
        """Its trees are taken only if they decide the training rows as it does."""
        if self.class_weight is not None:
            raise InputError(
                "class_weight is for a model that is fitted here", "set the estimator's"
            )
        choices, given = self._choices(str(y.name)), self._given(frame)
        if foreign := wrapped.trees(self._columns):
            try:
                data = self._table(frame, y, replace(choices, _features=foreign.features))
                is_same = wrapped.agrees(*foreign.suited(data, ()), given)
            except InputError:
                is_same = False
            if is_same:
                return self._learned(data, None, foreign)
        data = self._table(frame, y, for_scores(choices, frame))
        data, own = wrapped.with_scores(replace(data, notes=()), frame, given)
        model = self._learned(data, None)
        assert isinstance(model, ClassifierModel)
        model.use(own)
        return model

    def _learned(
        self, data: TrainingTable, weights: Any, foreign: Foreign | None = None, **settings: Any
    ) -> RuleModel:
        seed = self.random_state
        seed = seed if isinstance(seed, Integral) else check_random_state(seed).randint(2**31)
        specification = None if self.enforce is None else Specification.read(self.enforce)
        data, imported = to_specification(data, specification, foreign)
        wide, problem = to_search(data, int(seed), weights, for_trees=self.estimator is not None)
        note(*data.notes, *problem.notes, *screen(data.table, data.schema))
        settings |= {
            "rules": self.rules,
            "seed": seed,
            "hide": () if self.hide is None else self.hide,
        }
        model: RuleModel
        if self.estimator is None:
            model = RuleListModel.for_problem(problem, **settings)
        else:
            model = ClassifierModel.for_problem(problem, imported, **settings)
        model.add_label_classes(problem.train)
        if specification is None:
            model.fit(problem.train)
        else:
            model.enforcement = model.enforce(specification, problem.train)
            note(*model.enforcement.warnings)
        model.narrow(with_used_cuts(data, wide, model.parts.concepts_read).schema)
        return model

    def _predictions(self, X: Any) -> Predictions:
        check_is_fitted(self)
        with _as_value_errors():
            frame, own = self._frame(X, reset=False), self.model_.reader.classifier
            said = self.model_.predict(
                frame.assign(**own.scores(self._given(frame))) if own else frame
            )
        if not (has_class := self._by_class(said.tasks).any(1)).all():
            raise ValueError(f"the guards rule out every class for row {has_class.argmin() + 1}")
        return said

    def _by_class(self, by_task: NDArray[Any]) -> NDArray[np.float64]:
        values = by_task.astype(float)
        columns = np.column_stack([values, (1 - values.sum(1)).clip(0), np.zeros(len(values))])
        return columns[:, self._places]

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "classes_")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = True
        return tags

    def _repr_html_(self) -> str:
        rules = rules_html(self.rulebook_) if self.__sklearn_is_fitted__() else ""
        return f"<pre>{escape(repr(self))}</pre>{rules}"

    def _repr_mimebundle_(self, **_: Any) -> dict[str, str]:
        return {"text/plain": repr(self), "text/html": self._repr_html_()}


def _tasks(schema: Any, labels: list[Any]) -> dict[Any, str]:
    """The name of each class, as a task."""
    (column,) = (c for c in schema.having("target") if isinstance(c, Categorical))
    values = {label: column.value_of(str(label)) for label in labels}
    if len(set(values.values()) - {None}) < len(values):
        raise InputError(f"the classes {some_of(labels)} cannot be told apart by their names")
    return {label: f"{column.name}={value}" for label, value in values.items()}


def _weights(given: Any, rows: int) -> NDArray[np.float64]:
    if given is None:
        return np.ones(rows)
    weights: NDArray[np.float64] = check_array(
        given, ensure_2d=False, dtype=float, input_name="sample_weight"
    )
    if weights.shape != (rows,) or (weights < 0).any():
        raise ValueError(f"sample_weight must be {rows} numbers from 0 up, one for each row")
    if not weights.any():
        raise ValueError("sample_weight must hold a weight above zero")
    return weights / weights[weights > 0].mean() if (weights % 1).any() else weights


@contextmanager
def _as_value_errors() -> Iterator[None]:
    try:
        yield
    except NoDecisionError as error:
        raise _NoDecision(error.message, error.hint, error.causes) from None
    except InputError as error:
        raise _BadInput(error.message, error.hint) from None
