"""A query beside its model: on made-up rows, so that no check rests on the exporter alone, and on
the user's.

Queries for DuckDB and SQLite are run as they are. One for a server is written again for DuckDB,
with the same steps.
"""

import math
import random
import sqlite3
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from typing import Any

import duckdb
import numpy as np
import pandas as pd
import pyarrow as pa

from cmr_model.core.errors import Note
from cmr_model.data.columns import Column, Numeric, Score, Valued
from cmr_model.data.layout import Layout
from cmr_model.data.lookup import lookup
from cmr_model.data.spellings import PERCENT
from cmr_model.exports.derived import NEAR_A_CUT
from cmr_model.exports.replaying import Replay, raw_table
from cmr_model.exports.sql import writing
from cmr_model.exports.sql.columns import labels
from cmr_model.exports.sql.concepts import AT_A_CUT
from cmr_model.exports.sql.dialects import DIALECTS, Dialect
from cmr_model.exports.sql.notations import takes_bare_numbers, written
from cmr_model.exports.sql.rules import NEAR_TIE
from cmr_model.exports.sql.writing import ERROR, Target
from cmr_model.model.frames import decision_frame
from cmr_model.model.reader import Data
from cmr_model.model.rule_model import RuleModel
from cmr_verify import InputError, Rule

_PROBES = 1000
_DOUBTS = AT_A_CUT, NEAR_A_CUT, NEAR_TIE  # how the causes end that only a query has
_TOLERANCE = 1e-4  # of a probability, which the model computes in float32

Cells = dict[str, Any]  # an array for each column


def engine_for(dialect: Dialect) -> Dialect:
    """The database in which a query of this `dialect` is tried."""
    return dialect if dialect.name == "sqlite" else DIALECTS["duckdb"]


class Runner:
    """Runs the `model`'s query in memory, on a table of its own."""

    def __init__(self, model: RuleModel, target: Target) -> None:
        self._model, self._columns = model, writing.columns_read(model)
        self._dialect = engine_for(target.dialect)
        self._query = writing.select(
            model, replace(target, dialect=self._dialect, table="t", id=None)
        )

    def on_probes(self) -> Iterator[str]:
        """How it differs from the model on rows at and beside the cuts."""
        cells = _probes(self._model, self._columns)
        with warnings.catch_warnings(action="ignore", category=Note):
            own = _decided(self._model, cells)
        found = self._run(cells, _PROBES)
        in_doubt = found[ERROR].map(lambda cause: str(cause).endswith(_DOUBTS)).to_numpy(bool)
        for row in np.flatnonzero(_differ(found, own) & ~in_doubt)[:1]:
            values = ", ".join(f"{name} is {each[row]}" for name, each in cells.items())
            yield f"it differs from the model where {values}"

    def replay(self, rows: Any, unreadable: Sequence[int], data: Data, layout: Layout) -> Replay:
        """Give it the `rows` that the model has read of the data, and the `unreadable` ones."""
        attempt, table = self._model.attempt(rows), raw_table(self._model, data, layout)
        own = decision_frame(attempt.given(), attempt.undecided).set_index("row")
        read = table.take(np.isin(table.rows, own.index))
        numbers, own = read.rows, own.loc[read.rows]
        found = self._run({c.name: _as_stored(read, c) for c in self._columns}, len(read))
        theirs, ours = (frame[ERROR].isna().to_numpy() for frame in (found, own))
        odd = table.take(np.isin(table.rows, [n for n in unreadable if n not in table.ragged]))
        texts = {c.name: odd.columns[odd.require(c.name)].written() for c in self._columns}
        passed: Any = (
            odd.rows[self._run(texts, len(odd))[ERROR].isna().to_numpy()] if len(odd) else []
        )
        lacking = ours & ~theirs
        return Replay(
            rows=int((theirs & ours).sum()),
            near_ties=(),
            different=tuple(numbers[theirs & ours & _differ(found, own)].tolist()),
            forbidden=tuple(sorted(map(int, [*numbers[theirs & ~ours], *passed]))),
            refused={},
            unknown=dict(zip(numbers[lacking].tolist(), found[ERROR][lacking], strict=True)),
        )

    def _run(self, cells: Cells, size: int) -> pd.DataFrame:
        """Both databases keep the order of the rows in a query that only computes."""
        frame = pd.DataFrame(cells or {"unread": np.zeros(size)})
        try:
            if self._dialect.name == "sqlite":
                with closing(sqlite3.connect(":memory:")) as connection:
                    frame.to_sql("t", connection, index=False)
                    return pd.read_sql(self._query, connection)
            with duckdb.connect(config={"enable_external_access": False}) as database:
                database.register("t", pa.Table.from_pandas(frame))
                found: pd.DataFrame = database.sql(self._query).df()
                return found
        except (duckdb.Error, sqlite3.Error, pd.errors.DatabaseError) as error:
            cause = str(error.__cause__ or error).strip().partition("\n")[0][:200]
            raise InputError(f"{self._dialect.title} cannot run the query: {cause}") from None


def _decided(model: RuleModel, cells: Cells) -> pd.DataFrame:
    """As `decide`, but with the scores that the cells have, and not those of a classifier."""
    reader, frame = replace(model.reader, classifier=None), pd.DataFrame(cells, range(_PROBES))
    frame = frame if cells else frame.assign(unread=0)
    rows, _, undecided = reader.decidable(frame, Layout(), model.needs(), "cpu", allow_empty=True)
    if not len(rows):
        return decision_frame(model.no_predictions(), undecided)
    attempt = model.attempt(rows)
    return decision_frame(attempt.given(), undecided | attempt.undecided)


def _differ(found: pd.DataFrame, own: pd.DataFrame) -> Any:
    """The rows on which the query's result is not the model's. Both have the same order."""
    differ = found[ERROR].isna().to_numpy() != own[ERROR].isna().to_numpy()
    shared = [name for name in own if name not in ("row", "safe")]
    for at, name in enumerate(shared[:-1]):  # By place: DuckDB renames those that differ in case.
        theirs, ours = found.iloc[:, at], own[name]
        if name == "class":
            differ |= theirs.to_numpy(object, na_value="") != ours.to_numpy(object, na_value="")
        else:
            numbers = (
                each.astype("Float64").to_numpy(float, na_value=-1) for each in (theirs, ours)
            )
            differ |= np.abs(np.subtract(*numbers)) > _TOLERANCE
    return differ


def _as_stored(table: Any, column: Column) -> Any:
    """Text as it was written, and a number as a float64 on its own side of each cut."""
    if isinstance(column, Score):
        return column.read(table)
    if isinstance(column, Numeric):
        numbers = column.numbers(table).compare(column.cuts)[1]
        for code, rows in zip(column.special, column.absence(table).T[1:], strict=True):
            numbers = np.where(rows, code, numbers)
        return _in_its_unit(column, numbers)
    return table.columns[table.require(column.name)].written()


def _in_its_unit(column: Column, numbers: Any) -> Any:
    if not isinstance(column, Numeric) or takes_bare_numbers(column):
        return numbers
    return np.array([written(column, each) for each in numbers.tolist()], object)


def _probes(model: RuleModel, columns: Sequence[Column]) -> Cells:
    """Rows of usual values. Each is drawn towards one rule, and few have a forbidden blank."""
    draw, schema = random.Random(0), model.reader.schema
    assert schema is not None
    tasks = model.state.rulebook.tasks
    bodies = [rule for task in tasks for rule in (*task.vetoes, *task.rules)]
    aims, cells = [bodies[at % len(bodies)] for at in range(_PROBES)], Cells()
    for column in columns:
        if isinstance(column, Valued):
            values = _values(column, schema.missing_values)
            fitting = {rule: _meeting(rule, column, values) for rule in set(aims)}
            drawn = [draw.choice(fitting[rule]) for rule in aims]
        else:
            drawn = [draw.choice([0.5, draw.random()]) for _ in aims]
        drawn[draw.randrange(_PROBES)] = None
        if isinstance(column, Numeric | Score):
            cells[column.name] = _in_its_unit(column, np.array(drawn, float))
        else:
            cells[column.name] = np.array(drawn, object)
    return cells


def _values(column: Valued, missing: Sequence[str]) -> dict[Any, int]:
    """Some values of the column, each with its outcome."""
    each = lookup(column, missing)
    found: dict[Any, int] = {None: each.absent} if column.missing else {}
    if not isinstance(column, Numeric):
        return found | {label: at for at, label in enumerate(labels(each))}
    places = None if takes_bare_numbers(column) else 4 * (column.unit == PERCENT)
    for cut, _ in each.cuts:
        beside = (math.nextafter(cut, to) for to in (-math.inf, math.inf) if cut)
        for number in (cut, round(cut) - 1.0, round(cut) + 1.0, 0.0, *beside):
            number = number if places is None else round(number, places)
            found[number] = int(np.searchsorted(each.thresholds, number, "right"))
    return found | each.special


def _meeting(rule: Rule, column: Valued, values: Mapping[Any, int]) -> list[Any]:
    """The `values` on which the rule's literals of this column are true, or else all."""
    least, greatest = lookup(column, ()).ranges
    places = {name: at for at, name in enumerate(column.concepts)}
    tests = [(places[n], n in rule.positive) for n in rule.positive + rule.negative if n in places]
    return [
        value
        for value, outcome in values.items()
        if all((least[at] <= outcome <= greatest[at]) == wanted for at, wanted in tests)
    ] or list(values)
