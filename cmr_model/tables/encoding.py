"""A table, read through its schema, to examples."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from cmr_model.core.precision import rounding_notes
from cmr_model.core.samples import Samples
from cmr_model.core.vocabulary import Vocabulary
from cmr_model.tables.columns import Boolean, Categorical, Column, Image, Numeric, Text, Valued
from cmr_model.tables.schema import Schema
from cmr_model.tables.table import Table
from cmr_model.tables.values import spelling
from cmr_verify import InputError
from cmr_verify.toolkit import some_of


def encode(table: Table, schema: Schema, vocabulary: Vocabulary) -> tuple[Samples, list[str]]:
    """The examples, and notes on unseen spellings. Labels that the table lacks are NaN.

    Every column that the model decides on must be there. A concept or task that the schema does
    not describe takes its labels from a column of its own name.
    """
    _refuse_ambiguous_headers(table, schema)
    reader = _Reader(with_missing(table, schema))
    tasks = reader.labels(schema.labels("target"), vocabulary.tasks)
    if schema.having("input"):
        concepts = reader.labels(schema.labels("concept"), vocabulary.concepts)
        inputs = np.hstack([reader.observed(column) for column in schema.having("input")])
    else:
        inputs = concepts = np.hstack([reader.observed(c) for c in schema.having("concept")])
    rows = np.array(table.frame.index)
    return Samples(inputs, concepts, tasks, rows), reader.notes


def with_missing(table: Table, schema: Schema) -> Table:
    """The table, with absence spelt as the schema and the file's own options say."""
    return replace(table, missing=schema.missing_values + tuple(table.layout.missing))


def _refuse_ambiguous_headers(table: Table, schema: Schema) -> None:
    """Headers match loosely, so one may not stand in for `x` and `X`, nor both of those for one."""
    owners: dict[str, str] = {}
    listed = {column.name for column in schema.columns}
    for column in schema.columns:
        found, alike = table.find(column.name), table.alike(column.name)
        if found and owners.setdefault(found, column.name) != column.name:
            both = f'"{owners[found]}" or "{column.name}"'
            raise InputError(f'{table.path}: column "{found}" may be {both}', "give both columns")
        if column.role != "ignore" and len(alike) > 1 and not listed.issuperset(alike):
            raise InputError(
                f'{table.path}: the column "{column.name}" may be any of {some_of(alike)}',
                "in the header, rename the one that is not meant",
            )


class _Reader:
    def __init__(self, table: Table) -> None:
        self.table = table
        self.notes: list[str] = []

    def observed(self, column: Column) -> np.ndarray:
        """A column that decisions rest on: complete, and true to its group."""
        if isinstance(column, Text | Image):
            return column.read(self.table).to_numpy()
        assert isinstance(column, Valued)
        self._unseen(column, "none of its concepts is true", decides=True)
        frame = self._frame(column)
        absent = frame.iloc[:, 0].isna()
        if absent.any() and not column.missing:
            raise self.table.fault(
                row := frame.index[absent][0],
                column.name,
                "the value is missing, and the schema does not allow for that",
                f"fill it in, pass --skip-row {row} if the row is not data, "
                'or set "missing": true for this column in the schema and retrain',
            )
        uncut = column if isinstance(column, Numeric) and column.role == "input" else None
        frame = frame.fillna(uncut.fill if uncut else 0)
        for row in frame.index[frame.abs().max(axis=1) > 1e18][:1]:
            raise self.table.fault(row, column.name, "the number is beyond the limit of 1e18")
        if uncut:
            self.notes += rounding_notes(frame.to_numpy(), column.names)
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
            frame.loc[self._unseen(column, "the label counts as missing")] = np.nan
            labels[list(column.names)] = frame.to_numpy()
        return labels.to_numpy(np.float32, copy=True)

    def _frame(self, column: Valued) -> pd.DataFrame:
        return column.read(self.table).astype(float).reindex(self.table.frame.index)

    def _unseen(self, column: Valued, effect: str, decides: bool = False) -> list[int]:
        """The rows whose category the schema does not list, where those can be read at all."""
        if not isinstance(column, Categorical):
            return []
        cells, values = self.table.cells(column.name), column.match(self.table)
        pairs = dict(zip(cells[values.notna()].tolist(), values.dropna().tolist(), strict=True))
        if loose := [f"{c} as {v}" for c, v in pairs.items() if v not in (c, spelling(c))]:
            self.notes.append(f'column "{column.name}" reads the spelling {some_of(loose, 3)}')
        cells = cells[values.isna()]
        if not len(cells):
            return []
        rows = cells.index.tolist()
        cell, known = cells[rows[0]][:60], some_of(column.values)
        if column.role == "target":  # It may be a new class, or a known one that is spelt anew.
            raise self.table.fault(
                rows[0],
                column.name,
                f'"{cell}" is not among the classes of this target: {known}',
                f'correct it, pass --missing "{cell}" if it is no label, or if it is a new class, '
                'add it to "values" in the schema and retrain',
            )
        if decides and column.closed:
            cause = f'"{cell}" is not a value of this closed column'
            raise self.table.fault(rows[0], column.name, cause, f"it has {known}")
        self.notes.append(
            f'column "{column.name}" has values not seen in training '
            f"({some_of(cells.unique(), 5)}), in {rows_in_words(rows)}: {effect}"
        )
        return rows


def rows_in_words(rows: list[int]) -> str:
    """`row 3`, or `rows 3, 8`."""
    return f"row{'s' * (len(rows) > 1)} {some_of(rows, 5)}"
