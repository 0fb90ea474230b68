"""Questions about a rulebook, and edits of one, that every kind of model with rules shares."""

from cmr_verify import Group, Rule, Rulebook


def can_fire(rule: Rule, rulebook: Rulebook) -> bool:
    """Whether the rule is true of some input that meets the groups."""
    true, false = rule.literal_sets
    groups = (group for group in rulebook.groups if not (true | false).isdisjoint(group.concepts))
    return not rule.never and true.isdisjoint(false) and all(_meets(g, true, false) for g in groups)


def _meets(group: Group, true: frozenset[str], false: frozenset[str]) -> bool:
    """Whether the fewest concepts that the group needs beside the `true` ones avoid the `false`."""
    members = group.concepts
    places = [at for at, name in enumerate(members) if name in true]
    if group.kind == "ordered":
        needed = set(members[: max(places, default=-1) + 1])
        return false.isdisjoint(needed) and group.admits(true | needed)
    if places:
        return len(places) == 1
    return group.kind == "at_most_one" or not false.issuperset(members)
