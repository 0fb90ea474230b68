"""The `Decider` in SQL: for each class set or lone task, a CASE with a line for each rule.

The lines go from the highest of the decider's levels down. Within a level, a rule is passed over
where a later one has a higher score.
"""

from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby
from typing import NamedTuple

from cmr_model.exports.sql.concepts import Concepts
from cmr_model.exports.sql.query import (
    FALSE,
    TRUE,
    Query,
    Step,
    When,
    all_of,
    any_of,
    case,
    fails,
    greatest,
)
from cmr_model.exports.sql.scores import Scores
from cmr_model.model.deciding import Decider, Guarding, Stage, stages
from cmr_model.model.rulebooks import GUARD
from cmr_verify import Rule, Rulebook, Task

NEAR_TIE = "two scores are within rounding error of a tie"


class _Option(NamedTuple):
    """A rule, with what its `Stage` says of it."""

    task: Task
    rule: Rule
    number: int  # its column of logits
    firing: float
    idle: float


class _Line(NamedTuple):
    """An option that has this level where the condition holds."""

    level: float
    condition: str
    option: _Option


class Decisions:
    """Adds the steps that decide by a `rulebook`. Their names end in `suffix`.

    Attributes:
        tasks: By its name, the condition that a task is true.
        selected: By task and id, the condition that a rule is selected.
        ids: By the name of a task, the id of its selected rule.
    """

    def __init__(
        self,
        query: Query,
        concepts: Concepts,
        rulebook: Rulebook,
        scores: Scores | None,
        suffix: str = "",
    ) -> None:
        self._query, self._concepts, self._scores, self._suffix = query, concepts, scores, suffix
        self.tasks: dict[str, str] = {}
        self.selected: dict[tuple[str, int], str] = {}
        self.ids: dict[str, str] = {}
        for at, unit in _units(rulebook, Decider(rulebook)):
            if len(unit) > 1:
                self._class_set(unit, rulebook.class_of[unit[0][0].task.name].name, 2 * at)
            else:
                self._lone(unit[0], 2 * at)

    def _lone(self, options: Sequence[_Option], turn: int) -> None:
        task = options[0].task
        lines = []
        for veto in task.vetoes:
            never = next(rule for rule in task.rules if rule.never)
            lines.append(When(self._body(veto), str(never.id), _remark("no", "veto", veto)))
        able = [_Line(o.idle, TRUE, o) for o in options if o.idle >= 0]
        able += [_Line(o.firing, self._body(o.rule), o) for o in options if o.firing > o.idle]
        for condition, option in self._in_order(able):
            remark = _remark("no" if option.rule.never else "yes", "rule", option.rule)
            lines.append(When(condition, str(option.rule.id), remark))
        name = f"rule of {task.name}{self._suffix}"
        chosen = self.ids[task.name] = self._query.define(Step.RULES, name, case(lines), turn)
        self.selected |= {(task.name, rule.id): f"{chosen} = {rule.id}" for rule in task.rules}
        firing = [o.rule.id for o in options if o.idle < 0 <= o.firing and not o.rule.never]
        resting = (o.rule for o in options if o.idle >= 0)  # Selected, they may still not fire.
        self.tasks[task.name] = any_of(
            [
                self._is_among(chosen, firing),
                *(all_of([f"{chosen} = {rule.id}", self._body(rule)]) for rule in resting),
            ]
        )
        self._refuse_near_ties(able)

    def _class_set(self, unit: Sequence[Sequence[_Option]], name: str, turn: int) -> None:
        """Ids repeat between classes, so the CASE gives the number of its line."""
        able = []
        for options in unit:
            is_free = self._not_vetoed(options[0].task, turn)
            able += [_Line(o.firing, all_of([self._body(o.rule), is_free]), o) for o in options]
        lines, numbers = [], {}
        for number, (condition, (task, rule, *_)) in enumerate(self._in_order(able), 1):
            lines.append(When(condition, str(number), _remark(task.name, "rule", rule)))
            numbers[task.name, rule.id] = number
        line = self._query.define(
            Step.RULES, f"line of {name}{self._suffix}", case(lines, "0"), turn + 1
        )
        for task in (options[0].task for options in unit):
            own = {
                r.id: numbers[task.name, r.id] for r in task.rules if (task.name, r.id) in numbers
            }
            idle = next(rule.id for rule in task.rules if rule.never)
            won = self.tasks[task.name] = self._is_among(line, list(own.values()))
            self.selected |= {(task.name, rule.id): FALSE for rule in task.rules}
            self.selected |= {(task.name, id): f"{line} = {number}" for id, number in own.items()}
            self.selected[task.name, idle] = fails(won)
            ids = (When(self.selected[task.name, id], str(id)) for id in own)
            self.ids[task.name] = case(ids, str(idle))
        self._refuse_near_ties(able)

    def _not_vetoed(self, task: Task, turn: int) -> str:
        if not task.vetoes:
            return TRUE
        lines = (When(self._body(v), FALSE, _remark("no", "veto", v)) for v in task.vetoes)
        return self._query.define(Step.RULES, f"may be {task.name}", case(lines, TRUE), turn)

    def _in_order(self, lines: Sequence[_Line]) -> Iterator[tuple[str, _Option]]:
        """The lines of a CASE."""
        for level in _levels(lines):
            for at, (_, condition, option) in enumerate(level):
                beats = [
                    any_of([fails(rival), self._scores.is_no_lower(option.number, other.number)])
                    for _, rival, other in level[at + 1 :]
                    if self._scores
                ]
                yield all_of([condition, *beats]), option

    def _refuse_near_ties(self, lines: Sequence[_Line]) -> None:
        """Where the selected rule leads another by less than the model's own rounding."""
        if self._scores is None:
            return
        for level in _levels(lines):
            for _, _, own in level:
                near = (
                    all_of([c, self._scores.is_near(own.number, o.number)]) for _, c, o in level
                )
                selected = self.selected[own.task.name, own.rule.id]
                self._query.refuse(all_of([selected, any_of(near)]), NEAR_TIE)

    def _body(self, rule: Rule) -> str:
        return self._concepts.body(rule, self.tasks)

    def _is_among(self, value: str, numbers: Sequence[int]) -> str:
        """In runs, since the ids of a list mostly follow each other."""
        runs = groupby(enumerate(sorted(numbers)), lambda pair: pair[1] - pair[0])
        ends = [[number for _, number in run] for _, run in runs]
        return any_of(
            f"{value} BETWEEN {run[0]} AND {run[-1]}" if run[1:] else f"{value} = {run[0]}"
            for run in ends
        )


def left_open(
    query: Query, concepts: Concepts, guarding: Guarding, tasks: Mapping[str, str]
) -> tuple[dict[str, str], dict[str, str]]:
    """By task, the conditions that the guards allow it, and that they force a lone one."""
    allowed, forced = dict[str, str](), dict[str, str]()
    for _, unit in _units(guarding.rulebook, guarding.decider):
        levels = {}
        for options in unit:
            task = options[0].task
            lines = [When(concepts.body(veto, tasks), "-1") for veto in task.vetoes]
            for option in sorted(options, key=lambda option: -option.firing):
                lines.append(When(concepts.body(option.rule, tasks), f"{option.firing:.0f}"))
            levels[task.name] = query.define(Step.CHANCES, f"level of {task.name}", case(lines))
        highest = "0"
        if len(unit) > 1:
            highest = greatest(query.dialect, [*levels.values(), highest])
            highest = query.define(Step.CHANCES, "highest level", highest, turn=1)
        allowed |= {name: f"{level} >= {highest}" for name, level in levels.items()}
        forced |= {name: f"{level} > 0" for name, level in levels.items()}
    return allowed, forced


def _units(rulebook: Rulebook, decider: Decider) -> Iterator[tuple[int, list[list[_Option]]]]:
    """For each class set or lone task, the number of its stage, and the options of each task."""
    for at, ((tasks, _), stage) in enumerate(zip(stages(rulebook), decider.stages, strict=True)):
        options = [_options(task, stage, row) for row, task in enumerate(tasks)]
        units = [options] if stage.is_class_set else [[each] for each in options]
        yield from ((at, unit) for unit in units)


def _levels(lines: Sequence[_Line]) -> list[list[_Line]]:
    """From the highest down, each in the order in which its rules win a tie."""
    able = [line for line in lines if line.condition != FALSE]
    able.sort(key=lambda line: (-line.level, line.option.number))
    return [list(level) for _, level in groupby(able, lambda line: line.level)]


def _options(task: Task, stage: Stage, row: int) -> list[_Option]:
    facts = (each[row].tolist() for each in (stage.numbers, stage.firing, stage.idle))
    return [_Option(task, *each) for each in zip(task.rules, *facts, strict=False)]


def _remark(decision: str, kind: str, rule: Rule) -> str:
    """Such as `no: veto 1, required by minors`."""
    names = [rule.metadata.get("property")]
    names += others if isinstance(others := rule.metadata.get("with"), list | tuple) else []
    if required := " with ".join(str(name) for name in names if name):
        return f"{decision}: {kind} {rule.id}, required by {required}"
    guard = rule.metadata.get(GUARD)
    return f"{decision}: {kind} {rule.id}" + f", a {guard}" * bool(guard)
