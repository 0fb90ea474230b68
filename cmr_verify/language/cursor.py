"""A place in a statement's tokens, and the wording of syntax errors."""

import sys
from collections.abc import Container

from cmr_verify.errors import PropertyError
from cmr_verify.language.source import Source
from cmr_verify.language.tokens import COMPARISONS, Token
from cmr_verify.rulebook.names import KEYWORDS

DEEPEST = 200
_FRAMES = 20_000  # Enough for the parser and the expansion at the deepest nesting.


class Cursor:
    """Reads tokens one at a time. `declared` holds the names that a keyword may be taken for."""

    def __init__(
        self, source: Source, tokens: list[Token], declared: Container[str] = (), at: int = 0
    ) -> None:
        end = tokens[-1].at + len(tokens[-1].text) if tokens else at
        self.source = source
        self.declared = declared
        self.tokens = [*tokens, Token("end", "", end)]
        self.index = 0
        self.token = self.tokens[0]
        self.depth = 0

    def advance(self) -> Token:
        """Take the current token."""
        token = self.token
        if token.kind != "end":
            self.index += 1
            self.token = self.tokens[self.index]
        return token

    def peek(self) -> Token:
        """The token after the current one."""
        return self.tokens[min(self.index + 1, len(self.tokens) - 1)]

    def accept(self, kind: str) -> bool:
        """Take the current token if it is of this kind."""
        if self.token.kind != kind:
            return False
        self.advance()
        return True

    def expect(self, kind: str, hint: str) -> Token:
        """Take the current token, which must be of this kind."""
        if self.token.kind != kind:
            raise self.unexpected(
                "the end of the statement" if kind == "end" else f"'{kind}'", hint
            )
        return self.advance()

    def close(self, opening: Token) -> None:
        """Take the bracket that closes this one, and leave its level."""
        closing = ")" if opening.kind == "(" else "]"
        if not self.accept(closing):
            hint = f"the '{opening.kind}' on line {self.source.line(opening.at)} is still open"
            raise self.unexpected(f"'{closing}'", hint)
        self.depth -= 1

    def descend(self) -> Token:
        """Take a token that opens a level of nesting."""
        self.depth += 1
        if self.depth > DEEPEST:
            raise self.source.error(
                self.token.at,
                f"nested deeper than the limit of {DEEPEST} levels",
                "name the inner parts with let",
            )
        if self.depth > 10 and sys.getrecursionlimit() < _FRAMES:
            sys.setrecursionlimit(_FRAMES)
        return self.advance()

    def refuse_declared(self, token: Token) -> None:
        """Refuse a keyword that is also a name in the rulebook."""
        if self._is_declared_keyword(token):
            raise self._needs_quotes(token)

    def unexpected(self, wanted: str, hint: str) -> PropertyError:
        """The error for a current token that does not belong here."""
        token, previous = self.token, self.tokens[max(0, self.index - 1)]
        for suspect in (token, previous):
            if self._is_declared_keyword(suspect):
                return self._needs_quotes(suspect)
        if token.kind == "<-":
            return self.source.error(
                token.at,
                f"'{token.text}' writes a rule, and cannot stand in a formula",
                "for 'y needs a' write y -> a; for 'a gives y' write a -> y",
            )
        if previous.kind == "word" and (token.kind in COMPARISONS or token.kind in ("=", "-", "*")):
            hint = f"a name or pattern with {token.text} in it goes in double quotes; or {hint}"
        found = f"'{token.text[:60]}'" if token.text else "the end of the statement"
        return self.source.error(token.at, f"expected {wanted}, found {found}", hint)

    def _is_declared_keyword(self, token: Token) -> bool:
        return token.text.lower() in KEYWORDS and token.text in self.declared

    def _needs_quotes(self, token: Token) -> PropertyError:
        return self.source.error(
            token.at,
            f"{token.text} is both a keyword and a name in the rulebook",
            f'put the name in quotes, "{token.text}"; for the keyword, use another letter case',
        )
