"""Tables in memory: any library's frame, and records."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from difflib import get_close_matches
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from cmr_model.data.cells import Columns, cells_of_objects
from cmr_model.data.layout import Layout
from cmr_model.data.table import Table, column_name
from cmr_verify import InputError

NAME = "the table"
_SOURCES = "pass a path, an open file, a frame of pandas, Polars or Arrow, or records (dicts)"

# A frame has an attribute that names its columns, and one that gives up its values.
_NAMING = ("columns", "column_names", "colnames", "schema")
_ARROW = ("__arrow_c_stream__", "__arrow_c_array__")
_CONVERTING = (*_ARROW, "__array__", "__dataframe__", "collect")


def is_frame(data: Any) -> bool:
    """Whether `data` is any library's table with named columns, or a structured array."""
    if isinstance(data, np.ndarray):
        return data.dtype.names is not None
    own = getattr(data, "__dict__", ())  # Asked of its type, a lazy frame computes nothing.
    named = any(hasattr(type(data), name) or name in own for name in _NAMING)
    return named and any(hasattr(type(data), name) for name in _CONVERTING)


def read_in_memory(data: Any, layout: Layout) -> Table:
    """A frame or records. Rows are numbered from 1, whatever the index, which is no column."""
    layout.require_only(NAME)
    empty = Table(NAME, Path(), np.zeros(0, np.int64), Columns({}), layout, layout.absence())
    if isinstance(data, Iterator) and not is_frame(data):
        data = list(data)
    if isinstance(data, Sequence) and data and all(isinstance(each, Mapping) for each in data):
        keys = dict.fromkeys(key for each in data for key in each if key is not None)
        table = read_records(dict(enumerate(data, 1)), empty, keys)
    else:
        if is_frame(data) and not isinstance(data, np.ndarray | pd.DataFrame):
            size, columns = _foreign(data)
        else:
            frame = as_pandas(data)
            size, columns = len(frame), [(name, _column(each)) for name, each in frame.items()]
        table = replace(empty, rows=np.arange(1, size + 1), columns=named_columns(columns, NAME))
    if not (len(table) and table.columns):
        raise InputError(f"{NAME} has no {'columns' if len(table) else 'rows'}")
    return table.take(~np.isin(table.rows, layout.skip_rows))


def read_records(
    records: Mapping[int, Mapping[Any, Any]],
    empty: Table,
    keys: Iterable[Any],
    omits_blanks: bool = False,
) -> Table:
    """Records by their numbers, as a table like `empty` with these `keys` as its columns.

    A record that lacks a key is listed in `Table.lacking`. Where the source `omits_blanks`, that
    goes only for one that seems to have misspelt it. `csv.DictReader` puts the extra cells of a
    ragged line under the key None.
    """
    values = {key: [each.get(key) for each in records.values()] for key in keys}
    columns = named_columns(((k, cells_of_objects(v)) for k, v in values.items()), empty.name)
    short = {row: each for row, each in records.items() if len(each) - (None in each) < len(values)}
    if omits_blanks:
        kinds = _with_a_slip({frozenset(each) for each in records.values()}, list(values))
        short = {row: each for row, each in short.items() if frozenset(each) in kinds}
    named = zip(columns, values, strict=True)
    return replace(
        empty,
        rows=np.fromiter(records, np.int64),
        columns=columns,
        ragged={row: "it has more cells than columns" for row in records if None in records[row]},
        lacking={name: [row for row in short if key not in short[row]] for name, key in named},
    )


def _with_a_slip(kinds: set[frozenset[str]], keys: list[str]) -> set[frozenset[str]]:
    """The sets of keys in which one is much like a key that is lacking, and never beside it."""
    slips = [
        (key, other)
        for key in keys
        if not all(key in own for own in kinds)
        for other in get_close_matches(key, keys, cutoff=0.75)
        if not any({key, other} <= own for own in kinds)
    ]
    return {own for own in kinds if any(key not in own and other in own for key, other in slips)}


def named_columns(columns: Iterable[tuple[Any, Any]], table: str) -> Columns:
    """Columns of Arrow or `Cells`, each with its label, which may have several levels."""
    named = {}
    for at, (label, column) in enumerate(columns):
        parts = label if isinstance(label, tuple) else (label,)
        name = column_name(" ".join(map(str, parts))) or f"column {at + 1}"
        if name in named:
            raise InputError(f'{table} has two columns named "{name}"', "rename one")
        named[name] = column
    return Columns(named)


def as_pandas(data: Any) -> pd.DataFrame:
    """The pandas frame with the same names and values as `data`.

    That may be a frame of pandas (returned as it is), Polars or Arrow, a structured array, one
    record or several, or a mapping from names to columns.
    """
    if isinstance(data, pd.DataFrame):
        return data
    if is_frame(data) and not isinstance(data, np.ndarray):
        return pd.DataFrame({name: _series(column) for name, column in _by_narwhals(data)})
    if is_frame(data):
        data = {name: _decoded(np.atleast_1d(data[name])) for name in data.dtype.names}
    elif is_record(data):
        data = _as_dict(data)
    elif not isinstance(data, Iterable) or isinstance(data, bytes):
        raise InputError(f"cannot read a table from {type(data).__name__}", _SOURCES)
    if isinstance(data, dict) and any(map(pd.api.types.is_list_like, data.values())):
        try:
            return pd.DataFrame(data)
        except ValueError as error:
            raise InputError(f"the columns make no table: {error}") from None
    rows = [data] if isinstance(data, dict) else list(data)
    for number, row in enumerate(rows, 1):
        if not is_record(row):
            hint = "a record is a dict from the names of columns to values"
            raise InputError(f"record {number} is of type {type(row).__name__}", hint)
    return pd.DataFrame(list(map(_as_dict, rows)), dtype=object)


def is_record(data: object) -> bool:
    if isinstance(data, np.void):
        return data.dtype.names is not None
    is_named_tuple = isinstance(data, tuple) and hasattr(data, "_asdict")
    return is_named_tuple or isinstance(data, Mapping | pd.Series)


def _as_dict(record: Any) -> dict[Any, Any]:
    if isinstance(record, np.void):
        return {name: _decoded(record[name]) for name in record.dtype.names or ()}
    return dict(record.items() if isinstance(record, Mapping | pd.Series) else record._asdict())


def _decoded(values: Any) -> Any:
    """NumPy's byte strings as text."""
    if np.asarray(values).dtype.kind != "S":
        return values
    return np.strings.decode(values, "utf-8", "backslashreplace")[()]


def _by_narwhals(data: Any) -> list[tuple[str, Any]]:
    """The columns of a frame that is not of pandas, as Arrow's or else as lists."""
    import narwhals as nw

    try:
        frame = nw.from_native(data, pass_through=True)
        is_known = isinstance(frame, nw.DataFrame | nw.LazyFrame)
        if not is_known and any(hasattr(data, name) for name in _ARROW):
            frame = nw.from_native(pa.table(data))
        if isinstance(frame, nw.LazyFrame):
            frame = frame.collect()
        if isinstance(frame, nw.DataFrame):
            beyond_arrow = (nw.Int128, nw.UInt128, nw.Object)
            return [
                (each.name, each.to_list() if each.dtype in beyond_arrow else each.to_arrow())
                for each in frame.iter_columns()
            ]
    except Exception as error:  # Each library has errors of its own, and a lazy frame runs here.
        raise InputError(f"cannot read the {type(data).__name__}: {error}", _SOURCES) from error
    raise InputError(f"cannot read a table from {type(data).__name__}", _SOURCES)


def _foreign(data: Any) -> tuple[int, list[tuple[Any, Any]]]:
    """Its number of rows, and its columns."""
    columns = _by_narwhals(data)
    size = len(columns[0][1]) if columns else 0
    return size, [(n, cells_of_objects(c) if isinstance(c, list) else c) for n, c in columns]


def _series(column: Any) -> "pd.Series[Any]":
    """Arrow's own conversion would round whole numbers beside a null."""
    if isinstance(column, list):
        return pd.Series(column, dtype=object)
    if pa.types.is_dictionary(column.type):
        return _series(column.cast(column.type.value_type)).astype("category")
    if pa.types.is_integer(column.type) and column.null_count:
        nulls = column.is_null().to_numpy(zero_copy_only=False)
        return pd.Series(pd.arrays.IntegerArray(column.fill_null(0).to_numpy(), nulls))
    series: pd.Series[Any] = column.to_pandas()
    return series


def _column(series: "pd.Series[Any]") -> Any:
    """A column of pandas as Arrow's, or as `Cells` if its values may be of several types."""
    kind = series.dtype
    if isinstance(kind, pd.CategoricalDtype):
        # An index would widen float32, and 0.7 would be named 0.699999988079071.
        categories = kind.categories
        listed = categories.to_numpy() if categories.dtype.kind == "f" else categories
        levels = cells_of_objects([*listed, None])
        return replace(levels.take(series.cat.codes.to_numpy()), categorical=True)
    if isinstance(kind, pd.SparseDtype):
        return _column(pd.Series(series.to_numpy()))
    if kind == np.longdouble:
        return _column(series.astype(float))
    is_typed = kind.kind in "biufmM" or isinstance(kind, pd.ArrowDtype)
    if is_typed or (isinstance(kind, pd.StringDtype) and kind.storage != "python"):
        return pa.array(series)
    return cells_of_objects(series.to_numpy(object))
