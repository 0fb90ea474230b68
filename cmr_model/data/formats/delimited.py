"""A delimited text file, as people save it.

Arrow parses each block in which every line is one well-formed row. It would forgive a stray quote,
and cannot say where a row stood, so Python's strict parser takes any other block. That parser is
also the plain twin.
"""

import csv
import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from io import StringIO
from itertools import chain, islice
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from cmr_model.core import flags
from cmr_model.data.formats.grids import Grid, is_empty, tables_of
from cmr_model.data.formats.headers import SAMPLE, Header, Row, find_header
from cmr_model.data.formats.streams import File, read_blocks
from cmr_model.data.layout import Layout
from cmr_model.data.table import Table
from cmr_verify import InputError

_DELIMITERS = ",;\t|"
_SEP_LINE = re.compile(r'"?sep=([^"\n])"?[,;\t]* *\n', re.IGNORECASE)  # Excel's


def read_delimited(file: File, empty: Table, cells: int | None, lenient: bool) -> Iterator[Table]:
    """See `read_parts`. An empty line is no row, unless there is only one column."""
    layout = empty.layout
    layout.require_only(empty.name, flags.delimiter, flags.quoting, flags.header_row, flags.columns)
    blocks = read_blocks(file, empty.name, layout.encoding, whole=cells is None)
    first = _start(blocks, layout)
    if declared := _SEP_LINE.match(first):
        skipped = (1, *layout.skip_rows)
        layout = replace(layout, delimiter=layout.delimiter or declared[1], skip_rows=skipped)
    layout = replace(layout, delimiter=layout.delimiter or _delimiter(first, layout))
    parser = _Parser(chain([first], blocks), empty.name, layout)
    sample = parser.sample()
    header = find_header(empty.name, sample, layout)
    below = [row for row in sample if row[0] > header.row]
    grids = parser.grids(below, header, lenient)
    return tables_of(grids, header, replace(empty, layout=layout, has_header=True), cells)


def _start(blocks: Iterator[str], layout: Layout) -> str:
    """Enough of the text to tell its delimiter by."""
    text = ""
    while text.count("\n") < (layout.header_row or 0) + 100 and (block := next(blocks, "")):
        text += block
    return text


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


class _Parser:
    """Goes once through the blocks of a file, and numbers its rows."""

    def __init__(self, blocks: Iterator[str], name: str, layout: Layout) -> None:
        self._blocks, self._name, self._layout = blocks, name, layout
        self._delimiter = layout.delimiter or ","
        self._rest, self._number = "", 0  # the unread end of a block, and the last row's number
        self._text, self._taken = StringIO(), list[str]()  # the block, and the lines of a row
        self._has_line_breaks = False  # in cells, beyond doubt

    def sample(self) -> list[Row]:
        """The first rows, to find the header by."""
        rows, filled = list[Row](), 0
        while filled <= SAMPLE and (block := self._next_block()):
            rows += (more := self._rows(block, SAMPLE + 1))
            filled += sum(any(map(str.strip, cells)) for _, cells in more)
        return rows

    def grids(self, first: list[Row], header: Header, lenient: bool) -> Iterator[Grid]:
        """The `first` rows below the header, and then all that is still unread."""
        if len(header.names) == 1:
            rest = chain.from_iterable(map(self._rows, iter(self._next_block, "")))
            rows = _with_empty_lines(chain(first, rest))
            while some := list(islice(rows, 100 * SAMPLE)):
                yield Grid.of(some, header, lenient)
            return
        yield Grid.of(first, header, lenient)
        while block := self._next_block():
            regular = self._regular(block, len(header.names))
            yield regular or Grid.of(self._rows(block), header, lenient)

    def _next_block(self) -> str:
        block, self._rest = self._rest or next(self._blocks, ""), ""
        return block

    def _regular(self, block: str, width: int) -> Grid | None:
        """The block's rows, if each line is one, and has as many cells as the others."""
        data, quoting = block.encode(errors="backslashreplace"), self._layout.quoting
        has_quotes = quoting != "none" and b'"' in data
        is_escaped = quoting == "backslash" and b"\\" in data
        if is_escaped or not self._delimiter.isascii() or self._delimiter == " ":
            return None
        if has_quotes and not _is_well_quoted(data, self._delimiter):
            return None
        line = re.sub('"[^"]*"' * has_quotes, "", block[: block.index("\n")])
        names = list(map(str, range(line.count(self._delimiter) + 1)))
        try:
            texts = pyarrow.csv.read_csv(
                pa.py_buffer(data),
                pyarrow.csv.ReadOptions(
                    use_threads=False, block_size=len(data) + 1, column_names=names
                ),
                pyarrow.csv.ParseOptions(delimiter=self._delimiter, quote_char=has_quotes and '"'),
                pyarrow.csv.ConvertOptions(
                    check_utf8=False, column_types=dict.fromkeys(names, pa.string())
                ),
            )
        except pa.ArrowInvalid:
            return None
        if len(names) < width or len(texts) != data.count(b"\n"):
            return None
        if not all(map(is_empty, texts.columns[width:])):
            return None
        rows = self._number + np.arange(1, len(texts) + 1)
        self._number += len(texts)
        texts, kept = texts.select(range(width)), ~np.isin(rows, self._layout.skip_rows)
        return Grid(rows, texts, {}) if kept.all() else Grid(rows[kept], texts.filter(kept), {})

    def _rows(self, block: str, most: int | None = None) -> list[Row]:
        """The block's rows, or the first of them. The last may go on in the next block."""
        self._text, self._taken = StringIO(block), []
        reader = csv.reader(self._lines(), **self._dialect(), strict=True)
        rows, swallowing = list[Row](), list[int]()
        try:
            for cells in islice(reader, most):
                self._number += 1
                is_kept = self._number >= (self._layout.header_row or 1)
                if is_kept and self._number not in self._layout.skip_rows:
                    rows.append((self._number, cells))
                if self._taken[1:] and self._are_rows(self._taken, len(cells)):
                    swallowing.append(self._number)
                elif self._taken[1:]:
                    self._has_line_breaks = True
                self._taken.clear()
        except csv.Error as error:
            fact = f"a quoted cell does not end where it should ({error})"
            raise InputError(
                f"{self._name}, row {self._number + 1}: {fact}", _quoting_hint()
            ) from None
        if swallowing and not (self._has_line_breaks or self._layout.quoting):
            raise InputError(
                f"{self._name}, row {swallowing[0]}: a quoted cell runs over lines that look "
                "like rows of their own",
                f"pass {flags.quoting('none')} if its quotes are ordinary characters, or "
                f"{flags.quoting('doubled')} "
                "if the cell really has line breaks",
            )
        self._rest = self._text.read()
        return rows

    def _lines(self) -> Iterator[str]:
        """Those of the block, and of further blocks only within a row."""
        padding = re.compile(f'" +(?=[{re.escape(self._delimiter)}\n])')
        while True:
            for line in self._text:
                self._taken.append(line)
                if self._layout.quoting == "backslash":
                    line = re.sub(r'\\([\\"])', lambda m: '""' if m[1] == '"' else m[1], line)
                yield padding.sub('"', line) if '" ' in line and self._delimiter != " " else line
            if not self._taken or not (block := next(self._blocks, "")):
                return
            self._text = StringIO(block)

    def _are_rows(self, lines: list[str], width: int) -> bool:
        counts = {line.count(self._delimiter) + 1 for line in lines if line.strip()}
        return width > 1 and counts == {width}

    def _dialect(self) -> dict[str, Any]:
        quoting = self._layout.quoting
        return {
            "delimiter": self._delimiter,
            "skipinitialspace": True,
            "quoting": csv.QUOTE_NONE if quoting == "none" else csv.QUOTE_MINIMAL,
        }


def _is_well_quoted(data: bytes, delimiter: str) -> bool:
    """Whether quotes only stand around whole cells, with no line break in them."""
    ends = rf"\x{ord(delimiter):02x}\n"
    pattern = rf'\A(?:(?:"(?:[^"\n]|"")*"|[^"{ends}]*)[{ends}])*\z'
    return bool(pc.match_substring_regex(pa.scalar(data), pattern).as_py())


def _with_empty_lines(rows: Iterable[Row]) -> Iterator[Row]:
    """Of a single column, each empty line above a value is an empty cell."""
    waiting: list[Row] = []
    for number, cells in rows:
        waiting.append((number, cells or [""]))
        if cells:
            yield from waiting
            waiting = []


def _quoting_hint() -> str:
    return (
        'close the quote; inside quotes, write a quote twice (""). If the file writes \\" for '
        "that, "
        f"pass {flags.quoting('backslash')}, and if its quotes are ordinary characters, "
        f"{flags.quoting('none')}"
    )
