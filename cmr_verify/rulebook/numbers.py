"""What the names `age>=25`, `age>25`, `age=missing` and `job=paid` mean. They are read only here.

A number is an ordered group whose concepts are all its own rising thresholds. Constants are
decimals, and are compared exactly. A date, as in `opened>=2024-01-31`, is a number of days.
"""

from __future__ import annotations

import re
from collections.abc import Container, Iterable, Mapping
from datetime import date
from decimal import Decimal
from itertools import islice, pairwise
from typing import TYPE_CHECKING, NamedTuple

from cmr_verify.errors import InputError
from cmr_verify.rulebook.definitions import Definition

if TYPE_CHECKING:
    from cmr_verify.rulebook.model import Group

DECIMAL = r"[0-9]+(?:\.[0-9]+)?(?:[eE][-+]?[0-9]{1,4})?"
DATE = r"[0-9]{4}-[0-9]{2}-[0-9]{2}"
UNUSUAL_BLANK = "(missing)"  # The value of a blank, for trees with a category called "missing".
_THRESHOLD = re.compile(rf"(.+?)(>=?)({DATE}|[-+]?{DECIMAL})")
_CODE = re.compile(rf"(.+)=(-?{DECIMAL})")
_EPOCH = date(1970, 1, 1).toordinal()
_PLAIN_DIGITS = 20  # Beyond this many places from the point, a constant gets an exponent.
_NAME_DIGITS = 400  # In a name, every float is written out: stored models are spelt that way.


class Day(Decimal):
    """A whole number of days since 1 January 1970, which prints as a date."""

    @classmethod
    def of(cls, day: date) -> Day:
        """That of a day of the calendar."""
        return cls(day.toordinal() - _EPOCH)

    def text(self) -> str:
        """Such as `2024-01-31`."""
        if not 1 <= (ordinal := int(self) + _EPOCH) <= date.max.toordinal():
            raise InputError(f"{int(self)} days from 1970 are beyond the calendar")
        return date.fromordinal(ordinal).isoformat()


def read_constant(text: str) -> Decimal:
    """A decimal, or a date such as `2024-01-31`."""
    if not re.fullmatch(DATE, text):
        return Decimal(text)
    try:
        return Day.of(date.fromisoformat(text))
    except ValueError:
        raise InputError(f"there is no date {text}", "write the year, month and day") from None


class Cut(NamedTuple):
    """`>= value`, or `> value` if strict. Cuts sort from the easiest to reach to the hardest."""

    value: Decimal
    strict: bool = False

    def reached(self, number: Decimal | float) -> bool:
        """Whether `number` passes the cut, compared exactly.

        A float stands for the shortest decimal that gives it, which is how it was written.
        """
        exact = number if isinstance(number, Decimal) else Decimal(str(number))
        return exact > self.value if self.strict else exact >= self.value

    def as_float(self) -> tuple[float, bool]:
        """The same test in float64: a threshold, and whether a number must be above it."""
        nearest = float(self.value)
        return nearest, not self.reached(nearest)

    def name(self, number: str, *, short: bool = False) -> str:
        """The name of this threshold of the number called `number`, such as `age>=25`.

        `short` allows `x>=1e+21`, for a threshold that a property adds and no model has.
        """
        digits = decimal_text(self.value, _PLAIN_DIGITS if short else _NAME_DIGITS)
        return f"{number}{'>' if self.strict else '>='}{digits}"


class Number(NamedTuple):
    """The cut of each threshold, rising, and the concept that says that the number is absent.

    A derived number has a `definition`. It reaches no cut where one of its columns is blank.
    """

    name: str
    cuts: Mapping[str, Cut]
    missing: str | None
    definition: Definition | None = None

    @property
    def is_date(self) -> bool:
        """Whether its thresholds are dates."""
        return any(isinstance(cut.value, Day) for cut in islice(self.cuts.values(), 1))

    @property
    def members(self) -> list[str]:
        """Its thresholds, and the concept that says that it is absent."""
        return [*self.cuts, *filter(None, [self.missing])]


def decimal_text(value: Decimal, places: int = _PLAIN_DIGITS) -> str:
    """`value` with every digit that it has, and an exponent only beyond so many `places`."""
    if isinstance(value, Day):
        return value.text()
    plain = abs(value.adjusted()) < places
    digits, mark, exponent = format(value, "f" if plain else "e").partition("e")
    digits = digits.rstrip("0").rstrip(".") if "." in digits else digits
    return digits + mark + exponent if value else "0"


def value_name(name: str, value: str) -> str:
    """The concept or task that says that something has this value."""
    return f"{name}={value}"


def missing_name(number: str) -> str:
    """The usual name of the concept that says that a number is absent."""
    return value_name(number, "missing")


def blank_of(column: str, concepts: Container[str]) -> str:
    """The name that the concept of a blank `column` has among these `concepts`, or would have."""
    unusual = value_name(column, UNUSUAL_BLANK)
    return unusual if unusual in concepts else missing_name(column)


def column_of(name: str) -> str | None:
    """What a name such as `age>=25`, `age=missing` or `job=paid` is about."""
    if read := read_threshold(name):
        return read[0]
    if name.endswith(ending := missing_name("")):
        return name.removesuffix(ending)
    return name.partition("=")[0] if "=" in name else None


def words_in(name: str) -> set[str]:
    """A name, and any column and value that it is made of."""
    return {name, column_of(name) or name, name.partition("=")[2] or name}


def read_threshold(name: str) -> tuple[str, Cut] | None:
    """The number and the cut that a name such as `age>=25` gives."""
    match = _THRESHOLD.fullmatch(name)
    try:
        return (match[1], Cut(read_constant(match[3]), match[2] == ">")) if match else None
    except InputError:
        return None


def special_codes(number: str, concepts: Iterable[str]) -> dict[Decimal, str]:
    """The concepts such as `score=-9`, by their values. Each says why the `number` is absent."""
    matches = (_CODE.fullmatch(name) for name in concepts if name.startswith(number))
    return {Decimal(each[2]): each[0] for each in matches if each and each[1] == number}


def as_number(
    group: Group, concepts: Container[str], definition: Definition | None = None
) -> Number | None:
    """The number that a group is, if it is one, in a rulebook with these concepts."""
    cuts = {}
    for concept in group.concepts:
        read = read_threshold(concept)
        if read is None or read[0] != group.name:
            return None
        cuts[concept] = read[1]
    if group.kind != "ordered" or any(low >= high for low, high in pairwise(cuts.values())):
        return None
    usual = missing_name(group.name)
    missing = group.missing or (usual if usual in concepts else None)
    return Number(group.name, cuts, missing, definition)
