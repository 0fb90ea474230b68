"""The names that `let` and `number` define, as they were written, for reports to explain."""

import re
from collections.abc import Iterable
from typing import NamedTuple

from cmr_verify.language.tokens import Token


class Shorthand(NamedTuple):
    """A `let` or a `number`, and the place that defines it."""

    name: str
    text: str
    file: str
    line: int


class Shorthands:
    """Those that a property file has defined so far."""

    def __init__(self) -> None:
        self.all: list[Shorthand] = []
        self._place: dict[str, int] = {}
        self._uses: list[set[int]] = []

    def define(self, shorthand: Shorthand, tokens: Iterable[Token]) -> None:
        """Add one, whose definition has these `tokens`."""
        self._uses.append(self._spelt_in(tokens))
        self._place[shorthand.name] = len(self.all)
        self.all.append(shorthand)

    def used_by(self, tokens: Iterable[Token]) -> tuple[Shorthand, ...]:
        """Those that the `tokens` spell out, and those that they are defined by in turn."""
        found, waiting = set[int](), self._spelt_in(tokens)
        while waiting:
            found.add(place := waiting.pop())
            waiting |= self._uses[place] - found
        return tuple(self.all[place] for place in sorted(found))

    def _spelt_in(self, tokens: Iterable[Token]) -> set[int]:
        if not self.all:
            return set()
        names = (
            re.sub(r"\\(.)", r"\1", token.text[1:-1]) if token.kind == "string" else token.text
            for token in tokens
        )
        return {self._place[name] for name in names if name in self._place}
