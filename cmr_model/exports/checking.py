"""Whether a file is a model's: from its steps and their constants, and not from its label.

After the encoder, the graph must be step for step the one that the run gives. So that this does
not rest on the exporter alone, its logic is also run, and held to the verifier's own reading.
"""

import json
from collections.abc import Collection, Iterator, Mapping, Sequence
from hashlib import sha256
from typing import Any

import numpy as np
import onnx
import onnxruntime
from numpy.typing import NDArray

from cmr_model.exports import writing
from cmr_model.exports.columns import ColumnSteps, input_name
from cmr_model.exports.graph import Graph, described
from cmr_model.exports.logic import (
    CONCEPT_LOGITS,
    CONCEPTS,
    EMBEDDING,
    LOGITS,
    PROBABILITIES,
    SAFE,
    SELECTED,
    TASKS,
)
from cmr_model.exports.outputs import DECIDED, REFUSED, add_outputs
from cmr_model.exports.probabilities import has_probabilities
from cmr_model.model.old import version_2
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
        raise InputError(f"{path} is not a valid ONNX file: {first_line(error)}") from None
    if (version := label_of(model).get("version", "1")) not in ("1", str(writing.VERSION)):
        raise InputError(f"{path} has version {version} of the export", "upgrade cmr-verify")
    return model


def first_line(error: Exception) -> str:
    """Of a library's message."""
    return str(error).strip().partition("\n")[0]


def marks_rows(model: onnx.ModelProto) -> bool:
    """Whether it marks the rows that get no decision, rather than stops."""
    return any(each.name == DECIDED for each in model.graph.output)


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
    label, graph = label_of(found), Graph()
    if label.get("format") == writing.FORMAT and label.get("version") == "1":
        yield version_2.FAULT_OF_ITS_GRAPHS
        return
    rulebook = writing.as_read(model.rulebook, _needed(found, model))
    has_encoder, logits = model.parts.perceiver.predicts, [] if model.state.is_list else [LOGITS]
    if has_encoder:
        _add_inputs(graph, found, model)
    writing.after_the_encoder(graph, model, rulebook)
    # The file may refuse more rows, as for the assumptions of a further property file.
    own = list(graph.refusals)
    theirs = [name for node in found.graph.node for name in node.output if name.startswith(REFUSED)]
    graph.refusals = dict.fromkeys(theirs or own, "")
    sizes = len(rulebook.concepts), len(rulebook.tasks)
    expected = graph.model(add_outputs(graph, *sizes, marks_rows(found)))
    if _frame(found, has_encoder) != _frame(expected, has_encoder):
        yield "its inputs, outputs or operator sets are not those of the run"
    ends = {CONCEPT_LOGITS, EMBEDDING} if has_encoder else set()
    chances = [PROBABILITIES] * has_probabilities(model.parts.selector)
    decided = {*ends, CONCEPTS, *logits, SELECTED, TASKS, *chances, SAFE}
    parts = (
        ([CONCEPTS], ends, "the way it makes the concepts and keeps their groups"),
        (logits, ends | {CONCEPTS}, "its selector"),
        ([SELECTED, TASKS], {CONCEPTS, *logits}, "its logic"),
        (chances, ends | {CONCEPTS, TASKS}, "the way it gives probabilities"),
        (
            [SAFE],
            ends | {SELECTED, TASKS},
            "its safe flag, by the calibration and the requirements,",
        ),
        ([each.name for each in expected.graph.output], {*decided, *theirs}, "the way it stops"),
    )
    for outputs, given, words in parts:
        if _digests(found, outputs, given) != _digests(expected, outputs, given):
            yield f"{words} is not the run's"
    if not set(_digests(expected, own, decided)) <= set(_digests(found, theirs, decided)):
        yield "it does not test for every row on which the run gives no decision"
    yield from _on_probes(found, rulebook, bool(logits))
    try:
        session(found)
    except Exception as error:  # onnxruntime's errors share no base class.
        yield f"onnxruntime cannot load it: {first_line(error)}"
    if not writing.label_for(model, rulebook).items() <= label.items():
        yield "its label holds another rulebook, or other names, than the run's"


def _add_inputs(graph: Graph, found: onnx.ModelProto, model: RuleModel) -> None:
    """The steps before an encoder that refuse rows. Only the file knows its tensors' shapes."""
    if schema := model.reader.schema:
        for column in schema.labels("input"):
            ColumnSteps(graph, schema).features(column)
    columns = {each.name for each in graph.inputs}
    columns.update(input_name(each) for each in (schema.scores if schema else ()))
    for each in found.graph.input:
        if each.name not in columns and each.type.tensor_type.elem_type:
            writing.input_like(graph, each, each.name)


def _needed(found: onnx.ModelProto, model: RuleModel) -> set[str] | None:
    """What the model needs, and whatever else the file reads, as for a further property file."""
    schema, needed = model.reader.schema, model.needs().concepts
    if schema is None or needed is None:
        return None
    inputs = {each.name for each in found.graph.input}
    read = (column for column in schema.labels("concept") if input_name(column) in inputs)
    return {*needed, *(name for column in read for name in column.concepts)}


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
        yield f"its logic cannot be run on its own: {first_line(error)}"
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
    ends = (SELECTED, np.int64), (TASKS, bool)
    return graph.model([described(name, kind, "tasks") for name, kind in ends])
