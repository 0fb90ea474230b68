"""The whole file: inputs, any encoder, the concepts, the selector, the logic, and a label."""

import json
from collections.abc import Collection
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import onnx

from cmr_model.data.columns import Embedded, Image, Text, Valued
from cmr_model.exports.assumptions import add_assumptions
from cmr_model.exports.columns import ColumnSteps
from cmr_model.exports.flags import add_safe
from cmr_model.exports.graph import Graph
from cmr_model.exports.logic import (
    CONCEPT_LOGITS,
    CONCEPTS,
    EMBEDDING,
    add_decoder,
    add_logic,
)
from cmr_model.exports.outputs import add_outputs, refuse, refuse_not_finite
from cmr_model.exports.probabilities import add_probabilities, has_probabilities
from cmr_model.exports.selectors import add_selector
from cmr_model.exports.shipment import SCORES_OUTSIDE
from cmr_model.exports.tokenizers import suffixes
from cmr_model.model.deciding import Decider
from cmr_model.model.perceivers import GivenConcepts
from cmr_model.model.proofs import Proof
from cmr_model.model.rule_model import RuleModel
from cmr_verify import InputError, Rulebook, __version__
from cmr_verify.toolkit import sha256

FORMAT, VERSION = "cmr-onnx", 2
ARRAY = "inputs"
_LARGEST = 2**31 - 2**24  # bytes of a protocol buffer


def whole(model: RuleModel, rows: Any, marks: bool) -> onnx.ModelProto:
    """The file, with any proof in its label. `rows` show what an encoder's inputs are like."""
    graph, proof, outside = Graph(), model.current_proof(), []
    rulebook = as_read(model.rulebook, model.needs().concepts)
    if model.parts.perceiver.predicts:
        outside = _add_encoder(graph, model, rows)
    if model.reader.classifier:
        outside.append(SCORES_OUTSIDE)
    after_the_encoder(graph, model, rulebook)
    built = graph.model(add_outputs(graph, len(rulebook.concepts), len(rulebook.tasks), marks))
    label = {
        "format": FORMAT,
        "version": str(VERSION),
        "tool": f"cmr-verify {__version__}",
        **label_for(model, rulebook),
        "reasons": _json(list(graph.refusals.values())),
        "outside": _json(outside),
        **_media_label(model),
        **({"proof": proof_label(proof)} if proof else {}),
    }
    onnx.helper.set_model_props(built, label)
    if sum(len(each.raw_data) for each in graph.constants) > _LARGEST:
        raise InputError("the model has over 2 GB of weights, which one ONNX file cannot hold")
    return built


def _media_label(model: RuleModel) -> dict[str, str]:
    """What a program needs to prepare images and texts, and what is model-labelled."""
    inputs = model.reader.schema.having("input") if model.reader.schema else ()
    entries = {
        "image_sizes": {c.name: c.size for c in inputs if isinstance(c, Image) and c.size},
        "tokenizers": {column.name: suffix for column, suffix in suffixes(model).items()},
        "model_labelled": model.model_labelled,
    }
    return {key: _json(value) for key, value in entries.items() if value}


def as_read(rulebook: Rulebook, needed: Collection[str] | None) -> Rulebook:
    """The rulebook with nothing of the columns that are not read, whose values may be private."""
    if needed is None or len(needed) == len(rulebook.concepts):
        return rulebook
    if not needed:
        raise InputError("the model reads no column, so a graph of it would have no input")
    return replace(
        rulebook,
        concepts=tuple(name for name in rulebook.concepts if name in needed),
        groups=tuple(group for group in rulebook.groups if group.concepts[0] in needed),
        metadata={key: value for key, value in rulebook.metadata.items() if key != "commands"},
    )


def label_for(model: RuleModel, rulebook: Rulebook) -> dict[str, str]:
    """What the label says of the rules, and of the outputs' columns."""
    return {
        "rulebook": (text := rulebook.dumps()),
        "rulebook_sha256": sha256(text),
        "run_rulebook_sha256": sha256(model.rulebook.dumps()),
        "concepts": _json(rulebook.concepts),
        "tasks": _json(list(rulebook.task_by_name)),
    }


def proof_label(proof: Proof) -> str:
    """Without the folders of the exporting machine."""
    files = [
        {
            "name": Path(file.path).name,
            "sha256": file.sha256,
            "assumptions": [each.text for each in file.assumptions],
        }
        for report in proof.reports
        for file in report.files
    ]
    holds = [result.name for report in proof.reports for result in report.results]
    return _json({"selector": proof.reports[-1].selector, "files": files, "holds": holds})


def after_the_encoder(graph: Graph, model: RuleModel, rulebook: Rulebook) -> None:
    """All that a proof is about or takes for granted, for the concepts of this `rulebook`."""
    perceiver, selector, columns = model.parts.perceiver, model.parts.selector, None
    if not isinstance(perceiver, GivenConcepts):
        refuse_not_finite(graph, CONCEPT_LOGITS, "the concept logits")
        add_decoder(graph, perceiver)
    elif schema := model.reader.schema:
        columns = ColumnSteps(graph, schema)
        read = (each for each in schema.labels("concept") if each.concepts[0] in rulebook.position)
        graph.joined(columns.all_concepts(list(read)), name=CONCEPTS)
    else:
        _add_given(graph, perceiver)
    add_selector(graph, selector, rulebook)
    add_logic(graph, Decider(rulebook), not model.state.is_list)
    if has_probabilities(selector):
        add_probabilities(
            graph, selector, replace(model.state, rulebook=rulebook).guarding, rulebook
        )
    if proof := model.current_proof():
        add_assumptions(graph, proof, rulebook, columns)
    add_safe(graph, model, rulebook)


def _add_given(graph: Graph, perceiver: GivenConcepts) -> None:
    """The inputs are the concepts. No proof covers any that break their groups."""
    given = graph.input(ARRAY, np.float32, len(perceiver.vocabulary.concepts))
    true = graph("Equal", given, np.float32(1), name=CONCEPTS)
    faults = [graph("Not", graph("Or", true, graph("Equal", given, np.float32(0))))]
    terms, signs, starts, least, groups = perceiver.sums
    if groups:
        running = graph("CumSum", graph("Mul", graph("Gather", given, terms, axis=1), signs), 1)
        running = graph("Pad", running, [0, 1, 0, 0])
        ends = np.append(starts[1:], len(terms))
        sums = graph("Sub", *(graph("Gather", running, each, axis=1) for each in (ends, starts)))
        faults += [graph("Less", sums, least), graph("Greater", sums, np.float32(1))]
    reason = "the inputs are not concepts of 0 and 1 that meet their groups"
    refuse(graph, graph.any(graph.joined(faults)), reason)


def _add_encoder(graph: Graph, model: RuleModel, rows: Any) -> list[str]:
    """Returns what the user must do to the inputs first."""
    from cmr_model.exports import encoders  # It needs torch.

    encoder, outside, blocks = encoders.encoder_graph(model.parts.perceiver, rows), [], []
    schema = model.reader.schema
    for at, column in enumerate(schema.having("input") if schema else ()):
        if isinstance(column, Embedded):
            backbone, words = encoders.backbone_graph(column)
            inputs = [
                input_like(graph, each, f"{column.name}:{each.name}")
                for each in backbone.graph.input
            ]
            blocks += graph.include(backbone, inputs, f"backbone_{at}")
            if isinstance(column, Text):
                words += f", as the file that ends in {suffixes(model)[column]} does"
            outside.append(f"{column.name}: {words}")
        elif schema and isinstance(column, Valued):
            blocks.append(ColumnSteps(graph, schema).features(column))
    given = [graph.joined(blocks)] if blocks else []
    given = given or [input_like(graph, each, each.name) for each in encoder.graph.input]
    outputs = graph.include(encoder, given, "encoder")
    for value, name in zip(outputs, (CONCEPT_LOGITS, EMBEDDING), strict=False):
        graph("Identity", value, name=name)
    return outside


def input_like(graph: Graph, value: onnx.ValueInfoProto, name: str) -> str:
    """An input of that type and shape. A runtime's ReLU may swallow a NaN, so none gets in."""
    tensor = value.type.tensor_type
    shape = (each.dim_value or f"{name} length" for each in tensor.shape.dim[1:])
    kind = onnx.helper.tensor_dtype_to_np_dtype(tensor.elem_type)
    graph.input(name, kind, *shape)
    if kind.kind == "f":
        refuse_not_finite(graph, name, f"some values of {name}")
    return name


def _json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)
