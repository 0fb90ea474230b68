"""A delimited text file, as people save it, to a table of clean cells.

Rows are numbered as a spreadsheet shows them, from 1 at the top of the file. Whatever could be
read in two ways is refused, with the place, the cause and the option that settles it.
"""

import csv
import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from io import StringIO
from itertools import islice
from pathlib import Path
from unicodedata import normalize

import numpy as np
import pandas as pd
from clevercsv import Detector

from cmr_model.tables.values import MISSING, identity, readings
from cmr_verify import InputError
from cmr_verify.toolkit import PathLike, did_you_mean, read_bytes, some_of

_Rows = dict[int, list[str]]


@dataclass(frozen=True)
class Layout:
    """How one file was saved. What is left at None is worked out from the file."""

    delimiter: str | None = None
    decimal: str | None = None
    encoding: str = "utf-8"
    header_row: int | None = None
    skip_rows: tuple[int, ...] = ()
    missing: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        if self.delimiter in ("tab", r"\t"):
            object.__setattr__(self, "delimiter", "\t")
        if self.delimiter is not None and (len(self.delimiter) != 1 or self.delimiter in '"\r\n'):
            raise InputError(f"--delimiter must be one character or tab, not {self.delimiter!r}")
        if self.decimal not in (None, ".", ","):
            raise InputError(f"--decimal must be . or , and not {self.decimal!r}")


@dataclass(frozen=True, eq=False)
class Table:
    """Cells as stripped text, indexed by row number. Those in `missing` hold no value."""

    path: Path
    frame: pd.DataFrame
    layout: Layout
    missing: tuple[str, ...]
    _numbers: dict[str, "pd.Series[float]"] = field(default_factory=dict, init=False)
    _marks: dict[str, tuple[str, str]] = field(default_factory=dict, init=False)

    def __len__(self) -> int:
        return len(self.frame)

    def find(self, name: str) -> str | None:
        """The header's spelling of a column's name, but for letter case, spaces, `_` and `-`."""
        if (name := column_name(name)) in self.frame:
            return name
        alike = self.alike(name)
        return alike[0] if len(alike) == 1 else None

    def alike(self, name: str) -> list[str]:
        """Every header that could be a spelling of this name."""
        return [known for known in self.frame.columns if _folded(known) == _folded(name)]

    def require(self, name: str) -> str:
        """As `find`, for a column that must be there."""
        if (found := self.find(name)) is None:
            names = list(self.frame.columns)
            raise InputError(
                f'{self.path} has no column "{name}"',
                did_you_mean(name, names)
                or f"its header reads {some_of(names)}; if that is not how the columns are named, "
                "add a header, or pass --header-row or --delimiter",
            )
        return found

    def cells(self, name: str) -> "pd.Series[str]":
        """The cells of a column that hold a value."""
        cells = self.frame[self.require(name)]
        absent = {"", *self.missing}
        if codes := {identity(marker) for marker in absent if readings(marker)}:  # -1 is -1.0 too
            absent |= {
                cell for cell in cells.unique() if readings(cell) and identity(cell) in codes
            }
        return cells[~cells.isin(absent)]

    def numbers(self, name: str) -> "pd.Series[float]":
        """The values of a column in which every value is a number."""
        if name not in self._numbers:
            cells = self.cells(name)
            codes, distinct = pd.factorize(cells)
            numbers = np.array(self._read_numbers(name, distinct.tolist()))
            self._numbers[name] = pd.Series(numbers[codes], cells.index, float)
        return self._numbers[name]

    def fault(self, row: int, name: str, cause: str, hint: str | None = None) -> InputError:
        """An error about one cell."""
        return InputError(f'{self.path}, row {row}, column "{name}": {cause}', hint)

    def first_row(self, name: str, cell: str) -> int:
        """Where a value first stands in a column."""
        return int(self.frame.index[self.frame[self.require(name)] == cell][0])

    def _read_numbers(self, name: str, cells: list[str]) -> list[float]:
        """A cell with two readings takes the decimal mark that the rest of its own column shows.

        Between commas, a point is taken for the mark too, unless some number that is read has a
        decimal comma. So another column can get a cell refused, and never changes its value.
        """
        found = {cell: self._readings(name, cell) for cell in cells}
        shown = {mark: cell for cell, ways in found.items() if len(ways) == 1 for mark in ways}
        if "," in shown and self.layout.decimal is None:
            self._marks.setdefault(",", (name, shown[","]))
        absent = {number for marker in self.missing for number in readings(marker).values()}
        numbers = []
        for cell, ways in found.items():
            marks = set(ways)
            if len(set(ways.values())) > 1:
                marks = set(shown)
                if self.layout.delimiter == "," and "." in cell and "." not in marks:
                    marks.add(".")
                    self._marks.setdefault(".", (name, cell))
                if len(marks) != 1:
                    raise self._two_readings(name, cell)
            numbers.append(ways[marks.pop()])
            if numbers[-1] in absent:
                cause = f'"{cell}" equals a number that stands for no value'
                hint = f'pass --missing "{cell}" too'
                raise self.fault(self.first_row(name, cell), name, cause, hint)
        if len(self._marks) > 1:
            raise self._two_readings(*self._marks["."])
        return numbers

    def _readings(self, name: str, cell: str) -> dict[str, float]:
        found = readings(cell)
        if (mark := self.layout.decimal) is not None:
            found = {mark: found[mark]} if mark in found else {}
        if found:
            return found
        row, marked = self.first_row(name, cell), f" with --decimal {mark}" if mark else ""
        raise self.fault(
            row,
            name,
            f'"{cell[:60]}" is not a finite number{marked}, and this column is one of numbers',
            f'correct it, or pass --missing "{cell[:60]}" if it stands for no value, --skip-row '
            f'{row} if the row is not data, or in training --categorical "{name}"',
        )

    def _two_readings(self, name: str, cell: str) -> InputError:
        ways = readings(cell)
        cause = f'"{cell}" may be {ways["."]:g} or {ways[","]:g}'
        if "," in self._marks:
            other, example = self._marks[","]
            cause += f', and "{example}" in column "{other}" has a decimal comma'
        hint = "pass --decimal . or --decimal ,"
        return self.fault(self.first_row(name, cell), name, cause, hint)


def column_name(text: str) -> str:
    """A name on one line, in the form in which rulebooks compare names."""
    return " ".join(normalize("NFC", text).split())


def read_table(path: PathLike, layout: Layout | None = None) -> Table:
    """Read a CSV file, or one with another delimiter, whose header names its columns."""
    path, layout = Path(path), layout or Layout()
    text = _text(path, layout.encoding)
    delimiter = layout.delimiter or _delimiter(text, layout)
    rows = {
        number: cells
        for number, cells in _split(path, text, delimiter).items()
        if any(cells) and number >= (layout.header_row or 1) and number not in layout.skip_rows
    }
    if not rows:
        below = f" from row {layout.header_row} on" if layout.header_row else ""
        raise InputError(f"{path} is empty{below}")
    top = min(rows)
    header = rows.pop(top)
    rows = {number: cells for number, cells in rows.items() if cells != header}  # Joined files.
    if not rows:
        raise InputError(f"{path} has a header and no rows of data")
    names = _names(path, top, header, rows)
    _check_widths(path, len(names), rows)

    frame = pd.DataFrame([cells[: len(names)] for cells in rows.values()], list(rows), names)
    layout = replace(layout, delimiter=delimiter)
    missing = tuple(dict.fromkeys(MISSING + tuple(layout.missing)))
    return Table(path, frame[[name for name in names if name]], layout, missing)


def _folded(name: str) -> str:
    return re.sub("[-_ ]+", " ", name.casefold())


def _text(path: Path, encoding: str) -> str:
    data = read_bytes(path)
    if data.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0", b"PAR1", b"\x1f\x8b")):
        raise InputError(f"{path} is a workbook or an archive, not text", "save the table as CSV")
    try:
        text = data.decode(encoding)
    except LookupError:
        raise InputError(f"there is no text encoding {encoding!r}") from None
    except UnicodeError as error:
        line = data.count(b"\n", 0, getattr(error, "start", 0)) + 1
        raise InputError(
            f"{path}, line {line}: not {encoding} text",
            "save it as UTF-8, or pass --encoding: Excel writes cp1252 or utf-16",
        ) from None
    if "\0" in text:
        raise InputError(f"{path} is not {encoding} text", "if it is UTF-16, pass --encoding")
    return normalize("NFC", re.sub("\r\n?", "\n", text.replace("\ufeff", "")))


def _delimiter(text: str, layout: Layout) -> str:
    lines = islice(enumerate(StringIO(text), 1), max((layout.header_row or 1) - 1, 0), None)
    filled = (line for number, line in lines if line.strip() and number not in layout.skip_rows)
    sample = "".join(islice(filled, 40))[:50_000]
    dialect = Detector().detect(sample, delimiters=",;\t|") if sample else None
    return (dialect and dialect.delimiter) or ","


def _split(path: Path, text: str, delimiter: str) -> _Rows:
    """pandas pads a short row and forgives a stray quote, so its tokenizer cannot be used."""
    if delimiter != " ":
        text = re.sub(f'" +(?=[{re.escape(delimiter)}\n]|$)', '"', text)
    rows: _Rows = {}
    try:
        for row in csv.reader(
            StringIO(text), delimiter=delimiter, skipinitialspace=True, strict=True
        ):
            rows[len(rows) + 1] = [cell.strip() for cell in row]
    except csv.Error as error:
        raise InputError(
            f"{path}, row {len(rows) + 1}: a quoted cell does not end where it should ({error})",
            'close the quote; inside quotes, write a quote twice ("")',
        ) from None
    return rows


def _names(path: Path, top: int, header: list[str], rows: _Rows) -> list[str]:
    """A name for each column up to the last one in use; an unused column's may be empty."""
    names = [column_name(cell) for cell in header]
    width = max(_used(header), Counter(map(_used, rows.values())).most_common(1)[0][0])
    names = (names + [""] * width)[:width]
    names[0] = names[0] or "column 1"  # pandas and R leave their row labels unnamed.
    for at, name in enumerate(names):
        if name and name in names[:at]:
            cause = f'the name "{name}" is that of column {names.index(name) + 1} too'
        elif not name and any(any(cells[at : at + 1]) for cells in rows.values()):
            cause = "the column has values and no name"
        else:
            continue
        hint = "give each column a name of its own"
        if lower := _lower_header(islice(rows.items(), 30), width):
            hint = f"if row {top} is a title, pass --header-row {lower}; otherwise {hint}"
        raise InputError(f"{path}, row {top}, column {at + 1}: {cause}", hint)
    return names


def _lower_header(rows: Iterable[tuple[int, list[str]]], width: int) -> int | None:
    """The first row that has a different word for every column."""
    for number, cells in rows:
        if len({cell for cell in cells if cell and not readings(cell)}) >= width:
            return number
    return None


def _check_widths(path: Path, width: int, rows: _Rows) -> None:
    for number, cells in rows.items():
        if len(cells) < width or any(cells[width:]):
            count = len(cells) if len(cells) < width else _used(cells)
            raise InputError(
                f"{path}, row {number}, column {min(count, width) + 1}: the row has {count} "
                f"cell{'s' * (count != 1)} and the header has {width}",
                "write a delimiter for every cell and put quotes around a value that holds one, "
                f"or pass --skip-row {number} if the row is not data",
            )


def _used(cells: list[str]) -> int:
    """The position of the last cell that is not empty, counted from 1."""
    return next(at for at in range(len(cells), 0, -1) if cells[at - 1])
