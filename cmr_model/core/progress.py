"""What training reports as it goes."""

from dataclasses import dataclass
from typing import NamedTuple


class Epoch(NamedTuple):
    """The mean losses of one finished epoch."""

    loss: float
    validation_loss: float | None


@dataclass(frozen=True)
class EpochReport:
    """The model after an epoch, measured on the validation examples, or else the training ones.

    An encoder that is first trained alone has no rules yet, and so no task loss or accuracy.
    """

    epoch: int  # from 1 in each stage
    training_loss: float
    concept_loss: float
    task_loss: float | None
    accuracy: float | None


@dataclass(frozen=True)
class Step:
    """How far training has come, for a progress display."""

    done: int
    total: int
    finished: tuple[int, Epoch] | None = None  # at the end of an epoch: its number, from 1
