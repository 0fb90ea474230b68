"""Warnings before training: columns that give a target away, typos, and words taken for none."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cmr_model.data.columns import Categorical, Numeric, Valued
from cmr_model.data.schema import Schema
from cmr_model.data.table import Table
from cmr_verify.toolkit import some_of

# A column gives a target away if it ends this share of the errors of guessing the commonest class.
GIVEAWAY = 0.9
_MOST_ROWS = 50_000  # that are looked at for it
_MOST_STEPS = 2_000_000  # for a column of numbers, beyond which neighbouring values are pooled

Codes = NDArray[np.intp]


def screen(table: Table, schema: Schema) -> Iterator[str]:
    """Notes only: what they find changes neither the schema nor the model."""
    yield from _words_taken_for_missing(table, schema)
    for target in schema.labels("target"):
        yield from _lone_classes(table, target)
    if len(table) > _MOST_ROWS:
        table = table.take(np.random.default_rng(0).choice(len(table), _MOST_ROWS, replace=False))
    for target in schema.labels("target"):
        yield from _giveaways(table.take(table.values(target.name).present), schema, target)


def _giveaways(table: Table, schema: Schema, target: Valued) -> Iterator[str]:
    tasks = target.read(table)
    classes = _codes(
        tasks.sum(1) if isinstance(target, Numeric) else tasks.argmax(1) + tasks.any(1)
    )
    baseline = len(classes) - np.bincount(classes).max(initial=0)
    # Concept labels are meant to explain the target; what matters is what the model is given.
    for column in schema.having("input") or schema.having("concept"):
        if baseline < 10 or not isinstance(column, Valued):
            continue
        if (errors := _errors_alone(table, column, classes)) <= (1 - GIVEAWAY) * baseline:
            yield (
                f'column "{column.name}" may give the target away: alone it predicts '
                f'"{target.name}" in {1 - errors / len(classes):.1%} of rows. If it is not '
                f'known at the time of the decision, pass --ignore "{column.name}"'
            )


def _errors_alone(table: Table, column: Valued, classes: Codes) -> int:
    """How many rows the best small rule on this one column gets wrong."""
    kinds = classes.max() + 1
    if isinstance(column, Numeric):
        values = _codes(np.nan_to_num(column.numbers(table).values, nan=-np.inf))
        most = max(_MOST_STEPS // kinds**2, kinds)
        values = values * most // (values.max() + 1) if values.max() >= most else values
    elif isinstance(column, Categorical):
        values = _codes(column.match(table))
    else:
        values = column.read(table)[:, 0] + 2 * table.values(column.name).present
    counts = np.bincount(values * kinds + classes, minlength=(values.max() + 1) * kinds)
    counts = counts.reshape(-1, kinds)
    if isinstance(column, Numeric):
        return len(classes) - _right_in_ranges(counts, kinds + 1)
    best = counts.max(1)
    return len(classes) - int(best[best > 1].sum())  # A value seen once predicts nothing.


def _right_in_ranges(counts: Codes, ranges: int) -> int:
    """The most rows that so many ranges of rising values get right, each naming one class."""
    below = np.vstack([np.zeros_like(counts[:1]), counts.cumsum(0)])
    best = below.max(1, keepdims=True)
    for _ in range(ranges - 1):
        best = (below + np.maximum.accumulate(best - below)).max(1, keepdims=True)
    return int(best[-1, 0])


def _codes(values: NDArray[Any]) -> Codes:
    return np.unique(values, return_inverse=True)[1]


def _lone_classes(table: Table, target: Valued) -> Iterator[str]:
    if isinstance(target, Categorical):
        values, first, counts = np.unique(
            target.match(table), return_index=True, return_counts=True
        )
        once = sorted(zip(first[counts == 1], values[counts == 1], strict=True))
        if lone := [f'"{target.values[v]}" (row {table.rows[at]})' for at, v in once if v >= 0]:
            yield f'the target "{target.name}" has classes that occur once: {some_of(lone, 5)}'


def _words_taken_for_missing(table: Table, schema: Schema) -> Iterator[str]:
    """Among categories `NA` may be one, and so may any word where absence is spelt two ways."""
    markers = [marker for marker in table.missing if marker not in table.layout.missing]
    columns: dict[str, list[str]] = {}
    for column in schema.columns:
        if isinstance(column, Categorical) and column.role != "ignore":
            cells = table.columns[table.require(column.name)]
            found = cells.tally(cells.texts.among(markers))
            for word in filter(str.isalpha, found):
                if word == "NA" or len(found) > 1:
                    columns.setdefault(word, []).append(f'"{column.name}"')
    for word, names in columns.items():
        yield (
            f'"{word}" is read as a missing value in column {some_of(names, 5)}; '
            f"if it is a category, pass --not-missing {word}"
        )
