"""What derived numbers mean, in fractions and with no solver.

This replays the values of a witness, and checks the lemmas of a certificate. A *lemma* says that
no values of the columns make some facts about thresholds and blanks true together.
"""

from bisect import bisect_left
from collections.abc import Iterable, Iterator, Mapping, Sequence
from collections.abc import Set as AbstractSet
from fractions import Fraction
from itertools import pairwise
from typing import NamedTuple

from cmr_verify.errors import InputError
from cmr_verify.logic.formula import Formula, disjunction, literal
from cmr_verify.rulebook.definitions import Definition, Linear, Values
from cmr_verify.rulebook.model import Decision, Rulebook
from cmr_verify.rulebook.numbers import Cut, Number

Fact = tuple[str, bool]  # A concept, and its value.
Lemma = tuple[Fact, ...]

MOST_STEPS = 200_000  # Inequalities that are derived for one lemma.


def lemma_formula(lemma: Lemma) -> Formula:
    """That one of its facts is false."""
    return disjunction(literal(name, not value) for name, value in lemma)


def value_of(number: Number, values: Values) -> Fraction | float | None:
    """That of a column, or of a derived number."""
    return number.definition.at(values) if number.definition else values[number.name]


def placed(
    numbers: Iterable[Number], values: Values, true: AbstractSet[str]
) -> frozenset[str] | None:
    """The `true` concepts, with those of the `numbers` as the `values` make them.

    None if no model decides on those values. Where 0 over 0 may be any number, it stays as it is.
    """
    found = set(true)
    for number in numbers:
        value = value_of(number, values)
        if value != value:
            if number.definition and number.definition.is_computed:
                return None
            continue
        if value is None and not (number.definition or number.missing):
            return None
        found.difference_update(number.members)
        if value is not None:
            found.update(list(number.cuts)[: cuts_reached(value, list(number.cuts.values()))])
        elif number.missing:
            found.add(number.missing)
    return frozenset(found)


def cuts_reached(value: Fraction | float, cuts: Sequence[Cut]) -> int:
    """How many of some rising cuts a value reaches."""

    def is_missed(cut: Cut) -> bool:
        return value <= Fraction(cut.value) if cut.strict else value < Fraction(cut.value)

    return bisect_left(cuts, True, key=is_missed)


def has_real_values(rulebook: Rulebook, decision: Decision) -> bool:
    """Whether a decision's values give just its concepts, as far as arithmetic reads them."""
    numbers = rulebook.arithmetic.values()
    if decision.values.keys() != {number.name for number in numbers if not number.definition}:
        return False
    return placed(numbers, decision.values, decision.concepts) == decision.concepts


# Lemmas


class _Bound(NamedTuple):
    """`total >= 0`, or `total > 0` if it is strict."""

    total: Linear
    strict: bool = False


_Case = list[_Bound]


def is_lemma(rulebook: Rulebook, lemma: Lemma) -> bool:
    """Whether no values of the columns make all its facts true."""
    facts, numbers = dict(lemma), rulebook.arithmetic
    if len(facts) < len(lemma):
        return False
    present = _present(numbers, facts)
    if any(facts.get(numbers[column].missing or "") for column in present):
        return True
    choices = []
    for number in numbers.values():
        column = Definition(Linear.of([(number.name, Fraction(1))]))
        definition = number.definition or column
        if present.issuperset(definition.columns):  # Or else a blank may meet its facts.
            own = [(cut, facts[name]) for name, cut in number.cuts.items() if name in facts]
            if own or definition.is_ratio:
                choices.append((not own, list(_cases(definition, own))))
    choices.sort(key=lambda choice: (choice[0], len(choice[1])))
    return _Elimination().refutes([], [cases for _, cases in choices])


def _present(numbers: Mapping[str, Number], facts: Mapping[str, bool]) -> set[str]:
    """The columns that cannot be blank where the facts are true."""
    found: set[str] = set()
    for number in numbers.values():
        is_reached = any(facts.get(name) for name in number.cuts)
        if number.definition:
            found.update(number.definition.columns if is_reached else ())
        elif is_reached or number.missing is None or facts.get(number.missing) is False:
            found.add(number.name)
    return found


def _cases(definition: Definition, facts: Sequence[tuple[Cut, bool]]) -> Iterator[_Case]:
    """Each way in which a number that is present can be on these sides of these cuts."""
    top, bottom = definition.numerator, definition.denominator
    for sign in map(Fraction, (1, -1) if definition.is_ratio else (1,)):
        case = [_Bound(bottom * sign, True)]
        for cut, is_reached in facts:
            excess = (top - bottom * Fraction(cut.value)) * sign
            case.append(_Bound(excess if is_reached else _minus(excess), cut.strict == is_reached))
        yield case
    if definition.is_ratio:
        zero = [_Bound(bottom), _Bound(_minus(bottom))]
        if all(is_reached for _, is_reached in facts):
            yield [*zero, _Bound(top, True)]
        if not any(is_reached for _, is_reached in facts):
            yield [*zero, _Bound(_minus(top), True)]
        if not definition.is_computed and _are_in_order(facts):
            yield [*zero, _Bound(top), _Bound(_minus(top))]


def _are_in_order(facts: Sequence[tuple[Cut, bool]]) -> bool:
    """Whether some number is on these sides of these rising cuts."""
    return all(lower or not upper for (_, lower), (_, upper) in pairwise(facts))


def _minus(total: Linear) -> Linear:
    return total * Fraction(-1)


class _Elimination:
    """Fourier and Motzkin's: take out one column after the other, until only constants are left."""

    def __init__(self) -> None:
        self._steps = 0

    def refutes(self, bounds: _Case, choices: Sequence[Sequence[_Case]]) -> bool:
        """Whether the bounds cannot be met together with one case of each choice."""
        if self._contradicts(set(bounds)):
            return True
        return bool(choices) and all(self.refutes(bounds + c, choices[1:]) for c in choices[0])

    def _contradicts(self, bounds: set[_Bound]) -> bool:
        while True:
            self._count(len(bounds))
            sides: dict[str, tuple[list[_Bound], list[_Bound]]] = {}
            for total, strict in bounds:
                if not total.weights and (total.constant <= 0 if strict else total.constant < 0):
                    return True
                for column, weight in total.weights:
                    scaled = _Bound(total * (1 / abs(weight)), strict)
                    sides.setdefault(column, ([], []))[weight < 0].append(scaled)
            if not sides:
                return False
            column = min(sides, key=lambda name: (len(sides[name][0]) * len(sides[name][1]), name))
            lower, upper = sides[column]
            self._count(len(lower) * len(upper))
            bounds = {bound for bound in bounds if column not in dict(bound.total.weights)}
            bounds |= {
                _Bound(a.total + b.total, a.strict or b.strict) for a in lower for b in upper
            }

    def _count(self, steps: int) -> None:
        self._steps += steps
        if self._steps > MOST_STEPS:
            raise InputError(f"a lemma takes more than {MOST_STEPS:,} steps to check")
