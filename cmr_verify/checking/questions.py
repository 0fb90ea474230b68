"""A statement as plain entailment questions, which is all that evidence needs to know of it."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from cmr_verify.checking.assumptions import assumes_behaviour
from cmr_verify.checking.pairing import Pair
from cmr_verify.errors import InputError, PropertyError
from cmr_verify.language.properties import Statement
from cmr_verify.logic.family import Family
from cmr_verify.logic.formula import Formula
from cmr_verify.logic.pairs import Copy, operands
from cmr_verify.rulebook.model import Rulebook
from cmr_verify.rulebook.names import format_name


class Question(NamedTuple):
    """Claims about the theory of a rulebook, under assumptions."""

    rulebook: Rulebook
    assumptions: Sequence[Formula]
    claims: Family
    copies: Mapping[str, Copy] = {}


def theory_for(statements: Iterable[Statement], theory: Rulebook) -> Rulebook:
    """The theory with the thresholds that these statements' comparisons add."""
    needing = [
        each
        for statement in statements
        for each in (statement, *statement.given)
        if each.thresholds
    ]
    try:
        return theory.with_thresholds(name for each in needing for name in each.thresholds)
    except InputError as error:
        first = needing[0]
        raise first.source.error(first.at, error.message, error.hint or "") from None


def questions(
    statement: Statement, assumptions: Sequence[Statement], theory: Rulebook
) -> Iterator[Question]:
    """A property holds when every claim of each question is entailed."""
    theory = theory_for([*assumptions, statement], theory)
    assumed = [each.formula for each in (*assumptions, *statement.given)]
    if not statement.relates_two_inputs:
        yield Question(theory, assumed, statement.instances.formulas)
        return
    for assumption in (*assumptions, *statement.given):
        if assumes_behaviour(assumption.formula, theory):
            raise statement.source.error(
                statement.at,
                f"a property of two inputs cannot rest on {assumption.name} "
                f"({assumption.source.name}:{assumption.line}), which is about tasks or selectors",
                "move the property to a file whose assumptions are about concepts alone",
            )
    for relation in statement.instances.formulas:
        items = set(operands(relation)[1])
        for group in theory.groups:
            if group.kind == "exactly_one" and len(items.intersection(group.concepts)) == 1:
                hint = f"one member cannot change alone: write group({format_name(group.name)})"
                raise nothing_to_compare(statement, relation, hint)
        pair = Pair(relation, theory)
        yield Question(pair.rulebook, pair.setting(assumed), Family.of([pair.claim()]), pair.copies)


def nothing_to_compare(statement: Statement, relation: Formula, hint: str) -> PropertyError:
    """The refusal of a property of two inputs that would hold for want of a pair."""
    message = f"no two valid inputs differ in the way that {relation} asks"
    return statement.source.error(statement.at, message, hint)
