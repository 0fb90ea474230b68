"""Facts about one row, each with the row's own value: `age < 18 (it is 16)`."""

import math
from collections.abc import Container, Iterator, Mapping
from decimal import Context, Decimal
from fractions import Fraction
from typing import Any, NamedTuple

from cmr_verify.errors import harmless, some_of
from cmr_verify.reasons.principal import subject_of
from cmr_verify.reports.clauses import clauses_of, value_text
from cmr_verify.reports.words import LONGEST_INPUT
from cmr_verify.rulebook.model import Rule, Rulebook
from cmr_verify.rulebook.names import readable_name
from cmr_verify.rulebook.numbers import (
    Day,
    Number,
    blank_of,
    column_of,
    decimal_text,
    special_codes,
    value_name,
)

_KEPT = 1 << 14  # Sets of facts whose words are remembered.
_DIGITS = (4, 8, 16, 32)  # A quotient gets the fewest that leave it on its side of each cut.
_FIRST_DAY, _LAST_DAY = -719_162, 2_932_896  # Of the calendar, from 1970.


class Row(NamedTuple):
    """What is known of one input.

    Attributes:
        true: Its true concepts.
        cells: What a table gave, by column: a number, or a category that has no concept.
    """

    true: Container[str]
    cells: Mapping[str, float | str | None]


class Fact(NamedTuple):
    """What is so of one column, concept or task.

    Attributes:
        name: Which it is.
        condition: What matters about it, such as `age < 18`.
        value: The row's own value, if it is known and is not blank.
        sources: For a derived number, the values of its columns.
        is_rounded: Whether the `value` is a quotient with more digits than are shown.
    """

    name: str
    condition: str
    value: str | None = None
    sources: tuple[tuple[str, str], ...] = ()
    is_rounded: bool = False

    @property
    def text(self) -> str:
        """The condition, and the value where that says more."""
        if self.value is None or self.condition.endswith(f" == {value_text(self.value)}"):
            return self.condition
        sources = " and ".join(f"{readable_name(name)} = {value}" for name, value in self.sources)
        value = "about " * self.is_rounded + self.value + f", from {sources}" * bool(sources)
        return f"{self.condition} (it is {value})"

    def to_json(self) -> dict[str, Any]:
        """The values stay texts, which lose no digit."""
        sources = {"from": dict(self.sources), "rounded": self.is_rounded} if self.sources else {}
        return {"name": self.name, "condition": self.condition, "value": self.value, **sources}


class Wording:
    """Words for the values of the concepts of one `rulebook`."""

    def __init__(self, rulebook: Rulebook) -> None:
        self.rulebook = rulebook
        self._known: dict[object, list[tuple[str, str]]] = {}
        self._members = {group.name: group.concepts for group in rulebook.groups}
        self._codes = {name: special_codes(name, rulebook.concepts) for name in rulebook.numbers}

    def facts(self, values: Mapping[str, bool], row: Row) -> list[Fact]:
        """One for each column that these `values` are about. They must be true of the `row`."""
        return [self._fact(name, condition, row) for name, condition in self._conditions(values)]

    def advice(self, values: Mapping[str, bool]) -> str:
        """The `values` that an input would need. None of them is met by leaving a number out."""
        text = some_of([condition for _, condition in self._conditions(values)], LONGEST_INPUT)
        derived = (
            d for name, d in self.rulebook.definitions.items() if name in map(column_of, values)
        )
        read = {column_of(name) for task in self.rulebook.tasks for name in task.concepts}
        if kept := [name for each in derived for name in each.columns if name in read]:
            names = some_of(map(readable_name, dict.fromkeys(kept)))
            text += f", while no other condition on {names} changes"
        return text

    def is_blank(self, name: str, row: Row) -> bool:
        """Whether the `row` has no value for the column or the derived number of this `name`."""
        number = self.rulebook.numbers.get(name)
        if number and number.definition:
            return any(self.is_blank(column, row) for column in number.definition.columns)
        return (number.missing if number else blank_of(name, self.rulebook.position)) in row.true

    def _conditions(self, values: Mapping[str, bool]) -> list[tuple[str, str]]:
        key = tuple(values.items())
        if (found := self._known.get(key)) is None:
            if len(self._known) >= _KEPT:
                self._known.clear()
            found = self._known[key] = list(self._find_conditions(values))
        return found

    def _find_conditions(self, values: Mapping[str, bool]) -> Iterator[tuple[str, str]]:
        rulebook, columns = self.rulebook, dict[str, list[str]]()
        for name in rulebook.in_order(values):
            columns.setdefault(subject_of(name, rulebook), []).append(name)
        for subject, names in columns.items():
            true, false = ([name for name in names if values[name] == v] for v in (True, False))
            clauses = clauses_of(Rule(1, tuple(true), tuple(false)), rulebook, present=True)
            yield subject, " and ".join(clause.text for clause in clauses)

    def _fact(self, name: str, condition: str, row: Row) -> Fact:
        number = self.rulebook.numbers.get(name)
        if self.is_blank(name, row):
            codes = (code for code, own in self._codes.get(name, {}).items() if own in row.true)
            code = next(map(decimal_text, codes), None)
            return Fact(
                name, f"{readable_name(name)} {f'== {code}' if code else 'is missing'}", code
            )
        if number is None:
            return Fact(name, condition, self._category(name, row))
        if number.definition is None:
            return Fact(name, condition, _cell(number, row))
        columns = {c: _cell(self.rulebook.numbers[c], row) for c in number.definition.columns}
        sources = tuple((column, text) for column, text in columns.items() if text is not None)
        if len(sources) < len(columns):
            return Fact(name, condition)
        exact = number.definition.at({c: Fraction(repr(row.cells[c])) for c in columns})
        if not isinstance(exact, Fraction):
            over_zero = {math.inf: "infinity", -math.inf: "-infinity"}.get(exact or 0)
            return Fact(name, condition, over_zero, sources)
        if (value := _rounded(number, exact, row)) is None:
            return Fact(name, condition)
        return Fact(name, condition, decimal_text(value), sources, Fraction(value) != exact)

    def _category(self, name: str, row: Row) -> str | None:
        if isinstance(unseen := row.cells.get(name), str):
            return " ".join(harmless(unseen).split())
        own = (concept for concept in self._members.get(name, ()) if concept in row.true)
        prefix = value_name(name, "")
        return next((c.removeprefix(prefix) for c in own if c.startswith(prefix)), None)


def _fits(number: Number, value: Decimal, row: Row) -> bool:
    return all(cut.reached(value) == (name in row.true) for name, cut in number.cuts.items())


def _cell(number: Number, row: Row) -> str | None:
    """None too where a float cannot hold the digits that decided."""
    given = row.cells.get(number.name)
    if not (isinstance(given, float) and math.isfinite(given)):
        return None
    if not _fits(number, value := Decimal(repr(given)), row):
        return None
    is_a_day = number.is_date and _FIRST_DAY <= given <= _LAST_DAY
    return Day(math.floor(given)).text() if is_a_day else decimal_text(value)


def _rounded(number: Number, exact: Fraction, row: Row) -> Decimal | None:
    whole = len(str(abs(int(exact))))
    for digits in _DIGITS:
        value = Context(max(digits, whole)).divide(exact.numerator, exact.denominator)
        if _fits(number, value, row):
            return value
    return None
