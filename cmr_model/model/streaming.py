"""A file to decide on, a part at a time, so that memory does not grow with its length."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from cmr_model.core.embedding import on_device
from cmr_model.core.errors import note
from cmr_model.data import files
from cmr_model.data.files import texts_beside
from cmr_model.data.sources import holds_arrays, read_parts
from cmr_model.data.table import BadCells, Layout
from cmr_model.model import sources
from cmr_model.model.base import Model

CELLS = 600_000  # in a part


class Part(NamedTuple):
    """Rows are known by their numbers."""

    rows: Any  # those that can be decided, or None
    undecided: Mapping[int, str]  # the fault of each other
    ids: Mapping[int, str]


def parts(
    model: Model,
    data: Path,
    options: sources.Options,
    held_out: bool,
    id_column: str | None,
    every_column: bool,
    every_row: bool,
) -> Iterator[Part]:
    """Only a table comes in several. Unless `every_column`, it is read as far as decisions need.

    Unless `every_row` is wanted, a fault in all the first rows is raised.
    """
    layout = Layout(**options)
    if held_out or data.is_dir() or holds_arrays(data):
        rows = sources.chosen(model, data, options, held_out)[0]
        numbers = np.asarray(rows.rows)
        ids = texts_beside(data, id_column, layout, numbers, "--id") if id_column else []
        yield Part(rows, {}, dict(zip(numbers.tolist(), ids, strict=False)))
        return
    files.stored_schema(data, model.preprocessing)
    noted: set[str] = set()
    for at, table in enumerate(read_parts(data, layout, CELLS)):
        texts = table.texts(id_column) if id_column else []
        known = dict(zip(table.rows.tolist(), texts, strict=False))
        reading = table, model.preprocessing, model.vocabulary, layout, model._needed()
        try:
            with on_device(model._device):
                samples, notes, undecided = files.load_decidable(*reading, spare=every_column)
        except BadCells as error:  # Of every row, which at the start is a fault of the file.
            if not (at or every_row):
                raise
            yield Part(None, error.causes, known)
            continue
        note(*(each for each in notes if each not in noted))
        noted.update(notes)
        yield Part(model._native(samples) if len(samples) else None, undecided, known)
