"""The part of a false formula that makes it false."""

from typing import NamedTuple

from cmr_verify.logic.evaluate import evaluate
from cmr_verify.logic.formula import Formula
from cmr_verify.rulebook.model import Decision, Rulebook


class Blame(NamedTuple):
    """With the premises true, the value that `part` has is enough to make the formula false."""

    premises: list[Formula]
    part: Formula
    values: dict[Formula, bool]  # Of every part of the formula.


def blame(formula: Formula, rulebook: Rulebook, decision: Decision) -> Blame:
    """Go down a formula for as long as one argument explains its value."""
    values: dict[Formula, bool] = {}
    evaluate(formula, rulebook, decision, values)
    premises, part = [], formula
    while True:
        if part.op == "not":
            part = part.args[0]
        elif part.op == "implies" and not values[part]:
            premises.append(part.args[0])
            part = part.args[1]
        elif part.op == ("or" if values[part] else "and") and part.label is None:
            part = next(arg for arg in part.args if values[arg] == values[part])
        else:
            return Blame(premises, part, values)
