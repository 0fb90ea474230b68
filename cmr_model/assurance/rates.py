"""How often a requirement fails on labelled rows, and which concept errors are to blame.

A row that may fail counts as a failure, and one counts as a pass only if it surely is one. The
bound rises with failures and falls with passes, so it is at least the one that complete labels
would give, whatever made the labels go missing. The bounds are the exact, one-sided ones of
Clopper and Pearson (1934).
"""

from bisect import bisect_left
from collections import Counter
from dataclasses import dataclass, field, replace
from numbers import Real
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from cmr_model.assurance.requirements import Mask, Requirement, Worlds, agreeing
from cmr_model.core.predictions import Predictions
from cmr_verify import InputError, Rulebook
from cmr_verify.toolkit import Factor, Misperception, error_text

EXAMPLES = 8
_NO_ERROR = "none: it fails on the perceived concepts too"


class Blame(NamedTuple):
    """A concept error, and the number of failures that it has a part in."""

    error: str
    failures: int


class Failure(NamedTuple):
    """A failing row by its number, errors that suffice to break it, and the tasks said true."""

    row: int
    errors: tuple[str, ...]
    tasks: tuple[str, ...]


@dataclass(frozen=True)
class Rate:
    """One property. The bound is on `failures + open` among `rows + open`."""

    name: str
    file: str
    line: int
    text: str
    description: str
    rows: int  # on which the assumptions and a premise are true, and the outcome is known
    failures: int
    open: int  # further rows, which fail or not by what their labels leave unsaid
    outside: int  # rows that break an assumption
    upper_bound: float
    rows_needed: int | None  # for the gate to pass with as many failures and open rows
    blame: tuple[Blame, ...]
    examples: tuple[Failure, ...]
    open_examples: tuple[int, ...]
    failing: Mask = field(repr=False, compare=False)  # by position
    may_fail: Mask = field(repr=False, compare=False)

    @property
    def rate(self) -> float | None:
        """As observed, without the open rows."""
        return self.failures / self.rows if self.rows else None


def measure(
    requirement: Requirement,
    truth: Worlds,
    said: Predictions,
    confidence: float,
    limit: float | None = None,
) -> Rate:
    """Count the rows, and bound the chance that one on which the property applies fails."""
    statement, theory = requirement.statement, requirement.theory
    may_fail = truth.can(requirement.fails, theory)
    failing = may_fail & ~truth.can(~requirement.fails, theory)
    passes = int((~truth.can(~requirement.passes, theory)).sum())
    failures, counted, at = int(failing.sum()), int(may_fail.sum()), np.flatnonzero(failing)
    errors = _errors(requirement, truth.take(at), said.concepts[at])
    tally = Counter(error for each in errors for error in each)
    tasks = np.array(said.vocabulary.tasks)
    return Rate(
        name=statement.name,
        file=statement.source.name,
        line=statement.line,
        text=statement.text,
        description=statement.description,
        rows=passes + failures,
        failures=failures,
        open=counted - failures,
        outside=int((~truth.can(requirement.assumed, theory)).sum()),
        upper_bound=upper_bound(counted, passes + counted, confidence),
        rows_needed=None if limit is None else trials_needed(counted, limit, confidence),
        blame=tuple(map(Blame._make, tally.most_common())),
        examples=tuple(
            Failure(int(said.rows[row]), each, tuple(tasks[said.tasks[row]].tolist()))
            for row, each in zip(at[:EXAMPLES], errors, strict=False)
        ),
        open_examples=tuple(said.rows[may_fail & ~failing][:EXAMPLES].tolist()),
        failing=failing,
        may_fail=may_fail,
    )


def _errors(requirement: Requirement, truth: Worlds, perceived: Mask) -> list[tuple[str, ...]]:
    """For each failing row: its errors, less each one without which it would fail all the same."""
    factors, size = requirement.factors, len(perceived)
    if not (factors and size):
        return [(_NO_ERROR,)] * size
    seen = agreeing(factors, truth.rulebook, perceived)
    wrong = np.column_stack([~(truth.allowed[each] & seen[each]).any(1) for each in factors])
    turns = wrong.cumsum(1) * wrong
    for turn in range(1, int(turns.max()) + 1):
        kept = wrong & (turns != turn)
        trial = {
            factor: np.where(differs[:, None], seen[factor], truth.allowed[factor])
            for factor, differs in zip(factors, ((turns > 0) & ~kept).T, strict=True)
        }
        mended = replace(truth, allowed=trial).can(~requirement.fails, requirement.theory)
        wrong = np.where(mended[:, None], wrong, kept)
    return [
        tuple(
            _words(each, truth.allowed[each][row], seen[each][row], truth.rulebook)
            for each in (factors[column] for column in np.flatnonzero(wrong[row]))
        )
        or (_NO_ERROR,)
        for row in range(size)
    ]


def _words(factor: Factor, true: Mask, seen: NDArray[np.bool_], rulebook: Rulebook) -> str:
    if true.sum() > 1:
        return f"{factor.name} misread, by a label that is incomplete"
    sides = (tuple(rulebook.in_order(factor.values[side.argmax()])) for side in (true, seen))
    return error_text(Misperception(factor.name, factor.members, *sides), rulebook)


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
    """The rate at which so many events, or more, have the chance 1 - `confidence`."""
    return 1 - upper_bound(trials - events, trials, confidence)


def trials_needed(events: int, rate: float, confidence: float) -> int:
    """The fewest trials among which so many events give a bound of at most `rate`."""

    def is_enough(trials: int) -> bool:
        return upper_bound(events, trials, confidence) <= rate

    most = events + 1
    while not is_enough(most):
        most *= 2
    return bisect_left(range(most), True, key=is_enough)
