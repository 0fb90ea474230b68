"""Each group's rate of each decision over the highest group's, and the gate on that ratio."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any

import numpy as np

from cmr_model.core import flags
from cmr_model.core.arrays import Bools
from cmr_model.core.group_rates import grouped, title_of
from cmr_model.core.ratio_bounds import ratio_bounds
from cmr_model.core.vocabulary import Vocabulary
from cmr_verify import InputError
from cmr_verify.toolkit import counted, normal, some_of


@dataclass(frozen=True)
class GroupRatio:
    """One group and one decision.

    Attributes:
        value: What the group's rows share.
        rows, count, rate: All its rows, those that get this decision, and their share.
        ratio: That rate over the highest rate of any group.
        low, high: The ratio's 95% interval. All three are None if there is only one group, or
            if no group gets the decision.
    """

    value: str
    rows: int
    count: int
    rate: float
    ratio: float | None = None
    low: float | None = None
    high: float | None = None

    def __str__(self) -> str:
        text = f"{title_of(self.value)}: {self.count:,} of {self.rows:,} ({self.rate:.1%})"
        if self.ratio is None:
            return text
        return f"{text}, ratio {self.ratio:.3f} ({self.low:.3f} to {self.high:.3f})"


@dataclass(frozen=True)
class DecisionRatios:
    """One decision in every group.

    Attributes:
        decision: A task, or `!` and a task for its no.
        reference: The group with the highest rate, or None where there are no ratios.
        groups: The largest first.
    """

    decision: str
    reference: str | None
    groups: tuple[GroupRatio, ...]

    def lines(self) -> Iterator[str]:
        """What the command prints."""
        if self.reference is None:
            yield f"\n{self.decision}: no ratio, since {self._obstacle}"
        else:
            reference = title_of(self.reference)
            yield f"\n{self.decision}: ratio to the highest rate ({reference}), with 95% interval"
        yield from (f"  {group}" for group in self.groups)

    def shortfalls(self, least: float) -> Iterator[str]:
        """Why the rows do not show that every group's ratio is at least `least`, if they do not."""
        if self.reference is None:
            yield f"ratio of {self.decision} is unknown: {self._obstacle}"
        below, unsure = [], []
        for group in self.groups:
            if group.low is None or group.high is None or group.low >= least:
                continue
            if group.high < least:
                below.append(f"{title_of(group.value)} (at most {group.high:.4g})")
            else:
                unsure.append(f"{title_of(group.value)} ({group.low:.4g} to {group.high:.4g})")
        if below:
            yield f"ratio of {self.decision} is below {least:g} for {some_of(below, 5)}"
        elif unsure:
            smallest = self.groups[-1]
            yield (
                f"ratio of {self.decision} may be below {least:g} for {some_of(unsure, 5)}: "
                f"these rows cannot tell, and the smallest group, {title_of(smallest.value)}, "
                f"has {counted(smallest.rows, 'row')}"
            )

    @property
    def _obstacle(self) -> str:
        if len(self.groups) > 1:
            return "no group gets this decision"
        return "there is only one group" if self.groups else "no row has a group"


@dataclass(frozen=True)
class Ratios:
    """How evenly groups get each decision.

    Attributes:
        decisions: Each class or, where the tasks are not classes, each task's yes and its no.
        undecided: The rows that get no decision. They count in their groups' `rows`.
        blank: The rows that have no group.
        blank_ignored: Whether the intervals leave those out, or allow for them in any group.
    """

    decisions: tuple[DecisionRatios, ...]
    undecided: int
    blank: int
    blank_ignored: bool

    def __getitem__(self, decision: str) -> DecisionRatios:
        names = [each.decision for each in self.decisions]
        return self.decisions[names.index(require_decision(decision, names))]

    def lines(self) -> Iterator[str]:
        """What the command prints."""
        for each in self.decisions:
            yield from each.lines()

    def warnings(self) -> list[str]:
        """Reasons not to take the ratios at face value."""
        found = []
        if self.undecided:
            rows = counted(self.undecided, "row")
            found.append(f"the ratios count {rows} with no decision as getting neither yes nor no")
        if self.blank:
            rows = f"{counted(self.blank, 'row')} with no group"
            found.append(
                f"the ratios leave out {rows}"
                if self.blank_ignored
                else f"the ratios' intervals are widened for {rows}, which may be of any; "
                f"{flags.allow_missing_labels} judges by the rest"
            )
        return found

    def shortfalls(self, min_ratio: Mapping[str, float]) -> list[str]:
        """A message for each gate that fails. A ratio that is unknown fails too.

        Args:
            min_ratio: For some decisions, what the lower end of every group's interval must reach.
        """
        return [
            message
            for decision, least in min_ratio.items()
            for message in self[decision].shortfalls(require_ratio(least))
        ]


def decision_names(vocabulary: Vocabulary) -> list[str]:
    """The tasks and, unless they are classes, `!` and each task for its no."""
    noes = [] if vocabulary.exclusive else [f"!{task}" for task in vocabulary.tasks]
    return [*vocabulary.tasks, *noes]


def require_decision(name: str, names: Sequence[str]) -> str:
    """The name as `names` spells it."""
    if not isinstance(name, str) or normal(name) not in names:
        raise InputError(f'the model has no decision "{name}"', f"it has {some_of(names)}")
    return normal(name)


def require_ratio(least: float) -> float:
    """A bar that a gate can both pass and fail."""
    if not (isinstance(least, Real) and 0 < least < 1):
        raise InputError(f"the least ratio must be above 0 and below 1, not {least!r}")
    return float(least)


def ratios_by(
    values: Any,
    vocabulary: Vocabulary,
    tasks: Bools,
    undecided: Any = (),
    ignore_blank: bool = False,
) -> Ratios:
    """Compare the groups' rates of any model's decisions.

    Args:
        values: The group of each row of `tasks`. None, NaN and an empty text are blank.
        vocabulary: The names of the tasks, and whether they are classes.
        tasks: `[rows, tasks]`, the decisions. A row with several classes gets none of them.
        undecided: The group of each further row, which got no decision.
        ignore_blank: Leave out the rows with a blank group, rather than widen the intervals.
    """
    if np.shape(values) != (len(tasks),):
        raise InputError(f"{len(tasks)} rows need a group each, not {list(np.shape(values))}")
    if np.ndim(undecided) != 1:
        raise InputError("undecided must list the group of each row that got no decision")
    if vocabulary.exclusive:
        gets = tasks & (tasks.sum(1, keepdims=True) == 1)
    else:
        gets = np.hstack([tasks, ~tasks])
    gets = np.pad(gets, ((0, len(undecided)), (0, 0)))
    every = np.concatenate([np.asarray(each, object) for each in (values, undecided)])
    groups = {value: mask for value, mask in grouped(every, len(gets)) if value and value.strip()}
    blank = np.ones(len(gets), bool)
    for mask in groups.values():
        blank &= ~mask
    strays = gets[:0] if ignore_blank else gets[blank]
    decisions = tuple(
        _compared(name, gets[:, at], groups, strays[:, at])
        for at, name in enumerate(decision_names(vocabulary))
    )
    return Ratios(decisions, len(undecided), int(blank.sum()), ignore_blank)


def _compared(name: str, gets: Bools, masks: Mapping[str, Bools], strays: Bools) -> DecisionRatios:
    """`gets` says which rows get the decision, and `strays` the same of rows with no group."""
    counts = np.array([np.count_nonzero(gets & mask) for mask in masks.values()])
    rows = np.array([np.count_nonzero(mask) for mask in masks.values()])
    groups = [
        GroupRatio(value, size, count, count / size)
        for value, size, count in zip(masks, rows.tolist(), counts.tolist(), strict=True)
    ]
    if len(groups) < 2 or not counts.any():
        return DecisionRatios(name, None, tuple(groups))
    top = max(groups, key=lambda group: group.rate)
    lows, highs = ratio_bounds(counts, rows, int(strays.sum()), len(strays))
    compared = (
        replace(group, ratio=group.rate / top.rate, low=low, high=high)
        for group, low, high in zip(groups, lows.tolist(), highs.tolist(), strict=True)
    )
    return DecisionRatios(name, top.value, tuple(compared))
