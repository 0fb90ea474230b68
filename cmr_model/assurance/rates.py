"""How often a requirement fails on labelled rows, and which concept errors are to blame.

A row that may fail counts as a failure, and one counts as a pass only if it surely is one. The
bound rises with failures and falls with passes, so it is at least the one that complete labels
would give, whatever made the labels go missing. The bounds are the exact, one-sided ones of
Clopper and Pearson (1934).
"""

from bisect import bisect_left
from collections import Counter
from dataclasses import dataclass, field
from numbers import Real
from typing import NamedTuple

import numpy as np

from cmr_model.core.arrays import Bools
from cmr_model.core.predictions import Predictions
from cmr_model.core.samples import Labelled
from cmr_verify import InputError, Rulebook
from cmr_verify.toolkit import Requirement, Worlds, column_of

EXAMPLES = 8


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
    outside: int  # rows that break an assumption, or get no decision
    upper_bound: float
    rows_needed: int | None  # for the gate to pass with as many failures and open rows
    blame: tuple[Blame, ...]
    examples: tuple[Failure, ...]
    open_examples: tuple[int, ...]
    failing: Bools = field(repr=False, compare=False)  # by position
    may_fail: Bools = field(repr=False, compare=False)
    unguarded_rows: int | None = None  # `rows` and `failures` of the model without its guards
    unguarded_failures: int | None = None
    labelled_rows: int | None = None  # the same with the labels in place of the decisions:
    labelled_failures: int | None = None  # on these rows, whatever meets it counts as wrong

    @property
    def rate(self) -> float | None:
        """As observed, without the open rows."""
        return self.failures / self.rows if self.rows else None


def truth_of(rulebook: Rulebook, said: Predictions, rows: Labelled) -> Worlds:
    """What the labels say, less those of a cell that was not read or holds an unknown category."""
    labels, raw = np.array(np.asarray(rows.concepts), np.float32), rows.raw
    for at, name in enumerate(rulebook.concepts):
        group = rulebook.group_of.get(name)
        unseen = raw.unseen.get(group.name if group else column_of(name) or name)
        for unknown in (unseen, raw.unread.get(name)):
            if unknown is not None:
                labels[unknown, at] = np.nan
    return Worlds.labelled(rulebook, said, labels, raw.numbers)


def measure(
    requirement: Requirement,
    truth: Worlds,
    said: Predictions,
    confidence: float,
    limit: float | None = None,
    decided: Bools | bool = True,
) -> Rate:
    """Count the rows, and bound the chance that one on which the property applies fails.

    A row that is not `decided` neither passes nor fails.
    """
    statement, theory = requirement.statement, requirement.theory
    may_fail = truth.can(requirement.fails, theory) & decided
    failing = may_fail & ~truth.can(~requirement.fails, theory)
    passes = int((~truth.can(~requirement.passes, theory) & decided).sum())
    failures, counted, at = int(failing.sum()), int(may_fail.sum()), np.flatnonzero(failing)
    errors = requirement.errors(truth.take(at), said.concepts[at])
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
        outside=int((~(truth.can(requirement.assumed, theory) & decided)).sum()),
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


def interval(events: int, trials: int, confidence: float) -> tuple[float, float]:
    """Both bounds on the rate of so many `events` in so many `trials`, at one `confidence`."""
    each = (1 + confidence) / 2
    return lower_bound(events, trials, each), upper_bound(events, trials, each)


def trials_needed(events: int, rate: float, confidence: float) -> int:
    """The fewest trials among which so many events give a bound of at most `rate`."""

    def is_enough(trials: int) -> bool:
        return upper_bound(events, trials, confidence) <= rate

    most = events + 1
    while not is_enough(most):
        most *= 2
    return bisect_left(range(most), True, key=is_enough)
