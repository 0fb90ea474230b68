"""Users' files as a SENN takes them: the same readers, with every column an input."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from cmr_model.core.problem import Problem
from cmr_model.core.samples import Samples
from cmr_model.core.vocabulary import Targets, Vocabulary
from cmr_model.tables.arrays import Arrays
from cmr_model.tables.columns import Categorical, Column, Embedded, Numeric, Valued
from cmr_model.tables.encoding import encode
from cmr_model.tables.files import holds_arrays, load_examples, refuse_table_options, table_schema
from cmr_model.tables.guess import Choices
from cmr_model.tables.schema import Schema
from cmr_model.tables.screening import screen
from cmr_model.tables.table import Layout, Table, read_table
from cmr_verify import InputError
from cmr_verify.toolkit import PathLike

# The strongest penalty tried that cost next to no accuracy on validation rows of UCI and COMPAS.
TABLE_SETTINGS = {"batch_size": 32, "penalty": 0.1}


def load_problem(
    path: PathLike,
    choices: Choices | None = None,
    layout: Layout | None = None,
    schema: PathLike | None = None,
) -> Problem[Samples]:
    """A table or an `.npz` file as a problem, with all its labelled rows in `train`."""
    choices = choices or Choices()
    if not holds_arrays(path):
        return _table_problem(read_table(path, layout), choices, schema)
    refuse_table_options(path, choices, schema)
    arrays = _TaskArrays(Path(path))
    targets = arrays.vocabulary()
    settings = TABLE_SETTINGS if arrays.inputs.ndim == 2 else {}
    return Problem(targets, arrays.examples(targets), settings=settings, notes=arrays.notes)


def read_examples(
    path: Path, preprocessing: Mapping[str, Any], targets: Vocabulary, layout: Layout | None
) -> tuple[Samples, tuple[str, ...]]:
    """A file read as the training data was, and notes."""
    if holds_arrays(path):
        arrays = _TaskArrays(path)
        return arrays.examples(targets), arrays.notes
    return load_examples(path, preprocessing, targets, layout)


def feature_names(preprocessing: Mapping[str, Any]) -> list[str] | None:
    """What each number of a table's row is."""
    if "schema" not in preprocessing:
        return None
    columns = Schema.from_json(preprocessing["schema"]).labels("input")
    return [name for column in columns for name in column.names + column.missing_names]


class _TaskArrays(Arrays):
    """An `.npz` file, with no regard to any concepts in it."""

    def vocabulary(self) -> Targets:
        tasks, labels = self._labels("task")
        labelled = labels[~np.isnan(labels).any(axis=1)]
        exclusive = len(tasks) > 1 and len(labelled) > 0 and bool((labelled.sum(1) == 1).all())
        return Targets((), tasks, exclusive=exclusive)

    def _aligned(self, kind: str, wanted: Sequence[str]) -> np.ndarray:
        return super()._aligned(kind, wanted) if wanted else np.empty((len(self.inputs), 0))


def _table_problem(table: Table, choices: Choices, path: PathLike | None) -> Problem[Samples]:
    if choices.concepts or choices.text or choices.image or choices.encoder:
        raise InputError(
            "--concepts, --text, --image and --encoder are not for a SENN",
            "its concepts are the columns themselves; give it images as an .npz file",
        )
    table, schema, notes = table_schema(table, choices, path)
    schema = replace(schema, columns=tuple(_as_input(table, column) for column in schema.columns))
    if not schema.having("input"):
        raise InputError(f"{table.path} has no column left to learn from")
    columns = schema.labels("target")
    tasks = [name for column in columns for name in column.names]
    classes = len(columns) == 1 and isinstance(columns[0], Categorical) and len(tasks) > 1
    targets = Targets((), tasks, exclusive=classes)
    examples, unseen = encode(table, schema, targets)
    return Problem(
        targets,
        examples,
        settings=TABLE_SETTINGS,
        preprocessing={"schema": schema.to_json()},
        notes=(*notes, *unseen, *screen(table, schema)),
    )


def _as_input(table: Table, column: Column) -> Column:
    """Numbers stay numbers, where a CMR would cut them."""
    if isinstance(column, Embedded) and column.role == "input":
        raise column.refusal("a SENN reads no texts or image files", 'set its role to "ignore"')
    if column.role != "concept" or not isinstance(column, Valued):
        return column
    if not isinstance(column, Numeric):
        return replace(column, role="input")
    median = np.nan_to_num(table.numbers(column.name).median())
    return Numeric(column.name, "input", column.missing, fill=float(median))
