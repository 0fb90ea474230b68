"""Variables, integers, names and conditions, compiled once into functions of a binding."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from types import MappingProxyType
from typing import Any, Generic, TypeVar

from cmr_verify.errors import did_you_mean, some_of
from cmr_verify.language.source import Source
from cmr_verify.language.syntax import Bracketed, Chain, Connective, Node, Number, Word
from cmr_verify.language.term_parser import MOST_DIGITS
from cmr_verify.language.tokens import COMPARISONS, Token
from cmr_verify.rulebook.model import normal

T = TypeVar("T")
Value = int | str
Binding = tuple[Value, ...]  # One value for each variable in reach, outermost first.
Compiled = Callable[[Binding], T]

OPERATORS: dict[str, Callable[[Any, Any], Any]] = {
    "+": operator.add, "-": operator.sub, "*": operator.mul,
    "//": operator.floordiv, "%": operator.mod,
    "==": operator.eq, "!=": operator.ne,
    "<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge,
}  # fmt: skip
_TOO_LARGE = 10**MOST_DIGITS


@dataclass(eq=False)
class Variable:
    """A bound variable. It remembers the sets it ran over and the words it was compared with."""

    name: str
    slot: int
    sets: dict[int, Sequence[Value]] = field(default_factory=dict)
    words: dict[Value, int] = field(default_factory=dict)


class Memo(dict[Any, T], Generic[T]):
    """A compiled node that is computed once for each value of the variables it uses."""

    known: Mapping[Any, T] = MappingProxyType({})  # Values that need no computing.

    def __init__(self, compute: Compiled[T], slots: Sequence[int], width: int) -> None:
        self.compute = compute
        self.slots = slots
        self.width = width
        self.key: Compiled[Any] = operator.itemgetter(*slots) if slots else lambda _: ()
        if not slots:
            self[()]  # Its errors show even if no binding ever reaches it.

    def __missing__(self, key: Any) -> T:
        binding: list[Value] = [0] * self.width
        if len(self.slots) == 1:
            binding[self.slots[0]] = key
        else:
            for slot, value in zip(self.slots, key, strict=True):
                binding[slot] = value
        result = self[key] = self.compute(tuple(binding))
        return result

    def __call__(self, binding: Binding) -> T:
        return self[self.key(binding)]

    def over(self, bindings: Iterable[Binding]) -> Iterable[T]:
        """Its value for each binding."""
        return map(self.__getitem__, map(self.key, bindings))

    def each(self, bindings: Sequence[Binding]) -> list[T]:
        """The same as a list, taken from `known` where that has them."""
        if not self.slots:
            return [self[()]] * len(bindings)
        known = self.known
        return [known[key] if key in known else self[key] for key in map(self.key, bindings)]


class Terms:
    """Compiles the terms of one statement."""

    def __init__(self, source: Source) -> None:
        self.source = source
        self.reach: list[Variable] = []
        self.used: set[int] = set()
        self._compared: dict[Variable, None] = {}

    def memo(self, compile_node: Callable[[Node], Compiled[T]], node: Node) -> Memo[T]:
        """Compile a node, and note which of the variables in reach it uses."""
        around, self.used = self.used, set()
        compute = compile_node(node)
        slots = sorted(slot for slot in self.used if slot < len(self.reach))
        self.used = around
        around.update(slots)
        return Memo(compute, slots, len(self.reach))

    def variable(self, node: Node) -> Variable | None:
        """The variable that a node is, if it is one."""
        while isinstance(node, Bracketed):
            node = node.inner
        if self.reach and isinstance(node, Word) and node.bare:
            name = node.plain
            for variable in reversed(self.reach):
                if variable.name == name:
                    self.used.add(variable.slot)
                    return variable
        return None

    def constant(self, node: Node) -> str | None:
        """The text of a word that is no variable and has nothing inserted."""
        return node.plain if isinstance(node, Word) and not self.variable(node) else None

    def value(self, node: Node) -> Compiled[Value]:
        """An integer or a name."""
        if variable := self.variable(node):
            return operator.itemgetter(variable.slot)
        if isinstance(node, Bracketed):
            return self.value(node.inner)
        if not isinstance(node, Word):
            return self.integer(node)
        if node.is_pattern:
            raise self.source.error(
                node.at,
                "a pattern is a set of names, and one name is needed here",
                "put it in any(...) or all(...); for a name with a star in it, write \\*",
            )
        return self.text(node.pieces)

    def name(self, node: Node) -> Compiled[str]:
        """A name, never an integer."""
        value = self.value(node)

        def compute(binding: Binding) -> str:
            result = value(binding)
            if isinstance(result, int):
                raise self.source.error(
                    node.at,
                    f"{result} is an integer, and a name is needed here",
                    'make a name of it with quotes and braces, as in "3", "{i}" or d_{i}',
                )
            return result

        return compute

    def text(self, pieces: Sequence[str | Node | None]) -> Compiled[str]:
        """The pieces of a word, joined, with the values inserted."""
        inserted = [self._inserted(p) for p in pieces if p is not None and not isinstance(p, str)]
        layout = "".join(p.replace("%", "%%") if isinstance(p, str) else "%s" for p in pieces)
        return lambda binding: normal(layout % tuple([value(binding) for value in inserted]))

    def _inserted(self, node: Node) -> Compiled[Value]:
        return self.value(node) if self.variable(node) else self.integer(node)

    def integer(self, node: Node) -> Compiled[int]:
        """An integer, never a name."""
        if isinstance(node, Number):
            number = node.value
            return lambda _: number
        if variable := self.variable(node):
            return self._integer_variable(variable, node.at)
        if isinstance(node, Bracketed):
            return self.integer(node.inner)
        if isinstance(node, Chain) and not is_comparison(node):
            return self._arithmetic(node)
        if isinstance(node, Word) and node.bare and node.plain:
            known = [variable.name for variable in self.reach]
            hint = did_you_mean(node.plain, known) or "bind it with forall or exists"
            raise self.source.error(node.at, f"unknown variable {node.plain}", hint)
        raise self.source.error(node.at, "an integer is needed here", "write it as 3, i or i + 1")

    def _integer_variable(self, variable: Variable, at: int) -> Compiled[int]:
        slot = variable.slot

        def compute(binding: Binding) -> int:
            value = binding[slot]
            if isinstance(value, str):
                raise self.source.error(
                    at,
                    f'{variable.name} holds the name "{value}", and an integer is needed here',
                    "let it run over a range, such as 0..9",
                )
            return value

        return compute

    def _arithmetic(self, chain: Chain) -> Compiled[int]:
        first, *rest = map(self.integer, chain.operands)
        steps = list(zip(chain.operators, rest, strict=True))

        def compute(binding: Binding) -> int:
            result = first(binding)
            for sign, operand in steps:
                result = self.of_integers(result, sign, operand(binding))
            return result

        return compute

    def of_integers(self, one: int, sign: Token, other: int) -> int:
        """The result of an operation on two integers."""
        if sign.kind == "/":
            raise self.source.error(sign.at, "an integer is needed here", "divide integers with //")
        try:
            result: int = OPERATORS[sign.kind](one, other)
        except ZeroDivisionError:
            hint = "leave that case out with where"
            raise self.source.error(sign.at, "division by zero", hint) from None
        if abs(result) >= _TOO_LARGE:
            hint = f"the limit is {MOST_DIGITS} digits"
            raise self.source.error(sign.at, "this number is too large", hint)
        return result

    def condition(self, node: Node) -> Compiled[bool]:
        """What follows `where`."""
        if isinstance(node, Bracketed):
            return self.condition(node.inner)
        if isinstance(node, Connective):
            tests = [self.condition(operand) for operand in node.operands]
        elif isinstance(node, Chain) and is_comparison(node):
            tests = list(map(self._comparison, node.operands, node.operators, node.operands[1:]))
            if len(tests) == 1:
                return tests[0]
        else:
            raise self.source.error(
                node.at,
                "expected a comparison",
                "where compares variables, as in i != j; conditions on concepts go in the formula",
            )
        if isinstance(node, Connective) and node.op == "not":
            return lambda binding: not tests[0](binding)
        combine = any if isinstance(node, Connective) and node.op == "or" else all
        return lambda binding: combine(test(binding) for test in tests)

    def _comparison(self, one: Node, sign: Token, other: Node) -> Compiled[bool]:
        if sign.kind not in COMPARISONS:
            raise self.source.error(sign.at, f"'{sign.text}' is no comparison", "write < or <=")
        apply = OPERATORS[sign.kind]
        if self.constant(one) is not None and self.constant(other) is not None:
            hint = "one side must be a variable bound by forall or exists"
            raise self.source.error(one.at, "two plain words are compared", hint)
        left, right = self._side(one, other), self._side(other, one)
        orders = sign.kind not in ("==", "!=")

        def compute(binding: Binding) -> bool:
            a, b = left(binding), right(binding)
            if type(a) is not type(b):
                raise self.source.error(
                    sign.at,
                    f"a name is compared with an integer: {a!r} {sign.kind} {b!r}",
                    'check the spelling of the variables; a name of digits is written "3"',
                )
            if orders and type(a) is str:
                hint = "compare names with == or !="
                raise self.source.error(sign.at, f"names have no order: {a!r}, {b!r}", hint)
            result: bool = apply(a, b)
            return result

        return compute

    def _side(self, node: Node, opposite: Node) -> Compiled[Value]:
        """One side of a comparison. A word opposite a variable is noted for `check_words`."""
        while isinstance(node, Bracketed):
            node = node.inner
        value, variable = self.value(node), self.variable(opposite)
        if variable is None or not isinstance(node, Word) or self.variable(node):
            return value
        self._compared[variable] = None

        def compute(binding: Binding) -> Value:
            word = value(binding)
            variable.words.setdefault(word, node.at)
            return word

        if node.plain is not None:
            compute(())
        return compute

    def check_words(self) -> None:
        """Refuse a word that its variable never equals: a typo would silently match nothing."""
        for variable in self._compared:
            sets = [values for values in variable.sets.values() if not isinstance(values, range)]
            held = dict.fromkeys(str(v) for values in sets for v in values if isinstance(v, str))
            for word, at in variable.words.items():
                if variable.sets and word not in held:
                    raise self.source.error(
                        at,
                        f'"{word}" is not in the set of {variable.name}',
                        did_you_mean(str(word), held)
                        or f"{variable.name} holds {some_of(held) or 'no names'}",
                    )


def is_comparison(chain: Chain) -> bool:
    """Whether a chain compares its operands, rather than computes with them."""
    return chain.operators[0].kind not in ("+", "-", "*", "/", "//", "%")
