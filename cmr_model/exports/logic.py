"""A model's parts as steps of a graph: the decoder of concepts, and the `Decider`.

Logits are only compared, so whatever they hold, the rule that is selected is an allowed one.
"""

from typing import Any

import numpy as np

from cmr_model.exports.graph import Graph
from cmr_model.model.deciding import Bodies, Decider, Stage
from cmr_model.model.perceivers import Perceiver

CONCEPTS, LOGITS, SELECTED, TASKS = "/concepts", "/rule_logits", "/selected", "/tasks"
CONCEPT_LOGITS, EMBEDDING, PROBABILITIES = "/concept_logits", "/embedding", "/probabilities"
SAFE = "/safe"
_LOWEST = np.float32(-np.inf)


def add_logic(graph: Graph, decider: Decider, has_logits: bool) -> None:
    """From `CONCEPTS` and any `LOGITS` to `SELECTED` and `TASKS`."""
    logits = graph("Where", graph("IsNaN", LOGITS), _LOWEST, LOGITS) if has_logits else None
    values, parts = graph.cast(CONCEPTS, np.float32), list[tuple[str, str]]()
    for stage in decider.stages:
        if parts:
            values = graph.joined([values, graph.cast(parts[-1][1], np.float32)])
        parts.append(_stage(graph, stage, values, logits))
    for name, columns in zip((SELECTED, TASKS), zip(*parts, strict=True), strict=True):
        graph.joined(columns, decider.order, name)


def add_levels(graph: Graph, stage: Stage, values: str) -> tuple[str, str]:
    """`[batch, tasks, places]`: where each rule fires, and its level."""
    tasks = len(stage.ids)
    fires = _true(graph, stage.rules, values, tasks)
    levels = graph("Where", fires, stage.firing, stage.idle)
    if stage.vetoes:
        true = graph.cast(_true(graph, stage.vetoes, values, tasks), np.float32)
        vetoed = graph.cast(graph("ReduceMax", true, [2]), bool)
        levels = graph("Where", vetoed, stage.vetoed, levels)
    return fires, levels


def _stage(graph: Graph, stage: Stage, values: str, logits: str | None) -> tuple[str, str]:
    (tasks, places), (fires, levels) = stage.ids.shape, add_levels(graph, stage, values)
    keys = logits and graph("Gather", logits, stage.numbers, axis=1)
    firsts = np.arange(tasks) * places
    if stage.is_class_set:
        levels, flat = graph("Flatten", levels), keys and graph("Flatten", keys)
        winner = _best(graph, levels, flat, keepdims=1)
        able = graph("GreaterOrEqual", graph("ReduceMax", levels, [1]), np.float32(0))
        won = graph("And", graph("Equal", graph("Div", winner, places), np.arange(tasks)), able)
        idle: Any = firsts + stage.never.argmax(1)
        if keys and (stage.never.sum(1) > 1).any():
            idle = graph("Add", _best(graph, stage.never.astype(np.float32), keys), firsts)
        picks = graph("Where", won, winner, idle)
    else:
        picks = graph("Add", _best(graph, levels, keys), firsts)
        won = graph("GatherElements", graph("Flatten", fires), picks, axis=1)
    return graph("Gather", stage.ids.ravel(), picks), won


def _true(graph: Graph, bodies: Bodies, values: str, tasks: int) -> str:
    """Sums of a few ones, which every arithmetic gets right."""
    true = graph("Equal", graph("MatMul", values, bodies.weights), bodies.needed)
    return graph("Reshape", true, [0, tasks, len(bodies.needed) // tasks])


def _best(graph: Graph, levels: Any, keys: str | None, keepdims: int = 0) -> str:
    """Along the last axis: of the places at the highest level, the first with the highest key."""
    if keys:
        allowed = graph("Equal", levels, graph("ReduceMax", levels, [-1]))
        keys = graph("Where", allowed, keys, _LOWEST)
        leading = graph("Equal", keys, graph("ReduceMax", keys, [-1]))
        levels = graph("Where", leading, graph("Add", levels, np.float32(0.5)), levels)
    return graph("ArgMax", levels, axis=-1, keepdims=keepdims)


def add_decoder(graph: Graph, perceiver: Perceiver) -> None:
    """From `CONCEPT_LOGITS` to `CONCEPTS`. A group takes one of its outcomes, even on NaN."""
    shift, groups = perceiver.shift, perceiver.vocabulary.outcomes
    logits = graph("Sub", CONCEPT_LOGITS, shift) if shift.any() else CONCEPT_LOGITS
    placed = [column for columns, _ in groups for column in columns.tolist()]
    blocks = []
    for columns, outcomes in groups:
        scores = graph("Gather", logits, columns, axis=1)
        if not np.array_equal(outcomes, np.eye(len(columns))):
            scores = graph("MatMul", scores, outcomes.T)
        best = graph("ArgMax", scores, axis=1, keepdims=0)
        blocks.append(graph("Gather", outcomes.astype(bool), best))
    if free := sorted(set(range(len(shift))).difference(placed)):
        blocks.append(graph("Greater", graph("Gather", logits, free, axis=1), np.float32(0)))
    graph.joined(blocks, np.argsort(placed + free), CONCEPTS)
