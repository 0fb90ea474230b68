"""A file and its model on the same rows."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import onnx
from numpy.typing import NDArray

from cmr_model.data.columns import Categorical, Embedded, Numeric
from cmr_model.data.encoding import with_missing
from cmr_model.data.lookup import lookup
from cmr_model.data.schema import Schema
from cmr_model.data.sources import can_be_read_again, holds_arrays, read_table
from cmr_model.data.table import Layout, Table
from cmr_model.exports.checking import session
from cmr_model.exports.columns import input_name, spellings_of
from cmr_model.exports.logic import CONCEPTS, SELECTED, TASKS
from cmr_model.exports.networks import Networks
from cmr_model.exports.writing import ARRAY, schema_of
from cmr_model.model import sources
from cmr_model.model.base import Data
from cmr_model.model.rule_model import RuleModel
from cmr_verify import InputError

NEAR_TIE = 1e-4  # a lead in logits, as a share of the larger, or of 1
_BATCH = 64


class Replay(NamedTuple):
    """Rows by their numbers."""

    rows: int
    near_ties: tuple[int, ...]  # they differ, where rounding may decide
    different: tuple[int, ...]
    refusal: str | None = None  # of the runtime
    unlisted: tuple[str, ...] = ()  # spellings that the model reads, and the file does not


def replay(
    found: onnx.ModelProto,
    model: RuleModel,
    networks: Networks | None,
    data: Data,
    layout: sources.Options,
    held_out: bool,
) -> Replay:
    """Give the file the cells as they are written, as a program would."""
    rows, _ = sources.chosen(model, data, layout, held_out)
    said, running = model.predict(rows), session(found)
    needed, outputs, unlisted = model._needed(), [], dict[str, None]()
    for feeds in _feeds(found, model, networks, data, layout, rows, said.rows):
        unlisted |= dict.fromkeys(_unlisted(feeds, schema_of(model)))
        try:
            outputs.append(running.run([CONCEPTS, SELECTED, TASKS], feeds))
        except Exception as error:  # onnxruntime's errors share no base class.
            return Replay(len(said), (), (), str(error).partition("\n")[0], tuple(unlisted))
    concepts, selected, tasks = map(np.concatenate, zip(*outputs, strict=True))
    read = [needed is None or name in needed for name in model.vocabulary.concepts]
    differ = np.hstack([(concepts != said.concepts) & read, selected != said.selected])
    at = np.flatnonzero(differ.any(1) | (tasks != said.tasks).any(1))
    near = np.zeros(len(at), bool)
    if networks and len(at):
        some = rows.take(at) if hasattr(rows, "rows") else rows[at]
        near = networks.near_ties(some, concepts[at], selected[at], NEAR_TIE)
    ties, others = (tuple(said.rows[at[which]].tolist()) for which in (near, ~near))
    return Replay(len(said), ties, others, None, tuple(unlisted))


def _unlisted(feeds: dict[str, NDArray[Any]], schema: Schema | None) -> Iterator[str]:
    for column in schema.columns if schema else ():
        if schema and isinstance(column, Categorical) and input_name(column.name) in feeds:
            listed = spellings_of(lookup(column, schema.missing_values))
            for cell in sorted(set(feeds[input_name(column.name)]).difference(listed)):
                if value := column.value_of(cell):
                    yield f'"{cell}" for "{value}" in {column.name}'


def _feeds(
    found: onnx.ModelProto,
    model: RuleModel,
    networks: Networks | None,
    data: Data,
    layout: sources.Options,
    rows: Any,
    numbers: NDArray[np.int64],
) -> Iterator[dict[str, NDArray[Any]]]:
    inputs = {each.name: each.type.tensor_type.elem_type for each in found.graph.input}
    spans = [slice(at, at + _BATCH) for at in range(0, len(numbers), _BATCH)]
    if (schema := schema_of(model)) is None:
        kind = onnx.helper.tensor_dtype_to_np_dtype(inputs.get(ARRAY, onnx.TensorProto.FLOAT))
        given = getattr(rows, "inputs", rows)
        for span in spans:
            items = [np.asarray(given[at]) for at in range(len(numbers))[span]]
            yield {ARRAY: np.stack(items).astype(kind)}
        return
    if holds_arrays(data) or not can_be_read_again(data):
        raise InputError("this graph reads columns, so compare it on a table, in a file or a frame")
    table = with_missing(read_table(data, Layout(**layout), blank=True), schema)
    table = table.take(np.isin(table.rows, numbers))
    cells = {
        column: _cells(table, column)
        for column in schema.columns
        if column.role == "input"
        or (column.role == "concept" and input_name(column.name) in inputs)
    }
    for span in spans:
        feeds: dict[str, NDArray[Any]] = {}
        for column, values in cells.items():
            if isinstance(column, Embedded) and networks:
                names = [name for name in inputs if name.startswith(f"{column.name}:")]
                feeds |= dict(zip(names, networks.prepared(column, values[span]), strict=False))
            else:
                feeds[input_name(column.name)] = values[span]
        yield feeds


def _cells(table: Table, column: Any) -> Any:
    if isinstance(column, Numeric):
        return column.numbers(table).compare(column.cuts)[1]
    if isinstance(column, Embedded):
        return column.items(table)
    present = table.values(column.name).present
    return np.where(present, np.array(table.texts(column.name), object), "")
