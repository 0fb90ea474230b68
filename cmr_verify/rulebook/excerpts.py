"""A small rulebook cut out of a large one, so that work on a few tasks costs no more than they do.

Stored certificates are proofs about excerpts, so what `excerpt` gives is frozen.
"""

from collections.abc import Iterable
from dataclasses import replace

from cmr_verify.rulebook.model import Rulebook


def excerpt(rulebook: Rulebook, tasks: Iterable[str], names: Iterable[str]) -> Rulebook:
    """Some tasks with their class sets, and the names that they use or that are listed.

    Any other task among those names becomes a free concept, and an ordered group keeps only the
    thresholds among them. So whatever the rulebook can decide, the excerpt can too, and what holds
    of the excerpt holds of the rulebook.
    """
    kept = {task.name for name in tasks for task in rulebook.unit_of[name]}
    used = set(names).union(*(rulebook.task_by_name[name].concepts for name in kept))
    touched = (rulebook.group_of.get(name) for name in rulebook.in_order(used))
    groups = []
    for group in {group.name: group for group in touched if group}.values():
        if group.kind == "ordered":
            thresholds = tuple(filter(used.__contains__, group.concepts))
            groups.append(replace(group, concepts=thresholds or group.concepts[:1]))
        else:
            groups.append(group)
    used.update(*(group.members for group in groups))
    ordered = rulebook.in_order(kept)
    classes = {each.name: each for each in map(rulebook.class_of.get, ordered) if each}
    return Rulebook(
        tuple(rulebook.in_order(used - kept)),
        tuple(rulebook.task_by_name[name] for name in ordered),
        tuple(groups),
        classes=tuple(classes.values()),
    )
