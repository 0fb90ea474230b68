"""Users' data, a table or an `.npz` file, as a problem to train on or as examples for a model.

The functions here share their parameters:

- `source`: the data, as a path, an open file, a frame or records.
- `choices`, `layout`: what the user said about its columns, and about how the file was saved.
- `schema`: the path of a schema file, to use in place of a guessed one.
- `preprocessing`, `vocabulary`: those of the model that is to read the data.
- `needed`, `known_only`, `lenient`, `spare`, `allow_empty`: as for `encode`.
"""

from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from cmr_model.core import flags
from cmr_model.core.arrays import Floats, Indices
from cmr_model.core.problem import Problem, mlp_for
from cmr_model.core.samples import Samples
from cmr_model.core.vocabulary import Vocabulary
from cmr_model.data.arrays import Arrays
from cmr_model.data.choices import NO_CLUSTER, Choices
from cmr_model.data.clusters import joined, sources, table_copies
from cmr_model.data.columns import Column, Image, Text
from cmr_model.data.encoding import Reading, encode, is_needed, with_missing
from cmr_model.data.layout import Layout
from cmr_model.data.numbers import read_times
from cmr_model.data.schema import Schema
from cmr_model.data.sources import Source, can_be_read_again, holds_arrays, read_table, source_name
from cmr_model.data.table import Table, rows_in_words
from cmr_model.data.training import TrainingTable, with_targets
from cmr_verify import InputError
from cmr_verify.toolkit import Cut, Flag, PathLike


def read_training(
    source: Source,
    choices: Choices | None = None,
    layout: Layout | None = None,
    schema: PathLike | None = None,
) -> TrainingTable:
    """A table's labelled rows, with a schema that is guessed or is in the file `schema`."""
    return TrainingTable.of(read_table(source, layout), choices or Choices(), schema)


def load_problem(
    source: Source,
    choices: Choices | None = None,
    layout: Layout | None = None,
    schema: PathLike | None = None,
    more_cuts: Callable[[Vocabulary], Mapping[str, Iterable[Cut]]] | None = None,
) -> Problem[Samples]:
    """Data as a problem, with all its labelled rows in `train`.

    `more_cuts` is given a table's vocabulary, and names further cuts for its numbers.
    """
    if not holds_arrays(source):
        data = read_training(source, choices, layout, schema)
        if more_cuts:
            data = data.keeping(more_cuts(data.schema.vocabulary()))
        return replace(data.problem(), clusters=data.clusters())
    arrays = read_arrays(source, choices, schema)
    vocabulary = arrays.vocabulary()
    encoder = mlp_for(arrays.inputs, len(vocabulary.concepts))
    problem = Problem(vocabulary, arrays.examples(vocabulary), encoder=encoder, notes=arrays.notes)
    return replace(problem, clusters=arrays.clusters())


def read_arrays(
    source: Source, choices: Choices | None = None, schema: PathLike | None = None
) -> Arrays:
    """An `.npz` file, which takes no option for columns but `cluster`."""
    path, choices = Path(source_name(source)), choices or Choices()
    if schema is not None or replace(choices, cluster=None, _by_row=False) != Choices():
        hint = "an .npz file names its own inputs and labels"
        raise InputError(f"{path} has no columns for the table options to apply to", hint)
    return Arrays(path, None if choices.cluster == NO_CLUSTER else choices.cluster)


def load_examples(
    source: Source,
    preprocessing: Mapping[str, Any],
    vocabulary: Vocabulary,
    layout: Layout | None = None,
    needed: Collection[str] | None = None,
) -> tuple[Samples, tuple[str, ...]]:
    """Data read as a model's training data was, and notes. Absent labels are NaN.

    A table with targets may be trained on, so it needs all its columns.
    """
    if holds_arrays(source):
        arrays = read_arrays(source)
        return arrays.examples(vocabulary), arrays.notes
    schema, notes = stored_schema(source, preprocessing), []
    table = read_table(source, layout, blank=True)
    has_targets = any(table.find(column.name) for column in schema.having("target"))
    if has_targets and table.has_header and (blank := table.blank()).any():
        notes = [f"left out for being empty: {rows_in_words(table.rows[blank].tolist())}"]
        table = table.take(~blank)
    needed = None if has_targets else needed
    samples, more, _ = encode(table, schema, vocabulary, needed)
    return samples, (*notes, *more)


def load_decidable(
    source: Source,
    preprocessing: Mapping[str, Any],
    vocabulary: Vocabulary,
    layout: Layout | None = None,
    needed: Collection[str] | None = None,
    *,
    lenient: bool = True,
    spare: bool = True,
    known_only: Collection[str] = (),
    allow_empty: bool = False,
) -> Reading:
    """Each row of a table, whatever its targets hold: as an example, or with its fault."""
    schema = stored_schema(source, preprocessing)
    columns = (Column(c.name, "ignore") if c.role == "target" else c for c in schema.columns)
    source = read_table(source, layout, blank=True, lenient=lenient)
    schema, incomplete = replace(schema, columns=tuple(columns)), dict[int, str]()
    for column in schema.given:
        if column.role == "input" or is_needed(column, needed):  # A misspelt key is no blank.
            rows = source.lacking.get(source.find(column.name) or "", ())
            incomplete |= dict.fromkeys(rows, f'it has no column "{column.name}"')
    if incomplete:
        source = replace(source, ragged={**incomplete, **source.ragged})
    return encode(
        source,
        schema,
        vocabulary,
        needed,
        lenient=lenient,
        spare=spare,
        known_only=known_only,
        allow_empty=allow_empty,
    )


def load_to_score(
    source: Source,
    preprocessing: Mapping[str, Any],
    vocabulary: Vocabulary,
    layout: Layout | None = None,
    needed: Collection[str] | None = None,
) -> tuple[Samples, list[str], int]:
    """The rows of a table that training would take, notes, and the number of other rows."""
    schema = stored_schema(source, preprocessing)
    table = with_missing(read_table(source, layout), schema)
    targets = [column.name for column in schema.having("target") if table.find(column.name)]
    kept, dropped = with_targets(table, targets)
    samples, notes, _ = encode(kept, schema, vocabulary, needed)
    return samples, dropped + notes, len(table) - len(kept)


def shown_cells(
    source: Source, preprocessing: Mapping[str, Any], layout: Layout, rows: Collection[int]
) -> dict[int, str | Path]:
    """By its number, each row's first text, or the path of its first image. Empty with neither."""
    schema = stored_schema(source, preprocessing)
    for column in schema.having("input"):
        if isinstance(column, Text | Image):
            table = read_table(source, layout, blank=True, lenient=True)
            table = table.take(np.isin(table.rows, list(rows)))
            return {
                row: table.folder / cell.replace("\\", "/") if isinstance(column, Image) else cell
                for row, cell in zip(table.rows.tolist(), table.texts(column.name), strict=True)
            }
    return {}


def row_clusters(
    source: Any, schema: Schema | None, layout: Layout, rows: Indices, cluster: Any = None
) -> Indices | None:
    """A code for each of these rows that joins those which belong together, as `train` finds them.

    `cluster` names a column or an array, or has a value for each row. By default it is the
    schema's column, if the data has it. Copies of a row are always joined.
    """
    if isinstance(cluster, str) and cluster == NO_CLUSTER:
        return None
    named = None if cluster is None else _named_clusters(source, cluster, layout, rows)
    if schema is None or holds_arrays(source) or not can_be_read_again(source):
        return named
    table = with_missing(_table(source, "", layout, rows, flags.cluster), schema)
    if cluster is None and schema.cluster and table.find(schema.cluster):
        named = sources(table.groups(schema.cluster))
    return joined(named, table_copies(table, [c for c in schema.given if table.find(c.name)]))


def stored_schema(source: Any, preprocessing: Mapping[str, Any]) -> Schema:
    """The schema in a model's `preprocessing`. Without one, it cannot read the table `source`."""
    if "schema" not in preprocessing:
        raise InputError(
            f"this model was not trained on a table, so it cannot read {source_name(source)}",
            'save the inputs as the array "inputs" of an .npz file; '
            "in Python, pass an array such as frame[columns].to_numpy(float)",
        )
    return Schema.from_json(preprocessing["schema"])


def texts_beside(data: Any, name: str, layout: Layout, rows: Indices, option: Flag) -> list[str]:
    """What these rows say in a column, or in an array of an `.npz` file."""
    if holds_arrays(data):
        return list(map(str, _array(data, name, rows)))
    return _table(data, name, layout, rows, option).texts(name)


def groups_beside(data: Any, name: str, layout: Layout, rows: Indices, option: Flag) -> list[Any]:
    """As `texts_beside`, with one spelling for each value, and None for a missing one."""
    if holds_arrays(data):
        return [None if value != value else value for value in _array(data, name, rows).tolist()]
    return _table(data, name, layout, rows, option).groups(name)


def times_beside(data: Any, name: str, layout: Layout, rows: Indices) -> Floats:
    """When each of these rows of a table was."""
    return read_times(_table(data, name, layout, rows, flags.time), name)


def _named_clusters(data: Any, cluster: Any, layout: Layout, rows: Indices) -> Indices:
    if isinstance(cluster, str):
        cluster = np.array(groups_beside(data, cluster, layout, rows, flags.cluster), object)
    if (values := np.asarray(cluster)).shape != rows.shape:
        raise InputError(f"{len(rows)} rows need a cluster each, not {list(values.shape)}")
    codes: NDArray[np.intp] = pd.factorize(values)[0]
    if (codes < 0).any():
        raise InputError(f"the cluster of row {rows[codes.argmin()]} is missing")
    return codes


def _array(data: Any, name: str, rows: Indices) -> Any:
    return Arrays(Path(data), also=name).column(name)[rows - 1]


def _table(data: Any, name: str, layout: Layout, rows: Indices, option: Flag) -> Table:
    if not can_be_read_again(data):
        hint = "give a table or an .npz file that can be read twice"
        raise InputError(f'{option}: this data has no column "{name}" to read', hint)
    table = read_table(data, layout, blank=True, lenient=True)
    return table.take(table.rows.searchsorted(rows))
