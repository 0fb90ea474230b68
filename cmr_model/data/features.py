"""Users' data as a SENN takes it: with every column an input, and no concepts."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from cmr_model.core import flags
from cmr_model.core.problem import Problem
from cmr_model.core.samples import Samples
from cmr_model.core.vocabulary import Targets
from cmr_model.data.choices import Choices
from cmr_model.data.columns import Column, Embedded, Numeric, Valued
from cmr_model.data.files import read_arrays, read_training
from cmr_model.data.layout import Layout
from cmr_model.data.schema import Schema
from cmr_model.data.sources import Source, holds_arrays
from cmr_model.data.table import Table
from cmr_verify import InputError
from cmr_verify.toolkit import PathLike

# The strongest penalty tried that cost next to no accuracy on validation rows of UCI and COMPAS.
TABLE_SETTINGS = {"batch_size": 32, "penalty": 0.1}


def load_problem(
    source: Source,
    choices: Choices | None = None,
    layout: Layout | None = None,
    schema: PathLike | None = None,
) -> Problem[Samples]:
    """A table or an `.npz` file as a problem, with all its labelled rows in `train`."""
    if holds_arrays(source):
        arrays = read_arrays(source, choices, schema)
        targets = arrays.targets()
        settings = TABLE_SETTINGS if arrays.inputs.ndim == 2 else {}
        problem = Problem(targets, arrays.examples(targets), settings=settings, notes=arrays.notes)
        return replace(problem, clusters=arrays.clusters())
    if choices and (choices.concepts or choices.text or choices.image or choices.encoder):
        raise InputError(
            f"{flags.concepts}, {flags.text}, {flags.image} and {flags.encoder} are not for a SENN",
            "its concepts are the columns themselves; give it images as an .npz file",
        )
    data = read_training(source, choices, layout, schema)
    columns = tuple(_as_input(data.table, column) for column in data.schema.columns)
    data = replace(data, schema=replace(data.schema, columns=columns))
    if not data.schema.having("input"):
        raise InputError(f"{data.table.name} has no column left to learn from")
    targets = Targets((), data.schema.tasks, exclusive=data.schema.exclusive)
    return replace(data.problem(targets), settings=TABLE_SETTINGS, clusters=data.clusters())


def feature_names(preprocessing: Mapping[str, Any]) -> list[str] | None:
    """What each number of a table's row is."""
    if "schema" not in preprocessing:
        return None
    columns = Schema.from_json(preprocessing["schema"]).labels("input")
    return [name for column in columns for name in column.concepts]


def _as_input(table: Table, column: Column) -> Column:
    """Numbers stay numbers, where a CMR would cut them."""
    if isinstance(column, Embedded) and column.role == "input":
        raise column.refusal("a SENN reads no texts or image files", 'set its role to "ignore"')
    if column.role != "concept" or not isinstance(column, Valued):
        return column
    if not isinstance(column, Numeric):
        return replace(column, role="input")
    column = replace(column, special=())
    numbers = column.numbers(table).values[table.values(column.name).present]
    fill = float(np.median(numbers)) if len(numbers) else 0.0
    return replace(column, role="input", cuts=(), fill=fill)
