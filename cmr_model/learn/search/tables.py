"""A plain table's cuts: many for the search to choose among, and afterwards few."""

from collections.abc import Collection
from dataclasses import replace

import numpy as np

from cmr_model.core.arrays import Floats
from cmr_model.core.problem import Problem
from cmr_model.core.samples import Samples
from cmr_model.data.columns import Numeric
from cmr_model.data.encoding import encode
from cmr_model.data.training import TrainingTable
from cmr_model.learn.search.cuts import choose_cuts, fine_cuts
from cmr_model.learn.search.rows import sample
from cmr_verify.toolkit import Cut

_FINE_CUTS = 2000  # of all columns together


def to_search(
    data: TrainingTable, seed: int, weights: Floats | None = None, for_trees: bool = False
) -> tuple[TrainingTable, Problem[Samples]]:
    """Training rows with more cuts, chosen by their labels; and as many of them as a search takes.

    Weighted rows do without the cuts that were guessed, which know nothing of weights.
    """
    labels, guessed = data.tasks() == 1, weights is None
    weights = np.ones(len(data)) if weights is None else weights
    counts = np.column_stack([labels, ~labels.any(1)]) * weights[:, None]
    rows, thinned = sample(counts, seed)
    searched = data if len(rows) == len(data) else data.take(rows)
    cuts: dict[str, Collection[Cut | float]] = {}
    most = int(np.clip(_FINE_CUTS // max(len(data.open), 1), 16, 240))
    for name in data.open:
        given = [float(cut.value) for cut in _cuts(data, name)] if guessed else []
        numbers = searched.numbers(name)
        chosen = fine_cuts(numbers, most) if for_trees else choose_cuts(numbers, thinned, given)
        cuts[name] = chosen or _cuts(data, name)
    problem = encoded(searched.with_cuts(cuts, keep=guessed))
    weights = weights[rows] * thinned.sum(1) / counts[rows].sum(1)
    weighted = replace(problem, train=replace(problem.train, weights=weights))
    return data.with_cuts(cuts, keep=guessed), weighted


def encoded(data: TrainingTable) -> Problem[Samples]:
    """These rows as `train`, with notes on their cells alone."""
    names = data.schema.vocabulary()
    samples, notes, _ = encode(data.table, data.schema, names, keep_numbers=False)
    stored = {"schema": data.schema.to_json()}
    return Problem(names, samples, preprocessing=stored, notes=tuple(notes))


def with_used_cuts(
    data: TrainingTable, wide: TrainingTable, used: Collection[str]
) -> TrainingTable:
    """The table with those cuts of the wide one that are used, or its own too, for later edits."""
    cuts = {}
    for name in data.open:
        own, offered = _cuts(data, name), _cuts(wide, name)
        cuts[name] = [c for c in offered if c in own or c.name(name) in used] or offered[::3]
    return data.with_cuts(cuts)


def _cuts(data: TrainingTable, name: str) -> tuple[Cut, ...]:
    (column,) = (c for c in data.schema.columns if c.name == name and isinstance(c, Numeric))
    return column.cuts
