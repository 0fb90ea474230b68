"""The probability of each task as steps of a graph. `Guarding.probabilities` is the plain twin."""

from collections.abc import Iterator

import numpy as np

from cmr_model.exports.graph import Graph
from cmr_model.exports.logic import CONCEPTS, PROBABILITIES, TASKS, add_levels
from cmr_model.exports.selectors import CLASS_SCORES
from cmr_model.model.classifiers import TINY, Classifier
from cmr_model.model.deciding import Guarding
from cmr_model.model.selectors import Priorities, Selector, as_matrix
from cmr_verify import Rulebook


def has_probabilities(selector: Selector) -> bool:
    """A network's scores only rank, so its graph gives none."""
    return isinstance(selector, Priorities | Classifier)


def add_probabilities(
    graph: Graph, selector: Selector, guarding: Guarding, rulebook: Rulebook
) -> None:
    """From `CONCEPTS`, `TASKS` and any `CLASS_SCORES` to `PROBABILITIES`."""
    allowed, forced = _left_open(graph, guarding)
    blocks, placed = [], list[int]()
    for tasks, chances in _estimates(graph, selector, rulebook):
        own = graph("Slice", graph.cast(chances, np.float32), [-len(tasks)], [len(tasks) + 1], [1])
        may = graph.cast(graph("Gather", allowed, tasks, axis=1), np.float32)
        if len(tasks) == 1:
            must = graph("Gather", forced, tasks, axis=1)
            blocks.append(graph("Where", must, np.float32(1), graph("Mul", own, may)))
        else:
            weights = graph("Mul", graph("Max", own, np.float32(TINY)), may)
            total = graph("Max", graph("ReduceSum", weights, [1]), np.float32(TINY))
            blocks.append(graph("Div", weights, total))
        placed += tasks
    graph.joined(blocks, np.argsort(placed), PROBABILITIES)


def _estimates(
    graph: Graph, selector: Selector, rulebook: Rulebook
) -> Iterator[tuple[list[int], str]]:
    """For each unit, the columns of its tasks, and their chances. A lone task has no and yes."""
    if isinstance(selector, Classifier):
        for tasks, columns in selector.units:
            scores = graph("Gather", CLASS_SCORES, columns.tolist(), axis=1)
            if selector.scale is None:
                shares = graph("Add", scores, np.float64(TINY))
                yield tasks.tolist(), graph("Div", shares, graph("ReduceSum", shares, [1]))
            else:
                logits = graph("Mul", scores, np.float64(selector.scale))
                yield tasks.tolist(), graph("Softmax", graph("Sub", logits, selector.tilt[columns]))
        return
    assert isinstance(selector, Priorities)
    concepts = graph.cast(CONCEPTS, np.float32)
    kept = [at for at, name in enumerate(selector.concepts) if name in rulebook.position]
    for unit, odds in selector.odds.items():
        odds = odds.renumbered(kept, len(selector.concepts))
        weights, count = odds.weights.T.astype(np.float32), len(odds.concepts)
        of_concepts = np.zeros((len(kept), len(odds.weights)), np.float32)
        of_concepts[list(odds.concepts)] = weights[:count]
        logits = graph("Gemm", concepts, of_concepts, weights[-1])
        if odds.conjunctions:
            literals, needed = as_matrix(odds.conjunctions, len(kept))
            true = graph("Equal", graph("MatMul", concepts, literals), needed)
            only = graph("Equal", graph("CumSum", graph.cast(true, np.float32), 1), np.float32(1))
            first = graph.cast(graph("And", true, only), np.float32)
            logits = graph("Gemm", first, weights[count:-1], logits)
        own = [rulebook.position[name] - len(rulebook.concepts) for name in unit]
        yield own, graph("Softmax", logits)


def _left_open(graph: Graph, guarding: Guarding) -> tuple[str, str]:
    """`[batch, tasks]`: where a task may be true, and where a lone one must."""
    decider, allowed, forced = guarding.decider, [], []
    values, in_turn = graph.cast(CONCEPTS, np.float32), decider.order.argsort()
    for stage in decider.stages:
        fires, levels = add_levels(graph, stage, values)
        highest = graph("ReduceMax", levels, [1, 2] if stage.is_class_set else [2])
        able = graph("And", graph("Equal", levels, graph("Max", highest, np.float32(0))), fires)
        able = graph("ReduceMax", graph.cast(able, np.float32), [2], keepdims=0)
        allowed.append(graph("Greater", able, np.float32(0)))
        settled = graph("Greater", graph("ReduceMax", levels, [2], keepdims=0), np.float32(0))
        forced.append(graph("And", allowed[-1], settled))
        own, in_turn = np.split(in_turn, [len(stage.ids)])
        if len(in_turn):
            said = graph.cast(graph("Gather", TASKS, own.tolist(), axis=1), np.float32)
            values = graph.joined([values, said])
    return graph.joined(allowed, decider.order), graph.joined(forced, decider.order)
