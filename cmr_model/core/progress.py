"""What training reports as it goes."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from cmr_verify.toolkit import PathLike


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


class Watch(NamedTuple):
    """Where a training keeps its checkpoints, and whom it tells of its progress."""

    checkpoint_dir: PathLike | None = None
    on_step: Callable[[Step], None] | None = None
    on_epoch: Callable[[EpochReport], None] | None = None


def is_main_process() -> bool:
    """False for all but one of the processes that `torchrun` starts."""
    return "WORLD_SIZE" not in os.environ or os.environ.get("RANK", "0") == "0"
