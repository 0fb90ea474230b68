"""How a column is read, as a table to look values up in: for a graph, and for a few records.

`encode` reads whatever people write, and is the plain twin.
"""

import math
from bisect import bisect_right
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from decimal import Decimal
from functools import cached_property
from itertools import accumulate
from typing import Any
from unicodedata import normalize

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from cmr_model.core.arrays import Indices
from cmr_model.core.samples import Raw, Samples
from cmr_model.data.cells import Cells, Numbers
from cmr_model.data.columns import UNSEEN, Boolean, Categorical, Column, Numeric, Valued
from cmr_model.data.encoding import is_needed, stand_in
from cmr_model.data.schema import Schema
from cmr_model.data.spellings import (
    DATE,
    DAYS,
    NEVER_BARE,
    missing_codes,
    readings,
    spelling,
    truth,
)
from cmr_model.data.table import Table, column_name, folded

_CASES = (str.lower, str.upper, str.title, str.capitalize)
_WORDS = ("1", "0", "1.0", "0.0", "yes", "no", "true", "false", "y", "n", "t", "f")
_TRUTHS = tuple(dict.fromkeys(case(word) for word in _WORDS for case in _CASES))
# What a runtime makes of a missing value in a column of text. None is no guess at a category.
_PRINTED_NULLS = ("None", "nan", "<NA>", "NaT")
_LACKING = object()  # in place of the value of a key that a record does not have
_FEW = 16  # records
_EXACT = 2**53


@dataclass(frozen=True, eq=False)
class Lookup:
    """How a `column` is read, where `missing` holds the spellings of a missing value.

    A value has an outcome, which is a small number, and the outcome gives the concepts.

    - A number's outcome is how many of the `cuts` it reaches. It is missing if it is NaN or one
      of the `codes`, and refused if it is infinite or one of the `refused`.
    - A `special` code has an outcome of its own, after `absent`, and is no number to arithmetic.
      A date is a whole number of days since 1970, and a duration a number of days.
    - A text's outcome is in `spellings`: 0 for no and 1 for yes, or a category's position. A text
      that is not listed may be another spelling or an unseen category: only `encode` can tell.
    - A missing value has the outcome `absent`, and is refused unless `column.missing`.
    """

    column: Valued
    missing: tuple[str, ...]

    @cached_property
    def absent(self) -> int:
        """The outcome of a missing value."""
        return len(self.column.names) + 1

    @cached_property
    def special(self) -> dict[float, int]:
        """The outcome of each number that is a value of its own."""
        codes = self.column.special if isinstance(self.column, Numeric) else ()
        return {code: self.absent + at for at, code in enumerate(codes, 1)}

    @property
    def unit(self) -> str:
        """That of its numbers, if they have one."""
        return self.column.unit if isinstance(self.column, Numeric) else ""

    @cached_property
    def cuts(self) -> list[tuple[float, bool]]:
        """Each cut, rising, as a threshold in float64 and whether a number must be above it."""
        cuts = self.column.cuts if isinstance(self.column, Numeric) else ()
        return [cut.as_float() for cut in cuts]

    @cached_property
    def widened(self) -> dict[float, float]:
        """The numbers that may be a cut in float32, each with what it would then stand for."""
        return self.column.widened if isinstance(self.column, Numeric) else {}

    @property
    def snapped(self) -> dict[float, float]:
        """Those of them that do, since the column is one of float32."""
        return self.widened if isinstance(self.column, Numeric) and self.column.float32 else {}

    @property
    def doubtful(self) -> list[float]:
        """The float64 numbers that may have been rounded from the other side of a cut."""
        cuts = self.column.cuts if isinstance(self.column, Numeric) else ()
        inexact = (float(c.value) for c in cuts if Decimal(str(float(c.value))) != c.value)
        return sorted({*self.widened, *inexact}.difference(self.snapped))

    def is_allowed(self, outcome: int) -> bool:
        """Whether a row with this outcome can be decided."""
        return outcome != self.absent or self.column.missing

    @cached_property
    def thresholds(self) -> list[float]:
        """The least float64 that reaches each cut. A runtime that narrows floats needs `cuts`."""
        return [math.nextafter(at, math.inf) if strict else at for at, strict in self.cuts]

    @property
    def codes(self) -> list[float]:
        """The numbers that stand for no value."""
        if self.unit in (DATE, DAYS):
            return []
        return sorted({ways["."] for ways in map(readings, self.missing) if "." in ways})

    @property
    def refused(self) -> list[float]:
        """The numbers that would stand for no value only under a decimal comma."""
        if self.unit in (DATE, DAYS):
            return []
        return sorted(set(missing_codes(self.missing)).difference(self.codes))

    @cached_property
    def spellings(self) -> dict[str, int]:
        """The outcome of each text that training met, and of the usual variants of each value."""
        known = [*_plain_texts(self.column), "", *self.missing]
        variants: list[str] = []
        if isinstance(self.column, Boolean | Categorical):
            known += self.column.spellings
        for text in known:
            variants += [f" {text}", f"{text} ", normalize("NFD", text), normalize("NFC", text)]
        if isinstance(self.column, Categorical):
            for value in self.column.values:
                variants += [case(way) for way in (value, f"{value}.") for case in _CASES]
            variants += _TRUTHS
        return self.read([*known, *(text for text in variants if text not in _PRINTED_NULLS)])

    @cached_property
    def ranges(self) -> tuple[Indices, Indices]:
        """For each of the column's concepts, the least and greatest outcome that make it true."""
        count = len(self.column.names)
        if isinstance(self.column, Categorical):
            least = greatest = np.arange(count)
        else:
            least, greatest = np.arange(1, count + 1), np.full(count, count)
        if not self.column.missing_names:
            return least, greatest
        own = list(self.special.values())  # The concept for a blank is true of these too.
        return np.r_[least, self.absent, own].astype(int), np.r_[
            greatest, self.absent + len(own), own
        ].astype(int)

    def read(self, texts: Iterable[str]) -> dict[str, int]:
        """The outcome of those `texts` that the reader takes for a known or a missing value."""
        listed = [text for text in dict.fromkeys(("", *texts)) if "\0" not in text]
        cells = Cells.of(listed)
        outcomes = cells.without(cells.texts.absent(self.missing)).map(self._outcome, self.absent)
        pairs = zip(listed, outcomes.tolist(), strict=True)
        return {text: outcome for text, outcome in pairs if outcome != UNSEEN}

    def _outcome(self, cell: str) -> int:
        if isinstance(self.column, Categorical):
            return self.column.position(cell)
        value = truth(cell) if isinstance(self.column, Boolean) else None
        return UNSEEN if value is None else int(value)


def lookup(column: Valued, missing: Collection[str]) -> Lookup:
    """How a concept or input `column` is read. `missing` holds the spellings of no value."""
    return Lookup(column, tuple(missing))


def as_met(table: Table, column: Column) -> Column:
    """The `column`, remembering how `table` holds it: in float32, or with other spellings."""
    cells = table.columns[table.require(column.name)]
    if isinstance(column, Numeric) and column.role == "concept":
        is_float32 = isinstance(cells.texts, Numbers) and cells.texts.as_given.dtype == np.float32
        return replace(column, float32=column.float32 or is_float32)
    if not isinstance(column, Boolean | Categorical):
        return column
    met = lookup(column, table.missing).read(cells.as_written())
    own = (*column.values, *column.rare) if isinstance(column, Categorical) else _TRUTHS
    others = {*met, *column.spellings}.difference(own, table.missing, [""])
    return replace(column, spellings=tuple(sorted(others)))


def _plain_texts(column: Valued) -> Iterator[str]:
    """The spellings of a column's values that the reader has nothing to say about."""
    if isinstance(column, Boolean):
        yield from _TRUTHS
    if isinstance(column, Categorical):
        yield from (*column.values, *column.rare)
        yield from (f"{value}.0" for value in column.values if spelling(f"{value}.0") == value)


class RecordReader:
    """Quickly reads a few records of a plain table, where no value calls for a note or an error.

    `schema` and `needed` are as for `encode`.
    """

    def __init__(self, schema: Schema, needed: Collection[str] | None) -> None:
        self._lookups = [lookup(c, schema.missing_values) for c in schema.labels("concept")]
        self._texts = {
            each.column.name: each.read([*_plain_texts(each.column), *each.missing])
            for each in self._lookups
        }
        self._spare = {
            each.column.name: stand_in(each.column)
            for each in self._lookups
            if not is_needed(each.column, needed)
        }
        self._doubtful = {
            each.column.name: {*missing_codes(each.missing), *each.widened, *each.special}
            for each in self._lookups
        }
        # All columns at once: each concept's column, and the outcomes that make it true.
        sizes = [len(each.column.concepts) for each in self._lookups]
        self._owners = np.repeat(np.arange(len(sizes)), sizes)
        self._least, self._greatest = np.hstack([each.ranges for each in self._lookups])
        self._spans = [
            slice(end - size, end) for size, end in zip(sizes, accumulate(sizes), strict=True)
        ]
        self._names = {column.name for column in schema.columns}
        self._folded = set(map(folded, self._names))
        self._concepts = tuple(name for each in self._lookups for name in each.column.concepts)
        self._tasks = len(schema.tasks)

    def read(self, data: Any) -> Samples | None:
        """The records in `data`, or None if they must go through `encode`."""
        records = _records(data)
        if not records or any(map(self._is_odd, records)):
            return None
        outcomes, numbers, absent = [], {}, []
        for each, span in zip(self._lookups, self._spans, strict=True):
            name = each.column.name
            if name in self._spare and not any(name in record for record in records):
                outcomes.append([0] * len(records))
                absent.append((each.column, span))
                continue
            values = [record.get(name, _LACKING) for record in records]
            rows = [self._outcome(each, value) for value in values]
            if -1 in rows or (each.absent in rows and not each.column.missing):
                return None
            outcomes.append(rows)
            if each.thresholds:
                numbers[name] = np.array(values, float)
        given = np.array(outcomes).T.take(self._owners, 1)
        concepts: Any = (self._least <= given) & (given <= self._greatest)
        unread: dict[str, NDArray[np.bool_]] = {}
        for column, span in absent:
            concepts[:, span] = self._spare[column.name]
            unread |= dict.fromkeys(column.concepts, np.ones(len(records), bool))
        tasks = np.full((len(records), self._tasks), np.nan, np.float32)
        return Samples(concepts, concepts, tasks, raw=Raw(numbers, {}, unread, self._concepts))

    def _is_odd(self, record: Mapping[Any, Any]) -> bool:
        """Whether a further key may be a column's name, or its value a column of values."""
        others = record.keys() - self._names
        return any(
            not isinstance(key, str) or folded(column_name(key)) in self._folded for key in others
        ) or not all(type(value) in _PLAIN for value in record.values())

    def _outcome(self, each: Lookup, value: Any) -> int:
        """The outcome of a value, or -1 if it is not clean."""
        if value is _LACKING:
            return -1
        if value is None or value != value:
            return each.absent
        if not each.thresholds:
            return self._texts[each.column.name].get(str(value), -1)
        if type(value) not in _NUMBERS or not abs(value) < _EXACT or each.unit in NEVER_BARE:
            return -1
        doubtful = value in self._doubtful[each.column.name]
        return -1 if doubtful else bisect_right(each.thresholds, value)


_NUMBERS = {int, float, np.int64, np.int32, np.float64}
_PLAIN = {*_NUMBERS, str, bool, np.bool_, np.str_, type(None)}


def _records(data: Any) -> list[Mapping[Any, Any]]:
    """The data as dicts if it is a few records, and otherwise nothing."""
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
