"""A statement that fails only because a denominator could be negative, or zero."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from fractions import Fraction

from cmr_verify.checking.results import Result, Witness
from cmr_verify.errors import InputError, UnknownError
from cmr_verify.language.arithmetic import Test
from cmr_verify.language.properties import Statement, as_assumption
from cmr_verify.language.vocabulary import Names
from cmr_verify.rulebook.definitions import Definition, Linear
from cmr_verify.rulebook.model import Rulebook

DENOMINATOR = "it fails only where a denominator is"


def with_denominator_hint(
    result: Result, statement: Statement, rulebook: Rulebook, check: Callable[[Statement], Result]
) -> Result:
    """The result, with the `assume` that settles it, if assumptions about denominators do.

    If they do not, it gets a witness that does not rest on such a denominator.
    """
    signs: dict[Linear, str] = {}
    latest = result
    with suppress(InputError, UnknownError):  # The assumptions may leave no input.
        while latest.verdict == "violated" and latest.witness:
            if not (stricter := dict(_needed_signs(latest.witness, rulebook))):
                return result if result.further else _with_witness(result, latest)
            signs |= stricter
            assumptions = [_assumption(*each, rulebook) for each in signs.items()]
            latest = check(replace(statement, given=(*statement.given, *assumptions)))
        if signs and latest.verdict == "holds" and not latest.vacuous:
            where = "negative or 0" if ">" in signs.values() else "negative"
            lines = " & ".join(each.text for each in assumptions)
            return result.warned(f"{DENOMINATOR} {where}; if it cannot be, add: assume {lines}")
    return result


def _with_witness(result: Result, other: Result) -> Result:
    shown = {name: getattr(other, name) for name in ("bindings", "instance", "witness", "cause")}
    return replace(result, **shown)


def _needed_signs(witness: Witness, rulebook: Rulebook) -> Iterator[tuple[Linear, str]]:
    """Each denominator that is not positive, with the weakest comparison that rules that out."""
    for each in filter(None, (witness, witness.other)):
        for definition in rulebook.with_thresholds(each.thresholds).definitions.values():
            value = Definition(definition.denominator).at(each.values)
            if value is not None and value <= 0:
                yield definition.denominator, ">=" if value < 0 else ">"


def _assumption(denominator: Linear, sign: str, rulebook: Rulebook) -> Statement:
    """A blank must still meet it, or rows with one would get no decision."""
    names = Names(rulebook)
    formula = names.tested(Test(Definition(denominator), sign, Fraction(0)))
    if any(rulebook.numbers[column].missing for column, _ in denominator.weights):
        opposite = "<" if sign == ">=" else "<="
        formula = ~names.tested(Test(Definition(denominator), opposite, Fraction(0)))
    return as_assumption(formula, str(denominator), names.thresholds([formula]))
