"""Warnings about a table's targets, before any training: columns that give one away, and typos."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from sklearn.tree import DecisionTreeClassifier

from cmr_model.tables.columns import Categorical, Numeric, Valued
from cmr_model.tables.schema import Schema
from cmr_model.tables.table import Table
from cmr_verify.toolkit import some_of

# A column gives a target away if it ends this share of the errors of guessing the commonest class.
GIVEAWAY = 0.9


def screen(table: Table, schema: Schema) -> Iterator[str]:
    """Notes only: what they find changes neither the schema nor the model."""
    # Concept labels are meant to explain the target; what matters is what the model is given.
    given = schema.having("input") or schema.having("concept")
    for target in schema.labels("target"):
        yield from _lone_classes(table, target)
        tasks = target.read(table)
        classes = tasks.groupby(list(tasks.columns)).ngroup()
        baseline = len(classes) - classes.value_counts().max()
        for column in (column for column in given if isinstance(column, Valued)):
            errors = _errors_alone(table, column, classes)
            if baseline >= 10 and errors <= (1 - GIVEAWAY) * baseline:
                yield (
                    f'column "{column.name}" may give the target away: alone it predicts '
                    f'"{target.name}" in {1 - errors / len(classes):.1%} of rows. If it is not '
                    f'known at the time of the decision, pass --ignore "{column.name}"'
                )


def _errors_alone(table: Table, column: Valued, classes: "pd.Series[int]") -> int:
    """How many rows the best small rule on this one column gets wrong."""
    if isinstance(column, Numeric):
        ranks = table.numbers(column.name).rank().reindex(classes.index, fill_value=0).to_frame()
        tree = DecisionTreeClassifier(max_leaf_nodes=classes.nunique() + 1, random_state=0)
        return int(np.sum(tree.fit(ranks, classes).predict(ranks) != classes))
    if isinstance(column, Categorical):
        values = column.match(table).fillna("")
    else:
        values = column.read(table)[column.name].astype(str)
    counts = classes.groupby([values.reindex(classes.index, fill_value=""), classes]).size()
    best = counts.groupby(level=0).max()
    return len(classes) - int(best[best > 1].sum())  # A value seen once predicts nothing.


def _lone_classes(table: Table, target: Valued) -> Iterator[str]:
    if isinstance(target, Categorical):
        values = target.match(table).dropna().drop_duplicates(keep=False)
        if lone := [f'"{value}" (row {row})' for row, value in values.items()]:
            yield f'the target "{target.name}" has classes that occur once: {some_of(lone, 5)}'
