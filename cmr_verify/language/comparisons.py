"""Comparisons in formulas, compiled for a binding: `25 <= age < 60`, `a > 5 * b`, `job == paid`."""

import re
from collections.abc import Container, Sequence
from decimal import Decimal
from fractions import Fraction

from cmr_verify.language import arithmetic
from cmr_verify.language.arithmetic import MIRRORED
from cmr_verify.language.sets import Sets
from cmr_verify.language.syntax import Bracketed, Chain, Constant, Node, Word
from cmr_verify.language.terms import OPERATORS, Binding, Compiled, Value, is_comparison
from cmr_verify.language.tokens import Token
from cmr_verify.logic.formula import FALSE, TRUE, Formula, conjunction
from cmr_verify.rulebook.definitions import Definition
from cmr_verify.rulebook.names import format_name
from cmr_verify.rulebook.numbers import DATE, Day, read_constant

_DATES = "a year is no date: write one as 2024-01-31. A date minus a date is a number of days"
_Side = Value | Constant | Definition


class Comparisons(Sets):
    """Compiles the comparisons of one statement."""

    def comparison(self, chain: Chain) -> Compiled[Formula]:
        """What it is depends on the binding, since a variable may hold a name or an integer."""
        first = chain.operators[0]
        is_equation = not chain.operators[1:] and first.kind in ("==", "!=")
        name = self.constant(chain.operands[0])
        if is_equation and name and not self.vocabulary.is_number(name):
            self._require_plain_value(chain.operands[1])
        operands = list(map(self._compared_side, chain.operands))
        find = self.vocabulary.member if first.text.lower() == "in" else self.vocabulary.has_value

        def compute(binding: Binding) -> Formula:
            sides = [operand(binding) for operand in operands]
            name, value = sides[:2]
            is_category = isinstance(name, str) and not self.vocabulary.is_number(name)
            if not (is_equation and is_category) or isinstance(value, Definition):
                return self._of_numbers(chain, sides)
            text = value.text if isinstance(value, Constant) else str(value)
            equal = self.look_up(chain.at, find, name, text)
            return equal if first.kind == "==" else ~equal

        return compute

    def expression(self, node: Node) -> Definition:
        """Arithmetic with no variable in reach."""
        found = self._as_expression(node.at, self._compared_side(node)(()))
        if self._dates_in(found) not in (0, 1) and not self._may_have_a_date(node):
            raise self.source.error(node.at, "these dates do not add up", _DATES)
        return found

    def _require_plain_value(self, node: Node) -> None:
        """`job == self-employed` is no subtraction."""
        if isinstance(node, Chain) and any(map(self.constant, node.operands)):
            hint = f"a name or a value with {node.operators[0].text} in it goes in double quotes"
            raise self.source.error(node.at, "only numbers can be computed with", hint)

    def _compared_side(self, node: Node) -> Compiled[_Side]:
        if isinstance(node, Bracketed):
            return self._compared_side(node.inner)
        if isinstance(node, Chain) and not is_comparison(node):
            return self._computed(node)
        if not isinstance(node, Constant):
            return self.value(node)
        self.look_up(node.at, read_constant, node.text)
        word = Word(node.at, (node.text,), True)
        return self.value(word) if self.variable(word) else lambda _: node

    def _computed(self, chain: Chain) -> Compiled[_Side]:
        first, *rest = map(self._compared_side, chain.operands)
        steps = list(zip(chain.operators, chain.operands[1:], rest, strict=True))

        def compute(binding: Binding) -> _Side:
            result = first(binding)
            for operator, node, operand in steps:
                other = operand(binding)
                if isinstance(result, int) and isinstance(other, int) and operator.kind != "/":
                    result = self.of_integers(result, operator, other)
                    continue
                left = self._as_expression(chain.at, result)
                right = self._as_expression(node.at, other)
                result = self.look_up(operator.at, arithmetic.combined, left, operator.kind, right)
            return result

        return compute

    def _as_expression(self, at: int, side: _Side) -> Definition:
        if isinstance(side, Definition):
            return side
        if isinstance(side, str):
            return self.look_up(at, self.vocabulary.expression, side)
        return self.look_up(at, arithmetic.constant, _decimal(side))

    def _of_numbers(self, chain: Chain, sides: Sequence[_Side]) -> Formula:
        if not any(isinstance(s, str) or (isinstance(s, Definition) and s.columns) for s in sides):
            hint = "to compare bound variables, use where"
            raise self.source.error(chain.at, "this comparison names no number", hint)
        sides = [self._as_date(n.at, side) for n, side in zip(chain.operands, sides, strict=True)]
        self._require_like_with_like(chain, sides)
        placed = [(node.at, side) for node, side in zip(chain.operands, sides, strict=True)]
        steps = list(map(self._step, placed, chain.operators, placed[1:]))
        return conjunction(steps) if steps[1:] else steps[0]

    def _as_date(self, at: int, side: _Side) -> _Side:
        """A date may stand in quotes."""
        if (
            isinstance(side, str)
            and re.fullmatch(DATE, side)
            and not self.vocabulary.is_number(side)
        ):
            self.look_up(at, read_constant, side)
            return Constant(at, side)
        return side

    def _require_like_with_like(self, chain: Chain, sides: Sequence[_Side]) -> None:
        """`opened > 2024` would be about the 2,024th day since 1970."""
        numbers = self.vocabulary.rulebook.numbers
        if not self.vocabulary.has_dates and not any(isinstance(s, Constant) for s in sides):
            return
        if self.vocabulary.has_dates and not any(map(self._may_have_a_date, chain.operands)):
            counts = {self._dates_in(side) for side in sides}
            if len(counts) > 1:
                raise self.source.error(chain.at, "this compares a date with what is none", _DATES)
        columns = [numbers[s] for s in sides if isinstance(s, str) and s in numbers]
        for node, side in zip(chain.operands, sides, strict=True):
            if isinstance(side, str) or (isinstance(side, Definition) and side.columns):
                continue
            is_date = _has_date(side if isinstance(side, Constant) else node)
            for column in (c for c in columns if not c.definition and c.is_date != is_date):
                name = format_name(column.name)
                if is_date:
                    raise self.source.error(
                        node.at, f"{name} is no date", "compare it with a number"
                    )
                hint = f"write a date, as in {name} >= 2024-01-31, or subtract another date from it"
                raise self.source.error(node.at, f"{name} is a date, and this is none", hint)

    def _dates_in(self, side: _Side) -> Fraction:
        """1 for a date, and 0 for a plain number, such as the difference of two dates."""
        numbers = self.vocabulary.rulebook.numbers
        if isinstance(side, str) and side in numbers:
            return Fraction(numbers[side].is_date)
        if not isinstance(side, Definition):
            return Fraction(isinstance(side, Constant) and _has_date(side))
        terms = (*side.numerator.weights, *side.denominator.weights)
        return sum((weight for name, weight in terms if numbers[name].is_date), Fraction(0))

    def _may_have_a_date(self, node: Node) -> bool:
        """Whether it has a date as a constant, or a named number that could have one in it."""
        named = {*self.vocabulary.defined, *self.vocabulary.rulebook.definitions}
        return _has_date(node, named)

    def _step(self, left: tuple[int, _Side], sign: Token, right: tuple[int, _Side]) -> Formula:
        vocabulary, kind = self.vocabulary, sign.kind
        if isinstance(left[1], int | Constant):
            left, kind, right = right, MIRRORED[kind], left
        (at, one), (other_at, other) = left, right
        if isinstance(other, int | Constant) and isinstance(one, int | Constant):
            return TRUE if OPERATORS[kind](_decimal(one), _decimal(other)) else FALSE
        if isinstance(other, int | Constant) and one in vocabulary.rulebook.numbers:
            return self.look_up(at, vocabulary.compared, str(one), kind, _decimal(other))
        if other == "missing" and isinstance(one, str) and not vocabulary.is_number(other):
            hint = f"for a blank, write missing({one})"
            raise self.source.error(other_at, 'expected a constant, found "missing"', hint)
        one, other = self._as_expression(at, one), self._as_expression(other_at, other)
        if not (one.columns or other.columns):
            is_true = OPERATORS[kind](one.numerator.constant, other.numerator.constant)
            return TRUE if is_true else FALSE
        test = self.look_up(sign.at, arithmetic.test_of, one, kind, other)
        return self.look_up(at, vocabulary.tested, test)


def _has_date(node: Node, names: Container[str | None] = ()) -> bool:
    """Whether it has a date as a constant, or one of the `names`."""
    if isinstance(node, Bracketed):
        return _has_date(node.inner, names)
    if isinstance(node, Chain):
        return any(_has_date(each, names) for each in node.operands)
    if isinstance(node, Word):
        return node.plain in names
    return isinstance(node, Constant) and isinstance(read_constant(node.text), Day)


def _decimal(side: int | Constant) -> Decimal:
    return read_constant(side.text) if isinstance(side, Constant) else Decimal(side)
