"""A Parquet file, or a folder of such parts as Spark and warehouses write."""

import math
import mimetypes
import os
import re
from collections.abc import Collection, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import numpy as np
import pyarrow as pa

from cmr_model.data.formats import streams
from cmr_model.data.formats.frames import named_columns
from cmr_model.data.table import Table, column_name, folded
from cmr_verify import InputError
from cmr_verify.toolkit import some_of

SUFFIXES = (".parquet", ".parq", ".pq")
_INDEX = re.compile(r"__index_level_\d+__")  # A nameless index of pandas is no column.
_NULL_PARTITION = "__HIVE_DEFAULT_PARTITION__"
_BATCH = 1 << 16  # rows
_MOST_CELLS = 250_000_000  # of a table that is held whole


def parts_in(folder: Path) -> list[Path]:
    """The Parquet files at any depth, with part 2 before part 10. Names in `.` or `_` are left."""

    def order(path: Path) -> list[Any]:
        return [int(each) if each.isdecimal() else each for each in re.split(r"(\d+)", str(path))]

    found = (path.relative_to(folder) for path in folder.rglob("*"))
    shown = (folder / path for path in found if not any(name[0] in "._" for name in path.parts))
    return sorted(filter(_is_part, shown), key=order)


def _is_part(path: Path) -> bool:
    """Hive gives its parts no suffix. An image or a text is not opened to find out."""
    if path.suffix.lower() in SUFFIXES:
        return path.is_file()
    kind, _ = mimetypes.guess_type(path.name)
    if (kind or "").startswith(("image/", "text/")) or not path.is_file():
        return False
    try:
        with path.open("rb") as file:
            return file.read(4) == b"PAR1"
    except OSError:  # Reading it as a part will say why.
        return True


def read_parquet(
    file: streams.File, empty: Table, cells: int | None, wanted: Collection[str] = ()
) -> Iterator[Table]:
    """See `read_parts`. Rows count from 1, through all the parts."""
    empty.layout.require_only(empty.name)
    done = 0
    try:
        batches = _batches(file, empty.name, cells, wanted)
        for batch in batches if cells else _whole(batches, empty.name):
            rows = done + np.arange(1, len(batch) + 1)
            done += len(batch)
            columns = named_columns(zip(batch.column_names, batch.columns, strict=True), empty.name)
            table = replace(empty, rows=rows, columns=columns)
            yield table.take(~np.isin(rows, empty.layout.skip_rows))
    except (OSError, pa.ArrowException) as error:
        raise InputError(f"cannot read {empty.name} as Parquet: {error}") from None
    if not done:
        raise InputError(f"{empty.name} has no rows")


def _whole(batches: Iterator[Any], name: str) -> Iterator[Any]:
    held, size = [], 0
    for batch in batches:
        held.append(batch)
        if (size := size + math.prod(batch.shape)) > _MOST_CELLS:
            raise InputError(f"{name} is over the limit of {_MOST_CELLS:,} cells", "take a sample")
    if held:
        yield pa.concat_tables(held, promote_options="permissive")


def _batches(
    file: streams.File, name: str, cells: int | None, wanted: Collection[str]
) -> Iterator[Any]:
    from pyarrow.parquet import ParquetFile  # It is slow to import.

    first: list[str] = []
    for part, keys in _parts(file, name):
        with streams.seekable(part, name) as opened:
            reader = ParquetFile(opened, buffer_size=1 << 16, pre_buffer=False)
            own = [each for each in reader.schema_arrow.names if not _INDEX.fullmatch(each)]
            names = [*own, *(key for key in keys if key not in own)]
            first = first or names
            if odd := sorted(set(names).symmetric_difference(first)):
                fact = f"{part} and the first part of {name} differ in the columns {some_of(odd)}"
                raise InputError(fact, "a folder must hold the parts of one table")
            size = math.ceil(cells / len(names)) if cells and names else _BATCH
            kept = _among(first, wanted)
            stored = [each for each in own if each in kept] or own[:1]
            for batch in reader.iter_batches(size, columns=stored, use_threads=False):
                table = pa.table(batch).replace_schema_metadata()
                for key in names[len(own) :]:
                    table = table.append_column(key, pa.repeat(keys[key], len(table)))
                yield table.select(kept)


def _among(names: list[str], wanted: Collection[str]) -> list[str]:
    """Those that could spell a wanted one. If one is absent, the message needs them all."""
    spelt, sought = {name: folded(column_name(name)) for name in names}, set(map(folded, wanted))
    if not sought or not sought.issubset(spelt.values()):
        return names
    return [name for name in names if spelt[name] in sought]


def _parts(file: streams.File, name: str) -> Iterator[tuple[streams.File, dict[str, str]]]:
    """Each with the columns that the names of its folders give, as in `year=2024`."""
    if not (isinstance(file, str | os.PathLike) and (folder := Path(file)).is_dir()):
        yield file, {}
        return
    if any((folder / log).is_dir() for log in ("_delta_log", "metadata", ".hoodie")):
        fact = f"{name} is a table with a history, whose files include deleted rows"
        raise InputError(fact, "write its present rows out as plain Parquet")
    for part in parts_in(folder):
        pairs = (
            each.split("=", 1) for each in part.relative_to(folder).parent.parts if "=" in each
        )
        yield part, {unquote(k): "" if v == _NULL_PARTITION else unquote(v) for k, v in pairs}
