"""The naive engine: enumerate the inputs, on the rulebook itself and with no encoding.

Inputs go by in blocks, one to a bit. Selector choices are not enumerated one by one: for each task
only the outcomes that the question can tell apart are, and only where some input allows them.
Tasks are decided in an order in which guards find the values of the tasks that they name.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce
from operator import or_
from typing import NamedTuple

from cmr_verify.deadline import Deadline
from cmr_verify.engines.base import Answer, Engine, Unsat
from cmr_verify.errors import UnknownError
from cmr_verify.logic.formula import Formula, conjunction
from cmr_verify.logic.scope import Scope
from cmr_verify.logic.tables import Inputs, counting_columns, lowest_bit
from cmr_verify.rulebook.model import Rule, Rulebook, Task, Unit

MOST_CONCEPTS = 24
FEW_TASKS = 4  # With no more tasks and class sets than this, all outcomes are gone through.
MOST_WORLDS = 1024  # Combinations of outcomes, over all blocks, where there are more tasks.
_BLOCK_BITS = 20
_WORK_BITS = 31  # One evaluation touches at most 2^31 bits, which bounds its time and memory.
_KEPT_SCOPES = _KEPT_WORLDS = 32
_KEPT_RULES = 128

Tables = Mapping[tuple[str, int], int]  # One for each of some rules, by task and id.


class Block(Inputs):
    """Inputs that keep the tables of some rules, since every world asks for the same ones."""

    def __init__(self, rulebook: Rulebook, concepts: dict[str, int], count: int) -> None:
        super().__init__(rulebook, concepts, count)
        self._fired: dict[int, int] = {}

    def selectable(self, task: str, rule: Rule) -> int:
        """Where the selector may pick a rule of a task that has no guards."""
        return self.ones

    def picked(self, allowed: Tables) -> Tables:
        """Where the selector may pick each of some rules that compete, given where each may be."""
        return allowed

    def fires(self, rule: Rule) -> int:
        table = self._fired.get(id(rule))
        if table is None:
            table = super().fires(rule)
            if len(self._fired) < _KEPT_RULES:
                self._fired[id(rule)] = table
        return table


class _Outcome(NamedTuple):
    """One of these rules is selected, and gives this value if the value matters."""

    rules: Sequence[Rule]
    value: bool | None
    gives: Callable[[Rule], int]  # Where one of them can be selected, and then has the value.
    possible: int


@dataclass(frozen=True)
class _World:
    """An outcome for each task, and the inputs of a block on which they are possible."""

    inputs: Block
    outcomes: dict[str, _Outcome]
    possible: int

    def where(self, formula: Formula) -> int:
        return self.possible & self.inputs.evaluate(formula, self._chosen)

    def true_atoms(self, found: int) -> set[object]:
        """The labels of the atoms that are true on the first of the inputs found."""
        index = lowest_bit(found)
        true: set[object] = set(self.inputs.true_in(index))
        for task, (rules, value, gives, _) in self.outcomes.items():
            giving = (rule for rule in rules if gives(rule) >> index & 1)
            true |= {(task, next(giving).id), *([task] if value else [])}
        return true

    def _chosen(self, atom: Formula) -> int:
        if atom.op == "name":
            return self.inputs.ones if self.outcomes[atom.label].value else 0
        task, rule_id = atom.label
        return self.inputs.ones if self.outcomes[task].rules[0].id == rule_id else 0


class NaiveEngine(Engine):
    """The paper's model checker."""

    def __init__(self, rulebook: Rulebook, assumptions: Sequence[Formula] = ()) -> None:
        super().__init__(rulebook, assumptions)
        self._assumption = conjunction(assumptions)
        self._kept: dict[object, list[_World]] = {}

    def _solve(self, goals: Sequence[Formula], deadline: Deadline) -> Answer:
        scope, goal = self.scope(goals), conjunction(goals)
        if len(scope.concepts) > MOST_CONCEPTS:
            raise _too_large(
                f"{len(scope.concepts):,} concepts matter, and it takes {MOST_CONCEPTS}"
            )
        work = goal.size + self._assumption.size + 4 * len(scope.tasks) + len(scope.selections)
        bits = min(len(scope.concepts), _BLOCK_BITS, max(8, _WORK_BITS - work.bit_length()))
        for world in self._remembered(scope, bits, deadline):
            deadline.check()
            if found := world.where(goal):
                return self._decision(scope, world.true_atoms(found))
        return Unsat(goals)

    def _remembered(self, scope: Scope, bits: int, deadline: Deadline) -> Iterator[_World]:
        """The worlds of a scope. Few worlds are kept, since instances share their scopes."""
        names = map(frozenset, (scope.concepts, scope.tasks, scope.outputs))
        key = (bits, *names, frozenset(scope.selections))
        if key in self._kept:
            yield from self._kept[key]
            return
        worlds: list[_World] = []
        for world in self._worlds(scope, bits, deadline):
            yield world
            if len(worlds) <= _KEPT_WORLDS:
                worlds.append(world)
        if len(worlds) <= _KEPT_WORLDS:
            if len(self._kept) == _KEPT_SCOPES:
                del self._kept[next(iter(self._kept))]
            self._kept[key] = worlds

    def _worlds(self, scope: Scope, bits: int, deadline: Deadline) -> Iterator[_World]:
        """Every world that meets the groups and the assumptions."""
        blocks = self._blocks(self.rulebook.in_order(scope.concepts), bits)
        for count, world in enumerate(_all_worlds(blocks, scope, deadline), 1):
            if count == MOST_WORLDS + 1 and len(self.rulebook.units_of(scope.tasks)) > FEW_TASKS:
                raise _too_large(f"{len(scope.tasks):,} tasks have too many outcomes together")
            if possible := world.where(self._assumption):
                yield replace(world, possible=possible)

    def _blocks(self, concepts: list[str], bits: int) -> Iterator[Block]:
        ones = (1 << (1 << bits)) - 1
        slow = range(len(concepts) - bits)
        for block in range(1 << len(slow)):
            tables = (*counting_columns(bits), *(ones * (block >> i & 1) for i in slow))
            yield Block(self.rulebook, dict(zip(concepts, tables, strict=True)), 1 << bits)


def search_blocks(
    blocks: Iterable[Block], scope: Scope, goals: Sequence[Formula], deadline: Deadline
) -> set[object] | None:
    """The labels of the true atoms in the first model of the goals, if these inputs hold one."""
    goal = conjunction(goals)
    for world in _all_worlds(blocks, scope, deadline):
        if found := world.where(goal):
            return world.true_atoms(found)
    return None


def _all_worlds(blocks: Iterable[Block], scope: Scope, deadline: Deadline) -> Iterator[_World]:
    """One outcome for each task, in every way that some valid input allows."""
    for inputs in blocks:
        tasks = [task for unit in inputs.rulebook.units_of(scope.tasks) for task in unit]
        outcomes = _Outcomes(inputs, scope)
        stack = [_World(inputs, {}, valid)] if (valid := inputs.valid()) else []
        while stack:
            deadline.check()
            world = stack.pop()
            if len(world.outcomes) == len(tasks):
                yield world
                continue
            task = tasks[len(world.outcomes)]
            for outcome in outcomes.of(task, world.outcomes):
                if still := world.possible & outcome.possible:
                    stack.append(_World(inputs, world.outcomes | {task.name: outcome}, still))


class _Outcomes:
    """What each task can come to on one block, once the tasks before it are decided."""

    def __init__(self, inputs: Block, scope: Scope) -> None:
        self._inputs, self._scope = inputs, scope
        self._free: dict[str, list[_Outcome]] = {}
        self._guarded: dict[str, tuple[dict[str, int], Inputs, Tables]] = {}

    def of(self, task: Task, earlier: Mapping[str, _Outcome]) -> list[_Outcome]:
        inputs = self._inputs
        if task.name not in inputs.rulebook.guarded:
            if task.name not in self._free:
                self._free[task.name] = self._split(
                    task, inputs, partial(inputs.selectable, task.name)
                )
            return self._free[task.name]
        unit = inputs.rulebook.unit_of[task.name]
        decided, picks = self._picks(unit, earlier)
        if len(unit) > 1:
            won = any(earlier[each.name].value for each in unit if each.name in earlier)
            must_win = 0 if won or task is not unit[-1] else reduce(or_, picks.values(), 0)
            idle = {(task.name, r.id): must_win ^ inputs.ones for r in task.rules if r.never}
            picks = {**({} if won else picks), **inputs.picked(idle)}
        return self._split(task, decided, lambda rule: picks.get((task.name, rule.id), 0))

    def _picks(self, unit: Unit, earlier: Mapping[str, _Outcome]) -> tuple[Inputs, Tables]:
        """The inputs with the tasks that the unit names, and where it may pick each rule."""
        inputs, key = self._inputs, unit[0].name
        named = (name for task in unit for name in earlier.keys() & task.concepts)
        values = {name: inputs.ones if earlier[name].value else 0 for name in named}
        if key not in self._guarded or self._guarded[key][0] != values:
            decided = inputs.deciding(values) if values else inputs
            self._guarded[key] = values, decided, inputs.picked(decided.allowed(unit))
        return self._guarded[key][1:]

    def _split(self, task: Task, inputs: Inputs, picked: Callable[[Rule], int]) -> list[_Outcome]:
        """Each rule that `selected` names stands alone; the others are all alike."""
        scope = self._scope

        def gives(value: bool | None, rule: Rule) -> int:
            where = picked(rule)
            if value is None or not where:
                return where
            return where & (inputs.fires(rule) ^ (0 if value else inputs.ones))

        named = [[rule] for rule in task.rules if (task.name, rule.id) in scope.selections]
        others = [rule for rule in task.rules if (task.name, rule.id) not in scope.selections]
        outcomes = []
        for rules in filter(None, [*named, others]):
            for value in (True, False) if task.name in scope.outputs else (None,):
                giving = partial(gives, value)
                outcomes.append(_Outcome(rules, value, giving, reduce(or_, map(giving, rules))))
        return outcomes


def _too_large(why: str) -> UnknownError:
    return UnknownError(f"too large for the naive engine: {why}", "use the sat engine")
