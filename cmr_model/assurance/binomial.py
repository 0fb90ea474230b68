"""Exact one-sided confidence bounds on a rate (Clopper and Pearson, 1934)."""

from bisect import bisect_left
from numbers import Real

from cmr_verify import InputError


def require_chance(name: str, value: float) -> float:
    """A probability other than 0 and 1."""
    if not (isinstance(value, Real) and 0 < value < 1):
        raise InputError(f"{name} must be above 0 and below 1, not {value!r}")
    return float(value)


def upper_bound(events: int, trials: int, confidence: float) -> float:
    """The rate at which so few events, or fewer, have the chance 1 - `confidence`."""
    from scipy.special import betaincinv

    return float(betaincinv(events + 1, trials - events, confidence)) if events < trials else 1.0


def lower_bound(events: int, trials: int, confidence: float) -> float:
    """Likewise for so many, or more."""
    return 1 - upper_bound(trials - events, trials, confidence)


def trials_needed(events: int, rate: float, confidence: float) -> int:
    """The fewest trials among which so many events give a bound of at most `rate`."""

    def is_enough(trials: int) -> bool:
        return upper_bound(events, trials, confidence) <= rate

    most = events + 1
    while not is_enough(most):
        most *= 2
    return bisect_left(range(most), True, key=is_enough)
