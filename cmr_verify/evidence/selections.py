"""Whether the rules and outputs that a trace records are ones that a selector could give."""

from collections import Counter
from collections.abc import Iterator, Mapping
from functools import reduce
from itertools import compress
from operator import or_

from cmr_verify.logic.tables import Inputs, pack, unpack
from cmr_verify.rulebook.model import Rule, Task, Unit
from cmr_verify.rulebook.names import format_name
from cmr_verify.traces import Trace

Problem = tuple[str, int]  # What is wrong, and the rows in which it is.
_Tables = Mapping[tuple[str, int], int]


def selection_problems(inputs: Inputs, trace: Trace) -> Iterator[Problem]:
    """Guards that name tasks are held to the outputs that the row records."""
    rulebook = inputs.rulebook
    rows = _Rows(inputs, trace)
    allowed = {unit[0].name: rows.inputs.allowed(unit) for unit in rulebook.units}
    for task in rulebook.tasks:
        yield from rows.of_task(task, allowed[rulebook.unit_of[task.name][0].name])
    for unit in rulebook.units:
        if len(unit) > 1:
            yield from rows.of_classes(unit, allowed[unit[0].name])
    if rulebook.selector and rulebook.selector.inputs != "embedding":
        read = frozenset(rulebook.selector.inputs)
        views = [row & read for row in trace.rows]
        shared = {view for view, count in Counter(views).items() if count > 1}
        for unit in rulebook.units if shared else ():
            yield rows.of_rankings(unit, allowed[unit[0].name], views, shared)


class _Rows:
    def __init__(self, inputs: Inputs, trace: Trace) -> None:
        self._trace, self._rulebook = trace, inputs.rulebook
        self._true = {task: pack(column) for task, column in trace.outputs.items()}
        self.inputs = inputs.deciding(self._true)

    def of_task(self, task: Task, allowed: _Tables) -> Iterator[Problem]:
        inputs, name, true = self.inputs, format_name(task.name), self._true[task.name]
        vetoed = 0
        for veto in task.vetoes:
            rows = true & inputs.fires(veto) & ~vetoed
            yield f"{name} is true, but so is its veto {veto.id}", rows
            vetoed |= rows
        picks = self._trace.selected.get(task.name)
        if picks is None:
            yield from self._of_outputs(task, allowed, vetoed)
            return
        for rule_id in sorted(set(picks)):
            rows = pack(map(rule_id.__eq__, picks))
            if rule_id not in task.rule_by_id:
                yield f"{name} selects rule {rule_id}, which the rulebook does not have", rows
                continue
            wrong = rows & (inputs.fires(task.rule_by_id[rule_id]) ^ true)
            yield f"{name} is true, but its selected rule {rule_id} does not fire", wrong & true
            yield f"{name} is false, but its selected rule {rule_id} fires", wrong & ~true
            forbidden = rows & ~allowed.get((task.name, rule_id), inputs.ones) & ~vetoed
            yield f"{name} selects rule {rule_id}, which the guards do not allow there", forbidden

    def _of_outputs(self, task: Task, allowed: _Tables, vetoed: int) -> Iterator[Problem]:
        inputs, name, true = self.inputs, format_name(task.name), self._true[task.name]
        wrong, firing, forcing = inputs.ones & ~vetoed, 0, 0
        for rule in task.rules:
            may = allowed.get((task.name, rule.id), inputs.ones)
            wrong &= ~(may & self._fits(task, rule))
            firing |= inputs.fires(rule)
            forcing |= may if rule.priority > 0 else 0
        yield f"{name} is true, but none of its rules fires", wrong & true & ~firing
        yield f"{name} is true, but another class has a higher priority", wrong & true & firing
        yield f"{name} is false, but a rule of priority above 0 fires", wrong & ~true & forcing
        yield f"{name} is false, but all of its rules fire", wrong & ~true & ~forcing

    def of_classes(self, unit: Unit, candidates: _Tables) -> Iterator[Problem]:
        several = some = 0
        for task in unit:
            several |= some & self._true[task.name]
            some |= self._true[task.name]
        name = format_name(self._rulebook.class_of[unit[0].name].name)
        yield f"several classes of {name} are true", several
        enabled = reduce(or_, candidates.values(), 0)
        yield f"no class of {name} is true, although a rule is enabled", enabled & ~some

    def of_rankings(
        self,
        unit: Unit,
        allowed: _Tables,
        views: list[frozenset[str]],
        shared: set[frozenset[str]],
    ) -> Problem:
        """A selector that reads only some concepts has one ranking for rows that agree on them."""
        contests = [allowed]
        for task in unit if len(unit) > 1 else ():
            idle = self._true[task.name] ^ self.inputs.ones
            contests.append({(task.name, rule.id): idle for rule in task.rules if rule.never})
        unranked = reduce(
            or_, (self._unranked(each, views) for each in contests if len(each) > 1), 0
        )
        wrong = shared.intersection(compress(views, unpack(unranked, len(views))))
        classes = self._rulebook.class_of.get(unit[0].name)
        name = format_name(classes.name if classes else unit[0].name)
        what = "ranking of the rules" if unit[0].name in self._rulebook.guarded else "rule"
        problem = f"rows that look alike to the selector fit no one {what} of {name}"
        return problem, pack(view in wrong for view in views) if wrong else 0

    def _unranked(self, allowed: _Tables, views: list[frozenset[str]]) -> int:
        """The rows that are left when each view's ranking is built from the top.

        A rule may come next if it fits every row left on which it is allowed. That never shuts out
        another rule, so if any ranking exists this finds one.
        """
        tasks = self._rulebook.task_by_name
        fits = {(y, i): self._fits(tasks[y], tasks[y].rule_by_id[i]) for y, i in allowed}
        left, before = reduce(or_, allowed.values()), 0
        while left not in (0, before):
            before = left
            for key, may in allowed.items():
                rows = left & may
                if rows & fits[key] and (misfits := rows & ~fits[key]):
                    barred = set(compress(views, unpack(misfits, len(views))))
                    rows &= ~pack(view in barred for view in views)
                left &= ~(rows & fits[key])
        return left

    def _fits(self, task: Task, rule: Rule) -> int:
        """The rows that this rule may have been selected for, for all that they record."""
        if (picks := self._trace.selected.get(task.name)) is not None:
            return pack(map(rule.id.__eq__, picks))
        return self.inputs.fires(rule) ^ self._true[task.name] ^ self.inputs.ones
