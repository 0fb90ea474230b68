"""Where to cut a column of numbers: where the classes change, at numbers a person would write."""

import math
from collections.abc import Iterable
from decimal import ROUND_FLOOR, Decimal

import numpy as np

from cmr_model.core.arrays import Floats

FEW_VALUES = 16  # up to which a column is cut at every value
_TREE_CUTS = 10  # cuts chosen with the target, at most
_BINS = 12  # of equal weight, for what a column tells only together with others
_EVIDENCE = 2.5  # nats that a cut must tell about the classes
_SLACK = 0.5  # nats that a rounder cut may lose


def choose_cuts(numbers: Floats, counts: Floats, given: Iterable[float] = ()) -> tuple[float, ...]:
    """Rising cuts for `numbers >= cut`. `counts`, `[N, K]`, weighs each class on each row.

    NaN is an absent number. No cut is chosen that parts the rows as one of the `given` does.
    """
    present = ~np.isnan(numbers) & counts.any(1)
    values, value_of = np.unique(numbers[present], return_inverse=True)
    taken = set(np.searchsorted(values, list(given)).tolist())
    if len(values) <= FEW_VALUES:
        whole = bool((values % 1 == 0).all())
        return tuple(_between(values, at, whole) for at in range(1, len(values)) if at not in taken)
    below = np.zeros((len(values) + 1, counts.shape[1]))  # row i: the weight under values[i]
    for k, column in enumerate(counts[present].T):
        below[1:, k] = np.bincount(value_of, column, len(values)).cumsum()

    cuts = _tree_cuts(values, below)
    shares = below.sum(1) / below[-1].sum()
    for share in np.arange(1, _BINS) / _BINS:
        first, last = np.searchsorted(shares, [share - 0.3 / _BINS, share + 0.3 / _BINS])
        last = min(max(first, last - 1), len(values) - 1)
        first = min(first, last)
        if not any(first <= at <= last for at in (*cuts, *taken)):
            cut = roundest(values[first - 1], values[last])
            cuts[int(np.searchsorted(values, cut))] = cut
    return tuple(cuts[at] for at in sorted(cuts.keys() - taken))


def fine_cuts(numbers: Floats, most: int) -> tuple[float, ...]:
    """For trees, which choose among many: a cut at every value, or at `most` quantiles."""
    present = np.sort(numbers[~np.isnan(numbers)])
    values = np.unique(present)
    if len(values) <= most:
        whole = bool((values % 1 == 0).all())
        return tuple(_between(values, at, whole) for at in range(1, len(values)))
    # Half are placed by the rows and half by the different values, which resolves a long tail.
    places = np.linspace(0, 1, most // 2 + 2)[1:-1]
    by_rows = values.searchsorted(present[(places * len(present)).astype(int)])
    chosen = np.union1d(by_rows, (places * len(values)).astype(int))
    slack = len(values) // (4 * most)
    spans = ((max(at - 1 - slack, 0), min(at + slack, len(values) - 1)) for at in chosen if at)
    return tuple(sorted({roundest(values[first], values[last]) for first, last in spans}))


def roundest(above: float, at_most: float) -> float:
    """The number with the fewest digits in `(above, at_most]`; of several, the most central."""
    if above < 0 <= at_most:
        return 0.0
    low, high = Decimal(repr(float(above))), Decimal(repr(float(at_most)))
    top = max(abs(low), abs(high)).adjusted()
    for exponent in range(top, top - 15, -1):
        for step in (Decimal(5).scaleb(exponent), Decimal(1).scaleb(exponent)):
            first, last = ((end / step).to_integral_value(ROUND_FLOOR) for end in (low, high))
            if first < last:
                return float(((first + 1 + last) / 2).to_integral_value(ROUND_FLOOR) * step)
    return float(at_most)


def _between(values: Floats, at: int, whole: bool) -> float:
    """Whole numbers that are few are often codes or grades, which read best as themselves."""
    return float(values[at]) if whole else roundest(values[at - 1], values[at])


def _tree_cuts(values: Floats, below: Floats) -> dict[int, float]:
    """The cuts of a small tree on this column, each under the index of its first value."""
    cuts: dict[int, float] = {}
    gains = {(0, len(values)): _gains(below)}
    while gains and len(cuts) < _TREE_CUTS:
        start, end = max(gains, key=lambda span: gains[span].max())
        gain = gains.pop((start, end))
        best = int(gain.argmax())
        if gain[best] < _EVIDENCE:
            break
        worse = np.flatnonzero(gain < gain[best] - _SLACK)
        first, last = worse[worse < best].max() + 1, worse[worse > best].min() - 1
        cut = roundest(values[start + first - 1], values[start + last])
        at = int(np.searchsorted(values, cut))
        cuts[at] = cut
        for span in ((start, at), (at, end)):
            gains[span] = _gains(below[span[0] : span[1] + 1])
    return cuts


def _gains(below: Floats) -> Floats:
    """What a cut at each of these running totals tells about the classes, in nats."""
    left, right = below - below[0], below[-1] - below
    gains = _entropy(left[-1:]) - _entropy(left) - _entropy(right)
    gains[[0, -1]] = -math.inf
    return gains


def _entropy(counts: Floats) -> Floats:
    shares = counts / np.maximum(counts.sum(1, keepdims=True), 1e-300)
    nats: Floats = -(counts * np.log(np.maximum(shares, 1e-300))).sum(1)
    return nats
