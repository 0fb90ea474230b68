"""A column as numbers: which decimal mark it has, and which side of a cut each number is on."""

from collections.abc import Sequence
from dataclasses import dataclass
from decimal import Decimal
from functools import cached_property

import numpy as np

from cmr_model.data.cells import MARKS, TWO_READINGS, Cells, Floats, Mask
from cmr_model.data.table import Table
from cmr_model.data.values import exactly, plain, readings
from cmr_verify import InputError
from cmr_verify.toolkit import Cut

_OTHER = {".": ",", ",": "."}
_WORDS = {".": "point", ",": "comma"}
_USUAL = {",": ".", ";": ","}  # The decimal mark that goes with a delimiter.


@dataclass(frozen=True, eq=False)
class Quantities:
    """The numbers of a column. `mark` is empty unless the column calls for just one."""

    name: str
    cells: Cells
    of_texts: Floats
    mark: str
    assumed: str  # a cell with two readings, where nothing in the column shows the mark

    @cached_property
    def values(self) -> Floats:
        """For each row the nearest float, or NaN."""
        return self.cells.spread(self.of_texts, np.nan)

    def compare(self, cuts: Sequence[Cut]) -> tuple[Mask, Floats, list[str]]:
        """`[rows, cuts]`: which are reached, exactly. Also floats that agree with that, and notes.

        Rounding keeps order, so only a cell that has the same float as a cut needs its digits read.
        """
        numbers, notes, printed = self.of_texts.copy(), [], []
        tied = np.flatnonzero(np.isin(numbers, [float(cut.value) for cut in cuts]))
        texts = dict(zip(tied.tolist(), self.cells.texts.at(tied), strict=True))
        reached = np.empty((len(cuts), len(self.cells.codes)), bool)
        for column, cut in enumerate(cuts):
            limit = float(cut.value)
            passes = self.of_texts > limit
            for at in tied[self.of_texts[tied] == limit].tolist():
                written, meant = exactly(texts[at], limit), Decimal(plain(limit))
                if written != meant and not _is_printed(limit, written):
                    meant = written
                    numbers[at] = np.nextafter(limit, np.inf * (1 if meant > cut.value else -1))
                passes[at] = cut.reached(meant)
                if passes[at] != cut.reached(written):
                    printed.append(
                        f'column "{self.name}": {texts[at]} is read as {plain(limit)}, '
                        "which a program prints that way"
                    )
            notes += self._widened(cut, passes)
            reached[column] = self.cells.spread(passes, False)
        return reached.T, self.cells.spread(numbers, np.nan), printed[:1] + notes

    def _widened(self, cut: Cut, passes: Mask) -> list[str]:
        """A warning where a cell is the cut in float32, and so lands on its other side.

        The cell is left as it is: a proof is about the number that was given.
        """
        with np.errstate(over="ignore"):
            narrow = np.float32(float(cut.value))
        if Decimal(str(narrow)) != cut.value or float(narrow) == float(cut.value):
            return []
        found = (self.of_texts == float(narrow)) & (passes != cut.reached(cut.value))
        if not self.cells.spread(found, False).any():
            return []
        return [
            f'column "{self.name}": {float(narrow)} looks like {narrow!s} in float32, but is '
            f"compared as it is, so it falls on the other side of {cut.name(self.name)}; "
            "keep the column float32, or round it"
        ]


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
        if (others := texts.marks == MARKS[other := _OTHER[mark or "."]]).any():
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
    codes = [number for marker in table.missing for number in readings(marker).values()]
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
    open_cells = {  # By the mark that they hold.
        mark: texts.at([int(some.argmax())])[0]
        for mark in MARKS
        if (some := used & (texts.marks >= TWO_READINGS) & _holding(cells, mark)).any()
    }
    taken, assumed = next(iter(shown)) if len(shown) == 1 else "", ""
    usual = _USUAL.get(table.layout.delimiter or ",")
    for held, cell in open_cells.items():
        if not shown:
            taken = remembered or ("." if held == usual == "." else "")
            assumed = cell
        # The other reading is the usual one in such a file. A single column has no delimiter.
        unusual = taken != held == usual and len(table.columns) > 1
        if not taken or (unusual and (not shown or (held == "." and remembered != taken))):
            own = {mark: (name, example) for mark, example in shown.items()}
            raise _two_readings(table, name, cell, own or table.shown, remembered)
    if assumed:
        table.assumed.setdefault(taken, (name, assumed))
    for mark, (column, cell) in table.assumed.items():
        if _OTHER[mark] in table.shown:
            against = {_OTHER[mark]: table.shown[_OTHER[mark]]}
            raise _two_readings(table, column, cell, against, "")
    return taken, assumed


def _holding(cells: Cells, mark: str) -> Mask:
    return cells.texts.shaped(lambda shape: mark in shape)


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
    place = f'{table.name}, row {table.rows[_rows_of(table, name, cell)][0]}, column "{name}"'
    return InputError(f"{place}: {cause}", "pass --decimal . or --decimal ,")


def _rows_of(table: Table, name: str, cell: str) -> Mask:
    rows = table.reading({table.require(name): cell})
    return rows if rows.any() else np.ones(len(table), bool)


def _is_printed(number: float, written: Decimal) -> bool:
    """Whether `written` is a float printed to many digits, as `%.17g` prints 0.3 with nines."""
    last_place = Decimal(1).scaleb(int(written.as_tuple().exponent))
    return 2 * abs(Decimal(number) - written) <= last_place
