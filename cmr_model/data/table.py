"""A table of clean cells, whatever it was read from.

A file's rows are numbered as a spreadsheet shows them, and others from 1. Whatever could be read
in two ways is refused, with the place, the cause and the option that settles it.
"""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any, Self
from unicodedata import normalize

import numpy as np
from numpy.typing import NDArray

from cmr_model.core import flags
from cmr_model.core.errors import NoDecisionError
from cmr_model.data.cells import Cells, Columns, Mask
from cmr_model.data.layout import Layout
from cmr_model.data.spellings import identity
from cmr_verify import InputError
from cmr_verify.toolkit import did_you_mean, some_of

_RECORD_HINT = "give each record every column, with None where it has no value"


@dataclass
class Clues:
    """What the cells of a file have shown so far of how it is written. All its parts share them.

    Attributes:
        shown: By decimal mark, a column and a cell that showed it.
        assumed: By decimal mark, the place and the text of a cell that was taken to have it.
        orders: By column, the order of day and month that its dates have been read in.
        leaning: By order, a column that fits several, and was read as in training.
        turned: By order, a column that fits only that one, which it did not have in training.
        units: By column, the currency that its amounts have had.
    """

    shown: dict[str, tuple[str, str]] = field(default_factory=dict)
    assumed: dict[str, tuple[str, str]] = field(default_factory=dict)
    orders: dict[str, str] = field(default_factory=dict)
    leaning: dict[str, str] = field(default_factory=dict)
    turned: dict[str, str] = field(default_factory=dict)
    units: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True, eq=False)
class Table:
    """Columns of stripped text, and the number of each row. Texts in `missing` are no value."""

    name: str  # in messages
    folder: Path  # where the paths in its cells start
    rows: NDArray[np.int64]
    columns: Columns
    layout: Layout
    missing: tuple[str, ...]
    # By its number, the fault of each row with too few or too many cells. Its cells are empty.
    ragged: Mapping[int, str] = field(default_factory=dict)
    # By the name of a column, the records that do not have it as a key.
    lacking: Mapping[str, Sequence[int]] = field(default_factory=dict)
    has_header: bool = False  # as a row of a file, so that it may have empty rows too
    clues: Clues = field(default_factory=Clues)
    _values: dict[str, Cells] = field(default_factory=dict, init=False)

    def __len__(self) -> int:
        return len(self.rows)

    def take(self, rows: NDArray[Any]) -> Self:
        """The rows at these positions, or under this mask."""
        if rows.dtype == bool and rows.all():
            return self
        return replace(self, rows=self.rows[rows], columns=self.columns.take(rows))

    def reading(self, texts: Mapping[str, str]) -> Mask:
        """The rows that have these texts in these columns."""
        found = np.ones(len(self), bool)
        for name, text in texts.items():
            if found.any():
                cells = self.columns[name]
                found &= cells.spread(cells.texts.among([text]), False)
        return found

    def blank(self) -> Mask:
        """The rows whose cells are all empty, and not for being ragged."""
        return self.reading(dict.fromkeys(self.columns, "")) & ~np.isin(self.rows, [*self.ragged])

    def refuse_ragged(self) -> None:
        """Raise the fault of the rows that have too few or too many cells, if there are any."""
        if rows := self.rows[np.isin(self.rows, [*self.ragged])].tolist():
            causes = {row: self.ragged[row] for row in rows}
            message = f"{self.name}, row {rows[0]}: {causes[rows[0]]}"
            hint = ragged_hint(rows[0]) if self.has_header else _RECORD_HINT
            raise NoDecisionError(message, hint, causes)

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
            if self.has_header:
                hint = (
                    f"its header reads {some_of(self.columns)}; if that is not how the columns "
                    f"are named, pass {flags.columns}, {flags.header_row} or {flags.delimiter}"
                )
            hint = did_you_mean(name, self.columns) or hint
            raise InputError(f'{self.name} has no column "{name}"', hint)
        return found

    def values(self, name: str) -> Cells:
        """The cells of a column, with those that stand for no value known as such."""
        if (name := self.require(name)) not in self._values:
            if (cells := self.columns[name]).nested:
                fact = f'{self.name}, column "{name}": its cells hold lists or records'
                raise InputError(fact, f"make a column of each value, or pass {flags.ignore(name)}")
            self._values[name] = cells.without(cells.texts.absent(self.missing))
        return self._values[name]

    def texts(self, name: str, rows: Mask | slice = slice(None)) -> list[str]:
        """What each row says in a column."""
        cells = self.columns[self.require(name)]
        return cells.texts.at(cells.codes[rows].tolist())

    def groups(self, name: str) -> list[str | None]:
        """As `texts`, with one spelling for each value, and None for a missing one."""
        cells, first = self.values(name), dict[str, str]()
        spelt = {text: first.setdefault(identity(text), text) for text in cells.tally()}
        return [spelt.get(text) for text in self.texts(name)]

    def fault(
        self, name: str, rows: Mask, cause: str, hint: str | Callable[[str, int], str] | None
    ) -> NoDecisionError:
        """An error about some cells of a column.

        `{}` in `cause` is the cell. A function as `hint` is given the first cell and its row.
        """
        cells, numbers = [text[:60] for text in self.texts(name, rows)], self.rows[rows].tolist()
        said = {cell: f'column "{name}": {cause.replace("{}", cell, 1)}' for cell in set(cells)}
        return NoDecisionError(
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


def ragged_hint(row: int) -> str:
    """What to do about a `row` with too many or too few cells."""
    return (
        "write a delimiter for every cell and put quotes around a value that holds one, "
        f"or pass {flags.skip_row(row)} if the row is not data"
    )


def column_name(text: str) -> str:
    """A name on one line, in the form in which rulebooks compare names."""
    return " ".join(normalize("NFC", text).split())


def rows_in_words(rows: list[int]) -> str:
    """`row 3`, or `rows 3, 8`."""
    return f"{'rows' if len(rows) > 1 else 'row'} {some_of(rows, 5)}"


@lru_cache(1 << 12)
def folded(name: str) -> str:
    """Equal for two spellings of a column's name."""
    return re.sub("[-_ ]+", " ", name.casefold())
