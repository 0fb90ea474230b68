"""The assumptions of a proof as steps of a graph. A row that fails one gets no decision."""

import numpy as np

from cmr_model.exports.columns import ColumnSteps
from cmr_model.exports.graph import Graph
from cmr_model.exports.logic import CONCEPTS, SELECTED, TASKS
from cmr_model.exports.outputs import refuse
from cmr_model.model.proofs import Proof
from cmr_verify import Formula, Rulebook
from cmr_verify.toolkit import fold, read_threshold


def add_assumptions(
    graph: Graph, proof: Proof, rulebook: Rulebook, columns: ColumnSteps | None
) -> None:
    """`rulebook` has the concepts of `CONCEPTS`, and `columns` any raw numbers behind them."""
    numbers = columns.numbers if columns else {}

    def column(values: str, name: str, offset: int = 0) -> str:
        return graph("Gather", values, [rulebook.position[name] - offset], axis=1)

    def step(part: Formula, args: list[str]) -> str:
        """`[batch, 1]`: where the part is true."""
        first_task = len(rulebook.concepts)
        if part.op == "selected" or (part.op == "name" and part.label in rulebook.task_by_name):
            return decision(graph, part, rulebook)
        if part.op == "name" and part.label in rulebook.position:
            return column(CONCEPTS, part.label)
        if part.op == "name":  # a threshold between two cuts
            read = read_threshold(part.label)
            assert columns is not None and read is not None
            return columns.reached(numbers[read[0]], [read[1].as_float()])
        if not args:
            never = graph("Less", column(SELECTED, rulebook.tasks[0].name, first_task), 0)
            return graph("Not", never) if by_count(part, 0)[0] else never
        if part.op == "not":
            return graph("Not", args[0])
        if part.op == "implies":
            return graph("Or", graph("Not", args[0]), args[1])
        count = graph("ReduceSum", graph.cast(graph.joined(args), np.int64), [1])
        return graph("Gather", np.array(by_count(part, len(args))), count)

    done: dict[Formula, str] = {}
    for _, premises in proof.checks:
        for formula, reason in premises.conditions(numbers):
            refuse(graph, graph("Not", fold(formula, step, done)), reason)


def decision(graph: Graph, part: Formula, rulebook: Rulebook) -> str:
    """`[batch, 1]`: where a `part` is true that is a task of the `rulebook`, or a `selected`."""
    task = part.label[0] if part.op == "selected" else part.label
    column = [rulebook.position[task] - len(rulebook.concepts)]
    if part.op == "name":
        return graph("Gather", TASKS, column, axis=1)
    return graph("Equal", graph("Gather", SELECTED, column, axis=1), part.label[1])


def by_count(part: Formula, size: int) -> list[bool]:
    """The value of a symmetric connective, for each number of true ones among its arguments."""
    counts = np.arange(size + 1)
    match part.op:
        case "true" | "and":
            values = counts == size
        case "false" | "or":
            values = counts > 0
        case "xor" | "iff":
            values = counts % 2 == (part.op == "xor")
        case "at_most":
            values = counts <= part.label
        case "at_least":
            values = counts >= part.label
        case _:
            assert part.op == "exactly"
            values = counts == part.label
    return list(map(bool, values))
