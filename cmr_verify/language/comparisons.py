"""Comparisons in formulas, `25 <= age < 60.5` and `job == paid`, compiled for a binding."""

from collections.abc import Sequence
from decimal import Decimal

from cmr_verify.language.sets import Sets
from cmr_verify.language.syntax import Chain, Constant, Node, Word
from cmr_verify.language.terms import OPERATORS, Binding, Compiled, Value
from cmr_verify.logic.formula import FALSE, TRUE, Formula, conjunction

_MIRRORED = {"<": ">", "<=": ">=", ">": "<", ">=": "<=", "==": "==", "!=": "!="}


class Comparisons(Sets):
    """Compiles the comparisons of one statement."""

    def comparison(self, chain: Chain) -> Compiled[Formula]:
        """What it is depends on the binding, since a variable may hold a name or an integer."""
        operands = list(map(self._operand, chain.operands))
        signs = [token.kind for token in chain.operators]
        vocabulary = self.vocabulary

        def compute(binding: Binding) -> Formula:
            values = [operand(binding) for operand in operands]
            name, *rest = values
            if signs not in (["=="], ["!="]) or not isinstance(name, str) or self._is_number(name):
                return self._of_a_number(chain, values)
            text = rest[0].text if isinstance(rest[0], Constant) else str(rest[0])
            equal = self.look_up(chain.at, vocabulary.has_value, name, text)
            return equal if signs == ["=="] else ~equal

        return compute

    def _operand(self, node: Node) -> Compiled[Value | Constant]:
        if isinstance(node, Chain) and any(map(self.constant, node.operands)):
            sign = node.operators[0].text
            hint = f"a name or a value with {sign} in it goes in double quotes"
            raise self.source.error(node.at, "only integers can be computed with", hint)
        if not isinstance(node, Constant):
            return self.value(node)
        word = Word(node.at, (node.text,), True)
        return self.value(word) if self.variable(word) else lambda _: node

    def _is_number(self, name: str) -> bool:
        return name in self.vocabulary.rulebook.numbers

    def _of_a_number(self, chain: Chain, values: Sequence[Value | Constant]) -> Formula:
        names = [
            (node.at, v)
            for node, v in zip(chain.operands, values, strict=True)
            if isinstance(v, str)
        ]
        if not names:
            hint = "to compare bound variables, use where"
            raise self.source.error(chain.at, "this comparison names no number", hint)
        number = self.look_up(names[0][0], self.vocabulary.number, names[0][1])
        for at, name in names[1:]:
            hint = "compare one number with constants, as in 18 <= age < 65"
            if name == "missing" and number.missing:
                hint = f'for an absent number, write "{number.missing}"'
            raise self.source.error(at, f'expected a constant, found "{name}"', hint)
        sides = [_constant(value) for value in values]
        steps = []
        for left, sign, right in zip(sides, chain.operators, sides[1:], strict=False):
            if left is not None and right is not None:
                steps.append(TRUE if OPERATORS[sign.kind](left, right) else FALSE)
            elif right is not None:
                steps.append(self.vocabulary.compared(number.name, sign.kind, right))
            elif left is not None:
                steps.append(self.vocabulary.compared(number.name, _MIRRORED[sign.kind], left))
        return conjunction(steps) if steps[1:] else steps[0]


def _constant(value: Value | Constant) -> Decimal | None:
    if isinstance(value, str):
        return None
    return Decimal(value.text if isinstance(value, Constant) else value)
