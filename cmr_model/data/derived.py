"""A number that is computed from others, and compared with its cuts as it would be on paper.

Floats settle a row that is far from every cut. Any other row is computed again in fractions, from
the digits of its cells.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from cmr_model.data.cells import Floats, Mask
from cmr_model.data.columns import Numeric
from cmr_model.data.quantities import Quantities
from cmr_model.data.table import Table
from cmr_verify import CmrError
from cmr_verify.toolkit import Definition, Linear, cuts_reached

_ROUNDING = 2.0**-50  # For each term of a sum. It is eight times what one operation can lose.
_UNDERFLOW = 1e-250


class Computed(NamedTuple):
    """A derived number on some rows."""

    reached: Mask  # [rows, cuts]
    undefined: Mask  # 0 over 0


@dataclass(frozen=True)
class Derived(Numeric):
    """The number that a `definition` gives. The schema fills in the `sources` that it reads."""

    definition: str = ""
    sources: tuple[Numeric, ...] = field(default=(), compare=False, repr=False)

    kind = "derived"
    roles = ("concept",)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.missing:
            raise self.refusal('a derived number has no "missing"', "its columns have their own")
        try:
            _ = self.expression
        except CmrError as error:
            raise self.refusal(error.message, error.hint) from None

    @cached_property
    def expression(self) -> Definition:
        """The definition, parsed."""
        return Definition.parse(self.definition)

    def values(self, table: Table) -> Floats:
        """Roughly, to choose cuts by. They are NaN where the number is absent or infinite."""
        numbers = [source.numbers(table) for source in self.sources]
        with np.errstate(all="ignore"):
            (top, _), (bottom, _) = (_estimate(each, numbers) for each in self._sides)
            values = top / bottom
        return np.where(np.isfinite(values), values, np.nan)

    def read(self, table: Table) -> Mask:
        return self.compute(table).reached

    def compute(self, table: Table) -> Computed:
        """Which cuts each row of the `table` reaches. A row with a blank column reaches none."""
        numbers = [source.numbers(table) for source in self.sources]
        present = np.all([~np.isnan(each.values) for each in numbers], 0)
        limits = np.array([float(cut.value) for cut in self.cuts])
        with np.errstate(all="ignore"):
            (top, top_error), (bottom, bottom_error) = (_estimate(s, numbers) for s in self._sides)
            value = top / bottom
            error = 4 * (top_error + abs(value) * bottom_error) / abs(bottom) + _UNDERFLOW
            below, above = limits.searchsorted(value - error), limits.searchsorted(value + error)
            is_clear = (abs(bottom) > 2 * bottom_error) & np.isfinite(value + error)
        count, undefined = np.where(present, below, 0), np.zeros(len(table), bool)
        rows = np.flatnonzero(present & ~(is_clear & (below == above)))
        codes = np.column_stack([each.cells.codes[rows] for each in numbers])
        kinds, kind_of = np.unique(codes, axis=0, return_inverse=True)
        exact = [self._exactly(numbers, kind) for kind in kinds.tolist()]
        count[rows] = np.array([each or 0 for each in exact], int)[kind_of.ravel()]
        undefined[rows] = np.array([each is None for each in exact], bool)[kind_of.ravel()]
        return Computed(np.arange(len(self.cuts)) < count[:, None], undefined)

    @property
    def _sides(self) -> tuple[Linear, Linear]:
        """The numerator and the denominator, with each column under its place in `sources`."""
        places = {source.name: str(at) for at, source in enumerate(self.sources)}
        renamed = self.expression.renamed(places)
        return renamed.numerator, renamed.denominator

    def _exactly(self, numbers: Sequence[Quantities], codes: Sequence[int]) -> int | None:
        """How many cuts a row with these cells reaches. None for 0 over 0."""
        cells = zip(self.sources, numbers, codes, strict=True)
        value = self.expression.at({source.name: own.exact(code) for source, own, code in cells})
        return None if value is None or value != value else cuts_reached(value, self.cuts)


def _estimate(total: Linear, numbers: Sequence[Quantities]) -> tuple[Floats, Floats]:
    """A sum in floats, and a bound on its error."""
    value = np.full(len(numbers[0].values), float(total.constant))
    size = abs(value)
    for place, weight in total.weights:
        term = float(weight) * numbers[int(place)].meant
        value, size = value + term, size + abs(term)
    return value, size * _ROUNDING * (len(total.weights) + 1) + _UNDERFLOW
