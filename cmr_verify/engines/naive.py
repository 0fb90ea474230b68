"""The naive engine: enumerate the inputs, on the rulebook itself and with no encoding.

Inputs go by in blocks, one to a bit. Selector choices are not enumerated one by one: for each task
only the outcomes that the question can tell apart are, and only where some input allows them.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from operator import or_
from typing import NamedTuple

from cmr_verify.deadline import Deadline
from cmr_verify.engines.base import Answer, Engine, Unsat
from cmr_verify.errors import UnknownError
from cmr_verify.logic.formula import Formula, conjunction
from cmr_verify.logic.scope import Scope
from cmr_verify.logic.tables import Inputs, counting_columns, lowest_bit
from cmr_verify.rulebook.model import Rule, Rulebook, Task

MOST_CONCEPTS = 24
FEW_TASKS = 4  # With no more tasks than this, any number of outcomes is gone through.
MOST_WORLDS = 1024  # Combinations of outcomes, over all blocks, where there are more tasks.
_BLOCK_BITS = 20
_WORK_BITS = 31  # One evaluation touches at most 2^31 bits, which bounds its time and memory.
_KEPT_SCOPES = _KEPT_WORLDS = 32
_KEPT_RULES = 128


class Block(Inputs):
    """Inputs that keep the tables of some rules, since every world asks for the same ones."""

    def __init__(self, rulebook: Rulebook, concepts: dict[str, int], count: int) -> None:
        super().__init__(rulebook, concepts, count)
        self._fired: dict[int, int] = {}

    def selectable(self, task: str, rule: Rule) -> int:
        """Where the selector may pick a rule."""
        return self.ones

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
        for task, (rules, value, _) in self.outcomes.items():
            giving = (r for r in rules if _gives(self.inputs, task, r, value) >> index & 1)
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
            if count > MOST_WORLDS and len(scope.tasks) > FEW_TASKS:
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
    for inputs in blocks:
        tasks, choices = inputs.rulebook.in_order(scope.tasks), []
        for task in tasks:
            deadline.check()
            choices.append(list(_outcomes(inputs.rulebook.task(task), scope, inputs)))
        for outcomes, possible in _combinations(choices, inputs.valid()):
            deadline.check()
            yield _World(inputs, dict(zip(tasks, outcomes, strict=True)), possible)


def _outcomes(task: Task, scope: Scope, inputs: Block) -> Iterator[_Outcome]:
    """Each rule that `selected` names stands alone; the others are all alike."""
    named = [[rule] for rule in task.rules if (task.name, rule.id) in scope.selections]
    others = [rule for rule in task.rules if (task.name, rule.id) not in scope.selections]
    for rules in filter(None, [*named, others]):
        for value in (True, False) if task.name in scope.outputs else (None,):
            yield _Outcome(
                rules, value, reduce(or_, (_gives(inputs, task.name, r, value) for r in rules))
            )


def _gives(inputs: Block, task: str, rule: Rule, value: bool | None) -> int:
    """Where a rule can be selected, and then has this value."""
    selectable = inputs.selectable(task, rule)
    return (
        selectable
        if value is None
        else selectable & (inputs.fires(rule) ^ (0 if value else inputs.ones))
    )


def _combinations(
    choices: Sequence[Iterable[_Outcome]], valid: int
) -> Iterator[tuple[tuple[_Outcome, ...], int]]:
    """One outcome from each choice, in every way that some valid input allows."""
    stack: list[tuple[tuple[_Outcome, ...], int]] = [((), valid)] if valid else []
    while stack:
        chosen, possible = stack.pop()
        if len(chosen) == len(choices):
            yield chosen, possible
            continue
        for outcome in choices[len(chosen)]:
            if still := possible & outcome.possible:
                stack.append(((*chosen, outcome), still))


def _too_large(why: str) -> UnknownError:
    return UnknownError(f"too large for the naive engine: {why}", "use the sat engine")
