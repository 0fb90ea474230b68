"""A model's selector as steps of a graph: from the concepts, an embedding or scores to `LOGITS`."""

import numpy as np

from cmr_model.exports.columns import input_name
from cmr_model.exports.graph import Graph
from cmr_model.exports.logic import CONCEPTS, EMBEDDING, LOGITS
from cmr_model.exports.outputs import INFINITE, refuse, refuse_not_finite
from cmr_model.model.classifiers import Classifier, GivenScores, Trees
from cmr_model.model.selectors import Selector, SelectorLayers
from cmr_verify import Rulebook
from cmr_verify.toolkit import Ensemble

CLASS_SCORES = "/class_scores"  # a classifier's, in float64, with a column of 0 at the end


def add_selector(graph: Graph, selector: Selector, rulebook: Rulebook) -> None:
    """`CONCEPTS` are those of the `rulebook`. A rule list adds no step."""
    if isinstance(selector, SelectorLayers):
        _add_layers(graph, selector, rulebook)
    elif isinstance(selector, Trees):
        _add_ranks(graph, selector, _tree_scores(graph, selector.ensemble, rulebook))
    elif isinstance(selector, GivenScores):
        _add_ranks(graph, selector, _given_scores(graph, selector))


def _add_layers(graph: Graph, selector: SelectorLayers, rulebook: Rulebook) -> None:
    shortcut, hidden = [], []
    if selector.from_concepts:
        columns = [rulebook.position[name] for name in selector.reads]
        shortcut = [graph.cast(graph("Gather", CONCEPTS, columns, axis=1), np.float32)]
        hidden.append(graph("Gemm", shortcut[0], *selector.from_concepts))
    if selector.from_embedding:
        hidden.append(graph("Gemm", EMBEDDING, *selector.from_embedding))
        refuse_not_finite(graph, EMBEDDING, "the values of the embedding")
    summed = graph("Add", *hidden) if hidden[1:] else hidden[0]
    graph("Gemm", graph.joined([graph("Relu", summed), *shortcut]), *selector.output, name=LOGITS)
    refuse_not_finite(graph, LOGITS, "the scores of the rules")


def _add_ranks(graph: Graph, selector: Classifier, scores: str) -> None:
    """A logit is how many scores are lower. Narrowing the scores to float32 could make a tie."""
    padded = graph("Pad", graph.cast(scores, np.float64), [0, 0, 0, 1], name=CLASS_SCORES)
    beats = graph("Greater", graph("Unsqueeze", padded, [2]), graph("Unsqueeze", padded, [1]))
    ranks = graph("ReduceSum", graph.cast(beats, np.float32), [2], keepdims=0)
    graph("Gather", ranks, selector.rule_columns.tolist(), axis=1, name=LOGITS)


def _given_scores(graph: Graph, selector: GivenScores) -> str:
    columns = []
    for each in selector.columns:
        given = graph("Unsqueeze", graph.input(input_name(each), np.float64), [1])
        low, high = (-INFINITE / 2, INFINITE / 2) if each.logit else np.array([0.0, 1.0])
        within = graph(
            "And", graph("GreaterOrEqual", given, low), graph("LessOrEqual", given, high)
        )
        reason = f"the column {each.name} has a score that is missing or out of range"
        refuse(graph, graph("Not", within), reason)
        columns.append(given)
    if selector.adds_the_rest:
        columns.append(graph("Sub", np.float64(1), columns[0]))
    return graph.joined(columns)


def _tree_scores(graph: Graph, ensemble: Ensemble, rulebook: Rulebook) -> str:
    """Each sum runs from the base through the trees in their order, as `Ensemble.scores` has it."""
    terms = graph("Gather", ensemble.values, _leaves(graph, ensemble, rulebook))
    nothing, sums = graph("Mul", graph("Slice", terms, [0], [1], [1]), 0 * ensemble.base[0]), []
    for first in range(0, len(ensemble.outputs), ensemble.width):
        own = np.flatnonzero(ensemble.tree_outputs == first).tolist()
        base = graph("Add", nothing, ensemble.base[first : first + ensemble.width])
        in_order = graph.joined([base, graph("Gather", terms, own, axis=1)] if own else [base])
        sums.append(graph("Gather", graph("CumSum", in_order, 1), len(own), axis=1))
    return graph.joined(sums)


def _leaves(graph: Graph, ensemble: Ensemble, rulebook: Rulebook) -> str:
    """`[batch, trees]`: all trees take one step down at a time, and a leaf stays where it is."""
    is_leaf, roots = ensemble.test < 0, ensemble.tree_starts[:-1]
    first = graph.cast(graph("Gather", CONCEPTS, [0], axis=1), np.int32)
    nodes = graph("Add", graph("Mul", first, np.int32(0)), roots)
    if is_leaf.all():
        return nodes
    columns = np.array([rulebook.position[name] for name in ensemble.inputs])[ensemble.test_inputs]
    true = graph.cast(graph("Gather", CONCEPTS, columns, axis=1), np.float32)
    running = graph("Pad", graph("CumSum", true, 1), [0, 1, 0, 0])
    starts = ensemble.test_starts.astype(np.int64)
    counts = (graph("Gather", running, ends, axis=1) for ends in (starts[1:], starts[:-1]))
    answers = graph.cast(graph("Greater", *counts), np.int32)
    tests, own = graph.constant(ensemble.test.clip(0)), np.arange(len(is_leaf), dtype=np.int32)
    sides = [np.where(is_leaf, own, side) for side in (ensemble.no, ensemble.yes)]
    children, level = graph.constant(np.column_stack(sides).ravel()), roots
    while len(level := level[~is_leaf[level]]):
        answer = graph("GatherElements", answers, graph("Gather", tests, nodes), axis=1)
        nodes = graph("Gather", children, graph("Add", graph("Add", nodes, nodes), answer))
        level = np.concatenate([ensemble.no[level], ensemble.yes[level]])
    return nodes
