"""Text to tokens, and tokens to statements."""

import re
from collections.abc import Iterator
from functools import lru_cache
from itertools import accumulate, repeat
from typing import NamedTuple

from cmr_verify.language.source import Source, is_mark
from cmr_verify.rulebook.names import KEYWORDS
from cmr_verify.rulebook.numbers import DATE


class Token(NamedTuple):
    kind: str  # "word", "string", "number", "decimal", "end", a keyword, or a symbol.
    text: str
    at: int


_SPELLINGS = (
    "! ~ not ¬", "& && and ∧", "^ xor ⊕", "| || or ∨", "-> => → ⇒", "<-> <=> ↔ ⇔", "<- ←",
    "forall ∀", "exists ∃", "(", ")", "[", "]", ",", ":", "=", "..",
    "+", "-", "*", "/", "//", "%", "==", "!=", "<", "<=", ">", ">=",
)  # fmt: skip
_KINDS = {word: word for word in KEYWORDS} | {
    spelling: spellings.split()[0] for spellings in _SPELLINGS for spelling in spellings.split()
}
COMPARISONS = frozenset({"==", "!=", "<", "<=", ">", ">="})
_BINARY = COMPARISONS | {"&", "^", "|", "->", "<->", "<-", "+", "-", "*", "/", "//", "%", ".."}
_ASKS_FOR_MORE = _BINARY | {":", ",", "="}
_CONTINUES = _BINARY | {"where"}
_DEPTH = {"(": 1, "[": 1, ")": -1, "]": -1}

_STRAY_HINTS = {
    '"': "close the quotes on the same line",
    "{": "close the brace on the same line, as in d{i}",
    ".": "a decimal has digits on both sides of its point; a name with one goes in double quotes",
    "≤": "type <=",
    "≥": "type >=",
    "≠": "type !=",
    ";": "a statement ends with its line",
    **dict.fromkeys("'`\u201c\u201d\u201e\u2018\u2019«»", 'quote names with straight " marks'),
    **dict.fromkeys("\u2013\u2014\u2212", "type a plain hyphen, as in ->"),
}


@lru_cache(maxsize=16)
def _pattern(marks: str) -> re.Pattern[str]:
    long = (text for text in _KINDS if len(text) > 1 and not text.isidentifier())
    symbols = "|".join(map(re.escape, sorted(long, key=len, reverse=True)))
    # The ASCII ranges and the comma add nothing but speed.
    word = rf"(?:[0-9A-Z_a-z\w{marks}]++|\{{[^{{}}\n]*+\}})++"
    string = r'"(?:[^"\\\n]++|\\.)*+"'
    decimal = r"[0-9]++\.[0-9]\w*+(?:(?<=[eE])[-+][0-9]\w*+)?"  # The parser refuses a bad one.
    return re.compile(rf"(?=\S)(,|{DATE}(?![\w.])|{decimal}|{word}|{symbols}|{string}|#.*|.)")


class _Known(dict[str, str]):
    """The kinds of the texts seen lately. A plain look-up is several times quicker than a call."""

    def __missing__(self, text: str) -> str:
        if len(self) > 1 << 14:
            self.clear()
        kind = self[text] = _kind(text)
        return kind


_KNOWN = _Known()


def _kind(text: str) -> str:
    if kind := _KINDS.get(text.lower()):
        return kind
    if text[0] == "#":
        return "comment"
    if text.isdecimal():
        return "number"
    if len(text) > 1:
        is_decimal = text[0].isdecimal() and ("." in text or "-" in text) and "{" not in text
        return "string" if text[0] == '"' else "decimal" if is_decimal else "word"
    return "word" if text.isalnum() or text == "_" or is_mark(text) else "stray"


def tokenize(source: Source, start: int = 0, stop: int | None = None) -> list[Token]:
    """The tokens of the text, or of a stretch of it."""
    return _scan(source, start, stop)[0]


def _scan(source: Source, start: int, stop: int | None) -> tuple[list[Token], list[str]]:
    """The tokens, and their kinds, which may include those of comments."""
    text = source.text if stop is None else source.text[start:stop]
    pieces = _pattern(source.marks).split(text)  # White space and tokens, in turn.
    texts, offsets = pieces[1::2], list(accumulate(map(len, pieces), initial=start))[1:-1:2]
    kinds = list(map(_KNOWN.__getitem__, texts))
    tokens = list(map(tuple.__new__, repeat(Token), zip(kinds, texts, offsets, strict=True)))
    if "stray" in kinds:
        _, stray, at = tokens[kinds.index("stray")]
        hint = _STRAY_HINTS.get(stray, "a name with such characters goes in double quotes")
        raise source.error(at, f"unexpected character {stray!r}", hint)
    return [token for token in tokens if token.kind != "comment"] if "#" in text else tokens, kinds


def split_statements(source: Source) -> Iterator[list[Token]]:
    """The tokens of each statement, in order."""
    statement: list[Token] = []
    depth = indent = 0
    for start, line in zip(source.starts, source.lines, strict=True):
        tokens, kinds = _scan(source, start, start + len(line))
        if not tokens:
            continue
        first = tokens[0]
        here = len(line[: first.at - start].expandtabs())
        if not statement:
            indent = here
        elif statement[-1].kind in (":", "=") and here <= indent:
            raise source.error(
                statement[-1].at,
                f"nothing indented follows this '{statement[-1].text}'",
                f"if line {source.line(first.at)} belongs to this statement, indent it",
            )
        elif not (depth > 0 or statement[-1].kind in _ASKS_FOR_MORE or first.kind in _CONTINUES):
            yield statement
            statement, depth, indent = [], 0, here
        elif here <= indent and depth <= 0 and _may_be_a_sign(statement, first):
            raise source.error(
                first.at,
                f"this '{first.text}' may continue the line above, or begin a statement",
                "to continue, indent the line; to begin a statement, write `property name:` first",
            )
        elif here <= indent and depth <= 0 and first.kind not in _CONTINUES:
            _warn_if_swallowed(source, statement[-1], first)
        depth += sum([step * kinds.count(kind) for kind, step in _DEPTH.items() if kind in line])
        statement += tokens
    if statement:
        yield statement


def _may_be_a_sign(statement: list[Token], first: Token) -> bool:
    """Whether `first` is a plus or a minus after what could be a whole statement."""
    if first.kind not in ("+", "-") or statement[-1].kind in _ASKS_FOR_MORE:
        return False
    marks = [token.kind for token in statement if token.kind in ("forall", "exists", ":")]
    return marks[-1:] in ([], [":"])


def _warn_if_swallowed(source: Source, operator: Token, after: Token) -> None:
    """An operand that was commented out leaves its operator to take the next statement."""
    if "#" in source.text[source.text.index("\n", operator.at) : after.at]:
        source.warnings.append(
            f"{source.name}:{source.line(after.at)} continues the '{operator.text}' of line "
            f"{source.line(operator.at)}, across a comment; if that is meant, indent it"
        )
