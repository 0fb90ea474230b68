"""What meeting a specification took and cost."""

from dataclasses import dataclass

import numpy as np

from cmr_model.core.samples import Labelled
from cmr_model.core.vocabulary import Vocabulary
from cmr_verify import Edit, InputError, Report


@dataclass(frozen=True)
class Enforcement:
    """What it took to meet a specification, what that cost, and the check that the model passes."""

    edits: tuple[Edit, ...]
    accuracy_before: float
    accuracy_after: float
    report: Report
    measured_on: str = "held-out"  # or the validation, or the training examples

    @property
    def warnings(self) -> list[str]:
        """What the user should know, although the model passes."""
        return list(dict.fromkeys(text for each in self.report.results for text in each.warnings))

    @property
    def accuracy_loss(self) -> float:
        """As a share of the examples: 0.01 is one point. It may be negative."""
        return round(self.accuracy_before - self.accuracy_after, 12)


def require_share(limit: float | None) -> None:
    """Refuse a limit on the loss of accuracy that could not be passed, or was meant in points."""
    if limit is not None and not 0 <= limit < 1:
        fact = f"the largest loss of accuracy must be from 0 up to, but not, 1, not {limit}"
        raise InputError(fact, "it is a share: 0.01 is one point")


def by_frequency(names: Vocabulary, examples: Labelled) -> list[str]:
    """The tasks, from the one with the most positive labels."""
    counts = np.nansum(np.asarray(examples.tasks), 0)
    return [names.tasks[column] for column in (-counts).argsort(stable=True)]
