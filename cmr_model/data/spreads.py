"""What the spread of a column's numbers suggests: first cuts, and values that are no amounts."""

import numpy as np

from cmr_model.data.cells import Floats

FEW_VALUES = 12  # up to which a column is cut at every value
_BINS = 8
_CODES = (-1, -2, -3, -4, -5, -6, -7, -8, -9, -88, -97, -98, -99, -888, -999, -9999, -99999)
_HIGH_CODES = tuple(10**digits - less for digits in range(2, 10) for less in (1, 2, 3))


def quantile_cuts(numbers: Floats) -> list[float]:
    """Every value but the least, if there are few; or else quantiles, as round as they can be."""
    numbers = np.sort(numbers[~np.isnan(numbers)])
    values = numbers[np.append(True, numbers[1:] > numbers[:-1])]
    if len(values) <= FEW_VALUES:
        return list(values[1:] if len(values) > 1 else values)
    quantiles = numbers[np.ceil(np.arange(1, _BINS) / _BINS * (len(numbers) - 1)).astype(int)]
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


def may_be_moments(numbers: Floats) -> bool:
    """Whether all are a spreadsheet's days, or a Unix clock's seconds or milliseconds."""
    ranges = (1e4, 6e4), (5e8, 3e9), (5e11, 3e12)
    return any(
        len(numbers) and low < numbers.min() and numbers.max() < high for low, high in ranges
    )


def likely_codes(numbers: Floats) -> list[float]:
    """Usual codes that recur: a few below numbers that are never negative, or nines far above."""
    values, counts = np.unique(numbers, return_counts=True)
    is_code = np.isin(values, _CODES + _HIGH_CODES) & (counts > 1)
    ordinary = values[~is_code]
    if len(ordinary) <= FEW_VALUES:
        return []
    low, high = values[is_code & (values < 0)], values[is_code & (values > 2 * ordinary[-1])]
    return [*(low if ordinary[0] >= 0 and len(low) <= 4 else ()), *high[high > 0]]
