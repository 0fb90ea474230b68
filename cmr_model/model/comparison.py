"""What changes from one model's decisions to another's on the same rows."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import asdict, dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from cmr_model.core.groups import GroupRates, group_lines
from cmr_model.core.predictions import Predictions
from cmr_model.model.reasons import to_explain
from cmr_verify import InputError, Rulebook
from cmr_verify.toolkit import Decision, acting_lines, counted, some_of

_CAUSES, _EXAMPLES, _SHOWN = 3, 5, 10


@dataclass(frozen=True)
class Cause:
    """What settled some of the changed rows, in each model."""

    old: str
    new: str
    rows: int


@dataclass(frozen=True)
class Change:
    """The rows that go from one class to another, or in one task from yes to no or back."""

    old: str
    new: str
    rows: int
    examples: tuple[int, ...]
    causes: tuple[Cause, ...]  # the commonest


@dataclass(frozen=True, kw_only=True)
class Comparison:
    """Pairs are of the old model and the new."""

    rows: int
    changed: int
    changes: tuple[Change, ...]  # the largest first
    accuracy: tuple[float, float] | None  # on the rows that have a label
    by: str | None = None
    groups: tuple[tuple[GroupRates, ...], tuple[GroupRates, ...]] | None = None
    warnings: tuple[str, ...] = ()

    def to_json(self) -> dict[str, Any]:
        """As `compare --format json` gives it."""
        return {"format": "cmr-comparison", "version": 1, **asdict(self)}

    def lines(self) -> Iterator[str]:
        """What the command prints."""
        yield f"{'rows':<21}{self.rows:,}"
        yield f"{'changed':<21}{self.changed:,} ({self.changed / self.rows:.2%})"
        if self.accuracy:
            yield f"{'accuracy':<21}{self.accuracy[0]:.2%} -> {self.accuracy[1]:.2%}"
        for at, each in enumerate(self.changes):
            gap, examples = "\n" * (at <= _SHOWN), some_of(each.examples)
            yield f"{gap}{each.old} -> {each.new}: {counted(each.rows, 'row')}, such as {examples}"
            for cause in each.causes if at < _SHOWN else ():
                yield f"  {cause.rows:>7,}  old: {cause.old}"
                yield f"  {'':7}  new: {cause.new}"
        if self.groups:
            yield from group_lines(self.by or "group", *self.groups)


class Side(NamedTuple):
    """One model's rules, and its decisions."""

    rulebook: Rulebook
    said: Predictions

    def at(self, rows: Any) -> Iterator[Decision]:
        arrays = {
            name: getattr(self.said, name)[rows] for name in ("concepts", "selected", "tasks")
        }
        return replace(self.said, **arrays).decisions()

    def cause(self, decision: Decision, task: str | None) -> str:
        tasks = [task] if task else to_explain(self.rulebook, decision, True)
        lines = (line for y in tasks for line in acting_lines(self.rulebook, decision, y))
        return "; ".join(dict.fromkeys(lines))


def compared(old: Side, new: Side) -> Comparison:
    """Class by class where both models have classes, and else in the tasks that they share."""
    before, after = old.said.vocabulary, new.said.vocabulary
    if not (shared := [task for task in before.tasks if task in after.tasks]):
        fact = f"one has {some_of(before.tasks, 4)}, and the other {some_of(after.tasks, 4)}"
        raise InputError(f"the models have no task in common: {fact}")
    warnings, found = [], defaultdict[tuple[str, str, str | None], list[int]](list)
    if before.exclusive and after.exclusive:
        for at, (was, now) in enumerate(zip(old.said.classes(), new.said.classes(), strict=True)):
            if was != now:
                found[was or "no decision", now or "no decision", None].append(at)
    else:
        for task in shared:
            a, b = old.said.tasks[:, before.task(task)], new.said.tasks[:, after.task(task)]
            found[f"{task}: no", "yes", task] = np.flatnonzero(b & ~a).tolist()
            found[f"{task}: yes", "no", task] = np.flatnonzero(a & ~b).tolist()
        if alone := [task for task in (*before.tasks, *after.tasks) if task not in shared]:
            warnings.append(f"not compared, since only one model has it: {some_of(alone)}")
    changes = []
    for (source, target, settled), rows in found.items():
        pairs = zip(old.at(rows), new.at(rows), strict=True)
        causes = Counter((old.cause(a, settled), new.cause(b, settled)) for a, b in pairs)
        commonest = tuple(Cause(*pair, count) for pair, count in causes.most_common(_CAUSES))
        examples = tuple(old.said.rows[rows[:_EXAMPLES]].tolist())
        changes += [Change(source, target, len(rows), examples, commonest)] * bool(rows)
    return Comparison(
        rows=len(old.said),
        changed=len(set[int]().union(*found.values())),
        changes=tuple(sorted(changes, key=lambda change: -change.rows)),
        accuracy=None,
        warnings=tuple(warnings),
    )
