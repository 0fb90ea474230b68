"""A table of clean cells, whatever it was read from, and its columns as numbers.

A file's rows are numbered as a spreadsheet shows them, and others from 1. Whatever could be read
in two ways is refused, with the place, the cause and the option that settles it.
"""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from decimal import Decimal
from fractions import Fraction
from functools import cached_property
from pathlib import Path
from typing import Any, Self
from unicodedata import normalize

import numpy as np
from numpy.typing import NDArray

from cmr_model.core.errors import NoDecisionError
from cmr_model.data.cells import (
    MARKS,
    MISSING,
    TWO_READINGS,
    Cells,
    Floats,
    Mask,
    exactly,
    identity,
    missing_codes,
    readings,
)
from cmr_verify import InputError
from cmr_verify.toolkit import Cut, did_you_mean, some_of

RAGGED_HINT = (
    "write a delimiter for every cell and put quotes around a value that holds one, "
    "or pass --skip-row {} if the row is not data"
)
_RECORD_HINT = "give each record every column, with None where it has no value"
_LEAST_EXPONENT = -2000
_OTHER = {".": ",", ",": "."}
_WORDS = {".": "point", ",": "comma"}
_USUAL = {",": ".", ";": ","}  # The decimal mark that goes with a delimiter.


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
        if both := {"", *self.missing}.intersection(self.not_missing):
            raise InputError(f'--not-missing cannot make a value of "{min(both)}"')

    def absence(self, markers: tuple[str, ...] = MISSING) -> tuple[str, ...]:
        """These spellings of a missing value, as the options change them."""
        spellings = dict.fromkeys(markers + self.missing)
        return tuple(marker for marker in spellings if marker not in self.not_missing)


@dataclass(frozen=True, eq=False)
class Table:
    """Columns of stripped text, and the number of each row. Texts in `missing` are no value."""

    name: str  # in messages
    folder: Path  # where the paths in its cells start
    rows: NDArray[np.int64]
    columns: Mapping[str, Cells]
    layout: Layout
    missing: tuple[str, ...]
    # By its number, the fault of each row with too few or too many cells. Its cells are empty.
    ragged: Mapping[int, str] = field(default_factory=dict)
    # By the name of a column, the records that do not have it as a key.
    lacking: Mapping[str, Sequence[int]] = field(default_factory=dict)
    # By decimal mark: a column and cell that showed it, and one that was assumed to have it.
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
        """The rows whose cells are all empty, and not for being ragged."""
        return self.reading(dict.fromkeys(self.columns, "")) & ~np.isin(self.rows, [*self.ragged])

    def refuse_ragged(self) -> None:
        """Raise the fault of the rows that have too few or too many cells, if there are any."""
        if rows := self.rows[np.isin(self.rows, [*self.ragged])].tolist():
            causes = {row: self.ragged[row] for row in rows}
            message = f"{self.name}, row {rows[0]}: {causes[rows[0]]}"
            hint = RAGGED_HINT.format(rows[0]) if self.layout.delimiter else _RECORD_HINT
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


def column_name(text: str) -> str:
    """A name on one line, in the form in which rulebooks compare names."""
    return " ".join(normalize("NFC", text).split())


def rows_in_words(rows: list[int]) -> str:
    """`row 3`, or `rows 3, 8`."""
    return f"{'rows' if len(rows) > 1 else 'row'} {some_of(rows, 5)}"


def folded(name: str) -> str:
    """Equal for two spellings of a column's name."""
    return re.sub("[-_ ]+", " ", name.casefold())


@dataclass(frozen=True, eq=False)
class Quantities:
    """The numbers of a column. `mark` is empty unless the column calls for just one."""

    name: str
    cells: Cells
    of_texts: Floats
    mark: str
    assumed: str  # a cell with two readings, where nothing in the column shows the mark
    float32: bool = False  # whether a cut that was widened from float32 stands for the cut
    widened: Mapping[float, float] = field(default_factory=dict)  # such numbers, with that cut

    @cached_property
    def values(self) -> Floats:
        """For each row the nearest float, or NaN."""
        return self.cells.spread(self.of_texts, np.nan)

    @cached_property
    def meant(self) -> Floats:
        """The `values`, with each that stands for a cut in float32 as that cut."""
        values = self.values.copy()
        for wide, meant in self.widened.items() if self.float32 else ():
            values[self.values == wide] = meant
        return values

    def exact(self, code: int) -> Fraction:
        """The number in the cells of this code, with the digits by which `compare` judges it."""
        number = float(self.of_texts[code])
        if self.float32 and number in self.widened:
            return Fraction(str(self.widened[number]))
        written = exactly(self.cells.texts.at([code])[0], number)
        if written.adjusted() < _LEAST_EXPONENT:  # Only its sign could matter beside other numbers.
            return Fraction(int(written.compare(0)), 10**-_LEAST_EXPONENT)
        return Fraction(str(number)) if _is_printed(number, written) else Fraction(written)

    def compare(self, cuts: Sequence[Cut]) -> tuple[Mask, Floats, list[str]]:
        """Which `cuts` each row reaches, `[rows, cuts]`; floats that agree with that; and notes.

        Rounding keeps order, so only a cell that has the same float as a cut needs its digits read.
        """
        given, notes, printed = self.of_texts.copy(), [], []
        for wide, meant in self.widened.items():
            if self.float32:
                given[self.of_texts == wide] = meant
            elif self.cells.spread(self.of_texts == wide, False).any():
                notes.append(
                    f'column "{self.name}": {wide} looks like {meant} in float32, but is compared '
                    "as it is, so it falls on the other side of a cut; keep the column float32, "
                    "or round it"
                )
        numbers = given.copy()
        tied = np.flatnonzero(np.isin(numbers, [float(cut.value) for cut in cuts]))
        texts = dict(zip(tied.tolist(), self.cells.texts.at(tied), strict=True))
        texts |= {at: str(given[at]) for at in texts if given[at] != self.of_texts[at]}
        reached = np.empty((len(cuts), len(self.cells.codes)), bool)
        for column, cut in enumerate(cuts):
            limit = float(cut.value)
            passes = given > limit
            for at in tied[given[tied] == limit].tolist():
                written = exactly(texts[at], limit)
                if written == Decimal(str(limit)) or _is_printed(limit, written):
                    passes[at] = cut.reached(limit)
                else:  # It has more digits than a float, so it gets the next one on its side.
                    passes[at] = cut.reached(written)
                    numbers[at] = np.nextafter(limit, np.inf if passes[at] else -np.inf)
                if passes[at] != cut.reached(written):
                    printed.append(
                        f'column "{self.name}": {texts[at]} is read as {plain(limit)}, '
                        "which a program prints that way"
                    )
            reached[column] = self.cells.spread(passes, False)
        return reached.T, self.cells.spread(numbers, np.nan), printed[:1] + notes


def widened(cuts: Iterable[Cut]) -> dict[float, float]:
    """The float32 numbers that cross a cut when they are widened, each with what it prints as."""
    found = {}
    for cut in cuts:
        with np.errstate(over="ignore"):
            narrow = np.float32(float(cut.value))
        wide, meant = float(narrow), float(str(narrow))
        if cut.reached(wide) != cut.reached(meant) and wide % 1:
            found[wide] = meant
    return found


def read_numbers(table: Table, name: str, remembered: str = "") -> Quantities:
    """A column in which every value is a number. `remembered` is its mark in training."""
    cells = table.values(name)
    texts, assumed = cells.texts, ""
    if known := texts.decimal or table.layout.decimal:
        numbers = texts.numbers(known)
        mark = known if (texts.marks != sum(MARKS.values()))[cells.counts > 0].any() else ""
    else:
        mark, assumed = _mark(table, name, remembered)
        numbers = texts.numbers(mark or ".")
        other = _OTHER[mark or "."]
        if (others := texts.marks == MARKS[other]).any():
            numbers = np.where(others, texts.numbers(other), numbers)
    if (bad := cells.spread(np.isnan(numbers), False)).any():
        marked = f" with --decimal {known}" if known and not texts.decimal else ""
        raise table.fault(
            name,
            bad,
            f'"{{}}" is not a finite number{marked}, and this column is one of numbers',
            lambda cell, row: (
                f'correct it, or pass --missing "{cell}" if it stands for no value, --skip-row '
                f'{row} if the row is not data, or in training --categorical "{name}" or '
                f'--ignore "{name}"'
            ),
        )
    codes = missing_codes(table.missing)
    if codes and (bad := cells.spread(np.isin(numbers, codes), False)).any():
        cause = '"{}" equals a number that stands for no value'
        raise table.fault(name, bad, cause, lambda cell, _: f'pass --missing "{cell}" too')
    return Quantities(name, cells, numbers, mark, assumed)


def _mark(table: Table, name: str, remembered: str) -> tuple[str, str]:
    """The decimal mark of a column, and a cell that had to be taken to have it.

    A cell with two readings takes the mark that the rest of its own column shows, or else the one
    that it had in training. Between commas, a point is taken for the mark too. Whatever speaks
    against that gets the cell refused, so another column never changes its value.
    """
    cells = table.values(name)
    texts, used = cells.texts, cells.counts > 0
    present = ~texts.absent(table.missing)
    shown = {
        mark: texts.at([int(only.argmax())])[0]
        for mark, bit in MARKS.items()
        if (only := (texts.marks == bit) & present).any()
    }
    for mark, cell in shown.items():
        table.shown.setdefault(mark, (name, cell))
    open_cells = {}  # Those with two readings, by the mark that they hold.
    for mark in MARKS:
        holding = texts.shaped(re.compile(re.escape(mark)).search)
        if (some := used & (texts.marks >= TWO_READINGS) & holding).any():
            open_cells[mark] = texts.at([int(some.argmax())])[0]
    taken, assumed = next(iter(shown)) if len(shown) == 1 else "", ""
    usual = _USUAL.get(table.layout.delimiter or ",")
    for held, cell in open_cells.items():
        if not shown:
            taken = remembered or ("." if held == usual == "." else "")
            assumed = cell
        # The other reading is the usual one in such a file. A single column has no delimiter.
        unusual = taken != held == usual and len(table.columns) > 1
        # One odd cell must not change what the others have meant since training.
        disputed = remembered not in ("", taken) and taken != usual
        if (
            not taken
            or disputed
            or (unusual and (not shown or (held == "." and remembered != taken)))
        ):
            own = {mark: (name, example) for mark, example in shown.items()}
            error = _two_readings(table, name, cell, own or table.shown, remembered)
            doubtful = cells.spread(texts.marks >= TWO_READINGS, False)
            causes = table.fault(
                name, doubtful, '"{}" can be read in two ways: see --decimal', None
            ).causes
            raise NoDecisionError(error.message, error.hint, causes)
    if assumed:
        table.assumed.setdefault(taken, (name, assumed))
    for mark, (column, cell) in table.assumed.items():
        if _OTHER[mark] in table.shown:
            against = {_OTHER[mark]: table.shown[_OTHER[mark]]}
            raise _two_readings(table, column, cell, against, "")
    return taken, assumed


def _two_readings(
    table: Table, name: str, cell: str, shown: dict[str, tuple[str, str]], remembered: str
) -> InputError:
    ways = readings(cell)
    cause = f'"{cell}" may be {plain(ways["."])} or {plain(ways[","])}'
    for mark, (column, example) in shown.items():
        sign = f"a decimal {_WORDS[mark]}"
        sign = sign if mark in example else f"{_WORDS[_OTHER[mark]]}s between thousands"
        cause += f', and "{example}" in column "{column}" has {sign}'
    if remembered:
        cause += f"; in training, the column's decimal mark was the {_WORDS[remembered]}"
    row = table.rows[table.reading({table.require(name): cell}).argmax()]
    place = f'{table.name}, row {row}, column "{name}"'
    return InputError(f"{place}: {cause}", "pass --decimal . or --decimal ,")


def plain(number: float) -> str:
    """A number for a message: `25` or `0.00005`, not `25.0` or `5e-05`."""
    return np.format_float_positional(number + 0.0, trim="-")


def _is_printed(number: float, written: Decimal) -> bool:
    """Whether `written` is a float printed to many digits, as `%.17g` prints 0.3 with nines."""
    last_place = Decimal(1).scaleb(int(written.as_tuple().exponent))
    return 2 * abs(Decimal(number) - written) <= last_place
