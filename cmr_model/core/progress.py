"""What training reports as it goes."""

from dataclasses import dataclass
from typing import NamedTuple


class Epoch(NamedTuple):
    """The mean losses of one finished epoch."""

    loss: float
    validation_loss: float | None


@dataclass(frozen=True)
class Step:
    """How far training has come, for a progress display."""

    done: int
    total: int
    finished: tuple[int, Epoch] | None = None  # at the end of an epoch: its number, from 1
