"""Text to tokens, and tokens to statements."""

import re
import unicodedata
from collections.abc import Iterator
from functools import lru_cache
from itertools import accumulate, repeat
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
    word = rf"(?:[\w{marks}]++|\{{[^{{}}\n]*+\}})++"
    string = r'"(?:[^"\\\n]++|\\.)*+"'
    return re.compile(rf"(?=\S)({word}|{'|'.join(map(re.escape, symbols))}|{string}|#.*|.)")


@lru_cache(maxsize=1 << 14)
def _kind(text: str) -> str:
    if kind := _KINDS.get(text.lower()):
        return kind
    if text[0] == "#":
        return "comment"
    if text.isdecimal():
        return "number"
    if len(text) > 1:
        return "string" if text[0] == '"' else "word"
    return "word" if text.isalnum() or text == "_" or _is_mark(text) else "stray"


def tokenize(source: Source, start: int = 0, stop: int | None = None) -> list[Token]:
    """The tokens of the text, or of a stretch of it."""
    text = source.text if stop is None else source.text[start:stop]
    # Many scripts write their vowels as combining marks, which \w leaves out.
    marks = "" if text.isascii() else "".join(sorted(filter(_is_mark, set(text))))
    pieces = _pattern(marks).split(text)  # White space and tokens, in turn.
    texts, offsets = pieces[1::2], list(accumulate(map(len, pieces), initial=start))[1:-1:2]
    kinds = list(map(_kind, texts))
    tokens = list(map(tuple.__new__, repeat(Token), zip(kinds, texts, offsets, strict=True)))
    if "stray" in kinds:
        _, stray, at = tokens[kinds.index("stray")]
        hint = _STRAY_HINTS.get(stray, "a name with such characters goes in double quotes")
        raise source.error(at, f"unexpected character {stray!r}", hint)
    return [token for token in tokens if token.kind != "comment"] if "#" in text else tokens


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
            elif here <= indent and depth <= 0 and token.kind not in _CONTINUES:
                _warn_if_swallowed(source, statement[-1], token)
        if token.kind in _DEPTH:
            depth += _DEPTH[token.kind]
        statement.append(token)
    if statement:
        yield statement


def _warn_if_swallowed(source: Source, operator: Token, after: Token) -> None:
    """An operand that was commented out leaves its operator to take the next statement."""
    if "#" in source.text[source.text.index("\n", operator.at) : after.at]:
        source.warnings.append(
            f"{source.name}:{source.line(after.at)} continues the '{operator.text}' of line "
            f"{source.line(operator.at)}, across a comment; if that is meant, indent it"
        )
