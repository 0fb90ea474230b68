"""Whether a file is a model's: from its steps and their constants, and not from its label.

After the encoder, the graph must be step for step the one that the run gives. So that this does
not rest on the exporter alone, its logic is also run, and held to the verifier's own reading.
"""

import json
from collections.abc import Collection, Iterator, Mapping, Sequence
from hashlib import sha256
from typing import Any, NamedTuple

import numpy as np
import onnx
import onnxruntime
from numpy.typing import NDArray

from cmr_model.core.arrays import Bools, Indices
from cmr_model.core.embedding import on_device
from cmr_model.core.samples import is_labelled
from cmr_model.data.columns import Categorical, Embedded, Numeric
from cmr_model.data.encoding import with_missing
from cmr_model.data.lookup import lookup
from cmr_model.data.schema import Schema
from cmr_model.data.sources import can_be_read_again, holds_arrays, read_table
from cmr_model.data.table import Layout, Table
from cmr_model.exports import writing
from cmr_model.exports.columns import input_name, spellings_of
from cmr_model.exports.graph import Graph, described
from cmr_model.exports.logic import CONCEPT_LOGITS, CONCEPTS, EMBEDDING, LOGITS, SELECTED, TASKS
from cmr_model.model.parts import Parts
from cmr_model.model.perceivers import PredictedConcepts
from cmr_model.model.reader import Data
from cmr_model.model.rule_model import RuleModel
from cmr_verify import InputError, Rulebook
from cmr_verify.toolkit import PathLike, choose, read_bytes, some_of

_MOST_PROBES = 4096


def read(path: PathLike) -> onnx.ModelProto:
    """A valid file that keeps its weights in itself."""
    content = read_bytes(path, megabytes=2048)
    try:
        model = onnx.load_model_from_string(content)
        if any(onnx.external_data_helper.uses_external_data(t) for t in model.graph.initializer):
            raise ValueError("it keeps weights in another file")
        onnx.checker.check_model(model)
    except Exception as error:  # Protobuf and ONNX share no base class.
        cause = str(error).strip().partition("\n")[0]
        raise InputError(f"{path} is not a valid ONNX file: {cause}") from None
    if (version := label_of(model).get("version", "1")) != str(writing.VERSION):
        raise InputError(f"{path} has version {version} of the export", "upgrade cmr-verify")
    return model


def label_of(model: onnx.ModelProto) -> dict[str, str]:
    return {each.key: each.value for each in model.metadata_props}


def session(model: onnx.ModelProto) -> Any:
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4  # What goes wrong is raised too.
    return onnxruntime.InferenceSession(
        model.SerializeToString(), options, providers=["CPUExecutionProvider"]
    )


def faults(found: onnx.ModelProto, model: RuleModel) -> Iterator[str]:
    """How the file differs from the model, short of its encoder."""
    label, rulebook, proof = label_of(found), model.rulebook, model.current_proof()
    known_only = {*listed(label.get("known_only")), *(proof.columns if proof else ())}
    needed = _needed(found, model)
    expected = writing.after_the_encoder(Graph(), model, needed, known_only)
    has_encoder, logits = model.parts.perceiver.predicts, [] if model.state.is_list else [LOGITS]
    if _frame(found, has_encoder) != _frame(expected, has_encoder):
        yield "its inputs, outputs or operator sets are not those of the run"
    ends = {CONCEPT_LOGITS, EMBEDDING} if has_encoder else set()
    parts = (
        ([CONCEPTS], ends, "the way it makes the concepts and keeps their groups"),
        (logits, ends | {CONCEPTS}, "its selector"),
        ([SELECTED, TASKS], {CONCEPTS, *logits}, "its logic"),
    )
    for outputs, given, words in parts:
        if _digests(found, outputs, given) != _digests(expected, outputs, given):
            yield f"{words} is not the run's"
    yield from _on_probes(found, rulebook, bool(logits))
    text = rulebook.dumps()
    written = {"rulebook": text, "rulebook_sha256": sha256(text.encode()).hexdigest()}
    if not written.items() <= label.items():
        yield "its label holds another rulebook than the run's"
    if any(listed(label.get(key)) != names for key, names in writing.names(rulebook).items()):
        yield "its label names other concepts or tasks than the run's"


def _needed(found: onnx.ModelProto, model: RuleModel) -> set[str]:
    """What the model needs, and whatever else the file reads, as for an assumption."""
    schema, inputs = model.reader.schema, {each.name for each in found.graph.input}
    columns = schema.labels("concept") if schema else ()
    read = (c for c in columns if input_name(c.name) in inputs)
    return {*(model.needed_concepts() or ()), *(name for column in read for name in column.names)}


def listed(text: str | None) -> list[str]:
    try:
        return [str(name) for name in json.loads(text or "[]")]
    except (ValueError, TypeError):
        return []


def _frame(model: onnx.ModelProto, has_encoder: bool) -> object:
    """All around the steps that could change their meaning."""
    graph = model.graph
    versions = {(each.domain, each.version) for each in model.opset_import}
    constants = {each.name for each in graph.initializer}
    return (
        {each for each in versions if not (has_encoder and each[0] == "ai.onnx.ml")},
        len(model.functions) + len(graph.sparse_initializer) + len(graph.value_info),
        [(each.name, each.type) for each in graph.output],
        # A constant that is also an input could be replaced by the caller.
        [(v.name, v.type) for v in graph.input if v.name in constants or not has_encoder],
    )


def _digests(model: onnx.ModelProto, outputs: Sequence[str], given: Collection[str]) -> list[Any]:
    """Equal where the same steps compute these values from those `given`, whatever their names."""
    known: dict[str, bytes] = {
        each.name: b"input " + each.name.encode() for each in model.graph.input
    }
    for constant in model.graph.initializer:
        array = onnx.numpy_helper.to_array(constant)
        known[constant.name] = _digest(array.dtype, array.shape, array.tobytes())
    for node in model.graph.node:
        attributes = sorted(each.SerializeToString() for each in node.attribute)
        inputs = [name if name in given else known.get(name) for name in node.input]
        for at, name in enumerate(node.output):
            known[name] = _digest(node.domain, node.op_type, node.overload, attributes, inputs, at)
    return [known.get(name) for name in outputs]


def _digest(*parts: Any) -> bytes:
    short = [sha256(part).digest() if isinstance(part, bytes) else part for part in parts]
    return sha256(repr(short).encode()).digest()


def _on_probes(found: onnx.ModelProto, rulebook: Rulebook, has_logits: bool) -> Iterator[str]:
    ids = np.array([rule.id for task in rulebook.tasks for rule in task.rules])
    random = np.random.default_rng(0)
    feeds: dict[str, NDArray[Any]] = {CONCEPTS: (concepts := _probes(rulebook, random))}
    if has_logits:
        values = np.array([np.nan, -np.inf, np.inf, -1, 0, 0, 1, 2, 3], np.float32)
        feeds[LOGITS] = random.choice(values, (len(concepts), len(ids)))
    expected = choose(rulebook, concepts, feeds.get(LOGITS))
    try:
        selected, tasks = session(_part(found, feeds)).run([SELECTED, TASKS], feeds)
        wrong = (selected != ids[expected.selected]) | (tasks != expected.tasks)
    except Exception as error:  # onnxruntime's errors share no base class.
        yield f"its logic cannot be run on its own: {str(error).partition(chr(10))[0]}"
        return
    for row, column in np.argwhere(wrong)[:1]:
        true = some_of(np.array(rulebook.concepts)[concepts[row]], 40) or "no concept"
        yield (
            f"where {true} is true, it selects rule {selected[row, column]} of "
            f"{rulebook.tasks[column].name} and says {'yes' if tasks[row, column] else 'no'}; the "
            f"rulebook selects rule {ids[expected.selected[row, column]]} and says "
            f"{'yes' if expected.tasks[row, column] else 'no'}"
        )


def _probes(rulebook: Rulebook, random: np.random.Generator) -> NDArray[np.bool_]:
    """Inputs on which some rule or veto is true, or fails by one literal. They may break groups."""
    size = len(rulebook.concepts)
    bodies = [rule for task in rulebook.tasks for rule in (*task.rules, *task.vetoes)]
    probes = random.random((_MOST_PROBES, size)) < random.random((_MOST_PROBES, 1)) ** 2
    for at, probe in enumerate(probes):
        rule = bodies[at % len(bodies)]
        literals = [
            (rulebook.position[n], n in rule.positive) for n in rule.positive + rule.negative
        ]
        for column, value in (each for each in literals if each[0] < size):
            probe[column] = value ^ (random.random() < 0.5 / len(literals))
    return probes


def _part(model: onnx.ModelProto, feeds: Mapping[str, NDArray[Any]]) -> onnx.ModelProto:
    """The steps from these values to the decisions."""
    graph, wanted = Graph(), {SELECTED, TASKS}
    for node in reversed(model.graph.node):
        if wanted.intersection(node.output).difference(feeds):
            graph.nodes.insert(0, node)
            wanted.update(node.input)
    graph.constants = [each for each in model.graph.initializer if each.name in wanted]
    graph.inputs = [described(name, each.dtype, each.shape[1]) for name, each in feeds.items()]
    return graph.model([each for each in model.graph.output if each.name != CONCEPTS])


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
    rows: Any,
    data: Data,
    layout: Layout,
) -> Replay:
    """Give the file these `rows` of the data as they are written, as a program would."""
    said, running = model.predict(rows), session(found)
    needed, outputs, unlisted = model.needed_concepts(), [], dict[str, None]()
    for feeds in _feeds(found, model, data, layout, rows, said.rows):
        unlisted |= dict.fromkeys(_unlisted(feeds, model.reader.schema))
        try:
            outputs.append(running.run([CONCEPTS, SELECTED, TASKS], feeds))
        except Exception as error:  # onnxruntime's errors share no base class.
            return Replay(len(said), (), (), str(error).partition("\n")[0], tuple(unlisted))
    concepts, selected, tasks = map(np.concatenate, zip(*outputs, strict=True))
    read = [needed is None or name in needed for name in model.vocabulary.concepts]
    differ = np.hstack([(concepts != said.concepts) & read, selected != said.selected])
    at = np.flatnonzero(differ.any(1) | (tasks != said.tasks).any(1))
    near = np.zeros(len(at), bool)
    if len(at) and not model.state.is_list:
        some = rows.take(at) if is_labelled(rows) else rows[at]
        near = _near_ties(model.parts, some, concepts[at], selected[at])
    ties, others = (tuple(said.rows[at[which]].tolist()) for which in (near, ~near))
    return Replay(len(said), ties, others, None, tuple(unlisted))


def _near_ties(parts: Parts, rows: Any, concepts: Bools, ids: Indices) -> Bools:
    """The rows on which moving each logit by `NEAR_TIE` gives those concepts and rules."""

    def nudged(logits: Any, favoured: Bools) -> Any:
        return logits + NEAR_TIE * np.abs(logits).clip(1) * np.where(favoured, 1, -1)

    perceiver, tasks = parts.perceiver, parts.state.rulebook.tasks
    seen = perceiver.perceive(rows)
    if isinstance(perceiver, PredictedConcepts):
        seen = seen._replace(
            concepts=perceiver.decode(nudged(perceiver.encode(rows)[0], concepts))[0]
        )
    theirs = [ids[:, at] == rule.id for at, task in enumerate(tasks) for rule in task.rules]
    logits = nudged(parts.selector.logits(seen), np.column_stack(theirs))
    selected = parts.state.decider(seen.concepts, logits).selected
    same: Bools = (seen.concepts == concepts).all(1) & (selected == ids).all(1)
    return same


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
    data: Data,
    layout: Layout,
    rows: Any,
    numbers: NDArray[np.int64],
) -> Iterator[dict[str, NDArray[Any]]]:
    inputs = {each.name: each.type.tensor_type.elem_type for each in found.graph.input}
    spans = [slice(at, at + _BATCH) for at in range(0, len(numbers), _BATCH)]
    if (schema := model.reader.schema) is None:
        kind = onnx.helper.tensor_dtype_to_np_dtype(
            inputs.get(writing.ARRAY, onnx.TensorProto.FLOAT)
        )
        given = getattr(rows, "inputs", rows)
        for span in spans:
            items = [np.asarray(given[at]) for at in range(len(numbers))[span]]
            yield {writing.ARRAY: np.stack(items).astype(kind)}
        return
    if holds_arrays(data) or not can_be_read_again(data):
        raise InputError("this graph reads columns, so compare it on a table, in a file or a frame")
    table = with_missing(read_table(data, layout, blank=True), schema)
    table = table.take(np.isin(table.rows, numbers))
    cells = {
        column: _cells(table, column)
        for column in schema.columns
        if column.role == "input"
        or (column.role == "concept" and input_name(column.name) in inputs)
    }
    with on_device("cpu"):
        pretrained: Any = {each: each.load() for each in cells if isinstance(each, Embedded)}
    for span in spans:
        feeds: dict[str, NDArray[Any]] = {}
        for column, values in cells.items():
            if column in pretrained:
                names = [name for name in inputs if name.startswith(f"{column.name}:")]
                tensors = pretrained[column].prepared(values[span]).values()
                feeds |= {name: each.numpy() for name, each in zip(names, tensors, strict=False)}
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
