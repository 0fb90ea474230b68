"""Tokens to syntax, by precedence climbing."""

import re
from collections.abc import Callable

from cmr_verify.language.cursor import Cursor
from cmr_verify.language.syntax import (
    Bracketed,
    Call,
    Chain,
    Connective,
    Constant,
    Declaration,
    Listing,
    Node,
    Number,
    Quantifier,
    Range,
    Word,
)
from cmr_verify.language.tokens import COMPARISONS, Token, tokenize
from cmr_verify.logic.formula import COUNTS, RELATIONS
from cmr_verify.logic.printing import KEYWORDS
from cmr_verify.rulebook.numbers import DECIMAL

MOST_DIGITS = 1000

_OPS = {"<->": "iff", "->": "implies", "|": "or", "^": "xor", "&": "and"}
_FORMULA_LEVELS = {kind: level for level, kind in enumerate(_OPS, 1)}
_NOT, _COMPARISON, _SUM, _PRODUCT, _SIGN = range(3, 8)
_TERM_LEVELS = {
    "|": 1,
    "&": 2,
    "+": _SUM,
    "-": _SUM,
    "*": _PRODUCT,
    "//": _PRODUCT,
    "%": _PRODUCT,
    **dict.fromkeys((*COMPARISONS, "<-"), _COMPARISON),
}
_AFTER_A_TERM = frozenset(kind for kind, level in _TERM_LEVELS.items() if level >= _COMPARISON)
_IN_A_TERM = frozenset({"word", "string", "number", "decimal", "(", ")"})
_CONSTANT = re.compile(rf"{DECIMAL}(?![\w{{])")
_SETS = frozenset({"concepts", "tasks", "group", "rules"})
_PIECE = re.compile(r"\\(.)|\{([^{}]*)\}|([^\\{}*]+)|.")
_SPECIAL = re.compile(r"[\\{}*]")
_QUANTIFIER_HINT = "write forall x in SET, y in SET where CONDITION: FORMULA"


class Parser(Cursor):
    """Parses one statement."""

    def declaration(self) -> Declaration:
        """A whole statement of a property file."""
        at, kind, name, given = self.token.at, self.token.kind, None, None
        body: Node
        if self.token.text.lower() == "version" and self.peek().kind == "number":
            self.advance()
            kind, body = "version", self._factor()
        elif self.accept("include"):
            path = self.expect("string", 'write include "other.prop"')
            body = Word(path.at, (re.sub(r"\\(.)", r"\1", path.text[1:-1]),), bare=False)
        elif self.accept("let"):
            if self.token.kind not in ("word", "string"):
                raise self.unexpected("a new name", "write let NAME = FORMULA")
            name = self.word()
            self.expect("=", "write let NAME = FORMULA")
            body = self.formula()
        elif kind in ("property", "cover", "assume"):
            self.advance()
            after = self.peek()
            if after.kind == ":" or (after.text.lower() == "given" and self._is_name(self.token)):
                name = self.word()
            given = self._given() if kind != "assume" else None
            if name or given:
                self.expect(
                    ":", "write property NAME: FORMULA, or property NAME given FORMULA: ..."
                )
            else:
                self.accept(":")
            body = self.formula()
        else:
            kind, body = "property", self.formula()
        return Declaration(at, self.finish(), kind, name, body, given)

    def _is_name(self, token: Token) -> bool:
        """Whether a token before the word `given` names the statement."""
        begins_formula = token.kind in ("!", "forall", "exists", "(")
        return not begins_formula and token.text.lower() != "given"

    def _given(self) -> Declaration | None:
        """`given` is a keyword only before a formula; elsewhere it is a name like any other."""
        if self.token.text.lower() != "given" or self.peek().kind in (*_OPS, "end"):
            return None
        at = self.advance().at
        body = self.formula()
        return Declaration(at, self.token.at, "assume", None, body)

    def finish(self) -> int:
        """The offset of the statement's end, which must have been reached."""
        if self.token.kind == "end":
            return self.token.at
        named = any(token.kind == ":" for token in self.tokens[self.index : self.index + 3])
        raise self.unexpected(
            "an operator or the end of the statement",
            "a named statement is written property NAME: FORMULA, with quotes around an odd name"
            if named
            else "join formulas with & | ^ -> or <->, and put each statement on its own line",
        )

    # Formulas

    def formula(self, loosest: int = 1) -> Node:
        """A formula whose operators are all of this level or tighter."""
        left = self._operand()
        while (level := _FORMULA_LEVELS.get(self.token.kind, 0)) >= loosest:
            kind, operands = self.token.kind, [left]
            while self.token.kind == kind:
                if kind == "<->" and len(operands) == 2:
                    raise self.source.error(
                        self.token.at,
                        "a chain of <-> needs brackets",
                        "for 'all equal' write (a <-> b) & (b <-> c)",
                    )
                self.advance()
                operands.append(self.formula(level + 1))
            left = Connective(left.at, _OPS[kind], tuple(operands))
        return left

    def _operand(self) -> Node:
        token = self.token
        kind = token.kind
        if kind in ("word", "string"):
            after = self.tokens[self.index + 1].kind
            if after in _AFTER_A_TERM and self._compares():
                return self._comparison()
            if after == "(" and token.text.lower() in RELATIONS:
                call = self._call(
                    f"{token.text}(TASK, CONCEPT, ...)", self.term, self._item, more=True
                )
                return call._replace(name=token.text.lower())
            return self.word()
        if kind == "!":
            return Connective(token.at, "not", (self._nested(self._operand),))
        if kind in ("(", "number", "decimal", "-", "+") and self._compares():
            return self._comparison()
        if kind == "(":
            return self._bracketed(self.formula)
        if kind in ("forall", "exists"):
            return self._nested(lambda: self._quantifier(token))
        if kind in ("true", "false"):
            self.refuse_declared(token)
            return Call(self.advance().at, kind, ())
        if kind in ("selected", "fires"):
            return self._call(f"{kind}(TASK, ID)", self.term, self.term)
        if kind in COUNTS:
            return self._call(f"{kind}(K, ITEM, ...)", self.term, self._item, more=True)
        if kind in ("any", "all"):
            return self._call(f"{kind}(ITEM, ...)", self._item, more=True)
        if kind in ("number", "decimal"):
            raise self.unexpected("a formula", f'a name of digits goes in quotes: "{token.text}"')
        if kind in _SETS or kind == "[":
            raise self.unexpected(
                "a formula", "a set is no formula: put it in any(...) or all(...)"
            )
        raise self.unexpected("a formula", "a formula begins with a name, !, ( or a quantifier")

    def _quantifier(self, keyword: Token) -> Quantifier:
        binders = [self._binder()]
        while self.accept(","):
            binders.append(self._binder())
        condition = self.term(1) if self.accept("where") else None
        self.expect(":", _QUANTIFIER_HINT)
        body = self.formula()
        if keyword.kind == "exists" and isinstance(body, Connective) and body.op == "implies":
            raise self.source.error(
                keyword.at,
                "an implication under exists needs brackets",
                "write (exists x in S: A) -> B, or exists x in S: A & B; "
                "if you do mean it, exists x in S: (A -> B)",
            )
        return Quantifier(keyword.at, keyword.kind, tuple(binders), condition, body)

    def _binder(self) -> tuple[Token, Node]:
        if self.token.kind != "word" or "{" in self.token.text:
            raise self.unexpected("a variable", _QUANTIFIER_HINT)
        variable = self.advance()
        self.expect("in", _QUANTIFIER_HINT)
        return variable, self._set()

    def _item(self) -> Node:
        return self._set() if self.token.kind in _SETS or self.token.kind == "[" else self.formula()

    # Comparisons

    def _compares(self) -> bool:
        """Whether a term begins here that a comparison follows."""
        depth, tokens = 0, self.tokens
        for index in range(self.index, len(tokens)):
            kind = tokens[index].kind
            if kind in COMPARISONS or kind == "<-":
                return depth == 0 and (kind != "<-" or self._is_less_than_minus(index))
            depth += (kind == "(") - (kind == ")")
            if depth < 0 or not (kind in _AFTER_A_TERM or kind in _IN_A_TERM):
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
        """One side of a comparison: a decimal with its sign, or any term."""
        first = self.token
        sign = first.text if first.kind in ("-", "+") else ""
        index = self.index + bool(sign)
        if not (match := _CONSTANT.match(self.source.text, self.tokens[index].at)):
            return self.term()
        while self.tokens[index].at < match.end():  # 1e-5 is three tokens.
            index += 1
        last = self.tokens[index - 1]
        if last.at + len(last.text) != match.end() or len(match[0]) > MOST_DIGITS:
            return self.term()
        if _TERM_LEVELS.get(self.tokens[index].kind, 0) > _COMPARISON:
            return self.term()
        self.index, self.token = index, self.tokens[index]
        return Constant(first.at, sign + match[0])

    # Sets

    def _set(self) -> Node:
        token = self.token
        if token.kind == "[":
            self.descend()
            words, items = self._plain_words(), []
            while self.token.kind != "]":
                items.append(self.term())
                if not self.accept(","):
                    break
            self.close(token)
            return Listing(token.at, words, tuple(items))
        if token.kind in ("concepts", "tasks") and self.peek().kind != "(":
            self.refuse_declared(token)
            return Call(self.advance().at, token.kind, ())
        if token.kind in _SETS:
            argument = self.word if token.kind == "group" else self.term
            return self._call(f"{token.kind}(NAME)", argument)
        low = self.term()
        return Range(low.at, low, self.term()) if self.accept("..") else low

    def _plain_words(self) -> list[str]:
        """The leading `word,` pairs of a list, which may be many, without the climb to `term`."""
        words, tokens, index = [], self.tokens, self.index
        while (word := tokens[index]).kind == "word" and tokens[index + 1].kind == ",":
            if "{" in word.text:
                break
            words.append(word.text)
            index += 2
        self.index, self.token = index, tokens[index]
        return words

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
                left = Connective(left.at, _OPS[operators[0].kind], tuple(operands))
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
        if kind in ("word", "string"):
            return self.word()
        if kind == "number":
            if len(token.text) > MOST_DIGITS:
                raise self.unexpected("a smaller number", f"the limit is {MOST_DIGITS} digits")
            return Number(self.advance().at, int(token.text))
        if kind == "decimal":
            hint = "a decimal stands alone on one side of a comparison, as in rate < 0.35"
            raise self.unexpected("an integer", hint)
        if kind in ("-", "+"):
            return Chain(token.at, (token,), (Number(token.at, 0), self._nested(self._factor)))
        if kind == "(":
            return self._bracketed(lambda: self.term(1))
        if kind == "!" and self.peek().kind not in (",", "]"):
            return Connective(token.at, "not", (self._nested(lambda: self.term(_COMPARISON)),))
        self.refuse_declared(token)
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
        inner = Parser(self.source, tokenize(self.source, start, stop), at=start)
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

    def _call(self, usage: str, *parsers: Callable[[], Node], more: bool = False) -> Call:
        keyword = self.advance()
        if self.token.kind != "(":
            raise self.unexpected("'('", f"write {usage}")
        opening = self.descend()
        arguments = [parsers[0]()]
        for parse in parsers[1:]:
            self.expect(",", f"write {usage}")
            arguments.append(parse())
        while more and self.accept(","):
            arguments.append(parsers[-1]())
        self.close(opening)
        return Call(keyword.at, keyword.kind, tuple(arguments))
