"""What a table may be read from."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import IO, Any, TypeAlias

import pandas as pd

from cmr_model.data.delimited import read_delimited
from cmr_model.data.frames import NAME, as_frame, read_frame
from cmr_model.data.lines import read_blocks
from cmr_model.data.table import Layout, Table
from cmr_verify import InputError
from cmr_verify.toolkit import PathLike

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
    """What messages call it."""
    if isinstance(source, str | os.PathLike):
        return str(Path(source))
    if not _is_open(source):
        return NAME
    name = getattr(source, "name", None)
    return name if isinstance(name, str) else "the file"


def _is_open(data: object) -> bool:
    return callable(getattr(data, "read", None))  # A DataFrame may have a column of that name.
