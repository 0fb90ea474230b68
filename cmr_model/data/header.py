"""The names of a file's columns, and whether they fit its rows."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

from cmr_model.data.table import Layout, column_name
from cmr_model.data.values import readings
from cmr_verify import InputError
from cmr_verify.toolkit import counted, some_of

Row = tuple[int, list[str]]

UNNAMED = "column 1"  # pandas and R leave their row labels without a name.


@dataclass(frozen=True)
class Header:
    """A name for each column up to the last one in use; an unused column's is empty."""

    file: str
    row: int  # 0 if the file has none
    names: list[str]
    cells: dict[str, str]  # how a row that repeats it would read
    lower: int | None  # a later row that could be the header

    def fit(self, number: int, cells: list[str]) -> list[str] | None:
        """A row cut to the header's width, or None for an empty line."""
        width, used = len(self.names), _used(cells)
        if not used:
            return [""] * width if len(cells) >= min(width, 2) else None
        if used <= width <= len(cells):
            return cells[:width]
        count = len(cells) if len(cells) < width else used
        raise InputError(
            f"{self.file}, row {number}, column {min(count, width) + 1}: the row has "
            f"{counted(count, 'cell')} and the header has {width}",
            "write a delimiter for every cell and put quotes around a value that holds one, "
            f"or pass --skip-row {number} if the row is not data",
        )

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
    needed = Counter(_used(cells) for _, cells in rows).most_common(1)[0][0]
    length = Counter(len(cells) for _, cells in rows).most_common(1)[0][0]
    names = [name or UNNAMED * (at == 0) for at, name in enumerate(given[:width])]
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
