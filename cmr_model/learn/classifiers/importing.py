"""Trees that were fitted elsewhere, as the selector for a table."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np

from cmr_model.core import flags
from cmr_model.core.arrays import softmax
from cmr_model.data.columns import Categorical, Valued
from cmr_model.data.imported import concepts_for
from cmr_model.data.spellings import readings
from cmr_model.data.training import TrainingTable
from cmr_model.learn.classifiers.boosting import renamed
from cmr_verify import InputError
from cmr_verify.toolkit import Ensemble, Feature, Output, read_model, some_of, value_name

MOST_CONCEPTS = 10_000
_SAMPLE = 2000  # rows, by which classes that have only numbers are told apart


class Imported(NamedTuple):
    """Trees over a table's concepts. On a tie, a lone task says yes only if `yes_wins_ties`."""

    ensemble: Ensemble
    yes_wins_ties: bool


@dataclass(frozen=True)
class Foreign:
    """A model of trees over its own features.

    Attributes:
        features: Under the names of the columns that they are read from.
        model: What the verifier has read.
        has_labels: Whether its classes are the labels that it was fitted on. A file has numbers.
    """

    features: tuple[Feature, ...]
    model: Any
    has_labels: bool

    @classmethod
    def read(cls, source: Any, columns: Sequence[str] | None = None) -> Self:
        """From a file or a fitted classifier, whose features may be these `columns` in order."""
        labels = list(getattr(source, "classes_", ()))
        model = read_model(source, "?", positive=labels[1] if len(labels) == 2 else None)
        if (count := len(model.rulebook.concepts)) > MOST_CONCEPTS:
            fact = f"the trees have {count:,} thresholds, and the limit is {MOST_CONCEPTS:,}"
            raise InputError(
                fact, f"use their scores instead, with {flags.scores} or CMRClassifier"
            )
        names = columns or [each.name for each in model.features]
        named, numbers = zip(model.features, names, strict=True), list(range(len(labels)))
        labels = [str(each) if isinstance(each, np.bool_) else each for each in labels]
        return cls(
            tuple(each._replace(name=name) for each, name in named),
            model,
            labels not in ([], numbers),
        )

    def suited(self, data: TrainingTable, named: Collection[str]) -> tuple[TrainingTable, Imported]:
        """The table with its classes in the trees' order, and the trees over its concepts.

        A blank is false of every comparison, so it would slip past a requirement. A column that
        has none, and that gives a `named` concept, therefore takes none.
        """
        table, targets = data.table, data.schema.labels("target")
        if len(targets) != 1 or not isinstance(target := targets[0], Categorical):
            raise InputError("imported trees are for one target, whose values are classes")
        columns: dict[str, Any] = {column.name: column for column in data.schema.columns}
        meaning: dict[str, list[str]] = {}
        for own, feature in zip(self.features, self.model.features, strict=True):
            column: Valued = columns[table.require(own.name)]
            is_named = any(name in named for name in column.names)
            is_complete = table.values(column.name).present.all()
            if is_named and is_complete and not any(n in named for n in column.missing_names):
                column = columns[column.name] = replace(column, missing=False)
            meaning |= concepts_for(feature, column)
        data = replace(data, schema=replace(data.schema, columns=tuple(columns.values())))
        values, notes = self._values(data, target, meaning)
        if not target.positive:  # The first class wins a tie.
            first = values if self._first_wins_ties else values[::-1]
            columns[target.name] = replace(target, values=tuple(first))
        schema = replace(data.schema, columns=tuple(columns.values()))
        outputs = [
            Output(target.names[0], value == target.positive)
            if target.positive
            else Output(value_name(target.name, value))
            for value in values
        ]
        yes_wins_ties = (values[0] == target.positive) == self._first_wins_ties
        imported = Imported(self._over(meaning, outputs), yes_wins_ties)
        return replace(data, schema=schema, notes=(*data.notes, *notes)), imported

    @property
    def _first_wins_ties(self) -> bool:
        tasks = self.model.rulebook.tasks
        return bool(len(tasks) > 1 or tasks[0].rules[0].never)

    def _over(self, meaning: dict[str, list[str]], outputs: list[Output]) -> Ensemble:
        """`outputs` has one for each class. Of two classes, the first may have no score."""
        own = self.model.ensemble
        trees, scored = renamed(own, meaning), outputs[-len(own.outputs) :]
        return Ensemble.of(trees, scored, own.base, own.link, own.scale, own.values.dtype)

    def _values(
        self, data: TrainingTable, target: Categorical, meaning: dict[str, list[str]]
    ) -> tuple[list[str], list[str]]:
        """The target's value for each of the trees' classes, and a note if that was inferred."""
        classes = self.model.classes
        if target.positive and len(classes) > 2:
            raise InputError(
                f"the trees have {len(classes)} classes", f"leave {flags.positive} out"
            )
        named = [target.value_of(label) for label in classes]
        is_numbered = all(readings(value) for value in target.values)
        # The class 1 of a file need not be a table's yes. The table may lack a class.
        if (self.has_labels or is_numbered) and set(target.values) == set(named) - {None}:
            return [value or label for value, label in zip(named, classes, strict=True)], []
        hint = f"write the target as the trees number its classes, from 0 to {len(classes) - 1}"
        if len(target.values) != len(classes) or (self.has_labels and any(named)):
            theirs, ours = some_of(classes), some_of(target.values)
            raise InputError(f"the trees have the classes {theirs}, and the table {ours}", hint)
        some = data.take(np.random.default_rng(0).permutation(len(data))[:_SAMPLE])
        ensemble = self._over(meaning, [Output(str(at)) for at in range(len(classes))])
        read = list(map(data.schema.vocabulary().concept, ensemble.inputs))
        scores = ensemble.scores(some.concepts()[:, read])
        scores = scores[:, :-1] if len(ensemble.outputs) > 1 else scores[:, ::-1]
        chances = softmax(scores.T).T if ensemble.link == "softmax" else scores
        is_of = np.equal.outer(target.match(some.table), range(len(classes)))
        means = is_of.T @ chances / is_of.sum(0).clip(1)[:, None]
        best, ranked = means.argmax(0), np.sort(means, 0)
        if len(set(best)) < len(classes) or (ranked[-1] < 1.02 * ranked[-2]).any():
            raise InputError("the labels do not show which class of the trees is which", hint)
        values = [target.values[at] for at in best]
        pairs = some_of(
            f'{label} is "{value}"' for label, value in zip(classes, values, strict=True)
        )
        return values, [f"by how the trees score these rows, their class {pairs}"]
