"""The choice that a model makes within its guards, for many inputs at once.

Rules are numbered through the whole rulebook: task by task, each task's rules in their order.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from cmr_verify.logic.tables import Inputs
from cmr_verify.rulebook.model import Rulebook

Mask = NDArray[np.bool_]


class Choices(NamedTuple):
    selected: NDArray[np.intp]  # [inputs, tasks]: the number of the selected rule.
    tasks: Mask  # [inputs, tasks]


def packed(values: Mask) -> int:
    """A column as a table."""
    return int.from_bytes(np.packbits(values, bitorder="little").tobytes(), "little")


def unpacked(table: int, count: int) -> Mask:
    """A table as a column."""
    data = np.frombuffer(table.to_bytes((count + 7) // 8, "little"), np.uint8)
    return np.unpackbits(data, count=count, bitorder="little").view(np.bool_)


def choose(rulebook: Rulebook, concepts: Mask, logits: NDArray[Any] | None = None) -> Choices:
    """Take the allowed rule with the highest logit, and the first on a tie or without logits.

    `concepts` is [inputs, concepts] and `logits` [inputs, rules]. NaN counts as the lowest logit.
    """
    count = len(concepts)
    rules = [(task.name, rule.id) for task in rulebook.tasks for rule in task.rules]
    number = {key: place for place, key in enumerate(rules)}
    tables = dict(zip(rulebook.concepts, map(packed, concepts.T), strict=True))
    inputs = Inputs(rulebook, tables, count)

    def best(allowed: Mapping[tuple[str, int], int]) -> NDArray[np.intp]:
        """-1 where nothing is allowed."""
        keys = sorted(allowed, key=number.__getitem__)
        found, highest = np.full(count, -1), np.full(count, -np.inf)
        for key in keys:
            better = unpacked(allowed[key], count)
            if logits is None:
                better = better & (found < 0)
            else:
                logit = np.fmax(logits[:, number[key]], -np.inf)
                better = better & ((found < 0) | (logit > highest))
                highest = np.where(better, logit, highest)
            found[better] = number[key]
        return found

    selected = np.empty((count, len(rulebook.tasks)), np.intp)
    values = np.empty(selected.shape, np.bool_)
    for unit in rulebook.units:
        won = best(inputs.allowed(unit))
        for task in unit:
            picks, true = won, 0
            if len(unit) > 1:
                idle = best({(task.name, r.id): inputs.ones for r in task.rules if r.never})
                first = number[task.name, task.rules[0].id]
                picks = np.where((first <= won) & (won < first + len(task.rules)), won, idle)
            for rule in task.rules:
                true |= inputs.fires(rule) & packed(picks == number[task.name, rule.id])
            column = rulebook.position[task.name] - len(rulebook.concepts)
            selected[:, column], values[:, column] = picks, unpacked(true, count)
            tables[task.name] = true
    return Choices(selected, values)
