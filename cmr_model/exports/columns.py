"""A table's columns as inputs of a graph: numbers in float64, and all else as text.

A graph cannot raise an error. For a value that `predict` refuses it looks up a row that is not
there, so that the runtime stops, and names that step.
"""

from collections.abc import Collection

import numpy as np

from cmr_model.data.columns import Categorical, Numeric, Valued
from cmr_model.data.encoding import stand_in
from cmr_model.data.lookup import Lookup, lookup
from cmr_model.data.schema import Schema
from cmr_model.exports.graph import ML, Graph
from cmr_model.exports.logic import CONCEPTS, SELECTED, TASKS
from cmr_verify import InputError

_REFUSED = 1_000_000  # as a row of any column's outcomes
_LARGEST_INPUT = 1e18


def input_name(column: str) -> str:
    """The column's own, unless an output or a step may have it."""
    taken = column.removeprefix("input:" * column.count("input:"))
    return "input:" * (taken in (CONCEPTS, SELECTED, TASKS) or taken.startswith("/")) + column


def add_concepts(
    graph: Graph, schema: Schema, needed: Collection[str], known_only: Collection[str]
) -> None:
    """`CONCEPTS`, of a plain table. Columns that give no `needed` one are no inputs."""
    columns = schema.labels("concept")
    read = [c for c in columns if any(name in needed for name in c.names + c.missing_names)]
    if not read:
        raise InputError("the model reads no column, so a graph of it would have no input")
    blocks = [looked_up(graph, schema, c, c.name in known_only) for c in read]
    if spare := [column for column in columns if column not in read]:
        values = np.concatenate([stand_in(column) for column in spare])
        shape = graph("Concat", graph("Shape", blocks[0], end=1), [len(values)], axis=0)
        blocks.append(graph("Expand", values, shape))
    place = {name: at for at, name in enumerate(_names(read + spare))}
    graph.joined(blocks, [place[name] for name in _names(columns)], CONCEPTS)


def features(graph: Graph, schema: Schema, column: Valued) -> str:
    """What an encoder reads of a column, in float32."""
    if not isinstance(column, Numeric):
        return graph.cast(looked_up(graph, schema, column, False), np.float32)
    each = lookup(column, schema.missing_values)
    numbers = _numbers(graph, each)
    flags = np.array([[False], [True]])[:, : int(column.missing)]
    rows = _band(graph, numbers, each, [], _LARGEST_INPUT, 1)
    absent = graph("Gather", np.pad(flags, ((0, 0), (0, 1))), rows, name=_refusal(column))
    filled = graph("Where", graph("IsNaN", numbers), np.float64(column.fill), numbers)
    # The padding is false, and is added so that no runtime can drop the lookup.
    parts = [graph.cast(filled, np.float32), graph.cast(absent, np.float32)]
    mixing = np.eye(2 + column.missing, 1 + column.missing, dtype=np.float32)
    return graph("MatMul", graph.joined(parts), mixing)


def looked_up(graph: Graph, schema: Schema, column: Valued, known_only: bool) -> str:
    """The column's concepts. They are a row of a table in which each row meets its group."""
    each = lookup(column, schema.missing_values)
    if isinstance(column, Numeric):
        largest = float(np.finfo(np.float64).max)
        rows = _band(graph, _numbers(graph, each), each, each.thresholds, largest, each.absent)
    else:
        is_open = isinstance(column, Categorical) and not (column.closed or known_only)
        spellings = {
            text: row if row != each.absent or column.missing else _REFUSED
            for text, row in spellings_of(each).items()
        }
        rows = graph(
            "LabelEncoder",
            graph.input(input_name(column.name), object),
            domain=ML,
            keys_strings=list(spellings),
            values_int64s=list(spellings.values()),
            default_int64=each.absent - 1 if is_open else _REFUSED,
        )
    return graph("Gather", each.outcomes, rows, name=_refusal(column))


def spellings_of(each: Lookup) -> dict[str, int]:
    """A graph cannot fold text, so it lists the usual other ways to write each category."""
    column, found = each.column, dict[str, int]()
    if isinstance(column, Categorical):
        for at, value in enumerate(column.values):
            cases = (str.lower, str.upper, str.title, str.capitalize)
            ways = (case(text) for text in (value, f"{value}.", value[:1]) for case in cases)
            found |= {way: at for way in ways if column.value_of(way) == value}
    return found | dict(each.spellings)


def _numbers(graph: Graph, each: Lookup) -> str:
    """`[batch, 1]`, with NaN for no value."""
    numbers = graph("Unsqueeze", graph.input(input_name(each.column.name), np.float64), [1])
    for code in each.codes:
        is_code = graph("Equal", numbers, np.float64(code))
        numbers = graph("Where", is_code, np.float64(np.nan), numbers)
    return numbers


def _band(
    graph: Graph, numbers: str, each: Lookup, thresholds: list[float], largest: float, absent: int
) -> str:
    """How many thresholds a number reaches. NaN reaches not even minus infinity."""
    with np.errstate(over="ignore"):
        ends = np.array([-np.inf, -largest, *thresholds, np.nextafter(largest, np.inf)])
    reached = graph.cast(graph("GreaterOrEqual", numbers, ends), np.int64)
    rows = [absent if each.column.missing else _REFUSED, _REFUSED, *range(len(ends) - 2), _REFUSED]
    return graph("Gather", rows, graph("ReduceSum", reached, [1], keepdims=0))


def _refusal(column: Valued) -> str:
    return f"/the column {column.name} has a value that is missing, unknown or out of range"


def _names(columns: list[Valued]) -> list[str]:
    return [name for column in columns for name in column.names + column.missing_names]
