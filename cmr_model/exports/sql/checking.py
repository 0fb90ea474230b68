"""Whether a file is a model's query: from its own text, and not from its label.

The label only says for which database and table to write the run's query. The file must be that
query word for word, whatever its layout and its comments.
"""

import json
import re
from collections.abc import Iterator
from itertools import zip_longest
from pathlib import Path
from typing import Any, NamedTuple

import sqlglot

from cmr_model.core import flags
from cmr_model.exports.sql import writing
from cmr_model.exports.sql.dialects import dialect_named
from cmr_model.exports.sql.writing import Target
from cmr_model.model.rule_model import RuleModel
from cmr_verify import InputError
from cmr_verify.toolkit import PathLike, harmless, read_text

# What every database passes over alike. They differ on nested comments, hints, and line ends.
# No repeat is possessive: before 3.11.5, Python matches those wrongly around a lookahead.
_TO_LINE_END = r"--(?:[^\r\n$\\]|\\(?![\r\n])|\$(?!\{))*(?:\r?\n|\Z)"
_BLOCK = r"/\*(?![+!])(?:[^*/$]|/(?!\*)|\*(?!/)|\$(?!\{))*\*/"
_IDLE = re.compile(rf"(?:[ \t\r\n]|{_TO_LINE_END}|{_BLOCK})*")
_EXACT = {sqlglot.TokenType.STRING, sqlglot.TokenType.IDENTIFIER}


class Found(NamedTuple):
    """A file's `text`, its `label`, and where that says that it runs."""

    text: str
    label: dict[str, Any]
    target: Target


def read(path: PathLike) -> Found:
    """A file that `export` may have written."""
    return parsed(read_text(path), Path(path))


def parsed(text: str, path: Path) -> Found:
    """The `text` of the file at `path`, with its label."""
    label: dict[str, Any] = {}
    try:
        for line in re.findall(r"^-- (\{.*\})\s*$", text, re.MULTILINE):
            label |= json.loads(line)
    except (ValueError, RecursionError):
        raise InputError(f"{path} has a label that cannot be read", "export it again") from None
    if label.get("format") != writing.FORMAT:
        hint = "keep the comments that it starts with"
        raise InputError(f"{path} lacks the label of an exported query", hint)
    if (version := label.get("version")) != writing.VERSION:
        raise InputError(f"{path} has version {version} of the query", "upgrade cmr-verify")
    dialect, table, carried = map(label.get, ("dialect", "table", "id"))
    if not (type(dialect) is type(table) is str and isinstance(carried, str | None)):
        raise InputError(f"{path} has a label that names no dialect or table", "export it again")
    return Found(text, label, Target(dialect_named(str(dialect)), str(table), carried))


def faults(found: Found, model: RuleModel) -> Iterator[str]:
    """How the file differs from the query of the model."""
    own, expected = writing.label_for(model), writing.whole(model, found.target)
    if found.text != expected and (fault := _first_difference(found, expected)):
        if found.label.get("proof") != own.get("proof"):
            fault += f"; it was exported with another proof, so pass the same {flags.require}"
        yield harmless(fault)
    if found.label.get("run_rulebook_sha256") != own["run_rulebook_sha256"]:
        yield "its label holds the hash of another rulebook than the run's"


def _first_difference(found: Found, expected: str) -> str | None:
    dialect, text = found.target.dialect.name, found.text
    try:
        for theirs, own in zip_longest(_words(text, dialect), _words(expected, dialect)):
            if theirs is None:
                return "it ends before the run's query does"
            if own is None or theirs.text != own.text:
                number = text.count("\n", 0, theirs.start) + 1
                wanted = f"has {_line_at(expected, own.start)}" if own else "has ended"
                return f"line {number} has {_line_at(text, theirs.start)}, where the run {wanted}"
    except sqlglot.errors.TokenError:
        return "a quote or a comment in it does not end"
    return None


class _Word(NamedTuple):
    text: str
    start: int


def _words(text: str, dialect: str) -> Iterator[_Word]:
    """A comment that some database may read otherwise counts as a word."""
    tokens, end = sqlglot.tokenize(text, dialect), 0
    last = len(tokens) - 1
    for at, token in enumerate(tokens):
        yield from _between(text, end, token.start)
        word, end = text[token.start : token.end + 1], token.end + 1
        if token.token_type in _EXACT:
            yield _Word(word, token.start)
        elif (at, word) != (last, ";"):
            yield _Word(" ".join(word.upper().split()), token.start)
    yield from _between(text, end, len(text))


def _between(text: str, start: int, end: int) -> Iterator[_Word]:
    idle = _IDLE.match(text, start, end)
    if idle and idle.end() < end:
        yield _Word(text[idle.end() : end], idle.end())


def _line_at(text: str, position: int) -> str:
    """The line, or of a long one the part around the position."""
    start = max(text.rfind("\n", 0, position) + 1, position - 60)
    return f"`{text[start : position + 60].partition(chr(10))[0].strip()}`"
