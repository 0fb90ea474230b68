"""The operations on linear expressions and their ratios, and the normal form of a comparison."""

from decimal import Decimal
from fractions import Fraction
from typing import NamedTuple

from cmr_verify.errors import InputError
from cmr_verify.rulebook.definitions import MOST_DIGITS, Definition, Linear, as_decimal
from cmr_verify.rulebook.names import format_name

WHAT_IS_ALLOWED = (
    "arithmetic is a sum of numbers, each times a constant, or the ratio of two such sums; "
    "a ratio is compared with a constant"
)
PERCENTAGES = "write 35% as 0.35, or as 35 beside a column whose cells have a % sign"
MIRRORED = {"<": ">", "<=": ">=", ">": "<", ">=": "<=", "==": "==", "!=": "!="}


class Test(NamedTuple):
    """An expression beside a constant."""

    expression: Definition
    sign: str
    constant: Fraction

    def simplified(self) -> "Test":
        """The same test with no constant in a sum, and on the column itself if there is one."""
        total = self.expression.numerator
        if self.expression.is_ratio:
            return self
        test = Test(Definition(Linear(total.weights)), self.sign, self.constant - total.constant)
        if len(total.weights) == 1:
            return test.times(1 / total.weights[0][1])
        return test.times(Fraction(-1)) if total.weights[0][1] < 0 else test

    def times(self, factor: Fraction) -> "Test":
        """With both sides multiplied."""
        sign = MIRRORED[self.sign] if factor < 0 else self.sign
        return Test(_scaled(self.expression, factor), sign, self.constant * factor)

    def with_decimal(self) -> tuple[Definition, str, Decimal]:
        """Its parts, once both sides are multiplied so that the constant's digits end."""
        if (decimal := as_decimal(self.constant)) is None:
            return self.times(Fraction(self.constant.denominator)).with_decimal()
        return self.expression, self.sign, decimal


def constant(value: Decimal | int) -> Definition:
    """An expression that names no column."""
    if value and abs(Decimal(value).adjusted()) > MOST_DIGITS:
        raise _too_long()
    return _checked(Definition(Linear((), Fraction(value))))


def column(name: str) -> Definition:
    """An expression that is one column."""
    return Definition(Linear.of([(name, Fraction(1))]))


def combined(one: Definition, operator: str, other: Definition) -> Definition:
    """The result of `+`, `-`, `*` or `/`, if that is linear or a ratio."""
    return _with_all_columns(_combined(one, operator, other), one, other)


def _with_all_columns(result: Definition, *parts: Definition) -> Definition:
    """A column that cancels out would take its blank along, on which a comparison is false."""
    for name in (name for part in parts for name in part.columns if name not in result.columns):
        hint = f"write it without {format_name(name)}, and use missing(...) for what a blank does"
        raise InputError(f"{format_name(name)} cancels out here", hint)
    return result


def _combined(one: Definition, operator: str, other: Definition) -> Definition:
    if operator in ("//", "%"):
        raise InputError(f"{operator} is for integers", f"divide with /, and {PERCENTAGES}")
    if operator == "-":
        operator, other = "+", _scaled(other, Fraction(-1))
    if operator != "/" and not one.columns:
        one, other = other, one
    if not other.columns:
        return _checked(_with_constant(one, operator, other.numerator.constant))
    if operator == "*" or one.is_ratio or other.is_ratio:
        what = "a product of two numbers" if operator == "*" else "a ratio within an expression"
        raise InputError(f"this is {what}, which cannot be proved here", WHAT_IS_ALLOWED)
    if operator == "/":
        return Definition(one.numerator, other.numerator)
    return _checked(Definition(one.numerator + other.numerator))


def test_of(left: Definition, sign: str, right: Definition) -> Test:
    """A comparison in which at least one side names a column."""
    if not right.columns:
        return Test(left, sign, right.numerator.constant)
    if not left.columns:
        return Test(right, MIRRORED[sign], left.numerator.constant)
    if left.is_ratio or right.is_ratio:
        raise InputError(
            "a ratio is compared with something other than a constant", WHAT_IS_ALLOWED
        )
    difference = left.numerator - right.numerator
    if not difference.weights:
        raise InputError("the numbers on the two sides cancel", "this would always be the same")
    # So that a > 5 * b and 5 * b >= a are about one expression.
    _, leading = min(difference.weights, key=lambda term: (abs(term[1]) != 1, term[0]))
    test = Test(_with_all_columns(Definition(difference), left, right), sign, Fraction(0))
    return test.times(Fraction(-1)) if leading < 0 else test


def _with_constant(expression: Definition, operator: str, value: Fraction) -> Definition:
    if operator == "+":
        top, bottom = expression.numerator, expression.denominator
        return Definition(top + bottom * value, bottom)
    if not value and (operator == "/" or expression.is_ratio):
        raise InputError("division by zero" if operator == "/" else "a ratio is multiplied by 0")
    return _scaled(expression, value if operator == "*" else 1 / value)


def _scaled(expression: Definition, factor: Fraction) -> Definition:
    return Definition(expression.numerator * factor, expression.denominator)


def _checked(expression: Definition) -> Definition:
    for each in expression.numerator.fractions:
        if max(abs(each.numerator), each.denominator) > 10**MOST_DIGITS:
            raise _too_long()
    return expression


def _too_long() -> InputError:
    return InputError(f"a constant in arithmetic has more than {MOST_DIGITS} digits", "round it")
