"""The outputs of a graph, and how it gives no decision.

Any step may `refuse` some rows. A graph cannot raise an error, so by default it then asks for a
tensor to be reshaped to another size, which ONNX forbids and no runtime can carry out. The step is
named after the reason, so the runtime's message has it. A graph that *marks* rows goes on instead.

Should a runtime get past that step, every output has no rows at all. OpenVINO does: it drops a
reshaping of one dimension as idle. That is as well, since on one thread it loses any error, and
gives the outputs of the call before. So the step must stay one that OpenVINO drops.
"""

from collections.abc import Sequence

import numpy as np
import onnx

from cmr_model.exports.graph import Graph, described
from cmr_model.exports.logic import CONCEPTS, PROBABILITIES, SAFE, SELECTED, TASKS

DECIDED, REASON, IS_SAFE = "decided", "reason", "safe"
PLAIN = {CONCEPTS: "concepts", SELECTED: "selected", TASKS: "tasks", PROBABILITIES: "probabilities"}
# So that no program that was written for the plain file reads an undecided row as a no.
MARKED = {**PLAIN, TASKS: "tasks_if_decided", PROBABILITIES: "probabilities_if_decided"}
NAMES = {*PLAIN.values(), *MARKED.values(), DECIDED, REASON, IS_SAFE}
REFUSED = "/refused_"  # starts the name of each `[batch, 1]` that is true of refused rows
# A runtime that narrows float64 may turn an infinity into the largest float32, as OpenVINO does.
INFINITE = np.float64(np.finfo(np.float32).max)
_ALL_ROWS = 2**31 - 1
_KINDS = {CONCEPTS: bool, SELECTED: np.int64, TASKS: bool, PROBABILITIES: np.float32}


def refuse(graph: Graph, rows: str, reason: str) -> None:
    """Give no decision where `rows`, which is `[batch, 1]`, is true."""
    graph.refusals[graph("Identity", rows, name=f"{REFUSED}{len(graph.refusals)}")] = reason


def refuse_not_finite(graph: Graph, values: str, what: str) -> None:
    """Give no decision on a row with any NaN or infinity among these values."""
    values = graph("Flatten", values)
    found = graph("Or", graph("IsNaN", values), graph("IsInf", values))
    refuse(graph, graph.any(found), f"{what} are NaN or infinite")


def add_outputs(graph: Graph, concepts: int, tasks: int, marks: bool) -> list[onnx.ValueInfoProto]:
    """From `CONCEPTS`, `SELECTED`, `TASKS`, the refusals and any other results, to the outputs."""
    widths = {CONCEPTS: concepts, SELECTED: tasks, TASKS: tasks}
    if any(PROBABILITIES in node.output for node in graph.nodes):
        widths[PROBABILITIES] = tasks
    names = MARKED if marks else PLAIN
    has_flag = any(SAFE in node.output for node in graph.nodes)
    if marks:
        _mark(graph, list(graph.refusals), PROBABILITIES in widths)
        if has_flag:
            graph("And", SAFE, DECIDED, name=IS_SAFE)
    else:
        rows = _stop(graph)
        for value in widths:
            graph("Slice", value, [0], rows, [0], name=names[value])
        if has_flag:
            graph("Slice", SAFE, [0], rows, [0], name=IS_SAFE)
    outputs = [described(names[value], _KINDS[value], width) for value, width in widths.items()]
    outputs += [described(IS_SAFE, bool)] * has_flag
    return [*outputs, described(DECIDED, bool), described(REASON, np.int64)] if marks else outputs


def _stop(graph: Graph) -> str:
    """How many rows to give out: all if none is refused, and otherwise 0."""
    terms = []
    for at, (rows, reason) in enumerate(graph.refusals.items(), 1):
        count = graph("ReduceSum", graph.cast(rows, np.int64), [0], keepdims=0)
        size = graph("Add", count, [1])
        terms += [count, graph("Reshape", [0], size, name=f"/no decision ({at}): {reason}")]
    refused = graph("ReduceSum", graph("Concat", *terms, axis=0), [0])
    return graph("Where", graph("Equal", refused, [0]), [_ALL_ROWS], [0])


def _mark(graph: Graph, refusals: Sequence[str], has_probabilities: bool) -> None:
    """`REASON` counts from 1. An undecided row has no true concept, no true task, and rule 0."""
    refused = graph.cast(graph.joined(refusals), np.float32)
    decided = graph("Less", graph("ReduceMax", refused, [1]), np.float32(0.5))
    first = graph("Add", graph("ArgMax", refused, axis=1), 1)
    graph("Squeeze", decided, [1], name=DECIDED)
    graph("Squeeze", graph("Where", decided, 0, first), [1], name=REASON)
    graph("And", CONCEPTS, decided, name=MARKED[CONCEPTS])
    graph("Where", decided, SELECTED, 0, name=MARKED[SELECTED])
    graph("And", TASKS, decided, name=MARKED[TASKS])
    if has_probabilities:
        graph("Where", decided, PROBABILITIES, np.float32(np.nan), name=MARKED[PROBABILITIES])
