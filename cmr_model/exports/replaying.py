"""A file beside its model, on raw rows as a caller would give them."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
import onnx
import pandas as pd
from numpy.typing import NDArray

from cmr_model.core.arrays import Bools, Indices
from cmr_model.core.embedding import on_device
from cmr_model.core.predictions import Predictions
from cmr_model.core.samples import is_labelled
from cmr_model.data.cells import Numbers
from cmr_model.data.columns import Column, Embedded, Numeric, Score, Valued
from cmr_model.data.encoding import with_missing
from cmr_model.data.layout import Layout
from cmr_model.data.lookup import lookup
from cmr_model.data.schema import Schema
from cmr_model.data.sources import can_be_read_again, holds_arrays, read_table
from cmr_model.data.spellings import NEVER_BARE
from cmr_model.data.table import Table
from cmr_model.exports import writing
from cmr_model.exports.checking import first_line, label_of, listed, marks_rows, session
from cmr_model.exports.columns import input_name
from cmr_model.exports.derived import NEAR_A_CUT
from cmr_model.exports.logic import CONCEPTS, SELECTED, TASKS
from cmr_model.exports.outputs import DECIDED, INFINITE, IS_SAFE, MARKED, PLAIN, REASON
from cmr_model.model.parts import Parts
from cmr_model.model.perceivers import PredictedConcepts
from cmr_model.model.reader import Data
from cmr_model.model.rule_model import RuleModel
from cmr_model.model.selectors import SelectorLayers
from cmr_verify import InputError

NEAR_TIE = 1e-4  # a lead in logits, as a share of the larger, or of 1
_BATCH = 64
_COMPARED = CONCEPTS, SELECTED, TASKS

Feeds = dict[str, NDArray[Any]]


class Replay(NamedTuple):
    """Rows by their numbers."""

    rows: int  # that both decide
    near_ties: tuple[int, ...]  # they differ, where rounding may decide
    different: tuple[int, ...]
    forbidden: tuple[int, ...]  # the file decides them, and the model does not
    refused: Mapping[int, str]  # the model decides them, and the file fails with this message
    unknown: Mapping[int, str]  # likewise, for a value that no graph can be sure of


def replay(
    found: onnx.ModelProto,
    model: RuleModel,
    rows: Any,
    unreadable: Collection[int],
    data: Data,
    layout: Layout,
) -> Replay:
    """Give the file the `rows` that the model has read of the data, and the `unreadable` ones."""
    attempt, runner = model.attempt(rows), _Runner(found)
    said, schema, parts = attempt.said, model.reader.schema, model.parts
    doubts: dict[int, str] = {}
    if schema is None and runner.takes_several_tensors and parts.perceiver.predicts:
        from cmr_model.exports import encoders  # It needs torch.

        runner.run_batches(encoders.feeds_of(parts.perceiver, rows), said.rows.tolist())
    elif schema is None:
        runner.run_arrays(getattr(rows, "inputs", rows), said.rows)
    else:
        table = raw_table(model, data, layout)
        doubts = runner.run_table(table, schema, said.rows.tolist())
        runner.run_unreadable(table, schema, unreadable)
    numbers, decided = said.rows.tolist(), attempt.decided
    both = np.flatnonzero(decided & [row in runner.outputs for row in numbers])
    different, near = np.zeros(0, np.intp), np.zeros(0, bool)
    if len(both):
        concepts, selected, tasks = map(
            np.array, zip(*(runner.outputs[numbers[at]] for at in both), strict=True)
        )
        read = list(map(model.vocabulary.concept, listed(label_of(found)["concepts"])))
        own, whole = said.take(both), said.concepts[both]
        whole[:, read] = concepts
        differ = np.hstack([whole != own.concepts, selected != own.selected, tasks != own.tasks])
        at = np.flatnonzero(differ.any(1))
        different, near = both[at], np.zeros(len(at), bool)
        if len(at) and (parts.perceiver.predicts or isinstance(parts.selector, SelectorLayers)):
            some = rows.take(different) if is_labelled(rows) else rows[different]
            near = _near_ties(parts, some, whole[at], selected[at])
    if len(both) and runner.flags:
        flags = np.array([runner.flags[numbers[at]] for at in both])
        at = np.setdiff1d(both[flags != said.take(both).safe], different)
        different, near = np.append(different, at), np.append(near, _near_a_floor(model, said)[at])
    lacking = [row for row in said.rows[decided].tolist() if row not in runner.outputs]
    for row in lacking:
        if NEAR_A_CUT in runner.errors[row]:
            doubts.setdefault(row, f"a derived number that {NEAR_A_CUT}")
    return Replay(
        rows=len(both),
        near_ties=tuple(said.rows[different[near]].tolist()),
        different=tuple(said.rows[different[~near]].tolist()),
        forbidden=tuple(sorted(runner.outputs.keys() & {*unreadable, *attempt.undecided})),
        refused={row: runner.errors[row] for row in lacking if row not in doubts},
        unknown={row: doubts[row] for row in lacking if row in doubts},
    )


def raw_table(model: RuleModel, data: Data, layout: Layout) -> Table:
    """The cells of the `data`, with the scores of any classifier of the `model`'s."""
    if holds_arrays(data) or not can_be_read_again(data):
        raise InputError("this file reads columns, so compare it on a table, in a file or a frame")
    assert model.reader.schema is not None
    table = with_missing(read_table(data, layout, blank=True, lenient=True), model.reader.schema)
    scored: Table = model.reader.scored(table, layout)
    return scored


class _Runner:
    """By the number of each row, the file's `outputs`, or else why there are none."""

    def __init__(self, found: onnx.ModelProto) -> None:
        self._session, self._marks = session(found), marks_rows(found)
        self._reasons = listed(label_of(found).get("reasons"))
        self._inputs = {each.name: each.type.tensor_type.elem_type for each in found.graph.input}
        self.outputs: dict[int, tuple[NDArray[Any], ...]] = {}
        self.errors: dict[int, str] = {}
        self.flags: dict[int, bool] = {}  # `safe`, if the file gives it
        self._has_flag = any(each.name == IS_SAFE for each in found.graph.output)
        self.takes_several_tensors = writing.ARRAY not in self._inputs

    def run_batches(self, batches: Iterable[Feeds], numbers: list[int]) -> None:
        for feeds in batches:
            size = len(next(iter(feeds.values())))
            self._run(feeds, numbers[:size])
            numbers = numbers[size:]

    def run_arrays(self, given: Any, numbers: Indices) -> None:
        element = self._inputs.get(writing.ARRAY, onnx.TensorProto.FLOAT)
        kind = onnx.helper.tensor_dtype_to_np_dtype(element)
        for span in _spans(len(numbers)):
            items = [np.asarray(given[at]) for at in range(len(numbers))[span]]
            self._run({writing.ARRAY: np.stack(items).astype(kind)}, numbers[span].tolist())

    def run_table(self, table: Table, schema: Schema, rows: list[int]) -> dict[int, str]:
        """Returns, for each row that has one, a value that the graph does not know."""
        table = table.take(np.isin(table.rows, rows))
        cells = {column: _as_given(table, column) for column in self._columns(schema)}
        with on_device("cpu"):
            pretrained: Any = {each: each.load() for each in cells if isinstance(each, Embedded)}
        for span in _spans(len(table)):
            feeds: Feeds = {}
            for column, values in cells.items():
                if column in pretrained:
                    tensors = pretrained[column].prepared(values[span]).items()
                    feeds |= {f"{column.name}:{name}": each.numpy() for name, each in tensors}
                else:
                    feeds[input_name(column)] = values[span]
            self._run(feeds, table.rows[span].tolist())
        return {
            int(table.rows[at]): f'"{values[at]}" in {column.name}'
            for column, values in cells.items()
            if isinstance(column, Valued)
            for at in np.flatnonzero(_is_doubtful(values, column, schema))
        }

    def run_unreadable(self, table: Table, schema: Schema, rows: Collection[int]) -> None:
        """Those that a caller could pass at all: with a number, or none, where one is due."""
        columns = self._columns(schema)
        if not rows or any(isinstance(column, Embedded) for column in columns):
            return
        table = table.take(np.isin(table.rows, [row for row in rows if row not in table.ragged]))
        feeds, usable = Feeds(), np.ones(len(table), bool)
        for column in columns:
            values = table.columns[table.require(column.name)].written()
            if isinstance(column, Numeric | Score):
                values = pd.to_numeric(values, errors="coerce").astype(float)
                usable &= np.isnan(values) != table.values(column.name).present
            if isinstance(column, Numeric) and column.unit in NEVER_BARE:
                usable &= np.isnan(values)
            feeds[input_name(column)] = values
        if usable.any():
            self._run(
                {k: values[usable] for k, values in feeds.items()}, table.rows[usable].tolist()
            )

    def _columns(self, schema: Schema) -> list[Column]:
        concepts = (each for each in schema.having("concept") if input_name(each) in self._inputs)
        return [*(schema.having("input") or concepts), *schema.scores]

    def _run(self, feeds: Feeds, rows: list[int]) -> None:
        """A batch that stops the runtime is halved, until each row that does so is known."""
        names = [(MARKED if self._marks else PLAIN)[each] for each in _COMPARED]
        names += [IS_SAFE] * self._has_flag + [REASON, DECIDED] * self._marks
        try:
            outputs = self._session.run(names, feeds)
        except Exception as error:  # onnxruntime's errors share no base class.
            if len(rows) == 1:
                self.errors[rows[0]] = first_line(error)
                return
            for half in (slice(len(rows) // 2), slice(len(rows) // 2, None)):
                self._run({name: values[half] for name, values in feeds.items()}, rows[half])
            return
        for at, row in enumerate(rows):
            if self._marks and not outputs[-1][at]:
                reason = dict(enumerate(self._reasons, 1)).get(
                    outputs[-2][at], "no reason is given"
                )
                self.errors[row] = f"it is marked as undecided: {reason}"
            else:
                self.outputs[row] = tuple(each[at] for each in outputs[: len(_COMPARED)])
                if self._has_flag:
                    self.flags[row] = outputs[len(_COMPARED)][at]


def _spans(rows: int) -> Iterator[slice]:
    return (slice(at, at + _BATCH) for at in range(0, rows, _BATCH))


def _as_given(table: Table, column: Column) -> Any:
    """Text as it was written, and a number as the float64 that a caller would make of it."""
    if isinstance(column, Embedded):
        return column.items(table)
    if isinstance(column, Score):
        return column.read(table)
    if not isinstance(column, Numeric):
        return table.columns[table.require(column.name)].written()
    cells = table.values(column.name)
    if isinstance(cells.texts, Numbers) and not column.unit:
        return cells.spread(np.append(cells.texts.as_given.astype(float), np.nan), np.nan)
    return column.with_codes(table).values


def _is_doubtful(values: NDArray[Any], column: Valued, schema: Schema) -> Bools:
    each = lookup(column, schema.missing_values)
    if isinstance(column, Numeric):
        return np.asarray(np.isin(values, each.doubtful) | (np.abs(values) >= INFINITE))
    return np.array([text not in each.spellings for text in values], bool)


def _near_a_floor(model: RuleModel, said: Predictions) -> Bools:
    """The rows on which rounding may decide whether some value is plausible."""
    proof, rulebook = model.current_proof(), model.state.rulebook
    assert proof is not None and model.calibration is not None
    return model.calibration.borderline(proof.requirements, said, rulebook)


def _near_ties(parts: Parts, rows: Any, concepts: Bools, ids: Indices) -> Bools:
    """The rows on which moving each logit by `NEAR_TIE` gives those concepts and rules."""

    def nudged(logits: Any, favoured: Bools) -> Any:
        return logits + NEAR_TIE * np.abs(logits).clip(1) * np.where(favoured, 1, -1)

    perceiver, tasks = parts.perceiver, parts.state.rulebook.tasks
    seen = parts.perceive(rows)
    if isinstance(perceiver, PredictedConcepts):
        logits = nudged(perceiver.encode(rows)[0], concepts)
        seen = seen._replace(concepts=perceiver.decode(logits)[0])
    theirs = [ids[:, at] == rule.id for at, task in enumerate(tasks) for rule in task.rules]
    logits = nudged(parts.selector.logits(seen), np.column_stack(theirs))
    selected = parts.state.decider(seen.concepts, logits).selected
    same: Bools = (seen.concepts == concepts).all(1) & (selected == ids).all(1)
    return same
