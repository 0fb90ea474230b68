"""Rows of text below a header, as a sheet and a delimited file have them, to tables."""

import math
from collections.abc import Collection, Iterable, Iterator
from dataclasses import replace
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cmr_model.data.cells import Cells, Columns
from cmr_model.data.formats.headers import Header, Row
from cmr_model.data.spellings import readings
from cmr_model.data.table import Table
from cmr_verify import InputError


class Grid(NamedTuple):
    """Some rows: their numbers, Arrow's table of their texts, and the faults of the ragged ones."""

    rows: Any
    texts: Any
    ragged: dict[int, str]

    @classmethod
    def of(cls, rows: Iterable[Row], header: Header, lenient: bool) -> "Grid":
        """If `lenient`, a row with too few or too many cells is listed, and not refused."""
        width, ragged, fitted = len(header.names), dict[int, str](), []
        for number, cells in rows:
            fit = (
                cells
                if len(cells) == width
                else header.fit(number, cells, ragged if lenient else None)
            )
            if fit:
                fitted.append((number, fit))
        columns = [[cells[at] for _, cells in fitted] for at in range(width)]
        arrays = [
            pa.array([c.encode(errors="backslashreplace") for c in each], pa.string())
            for each in columns
        ]
        numbers = np.array([number for number, _ in fitted], np.int64)
        return cls(numbers, pa.table(arrays, names=list(map(str, range(width)))), ragged)

    def part(self, start: int, stop: int | None) -> "Grid":
        """Some of the rows."""
        rows = self.rows[start:stop]
        first, last = (rows[0], rows[-1]) if len(rows) else (1, 0)
        ragged = {row: why for row, why in self.ragged.items() if first <= row <= last}
        return Grid(rows, self.texts[start:stop], ragged)


def tables_of(
    grids: Iterable[Grid],
    header: Header,
    empty: Table,
    cells: int | None,
    printed: Collection[int] = (),
) -> Iterator[Table]:
    """The whole table, or parts of about so many `cells`, which are otherwise like `empty`.

    A row of empty cells is kept, unless only such rows follow it. The columns at the positions
    `printed` have a decimal point.
    """
    size = math.ceil(cells / len(header.names)) if cells else None
    waiting, any_data = list[Table](), False
    for grid in _regrouped(grids, size):
        table = _table(grid, header, empty, printed)
        filled = np.flatnonzero(~table.blank())
        end = filled[-1] + 1 if len(filled) else 0
        if len(header.names) == 1 and (end or any_data):  # An empty cell that was written as "".
            end = len(table)
        if end:
            yield from waiting
            yield table.take(np.arange(len(table)) < end)
            waiting, any_data = [], True
        if end < len(table):
            waiting.append(table.take(np.arange(end, len(table))))
    if not any_data:
        raise InputError(f"{empty.name} has a header and no rows of data")


def _regrouped(grids: Iterable[Grid], size: int | None) -> Iterator[Grid]:
    """With so many rows in each but the last, or all in one."""
    held: list[Grid] = []
    for grid in chain(grids, [None]):
        held += [] if grid is None else [grid]
        while (count := sum(len(each.rows) for each in held)) and (
            grid is None or count >= (size or math.inf)
        ):
            joined = Grid(
                np.concatenate([each.rows for each in held]),
                pa.concat_tables([each.texts for each in held]),
                {row: cause for each in held for row, cause in each.ragged.items()},
            )
            held = [joined.part(size, None)] if size else []
            yield joined.part(0, size)


def _table(grid: Grid, header: Header, empty: Table, printed: Collection[int]) -> Table:
    columns = {}
    for at, (name, texts) in enumerate(zip(header.names, grid.texts.columns, strict=True)):
        if name:
            columns[name] = Cells.of(texts, ".") if at in printed else texts
        elif not is_empty(texts):
            raise header.unnamed(at)
    table = replace(empty, rows=grid.rows, columns=Columns(columns), ragged=grid.ragged)
    if all(map(readings, header.cells.values())):
        return table
    return table.take(~table.reading(header.cells))  # Where files were joined.


def is_empty(texts: Any) -> bool:
    """Whether a column of Arrow has nothing but spaces."""
    return not pc.any(pc.not_equal(pc.utf8_trim_whitespace(texts), "")).as_py()
