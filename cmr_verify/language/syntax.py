"""The syntax tree. `at` is the offset that an error about the node points to."""

from __future__ import annotations

from typing import NamedTuple

from cmr_verify.language.tokens import Token


class Number(NamedTuple):
    at: int
    value: int


class Constant(NamedTuple):
    """A decimal as it was typed, in a comparison or in the definition of a number."""

    at: int
    text: str


class Word(NamedTuple):
    """A name, a variable or a pattern: literal text, inserted terms, and None for each `*`."""

    at: int
    pieces: tuple[str | Node | None, ...]
    bare: bool

    @property
    def plain(self) -> str | None:
        """Its text, if that is all there is to it."""
        first = self.pieces[0]
        return first if len(self.pieces) == 1 and isinstance(first, str) else None

    @property
    def is_pattern(self) -> bool:
        return None in self.pieces


class Connective(NamedTuple):
    """not, and, or, xor, implies or iff, over a whole flat chain."""

    at: int
    op: str
    operands: tuple[Node, ...]


class Chain(NamedTuple):
    """Terms with arithmetic operators, or comparisons, between them."""

    at: int
    operators: tuple[Token, ...]
    operands: tuple[Node, ...]


class Call(NamedTuple):
    """A keyword with its arguments, if it takes any."""

    at: int
    name: str
    arguments: tuple[Node, ...]


class Range(NamedTuple):
    at: int
    low: Node
    high: Node


class Listing(NamedTuple):
    """A list: its leading bare words, which may be many, then its other items."""

    at: int
    words: list[str]
    items: tuple[Node, ...]


class Bracketed(NamedTuple):
    at: int
    inner: Node


class Quantifier(NamedTuple):
    at: int
    kind: str
    binders: tuple[tuple[Token, Node], ...]
    condition: Node | None
    body: Node


Node = (
    Number | Constant | Word | Connective | Chain | Call | Range | Listing | Bracketed | Quantifier
)


class Declaration(NamedTuple):
    """A property, cover, assume, let, number, values, include or version statement."""

    at: int
    end: int
    kind: str
    name: Word | None
    body: Node
    given: Declaration | None = None
