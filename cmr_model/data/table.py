"""A table of clean cells, whatever it was read from.

A file's rows are numbered as a spreadsheet shows them, and others from 1. Whatever could be read
in two ways is refused, with the place, the cause and the option that settles it.
"""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self
from unicodedata import normalize

import numpy as np
from numpy.typing import NDArray

from cmr_model.data.cells import Cells, Mask
from cmr_model.data.values import MISSING
from cmr_verify import InputError
from cmr_verify.toolkit import did_you_mean, some_of


@dataclass(frozen=True)
class Layout:
    """How one file was saved. What is left at None is worked out from the file."""

    delimiter: str | None = None
    decimal: str | None = None
    encoding: str = "utf-8"
    header_row: int | None = None
    skip_rows: tuple[int, ...] = ()
    missing: tuple[str, ...] = ()
    not_missing: tuple[str, ...] = ()
    column_names: tuple[str, ...] = ()  # for a file that has no header

    def __post_init__(self) -> None:
        if self.delimiter in ("tab", r"\t"):
            object.__setattr__(self, "delimiter", "\t")
        if self.delimiter is not None and (len(self.delimiter) != 1 or self.delimiter in '"\r\n'):
            raise InputError(f"--delimiter must be one character or tab, not {self.delimiter!r}")
        if self.decimal not in (None, ".", ","):
            raise InputError(f"--decimal must be . or , and not {self.decimal!r}")
        for name in ("missing", "not_missing", "column_names"):
            given = getattr(self, name)
            several = [given] if isinstance(given, str | int | float) else given
            object.__setattr__(self, name, tuple(str(each).strip() for each in several))
        if len(self.column_names) == 1:
            names = tuple(map(str.strip, self.column_names[0].split(",")))
            object.__setattr__(self, "column_names", names)
        for marker in {"", *self.missing}.intersection(self.not_missing):
            raise InputError(f'--not-missing cannot make a value of "{marker}"')

    def absence(self, markers: tuple[str, ...] = MISSING) -> tuple[str, ...]:
        """These spellings of a missing value, as the options change them."""
        spellings = dict.fromkeys(markers + self.missing)
        return tuple(marker for marker in spellings if marker not in self.not_missing)


class BadCells(InputError):
    """A fault of some rows alone. The message is about the first, and `causes` has them all."""

    def __init__(self, message: str, hint: str | None, causes: dict[int, str]) -> None:
        super().__init__(message, hint)
        self.causes = causes


@dataclass(frozen=True, eq=False)
class Table:
    """Columns of stripped text, and the number of each row. Texts in `missing` are no value."""

    name: str  # in messages
    folder: Path  # where the paths in its cells start
    rows: NDArray[np.int64]
    columns: Mapping[str, Cells]
    layout: Layout
    missing: tuple[str, ...]
    # For `decimals`: a column and cell that showed each mark, and one that was taken to have it.
    shown: dict[str, tuple[str, str]] = field(default_factory=dict)
    assumed: dict[str, tuple[str, str]] = field(default_factory=dict)
    _values: dict[str, Cells] = field(default_factory=dict, init=False)

    def __len__(self) -> int:
        return len(self.rows)

    def take(self, rows: NDArray[Any]) -> Self:
        """The rows at these positions, or under this mask."""
        if rows.dtype == bool and rows.all():
            return self
        columns = {name: cells.take(rows) for name, cells in self.columns.items()}
        return replace(self, rows=self.rows[rows], columns=columns)

    def reading(self, texts: Mapping[str, str]) -> Mask:
        """The rows that have these texts in these columns."""
        found = np.ones(len(self), bool)
        for name, text in texts.items():
            if found.any():
                cells = self.columns[name]
                found &= cells.spread(cells.texts.among([text]), False)
        return found

    def blank(self) -> Mask:
        """The rows whose cells are all empty."""
        return self.reading(dict.fromkeys(self.columns, ""))

    def find(self, name: str) -> str | None:
        """The header's spelling of a column's name, but for letter case, spaces, `_` and `-`."""
        if (name := column_name(name)) in self.columns:
            return name
        alike = self.alike(name)
        return alike[0] if len(alike) == 1 else None

    def alike(self, name: str) -> list[str]:
        """Every header that could be a spelling of this name."""
        return self._by_folded_name.get(folded(name), [])

    def require(self, name: str) -> str:
        """As `find`, for a column that must be there."""
        if (found := self.find(name)) is None:
            hint = f"its columns are {some_of(self.columns)}"
            if self.layout.delimiter:
                hint = (
                    f"its header reads {some_of(self.columns)}; if that is not how the columns "
                    "are named, pass --columns, --header-row or --delimiter"
                )
            hint = did_you_mean(name, self.columns) or hint
            raise InputError(f'{self.name} has no column "{name}"', hint)
        return found

    def values(self, name: str) -> Cells:
        """The cells of a column, with those that stand for no value known as such."""
        if (name := self.require(name)) not in self._values:
            cells = self.columns[name]
            self._values[name] = cells.without(cells.texts.absent(self.missing))
        return self._values[name]

    def texts(self, name: str, rows: Mask | slice = slice(None)) -> list[str]:
        """What each row says in a column."""
        cells = self.columns[self.require(name)]
        return cells.texts.at(cells.codes[rows].tolist())

    def fault(
        self, name: str, rows: Mask, cause: str, hint: str | Callable[[str, int], str] | None
    ) -> BadCells:
        """An error about some cells of a column.

        `{}` in `cause` is the cell. A function as `hint` is given the first cell and its row.
        """
        cells, numbers = [text[:60] for text in self.texts(name, rows)], self.rows[rows].tolist()
        said = {cell: f'column "{name}": {cause.replace("{}", cell, 1)}' for cell in set(cells)}
        return BadCells(
            f"{self.name}, row {numbers[0]}, {said[cells[0]]}",
            hint(cells[0], numbers[0]) if callable(hint) else hint,
            {row: said[cell] for row, cell in zip(numbers, cells, strict=True)},
        )

    @cached_property
    def _by_folded_name(self) -> dict[str, list[str]]:
        found: dict[str, list[str]] = {}
        for name in self.columns:
            found.setdefault(folded(name), []).append(name)
        return found


def column_name(text: str) -> str:
    """A name on one line, in the form in which rulebooks compare names."""
    return " ".join(normalize("NFC", text).split())


def rows_in_words(rows: list[int]) -> str:
    """`row 3`, or `rows 3, 8`."""
    return f"row{'s' * (len(rows) > 1)} {some_of(rows, 5)}"


def folded(name: str) -> str:
    """Equal for two spellings of a column's name."""
    return re.sub("[-_ ]+", " ", name.casefold())
