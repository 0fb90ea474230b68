"""A schema's columns as tables to look clean values up in: for a few records, and for a graph.

`encode` reads whatever people write, and is the plain twin.
"""

import math
from bisect import bisect_right
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from cmr_model.core.samples import Raw, Samples
from cmr_model.data.cells import missing_codes, spelling, truth
from cmr_model.data.columns import Categorical, Numeric, Valued
from cmr_model.data.encoding import is_needed, stand_in
from cmr_model.data.schema import Schema
from cmr_model.data.table import column_name, folded
from cmr_verify.toolkit import Cut

_TRUTHS = ("1", "0", "1.0", "0.0", "yes", "no", "true", "false", "y", "n", "t", "f")
_FEW = 16  # records
_EXACT = 2**53


@dataclass(frozen=True, eq=False)
class Lookup:
    """`outcomes` has a row of the column's concepts for each kind of value, and last for none.

    A number has the row of how many `thresholds` it reaches, and a text that of its spelling. For
    categories, the last row but one is that of an unseen one.
    """

    column: Valued
    outcomes: NDArray[np.bool_]
    spellings: Mapping[str, int]  # with those of a missing value
    thresholds: list[float]
    codes: list[float]  # numbers that stand for no value

    @property
    def absent(self) -> int:
        """The row of a missing value. Only a column with `missing` may have one."""
        return len(self.outcomes) - 1


def lookup(column: Valued, missing: Collection[str]) -> Lookup:
    """`missing` holds the spellings of a missing value."""
    spellings: dict[str, int] = {}
    thresholds: list[float] = []
    if isinstance(column, Numeric):
        thresholds = list(map(_least_float, column.cuts))
        present = np.tri(len(thresholds) + 1, len(thresholds), -1)
    elif isinstance(column, Categorical):
        present = np.eye(len(column.values) + 1, len(column.values))
        for at, value in enumerate(column.values):
            ways = (value, f"{value}.0")
            spellings |= {w: at for w in ways if spelling(w) == value == column.value_of(w)}
    else:
        present = np.eye(2, 1, -1)
        cases = (case(word) for word in _TRUTHS for case in (str.lower, str.title, str.upper))
        spellings = {word: int(bool(truth(word))) for word in cases}
    outcomes = np.pad(present, ((0, 1), (0, int(column.missing)))).astype(bool)
    outcomes[-1, present.shape[1] :] = True
    spellings |= dict.fromkeys(("", *missing), len(present))
    codes = missing_codes(missing)
    return Lookup(column, outcomes, spellings, thresholds, codes)


def _least_float(cut: Cut) -> float:
    """The least float that reaches the cut."""
    threshold, strict = cut.as_float()
    return math.nextafter(threshold, math.inf) if strict else threshold


class RecordReader:
    """Reads a few records of a plain table, if there is nothing to say of any value in them."""

    def __init__(self, schema: Schema, needed: Collection[str] | None) -> None:
        self._lookups = [lookup(c, schema.missing_values) for c in schema.labels("concept")]
        self._spare = {
            each.column.name: stand_in(each.column)
            for each in self._lookups
            if not is_needed(each.column, needed)
        }
        with np.errstate(over="ignore"):  # A cut that has passed through float32 gets a warning.
            self._doubtful = {
                each.column.name: {
                    *each.codes,
                    *(n for t in each.thresholds if (n := float(np.float32(t))) != t and n % 1),
                }
                for each in self._lookups
            }
        self._names = {column.name for column in schema.columns}
        self._folded = set(map(folded, self._names))
        self._tasks = len(schema.tasks)

    def read(self, data: Any) -> Samples | None:
        """None where it takes `encode`."""
        records = _records(data)
        if not records or any(map(self._is_odd, records)):
            return None
        blocks, numbers, unread = [], {}, dict[str, NDArray[np.bool_]]()
        for each in self._lookups:
            name = each.column.name
            if name in self._spare and not any(name in record for record in records):
                blocks.append(self._spare[name][None].repeat(len(records), 0))
                names = each.column.concepts
                unread |= dict.fromkeys(names, np.ones(len(records), bool))
                continue
            values = [record.get(name) for record in records]
            rows = [self._row(each, value) for value in values]
            refused = each.absent in rows and not each.column.missing
            if refused or -1 in rows or name not in records[0]:
                return None
            blocks.append(each.outcomes.take(rows, 0))
            if each.thresholds:
                numbers[name] = np.array(values, float)
        concepts = np.concatenate(blocks, 1, dtype=np.float32)
        tasks = np.full((len(records), self._tasks), np.nan, np.float32)
        return Samples(concepts, concepts, tasks, raw=Raw(numbers, {}, unread))

    def _is_odd(self, record: Mapping[Any, Any]) -> bool:
        """Whether a further key may be a column's name, or its value a column of values."""
        others = record.keys() - self._names
        return any(
            not isinstance(key, str) or folded(column_name(key)) in self._folded for key in others
        ) or not all(type(value) in _PLAIN for value in record.values())

    def _row(self, each: Lookup, value: Any) -> int:
        """-1 for a value that is not clean."""
        if value is None or value != value:
            return each.absent
        if not each.thresholds:
            return each.spellings.get(str(value), -1)
        if type(value) not in _NUMBERS or not abs(value) < _EXACT:
            return -1
        doubtful = value in self._doubtful[each.column.name]
        return -1 if doubtful else bisect_right(each.thresholds, value)


_NUMBERS = {int, float, np.int64, np.int32, np.float64}
_PLAIN = {*_NUMBERS, str, bool, np.bool_, np.str_, type(None)}


def _records(data: Any) -> list[Mapping[Any, Any]]:
    """Empty unless it is a few records."""
    if isinstance(data, pd.DataFrame):
        if not (0 < len(data) <= _FEW and data.columns.is_unique):
            return []
        if any(
            (kind.kind == "f" and kind != np.float64) or kind == "category" for kind in data.dtypes
        ):
            return []  # As objects, they would be widened.
        names = data.columns.tolist()
        return [dict(zip(names, row, strict=True)) for row in data.to_numpy(object).tolist()]
    records = [data] if type(data) is dict else data
    is_few = type(records) is list and len(records) <= _FEW
    return records if is_few and all(type(record) is dict for record in records) else []
