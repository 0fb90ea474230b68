"""Derived numbers as steps of a graph. A query computes them by the same method.

A graph has only floats. Each comparison becomes the sign of a sum with whole weights. That sign is
certain where the sum is far from 0, beside its terms. It is also certain where every column has at
most four decimal places, and the sum is small enough to be computed without rounding. Any other
row gets no decision.
"""

import math
from collections.abc import Mapping, Sequence
from fractions import Fraction

import numpy as np

from cmr_model.data.derived import Derived
from cmr_model.exports.graph import Graph
from cmr_model.exports.outputs import refuse
from cmr_verify import InputError
from cmr_verify.toolkit import Linear

NEAR_A_CUT = "is within rounding error of a cut"
SCALE = np.float64(10_000)
UNDERFLOW = np.float64(1e-30)
_LARGEST_WEIGHT = 10**200
_DIGITS = {"wide": 53, "narrow": 24}  # The bits of a float64, and of a float32.


def derived_concepts(graph: Graph, column: Derived, numbers: Mapping[str, str]) -> str:
    """`[batch, cuts]`, from the `[batch, 1]` of each column in `numbers`. A blank there is NaN."""
    top, bottom = column.expression.numerator, column.expression.denominator
    given = {source.name: numbers[source.name] for source in column.sources}
    blank = graph.any(graph.joined([graph("IsNaN", each) for each in given.values()]))
    present = graph("Not", blank)
    given = {name: graph("Where", blank, np.float64(0), each) for name, each in given.items()}
    signs = _Signs(graph, column, given, present)
    excess = signs.of([top - bottom * Fraction(cut.value) for cut in column.cuts])
    if column.expression.is_ratio:
        below, zero = signs.of([bottom]), np.float64(0)
        both = (graph("Equal", each, zero) for each in (signs.of([top]), below))
        refuse(graph, graph("And", present, graph("And", *both)), f"{column.name} is 0 over 0")
        excess = graph("Where", graph("Less", below, zero), graph("Neg", excess), excess)
    is_weak = np.array([not cut.strict for cut in column.cuts])
    on_the_cut = graph("And", graph("Equal", excess, np.float64(0)), is_weak)
    return graph("And", graph("Or", graph("Greater", excess, np.float64(0)), on_the_cut), present)


def whole_weights(total: Linear, column: Derived) -> list[float]:
    """Whole numbers in proportion to the weights of the column's sources, and to the constant."""
    own = dict(total.weights)
    parts = [*(own.get(source.name, Fraction(0)) for source in column.sources), total.constant]
    whole = [int(each * math.lcm(*(part.denominator for part in parts))) for each in parts]
    if max(map(abs, whole)) > _LARGEST_WEIGHT:
        raise InputError(f"a cut of {column.name} has too many digits to be exported")
    return [float(each // (math.gcd(*whole) or 1)) for each in whole]


def rounding(column: Derived, bits: int) -> float:
    """How far such a sum may be off in floats of so many `bits`, as a share of its terms' sizes."""
    return (len(column.sources) + 2) * 2.0 ** (2 - bits)


def largest_exact(bits: int) -> float:
    """Whole numbers whose sizes add up to less are summed exactly, in floats of so many `bits`."""
    return 2.0 ** (bits - 4)


class _Signs:
    """Gives numbers that have the signs of some sums, and refuses a row where it cannot."""

    def __init__(self, graph: Graph, column: Derived, given: Mapping[str, str], present: str):
        self._graph, self._column, self._given, self._present = graph, column, given, present
        self._whole = {n: graph("Round", graph("Mul", each, SCALE)) for n, each in given.items()}
        numbers, whole = (graph.joined(list(each.values())) for each in (given, self._whole))
        is_long = graph("Not", graph("Equal", graph("Div", whole, SCALE), numbers))
        self._is_short = graph("Not", graph.any(is_long))
        # A long number that float32 holds has been widened, and stands for a shorter one.
        narrowed = graph.cast(graph.cast(numbers, np.float32), np.float64)
        is_widened = graph.any(graph("And", is_long, graph("Equal", narrowed, numbers)))
        # Some runtimes compute in float32. There, this constant is 1.
        is_narrow = graph("Equal", graph.cast(present, np.float64), np.float64(1 + 2**-40))
        has_float32 = any(source.float32 for source in column.sources)
        wide, narrow = (np.float64(rounding(column, bits)) for bits in _DIGITS.values())
        self._rounding = graph(
            "Where", graph("Or", is_narrow, is_widened), narrow, narrow if has_float32 else wide
        )
        wide, narrow = (np.float64(largest_exact(bits)) for bits in _DIGITS.values())
        self._largest = graph("Where", is_narrow, narrow, wide)

    def of(self, totals: Sequence[Linear]) -> str:
        """`[batch, totals]`."""
        graph = self._graph
        weights = np.array([whole_weights(total, self._column) for total in totals]).T
        rough, size = self._sum(self._given, weights, np.float64(1))
        exact, whole_size = self._sum(self._whole, weights, SCALE)
        error = graph("Add", graph("Mul", size, self._rounding), UNDERFLOW)
        is_clear = graph("Greater", graph("Abs", rough), error)
        is_exact = graph("And", graph("Less", whole_size, self._largest), self._is_short)
        in_doubt = graph.any(graph("Not", graph("Or", is_clear, is_exact)))
        reason = f"{self._column.name} {NEAR_A_CUT}"
        refuse(graph, graph("And", in_doubt, self._present), reason)
        return graph("Where", is_clear, rough, exact)

    def _sum(
        self, columns: Mapping[str, str], weights: np.ndarray, scale: np.float64
    ) -> tuple[str, str]:
        """The sums, and the sums of their terms' sizes. No product of matrices rounds them more."""
        graph = self._graph
        total, size = graph.constant(weights[-1] * scale), graph.constant(abs(weights[-1]) * scale)
        for values, own in zip(columns.values(), weights, strict=False):
            term = graph("Mul", values, own)
            total, size = graph("Add", total, term), graph("Add", size, graph("Abs", term))
        return total, size
