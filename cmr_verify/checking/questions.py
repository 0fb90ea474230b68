"""A statement as plain entailment questions, which is all that evidence needs to know of it."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from cmr_verify.language.properties import Statement
from cmr_verify.logic.family import Family
from cmr_verify.logic.formula import Formula
from cmr_verify.rulebook.model import Rulebook


class Question(NamedTuple):
    """Claims about the theory of a rulebook, under assumptions."""

    rulebook: Rulebook
    assumptions: Sequence[Formula]
    claims: Family


def questions(
    statement: Statement, assumptions: Sequence[Statement], theory: Rulebook
) -> Iterator[Question]:
    """A property holds when every claim of each question is entailed."""
    yield Question(theory, [a.formula for a in assumptions], statement.instances.formulas)
