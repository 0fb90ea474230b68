"""What a model with networks gives to its graph, and the steps around its encoder."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from cmr_model.exports.logic import CONCEPTS, LOGITS

if TYPE_CHECKING:
    import onnx

    from cmr_model.exports.graph import Graph

CONCEPT_LOGITS, EMBEDDING = "/concept_logits", "/embedding"
Layer = tuple[NDArray[np.float32], NDArray[np.float32]]  # [inputs, outputs], and the bias


class Weights(NamedTuple):
    """Of all that follows the encoder."""

    shift: NDArray[np.float32]
    groups: Sequence[tuple[NDArray[np.int64], NDArray[np.float32]]]  # columns, and their outcomes
    columns: NDArray[np.int64]  # the concepts that the selector reads
    from_concepts: Layer | None
    from_embedding: Layer | None
    output: Layer  # from the hidden layer, and then those concepts


class Backbone(NamedTuple):
    """A pretrained encoder, with what must be done to a column's cells before it."""

    model: "onnx.ModelProto"
    outside: str


@dataclass(frozen=True)
class Networks:
    """The functions export a network, which takes seconds."""

    weights: Weights
    encoder: Callable[[], "onnx.ModelProto"] | None  # to concept logits, and any embedding
    backbone: Callable[[Any], Backbone]  # of a column
    prepared: Callable[[Any, Sequence[Any]], list[NDArray[Any]]]  # a column's cells, for that
    near_ties: Callable[..., NDArray[np.bool_]]  # of rows, given other concepts, ids and a share


def add_decoder(graph: "Graph", weights: Weights) -> None:
    """From `CONCEPT_LOGITS` to `CONCEPTS`. A group takes one of its outcomes, even on NaN."""
    logits = graph("Sub", CONCEPT_LOGITS, weights.shift) if weights.shift.any() else CONCEPT_LOGITS
    placed = [column for columns, _ in weights.groups for column in columns.tolist()]
    blocks = []
    for columns, outcomes in weights.groups:
        scores = graph("Gather", logits, columns, axis=1)
        if not np.array_equal(outcomes, np.eye(len(columns))):
            scores = graph("MatMul", scores, outcomes.T)
        best = graph("ArgMax", scores, axis=1, keepdims=0)
        blocks.append(graph("Gather", outcomes.astype(bool), best))
    if free := sorted(set(range(len(weights.shift))).difference(placed)):
        blocks.append(graph("Greater", graph("Gather", logits, free, axis=1), np.float32(0)))
    graph.joined(blocks, np.argsort(placed + free), CONCEPTS)


def add_selector(graph: "Graph", weights: Weights) -> None:
    """From `CONCEPTS` and any `EMBEDDING` to `LOGITS`."""
    shortcut, hidden = [], []
    if weights.from_concepts:
        shortcut = [graph.cast(graph("Gather", CONCEPTS, weights.columns, axis=1), np.float32)]
        hidden.append(graph("Gemm", shortcut[0], *weights.from_concepts))
    if weights.from_embedding:
        hidden.append(graph("Gemm", EMBEDDING, *weights.from_embedding))
    summed = graph("Add", *hidden) if hidden[1:] else hidden[0]
    graph("Gemm", graph.joined([graph("Relu", summed), *shortcut]), *weights.output, name=LOGITS)
