"""A 95% interval for each group's rate over the highest rate of any group.

Two rates are compared by combining their exact limits (Clopper and Pearson), as in the "method of
variance estimates recovery" of Donner and Zou. Unlike SciPy's `relative_risk`, which takes
logarithms, that has an answer where a count is zero. It is approximate: with a group of a few
rows, one end may err more often than its 2.5%, and the other then errs less often.

The group that looks highest need not be so, and so each group is compared with every other:

- The lower end is the least of those comparisons' lower ends. One of them is with the group that
  is truly highest, so it needs no correction for their number.
- The upper end is the least of their upper ends. Any of them can make it too low, so they share
  the chance of error (Bonferroni).
"""

import numpy as np

from cmr_model.core.arrays import Floats, Indices

_TAIL = 0.025  # the chance of error at each end


def ratio_bounds(
    counts: Indices, rows: Indices, stray_count: int = 0, stray_rows: int = 0
) -> tuple[Floats, Floats]:
    """The lower and upper end for each of two or more groups.

    Args:
        counts, rows: For each group, how many rows get the decision, and how many it has.
        stray_count, stray_rows: The same for rows that may belong to any of the groups. Each
            comparison places them where they widen the interval most.
    """
    worst = counts, rows + stray_rows - stray_count
    best = counts + stray_count, rows + stray_count
    low = _pairwise_low(worst, best, _TAIL).min(1)
    inverse = _pairwise_low(worst, best, _TAIL / (len(rows) - 1)).max(0)
    return low, 1 / inverse


def _pairwise_low(
    above: tuple[Indices, Indices], below: tuple[Indices, Indices], tail: float
) -> Floats:
    """`[i, j]`: a lower bound on rate i `above` over rate j `below`, and 1 where i is j.

    It is the r at which `p - r * q` equals `hypot(p - p_low, r * (q_high - q))`.
    """
    (count, rows), (other, other_rows) = above, below
    p, p_low = (count / rows)[:, None], _exact_low(count, rows, tail)[:, None]
    q, q_high = other / other_rows, 1 - _exact_low(other_rows - other, other_rows, tail)
    a, b, c = q_high * (2 * q - q_high), p * q, p_low * (2 * p - p_low)
    divisor = b + np.sqrt(np.maximum(b * b - a * c, 0))
    low: Floats = np.divide(c, divisor, out=np.zeros_like(divisor), where=divisor > 0)
    np.fill_diagonal(low, 1)
    return low


def _exact_low(counts: Indices, rows: Indices, tail: float) -> Floats:
    """The rates at which so many, or more, have the chance `tail`."""
    from scipy.special import betaincinv  # The commands start without it.

    return np.where(counts > 0, betaincinv(np.maximum(counts, 1), rows - counts + 1, tail), 0.0)
