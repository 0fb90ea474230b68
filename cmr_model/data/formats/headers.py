"""Which row of a sheet or a delimited file names its columns."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import pairwise

from cmr_model.core import flags
from cmr_model.data.dates import is_date
from cmr_model.data.layout import Layout
from cmr_model.data.spellings import readings, unit_of
from cmr_model.data.table import column_name, ragged_hint
from cmr_verify import InputError
from cmr_verify.toolkit import counted, some_of

Row = tuple[int, list[str]]
UNNAMED = "column 1"  # pandas and R leave their row labels without a name.
SAMPLE = 1000  # rows that the header is judged by
_MOST_TITLES = 30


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
            raise InputError(f"{place}: {cause}", ragged_hint(number))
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
            return InputError(f"{self.file}, {flags.columns}: {cause}", hint)
        if self.lower:
            hint = (
                f"if row {self.row} is a title, pass {flags.header_row(self.lower)}; otherwise "
                f"{hint}"
            )
        return InputError(f"{self.file}, row {self.row}, column {at + 1}: {cause}", hint)


def find_header(file: str, sample: Sequence[Row], layout: Layout) -> Header:
    """The first row below any title, or `layout.column_names`, judged by the rows of `sample`."""
    stripped = ((number, [cell.strip() for cell in cells]) for number, cells in sample)
    rows = [(number, cells) for number, cells in stripped if any(cells)]
    if not rows:
        below = f" from row {layout.header_row} on" if layout.header_row else ""
        raise InputError(f"{file} is empty{below}")
    top, cells = 0, list(layout.column_names)
    if not (layout.header_row or layout.column_names):
        del rows[: _titles(rows, layout)]
    if layout.header_row or not layout.column_names:
        top, cells = rows.pop(0)
    if not rows:
        raise InputError(f"{file} has a header and no rows of data")
    given = [column_name(cell) for cell in layout.column_names or cells]
    width = _used(given)
    needed = _commonest((_used(cells) for _, cells in rows), width)
    length = _commonest((len(cells) for _, cells in rows), width)
    labels = UNNAMED if any(cells[0] for _, cells in rows) else ""
    names = [given[0] or labels, *given[1:width]] if width else []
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
            f"{flags.columns} and {flags.header_row}; if the cells are split wrongly, pass "
            f"{flags.delimiter}",
        )
    if top and not layout.header_row and _is_data(cells[:width], rows, layout):
        raise InputError(
            f"{file}, row {top}: the header looks like data ({some_of(cells[:width], 5)})",
            f"name the columns with {flags.columns('a,b,c')}; if it is the header, pass "
            f"{flags.header_row(top)}",
        )
    first: dict[str, int] = {}
    for at, name in enumerate(names):
        if name and first.setdefault(name, at) != at:
            raise header.fault(at, f'the name "{name}" is that of column {first[name] + 1} too')
    return header


def _titles(rows: Sequence[Row], layout: Layout) -> int:
    """How many rows stand above a header that is beyond doubt.

    Each must be far too short to be the header. The next must have a name for every column, and
    some name must be clearly unlike the cells below it.
    """
    width = _commonest((_used(cells) for _, cells in rows), 0)
    for count, (_, cells) in enumerate(rows[:_MOST_TITLES]):
        if sum(map(bool, cells)) > max(width // 2, 1) or width < 2:
            names, below = cells[:width], rows[count + 1 :]
            used = {at for _, row in below for at, cell in enumerate(row) if cell and at} | {0}
            words = {name for name in names if name and not _is_value(name)}
            is_named = len(words) >= len(used) - (not names[0]) and len(words) == sum(
                map(bool, names)
            )
            return count if count and is_named and _likeness(names, below, layout) is None else 0
    return 0


def _is_value(cell: str) -> bool:
    return unit_of(cell) is not None or is_date(cell)


def _commonest(sizes: Iterable[int], preferred: int) -> int:
    counts = Counter(sizes)
    return max(counts, key=lambda size: (counts[size], size == preferred))


def _is_data(header: list[str], rows: Sequence[Row], layout: Layout) -> bool:
    """Whether most of the names are like the cells below them, and none is clearly not."""
    numbered = [number for cell in header if (number := readings(cell).get(".")) is not None]
    steps = {round(high - low, 6) for low, high in pairwise(numbered)}
    if len(steps) == 1 and (steps == {1} or (len(numbered) > 2 and min(steps) > 0)):
        return False  # Positions, years or wavelengths.
    return 2 * (_likeness(header, rows, layout) or 0) > len(header)


def _likeness(header: list[str], rows: Sequence[Row], layout: Layout) -> int | None:
    """How many of the names are like the cells below them, or None if one is clearly not."""
    absent, alike = layout.absence(), 0
    others = [cells for _, cells in rows if cells[: len(header)] != header]
    for at, name in enumerate(header):
        below = Counter(cells[at] for cells in others if at < len(cells))
        below = Counter({cell: count for cell, count in below.items() if cell not in absent})
        if name in absent or not below:
            continue
        if 2 * sum(count for cell, count in below.items() if _is_value(cell)) > below.total():
            if not _is_value(name) and name not in below:
                return None
            alike += 1
        elif name in below:
            alike += 1
        elif min(below.values()) > 1:  # Each of its values recurs, and the name is none of them.
            return None
    return alike


def _lower_header(rows: Sequence[Row], width: int) -> int | None:
    """The first row that has a different word for every column."""
    for number, cells in rows[:_MOST_TITLES]:
        if len({cell for cell in cells if cell and not readings(cell)}) >= width:
            return number
    return None


def _used(cells: list[str]) -> int:
    """The position of the last cell that is not empty, counted from 1."""
    return next((at for at in range(len(cells), 0, -1) if cells[at - 1].strip()), 0)
