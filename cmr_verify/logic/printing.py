"""Formulas and names as text that the property language reads back."""

from collections.abc import Callable, Sequence

from cmr_verify.logic.formula import COUNTS, RELATIONS, Comparison, Formula
from cmr_verify.rulebook.names import format_name

_SYMBOLS = {"iff": " <-> ", "implies": " -> ", "or": " | ", "xor": " ^ ", "and": " & "}
_TIGHTNESS = {op: tightness for tightness, op in enumerate(_SYMBOLS)}
_TIGHTEST = len(_TIGHTNESS)


def format_literal(name: str, value: bool) -> str:
    """A name, negated unless the value is true."""
    return format_name(name) if value else "!" + format_name(name)


def format_formula(
    formula: Formula, limit: int | None = None, literal: Callable[[str, bool], str] = format_literal
) -> str:
    """The text of a `formula`, cut short with `...` after about `limit` characters.

    `literal` writes each name, given whether it stands without a negation.
    """
    pieces: list[str] = []
    length = 0
    stack: list[Formula | str] = [formula]
    while stack:
        item = stack.pop()
        if isinstance(item, Formula):
            stack += reversed(_layout(item, literal))
            continue
        length += len(item)
        if limit is not None and length > limit:
            return "".join(pieces) + "..."
        pieces.append(item)
    return "".join(pieces)


def _layout(formula: Formula, literal: Callable[[str, bool], str]) -> Sequence[Formula | str]:
    op, args = formula.op, formula.args
    if op == "name":
        return [literal(formula.label, True)]
    if op == "not" and args[0].op == "name":
        return [literal(args[0].label, False)]
    if op in ("selected", "fires"):
        return [f"{op}({format_name(formula.label[0])}, {formula.label[1]})"]
    if op in COUNTS:
        items = [piece for arg in args for piece in (", ", arg)] or [", []"]
        return [f"{op}({formula.label}", *items, ")"]
    if op in RELATIONS:
        return [f"{op}(", args[0], *(piece for arg in args[1:] for piece in (", ", arg)), ")"]
    if isinstance(formula.label, Comparison):
        number, sign, constant, is_expression = formula.label
        return [f"{number if is_expression else format_name(number)} {sign} {constant}"]
    if op == "not":
        return ["!", *_operand(args[0], _TIGHTEST + isinstance(args[0].label, Comparison))]
    if not args:
        return [op]
    if len(args) == 1:
        return ["all(" if op == "and" else "any(", args[0], ")"]
    tighter = _TIGHTNESS[op] + 1
    pieces = _operand(args[0], tighter)
    for arg in args[1:]:
        pieces += [_SYMBOLS[op], *_operand(arg, tighter - (op == "implies"))]
    return pieces


def _operand(formula: Formula, least: int) -> list[Formula | str]:
    if isinstance(formula.label, Comparison):
        return [formula] if least <= _TIGHTEST else ["(", formula, ")"]
    tightness = _TIGHTNESS.get(formula.op, _TIGHTEST) if len(formula.args) > 1 else _TIGHTEST
    return [formula] if tightness >= least else ["(", formula, ")"]
