"""A DataFrame, or records, to a table. Text is read as in a file, and other types as they say."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from decimal import Decimal
from pathlib import Path
from typing import Any
from unicodedata import normalize

import numpy as np
import pandas as pd

from cmr_model.data.cells import SEPARATOR, Cells, Numbers
from cmr_model.data.table import Layout, Table, column_name
from cmr_verify import InputError

NAME = "the table"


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
    """Of one record, of several, or of a mapping from names to columns."""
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
