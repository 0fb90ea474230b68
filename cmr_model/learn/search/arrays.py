"""The kinds of array that the search passes around."""

import numpy as np

from cmr_model.core.arrays import Bools, Floats


def thinned(weights: Floats, about: int, luck: Floats) -> Floats:
    """The weights of about so many rows, the heavier the likelier, with the same expected sums.

    `luck` holds a uniform random number for each row.
    """
    if np.count_nonzero(weights) <= about:
        return weights
    least = weights.sum() / about
    kept: Floats = np.maximum(weights, least) * (weights > least * luck)
    return kept


def merged(concepts: Bools, counts: Floats) -> tuple[Bools, Floats]:
    """The distinct rows of `[N, C]` concepts, sorted, and the sums of their `[K, N]` counts."""
    packed = np.ascontiguousarray(np.packbits(concepts, 1))
    keys = packed.view(f"V{packed.shape[1]}").ravel()
    _, first, row_of = np.unique(keys, return_index=True, return_inverse=True)
    sums = [np.bincount(row_of, of_class, len(first)) for of_class in counts]
    return concepts[first], np.array(sums, np.float32)
