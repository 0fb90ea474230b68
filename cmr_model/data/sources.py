"""What a table may be read from: a file in one of several formats, a frame or records."""

import os
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import IO, Any, TypeAlias

import numpy as np
import pandas as pd

from cmr_model.data.cells import Columns
from cmr_model.data.formats.delimited import read_delimited
from cmr_model.data.formats.frames import NAME, is_frame, is_record, read_in_memory
from cmr_model.data.formats.json_lines import read_json_lines
from cmr_model.data.formats.parquet import SUFFIXES, parts_in, read_parquet
from cmr_model.data.formats.streams import COMPRESSIONS, STANDARD_INPUT
from cmr_model.data.formats.workbooks import read_workbook
from cmr_model.data.layout import Layout
from cmr_model.data.table import Table
from cmr_verify import InputError
from cmr_verify.toolkit import PathLike

_SUFFIXES = {  # Any other file is delimited text.
    **dict.fromkeys(SUFFIXES, "parquet"),
    **dict.fromkeys((".xlsx", ".xlsm", ".xls", ".xlsb", ".ods"), "excel"),
    **dict.fromkeys((".jsonl", ".ndjson", ".json"), "jsonl"),
}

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
    if not (isinstance(source, str | os.PathLike) or _is_open(source)):
        return read_in_memory(source, layout)
    (table,) = read_parts(source, layout, None, lenient=lenient)
    table = replace(table, columns=table.columns.encoded())
    return table if blank else table.take(~table.blank())


def read_parts(
    file: Any,
    layout: Layout,
    cells: int | None,
    *,
    lenient: bool = False,
    wanted: Collection[str] = (),
) -> Iterator[Table]:
    """A `file` as tables of about so many `cells`, or as one for None.

    If some columns are `wanted`, the others may be left out. See also `read_table`.
    """
    name = source_name(file)
    empty = Table(
        name, Path(name).parent, np.zeros(0, np.int64), Columns({}), layout, layout.absence()
    )
    form = layout.input_format or _format_of(name)
    if form == "parquet":
        return read_parquet(file, empty, cells, wanted)
    if form == "jsonl":
        return read_json_lines(file, empty, cells)
    return (read_workbook if form == "excel" else read_delimited)(file, empty, cells, lenient)


def _format_of(name: str) -> str:
    path = Path(name)
    if path.is_dir():
        if not parts_in(path):
            raise InputError(f"{name} is a folder, and holds no Parquet files", "name a table")
        return "parquet"
    inner = path.with_suffix("") if path.suffix.lower() in COMPRESSIONS else path
    return _SUFFIXES.get(inner.suffix.lower(), "csv")


def files_of(data: object) -> list[Path]:
    """The file that `data` names, or the parts of a table in the folder that it names."""
    if not isinstance(data, str | os.PathLike):
        return []
    path = Path(data)
    return parts_in(path) if path.is_dir() else [path] * path.is_file()


def is_other_folder(data: object) -> bool:
    """Whether `data` names a folder that is no table, such as a recipe's."""
    return isinstance(data, str | os.PathLike) and Path(data).is_dir() and not files_of(data)


def is_source(data: object) -> bool:
    """Whether `data` names its columns, as plain arrays, tensors and data sets do not."""
    if isinstance(data, str | os.PathLike | Iterator) or _is_open(data):
        return True
    if is_frame(data) or is_record(data):
        return True
    return isinstance(data, Sequence) and len(data) > 0 and is_record(data[0])


def can_be_read_again(data: Any) -> bool:
    """Whether `data` names its columns, and is no pipe, open file or stream."""
    if isinstance(data, str | os.PathLike):
        return bool(files_of(data))
    is_stream = _is_open(data) or isinstance(data, Iterator) or hasattr(data, "read_next_batch")
    return is_source(data) and not is_stream


def holds_arrays(source: Source) -> bool:
    """Whether this is the path of an `.npz` file."""
    return isinstance(source, str | os.PathLike) and Path(source).suffix.lower() == ".npz"


def source_name(source: Source) -> str:
    """What messages call `source`."""
    if isinstance(source, str | os.PathLike):
        return "standard input" if str(source) == STANDARD_INPUT else str(Path(source))
    if not _is_open(source):
        return NAME
    name = getattr(source, "name", None)
    return name if isinstance(name, str) else "the file"


def _is_open(data: object) -> bool:
    return callable(getattr(data, "read", None))  # A DataFrame may have a column of that name.
