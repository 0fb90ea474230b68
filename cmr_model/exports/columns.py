"""A table's columns as inputs of a graph: numbers in float64, and all else as text.

Each step follows the reader's own description of the column, its `Lookup`. A value that the reader
refuses, or that the graph cannot be sure to read as the reader does, leaves its row undecided.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from cmr_model.data.columns import Column, Numeric, Valued
from cmr_model.data.derived import Derived
from cmr_model.data.lookup import Lookup, lookup
from cmr_model.data.schema import Schema
from cmr_model.data.spellings import DATE, DAYS, PERCENT
from cmr_model.exports.derived import derived_concepts
from cmr_model.exports.graph import ML, Graph
from cmr_model.exports.outputs import INFINITE, NAMES, refuse

_UNITS = {PERCENT: ":percent", DAYS: ":days", DATE: ":days_since_1970"}
_UNKNOWN = -1  # as the outcome of a text
_LARGEST_INPUT = 1e18
_LAST_DAY = 2_932_896  # of the year 9999. Seconds since 1970, 20240131 and NaT are far beyond.


def input_name(column: Column) -> str:
    """The column's own, unless an output or a step may have it.

    A graph cannot tell 0.089 from 8.9%, so a number that needs a unit has that in its name.
    """
    name, unit = column.name, column.unit if isinstance(column, Numeric) else ""
    taken = name.removeprefix("input:" * name.count("input:"))
    return "input:" * (taken in NAMES or taken.startswith("/")) + name + _UNITS.get(unit, "")


class ColumnSteps:
    """Adds the steps that read columns. `numbers` has each that was read, as `[batch, 1]`."""

    def __init__(self, graph: Graph, schema: Schema) -> None:
        self.graph, self.schema = graph, schema
        self.numbers: dict[str, str] = {}

    def all_concepts(self, columns: Sequence[Valued]) -> list[str]:
        """The concepts of each column. A derived number's are made once its columns are read."""
        read = {each.name: self.concepts(each) for each in columns if not isinstance(each, Derived)}
        return [
            derived_concepts(self.graph, each, self.numbers)
            if isinstance(each, Derived)
            else read[each.name]
            for each in columns
        ]

    def concepts(self, column: Valued) -> str:
        """`[batch, the column's concepts]`. They come from one outcome, so they meet the group."""
        graph, each = self.graph, lookup(column, self.schema.missing_values)
        outcome = self._band(each) if isinstance(column, Numeric) else self._spelt(each)
        least, greatest = (ends.astype(np.int64) for ends in each.ranges)
        within = graph("GreaterOrEqual", outcome, least), graph("LessOrEqual", outcome, greatest)
        return graph("And", *within)

    def features(self, column: Valued) -> str:
        """What an encoder reads of a column, in float32."""
        graph = self.graph
        if not isinstance(column, Numeric):
            return graph.cast(self.concepts(column), np.float32)
        numbers, absent = self._number(lookup(column, self.schema.missing_values))
        huge = graph("Greater", graph("Abs", numbers), np.float64(_LARGEST_INPUT))
        refuse(graph, huge, f"the column {column.name} has a value beyond the limit of 1e18")
        parts = [graph("Where", absent, np.float64(column.fill), numbers)]
        if column.missing:
            parts.append(absent)
        return graph.joined([graph.cast(part, np.float32) for part in parts])

    def reached(self, numbers: str, cuts: list[tuple[float, bool]]) -> str:
        """`[batch, cuts]`. A strict cut is tested as strict, which any precision gets right."""
        graph, (limits, strict) = self.graph, map(np.array, zip(*cuts, strict=True))
        if not strict.any():
            return graph("GreaterOrEqual", numbers, limits)
        at_the_limit = graph("And", graph("GreaterOrEqual", numbers, limits), ~strict)
        return graph("Or", graph("Greater", numbers, limits), at_the_limit)

    def _spelt(self, each: Lookup) -> str:
        """A graph cannot fold text, so any that it does not list may be a known value."""
        graph, column = self.graph, each.column
        known = {text: at for text, at in each.spellings.items() if each.is_allowed(at)}
        outcome = graph(
            "LabelEncoder",
            graph.input(input_name(column), object),
            domain=ML,
            keys_strings=list(known),
            values_int64s=list(known.values()),
            default_int64=_UNKNOWN,
        )
        outcome = graph("Unsqueeze", outcome, [1])
        reason = f"the column {column.name} has a value that is missing or unknown"
        refuse(graph, graph("Less", outcome, 0), reason)
        return outcome

    def _band(self, each: Lookup) -> str:
        """How many cuts a number reaches, or the outcome of a missing one."""
        graph, (numbers, absent) = self.graph, self._number(each)
        for wide, meant in each.snapped.items():
            numbers = graph("Where", self._is(numbers, [wide]), np.float64(meant), numbers)
        if doubtful := each.doubtful:
            # A runtime that narrows its inputs sees every number on the cut as one of these.
            on_a_cut = self._is(numbers, list(each.widened.values())) if each.widened else None
            found = self._is(numbers, doubtful)
            found = graph("And", found, graph("Not", on_a_cut)) if on_a_cut else found
            name = each.column.name
            refuse(graph, found, f"the column {name} has a value that rounding has put at a cut")
        count = graph("ReduceSum", graph.cast(self.reached(numbers, each.cuts), np.int64), [1])
        for code, outcome in each.special.items():
            is_code = self._is(numbers, [code])
            count = graph("Where", is_code, outcome, count)
            numbers = graph("Where", is_code, np.float64(np.nan), numbers)
        self.numbers[each.column.name] = numbers
        return graph("Where", absent, each.absent, count) if each.column.missing else count

    def _number(self, each: Lookup) -> tuple[str, str]:
        """The numbers, and where there is none. Both are `[batch, 1]`."""
        graph, column = self.graph, each.column
        numbers = graph("Unsqueeze", graph.input(input_name(column), np.float64), [1])
        if each.unit in (DATE, DAYS):
            is_odd = graph("Greater", graph("Abs", numbers), np.float64(_LAST_DAY))
            if each.unit == DATE:
                is_odd = graph("Or", is_odd, graph("Less", graph("Floor", numbers), numbers))
            refuse(graph, is_odd, f"the column {column.name} has a value that is no count of days")
        if each.codes:
            numbers = graph("Where", self._is(numbers, each.codes), np.float64(np.nan), numbers)
        odd = graph("GreaterOrEqual", graph("Abs", numbers), INFINITE)
        if not column.missing:
            odd = graph("Or", odd, graph("IsNaN", numbers))
        if each.refused:
            odd = graph("Or", odd, self._is(numbers, each.refused))
        refuse(graph, odd, f"the column {column.name} has a value that is missing or out of range")
        return numbers, graph("IsNaN", numbers)

    def _is(self, numbers: str, values: Any) -> str:
        """`[batch, 1]`: whether the number is one of these."""
        return self.graph.any(self.graph("Equal", numbers, np.array(values, np.float64)))
