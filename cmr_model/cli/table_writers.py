"""Decisions as a table, a part at a time: CSV or Parquet, printed or in a file."""

from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from tempfile import SpooledTemporaryFile
from typing import IO, Any

import click
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cmr_model.api.rows import Chunk
from cmr_model.cli.writers import Explain, Writer
from cmr_model.core.outputs import require_replaceable
from cmr_model.core.vocabulary import Vocabulary
from cmr_model.data.cells import factorized
from cmr_model.model.frames import decision_columns
from cmr_verify import InputError
from cmr_verify.toolkit import CONTROLS, replacing

FORMAT = "cmr-predictions-v2"
_IN_MEMORY = 2**20  # bytes of a printed CSV; the rest waits in a temporary file
_FORMULA, _NEGATIVE = "^[-=+@\uff0d\uff1d\uff0b\uff20]", r"^-[0-9]+(\.[0-9]+)?$"


class _TableWriter(Writer):
    """A row for each row of the input, in its order, decided or not.

    A `path` is written whole or not at all. Without one, nothing is printed until all is done.
    """

    def __init__(
        self, model: Any, id_column: str | None, explain: Explain | None, path: Path | None = None
    ) -> None:
        super().__init__(model, id_column, explain)
        self._nothing = pa.table(self._columns(model.no_predictions() if self.has_rules else None))
        self._path, self._stack = path, ExitStack()
        self._thread, self._writing = ThreadPoolExecutor(1), Future[None]()
        self._writing.set_result(None)
        self._file: IO[bytes] = self._stack.enter_context(
            replacing(path) if path else SpooledTemporaryFile(_IN_MEMORY)  # noqa: SIM115
        )

    def write(self, part: Chunk, said: Any) -> None:
        """Another thread writes the part, while the next is decided."""
        table = self._table(part, said)
        self._writing.result()
        self._writing = self._thread.submit(self._write, table)

    def _write(self, table: Any) -> None:
        raise NotImplementedError

    def __exit__(self, *error: Any) -> None:
        self._stack.push(super().__exit__)  # These run from the last to the first.
        self._stack.callback(self._writing.result)
        self._stack.callback(self._thread.shutdown)
        self._stack.__exit__(*error)

    def _table(self, part: Chunk, said: Any) -> Any:
        """The rows of one part, with null in each column that says nothing of a row."""
        rows, found = np.zeros(0, np.int64), {}
        if said is not None:
            rows, found = np.asarray(said.rows, np.int64), self._columns(said)
        columns = {"row": pa.array(rows)}
        for name, kind in zip(self._nothing.column_names, self._nothing.schema.types, strict=True):
            # Where concepts are set, nothing is said of `safe`.
            columns[name] = found.get(name, pa.nulls(len(rows))).cast(kind)
        table = pa.table({**columns, "error": pa.nulls(len(rows), pa.string())})
        if part.undecided:
            others = pa.table({"row": list(part.undecided), "error": list(part.undecided.values())})
            table = pa.concat_tables([table, others], promote_options="default").sort_by("row")
        table = table.append_column("format", pa.repeat(FORMAT, len(table)))
        if self.id_column:
            title = "id:" * (self.id_column in (*table.column_names, "last")) + self.id_column
            table = table.add_column(0, title, part.ids_of(table["row"].to_numpy()))
        return table

    def _columns(self, said: Any) -> dict[str, Any]:
        found = decision_columns(said) if self.has_rules else _senn_columns(self.names, said)
        columns = {name: pa.array(values) for name, values in found.items()}
        if self.explain:
            texts = ["; ".join(r.on_one_line() for r in own) for own in self.explain(said)]
            columns["reason"] = pa.array(texts, pa.string())
        return columns


class Csv(_TableWriter):
    """The column `last` is 1 in the final line alone, so what is cut short can be told."""

    _last = b""  # the latest line, which waits until it is known whether another follows

    def _write(self, table: Any) -> None:
        if not len(table):
            return
        if not self.started:
            titles = _cells(pa.array([*table.column_names, "last"])).to_pylist()
            self._last, self.started = (",".join(titles) + "\n").encode(), True
        lines = pc.binary_join_element_wise(
            *map(_cells, table.columns), "0\n", ",", null_handling="replace"
        )
        together = pa.ListArray.from_arrays([0, len(lines) - 1], lines)
        self._file.write(self._last)
        self._file.write(pc.binary_join(together, "")[0].as_buffer())
        self._last = lines[-1].as_py().encode()

    def close(self) -> None:
        self._file.write(self._last.removesuffix(b"0\n") + b"1\n" * self.started)
        if not self._path:
            self._file.seek(0)
            while lines := self._file.readlines(_IN_MEMORY):
                click.echo(b"".join(lines).decode(), nl=False)


def _cells(column: Any) -> Any:
    """A column as CSV has it, with 0 and 1 for truth values."""
    column = column.combine_chunks() if isinstance(column, pa.ChunkedArray) else column
    if pa.types.is_boolean(column.type):
        return pc.if_else(column, "1", "0")
    if pa.types.is_integer(column.type):
        return column.cast(pa.string())
    codes, different = factorized(column)
    texts = different.cast(pa.string())
    if not pa.types.is_floating(column.type):
        return _as_text(texts).take(codes)
    whole = pc.is_in(texts, pa.array(["0", "1"]))
    if whole.true_count:
        texts = pc.replace_with_mask(texts, whole, _around("", texts.filter(whole), ".0"))
    return texts.take(codes)


def _as_text(texts: Any) -> Any:
    """With an apostrophe before what a spreadsheet would run, and quotes where CSV needs them."""
    if not pc.any(pc.match_substring_regex(texts, f'{_FORMULA}|{CONTROLS}|[,"\n]')).as_py():
        return texts
    texts = pc.replace_substring_regex(texts, CONTROLS, "\ufffd")
    matches = (pc.match_substring_regex(texts, each) for each in (_FORMULA, _NEGATIVE))
    texts = pc.if_else(pc.and_not(*matches), _around("'", texts, ""), texts)
    quoted = _around('"', pc.replace_substring(texts, '"', '""'), '"')
    return pc.if_else(pc.match_substring_regex(texts, '[,"\n]'), quoted, texts)


def _around(before: str, texts: Any, after: str) -> Any:
    return pc.binary_join_element_wise(before, texts, after, "")


class Parquet(_TableWriter):
    """Each column has its type, and texts are exactly as they came."""

    _parquet: Any = None

    def _write(self, table: Any) -> None:
        from pyarrow.parquet import ParquetWriter  # It is slow to import.

        self._parquet = self._parquet or ParquetWriter(self._file, table.schema)
        self._parquet.write_table(table.cast(self._parquet.schema))

    def close(self) -> None:
        if self._parquet:
            self._parquet.close()

    abandon = close  # The draft is then deleted.


def writer_for(path: Path) -> type[_TableWriter]:
    """By the suffix. Only earlier predictions may be replaced."""
    if path.suffix.lower() == ".csv":
        require_replaceable(path, f",{FORMAT},", "--output", "file of predictions", within=1 << 20)
        return Csv
    if path.suffix.lower() != ".parquet":
        raise InputError(f"--output {path} must end in .csv or .parquet")
    require_replaceable(path, FORMAT, "--output", "file of predictions", within=1 << 24)
    return Parquet


def _senn_columns(names: Vocabulary, said: Any) -> dict[str, Any]:
    """The decisions and their probabilities. Without any, the columns are empty."""
    nothing = np.zeros((0, len(names.tasks)))
    tasks, scores = (nothing, nothing) if said is None else (said.tasks, said.scores)
    columns: dict[str, Any] = {}
    if names.exclusive:
        columns["class"] = pa.array(names.tasks).take(tasks.argmax(1))
    else:
        columns |= {f"task:{y}": tasks[:, at].astype(bool) for at, y in enumerate(names.tasks)}
    rounded = scores.astype(float).round(6)
    columns |= {f"probability:{y}": rounded[:, at] for at, y in enumerate(names.tasks)}
    return columns
