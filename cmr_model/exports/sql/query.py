"""A query under construction: a chain of steps, each of which adds columns to the one before.

A *condition* is true where it holds, and false or NULL elsewhere. AND, OR and WHEN keep to that.
NOT does not, so a condition is negated by `fails`.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from enum import Enum
from itertools import count
from typing import NamedTuple

from cmr_model.exports.sql.dialects import Dialect
from cmr_verify import InputError

TRUE, FALSE = "TRUE", "FALSE"
LONGEST_CHAIN = 100  # of one operator. Databases limit how deep an expression may be.
_SOURCE = "given"
_NAME_BYTES = 56
_ONE_LINE = 80


class Step(Enum):
    """In their order, each with the comment that introduces it."""

    CELLS = "Each cell as a number or as text, whatever type its column has."
    VALUES = "What it means. NULL is a blank; an infinity or '' cannot be read for certain."
    ARITHMETIC = "Each comparison of a derived number, as a sign. It is NULL unless it is certain."
    SCORES = "The classifier's scores."
    RULES = "The rules. The first line that applies decides."
    CHANCES = "The probabilities, which decide nothing."
    CAUSES = "Why a row gets no decision."


class When(NamedTuple):
    """A line of a CASE."""

    condition: str
    result: str
    remark: str = ""


class Query:
    """One for this `dialect`, from the `table` whose name has these parts."""

    def __init__(self, dialect: Dialect, table: Sequence[str]) -> None:
        self.dialect, self._table = dialect, table
        self._refusals: dict[str, list[str]] = defaultdict(list)  # conditions, by cause
        self._columns: dict[tuple[int, int], list[str]] = defaultdict(list)
        self._taken = {"true", "false"}  # SQLite would take these words for the columns.
        self._read: dict[str, str] = {}

    def given(self, column: str) -> str:
        """A column of the table. Unqualified, SQLite would take one that is absent for a text."""
        _claim(self._read, column, self.dialect, "columns")
        return f"{_SOURCE}.{self.dialect.identifier(column)}"

    def define(self, step: Step, name: str, value: str, turn: int = 0) -> str:
        """Add a column, and give its identifier. Only a later `turn` or `step` may use it."""
        plain = " ".join(re.sub(r"[^\w=<>.+*/-]", " ", name).split()) or "column"
        stem = plain.encode()[:_NAME_BYTES].decode(errors="ignore")
        names = (f"{stem} {number}" if number > 1 else stem for number in count(1))
        name = next(each for each in names if each.upper().casefold() not in self._taken)
        self._taken.add(name.upper().casefold())
        identifier = self.dialect.identifier(name)
        self._columns[list(Step).index(step), turn].append(f"{value} AS {identifier}")
        return identifier

    def refuse(self, condition: str, cause: str) -> None:
        """Give no decision where the `condition` holds."""
        if condition != FALSE:
            self._refusals[cause].append(condition)

    def text(self, kept: Mapping[str, str], decided: Mapping[str, str], error: str) -> str:
        """The whole SELECT: the columns `kept`, those that need a decision, and then `error`."""
        dialect = self.dialect
        lines = [When(any_of(each), dialect.string(why)) for why, each in self._refusals.items()]
        none = f"CAST(NULL AS {dialect.text_type})"
        cause = self.define(Step.CAUSES, error, case(lines) if lines else none)
        results = {name: case([When(f"{cause} IS NULL", each)]) for name, each in decided.items()}
        results = {**kept, **results, error: cause}
        if dialect.name == "postgres":  # It would cut long names short.
            seen: dict[str, str] = {}
            for name in results:
                _claim(seen, name, dialect, "results")
        if max(len(self._taken), len(results)) > dialect.most_columns:
            fact = f"the query needs {len(self._taken):,} columns"
            raise InputError(f"{fact}, and {dialect.title} allows {dialect.most_columns:,}")
        steps, source = self._steps()
        named = (f"{value} AS {dialect.identifier(name)}" for name, value in results.items())
        return f"WITH\n{steps}\n{_select(named, source)}\n"

    def _steps(self) -> tuple[str, str]:
        """The steps, and the name of the last."""
        dialect, texts, done = self.dialect, [], list[Step]()
        source = f"{'.'.join(map(dialect.identifier, self._table))} AS {_SOURCE}"
        prefix = "our" if self._table[-1].lower().startswith("cmr") else "cmr"
        for key in sorted(self._columns):
            step = list(Step)[key[0]]
            select = _select(["*"] * bool(done) + self._columns[key], source)
            body = indented(f"{select}\n{dialect.fence}".rstrip())
            earlier = done.count(step)
            source = f"{prefix}_{step.name.lower()}" + f"_{earlier + 1}" * bool(earlier)
            texts.append(f"-- {step.value}\n" * (not earlier) + f"{source} AS (\n{body}\n)")
            done.append(step)
        return ",\n".join(texts), source


def _claim(owners: dict[str, str], name: str, dialect: Dialect, what: str) -> None:
    if (other := owners.setdefault(dialect.identity(name), name)) != name:
        fact = f'{dialect.title} cannot tell the {what} "{other}" and "{name}" apart'
        raise InputError(fact, "rename the column in the table, and train again")


def _select(columns: Iterable[str], source: str) -> str:
    listed = indented(",\n".join(columns))
    return f"SELECT\n{listed}\nFROM {source}"


def case(lines: Iterable[When], otherwise: str | None = None) -> str:
    """The result of the first line whose condition holds, or `otherwise`, or NULL."""
    parts, last = list[str](), otherwise
    for condition, result, remark in lines:
        words = f" -- {comment(remark)}" if remark else ""
        if condition == TRUE:
            last = result + words * bool(parts)
            break
        if condition != FALSE:
            parts.append(f"WHEN {condition} THEN {result}{words}")
    if not parts:
        return last or "NULL"
    parts += [f"ELSE {last}"] if last else []
    line = " ".join(parts)
    if len(line) <= _ONE_LINE and "--" not in line and "\n" not in line:
        return f"CASE {line} END"
    return "CASE\n" + indented("\n".join(parts)) + "\nEND"


def comment(text: str) -> str:
    """The text without anything that could end a comment, or prolong it."""
    return "".join(each if each.isprintable() and each not in "\\$" else " " for each in text)


def as_bit(condition: str) -> str:
    """1 where it holds, and 0 elsewhere."""
    return case([When(condition, "1")], "0")


def fails(condition: str) -> str:
    """The opposite condition."""
    return {TRUE: FALSE, FALSE: TRUE}.get(condition, f"({condition}) IS NOT TRUE")


def all_of(conditions: Iterable[str]) -> str:
    """The condition that each holds."""
    terms = [each for each in dict.fromkeys(conditions) if each != TRUE]
    return FALSE if FALSE in terms else chained(" AND ", terms) or TRUE


def any_of(conditions: Iterable[str]) -> str:
    """The condition that one holds."""
    terms = [each for each in dict.fromkeys(conditions) if each != FALSE]
    if TRUE in terms or len(terms) < 2:
        return TRUE if TRUE in terms else next(iter(terms), FALSE)
    return f"({chained(' OR ', terms)})"


def chained(operator: str, terms: Sequence[str]) -> str:
    """The `terms` with the `operator` between them. Many are grouped, which changes the order."""
    while len(terms) > LONGEST_CHAIN:
        terms = [f"({operator.join(group)})" for group in in_groups(terms)]
    return operator.join(terms)


def greatest(dialect: Dialect, terms: Sequence[str]) -> str:
    """The largest of the `terms`, none of which is NULL."""
    while len(terms) > 1:
        groups = in_groups(terms)
        terms = [f"{dialect.greatest}({', '.join(g)})" if g[1:] else g[0] for g in groups]
    return terms[0]


def in_groups(terms: Sequence[str]) -> list[Sequence[str]]:
    """Stretches of the `terms` that one chain can hold."""
    return [terms[at : at + LONGEST_CHAIN] for at in range(0, len(terms), LONGEST_CHAIN)]


def indented(text: str) -> str:
    """Only at a line feed: `textwrap` would also split a text at the line breaks of Unicode."""
    return "  " + text.replace("\n", "\n  ")
