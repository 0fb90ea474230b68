"""Users' files, tables or `.npz`, as a problem to train on or as examples for a trained model."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from cmr_model.core.problem import Problem, mlp_for
from cmr_model.core.samples import Samples
from cmr_model.core.vocabulary import Vocabulary
from cmr_model.tables.arrays import Arrays
from cmr_model.tables.columns import Column, Embedded
from cmr_model.tables.encoding import encode, rows_in_words, with_missing
from cmr_model.tables.guess import Choices, expand_names, guess_schema, revise_schema
from cmr_model.tables.schema import Schema
from cmr_model.tables.screening import screen
from cmr_model.tables.table import Layout, Table, read_table
from cmr_verify import InputError
from cmr_verify.toolkit import PathLike


def load_problem(
    path: PathLike,
    choices: Choices | None = None,
    layout: Layout | None = None,
    schema: PathLike | None = None,
) -> Problem[Samples]:
    """A file as a problem, with all its labelled rows in `train`."""
    choices = choices or Choices()
    if not holds_arrays(path):
        return _table_problem(read_table(path, layout), choices, schema)
    refuse_table_options(path, choices, schema)
    arrays = Arrays(Path(path))
    vocabulary = arrays.vocabulary()
    return _with_encoder(Problem(vocabulary, arrays.examples(vocabulary), notes=arrays.notes))


def refuse_table_options(path: PathLike, choices: Choices, schema: PathLike | None) -> None:
    """An `.npz` file takes none."""
    if schema is not None or choices != Choices():
        hint = "an .npz file names its own inputs and labels"
        raise InputError(f"{path} has no columns for the table options to apply to", hint)


def load_examples(
    path: PathLike,
    preprocessing: Mapping[str, Any],
    vocabulary: Vocabulary,
    layout: Layout | None = None,
) -> tuple[Samples, tuple[str, ...]]:
    """A file read as a model's training data was, and notes. Absent labels are NaN."""
    if holds_arrays(path):
        arrays = Arrays(Path(path))
        return arrays.examples(vocabulary), arrays.notes
    schema = _stored_schema(path, preprocessing)
    examples, notes = encode(read_table(path, layout), schema, vocabulary)
    return examples, tuple(notes)


def load_to_decide(
    path: PathLike, preprocessing: Mapping[str, Any], vocabulary: Vocabulary, layout: Layout
) -> tuple[Samples, list[str]]:
    """Every row of a table, whatever its target columns hold."""
    schema = _stored_schema(path, preprocessing)
    columns = (Column(c.name, "ignore") if c.role == "target" else c for c in schema.columns)
    return encode(read_table(path, layout), replace(schema, columns=tuple(columns)), vocabulary)


def load_to_score(
    path: PathLike, preprocessing: Mapping[str, Any], vocabulary: Vocabulary, layout: Layout
) -> tuple[Samples, list[str], int]:
    """The rows of a table that training would take, notes, and the number of other rows."""
    schema = _stored_schema(path, preprocessing)
    table = with_missing(read_table(path, layout), schema)
    targets = [column.name for column in schema.having("target") if table.find(column.name)]
    kept, dropped = with_targets(table, targets)
    examples, notes = encode(kept, schema, vocabulary)
    return examples, dropped + notes, len(table) - len(kept)


def _stored_schema(path: PathLike, preprocessing: Mapping[str, Any]) -> Schema:
    if "schema" not in preprocessing:
        hint = 'save the inputs as the array "inputs" of an .npz file'
        raise InputError(f"this model was not trained on a table, so it cannot read {path}", hint)
    return Schema.from_json(preprocessing["schema"])


def schema_text(preprocessing: Mapping[str, Any]) -> str | None:
    """The schema file of a model that reads tables."""
    return Schema.from_json(preprocessing["schema"]).dumps() if "schema" in preprocessing else None


def holds_arrays(path: PathLike) -> bool:
    """Whether a file is read as `.npz` rather than as a table."""
    return Path(path).suffix.lower() == ".npz"


def table_schema(
    table: Table, choices: Choices, path: PathLike | None
) -> tuple[Table, Schema, list[str]]:
    """The rows to train on, their schema (guessed, or from the file at `path`), and notes."""
    if path is None:
        table, dropped = with_targets(table, expand_names(table, choices.targets))
        schema, guessed = guess_schema(table, choices)
    else:
        schema, guessed = revise_schema(Schema.load(path), table, choices)
        table = replace(table, missing=schema.missing_values)
        table, dropped = with_targets(table, [column.name for column in schema.having("target")])
    return table, schema, dropped + guessed


def _table_problem(table: Table, choices: Choices, path: PathLike | None) -> Problem[Samples]:
    table, schema, guessed = table_schema(table, choices, path)
    for column in schema.having("concept"):
        table.require(column.name)
    vocabulary = schema.vocabulary()
    schema = replace(schema, columns=tuple(map(_pinned, schema.columns)))
    examples, unseen = encode(table, schema, vocabulary)
    notes = (*guessed, *unseen, *screen(table, schema))
    problem = Problem(vocabulary, examples, preprocessing={"schema": schema.to_json()}, notes=notes)
    return _with_encoder(problem) if schema.having("input") else problem


def with_targets(table: Table, targets: list[str]) -> tuple[Table, list[str]]:
    """A row with no target, such as a row of totals, shapes neither the schema nor the model."""
    rows = table.frame.index
    keep = rows.isin([row for name in targets for row in table.cells(name).index])
    if keep.all() or not targets:
        return table, []
    if not keep.any():
        raise InputError(f'{table.path}: the target "{targets[0]}" has no values')
    note = f"left out for want of a target: {rows_in_words(rows[~keep].tolist())}"
    return replace(table, frame=table.frame[keep]), [note]


def _pinned(column: Column) -> Column:
    if isinstance(column, Embedded) and column.role == "input" and not column.probe:
        return replace(column, probe=column.load().probe)
    return column


def _with_encoder(problem: Problem[Samples]) -> Problem[Samples]:
    inputs = problem.train.inputs
    return replace(problem, encoder=mlp_for(inputs, len(problem.vocabulary.concepts)))
