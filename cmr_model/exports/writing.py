"""The whole file: inputs, any encoder, the concepts, the selector, the logic, and a label."""

import json
from collections.abc import Collection
from pathlib import Path
from typing import Any

import numpy as np
import onnx

from cmr_model.data.columns import Embedded, Valued
from cmr_model.exports import columns
from cmr_model.exports.graph import Graph, described
from cmr_model.exports.logic import (
    CONCEPT_LOGITS,
    CONCEPTS,
    EMBEDDING,
    SELECTED,
    TASKS,
    add_decoder,
    add_logic,
    add_selector,
)
from cmr_model.model.perceivers import GivenConcepts
from cmr_model.model.rule_model import RuleModel
from cmr_model.model.selectors import SelectorLayers
from cmr_verify import InputError, Report, Rulebook, __version__
from cmr_verify.toolkit import sha256

FORMAT, VERSION = "cmr-onnx", 1
ARRAY = "inputs"
_LARGEST = 2**31 - 2**24  # bytes of a protocol buffer


def whole(model: RuleModel, rows: Any) -> onnx.ModelProto:
    """The file, with any required proof in its label. `rows` show what inputs are like."""
    graph, proof, outside = Graph(), model.current_proof(), []
    known_only, needed = sorted(proof.columns) if proof else [], model.needed_concepts()
    if model.parts.perceiver.predicts:
        outside = _add_encoder(graph, model, rows)
    built = after_the_encoder(graph, model, needed or (), known_only)
    rulebook = model.rulebook
    label = {
        "format": FORMAT,
        "version": str(VERSION),
        "tool": f"cmr-verify {__version__}",
        "rulebook": (text := rulebook.dumps()),
        "rulebook_sha256": sha256(text),
        **{name: _json(each) for name, each in names(rulebook).items()},
        "known_only": _json(known_only),
        "outside": _json(outside),
        **({"proof": proof_label(proof.report)} if proof else {}),
    }
    onnx.helper.set_model_props(built, label)
    if sum(len(each.raw_data) for each in graph.constants) > _LARGEST:
        raise InputError("the model has over 2 GB of weights, which one ONNX file cannot hold")
    return built


def proof_label(proof: Report) -> str:
    """Without the folders of the exporting machine."""
    files = [
        {
            "name": Path(file.path).name,
            "sha256": file.sha256,
            "assumptions": [each.text for each in file.assumptions],
        }
        for file in proof.files
    ]
    holds = [result.name for result in proof.results]
    return _json({"selector": proof.selector, "files": files, "holds": holds})


def names(rulebook: Rulebook) -> dict[str, list[str]]:
    """Of the outputs' columns."""
    return {CONCEPTS: list(rulebook.concepts), TASKS: list(rulebook.task_by_name)}


def after_the_encoder(
    graph: Graph,
    model: RuleModel,
    needed: Collection[str],
    known_only: Collection[str],
) -> onnx.ModelProto:
    """All that a proof is about or takes for granted, and so all that a check compares."""
    rulebook = model.state.rulebook
    perceiver, selector = model.parts.perceiver, model.parts.selector
    if not isinstance(perceiver, GivenConcepts):
        add_decoder(graph, perceiver)
    elif schema := model.reader.schema:
        columns.add_concepts(graph, schema, needed, known_only)
    else:
        _add_given(graph, perceiver)
    if isinstance(selector, SelectorLayers):
        add_selector(graph, selector)
    add_logic(graph, model.state.decider, not model.state.is_list)
    concepts, tasks = len(rulebook.concepts), len(rulebook.tasks)
    ends = (CONCEPTS, bool, concepts), (SELECTED, np.int64, tasks), (TASKS, bool, tasks)
    return graph.model([described(*each) for each in ends])


def _add_given(graph: Graph, perceiver: GivenConcepts) -> None:
    """The inputs are the concepts. As for a table, those that no proof covers stop the runtime."""
    size = len(perceiver.vocabulary.concepts)
    given = graph.input(ARRAY, np.float32, size)
    true = graph("Equal", given, np.float32(1))
    faults = [graph("Not", graph("Or", true, graph("Equal", given, np.float32(0))))]
    terms, signs, starts, least, groups = perceiver.sums
    if groups:
        running = graph("CumSum", graph("Mul", graph("Gather", given, terms, axis=1), signs), 1)
        running = graph("Pad", running, [0, 1, 0, 0])
        ends = np.append(starts[1:], len(terms))
        sums = graph("Sub", *(graph("Gather", running, each, axis=1) for each in (ends, starts)))
        faults += [graph("Less", sums, least), graph("Greater", sums, np.float32(1))]
    count = graph("ReduceSum", graph.cast(graph.joined(faults), np.int64), [1])
    refusal = "/the inputs are not concepts of 0 and 1 that meet their groups"
    graph("And", true, graph("Gather", np.array([True]), count, name=refusal), name=CONCEPTS)


def _add_encoder(graph: Graph, model: RuleModel, rows: Any) -> list[str]:
    """Returns what the user must do to the inputs first."""
    from cmr_model.exports import encoders  # It needs torch.

    encoder, outside, blocks = encoders.encoder_graph(model.parts.perceiver, rows), [], []
    schema = model.reader.schema
    for at, column in enumerate(schema.having("input") if schema else ()):
        if isinstance(column, Embedded):
            backbone, words = encoders.backbone_graph(column)
            inputs = [
                _like(graph, each, f"{column.name}:{each.name}") for each in backbone.graph.input
            ]
            blocks += graph.include(backbone, inputs, f"backbone_{at}")
            outside.append(f"{column.name}: {words}")
        elif schema and isinstance(column, Valued):
            blocks.append(columns.features(graph, schema, column))
    inputs = [graph.joined(blocks) if blocks else _like(graph, encoder.graph.input[0], ARRAY)]
    outputs = graph.include(encoder, inputs, "encoder")
    for value, name in zip(outputs, (CONCEPT_LOGITS, EMBEDDING), strict=False):
        graph("Identity", value, name=name)
    return outside


def _like(graph: Graph, value: onnx.ValueInfoProto, name: str) -> str:
    tensor = value.type.tensor_type
    shape = (each.dim_value or f"{name} length" for each in tensor.shape.dim[1:])
    return graph.input(name, onnx.helper.tensor_dtype_to_np_dtype(tensor.elem_type), *shape)


def _json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)
