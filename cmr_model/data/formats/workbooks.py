"""A sheet of an Excel workbook. A cell means what it shows: 8.9%, 00123 or a date."""

import re
import warnings
import zipfile
from collections.abc import Iterator
from dataclasses import replace
from datetime import datetime, time, timedelta
from decimal import Decimal
from itertools import islice
from typing import Any

import pandas as pd

from cmr_model.core import flags
from cmr_model.data.formats import streams
from cmr_model.data.formats.grids import Grid, tables_of
from cmr_model.data.formats.headers import SAMPLE, Row, find_header
from cmr_model.data.spellings import UNIT
from cmr_model.data.table import Table
from cmr_verify import InputError
from cmr_verify.toolkit import did_you_mean, some_of

_LINES_OF_NOTES = 20
_LITERAL = re.compile(r'"[^"]*"|\\.|[_*].')  # in a number format
_CURRENCY = re.compile(r"\[\$([^-\]]+)")  # as in [$CHF-807]; but [$-409] is a language
_MERGED = re.compile(rb'<(?:\w+:)?mergeCell [^>]*?ref="([A-Z]+[0-9]+:[A-Z]+[0-9]+)"')

Block = tuple[int, int, int, int]  # left, top, right and bottom, from 1


def read_workbook(
    file: streams.File, empty: Table, cells: int | None, lenient: bool
) -> Iterator[Table]:
    """See `read_parts`. A sheet has at most a million rows, and is held whole."""
    name, layout = empty.name, empty.layout
    layout.require_only(name, flags.sheet, flags.header_row, flags.columns)
    try:
        with streams.seekable(file, name) as opened, warnings.catch_warnings():
            warnings.simplefilter("ignore")  # They are about styles that would not be saved again.
            unpacked = sum(each.file_size for each in zipfile.ZipFile(opened).infolist())
            if unpacked > streams.LIMIT_MB << 20:
                raise streams.too_large(name)
            rows, fractions, merged = _rows(opened, name, layout.sheet)
    except InputError:
        raise
    except Exception as error:  # A damaged workbook fails in its archive, its XML or its values.
        fact = f"cannot read {name} as a workbook: {getattr(error, 'strerror', '') or error}"
        raise InputError(fact, "save it as .xlsx, with no password, or as CSV") from None
    top, skipped = layout.header_row or 1, set(layout.skip_rows)
    width = max((len(texts) for _, texts in rows), default=0)
    rows = [
        (n, row + [""] * (width - len(row))) for n, row in rows if n >= top and n not in skipped
    ]
    # As in a delimited file, an empty line is no row, unless there is only one column.
    filled = [row for row in rows if any(row[1])]
    header = find_header(name, filled[: SAMPLE + 1], layout)
    rows = filled if header.names[1:] else [row for row in rows if row[0] <= filled[-1][0]]
    _spread(dict(rows), [block for block in merged if block[1] > header.row])
    grid = Grid.of((row for row in rows if row[0] > header.row), header, lenient)
    return tables_of([grid], header, replace(empty, has_header=True), cells, fractions)


def _spread(rows: dict[int, list[str]], merged: list[Block]) -> None:
    """Merged cells all show what the first of them holds, and the others are stored as empty."""
    last = max(rows)
    for left, top, right, bottom in merged:
        text = "".join(rows.get(top, [])[left - 1 : left])
        for row in (rows[n] for n in range(top, min(bottom, last) + 1) if n in rows):
            row[left - 1 : right] = [text] * len(row[left - 1 : right])


def _rows(file: Any, name: str, sheet: str | None) -> tuple[list[Row], set[int], list[Block]]:
    """Every row, the positions of the columns that hold a fraction, and the merged cells."""
    from openpyxl.utils import range_boundaries

    rows, fractions, formulas = list[Row](), set[int](), list[tuple[int, int]]()

    def text_of(cell: Any, at: int) -> str:
        if isinstance(cell.value, float) and cell.value % 1:
            fractions.add(at)
        return _text(cell)

    for number, cells in enumerate((found := _sheet(file, name, sheet, results=False)).rows, 1):
        formulas += [(number, at) for at, cell in enumerate(cells) if cell.data_type == "f"]
        texts = [text_of(cell, at) for at, cell in enumerate(cells)]
        while texts and not texts[-1]:
            texts.pop()
        rows.append((number, texts))
    results = list(_sheet(file, name, sheet, results=True).rows) if formulas else []
    for number, at in formulas:
        cell = results[number - 1][at]
        if cell.value is None and cell.data_type == "n":  # An empty text has another type.
            fact = f"{name}, row {number}, column {at + 1}: the formula has no stored result"
            raise InputError(fact, "open the workbook in a spreadsheet program, and save it")
        rows[number - 1][1][at] = text_of(cell, at)
    with found._get_source() as source:  # A sheet that is read row by row does not list them.
        merged: list[Any] = [
            range_boundaries(ref.decode()) for ref in _MERGED.findall(source.read())
        ]
    return rows, fractions, merged


def _sheet(file: Any, name: str, title: str | None, results: bool) -> Any:
    """The sheet with this title, or else the only one that shows a table."""
    from openpyxl import load_workbook  # It is slow to import.

    book = load_workbook(file, read_only=True, data_only=results, keep_links=False)
    sheets: dict[str, Any] = {sheet.title: sheet for sheet in book.worksheets}
    for sheet in sheets.values():
        sheet.reset_dimensions()  # Some programs store too small a size.
    if title is None:
        shown = {each: sheets[each] for each in sheets if sheets[each].sheet_state == "visible"}
        title = _only_table(shown or sheets, name)
    if title not in sheets:
        hint = did_you_mean(title, sheets) or f"its sheets are {some_of(sheets)}"
        raise InputError(f'{name} has no sheet "{title}"', hint)
    return sheets[title]


def _only_table(sheets: dict[str, Any], name: str) -> str:
    """A sheet of notes has just a few lines, of one cell each."""
    widths = {
        title: [sum(each is not None for each in row) for row in islice(sheet.values, SAMPLE)]
        for title, sheet in sheets.items()
    }
    filled = {title: list(filter(None, own)) for title, own in widths.items() if any(own)}
    tables = [
        title
        for title, own in filled.items()
        if sum(width > 1 for width in own) > 1 or len(own) > _LINES_OF_NOTES
    ]
    if (found := tables or list(filled))[1:]:
        raise InputError(f"{name} has the sheets {some_of(found)}", f"name one with {flags.sheet}")
    return next(iter(found or sheets))


def _text(cell: Any) -> str:
    value = cell.value
    if isinstance(value, datetime) and value.time() == time():
        return value.date().isoformat()
    if isinstance(value, timedelta):
        return str(pd.Timedelta(value))
    if isinstance(value, bool) or not isinstance(value, int | float):
        return "" if value is None else str(value)
    digits, style = f"{value:.15g}" if value % 1 else str(int(value)), cell.number_format or ""
    if "%" in _LITERAL.sub("", style):
        return f"{Decimal(digits).scaleb(2):f}%"
    if set(style) == {"0"} and digits.isdecimal():
        return digits.zfill(len(style))
    sign = _CURRENCY.search(style) or re.search(UNIT, re.sub(r'\[.*?\]|["\\]', "", style))
    return f"{digits} {sign[1].strip('. ')}" if sign else digits
