"""Parses what `&` joins in a rule's body: names, comparisons, sets and `missing(...)`."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from cmr_verify.errors import PropertyError
from cmr_verify.language.parser import Parser
from cmr_verify.language.source import Source
from cmr_verify.language.syntax import Constant, Word
from cmr_verify.language.tokens import COMPARISONS
from cmr_verify.language.typed import Among, Blank, Condition, Within
from cmr_verify.rulebook.names import format_name
from cmr_verify.rulebook.numbers import read_constant, value_name

_MIRRORED = {"<": ">", "<=": ">=", ">": "<", ">=": "<=", "==": "==", "!=": "!="}
_ARITHMETIC = frozenset({"+", "-", "*", "/", "//", "%"})
_BEFORE_AN_EXPONENT = re.compile(r"\d+[eE]")  # 1e-5 is three tokens.
_SET_HINT = "list values as job in [salaried, retired]; a range is written 1 <= arrears <= 2"


class Literal(NamedTuple):
    """A concept or a task, or unless it `holds` its negation."""

    at: int
    name: str
    holds: bool = True


class Operand(NamedTuple):
    """One side of a comparison, or a member of a set."""

    at: int
    text: str
    is_constant: bool


class ConditionParser(Parser):
    """The base of the parser of rules."""

    def condition(self) -> Literal | Condition:
        """One condition, with any negations and brackets around it."""
        is_negated = self.token.kind == "!"
        first, *rest = self.tokens[self.index + is_negated : self.index + is_negated + 2]
        if first.kind in ("word", "string") and rest[0].kind in ("&", "end"):  # Most are names.
            self.accept("!")
            return Literal(first.at, self.name(), not is_negated)
        if is_negated:
            self.descend()
            inner = self.condition()
            self.depth -= 1
            return inner._replace(holds=not inner.holds)
        if self.token.kind == "(":
            opening, inner = self.descend(), self.condition()
            if self.token.kind in ("&", "|"):
                hint = "brackets hold one condition; give each alternative its own rule"
                raise self.unexpected("')'", hint)
            self.close(opening)
            return inner
        at, after = self.token.at, [t.kind for t in self.tokens[self.index + 1 : self.index + 4]]
        if self.token.text.lower() == "missing" and after[::2] == ["(", ")"]:
            self.advance()
            opening, name = self.descend(), self.name()
            self.close(opening)
            return Blank(at, name)
        if self.token.kind in ("word", "string") and self.peek().text.lower() == "is":
            name, _, holds = self.name(), self.advance(), not self.accept("!")
            if not self.takes("missing"):
                raise self.unexpected("'missing'", "write income is missing, or job == paid")
            return Blank(at, name, holds)
        if after[:1] == ["in"] or after[:2] == ["!", "in"]:
            return self._one_of_a_set()
        if self.peek().kind == "=":
            raise self.source.error(self.peek().at, "a comparison needs ==", "write job == paid")
        is_signed = self.token.kind in ("-", "+")
        if is_signed or self._at_a_sign(self.index + 1) or self.peek().text in _ARITHMETIC:
            return self._chain()
        return Literal(at, self.name())

    def takes(self, *words: str) -> bool:
        """Take `words` that are special only here, and so may be names elsewhere."""
        coming = self.tokens[self.index : self.index + len(words)]
        if found := tuple(token.text.lower() for token in coming) == words:
            for _ in words:
                self.advance()
        return found

    def value_of(self, name: str) -> str:
        """The task which says that `name` has the value that comes next."""
        return value_name(name, self.operand().text)

    def name(self) -> str:
        """The name of a concept, a task, a group or a column."""
        if self.token.kind not in ("word", "string"):
            raise self.unexpected("a name", "a keyword, or a name of digits, goes in double quotes")
        return self._one_name(self.word())

    def operand(self) -> Operand:
        """A name, a value or a constant, as in a property file but with no arithmetic."""
        first = self.token
        if self.peek().text in _ARITHMETIC and not _BEFORE_AN_EXPONENT.fullmatch(first.text):
            raise self._arithmetic(self.peek().at)
        side = self._compared()
        if isinstance(side, Word):
            return Operand(side.at, self._one_name(side), is_constant=False)
        if not isinstance(side, Constant):
            raise self._arithmetic(first.at)
        return Operand(side.at, side.text, is_constant=True)

    def _one_of_a_set(self) -> Among:
        at, name, holds = self.token.at, self.name(), not self.accept("!")
        self.advance()
        self.expect("[", _SET_HINT)
        if self.token.kind == "]":
            raise self.unexpected("a value", _SET_HINT)
        members = []
        while not self.accept("]"):
            members.append(self.operand())
            if self.token.kind != "]":
                self.expect(",", _SET_HINT)
        return _among(at, name, members, holds)

    def _chain(self) -> Among | Within:
        signs, sides = [], [self.operand()]
        while self._at_a_sign(self.index):
            signs.append(self._operator().kind)
            sides.append(self.operand())
        first = sides[0]
        if signs in (["=="], ["!="]) and not first.is_constant:
            return _among(first.at, first.text, sides[1:], signs == ["=="])
        names = [side for side in sides if not side.is_constant]
        hint = "a rule compares one number with constants, as in age < 21 or 21 <= age < 65"
        if names[1:]:
            found = names[1]
            raise self.source.error(found.at, f'expected a constant, found "{found.text}"', hint)
        if not names or not signs or (len(sides) > 2 and [sides[1]] != names) or len(sides) > 3:
            raise self.source.error(first.at, "this is no comparison of a number", hint)
        steps = (
            (_MIRRORED[sign], read_constant(left.text))
            if left.is_constant
            else (sign, read_constant(right.text))
            for left, sign, right in zip(sides, signs, sides[1:], strict=False)
        )
        return Within(names[0].at, names[0].text, tuple(steps))

    def _at_a_sign(self, index: int) -> bool:
        kind = self.tokens[min(index, len(self.tokens) - 1)].kind
        return kind in COMPARISONS or (kind == "<-" and self._is_less_than_minus(index))

    def _one_name(self, word: Word) -> str:
        """A rule has no patterns, so a `*` is itself."""
        pieces = ["*" if piece is None else piece for piece in word.pieces]
        texts = [piece for piece in pieces if isinstance(piece, str)]
        if texts != pieces or not any(texts):
            raise self.source.error(word.at, "expected one name", "escape { and } with \\")
        return "".join(texts)

    def _arithmetic(self, at: int) -> PropertyError:
        hint = (
            "give the result a name of its own, and compare that with a constant; "
            "a name or a value with such a sign in it goes in double quotes"
        )
        return self.source.error(at, "a rule has no arithmetic", hint)


def split_body(
    source: Source, parts: Sequence[Literal | Condition]
) -> tuple[tuple[str, ...], tuple[str, ...], tuple[Condition, ...]]:
    """The positive names, the negative ones and the other conditions among a body's `parts`."""
    literals: dict[str, bool] = {}
    for at, name, holds in (part for part in parts if isinstance(part, Literal)):
        if literals.setdefault(name, holds) != holds:
            hint = "a rule that cannot fire is written with the body false"
            raise source.error(at, f"{format_name(name)} is positive and negative", hint)
    positive, negative = (tuple(n for n in literals if literals[n] == v) for v in (True, False))
    return positive, negative, tuple(part for part in parts if not isinstance(part, Literal))


def _among(at: int, name: str, values: list[Operand], holds: bool) -> Among:
    words = tuple(each.text for each in values if not each.is_constant)
    return Among(at, name, tuple(dict.fromkeys(each.text for each in values)), words, holds)
