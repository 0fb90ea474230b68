"""A table, read through its schema, to examples."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
import torch

from cmr_model.data.columns import Boolean, Categorical, Column, Image, Numeric, Text, Valued
from cmr_model.data.schema import Schema
from cmr_model.data.table import Table
from cmr_model.examples import Examples
from cmr_model.vocabulary import Vocabulary
from cmr_verify import InputError
from cmr_verify.errors import some_of


def encode(table: Table, schema: Schema, vocabulary: Vocabulary) -> tuple[Examples, list[str]]:
    """The examples, and notes on unseen categories. Labels that the table lacks are NaN.

    Every column that the model decides on must be there. A concept or task that the schema does
    not describe takes its labels from a column of its own name.
    """
    _refuse_shared_columns(table, schema)
    reader = _Reader(replace(table, missing=schema.missing_values + tuple(table.layout.missing)))
    tasks = reader.labels(schema.labels("target"), vocabulary.tasks)
    if schema.having("input"):
        concepts = reader.labels(schema.labels("concept"), vocabulary.concepts)
        inputs = np.hstack([reader.observed(column) for column in schema.having("input")])
    else:
        inputs = concepts = np.hstack([reader.observed(c) for c in schema.having("concept")])
    rows = np.array(table.frame.index)
    return Examples(*map(torch.from_numpy, (inputs, concepts, tasks, rows))), reader.notes


def _refuse_shared_columns(table: Table, schema: Schema) -> None:
    """Headers match loosely, but one may not stand in for both `x` and `X`."""
    owners: dict[str, str] = {}
    for column in schema.columns:
        found = table.find(column.name)
        if found and owners.setdefault(found, column.name) != column.name:
            both = f'"{owners[found]}" or "{column.name}"'
            raise InputError(f'{table.path}: column "{found}" may be {both}', "give both columns")


class _Reader:
    def __init__(self, table: Table) -> None:
        self.table = table
        self.notes: list[str] = []

    def observed(self, column: Column) -> np.ndarray:
        """A column that decisions rest on: complete, and true to its group."""
        if isinstance(column, Text | Image):
            return column.read(self.table).to_numpy()
        assert isinstance(column, Valued)
        if unseen := self._unseen(column, "none of its concepts is true"):
            self._refuse_if_closed(column, unseen[0])
        frame = self._frame(column)
        absent = frame.iloc[:, 0].isna()
        if absent.any() and not column.missing:
            raise self.table.fault(
                frame.index[absent][0],
                column.name,
                "the value is missing, and the schema has no concept for that",
                'fill it in, or set "missing": true for this column in the schema and retrain',
            )
        fill = column.fill if isinstance(column, Numeric) and column.role == "input" else 0
        frame = frame.fillna(fill)
        for row in frame.index[frame.abs().max(axis=1) > 1e18][:1]:
            raise self.table.fault(row, column.name, "the number is beyond the limit of 1e18")
        return np.column_stack([frame, *[absent] * column.missing]).astype(np.float32)

    def labels(self, columns: list[Valued], names: Sequence[str]) -> np.ndarray:
        """A column of 0, 1 or NaN for each name."""
        described = {name for column in columns for name in column.names + column.missing_names}
        columns = columns + [Boolean(name, "concept") for name in names if name not in described]
        labels = pd.DataFrame(np.nan, self.table.frame.index, list(names), np.float32)
        for column in (column for column in columns if self.table.find(column.name)):
            frame = self._frame(column)
            if column.missing and column.role == "concept":
                labels[column.missing_names[0]] = frame.iloc[:, 0].isna()
                frame = frame.fillna(0)
            if column.role == "target":
                self._unseen(column, "none of its tasks is true")
            else:
                frame.loc[self._unseen(column, "the label counts as missing")] = np.nan
            labels[list(column.names)] = frame.to_numpy()
        return labels.to_numpy(np.float32, copy=True)

    def _frame(self, column: Valued) -> pd.DataFrame:
        return column.read(self.table).astype(float).reindex(self.table.frame.index)

    def _unseen(self, column: Valued, effect: str) -> list[int]:
        """The rows whose category the schema does not list."""
        if not isinstance(column, Categorical):
            return []
        cells = self.table.cells(column.name)[column.match(self.table).isna()]
        if len(cells):
            values, rows = some_of(cells.unique(), 5), rows_in_words(cells.index.tolist())
            self.notes.append(
                f'column "{column.name}" has values not seen in training ({values}), '
                f"in {rows}: {effect}"
            )
        return cells.index.tolist()

    def _refuse_if_closed(self, column: Valued, row: int) -> None:
        if isinstance(column, Categorical) and column.closed:
            cell = self.table.cells(column.name)[row]
            cause = f'"{cell[:60]}" is not a value of this closed column'
            raise self.table.fault(row, column.name, cause, f"it has {some_of(column.values)}")


def rows_in_words(rows: list[int]) -> str:
    """`row 3`, or `rows 3, 8`."""
    return f"row{'s' * (len(rows) > 1)} {some_of(rows, 5)}"
