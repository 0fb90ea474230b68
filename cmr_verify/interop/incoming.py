"""sympy and pyeda expressions as formulas. Text is never handed to either library."""

from collections.abc import Callable
from itertools import pairwise
from typing import Any

from cmr_verify.errors import FormulaError
from cmr_verify.logic.formula import FALSE, TRUE, Formula, conjunction, disjunction, node

_Build = Callable[[list[Formula]], Formula]


def _all_equal(args: list[Formula]) -> Formula:
    return conjunction(one.iff(other) for one, other in pairwise(args))


def _parity(args: list[Formula]) -> Formula:
    return node("xor", (FALSE, FALSE, *args))


def _choice(args: list[Formula]) -> Formula:
    return args[0].implies(args[1]) & (args[0] | args[2])


_SYMPY: dict[str, _Build] = {
    "BooleanTrue": lambda _: TRUE,
    "BooleanFalse": lambda _: FALSE,
    "Not": lambda args: ~args[0],
    "And": conjunction,
    "Or": disjunction,
    "Xor": _parity,
    "Implies": lambda args: args[0].implies(args[1]),
    "Equivalent": _all_equal,
    "ITE": _choice,
    "Nand": lambda args: ~conjunction(args),
    "Nor": lambda args: ~disjunction(args),
    "Xnor": lambda args: ~_parity(args),
    "Exclusive": lambda args: node("at_most", tuple(args), 1),
}
_PYEDA: dict[str, _Build] = {
    "_One": _SYMPY["BooleanTrue"],
    "_Zero": _SYMPY["BooleanFalse"],
    "Complement": _SYMPY["Not"],
    "EqualOp": _all_equal,
    "IfThenElseOp": _choice,
    **{f"{name}Op": _SYMPY[name] for name in ("Not", "And", "Or", "Xor", "Implies")},
}


def from_expression(expression: Any, variable: Callable[[str], Formula]) -> Formula:
    """The formula that an expression means, with `variable` giving the atom of each name."""
    done: dict[Any, Formula] = {}

    def convert(part: Any) -> Formula:
        library, kind = type(part).__module__.partition(".")[0], type(part).__name__
        if (library, kind) in (("sympy", "Symbol"), ("pyeda", "Variable")):
            return variable(str(part))
        build = {"sympy": _SYMPY, "pyeda": _PYEDA}.get(library, {}).get(kind)
        if build is None:
            hint = "pass a string, a Formula, or a Boolean expression of sympy or pyeda"
            raise FormulaError(f"{part!r}, a {kind}, is not a formula", hint)
        if part not in done:
            args = [~part] if kind == "Complement" else getattr(part, "xs", None)
            done[part] = build([convert(arg) for arg in args or getattr(part, "args", ())])
        return done[part]

    try:
        return convert(expression)
    except RecursionError:
        raise FormulaError("the expression is nested too deeply") from None
