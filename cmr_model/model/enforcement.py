"""What meeting a specification took and cost."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np

from cmr_model.core.errors import RequirementError
from cmr_model.core.predictions import Predictions
from cmr_model.core.problem import Part
from cmr_model.core.samples import Labelled
from cmr_model.core.vocabulary import Vocabulary
from cmr_verify import Edit, Guard, InputError, Report, Rulebook
from cmr_verify.toolkit import some_of

_IDLE = "--strict and --require refuse a vacuous statement: if it is meant, write a -> b as !a | b"


@dataclass(frozen=True)
class Enforcement:
    """What it took to meet a specification, what that cost, and the check that the model passes."""

    edits: tuple[Edit, ...]
    accuracy_before: float
    accuracy_after: float
    report: Report
    measured_on: str = "held-out"  # or the validation, or the training examples
    guards: tuple[Guard, ...] = ()
    hidden: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()

    @property
    def accuracy_loss(self) -> float:
        """As a share of the examples: 0.01 is one point. It may be negative."""
        return round(self.accuracy_before - self.accuracy_after, 12)

    @property
    def warnings(self) -> list[str]:
        """What the user should know, although the model passes."""
        checked = (text for each in self.report.results for text in each.warnings)
        idle = [] if self.report.strict else [_IDLE]
        return list(dict.fromkeys([*self.notes, *checked, *idle]))

    def within(self, limit: float | None) -> Self:
        """Raise if more than this share of accuracy was lost."""
        if limit is not None and self.accuracy_loss > limit:
            steps = [*self.guards, *self.edits, *(f"hide {name}" for name in self.hidden)]
            raise RequirementError(
                f"the specification costs {100 * self.accuracy_loss:.2f} points of accuracy "
                f"({self.accuracy_before:.2%} to {self.accuracy_after:.2%}), "
                f"and the limit is {100 * limit:g}",
                f"it takes: {some_of(steps, 5)}",
            )
        return self


def measuring(train: Part, validation: Part | None, test: Part | None) -> tuple[Part, str]:
    """The examples on which the cost is measured, and the word for them."""
    if test:
        return test, "held-out"
    return (validation, "validation") if validation else (train, "training")


def constant_tasks(said: Predictions, examples: Labelled) -> Iterator[str]:
    """A note for each task that has one value on all these examples, while its labels have both."""
    labels = np.asarray(examples.tasks).T
    for name, values, label in zip(said.vocabulary.tasks, said.tasks.T, labels, strict=True):
        if values.all() == values.any() and (label == 0).any() and (label == 1).any():
            value = "true" if values[0] else "false"
            yield f'"{name}" is left constant: it is {value} on every training row'


def as_saved(planned: Iterable[Guard], before: Rulebook, after: Rulebook) -> tuple[Guard, ...]:
    """Those of the planned guards that stayed, and any more that a statement came to need."""

    def key(guard: Guard) -> object:
        return guard.kind, guard.task, frozenset(guard.positive), frozenset(guard.negative)

    def guards(rulebook: Rulebook) -> Iterator[Guard]:
        for task in rulebook.tasks:
            for rule in (*task.vetoes, *(r for r in task.rules if r.priority and not r.never)):
                yield Guard(task.name, rule.positive, rule.negative, rule.metadata, rule.priority)

    saved = {key(guard): guard for guard in guards(after)}
    stayed = [guard for guard in planned if saved.pop(key(guard), None)]
    old = {key(guard) for guard in guards(before) if "property" in guard.metadata}
    return *stayed, *(g for k, g in saved.items() if "property" in g.metadata and k not in old)


def require_share(limit: float | None) -> None:
    """Refuse a limit on the loss of accuracy that could not be passed, or was meant in points."""
    if limit is not None and not 0 <= limit < 1:
        fact = f"the largest loss of accuracy must be from 0 up to, but not, 1, not {limit}"
        raise InputError(fact, "it is a share: 0.01 is one point")


def by_frequency(names: Vocabulary, examples: Labelled) -> list[str]:
    """The tasks, from the one with the most positive labels."""
    counts = np.nansum(np.asarray(examples.tasks), 0)
    return [names.tasks[column] for column in (-counts).argsort(stable=True)]
