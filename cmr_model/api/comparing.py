"""`cmr_model.compare`: what changes from one model's decisions to another's on the same rows."""

import os
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import asdict, dataclass, replace
from functools import reduce
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from cmr_model.api.keywords import layout_of
from cmr_model.api.kinds import rule_model
from cmr_model.api.rows import Options, chosen_rows, is_training_data
from cmr_model.core import flags
from cmr_model.core.errors import note
from cmr_model.core.evaluation import accuracy
from cmr_model.core.group_rates import GroupRates, group_lines, rates_by
from cmr_model.core.predictions import Predictions
from cmr_model.data.files import groups_beside
from cmr_model.data.layout import Layout
from cmr_model.data.sources import can_be_read_again, is_other_folder, is_source
from cmr_model.model.reader import Data
from cmr_model.model.reasons import to_explain
from cmr_model.model.rule_model import RuleModel
from cmr_verify import InputError, Rulebook
from cmr_verify.toolkit import Decision, PathLike, acting_lines, counted, some_of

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
    """How two models differ on some rows. Pairs are of the old model and the new.

    Attributes:
        rows, changed: How many rows there are, and how many of them get another decision.
        changes: Each way in which they change, the largest first.
        accuracy: On the rows that have a label.
        by, groups: The column that was asked for, and the rates for each of its values.
        warnings: Reasons not to take the figures at face value.
    """

    rows: int
    changed: int
    changes: tuple[Change, ...]
    accuracy: tuple[float, float] | None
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
            gap, examples = "\n" if at <= _SHOWN else "", some_of(each.examples)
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
        return self.said.take(rows).decisions()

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
        if rows:
            changes.append(Change(source, target, len(rows), examples, commonest))
    return Comparison(
        rows=len(old.said),
        changed=len(set[int]().union(*found.values())),
        changes=tuple(sorted(changes, key=lambda change: -change.rows)),
        accuracy=None,
        warnings=tuple(warnings),
    )


def compare(
    old: RuleModel | PathLike,
    new: RuleModel | PathLike,
    data: Data,
    *,
    by: str | None = None,
    held_out: bool = False,
    device: str = "cpu",
    **layout: Any,
) -> Comparison:
    """What a retraining did to the decisions on these rows, as `cmr-model compare` shows it.

    Args:
        old, new: Models with rules, or their folders.
        data: A table, an `.npz` file, labelled rows, or the folder of their recipe's data.
        by: A column, to give the rate of each decision for each of its values.
        held_out: Take only the rows that both trainings held out.
        device: Where any networks compute.
        **layout: How a file was saved, as for `train`.
    """
    models, layout = [rule_model(each, device=device) for each in (old, new)], layout_of(layout)
    is_path = isinstance(data, str | os.PathLike)
    if is_source(data) and not can_be_read_again(data) and not is_path:
        raise InputError("each model reads the data, and an open file can be read only once")
    if is_path and (Path(data).is_fifo() or str(data) == "-"):
        raise InputError("each model reads the data, and a pipe can be read only once")
    parts = [_read(model, data, layout, held_out) for model in models]
    if is_other_folder(data) and not np.array_equal(*(part.tasks for part in parts)):
        fact = "the recipe draws its test rows by the seed, and these models have different ones"
        raise InputError(fact, "save the same rows for both as an .npz file")
    numbers = reduce(np.intersect1d, (np.asarray(part.rows) for part in parts))
    if not len(numbers):
        raise InputError(f"{flags.held_out}: no row was held out of both trainings")
    parts = [
        part.take(np.intersect1d(part.rows, numbers, return_indices=True)[1]) for part in parts
    ]
    old_try, new_try = (model.attempt(part) for model, part in zip(models, parts, strict=True))
    if not (both := old_try.decided & new_try.decided).any():
        raise InputError("no row gets a decision from both models")
    parts, numbers = [part.take(np.flatnonzero(both)) for part in parts], numbers[both]
    sides = [
        Side(model.state.rulebook, attempt.said.take(both))
        for model, attempt in zip(models, (old_try, new_try), strict=True)
    ]
    found = compared(*sides)
    if not both.all():
        warning = (
            f"left out: {counted(int((~both).sum()), 'row')} outside a proof. The old model gives "
            f"no decision on {len(old_try.refused):,}, and the new on {len(new_try.refused):,}"
        )
        found = replace(found, warnings=(*found.warnings, warning))
    if not any(np.isnan(np.asarray(part.tasks)).all() for part in parts):
        first, second = (
            accuracy(side.said.tasks, part, side.said.vocabulary.exclusive)
            for side, part in zip(sides, parts, strict=True)
        )
        found = replace(found, accuracy=(first, second))
        if not held_out and any(is_training_data(model, data) for model in models):
            warning = f"a model was trained on rows of this file; {flags.held_out} leaves them out"
            found = replace(found, warnings=(*found.warnings, warning))
    if by is not None:
        values = groups_beside(data, by, Layout(**layout), numbers, flags.by)
        groups = rates_by(values, sides[0].said), rates_by(values, sides[1].said)
        found = replace(found, by=by, groups=groups)
    note(*found.warnings)
    return found


def _read(model: RuleModel, data: Data, layout: Options, held_out: bool) -> Any:
    """Every row, with whatever labels it has."""
    if held_out or is_other_folder(data):
        return chosen_rows(model, data, layout, held_out)[0]
    return model.read(data, **layout) if is_source(data) else model.labelled(data)
