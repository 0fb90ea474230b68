"""The parts of a formula that are no formulas: integers, names, conditions and comparisons."""

import re
from collections.abc import Callable

from cmr_verify.language.arithmetic import PERCENTAGES, WHAT_IS_ALLOWED
from cmr_verify.language.cursor import Cursor
from cmr_verify.language.syntax import (
    Bracketed,
    Chain,
    Connective,
    Constant,
    Node,
    Number,
    Word,
)
from cmr_verify.language.tokens import COMPARISONS, Token, tokenize
from cmr_verify.rulebook.names import KEYWORDS
from cmr_verify.rulebook.numbers import DATE, DECIMAL

MOST_DIGITS = 1000

_NOT, _COMPARISON, _SUM, _PRODUCT, _SIGN = range(3, 8)
_TERM_LEVELS = {
    "|": 1,
    "&": 2,
    "+": _SUM,
    "-": _SUM,
    "*": _PRODUCT,
    "/": _PRODUCT,
    "//": _PRODUCT,
    "%": _PRODUCT,
    **dict.fromkeys((*COMPARISONS, "<-"), _COMPARISON),
}
AFTER_A_TERM = frozenset(kind for kind, level in _TERM_LEVELS.items() if level >= _COMPARISON)
_IN_A_TERM = frozenset({"word", "string", "number", "decimal", "(", ")"})
_CONSTANT = re.compile(rf"(?:{DATE}|{DECIMAL})(?![\w{{])")
_PIECE = re.compile(r"\\(.)|\{([^{}]*)\}|([^\\{}*]+)|.")
_SPECIAL = re.compile(r"[\\{}*]")


class TermParser(Cursor):
    """Parses terms, by precedence climbing."""

    _takes_decimals = False  # Within arithmetic on numbers.

    # Integers, names and conditions

    def term(self, loosest: int = _SUM) -> Node:
        """An integer or a name; from the loosest level, a condition."""
        left = self._factor()
        while (level := _TERM_LEVELS.get(self.token.kind, 0)) >= loosest:
            operators, operands = [], [left]
            while _TERM_LEVELS.get(self.token.kind) == level:
                operators.append(self._operator())
                operands.append(self.term(level + 1))
            if level < _NOT:
                left = Connective(left.at, "or" if level == 1 else "and", tuple(operands))
            else:
                left = Chain(left.at, tuple(operators), tuple(operands))
        return left

    def _operator(self) -> Token:
        token = self.token
        if token.text != "<-":
            return self.advance()
        self.token = Token("-", "-", token.at + 1)  # In a condition, i<-1 is i < -1.
        return Token("<", "<", token.at)

    def _factor(self) -> Node:
        token = self.token
        kind = token.kind
        if self._takes_decimals and (decimal := self._decimal()):
            return decimal
        if kind in ("word", "string"):
            return self.word()
        if kind == "number":
            if len(token.text) > MOST_DIGITS:
                raise self.unexpected("a smaller number", f"the limit is {MOST_DIGITS} digits")
            return Number(self.advance().at, int(token.text))
        if kind == "decimal":
            hint = "a decimal is compared with a number or multiplies one, as in rate < 0.35"
            raise self.unexpected("an integer", hint)
        if kind in ("-", "+"):
            return Chain(token.at, (token,), (Number(token.at, 0), self._nested(self._factor)))
        if kind == "(":
            return self._bracketed(lambda: self.term(1))
        if kind == "!" and self.peek().kind not in (",", "]"):
            return Connective(token.at, "not", (self._nested(lambda: self.term(_COMPARISON)),))
        self.refuse_declared(token)
        if self._takes_decimals and self.tokens[self.index - 1].kind in ("*", "%"):
            raise self.unexpected("a number", f"{WHAT_IS_ALLOWED}; {PERCENTAGES}")
        return self.word("a number or a name")

    def word(self, wanted: str = "a name") -> Word:
        """A name. Here a keyword or digits are one too."""
        token = self.token
        if token.kind == "word" and "{" not in token.text:
            return Word(self.advance().at, (token.text,), True)
        if token.kind not in ("word", "string", "number") and token.text.lower() not in KEYWORDS:
            raise self.unexpected(wanted, "names are letters, digits and _, or go in double quotes")
        self.advance()
        bare = token.kind != "string"
        text, start = (token.text, token.at) if bare else (token.text[1:-1], token.at + 1)
        if not _SPECIAL.search(text):
            return Word(token.at, (text,), bare)
        pieces: list[str | Node | None] = []
        for match in _PIECE.finditer(text):
            if match[2] is not None:
                pieces.append(self._inserted(start + match.start(2), start + match.end(2)))
            elif match[0] == "*":
                pieces.append(None)
            elif match[0] in "{}":
                raise self.source.error(
                    start + match.start(),
                    f"this '{match[0]}' has no partner",
                    f"braces insert a variable; for the character itself write \\{match[0]}",
                )
            elif pieces and isinstance(pieces[-1], str):
                pieces[-1] += match[1] or match[3]
            else:
                pieces.append(match[1] or match[3])
        return Word(token.at, tuple(pieces), bare)

    def _inserted(self, start: int, stop: int) -> Node:
        if (mark := self.source.text.find("#", start, stop)) >= 0:
            raise self.source.error(mark, "unexpected character '#'", "no comment fits in braces")
        inner = TermParser(self.source, tokenize(self.source, start, stop), at=start)
        inner.depth = self.depth
        term = inner.term()
        inner.expect("end", "braces hold one variable or integer expression")
        return term

    # Nesting

    def _nested(self, parse: Callable[[], Node]) -> Node:
        self.descend()
        inner = parse()
        self.depth -= 1
        return inner

    def _bracketed(self, parse: Callable[[], Node]) -> Bracketed:
        opening = self.descend()
        inner = parse()
        self.close(opening)
        return Bracketed(opening.at, inner)

    # Comparisons

    def _compares(self) -> bool:
        """Whether a term begins here that a comparison follows."""
        depth, tokens = 0, self.tokens
        for index in range(self.index, len(tokens)):
            kind = tokens[index].kind
            if kind in COMPARISONS or kind == "<-":
                return depth == 0 and (kind != "<-" or self._is_less_than_minus(index))
            depth += (kind == "(") - (kind == ")")
            if depth < 0 or not (kind in AFTER_A_TERM or kind in _IN_A_TERM):
                break
        return False

    def _is_less_than_minus(self, index: int) -> bool:
        """`rate<-1` compares with -1, while `y <- a` is a rule in the wrong place."""
        arrow, after = self.tokens[index : index + 2]
        return arrow.text == "<-" and bool(_CONSTANT.match(self.source.text, after.at))

    def _comparison(self) -> Chain:
        operators, operands = [], [self._compared()]
        while self.token.kind in COMPARISONS or (
            self.token.kind == "<-" and self._is_less_than_minus(self.index)
        ):
            operators.append(self._operator())
            operands.append(self._compared())
        if not operators:
            raise self.unexpected("a comparison", "write it as age < 18 or job == paid")
        return Chain(operands[0].at, tuple(operators), tuple(operands))

    def _compared(self) -> Node:
        """One side of a comparison: a decimal with its sign, or any arithmetic."""
        first = self.token
        sign = first.text if first.kind in ("-", "+") else ""
        text, after = self._digits(self.index + bool(sign))
        if not text or _TERM_LEVELS.get(self.tokens[after].kind, 0) > _COMPARISON:
            return self.arithmetic()
        self.index, self.token = after, self.tokens[after]
        return Constant(first.at, sign + text)

    def arithmetic(self) -> Node:
        """A term that may have decimals in it."""
        before, self._takes_decimals = self._takes_decimals, True
        term = self.term()
        self._takes_decimals = before
        last = self.tokens[self.index - 1]
        if self.token.kind == "(" and self.token.at == last.at + len(last.text):
            raise self.source.error(self.token.at, "there are no functions", WHAT_IS_ALLOWED)
        return term

    def _decimal(self) -> Constant | None:
        """Take a constant that is no plain integer, if one begins here."""
        at, (text, after) = self.token.at, self._digits(self.index)
        if not text or text.isdecimal():
            return None
        self.index, self.token = after, self.tokens[after]
        return Constant(at, text)

    def _digits(self, index: int) -> tuple[str, int]:
        """The decimal that begins at a token, or nothing, and the index of the token after it."""
        match = _CONSTANT.match(self.source.text, self.tokens[index].at)
        if not match or self.tokens[index].kind == "end":
            return "", index
        while self.tokens[index].at < match.end():  # 1e-5 is three tokens.
            index += 1
        last = self.tokens[index - 1]
        is_whole = last.at + len(last.text) == match.end() and len(match[0]) <= MOST_DIGITS
        return match[0] * is_whole, index

    def _membership(self) -> Node:
        """`job in [a, b]`, as `job == a | job == b`, or its negation with `not in`."""
        name, hint = self.word(), "write job in [a, b]; for a range of numbers, 1 <= n <= 3"
        is_negated = self.accept("!")
        equals = self.expect("in", hint)._replace(kind="==")
        if self.token.kind != "[":
            raise self.unexpected("'['", hint)
        cases = [Chain(value.at, (equals,), (name, value)) for value in self._values()]
        member = Connective(name.at, "or", tuple(cases)) if cases[1:] else cases[0]
        return Connective(name.at, "not", (member,)) if is_negated else member

    def _values(self) -> list[Node]:
        """A list of one or more categories or constants."""
        opening, values = self.descend(), [self._compared()]
        while self.accept(",") and self.token.kind != "]":
            values.append(self._compared())
        self.close(opening)
        return values
