"""Text to tokens, and tokens to statements."""

import re
import unicodedata
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

from cmr_verify.language.source import Source
from cmr_verify.logic.printing import KEYWORDS


class Token(NamedTuple):
    kind: str  # "word", "string", "number", "end", a keyword, or a symbol's first spelling.
    text: str
    at: int


_SPELLINGS = (
    "! ~ not ¬", "& && and ∧", "^ xor ⊕", "| || or ∨", "-> => → ⇒", "<-> <=> ↔ ⇔", "<- ←",
    "forall ∀", "exists ∃", "(", ")", "[", "]", ",", ":", "=", "..",
    "+", "-", "*", "//", "%", "==", "!=", "<", "<=", ">", ">=",
)  # fmt: skip
_KINDS = {word: word for word in KEYWORDS} | {
    spelling: spellings.split()[0] for spellings in _SPELLINGS for spelling in spellings.split()
}
COMPARISONS = frozenset({"==", "!=", "<", "<=", ">", ">="})
_BINARY = COMPARISONS | {"&", "^", "|", "->", "<->", "<-", "+", "-", "*", "//", "%", ".."}
_ASKS_FOR_MORE = _BINARY | {":", ",", "="}
_CONTINUES = _BINARY | {"where"}
_DEPTH = {"(": 1, "[": 1, ")": -1, "]": -1}

_STRAY_HINTS = {
    '"': "close the quotes on the same line",
    "{": "close the brace on the same line, as in d{i}",
    ";": "a statement ends with its line",
    "/": "comments begin with #, and division is //",
    **dict.fromkeys("'`\u201c\u201d\u201e\u2018\u2019«»", 'quote names with straight " marks'),
    **dict.fromkeys("\u2013\u2014\u2212", "type a plain hyphen, as in ->"),
}


@lru_cache(maxsize=16)
def _pattern(marks: str) -> re.Pattern[str]:
    symbols = sorted((text for text in _KINDS if not text.isidentifier()), key=len, reverse=True)
    return re.compile(
        r"(?:\s|#[^\n]*+)*+(?:"
        rf"(?P<word>(?:[\w{marks}]++|\{{[^{{}}\n]*+\}})++)"
        r'|(?P<string>"(?:[^"\\\n]++|\\.)*+")'
        rf"|(?P<symbol>{'|'.join(map(re.escape, symbols))})"
        r"|(?P<stray>.)|$)"
    )


def tokenize(source: Source, start: int = 0, stop: int | None = None) -> list[Token]:
    """The tokens of the text, or of a stretch of it."""
    text = source.text if stop is None else source.text[start:stop]
    # Many scripts write their vowels as combining marks, which \w leaves out.
    marks = "" if text.isascii() else "".join(sorted(filter(_is_mark, set(text))))
    tokens = []
    for match in _pattern(marks).finditer(text):
        kind = match.lastgroup
        if kind is None:
            break
        spelt, at = match[kind], start + match.start(kind)
        if kind == "symbol":
            kind = _KINDS[spelt]
        elif kind == "word":
            kind = "number" if spelt.isdecimal() else _KINDS.get(spelt.lower(), kind)
        elif kind == "stray":
            hint = _STRAY_HINTS.get(spelt, "a name with such characters goes in double quotes")
            raise source.error(at, f"unexpected character {spelt!r}", hint)
        tokens.append(Token(kind, spelt, at))
    return tokens


def _is_mark(character: str) -> bool:
    return unicodedata.category(character).startswith("M")


def split_statements(source: Source) -> Iterator[list[Token]]:
    """The tokens of each statement, in order."""
    text = source.text
    statement: list[Token] = []
    depth = line_end = indent = 0
    for token in tokenize(source):
        if token.at >= line_end:
            here = len(text[text.rfind("\n", 0, token.at) + 1 : token.at].expandtabs())
            line_end = text.find("\n", token.at) + 1 or len(text)
            if not statement:
                indent = here
            elif statement[-1].kind in (":", "=") and here <= indent:
                raise source.error(
                    statement[-1].at,
                    f"nothing indented follows this '{statement[-1].text}'",
                    f"if line {source.line(token.at)} belongs to this statement, indent it",
                )
            elif not (
                depth > 0 or statement[-1].kind in _ASKS_FOR_MORE or token.kind in _CONTINUES
            ):
                yield statement
                statement, depth, indent = [], 0, here
        if token.kind in _DEPTH:
            depth += _DEPTH[token.kind]
        statement.append(token)
    if statement:
        yield statement
