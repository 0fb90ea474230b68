"""Formulas on rows whose concepts place a number between two cuts, but no more exactly."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import product
from math import isnan, prod

from cmr_verify.errors import UnknownError
from cmr_verify.logic.formula import Formula
from cmr_verify.logic.scope import Scope
from cmr_verify.logic.tables import Inputs, pack
from cmr_verify.rulebook.numbers import Cut, Number

MOST_PLACINGS = 4096


def somewhere(
    formula: Formula,
    inputs: Inputs,
    chosen: Callable[[Formula], int],
    raw: Mapping[str, Iterable[float]] | None = None,
) -> int:
    """The rows on which a formula is true for some numbers within the row's ranges.

    So a formula is sure to be true where its negation is true nowhere. The inputs' rulebook has the
    formula's added thresholds. `raw` gives some numbers for each row, NaN where one is not known.
    """
    rulebook = inputs.rulebook
    if not rulebook.added:
        return inputs.evaluate(formula, chosen)
    open_ = rulebook.added & Scope([formula], rulebook).direct
    choices = [
        _placings(number, open_, inputs, list((raw or {}).get(number.name, ())))
        for number in rulebook.numbers.values()
        if not open_.isdisjoint(number.cuts)
    ]
    if prod(map(len, choices)) > MOST_PLACINGS:
        raise UnknownError(
            f"the comparisons between cuts split a row into more than {MOST_PLACINGS:,} cases",
            "split the statement, or compare at the cuts",
        )
    found = 0
    for placing in product(*choices):
        tables = {name: table for each in placing for name, table in each.items()}
        found |= inputs.deciding(tables).evaluate(formula, chosen)
    return found


def reaching(cut: Cut, numbers: Sequence[float]) -> list[bool | None]:
    """Whether each number reaches a cut, and None where it is NaN."""
    known = {value: cut.reached(value) for value in set(numbers) if not isnan(value)}
    return [known.get(value) for value in numbers]


def _placings(
    number: Number, open_: frozenset[str], inputs: Inputs, raw: Sequence[float]
) -> list[dict[str, int]]:
    """Tables for the open thresholds: in the k-th, a row reaches the first k within its range."""
    bands: list[list[str]] = [[]]
    edges = [inputs.ones]  # Band i lies between the tables i and i + 1.
    for name in number.cuts:
        if name in open_:
            bands[-1].append(name)
        elif name not in inputs.rulebook.added:
            bands.append([])
            edges.append(inputs.concepts[name])
    edges.append(0)
    unknown = inputs.ones ^ pack(not isnan(value) for value in raw)
    reached = {name: pack(reaching(number.cuts[name], raw)) for band in bands for name in band}
    return [
        {
            name: edges[i + 1] | edges[i] & (reached[name] | (unknown if rank < k else 0))
            for i, band in enumerate(bands)
            for rank, name in enumerate(band)
        }
        for k in range(max(map(len, bands)) + 1 if unknown else 1)
    ]
