"""The inputs of one task or class set, in a solver that is asked about single inputs very often."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from collections.abc import Set as AbstractSet
from itertools import starmap
from typing import TypeVar

from cmr_verify.deadline import NEVER, Deadline
from cmr_verify.engines.base import Unsat
from cmr_verify.engines.cores import shrink
from cmr_verify.engines.naive import Block, search_blocks
from cmr_verify.engines.sat import SlicedSolver
from cmr_verify.errors import InternalError
from cmr_verify.logic.factors import Factor, factors_of
from cmr_verify.logic.formula import Formula, atom, conjunction, literal
from cmr_verify.logic.scope import Scope
from cmr_verify.logic.tables import pack
from cmr_verify.reasons.results import Outcome
from cmr_verify.rulebook.model import Decision, Rulebook, Unit

K = TypeVar("K")


class Space:
    """What a unit's outcome depends on. Its factors have only the concepts that matter."""

    def __init__(self, rulebook: Rulebook, unit: Unit) -> None:
        self.rulebook, self.names = rulebook, tuple(task.name for task in unit)
        self.scope = Scope(map(atom, self.names), rulebook)
        self.concepts = frozenset(self.scope.concepts)
        self.factors = [f.within(self.concepts) for f in factors_of(self.concepts, rulebook)]
        # Of each concept, over the values of its factor.
        self._tables = {
            concept: pack(concept in value for value in factor.values)
            for factor in self.factors
            for concept in factor.members
        }
        self._solver = self.solver()
        self._replayed: set[object] = set()

    def solver(self) -> SlicedSolver:
        """A new one, which knows these tasks."""
        solver = SlicedSolver(self.rulebook, (), NEVER)
        for name in self.rulebook.in_order(self.scope.tasks):
            solver.literal(atom(name))
        solver.prepare()
        return solver

    def gives(self, outcome: Outcome) -> Formula:
        """That the tasks come out so."""
        return conjunction(literal(name, name in outcome) for name in self.names)

    def example(self, goal: Formula, true: AbstractSet[object]) -> Decision | None:
        """A decision on this input in which the goal is true."""
        solver = self._solver
        if not solver.allows([self._literal(goal), *self._values(self.concepts, true)]):
            return None
        model, tasks = solver.model().true_among(solver.atoms), self.scope.tasks
        rules = self.rulebook.task_by_name
        selected = {y: next(i for i in rules[y].rule_by_id if (y, i) in model) for y in tasks}
        return Decision(self.concepts & model, selected, {y: y in model for y in tasks})

    def outcomes(self, true: frozenset[str], changes: Mapping[str, bool]) -> list[Outcome]:
        """Those that are possible where the input's factors change in any way that fits."""
        kept = (c for f in self.factors if changes.keys().isdisjoint(f.members) for c in f.members)
        given = self._values(kept, true) + self._values(changes, {c for c in changes if changes[c]})
        every = (*zip(self.names), ())
        return [o for o in every if self._solver.allows([self._literal(self.gives(o)), *given])]

    def least(
        self,
        goal: Formula,
        true: frozenset[str],
        among: Sequence[Factor],
        kept: Collection[str] = (),
    ) -> dict[str, bool]:
        """Facts about these factors that, with the input's others, leave the goal no model.

        Those about the `kept` concepts are among them, needed or not.
        They depend on nothing but the answers, so an input gets the same ones in any company.
        """
        values = {factor: self._values(factor.members, true) for factor in self.factors}
        fixed = [
            self._literal(goal),
            *self._values(kept, true),
            *(v for f in self.factors if f not in among for v in values[f]),
        ]
        needed = self._needed(fixed, {factor: values[factor] for factor in among})
        concepts = [c for factor in needed for c in self._narrowest_first(factor, true)]
        facts = self._needed(fixed, {c: self._values([c], true) for c in reversed(concepts)})
        found = {concept: concept in true for concept in self.rulebook.in_order({*facts, *kept})}
        rest = {c: c in true for f in self.factors if f not in among for c in f.members}
        self._replay(goal, true, found | rest)
        return found

    def _needed(self, fixed: list[int], literals: Mapping[K, list[int]]) -> list[K]:
        """The keys whose literals cannot be spared. The last are the first to be dropped.

        The solver's cores depend on its history, so they are not used.
        """

        def refute(keys: Sequence[K], deadline: Deadline) -> Unsat | None:
            assumed = [*fixed, *(each for key in keys for each in literals[key])]
            return None if self._solver.allows(assumed) else Unsat(set(keys))

        return shrink(refute, [], list(literals), NEVER)[0]

    def _narrowest_first(self, factor: Factor, true: frozenset[str]) -> list[str]:
        """So that a range is left as wide as it can be, and a category is named by its value."""
        reached = [concept for concept in factor.members if concept in true]
        return [concept for concept in factor.members if concept not in true] + reached[::-1]

    def _literal(self, goal: Formula) -> int:
        found = self._solver.literal(goal)
        self._solver.prepare()
        return found

    def _values(self, concepts: Iterable[str], true: AbstractSet[object]) -> list[int]:
        atoms = self._solver.atoms
        return [atoms[concept] if concept in true else -atoms[concept] for concept in concepts]

    def _replay(self, goal: Formula, true: frozenset[str], facts: Mapping[str, bool]) -> None:
        """On the rulebook itself: the input, and each one that fits the facts a change away."""
        if (key := (goal, *facts.items())) in self._replayed:
            return
        # Bit 0 is the input itself. Then each factor has a bit for each of its values.
        count = 1 + sum(len(factor.values) for factor in self.factors)
        tables, start = {}, 1
        for factor in self.factors:
            elsewhere = (1 << count) - 1 - ((1 << len(factor.values)) - 1 << start)
            for concept in factor.members:
                unchanged = elsewhere if concept in true else 0
                tables[concept] = self._tables[concept] << start | unchanged
            start += len(factor.values)
        goals = [goal, *starmap(literal, facts.items())]
        scope = Scope([goal], self.rulebook, self.scope)
        if search_blocks([Block(self.rulebook, tables, count)], scope, goals, NEVER):
            raise InternalError("a reason does not replay on the rulebook")
        if len(self._replayed) > 1 << 14:
            self._replayed.clear()
        self._replayed.add(key)
