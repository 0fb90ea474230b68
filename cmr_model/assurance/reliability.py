"""Whether a model's estimates of the label come true as often as they say."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from cmr_model.assurance.rates import interval
from cmr_model.core.arrays import Bools, Floats
from cmr_model.core.predictions import Predictions
from cmr_verify import Rulebook

BANDS = 10


@dataclass(frozen=True)
class Band:
    """The rows whose estimate lies from `start` up to `end`.

    `observed` is the share of them on which it came true, and `low` and `high` are its interval.
    """

    start: float
    end: float
    rows: int
    estimate: float  # their mean
    observed: float
    low: float
    high: float

    @property
    def is_off(self) -> bool:
        """Whether the mean estimate lies outside the interval."""
        return not self.low <= round(self.estimate, 6) <= self.high


@dataclass(frozen=True)
class Reliability:
    """Of the estimate that a task is true or, in a class set, that the decided class is right."""

    name: str
    is_class_set: bool
    bands: tuple[Band, ...]

    @property
    def gap(self) -> float:
        """Between estimated and observed, on average over the rows."""
        gaps = [abs(band.estimate - band.observed) for band in self.bands]
        return float(np.average(gaps, weights=[band.rows for band in self.bands]))


def reliabilities(
    rulebook: Rulebook, said: Predictions, labels: Floats, decided: Bools, confidence: float
) -> Iterator[Reliability]:
    """One for each task or class set that has labels.

    Args:
        rulebook: Says which tasks are the classes of one set.
        said: The decisions, with their estimates.
        labels: `[rows, tasks]`, with NaN where one is missing.
        decided: The rows that get a decision. The others do not count.
        confidence: That of each interval.
    """
    for unit in rulebook.units:
        columns = [said.vocabulary.task(task.name) for task in unit]
        counted = ~np.isnan(labels[:, columns]) & decided[:, None]
        if is_class_set := len(unit) > 1:
            counted &= said.tasks[:, columns]
        estimates, true = said.scores[:, columns][counted], labels[:, columns][counted] == 1
        if len(true):
            name = rulebook.class_of[unit[0].name].name if is_class_set else unit[0].name
            yield Reliability(name, is_class_set, tuple(_bands(estimates, true, confidence)))


def _bands(estimates: Floats, true: Bools, confidence: float) -> Iterator[Band]:
    places = (estimates * BANDS).astype(int).clip(0, BANDS - 1)
    for place in np.unique(places).tolist():
        within = places == place
        rows, hits = int(within.sum()), int(true[within].sum())
        mean, ends = float(estimates[within].mean(dtype=float)), interval(hits, rows, confidence)
        yield Band(place / BANDS, (place + 1) / BANDS, rows, mean, hits / rows, *ends)
