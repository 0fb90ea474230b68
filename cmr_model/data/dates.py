"""Dates and durations, as numbers of days.

A date counts from 1 January 1970. It is the calendar day that is written: a time of day is dropped.
"""

import re
from datetime import date
from functools import lru_cache
from itertools import product
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from cmr_model.core import flags
from cmr_model.data.cells import Cells, Floats, Numbers, Texts, factorized
from cmr_model.data.spellings import DAYS
from cmr_model.data.table import Table
from cmr_verify import InputError
from cmr_verify.toolkit import Day

_ANY = ""  # in place of an order, for a date that can be read in only one way
_NAMES = "january february march april may june july august september october november december"
_MONTHS = {
    spelt: number for number, name in enumerate(_NAMES.split(), 1) for spelt in (name, name[:3])
} | {"sept": 9}
_MONTH = rf"(?P<m>{'|'.join(_MONTHS)})\.?"
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
_DAY, _YEAR = r"(?P<d>\d\d?)(?:st|nd|rd|th|\.)?", r"(?P<y>\d{4}|\d\d)"
_FORMS = [
    (order, re.compile(pattern, re.IGNORECASE | re.ASCII))
    for order, pattern in (
        (_ANY, r"(?P<y>\d{4})([-/.])(?P<m>\d\d?)\2(?P<d>\d\d?)"),
        (_ANY, r"(?P<d>\d\d?)\. ?(?P<m>\d\d?)\. ?(?P<y>\d{4})"),
        (_ANY, r"(?P<d>\d\d)\.(?P<m>\d\d)\.(?P<y>\d\d)"),
        (_ANY, rf"{_WEEKDAY}{_DAY}[-/ ]?{_MONTH},?[-/ ]?{_YEAR}"),
        (_ANY, rf"{_WEEKDAY}{_MONTH}[-/ ]{_DAY},?[-/ ]{_YEAR}"),
        (_ANY, rf"{_MONTH}[-/ ]{_YEAR}"),  # A month or a quarter stands for its first day.
        (_ANY, r"(?P<y>\d{4})[-/](?P<m>\d\d)"),
        (_ANY, r"(?P<m>\d\d?)/(?P<y>\d{4})"),
        (_ANY, r"(?P<y>\d{4})[- ]?Q(?P<q>\d)"),
        ("dmy", rf"(?P<d>\d\d?)([-/])(?P<m>\d\d?)\2{_YEAR}"),
        ("mdy", rf"(?P<m>\d\d?)([-/])(?P<d>\d\d?)\2{_YEAR}"),
        ("ymd", r"(?P<y>\d\d)([-/])(?P<m>\d\d)\2(?P<d>\d\d)"),
    )
]
_DOTTED = re.compile(r"\d\d?\.\d\d?\.\d+")
_COMPACT = re.compile(r"(?P<y>(?:19|20)\d\d)(?P<m>\d\d)(?P<d>\d\d)(?:\.0)?", re.ASCII)
_TIME = (
    r"(?:T|,? +)(?P<h>\d\d?):(?P<m>\d\d)(?::(?P<s>\d\d(?:\.\d+)?))?(?: ?(?P<half>[AaPp])[Mm])?"
    r"(?: ?(?:Z|UTC|GMT|(?P<zone_h>[-+]\d\d):?(?P<zone_m>\d\d)?))?$"
)
_CLOCK = r"\d+:\d\d:\d\d(\.\d+)?"
_DURATION = re.compile(
    rf"-?\d+ days?(,? \+?{_CLOCK})?|{_CLOCK}|P(?=.*\d)(\d+D)?(T(\d+H)?(\d+M)?(\d+(\.\d+)?S)?)?",
    re.ASCII,
)


def is_date(text: str) -> bool:
    """Whether it is written like a date, with or without a time, whatever its digits are."""
    day = re.sub(_TIME, "", text)
    return any(form.fullmatch(day) for _, form in _FORMS)


def is_duration(text: str) -> bool:
    """Whether it is written as pandas, a spreadsheet or ISO 8601 writes a length of time."""
    return bool(_DURATION.fullmatch(text))


def share_of_dates(cells: Cells) -> float:
    """The share of the values that are days of the calendar, also as numbers like 20240131."""
    codes, days = _days_written(cells.texts)
    valid = np.array([bool(day_readings(day, 1950)) for day in days], bool)
    return cells.share(valid[codes])


@lru_cache(1 << 16)
def day_readings(text: str, first_year: int | None) -> dict[str, int]:
    """The day that a text spells, under each order for which it is one."""
    found = {}
    for order, form in (*_FORMS, (_ANY, _COMPACT)):
        if (match := form.fullmatch(text)) and (day := _day(match.groupdict(), first_year)):
            found[order] = int(Day.of(day))
    return found


def _day(parts: dict[str, str], first_year: int | None) -> date | None:
    year = int(parts["y"])
    if len(parts["y"]) == 2:
        if first_year is None:
            return None
        year = first_year + (year - first_year) % 100
    month = 3 * int(parts["q"]) - 2 if "q" in parts else _MONTHS.get(parts["m"].lower())
    try:
        return date(year, int(parts["m"]) if month is None else month, int(parts.get("d", 1)))
    except ValueError:
        return None


def read_dates(table: Table, name: str, remembered: str) -> tuple[Floats, str]:
    """The day of each text of a column, and the order of day and month if it needs one.

    That order is the user's, or else the only one that fits the column, or else the `remembered`.
    """
    cells, first_year = table.values(name), table.layout.first_year
    codes, written = _days_written(cells.texts)
    if "mdy" in (table.layout.date_order, remembered) and any(map(_DOTTED.fullmatch, written)):
        # Points mostly go with the day first, so they may not lean on training's month first.
        written = [text.replace(".", "/") if _DOTTED.fullmatch(text) else text for text in written]
        remembered = _ANY
    used = np.bincount(codes, cells.counts, len(written)) > 0
    ways = [day_readings(text, first_year) for text in written]
    open_ways = [each for each, is_used in zip(ways, used, strict=True) if is_used and each]
    order = _order(table, name, [each for each in open_ways if _ANY not in each], remembered)
    days = np.array([_under(order, each) for each in ways], float)
    if (bad := used & np.isnan(days)).any():
        first = int(bad.argmax())
        raise table.fault(
            name, cells.spread(bad[codes], False), *_no_date(written[first], ways[first], order)
        )
    return days[codes], order


def _order(table: Table, name: str, ways: list[dict[str, int]], remembered: str) -> str:
    if not ways:
        return remembered
    if known := table.layout.date_order or table.clues.orders.get(name):
        if known != table.layout.date_order and _fitting(ways) and known not in _fitting(ways):
            fact = f'{table.name}, column "{name}": its first dates were read as {known}'
            raise InputError(f"{fact}, and later ones are not so", f"pass {flags.date_order}")
        return known
    fitting, order = _fitting(ways), remembered
    against = sum(remembered not in each for each in ways)
    if len(fitting) == 1 and (not remembered or against > len(ways) / 4):  # A slip is not enough.
        order = fitting[0]
    elif against:  # Then only the dates that have one reading can be trusted.
        order = _ANY
    if order:
        table.clues.orders[name] = order
    if order and order != remembered:
        table.clues.turned.setdefault(order, name)
    elif order and fitting[1:]:
        table.clues.leaning.setdefault(order, name)
    _require_one_order(table)
    return order


def _require_one_order(table: Table) -> None:
    """Training settles nothing for a file that shows another order in another column."""
    for (order, name), (other, witness) in product(
        table.clues.leaning.items(), table.clues.turned.items()
    ):
        if order != other:
            raise InputError(
                f'{table.name}, column "{name}": its dates were {order} in training, but in this '
                f'file those of column "{witness}" are {other}',
                f"pass {flags.date_order}",
            )


def _fitting(ways: list[dict[str, int]]) -> list[str]:
    """The orders under which each of the dates is one."""
    return [order for order in ways[0] if all(order in each for each in ways)]


def _under(order: str, ways: dict[str, int]) -> float:
    if not order and len(set(ways.values())) == 1:  # such as 05/05/2024, or 31/01/2024
        return next(iter(ways.values()))
    return ways.get(_ANY, ways.get(order, np.nan))


def _no_date(text: str, ways: dict[str, int], order: str) -> tuple[str, str]:
    """The cause and the hint."""
    orders = (
        f"pass {flags.date_order('dmy')} if the day comes first, or {flags.date_order('mdy')} if "
        "the month does"
    )
    if ways and order:
        return f'"{{}}" is no date in the order {order}', orders
    if ways:
        return '"{}" is a date, and the column leaves open which part is the month', orders
    if day_readings(text, 1950):
        hint = (
            f"pass the earliest year that is meant, as in {flags.first_year(1930)}, or write four "
            "digits"
        )
        return '"{}" does not say which century it is in', hint
    hint = f"write it as 2024-01-31, or pass {flags.missing} with it if it stands for no value"
    return '"{}" is no date, and this column is one of dates', hint


def _days_written(texts: Texts) -> tuple[Any, list[str]]:
    """The different texts without their times, and the position of each text among those."""
    if isinstance(texts, Numbers):
        return np.arange(len(texts)), texts.at(range(len(texts)))
    has_times = any(":" in shape for shape in texts.shapes())
    codes, days = factorized(
        pc.replace_substring_regex(texts.array, _TIME, "") if has_times else texts.array
    )
    return codes, days.to_pylist()


def times_of_day(cells: Cells) -> Floats:
    """For each row of dates, how long after midnight UTC its time is, in days."""
    if isinstance(cells.texts, Numbers):
        return np.zeros(len(cells.codes))
    times = pa.Table.from_struct_array(pc.extract_regex(cells.texts.array, _TIME)).to_pandas()
    numbers = times.drop(columns="half").apply(pd.to_numeric, errors="coerce").fillna(0)
    half = times["half"].fillna("").str.lower()
    hours = numbers["h"].where(half == "", numbers["h"] % 12 + 12 * (half == "p"))
    zone = numbers["zone_h"] + np.copysign(numbers["zone_m"] / 60, numbers["zone_h"])
    days = (hours - zone + numbers["m"] / 60 + numbers["s"] / 3600) / 24
    return cells.spread(days.to_numpy(float), 0)


def as_days(texts: Texts) -> Floats:
    """The length of each text that is a duration, or NaN."""
    if isinstance(texts, Numbers):
        return texts.numbers(".") if texts.unit == DAYS else np.full(len(texts), np.nan)
    days, fitting = np.full(len(texts), np.nan), np.flatnonzero(texts.shaped(is_duration))
    lengths = pd.to_timedelta(texts.at(fitting), errors="coerce")
    days[fitting] = lengths / pd.Timedelta(days=1)
    return days
