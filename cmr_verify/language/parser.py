"""Tokens to syntax, by precedence climbing."""

import re
from collections.abc import Callable

from cmr_verify.language.syntax import (
    Call,
    Connective,
    Declaration,
    Listing,
    Node,
    Quantifier,
    Range,
    Word,
)
from cmr_verify.language.term_parser import AFTER_A_TERM, TermParser
from cmr_verify.language.tokens import Token
from cmr_verify.logic.formula import COUNTS, RELATIONS

_OPS = {"<->": "iff", "->": "implies", "|": "or", "^": "xor", "&": "and"}
_FORMULA_LEVELS = {kind: level for level, kind in enumerate(_OPS, 1)}
_SETS = frozenset({"concepts", "tasks", "group", "rules"})
_QUANTIFIER_HINT = "write forall x in SET, y in SET where CONDITION: FORMULA"


class Parser(TermParser):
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
        elif self._declares("number"):
            kind, name, body = "number", self._declared(), self.arithmetic()
        elif self._declares("values"):
            kind, name = "values", self._declared()
            body = self._listed_values(name)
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

    def _declares(self, word: str) -> bool:
        """Whether the statement begins `WORD NAME`. Anywhere else the word is a name."""
        return self.token.text.lower() == word and self.peek().kind in ("word", "string")

    def _declared(self) -> Word:
        word = self.advance().text.lower()
        name, example = self.word(), "a / b" if word == "number" else "[a, b]"
        self.expect("=", f"write {word} NAME = {example}")
        return name

    def _listed_values(self, name: Word) -> Listing:
        if self.token.kind != "[":
            raise self.unexpected("'['", "write values NAME = [a, b]")
        return Listing(name.at, [], tuple(self._values()))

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
            if after in AFTER_A_TERM and self._compares():
                return self._comparison()
            if after == "(":
                return self._function(token)
            if after == "in" or (after == "!" and self.tokens[self.index + 2].kind == "in"):
                return self._membership()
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

    def _function(self, token: Token) -> Node:
        """A word before a bracket. These are no keywords, so elsewhere they are names."""
        name = token.text.lower()
        if name in RELATIONS:
            usage = f"{token.text}(TASK, CONCEPT, ...)"
            return self._call(usage, self.formula, self._item, more=True)._replace(name=name)
        if name == "missing":
            return self._call("missing(COLUMN)", self.word)._replace(name=name)
        return self._comparison() if self._compares() else self.word()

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
