"""Derived numbers in SQL, by the method of `exports.derived`. Nothing is divided by a column."""

import math
from collections.abc import Mapping
from fractions import Fraction

from cmr_model.data.derived import Derived
from cmr_model.exports.derived import (
    NEAR_A_CUT,
    SCALE,
    UNDERFLOW,
    largest_exact,
    rounding,
    whole_weights,
)
from cmr_model.exports.sql.columns import Number
from cmr_model.exports.sql.query import Query, Step, When, all_of, any_of, case, chained, fails
from cmr_verify.toolkit import Cut, Linear

_BITS, _ROUGH_BITS = 53, 24
_LARGEST = 1e38  # of a source. PostgreSQL would stop the whole query at an overflow.


class Comparisons:
    """Adds the steps that compare one derived `column`, of the `numbers` that were read."""

    def __init__(self, query: Query, column: Derived, numbers: Mapping[str, Number]) -> None:
        self._query, self._column = query, column
        self._sources = [numbers[source.name] for source in column.sources]
        self._is_present = all_of(f"{each.value} IS NOT NULL" for each in self._sources)
        largest, name = query.dialect.number(_LARGEST), column.name
        in_range = all_of(f"ABS({each.value}) < {largest}" for each in self._sources)
        self._in_range = query.define(Step.ARITHMETIC, f"{name} in range", in_range)
        is_short = case([When(in_range, all_of(map(self._has_few_places, self._sources)))])
        self._is_short = query.define(Step.ARITHMETIC, f"{name} has few places", is_short)
        is_huge = all_of([self._is_present, fails(self._in_range)])
        query.refuse(is_huge, f"{name} is computed from a number that is out of range")
        self._excesses: dict[Fraction, str] = {}
        self._below: str | None = None
        if column.expression.is_ratio:
            above = self._sign(f"{name} numerator", column.expression.numerator)
            self._below = self._sign(f"{name} denominator", column.expression.denominator)
            query.refuse(f"{self._below} = 0 AND {above} = 0", f"{name} is 0 over 0")
            self._require(
                any_of([f"{self._below} IS NULL", f"{self._below} = 0 AND {above} IS NULL"])
            )

    def excess(self, cut: Cut) -> str:
        """A number with the sign of the derived number less the `cut`, or NULL for a blank."""
        limit, expression = Fraction(cut.value), self._column.expression
        if limit not in self._excesses:
            name = f"{self._column.name} vs {cut.value}"
            total = expression.numerator - expression.denominator * limit
            sign = self._sign(name + " unsigned" * bool(self._below), total)
            self._require(f"{sign} IS NULL")
            if self._below:
                turned = case([When(f"{self._below} < 0", f"-{sign}")], sign)
                sign = self._query.define(Step.ARITHMETIC, name, turned, turn=2)
            self._excesses[limit] = sign
        return self._excesses[limit]

    def _require(self, in_doubt: str) -> None:
        self._query.refuse(
            all_of([in_doubt, self._is_present]), f"{self._column.name} {NEAR_A_CUT}"
        )

    def _sign(self, name: str, total: Linear) -> str:
        """A number with the sign of the `total`, or NULL where that is in doubt."""
        dialect, weights = self._query.dialect, whole_weights(total, self._column)
        number = dialect.number
        used = [(each, w) for each, w in zip(self._sources, weights, strict=False) if w]
        rough = self._sum([(each.value, w) for each, w in used], weights[-1])
        size = self._sum([(f"ABS({each.value})", abs(w)) for each, w in used], abs(weights[-1]))
        whole = [(self._scaled(each), w) for each, w in used]
        # The sum is scaled up, and not its error down: PostgreSQL stops at an underflow too.
        margin, narrow = (1 // rounding(self._column, bits) for bits in (_BITS, _ROUGH_BITS))
        floor = number(10.0 ** math.ceil(math.log10(UNDERFLOW * margin)))
        is_rough = any_of(each.is_rough for each, _ in used)
        factor = case([When(is_rough, number(narrow))], number(margin))
        is_exact = [self._is_short, f"{size} < {number(largest_exact(_BITS) // SCALE)}"]
        lines = [
            When(fails(self._in_range), "NULL"),
            When(f"ABS({rough}) * {factor} > {size} + {floor}", rough),
            When(all_of(is_exact), self._sum(whole, weights[-1] * SCALE)),
        ]
        return self._query.define(Step.ARITHMETIC, name, case(lines), turn=1)

    def _scaled(self, source: Number) -> str:
        """As a whole number of the smallest unit that is summed exactly."""
        dialect = self._query.dialect
        return f"{dialect.whole}({source.value} * {dialect.number(SCALE)})"

    def _has_few_places(self, source: Number) -> str:
        unchanged = f"{self._scaled(source)} / {self._query.dialect.number(SCALE)} = {source.value}"
        return all_of([unchanged, fails(any_of([source.is_long, source.is_rough]))])

    def _sum(self, terms: list[tuple[str, float]], constant: float) -> str:
        dialect = self._query.dialect
        parts = [each if w == 1 else f"{dialect.number(w)} * {each}" for each, w in terms]
        parts += [dialect.double(constant)] if constant or not parts else []
        return chained(" + ", parts)
