"""Weighted rows of concepts: merging equal ones, and sampling where there are too many."""

from typing import NamedTuple

import numpy as np

from cmr_model.core.arrays import Bools, Floats, Indices

MOST_ROWS = 60_000


class TrainingRows(NamedTuple):
    """Distinct rows to learn from."""

    concepts: Bools  # [M, C]
    counts: Floats  # [K, M]: the weight of each class
    relevance: Floats  # [C]: how much each concept tells about the classes


def sample(counts: Floats, seed: int) -> tuple[Indices, Floats]:
    """Draw at most about `MOST_ROWS` rows by `seed`, favouring rare classes.

    Returns their positions in the `[N, K]` `counts`, and new counts that keep the classes' shares.
    """
    rows = np.flatnonzero(counts.any(1))
    if len(rows) <= MOST_ROWS:
        return rows, counts[rows]
    classes = counts[rows].argmax(1)
    sizes = np.bincount(classes).clip(1)
    chances = np.minimum(0.9 / len(rows) + 0.1 / (len(sizes) * sizes), 1 / MOST_ROWS) * MOST_ROWS
    kept = np.random.default_rng(seed).random(len(rows)) < chances[classes]
    weights = MOST_ROWS / len(rows) / chances[classes[kept], None]
    return rows[kept], counts[rows[kept]] * weights


def thinned(weights: Floats, about: int, luck: Floats) -> Floats:
    """Set all but `about` of the `weights` to 0, and raise the rest to keep every expected sum.

    Heavier rows are likelier to stay. `luck` holds a uniform random number for each row.
    """
    if np.count_nonzero(weights) <= about:
        return weights
    least = weights.sum() / about
    kept: Floats = np.maximum(weights, least) * (weights > least * luck)
    return kept


def merged(concepts: Bools, counts: Floats) -> tuple[Bools, Floats]:
    """The distinct rows of `[N, C]` `concepts`, sorted, and the sums of their `[K, N]` `counts`."""
    packed = np.ascontiguousarray(np.packbits(concepts, 1))
    keys = packed.view(f"V{packed.shape[1]}").ravel()
    _, first, row_of = np.unique(keys, return_index=True, return_inverse=True)
    sums = [np.bincount(row_of, of_class, len(first)) for of_class in counts]
    return concepts[first], np.array(sums, np.float32)
