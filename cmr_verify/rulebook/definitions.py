"""Derived numbers: a linear expression of columns, or the ratio of two. All of it is exact."""

from __future__ import annotations

import math
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from decimal import Decimal
from fractions import Fraction

from cmr_verify.errors import RulebookError
from cmr_verify.rulebook.names import format_name, quoted

MOST_DIGITS = 30  # In the numerator or the denominator of a constant.

Values = Mapping[str, Fraction | None]  # By column. None is a blank.

_NAME = r'"(?:[^"\\]|\\.)*+"|[^\W\d]\w*+'
_SIZE = r"[0-9]{1,200}+(?:\.[0-9]{1,200}+|/[1-9][0-9]{0,200}+)?+"
_TERM = rf"(?:{_SIZE} \* )?(?:{_NAME})|{_SIZE}"
_SUM = rf"-?(?:{_TERM})(?: [-+] (?:{_TERM}))*+"
_DEFINITION = re.compile(rf"({_SUM})|(\({_SUM}\)|-?(?:{_TERM})) / (\({_SUM}\)|{_NAME})")
_SIGNED_TERM = re.compile(rf"(- ?)?(?:(?:({_SIZE}) \* )?({_NAME})|({_SIZE}))")


@dataclass(frozen=True)
class Linear:
    """A constant, plus a weight times each of some columns. Equal sums are equal objects."""

    weights: tuple[tuple[str, Fraction], ...] = ()
    constant: Fraction = Fraction(0)

    @staticmethod
    def of(terms: Iterable[tuple[str, Fraction]], constant: Fraction = Fraction(0)) -> Linear:
        """The sum of these terms, with the added ones before the subtracted ones."""
        total: dict[str, Fraction] = {}
        for column, weight in terms:
            total[column] = total.get(column, Fraction(0)) + weight
        kept = (term for term in total.items() if term[1])
        return Linear(tuple(sorted(kept, key=lambda term: (term[1] < 0, term[0]))), constant)

    def __add__(self, other: Linear) -> Linear:
        return Linear.of((*self.weights, *other.weights), self.constant + other.constant)

    def __sub__(self, other: Linear) -> Linear:
        return self + other * Fraction(-1)

    def __mul__(self, factor: Fraction) -> Linear:
        scaled = ((column, weight * factor) for column, weight in self.weights)
        return Linear.of(scaled, self.constant * factor)

    def __str__(self) -> str:
        terms = [(weight, _column_text(column)) for column, weight in self.weights]
        if self.constant or not terms:
            terms.insert(0 if terms and terms[0][0] < 0 else len(terms), (self.constant, ""))
        text = ""
        for weight, name in terms:
            sign = (" - " if weight < 0 else " + ") if text else "-" * (weight < 0)
            size = "" if name and abs(weight) == 1 else fraction_text(abs(weight))
            text += sign + " * ".join(filter(None, (size, name)))
        return text

    def at(self, values: Mapping[str, Fraction]) -> Fraction:
        """Its value, given that of each column."""
        return sum((weight * values[column] for column, weight in self.weights), self.constant)

    def renamed(self, names: Mapping[str, str]) -> Linear:
        """With other names for some columns."""
        terms = ((names.get(column, column), weight) for column, weight in self.weights)
        return Linear.of(terms, self.constant)

    @property
    def fractions(self) -> list[Fraction]:
        """Its weights, and then its constant."""
        return [*(weight for _, weight in self.weights), self.constant]


ONE = Linear((), Fraction(1))


@dataclass(frozen=True)
class Definition:
    """A `numerator` over a `denominator`, which is `ONE` or has a column.

    A model that computes a ratio gives no decision where it is 0 over 0. One that does not still
    decides there, so unless it `is_computed`, 0 over 0 may be any number.
    """

    numerator: Linear
    denominator: Linear = ONE
    is_computed: bool = True

    @staticmethod
    def parse(text: str) -> Definition:
        """Read what `str` gave."""
        match = _DEFINITION.fullmatch(text)
        found = None
        if match:
            denominator = _linear(match[3]) if match[3] else ONE
            found = Definition(_linear(match[1] or match[2]), denominator)
        if not (found and found.columns and (found.is_ratio or found.denominator == ONE)):
            hint = "write a sum such as a - 5 * b, or a ratio such as (a + b) / c, spaced like that"
            raise RulebookError(f"{text[:100]!r} defines no number", hint)
        return found

    def __str__(self) -> str:
        top, bottom = str(self.numerator), str(self.denominator)
        if not self.is_ratio:
            return top
        top = top if re.fullmatch(f"-?(?:{_TERM})", top) else f"({top})"
        return f"{top} / {bottom if re.fullmatch(_NAME, bottom) else f'({bottom})'}"

    @property
    def is_ratio(self) -> bool:
        return bool(self.denominator.weights)

    @property
    def columns(self) -> tuple[str, ...]:
        """Those that it reads."""
        terms = (*self.numerator.weights, *self.denominator.weights)
        return tuple(dict.fromkeys(column for column, _ in terms))

    def at(self, values: Values) -> Fraction | float | None:
        """Its value: None if a column is blank, infinite over 0, and NaN for 0 over 0."""
        known = {name: value for name in self.columns if (value := values[name]) is not None}
        if len(known) < len(self.columns):
            return None
        top, bottom = self.numerator.at(known), self.denominator.at(known)
        if bottom:
            return top / bottom
        return math.inf if top > 0 else -math.inf if top < 0 else math.nan

    def renamed(self, names: Mapping[str, str]) -> Definition:
        """With other names for some columns."""
        top, bottom = self.numerator.renamed(names), self.denominator.renamed(names)
        return replace(self, numerator=top, denominator=bottom)


def as_decimal(value: Fraction) -> Decimal | None:
    """The same number, if its decimal places end."""
    for places in range(value.denominator.bit_length()):
        if 10**places % value.denominator == 0:
            return Decimal(f"{value.numerator * 10**places // value.denominator}e-{places}")
    return None


def fraction_text(value: Fraction) -> str:
    """`0.35`, or `1/3` where the decimal places would not end."""
    decimal = as_decimal(value)
    return str(value) if decimal is None else format(decimal, "f")


def values_json(values: Values) -> dict[str, str | None]:
    """As texts, which lose no digit."""
    return {name: None if each is None else fraction_text(each) for name, each in values.items()}


def values_from_json(stored: Mapping[str, str | None]) -> Values:
    """Read what `values_json` gave. Raises `ValueError` or `TypeError` if it is damaged."""
    values: dict[str, Fraction | None] = {}
    for name, text in dict(stored).items():
        if text is not None and not re.fullmatch(r"-?[0-9]+(\.[0-9]+|/[1-9][0-9]*)?", text):
            raise ValueError(f"{text!r} is no value")
        values[name] = None if text is None else Fraction(text)
    return values


def _column_text(name: str) -> str:
    text = format_name(name)
    return text if re.fullmatch(_NAME, text) else quoted(name)


def _linear(text: str) -> Linear:
    terms, constant = [], Fraction(0)
    for minus, weight, name, alone in _SIGNED_TERM.findall(text):
        size = Fraction(weight or alone or 1) * (-1 if minus else 1)
        if name:
            terms.append((re.sub(r"\\(.)", r"\1", name[1:-1]) if name[0] == '"' else name, size))
        else:
            constant += size
    return Linear.of(terms, constant)
