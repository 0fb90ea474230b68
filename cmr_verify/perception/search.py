"""The minimal misperceptions that can break one property.

They are found by size, and each one found rules out those that contain it. An error matters only
where the property and the decisions both read the concept, so only those concepts get a true copy.
"""

from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import combinations

from cmr_verify.checking.results import Hazard, Misperception, Witness
from cmr_verify.deadline import Deadline
from cmr_verify.encoding.theory import without_fires
from cmr_verify.engines.base import Engine
from cmr_verify.errors import InternalError, UnknownError
from cmr_verify.language.expansion import Instances
from cmr_verify.logic.evaluate import conforms, evaluate
from cmr_verify.logic.factors import Factor, factor_of
from cmr_verify.logic.formula import Formula, atom, conjunction, disjunction, literal, node
from cmr_verify.logic.scope import Scope
from cmr_verify.logic.tables import Inputs, lowest_bit
from cmr_verify.perception.copies import Perception
from cmr_verify.rulebook.model import Decision, Rulebook

_Errors = frozenset[Misperception]


class HazardSearch:
    """For a property that holds without errors. The engine knows `perception.rulebook` alone."""

    def __init__(
        self,
        instances: Instances,
        assumptions: Sequence[Formula],
        theory: Rulebook,
        perception: Perception,
        engine: Engine,
    ) -> None:
        self._instances, self._theory = instances, theory
        self._perception, self._engine = perception, engine
        self._claims = list(instances.formulas)
        self._assumed = conjunction(assumptions)
        self._broken = without_fires(self._assumed & ~conjunction(self._claims), theory)
        self._scope = Scope([*self._claims, self._assumed], theory)
        self._found: set[_Errors] = set()

    @cached_property
    def _asked_and_seen(self) -> tuple[set[str], set[str]]:
        """The concepts that the property and its assumptions name, and those that decide it."""
        scope, tasks = Scope([self._broken], self._theory), self._theory.task_by_name
        return set(scope.direct), {name for task in scope.outputs for name in tasks[task].concepts}

    @cached_property
    def _factors(self) -> list[Factor]:
        theory, (asked, seen) = self._theory, self._asked_and_seen
        factors = dict.fromkeys(factor_of(c, theory) for c in theory.in_order(asked))
        return [factor for factor in factors if not seen.isdisjoint(factor.members)]

    def _may_rest_on_arithmetic(self) -> bool:
        """Whether it names one number and the decisions read another, which may move together."""
        numbers = self._theory.arithmetic.values()
        asked, seen = (
            {number.name for number in numbers if not names.isdisjoint(number.members)}
            for names in self._asked_and_seen
        )
        return any(one != other for one in asked for other in seen)

    def hazards(self, most_errors: int, deadline: Deadline) -> Iterator[Hazard]:
        """Each of them once, the smaller ones first. Raises where an answer is unknown."""
        true_name = self._perception.true_name
        members = [concept for factor in self._factors for concept in factor.members]
        (broken,) = self._perception.on_truth([self._broken], members)
        wrong = tuple(
            disjunction(atom(c) ^ atom(true_name[c]) for c in self._real(factor))
            for factor in self._factors
        )
        # So that a model says what each task of the property selects, also one that `fires` names.
        decided = [atom(y) | ~atom(y) for y in self._theory.in_order(self._scope.tasks)]
        known: list[Formula] = []
        for size in range(1, min(most_errors, len(wrong)) + 1):
            goals = [broken, node("at_most", wrong, size), *decided]
            if self._theory.definitions:  # With no error, it may hold only by arithmetic.
                goals.append(node("at_least", wrong, size))
            while model := self._engine.model([*goals, *known], deadline):
                seen = model.concepts.intersection(self._theory.concepts)
                true = seen.difference(members).union(
                    c for c in members if true_name[c] in model.concepts
                )
                decision = Decision(seen, model.selected, model.tasks)
                if not conforms(self._theory, decision) or len(self._errors(true, seen)) != size:
                    raise InternalError("a hazard does not replay on the rulebook")
                before = len(known)
                for hazard in self._around(true, decision):
                    deadline.check()
                    known.append(~conjunction(map(self._happens, hazard.errors)))
                    yield hazard
                if len(known) == before:
                    raise InternalError("a hazard does not replay on the rulebook")
        if most_errors and self._may_rest_on_arithmetic():
            raise UnknownError("a mistake in one number is not followed into those derived from it")

    def _around(self, true: frozenset[str], decision: Decision) -> Iterator[Hazard]:
        """New hazards with this decision: a known one's last error is swapped for every other.

        They are tried at once, each in a bit of its own. The known one is among them.
        """
        theory, seen = self._theory, decision.concepts
        *kept, last = (f for f in self._factors if self._error(f, true, seen))
        base = true.difference(last.members) | seen.intersection(last.members)
        lanes = [
            (factor, value, error)
            for factor in self._factors
            if factor not in kept
            for value in factor.values
            if (error := self._error(factor, value, seen))
        ]
        ones = (1 << len(lanes)) - 1
        tables = {concept: ones * (concept in base) for concept in self._scope.concepts}
        for lane, (factor, value, _) in enumerate(lanes):
            for concept in factor.members:
                if concept in tables and (concept in value) != (concept in base):
                    tables[concept] ^= 1 << lane

        def chosen(part: Formula) -> int:
            return ones * evaluate(part, theory, decision)

        inputs, others = Inputs(theory, tables, len(lanes)), self._errors(base, seen)
        waiting = inputs.evaluate(self._assumed, chosen)
        for member, claim in enumerate(self._claims):
            failing = waiting & ~inputs.evaluate(claim, chosen)
            waiting ^= failing
            while failing:
                factor, value, error = lanes[lowest_bit(failing)]
                failing &= failing - 1
                errors = frozenset([*others, error])
                if self._is_new(errors):
                    self._found.add(errors)
                    yield self._hazard(
                        errors, member, base.difference(factor.members) | value, decision
                    )

    def _is_new(self, errors: _Errors) -> bool:
        """Whether no hazard so far is a part of these, asked in the way that takes fewer steps."""
        if len(self._found) < 2 ** len(errors):
            return not any(known <= errors for known in self._found)
        subsets = (each for size in range(len(errors)) for each in combinations(errors, size + 1))
        return self._found.isdisjoint(map(frozenset, subsets))

    def _hazard(self, errors: _Errors, member: int, true: frozenset[str], seen: Decision) -> Hazard:
        """Confirmed by the plain evaluator."""
        theory, claim = self._theory, self._claims[member]
        truly = Decision(true, seen.selected, seen.tasks)
        assumed = theory.admits(true) and evaluate(self._assumed, theory, truly)
        if not assumed or evaluate(claim, theory, truly):
            raise InternalError("a hazard does not replay on the rulebook")
        witness = Witness.of(truly, theory, perceived=seen.concepts)
        return Hazard(tuple(sorted(errors)), self._instances.bindings(member), claim, witness)

    def _real(self, factor: Factor) -> list[str]:
        """No model perceives the thresholds that a comparison added."""
        return [concept for concept in factor.members if concept not in self._theory.added]

    def _error(
        self, factor: Factor, true: frozenset[str], seen: frozenset[str]
    ) -> Misperception | None:
        real = self._real(factor)
        truly, taken = (tuple(filter(side.__contains__, real)) for side in (true, seen))
        return None if truly == taken else Misperception(factor.name, tuple(real), truly, taken)

    def _errors(self, true: frozenset[str], seen: frozenset[str]) -> list[Misperception]:
        return list(filter(None, (self._error(factor, true, seen) for factor in self._factors)))

    def _happens(self, error: Misperception) -> Formula:
        true_name = self._perception.true_name
        truly = (literal(true_name[c], c in error.true) for c in error.concepts)
        return conjunction((*truly, *(literal(c, c in error.perceived) for c in error.concepts)))
