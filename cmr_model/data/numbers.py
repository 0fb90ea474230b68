"""A column as numbers: plain ones, money, percentages, durations or dates."""

from dataclasses import replace
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import pyarrow.compute as pc

from cmr_model.core import flags
from cmr_model.data.cells import MARKS, Cells, Floats, Mask, Numbers, Texts
from cmr_model.data.dates import as_days, is_date, is_duration, read_dates, times_of_day
from cmr_model.data.marks import OTHER, decimal_mark
from cmr_model.data.quantities import Quantities
from cmr_model.data.spellings import (
    DATE,
    DAYS,
    IN_BRACKETS,
    PERCENT,
    UNIT,
    bare,
    missing_codes,
    unit_of,
)
from cmr_model.data.table import Table

_unit_of = lru_cache(1 << 12)(unit_of)


class Notation(NamedTuple):
    """How a column's numbers were written in training: their decimal mark, unit and date order."""

    mark: str = ""
    unit: str = ""
    order: str = ""


def usual_unit(cells: Cells) -> str:
    """The unit of a column that is being trained on: that of most of the cells which have one."""
    texts = cells.texts
    if isinstance(texts, Numbers):
        return texts.unit
    for unit, test in ((DATE, is_date), (DAYS, is_duration)):
        if cells.share(texts.shaped(test)) > 0.5:
            return unit
    units = {unit: cells.share(having) for unit, having in _units(texts).items() if unit}
    return max(units, key=units.__getitem__) if any(units.values()) else ""


def read_numbers(table: Table, name: str, written: Notation | None = None) -> Quantities:
    """A column in which every value is a number, `written` as in training or else as is usual."""
    cells = table.values(name)
    mark, unit, order = written or Notation(unit=usual_unit(cells))
    if unit == DATE:
        days, order = read_dates(table, name, order)
        return _of_days(name, cells, days, unit, order)
    if unit == DAYS:
        days = as_days(cells.texts)
        if (bad := cells.spread(np.isnan(days), False)).any():
            cause = '"{}" is no duration, and this column is one of durations'
            raise table.fault(name, bad, cause, 'write it as "3 days" or "12:30:00"')
        return _of_days(name, cells, days, unit)
    _require_unit(table, name, unit)
    return _plain_numbers(table, name, _without_units(cells), mark, unit)


def _of_days(name: str, cells: Cells, days: Floats, unit: str, order: str = "") -> Quantities:
    numbers = Numbers(days)
    return Quantities(name, Cells(cells.codes, numbers), numbers.numbers("."), "", "", unit, order)


def _units(texts: Texts) -> dict[str, Mask]:
    """The numbers that have each unit. Those with none are under the empty one."""
    if isinstance(texts, Numbers):
        return {texts.unit: texts.marks > 0}
    units = dict.fromkeys(map(_unit_of, texts.shapes()))
    return {
        unit: texts.shaped(lambda shape, unit=unit: _unit_of(shape) == unit)  # type: ignore[misc]
        for unit in units
        if unit is not None
    }


def _require_unit(table: Table, name: str, unit: str) -> None:
    """An amount may do without its currency. But 0.5 may be 50% or half of one."""
    cells = table.values(name)
    for found, having in _units(cells.texts).items():
        if found == unit or (not found and unit != PERCENT):
            continue
        rows = cells.spread(having & (cells.texts.numbers(".") != 0), False)
        if not rows.any():
            continue
        if not found:
            cause = '"{}" has no percent sign, and this column is one of percentages'
            raise table.fault(name, rows, cause, 'write each with its sign, as "8.9%"')
        is_currency = not unit and found not in (PERCENT, DAYS)
        known = table.clues.units.setdefault(name, found) if is_currency else unit
        if found != known:
            own = f"is in {known}" if known else "had plain numbers in training"
            cause = f'"{{}}" is in {found}, and this column {own}'
            raise table.fault(name, rows, cause, "write the whole column in that way")


def _without_units(cells: Cells) -> Cells:
    """The same rows, with texts that are `bare`."""
    texts = cells.texts
    dressed = texts.shaped(lambda shape: _unit_of(shape) is not None and bare(shape) != shape)
    if not dressed.any():
        return cells
    stripped = pc.replace_substring_regex(texts.array, UNIT, "")
    signed = pc.replace_substring_regex(stripped, IN_BRACKETS, r"-\1")
    return replace(cells, texts=Texts(pc.if_else(dressed, signed, texts.array), texts.decimal))


def _plain_numbers(table: Table, name: str, cells: Cells, remembered: str, unit: str) -> Quantities:
    texts, assumed, met = cells.texts, "", unit or table.clues.units.get(name, "")
    if known := texts.decimal or table.layout.decimal:
        numbers = texts.numbers(known)
        mark = known if (texts.marks != sum(MARKS.values()))[cells.counts > 0].any() else ""
    else:
        mark, assumed = decimal_mark(table, name, cells, remembered, met)
        numbers = texts.numbers(mark or ".")
        other = OTHER[mark or "."]
        if (others := texts.marks == MARKS[other]).any():
            numbers = np.where(others, texts.numbers(other), numbers)
    if (bad := cells.spread(np.isnan(numbers), False)).any():
        marked = f" with {flags.decimal(known)}" if known and not texts.decimal else ""
        raise table.fault(
            name,
            bad,
            f'"{{}}" is not a finite number{marked}, and this column is one of numbers',
            lambda cell, row: (
                f"correct it, or pass {flags.missing(cell)} if it stands for no value, "
                f"{flags.skip_row(row)} if the row is not data, or in training "
                f"{flags.categorical(name)} or "
                f"{flags.ignore(name)}"
            ),
        )
    codes = missing_codes(table.missing)
    if codes and (bad := cells.spread(np.isin(numbers, codes), False)).any():
        cause = '"{}" equals a number that stands for no value'
        raise table.fault(name, bad, cause, lambda cell, _: f"pass {flags.missing(cell)} too")
    return Quantities(name, cells, numbers, mark, assumed, unit)


def read_times(table: Table, name: str) -> Floats:
    """When each row was, by a column of numbers, or of dates with any times of day."""
    found, cells = read_numbers(table, name), table.values(name)
    if not cells.present.all():
        row = table.rows[cells.present.argmin()]
        hint = f"fill it in, or pass {flags.skip_row(row)} to leave the row out"
        cause = f"{flags.time} needs a value in every row"
        raise table.fault(name, ~cells.present, cause, hint)
    return found.values + times_of_day(cells) if found.unit == DATE else found.values
