"""Cuts from a column alone, for where no target chooses them."""

import numpy as np

from cmr_model.data.cells import Floats

FEW_VALUES = 12  # up to which a column is cut at every value
BINS = 8


def quantile_cuts(numbers: Floats) -> list[float]:
    """Every value but the least, if there are few; or else quantiles, as round as they can be."""
    numbers = np.sort(numbers[~np.isnan(numbers)])
    values = numbers[np.append(True, numbers[1:] > numbers[:-1])]
    if len(values) <= FEW_VALUES:
        return list(values[1:] if len(values) > 1 else values)
    quantiles = numbers[np.ceil(np.arange(1, BINS) / BINS * (len(numbers) - 1)).astype(int)]
    # A value that fills whole bins, such as a count of 0, is set apart from the next.
    filling = quantiles[1:][quantiles[1:] == quantiles[:-1]]
    following = values[np.minimum(np.searchsorted(values, filling) + 1, len(values) - 1)]
    return [_rounded(cut, numbers) for cut in (*np.maximum(quantiles, values[1]), *following)]


def _rounded(cut: float, rising: Floats) -> float:
    """The shortest number that puts at most 1% of the rows on the other side."""
    below = np.searchsorted(rising, cut)
    for digits in range(1, 17):
        short = float(f"{cut:.{digits}g}")
        if short > rising[0] and abs(np.searchsorted(rising, short) - below) <= 0.01 * len(rising):
            return short
    return cut
