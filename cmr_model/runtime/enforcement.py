"""What meeting a specification took and cost."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np

from cmr_model.core.errors import RequirementError
from cmr_model.core.predictions import Predictions
from cmr_model.core.problem import Part
from cmr_model.core.samples import Labelled
from cmr_model.core.vocabulary import Vocabulary
from cmr_verify import Edit, Guard, InputError, Report
from cmr_verify.toolkit import some_of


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
        return list(dict.fromkeys([*self.notes, *checked]))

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


def require_share(limit: float | None) -> None:
    """Refuse a limit on the loss of accuracy that could not be passed, or was meant in points."""
    if limit is not None and not 0 <= limit < 1:
        fact = f"the largest loss of accuracy must be from 0 up to, but not, 1, not {limit}"
        raise InputError(fact, "it is a share: 0.01 is one point")


def by_frequency(names: Vocabulary, examples: Labelled) -> list[str]:
    """The tasks, from the one with the most positive labels."""
    counts = np.nansum(np.asarray(examples.tasks), 0)
    return [names.tasks[column] for column in (-counts).argsort(stable=True)]
