"""What a table may be read from: a file, a frame or records.

A frame's text is read as in a file, and its other types mean what they say.
"""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from decimal import Decimal
from pathlib import Path
from typing import IO, Any, TypeAlias
from unicodedata import normalize

import numpy as np
import pandas as pd

from cmr_model.data.cells import SEPARATOR, Cells, Numbers
from cmr_model.data.delimited import read_blocks, read_delimited
from cmr_model.data.table import Layout, Table, column_name
from cmr_verify import InputError
from cmr_verify.toolkit import PathLike

NAME = "the table"

Records: TypeAlias = Mapping[str, Any] | Iterable[Mapping[str, Any]]
Source: TypeAlias = PathLike | IO[str] | IO[bytes] | pd.DataFrame | Records


def read_table(source: Source, layout: Layout | None = None, *, blank: bool = False) -> Table:
    """A file's rows of empty cells are left out, unless `blank`. A DataFrame keeps them."""
    layout = layout or Layout()
    data: Any = source
    if isinstance(data, pd.DataFrame):
        return read_frame(data, layout)
    if isinstance(data, str | os.PathLike) or _is_open(data):
        (table,) = read_parts(data, layout, None)
        return table if blank else table.take(~table.blank())
    if not isinstance(data, Iterable) or isinstance(data, bytes):
        hint = "pass a path, an open file, a DataFrame, or records (dicts)"
        raise InputError(f"cannot read a table from {type(data).__name__}", hint)
    return read_frame(as_frame(data.to_dict() if isinstance(data, pd.Series) else data), layout)


def read_parts(file: Any, layout: Layout, cells: int | None) -> Iterator[Table]:
    """A file's rows, empty ones too, in tables of about so many cells. None gives one table."""
    name = source_name(file)
    blocks = read_blocks(file, name, layout.encoding, whole=cells is None)
    return read_delimited(blocks, name, Path(name).parent, layout, cells)


def is_source(data: object) -> bool:
    """Whether this names its columns, as arrays, tensors and data sets do not."""
    if isinstance(
        data, str | os.PathLike | pd.DataFrame | pd.Series | Mapping | Iterator
    ) or _is_open(data):
        return True
    return isinstance(data, Sequence) and len(data) > 0 and isinstance(data[0], Mapping)


def can_be_read_again(data: Any) -> bool:
    """Whether it names its columns, and is no pipe and no open file."""
    if isinstance(data, str | os.PathLike):
        return Path(data).is_file()
    return is_source(data) and not hasattr(data, "read")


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


def as_frame(records: Mapping[Any, Any] | Iterable[Any]) -> pd.DataFrame:
    """A frame of one record, of several, or of a mapping from names to columns."""
    if isinstance(records, Mapping) and any(map(pd.api.types.is_list_like, records.values())):
        try:
            return pd.DataFrame(dict(records))
        except ValueError as error:
            raise InputError(f"the columns make no table: {error}") from None
    rows = [records] if isinstance(records, Mapping) else list(records)
    for number, row in enumerate(rows, 1):
        if not isinstance(row, Mapping):
            hint = "a record is a dict from the names of columns to values"
            raise InputError(f"record {number} is of type {type(row).__name__}", hint)
    return pd.DataFrame([dict(row) for row in rows], dtype=object)


def _cells(series: "pd.Series[Any]") -> Cells:
    if isinstance(series.dtype, pd.CategoricalDtype):
        categories = series.cat.categories
        # An index would widen float32, and 0.7 would be named 0.699999988079071.
        listed = categories.to_numpy() if categories.dtype.kind == "f" else categories
        levels = _cells(pd.Series([*listed, None], dtype=object))
        return replace(levels.take(series.cat.codes.to_numpy()), categorical=True)
    if series.dtype.kind in "iuf":
        codes, different = pd.factorize(series)
        values = different.to_numpy(getattr(different.dtype, "numpy_dtype", None))
        if values.dtype.kind == "f" and values.itemsize < 8:
            values = values.astype(str).astype(float)  # 0.7 in float32 is 0.7, not 0.69999999.
        return Cells(np.where(codes < 0, len(values), codes).astype(np.int32), Numbers(values))
    values = np.where(series.isna(), "", series.to_numpy(object))
    printed = any(
        issubclass(kind, float | np.floating | Decimal) for kind in set(map(type, values))
    )
    texts = SEPARATOR.join(map(str, values)).encode(errors="backslashreplace").decode()
    cells = normalize("NFC", texts).split(SEPARATOR)
    if len(cells) != len(series):
        raise InputError(f'{NAME}, column "{series.name}": a cell holds a NUL character')
    return Cells.of(cells, "." if printed else None)
