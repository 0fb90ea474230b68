"""z3 as the judge of arithmetic: it finds values that meet some facts, or the few that clash."""

import math
from bisect import bisect_left
from collections.abc import Iterator, Mapping, Sequence
from fractions import Fraction
from typing import Any

import z3

from cmr_verify.deadline import Deadline
from cmr_verify.errors import UnknownError
from cmr_verify.logic.arithmetic import Fact, Lemma, placed
from cmr_verify.rulebook.definitions import Linear, Values
from cmr_verify.rulebook.numbers import Cut, Number

_MOST_PLACES = 400  # Of a cut, on either side of the point.
_MOST_EFFORT = 50_000_000  # For one question, in z3's own units. Usual ones take a few thousand.
_ROUNDINGS = (-6, -5, -4, -3, -2, -1, 0, 1, 2, 3, 4, 6, 9)  # Decimal places, for a plainer value.


class Reals:
    """Knows what the thresholds and blanks of some `numbers` say of their columns."""

    def __init__(self, numbers: Mapping[str, Number]) -> None:
        self._numbers, self._context = numbers, z3.Context()
        self._solver = z3.SolverFor("QF_LRA", ctx=self._context)
        self._solver.set(ctrl_c=False, rlimit=_MOST_EFFORT)
        columns = [number for number in numbers.values() if not number.definition]
        self._value = {each.name: z3.FreshReal(ctx=self._context) for each in columns}
        self._flags = {
            each.missing: z3.FreshBool(ctx=self._context) for each in columns if each.missing
        }
        self._blank = {each.name: self._flags[each.missing] for each in columns if each.missing}
        self._undefined: dict[str, Any] = {}  # What 0 over 0 is, where it may be any number.
        self._literals: dict[str, tuple[Any, Any]] = {}
        self._owner = {name: number for number in numbers.values() for name in number.cuts}
        self._usual = [z3.Not(blank) for blank in self._blank.values()]
        for name, number in numbers.items():
            if (ratio := number.definition) and ratio.is_ratio:
                top, bottom = self._sum(ratio.numerator), self._sum(ratio.denominator)
                self._usual.append(bottom > 0)
                if ratio.is_computed:
                    self._solver.add(
                        z3.Implies(self._present(number), z3.Or(top != 0, bottom != 0))
                    )
                else:
                    self._undefined[name] = z3.FreshReal(ctx=self._context)
        self._solver.push()

    def values(self, facts: Sequence[Fact], deadline: Deadline) -> Values | None:
        """A value for each column that makes the facts true, or None if there are none.

        Where the facts allow it, no column is blank, denominators are positive and digits are few.
        """
        given = self._of(facts)
        if not self._allows([*given, *self._usual], deadline):
            if not self._allows(given, deadline):
                return None
            for wish in self._usual:
                given += [wish] * self._allows([*given, wish], deadline)
            self._allows(given, deadline)
        model, found = self._solver.model(), dict[str, Fraction | None]()
        for name, value in self._value.items():
            is_blank = name in self._blank and z3.is_true(model.eval(self._blank[name], True))
            found[name] = None if is_blank else model.eval(value, True).as_fraction()
        return found

    def lemma(self, chains: Sequence[Sequence[Fact]], deadline: Deadline) -> Lemma:
        """Facts that cannot be true together, as few and as weak as they can be.

        Each chain has facts that grow stronger, and the last ones of all chains clash. Earlier
        chains are the first to be dropped.
        """
        kept = {at: chain[-1] for at, chain in enumerate(chains)}

        def clash(at: int, *instead: Fact) -> bool:
            others = [fact for place, fact in kept.items() if place != at]
            return not self._allows(self._of([*others, *instead]), deadline)

        for at in range(len(chains)):
            if clash(at):
                del kept[at]
        for at in kept:
            weaker = chains[at][:-1]
            kept[at] = chains[at][bisect_left(weaker, True, key=lambda fact: clash(at, fact))]
        return tuple(kept.values())

    def _allows(self, literals: Sequence[Any], deadline: Deadline) -> bool:
        deadline.check()
        # z3 forgets the last question, or it would weigh every cut that it has met in each one.
        # `Solver.add` would convert each fact anew, which takes longer than the question.
        self._solver.pop()
        self._solver.push()
        for each in literals:
            z3.Z3_solver_assert(self._context.ref(), self._solver.solver, each.as_ast())
        status = self._solver.check()
        if status == z3.unknown:
            raise UnknownError(f"z3 gave up on the arithmetic: {self._solver.reason_unknown()}")
        return bool(status == z3.sat)

    def _of(self, facts: Sequence[Fact]) -> list[Any]:
        for name, _ in facts:
            if name not in self._literals:
                if number := self._owner.get(name):
                    true = self._reaches(number, number.cuts[name])
                else:
                    true = self._flags[name]
                self._literals[name] = z3.Not(true), true
        return [self._literals[name][value] for name, value in facts]

    def _reaches(self, number: Number, cut: Cut) -> Any:
        if max(cut.value.adjusted(), -int(cut.value.as_tuple().exponent)) > _MOST_PLACES:
            raise UnknownError(f"a cut of {number.name} has more than {_MOST_PLACES} digits")
        limit = self._constant(Fraction(cut.value))

        def passes(one: Any, other: Any) -> Any:
            return one > other if cut.strict else one >= other

        if (definition := number.definition) is None:
            return z3.And(self._present(number), passes(self._value[number.name], limit))
        top, bottom = self._sum(definition.numerator), self._sum(definition.denominator)
        over_zero = top > 0
        if number.name in self._undefined:
            over_zero = z3.If(top == 0, passes(self._undefined[number.name], limit), over_zero)
        over_negative = z3.If(bottom < 0, passes(limit * bottom, top), over_zero)
        reached = z3.If(bottom > 0, passes(top, limit * bottom), over_negative)
        return z3.And(self._present(number), reached)

    def _present(self, number: Number) -> Any:
        columns = number.definition.columns if number.definition else (number.name,)
        blanks = [self._blank[name] for name in columns if name in self._blank]
        return z3.Not(z3.Or(blanks, self._context)) if blanks else z3.BoolVal(True, self._context)

    def _sum(self, total: Linear) -> Any:
        terms = (self._constant(weight) * self._value[name] for name, weight in total.weights)
        return z3.Sum(self._constant(total.constant), *terms)

    def _constant(self, value: Fraction) -> Any:
        return z3.RealVal(str(value), self._context)


def plainer(numbers: Mapping[str, Number], values: Values, true: frozenset[str]) -> Values:
    """The values with fewer digits, as far as the concepts of the `numbers` stay as they are."""
    found = dict(values)
    for column, value in values.items():
        readers = [
            number
            for number in numbers.values()
            if column in (number.definition.columns if number.definition else (number.name,))
        ]
        own = true.intersection(name for number in readers for name in number.members)
        for rounded in _roundings(value) if value else ():
            if placed(readers, {**found, column: rounded}, own) == own:
                found[column] = rounded
                break
    return found


def _roundings(value: Fraction) -> Iterator[Fraction]:
    """The nearest numbers with fewer digits. None of them is 0, which would spoil a ratio."""
    for places in _ROUNDINGS:
        step = Fraction(10) ** -places
        if step <= abs(value) or step <= 1:
            yield from filter(None, (step * way(value / step) for way in (math.floor, math.ceil)))
