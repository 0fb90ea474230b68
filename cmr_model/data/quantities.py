"""The numbers of a column, and their exact comparison with cuts."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from decimal import Decimal
from fractions import Fraction
from functools import cached_property

import numpy as np

from cmr_model.data.cells import Cells, Floats, Mask
from cmr_model.data.spellings import DAYS, exactly
from cmr_verify.toolkit import Cut

_LEAST_EXPONENT = -2000
_MICROSECONDS = 86_400_000_000  # in a day


@dataclass(frozen=True, eq=False)
class Quantities:
    """The numbers of a column. `mark` is empty unless the column calls for just one."""

    name: str
    cells: Cells
    of_texts: Floats
    mark: str
    assumed: str  # a cell with two readings, where nothing in the column shows the mark
    unit: str = ""
    order: str = ""  # of day and month, where its dates need one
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
        if self.unit == DAYS:  # Eight hours are a third of a day.
            return Fraction(round(Fraction(number) * _MICROSECONDS), _MICROSECONDS)
        if self.float32 and number in self.widened:
            return Fraction(str(self.widened[number]))
        written = exactly(self.cells.texts.at([code])[0], number)
        if written.adjusted() < _LEAST_EXPONENT:  # Only its sign could matter beside other numbers.
            return Fraction(int(written.compare(0)), 10**-_LEAST_EXPONENT)
        return Fraction(str(number)) if _is_printed(number, written) else Fraction(written)

    def compare(self, cuts: Sequence[Cut]) -> tuple[Mask, Floats, list[str]]:
        """Which rising `cuts` each row reaches, `[rows, cuts]`; floats that agree; and notes.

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
        count = np.zeros(len(given), np.min_scalar_type(len(cuts)))
        for cut in cuts:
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
            count += passes
        reached = np.arange(len(cuts), dtype=count.dtype)[:, None] < self.cells.spread(count, 0)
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


def plain(number: float) -> str:
    """A number for a message: `25` or `0.00005`, not `25.0` or `5e-05`."""
    return np.format_float_positional(number + 0.0, trim="-")


def _is_printed(number: float, written: Decimal) -> bool:
    """Whether `written` is a float printed to many digits, as `%.17g` prints 0.3 with nines."""
    last_place = Decimal(1).scaleb(int(written.as_tuple().exponent))
    return 2 * abs(Decimal(number) - written) <= last_place
