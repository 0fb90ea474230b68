"""A delimited text file, as people save it, to a table: its lines, its header and its rows."""

import codecs
import csv
import gzip
import math
import os
import re
import zlib
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from io import IncrementalNewlineDecoder, StringIO
from itertools import chain, islice, pairwise
from pathlib import Path
from typing import IO, Any
from unicodedata import normalize

import numpy as np

from cmr_model.data.cells import SEPARATOR, Cells, readings
from cmr_model.data.table import RAGGED_HINT, Layout, Table, column_name
from cmr_verify import InputError
from cmr_verify.toolkit import PathLike, counted, some_of

LIMIT_MB = 1024
_BLOCK = 1 << 20
_NOT_TEXT = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0", b"PAR1", b"\x1f\x8b")
_THROUGH_LAST_LINE = re.compile(".*\n", re.DOTALL)

Row = tuple[int, list[str]]
UNNAMED = "column 1"  # pandas and R leave their row labels without a name.
_DELIMITERS = ",;\t|"
_SAMPLE = 1000  # rows that the header is judged by
_BATCH = 2000  # rows that are held as separate strings at once


def read_blocks(
    source: PathLike | IO[Any], name: str, encoding: str, whole: bool = True
) -> Iterator[str]:
    """Whole lines in NFC, each ended by a line feed, without byte-order marks.

    The limit on size is on what is held: the `whole` file, or else one line.
    """
    try:
        "".encode(encoding)
        decoder = codecs.getincrementaldecoder(encoding)()
    except LookupError:
        raise InputError(f"there is no text encoding {encoding!r}") from None
    line_ends, rest, lines = IncrementalNewlineDecoder(None, translate=True), "", 0
    for data in chain(_chunks(source, name, LIMIT_MB << 20 if whole else math.inf), [b""]):
        try:
            text = data if isinstance(data, str) else decoder.decode(data, not data)
        except UnicodeError as error:
            lines += getattr(error, "object", b"").count(b"\n", 0, getattr(error, "start", 0))
            raise InputError(
                f"{name}, line {lines + 1}: not {encoding} text",
                "save it as UTF-8, or pass --encoding: Excel writes cp1252 or utf-16",
            ) from None
        if "\0" in text:
            raise InputError(f"{name} is not {encoding} text", "if it is UTF-16, pass --encoding")
        text = line_ends.decode(text.replace("\ufeff", ""), not data)
        lines += text.count("\n")
        if ended := _THROUGH_LAST_LINE.match(text):
            yield normalize("NFC", rest + ended[0])
            rest, text = "", text[ended.end() :]
        if len(rest := rest + text) > LIMIT_MB << 20:
            raise InputError(f"{name}, line {lines + 1} is over the limit of {LIMIT_MB:,} MB")
    if rest:
        yield normalize("NFC", rest + "\n")


def _chunks(source: PathLike | IO[Any], name: str, limit: float) -> Iterator[bytes | str]:
    too_large = InputError(f"{name} is larger than the limit of {LIMIT_MB:,} MB", "split the file")
    try:
        with ExitStack() as stack:
            file: Any = source
            if isinstance(source, str | os.PathLike):
                file = stack.enter_context(Path(source).open("rb"))
                if os.fstat(file.fileno()).st_size > limit:
                    raise too_large
                if Path(source).suffix.lower() == ".gz":
                    file = stack.enter_context(gzip.open(file))
            size = 0
            while data := file.read(_BLOCK):
                if not size and isinstance(data, bytes) and data.startswith(_NOT_TEXT):
                    cause = f"{name} is a workbook or an archive, not text"
                    raise InputError(cause, "save the table as CSV")
                if (size := size + len(data)) > limit:
                    raise too_large
                yield data
    except (OSError, ValueError, EOFError, zlib.error) as error:
        raise InputError(f"cannot read {name}: {getattr(error, 'strerror', '') or error}") from None


@dataclass(frozen=True)
class Header:
    """A name for each column up to the last one in use; an unused column's is empty."""

    file: str
    row: int  # 0 if the file has none
    names: list[str]
    cells: dict[str, str]  # how a row that repeats it would read
    lower: int | None  # a later row that could be the header

    def fit(self, number: int, cells: list[str], ragged: dict[int, str] | None) -> list[str] | None:
        """The `cells` of row `number`, cut to the header's width, or None for an empty line.

        A row that does not fit is refused, or else emptied, with its fault put in `ragged`.
        """
        width, used = len(self.names), _used(cells)
        if not used:
            return [""] * width if len(cells) >= min(width, 2) else None
        if used <= width <= len(cells):
            return cells[:width]
        count = len(cells) if len(cells) < width else used
        cause = f"the row has {counted(count, 'cell')} and the header has {width}"
        if ragged is None:
            place = f"{self.file}, row {number}, column {min(count, width) + 1}"
            raise InputError(f"{place}: {cause}", RAGGED_HINT.format(number))
        ragged[number] = cause
        return [""] * width

    def unnamed(self, at: int) -> InputError:
        """The error for values under no name."""
        return self.fault(at, "the column has values and no name")

    def fault(
        self, at: int, cause: str, hint: str = "give each column a name of its own"
    ) -> InputError:
        """An error about one of the names."""
        if not self.row:
            return InputError(f"{self.file}, --columns: {cause}", hint)
        if self.lower:
            hint = f"if row {self.row} is a title, pass --header-row {self.lower}; otherwise {hint}"
        return InputError(f"{self.file}, row {self.row}, column {at + 1}: {cause}", hint)


def find_header(file: str, sample: Sequence[Row], layout: Layout) -> Header:
    """The first row that is not empty, or `layout.column_names`, judged by the rows of `sample`."""
    stripped = ((number, [cell.strip() for cell in cells]) for number, cells in sample)
    rows = [(number, cells) for number, cells in stripped if any(cells)]
    if not rows:
        below = f" from row {layout.header_row} on" if layout.header_row else ""
        raise InputError(f"{file} is empty{below}")
    top, cells = 0, list(layout.column_names)
    if layout.header_row or not layout.column_names:
        top, cells = rows.pop(0)
    if not rows:
        raise InputError(f"{file} has a header and no rows of data")
    given = [column_name(cell) for cell in layout.column_names or cells]
    width = _used(given)
    needed = _commonest((_used(cells) for _, cells in rows), width)
    length = _commonest((len(cells) for _, cells in rows), width)
    names = [given[0] or UNNAMED, *given[1:width]] if width else []
    repeated = {name: cell for name, cell in zip(names, cells, strict=False) if name}
    header = Header(file, top, names, repeated, _lower_header(rows, max(width, needed)))
    if needed > width and len(given) >= needed:
        raise header.unnamed(width)
    if needed > width or (length < width and sum(len(c) == length for _, c in rows) > 1):
        count = needed if needed > width else length
        raise header.fault(
            min(width, count),
            f"the header has {counted(width, 'name')}, and most rows have {counted(count, 'cell')}",
            "give each column a name, also any row labels at the left, in the file or with "
            "--columns and --header-row; if the cells are split wrongly, pass --delimiter",
        )
    if top and not layout.header_row and _is_data(cells[:width], rows, layout):
        raise InputError(
            f"{file}, row {top}: the header looks like data ({some_of(cells[:width], 5)})",
            f"name the columns with --columns a,b,c; if it is the header, pass --header-row {top}",
        )
    first: dict[str, int] = {}
    for at, name in enumerate(names):
        if name and first.setdefault(name, at) != at:
            raise header.fault(at, f'the name "{name}" is that of column {first[name] + 1} too')
    return header


def _commonest(sizes: Iterable[int], preferred: int) -> int:
    counts = Counter(sizes)
    return max(counts, key=lambda size: (counts[size], size == preferred))


def _is_data(header: list[str], rows: Sequence[Row], layout: Layout) -> bool:
    """Whether most of the names are like the cells below them, and none is clearly not."""
    numbered = [number for cell in header if (number := readings(cell).get(".")) is not None]
    steps = {round(high - low, 6) for low, high in pairwise(numbered)}
    if len(steps) == 1 and (steps == {1} or (len(numbered) > 2 and min(steps) > 0)):
        return False  # Positions, years or wavelengths.
    absent, alike = layout.absence(), 0
    others = [cells for _, cells in rows if cells[: len(header)] != header]
    for at, name in enumerate(header):
        below = Counter(cells[at] for cells in others if at < len(cells))
        below = Counter({cell: count for cell, count in below.items() if cell not in absent})
        if name in absent or not below:
            continue
        if 2 * sum(count for cell, count in below.items() if readings(cell)) > below.total():
            if not readings(name) and name not in below:
                return False
            alike += 1
        elif name in below:
            alike += 1
        elif min(below.values()) > 1:  # Each of its values recurs, and the name is none of them.
            return False
    return 2 * alike > len(header)


def _lower_header(rows: Sequence[Row], width: int) -> int | None:
    """The first row that has a different word for every column."""
    for number, cells in rows[:30]:
        if len({cell for cell in cells if cell and not readings(cell)}) >= width:
            return number
    return None


def _used(cells: list[str]) -> int:
    """The position of the last cell that is not empty, counted from 1."""
    return next((at for at in range(len(cells), 0, -1) if cells[at - 1].strip()), 0)


def read_delimited(
    blocks: Iterator[str], name: str, folder: Path, layout: Layout, cells: int | None, lenient: bool
) -> Iterator[Table]:
    """The whole table, or parts of about so many `cells`, which share what they show of numbers.

    A row of empty cells is kept. An empty line is no row, unless there is only one column. If
    `lenient`, a row with too few or too many cells is listed in `Table.ragged`, and not refused.
    """
    first = next(blocks, "")
    delimiter = layout.delimiter or _delimiter(first, layout)
    rows = _split(chain([first], blocks), name, delimiter, layout)
    sample: list[Row] = []
    filled = 0
    for row in rows:
        sample.append(row)
        filled += any(map(str.strip, row[1]))
        if filled > _SAMPLE:
            break
    header = find_header(name, sample, layout)
    below: Iterator[Row] = (row for row in chain(sample, rows) if row[0] > header.row)
    if len(header.names) == 1:
        below = _with_empty_lines(below)
    layout = replace(layout, delimiter=delimiter)
    size = math.ceil(cells / len(header.names)) if cells else None
    empty = Table(name, folder, np.zeros(0, np.int64), {}, layout, layout.absence())
    any_data = False
    for row in below:
        ragged: dict[int, str] = {}
        part = islice(chain([row], below), size)
        numbers, columns = _collect(part, header, ragged if lenient else None)
        table = replace(empty, rows=np.array(numbers, np.int64), columns=columns, ragged=ragged)
        if not all(map(readings, header.cells.values())):
            table = table.take(~table.reading(header.cells))  # Where files were joined.
        any_data = any_data or not table.blank().all()
        if not any_data:
            break
        if len(table):
            yield table
    if not any_data:
        raise InputError(f"{name} has a header and no rows of data")


def _collect(
    rows: Iterator[Row], header: Header, ragged: dict[int, str] | None
) -> tuple[list[int], dict[str, Cells]]:
    width, numbers = len(header.names), []
    parts = [bytearray() for _ in range(width)]  # Large blocks go back to the system once freed.
    while batch := list(islice(rows, _BATCH)):
        if any(len(cells) != width for _, cells in batch):
            fitted = ((row, header.fit(row, cells, ragged)) for row, cells in batch)
            batch = [(row, cells) for row, cells in fitted if cells]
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
    """Numbered rows of cells. pandas would pad a short row and forgive a stray quote."""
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
