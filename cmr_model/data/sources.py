"""What a table may be read from: a file, a frame or records.

A frame's text is read as in a file, and its other types mean what they say.
"""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from decimal import Decimal
from pathlib import Path
from typing import IO, Any, TypeAlias

import numpy as np
import pandas as pd

from cmr_model.data.cells import SEPARATOR, Cells, Numbers
from cmr_model.data.delimited import read_blocks, read_delimited
from cmr_model.data.table import Layout, Table, column_name
from cmr_verify import InputError
from cmr_verify.toolkit import PathLike

NAME = "the table"
_SOURCES = "pass a path, an open file, a frame of pandas, Polars or Arrow, or records (dicts)"

# A frame has an attribute that names its columns, and one that gives up its values.
_NAMING = ("columns", "column_names", "colnames", "schema")
_ARROW = ("__arrow_c_stream__", "__arrow_c_array__")
_CONVERTING = (*_ARROW, "__array__", "__dataframe__", "collect")

Records: TypeAlias = Mapping[str, Any] | Iterable[Mapping[str, Any]]
Source: TypeAlias = PathLike | IO[str] | IO[bytes] | pd.DataFrame | Records | Table  # or a frame


def read_table(
    source: Source, layout: Layout | None = None, *, blank: bool = False, lenient: bool = False
) -> Table:
    """The cells of a table.

    Args:
        source: A path, an open file, a frame or records.
        layout: How the file was saved.
        blank: Whether to keep a file's rows of empty cells. A frame always keeps them.
        lenient: Whether to list rows with too few or too many cells in `Table.ragged`, rather
            than refuse the file.
    """
    if isinstance(source, Table):
        return source
    layout = layout or Layout()
    if isinstance(source, str | os.PathLike) or _is_open(source):
        (table,) = read_parts(source, layout, None, lenient=lenient)
        return table if blank else table.take(~table.blank())
    if isinstance(source, Iterator) and not is_frame(source):
        source = list[Any](source)
    if isinstance(source, Sequence) and all(isinstance(each, Mapping) for each in source):
        return _read_records(source, layout)
    return read_frame(as_pandas(source), layout)


def _read_records(records: Sequence[Any], layout: Layout) -> Table:
    """`csv.DictReader` puts the extra cells of a ragged line under the key None."""
    frame = as_pandas([{k: v for k, v in each.items() if k is not None} for each in records])
    table, numbered = read_frame(frame, layout), list(enumerate(records, 1))
    short = [(row, each) for row, each in numbered if len(each) - (None in each) < frame.shape[1]]
    keys = zip(table.columns, frame.columns, strict=True)
    lacking = {name: [row for row, each in short if key not in each] for name, key in keys}
    ragged = {row: "it has more cells than columns" for row, each in numbered if None in each}
    return replace(table, ragged=ragged, lacking=lacking)


def read_parts(
    file: Any, layout: Layout, cells: int | None, *, lenient: bool = False
) -> Iterator[Table]:
    """A `file` as tables of about so many `cells`, or as one for None. See `read_table`."""
    name = source_name(file)
    blocks = read_blocks(file, name, layout.encoding, whole=cells is None)
    return read_delimited(blocks, name, Path(name).parent, layout, cells, lenient)


def is_source(data: object) -> bool:
    """Whether `data` names its columns, as plain arrays, tensors and data sets do not."""
    if isinstance(data, str | os.PathLike | Iterator) or _is_open(data):
        return True
    if is_frame(data) or _is_record(data):
        return True
    return isinstance(data, Sequence) and len(data) > 0 and _is_record(data[0])


def is_frame(data: Any) -> bool:
    """Whether `data` is any library's table with named columns, or a structured array."""
    if isinstance(data, np.ndarray):
        return data.dtype.names is not None
    own = getattr(data, "__dict__", ())  # Asked of its type, a lazy frame computes nothing.
    named = any(hasattr(type(data), name) or name in own for name in _NAMING)
    return named and any(hasattr(type(data), name) for name in _CONVERTING)


def can_be_read_again(data: Any) -> bool:
    """Whether `data` names its columns, and is no pipe, open file or stream."""
    if isinstance(data, str | os.PathLike):
        return Path(data).is_file()
    is_stream = _is_open(data) or isinstance(data, Iterator) or hasattr(data, "read_next_batch")
    return is_source(data) and not is_stream


def holds_arrays(source: Source) -> bool:
    """Whether this is the path of an `.npz` file."""
    return isinstance(source, str | os.PathLike) and Path(source).suffix.lower() == ".npz"


def source_name(source: Source) -> str:
    """What messages call `source`."""
    if isinstance(source, str | os.PathLike):
        return str(Path(source))
    if not _is_open(source):
        return NAME
    name = getattr(source, "name", None)
    return name if isinstance(name, str) else "the file"


def _is_open(data: object) -> bool:
    return callable(getattr(data, "read", None))  # A DataFrame may have a column of that name.


def read_frame(frame: pd.DataFrame, layout: Layout) -> Table:
    """Rows are numbered from 1, whatever the index, which is no column."""
    if layout.delimiter or layout.header_row or layout.column_names:
        raise InputError("delimiter, header_row and columns describe a file, and this is none")
    if frame.empty:
        raise InputError(f"{NAME} has no {'columns' if len(frame) else 'rows'}")
    columns: dict[str, Cells] = {}
    for at, (label, series) in enumerate(frame.items()):
        parts = label if isinstance(label, tuple) else (label,)
        name = column_name(" ".join(map(str, parts))) or f"column {at + 1}"
        if name in columns:
            raise InputError(f'{NAME} has two columns named "{name}"', "rename one")
        columns[name] = _cells(series)
    rows = np.arange(1, len(frame) + 1)
    table = Table(NAME, Path(), rows, columns, layout, layout.absence())
    return table.take(~np.isin(rows, layout.skip_rows))


def as_pandas(data: Any) -> pd.DataFrame:
    """The pandas frame with the same names and values as `data`.

    That may be a frame of pandas (returned as it is), Polars or Arrow, a structured array, one
    record or several, or a mapping from names to columns.
    """
    if isinstance(data, pd.DataFrame):
        return data
    if is_frame(data) and not isinstance(data, np.ndarray):
        return _converted(data)
    if is_frame(data):
        data = {name: _decoded(np.atleast_1d(data[name])) for name in data.dtype.names}
    elif _is_record(data):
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
        if not _is_record(row):
            hint = "a record is a dict from the names of columns to values"
            raise InputError(f"record {number} is of type {type(row).__name__}", hint)
    return pd.DataFrame(list(map(_as_dict, rows)), dtype=object)


def _is_record(data: object) -> bool:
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


def _converted(data: Any) -> pd.DataFrame:
    """Column by column: the libraries' own conversions round whole numbers beside a null."""
    import narwhals as nw

    try:
        frame = nw.from_native(data, pass_through=True)
        is_known = isinstance(frame, nw.DataFrame | nw.LazyFrame)
        if not is_known and any(hasattr(data, name) for name in _ARROW):
            import pyarrow

            frame = nw.from_native(pyarrow.table(data))
        if isinstance(frame, nw.LazyFrame):
            frame = frame.collect()
        if isinstance(frame, nw.DataFrame):
            return pd.DataFrame({name: _series(frame.get_column(name)) for name in frame.columns})
    except Exception as error:  # Each library has errors of its own, and a lazy frame runs here.
        raise InputError(f"cannot read the {type(data).__name__}: {error}", _SOURCES) from error
    raise InputError(f"cannot read a table from {type(data).__name__}", _SOURCES)


def _series(column: Any) -> "pd.Series[Any]":
    """A column of narwhals as one of pandas."""
    import narwhals as nw

    if column.dtype in (nw.Categorical, nw.Enum):
        if column.implementation.is_pyarrow():  # Its categories may be numbers.
            native = column.to_native()
            decoded = nw.from_native(native.cast(native.type.value_type), series_only=True)
            return _series(decoded).astype("category")
        return _series(column.cast(nw.String)).astype("category")
    if column.dtype in (nw.Int128, nw.UInt128):
        return pd.Series(column.to_list(), dtype=object)
    if column.dtype.is_integer() and column.null_count():
        values, nulls = column.fill_null(0).to_numpy(), column.is_null().to_numpy()
        return pd.Series(pd.arrays.IntegerArray(values, nulls))
    if column.dtype.is_integer() or column.dtype.is_float():
        return pd.Series(column.to_numpy())
    return pd.Series(column.to_list())


def _cells(series: "pd.Series[Any]") -> Cells:
    if isinstance(series.dtype, pd.CategoricalDtype):
        categories = series.cat.categories
        # An index would widen float32, and 0.7 would be named 0.699999988079071.
        listed = categories.to_numpy() if categories.dtype.kind == "f" else categories
        levels = _cells(pd.Series([*listed, None], dtype=object))
        return replace(levels.take(series.cat.codes.to_numpy()), categorical=True)
    if series.dtype.kind == "f":  # A nullable type may hold NaN beside its nulls.
        floats = series.to_numpy(getattr(series.dtype, "numpy_dtype", None), na_value=np.nan)
        series = pd.Series(floats)
    if series.dtype.kind in "iuf":
        codes, different = pd.factorize(series)
        values = different.to_numpy(getattr(different.dtype, "numpy_dtype", None))
        return Cells(np.where(codes < 0, len(values), codes).astype(np.int32), Numbers(values))
    values = np.where(series.isna(), "", series.to_numpy(object))
    printed = any(
        issubclass(kind, float | np.floating | Decimal) for kind in set(map(type, values))
    )
    texts = SEPARATOR.join(map(str, values)).encode(errors="backslashreplace").decode()
    cells = texts.split(SEPARATOR)
    if len(cells) != len(series):
        raise InputError(f'{NAME}, column "{series.name}": a cell holds a NUL character')
    return Cells.of(cells, "." if printed else None)
