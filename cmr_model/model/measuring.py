"""Counts the rows that each rule and each veto decides."""

from typing import Any

import numpy as np

from cmr_model.core.arrays import Bools
from cmr_verify import Rulebook
from cmr_verify.toolkit import Measured, Tally


def measure(
    rulebook: Rulebook, concepts: Bools, tasks: Bools, selected: Any, labels: Any, on: str
) -> Measured:
    """The tallies that give a listing its shares and precisions.

    Args:
        rulebook: The rules that decided. The arrays have their columns in its order.
        concepts: `[rows, concepts]`, as `Predictions` has them.
        tasks: `[rows, tasks]`, the decisions.
        selected: `[rows, tasks]`, the ids of the selected rules.
        labels: `[rows, tasks]`, with NaN where there is no label.
        on: Which rows these are, such as "training rows".
    """
    true, labels = np.hstack([concepts, tasks]).astype(bool), np.asarray(labels)
    position, tallies = rulebook.position, dict[Any, Tally]()

    def tally(rows: Bools, at: int, wanted: int) -> Tally:
        own = labels[rows, at]
        return Tally(len(own), int((~np.isnan(own)).sum()), int((own == wanted).sum()))

    for unit in rulebook.units:
        places = [position[task.name] - len(rulebook.concepts) for task in unit]
        for task, at in zip(unit, places, strict=True):
            free = np.ones(len(true), bool)
            for veto in task.vetoes:
                fires = true[:, [position[name] for name in veto.positive]].all(1)
                fires &= ~true[:, [position[name] for name in veto.negative]].any(1)
                tallies[task.name, "veto", veto.id] = tally(free & fires, at, 0)
                free &= ~fires
            for rule in (rule for rule in task.rules if not rule.never):
                decided = tasks[:, at] & (selected[:, at] == rule.id)
                tallies[task.name, "rule", rule.id] = tally(decided, at, 1)
        left = ~tasks[:, places].any(1)
        none = Tally(int(left.sum()), 0, 0) if unit[1:] else tally(left & free, places[0], 0)
        tallies[unit[0].name, "none", 0] = none
    return Measured(on, len(true), tallies)
