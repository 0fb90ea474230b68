"""A delimited text file, as people save it, to a table."""

import csv
import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from io import StringIO
from itertools import chain, islice
from pathlib import Path

import numpy as np

from cmr_model.data.cells import SEPARATOR, Cells
from cmr_model.data.header import Header, Row, find_header
from cmr_model.data.table import Layout, Table
from cmr_model.data.values import readings
from cmr_verify import InputError

_DELIMITERS = ",;\t|"
_SAMPLE = 1000  # rows that the header is judged by
_BATCH = 2000  # rows that are held as separate strings at once


def read_delimited(
    blocks: Iterator[str], name: str, folder: Path, layout: Layout, cells: int | None = None
) -> Iterator[Table]:
    """The whole table, or parts of about so many `cells`, which share what they show of numbers.

    A row of empty cells is kept. An empty line is no row, unless there is only one column.
    """
    first = next(blocks, "")
    delimiter = layout.delimiter or _delimiter(first, layout)
    rows = _split(chain([first], blocks), name, delimiter, layout)
    sample: list[Row] = []
    filled = 0
    for row in rows:
        sample.append(row)
        if (filled := filled + any(map(str.strip, row[1]))) > _SAMPLE:
            break
    header = find_header(name, sample, layout)
    below: Iterator[Row] = (row for row in chain(sample, rows) if row[0] > header.row)
    if len(header.names) == 1:
        below = _with_empty_lines(below)
    layout, size = replace(layout, delimiter=delimiter), cells and -(-cells // len(header.names))
    empty, any_data = (
        Table(name, folder, np.zeros(0, np.int64), {}, layout, layout.absence()),
        False,
    )
    for row in below:
        numbers, columns = _collect(islice(chain([row], below), size), header)
        table = replace(empty, rows=np.array(numbers, np.int64), columns=columns)
        if not all(map(readings, header.cells.values())):
            table = table.take(~table.reading(header.cells))  # Where files were joined.
        if not (any_data := any_data or not table.blank().all()):
            break
        if len(table):
            yield table
    if not any_data:
        raise InputError(f"{name} has a header and no rows of data")


def _collect(rows: Iterator[Row], header: Header) -> tuple[list[int], dict[str, Cells]]:
    width, numbers = len(header.names), []
    parts = [bytearray() for _ in range(width)]  # Large blocks go back to the system once freed.
    while batch := list(islice(rows, _BATCH)):
        if any(len(cells) != width for _, cells in batch):
            batch = [(row, fitted) for row, cells in batch if (fitted := header.fit(row, cells))]
        numbers += [row for row, _ in batch]
        for part, cells in zip(parts, zip(*(c for _, c in batch), strict=True), strict=False):
            part += SEPARATOR.join((*cells, "")).encode(errors="backslashreplace")
    columns = {}
    for at, (name, part) in enumerate(zip(header.names, parts, strict=True)):
        texts = part.decode().split(SEPARATOR)[:-1]
        part.clear()
        if name:
            columns[name] = Cells.of(texts)
        elif any(map(str.strip, texts)):
            raise header.unnamed(at)
    return numbers, columns


def _with_empty_lines(rows: Iterable[Row]) -> Iterator[Row]:
    """Of a single column, each empty line above a value is an empty cell."""
    waiting: list[Row] = []
    for number, cells in rows:
        waiting.append((number, cells or [""]))
        if cells:
            yield from waiting
            waiting = []


def _delimiter(text: str, layout: Layout) -> str:
    lines = islice(enumerate(StringIO(text), 1), max((layout.header_row or 1) - 1, 0), None)
    filled = (line for number, line in lines if line.strip() and number not in layout.skip_rows)
    sample = list(islice(filled, 40))
    candidates = [mark for mark in _DELIMITERS if sample and mark in sample[0]]
    if len(candidates) == 1 and all(candidates[0] in line for line in sample):
        return candidates[0]
    from clevercsv import Detector  # It takes longer to import than a small table to read.

    dialect = Detector().detect("".join(sample)[:50_000], _DELIMITERS) if sample else None
    return (dialect and dialect.delimiter) or ","


def _split(blocks: Iterable[str], name: str, delimiter: str, layout: Layout) -> Iterator[Row]:
    """pandas pads a short row and forgives a stray quote, so its tokenizer cannot be used."""
    if delimiter != " ":
        padding = re.compile(f'" +(?=[{re.escape(delimiter)}\n])')
        blocks = (padding.sub('"', block) for block in blocks)
    lines = chain.from_iterable(map(StringIO, blocks))
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True)
    number, top, skipped = 0, layout.header_row or 1, set(layout.skip_rows)
    try:
        for number, cells in enumerate(reader, 1):
            if number >= top and number not in skipped:
                yield number, cells
    except csv.Error as error:
        raise InputError(
            f"{name}, row {number + 1}: a quoted cell does not end where it should ({error})",
            'close the quote; inside quotes, write a quote twice ("")',
        ) from None
