"""The fewest changes to an input that rule an outcome out.

The solver proposes an input on which another outcome is possible. If the selector could still give
the old one there, the solver is told where that very selection is open, and proposes again.
"""

from bisect import bisect_left
from collections.abc import Container, Sequence

from cmr_verify.encoding.guards import same_decision
from cmr_verify.logic.factors import Factor
from cmr_verify.logic.formula import Formula, atom, conjunction, node
from cmr_verify.reasons.results import Outcome
from cmr_verify.reasons.space import Space
from cmr_verify.rulebook.numbers import blank_of, column_of, special_codes


def _marker(*label: object) -> Formula:
    """An atom that is no name of the rulebook's."""
    return node("name", (), label)


class Changes:
    """Away from one outcome. Factors that have a `fixed` concept stay as they are.

    Without `forcing`, it is enough that the selector may give another outcome.
    """

    def __init__(
        self, space: Space, outcome: Outcome, fixed: Container[str], forcing: bool = True
    ) -> None:
        self._forcing = forcing
        self._space, self._outcome = space, space.gives(outcome)
        self._solver = solver = space.solver()
        solver.require(~self._outcome)
        self._was = {c: solver.literal(_marker("was", c)) for c in space.concepts}
        self._open = [f for f in space.factors if not any(c in fixed for c in f.members)]
        self._kept = {factor: _marker("kept", factor) for factor in space.factors}
        for factor, kept in self._kept.items():
            same = conjunction(atom(c).iff(_marker("was", c)) for c in factor.members)
            solver.require(kept.iff(same) if factor in self._open else kept & same)
        for concept in space.rulebook.in_order(space.concepts):
            self._keep_from_blank(concept)

    def _keep_from_blank(self, concept: str) -> None:
        """Nobody is advised to withhold a value, or to trade a special code for a blank."""
        rulebook, was = self._space.rulebook, _marker("was", concept)
        column, group = column_of(concept) or "", rulebook.group_of.get(concept)
        blank = blank_of(column, rulebook.position)
        is_code = column in rulebook.numbers and bool(special_codes(column, [concept]))
        if is_code or concept in (blank, group and group.missing):
            self._solver.require(~atom(concept) | was)
        if is_code and blank in self._space.concepts:
            self._solver.require(~was | atom(concept) | ~atom(blank))

    def of(self, true: frozenset[str]) -> dict[str, bool] | None:
        """Among equally few changes, those to earlier factors and to nearer values."""
        solver = self._solver
        given = [variable if c in true else -variable for c, variable in self._was.items()]
        if not self._possible(given):
            return None
        changed = tuple(~self._kept[factor] for factor in self._open)
        bounds = (solver.literal(node("at_most", changed, k + 1)) for k in range(len(changed)))
        given.append(next(bound for bound in bounds if self._possible([*given, bound])))
        moved = [
            factor
            for factor in reversed(self._open)
            if not self._prefer(given, [solver.literal(self._kept[factor])])
        ][::-1]
        for factor in moved:
            values = self._nearest(factor, true, given)
            value = next(v for v in values if self._prefer(given, self._is(factor, v)))
            true = true.difference(factor.members) | value
        if self._forcing:
            return self._space.least(self._outcome, true, moved)
        named = (f.members if f.is_ordered else true & {*f.members} or f.members for f in moved)
        return {concept: concept in true for concepts in named for concept in concepts}

    def _nearest(
        self, factor: Factor, true: frozenset[str], given: list[int]
    ) -> list[frozenset[str]]:
        """A factor's other values. In a range, those that cross the fewest cuts come first.

        Those that are shown by bisection to be too near are left out.
        """
        own = true.intersection(factor.members)
        others = [value for value in factor.values if value != own]
        if not factor.is_ordered:
            return sorted(others, key=lambda value: not value)
        missing = self._space.rulebook.group_of[factor.members[0]].missing
        cuts = [self._solver.atoms[concept] for concept in factor.members if concept != missing]
        level = len(own) - (missing in own)

        def distance(value: frozenset[str]) -> int:
            if missing in own or missing in value:
                return len(value) + len(own)
            return abs(len(value) - level)

        def possible_within(reach: int) -> bool:
            bounds = [cuts[level - reach - 1]] if reach < level else []
            if level + reach < len(cuts):
                bounds.append(-cuts[level + reach])
            return self._possible([*given, *bounds])

        least = bisect_left(range(len(cuts)), True, key=possible_within)
        return sorted((value for value in others if distance(value) >= least), key=distance)

    def _is(self, factor: Factor, value: frozenset[str]) -> list[int]:
        atoms = self._solver.atoms
        return [
            atoms[concept] if concept in value else -atoms[concept] for concept in factor.members
        ]

    def _prefer(self, given: list[int], wish: Sequence[int]) -> bool:
        """Add these to what is given, if they can be had."""
        if granted := not wish or self._possible([*given, *wish]):
            given += wish
        return granted

    def _possible(self, given: list[int]) -> bool:
        solver, space = self._solver, self._space
        if not self._forcing:
            return solver.allows(given)
        while solver.allows(given):
            still = space.example(self._outcome, solver.model().true_among(solver.atoms))
            if still is None:
                return True
            solver.require(~same_decision(space.rulebook, still, space.scope.tasks))
        return False
