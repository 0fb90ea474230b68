"""The tasks near a question, which often are enough to refute it.

Where guards name tasks, as in a class hierarchy, a question may depend on thousands. Goals that
have no model when only the nearest are defined, and the rest may take any value, have none at all.
"""

from collections.abc import Sequence

from cmr_verify.logic.examples import tasks_in
from cmr_verify.logic.formula import Formula
from cmr_verify.rulebook.model import Rulebook

MOST_NEARBY = 32


def layers(rulebook: Rulebook, goals: Sequence[Formula]) -> list[list[str]]:
    """The goals' tasks, then those that their guards name, and so on up to `MOST_NEARBY` in all.

    There are none if the goals depend on no more than that. Class sets are large, and left out.
    """
    if len(rulebook.guarded) <= MOST_NEARBY:
        return []
    found: list[list[str]] = []
    seen: set[str] = set()
    named = tasks_in(rulebook, *goals)
    while layer := {name for name in named - seen if name not in rulebook.class_of}:
        seen |= layer
        if len(seen) > MOST_NEARBY:
            return found
        found.append(rulebook.in_order(layer))
        used = (name for task in layer for name in rulebook.task_by_name[task].concepts)
        named = {name for name in used if name in rulebook.task_by_name}
    return []
