"""Questions about a rulebook, and edits of one, that every kind of model with rules shares."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import reduce
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cmr_verify import ClassSet, Group, InputError, Rule, Rulebook, Task
from cmr_verify.toolkit import some_of

BANNED = "it is hidden or forbidden: by --hide, --forbid, or a property that was enforced"
GUARD = "guard"  # in the metadata of a rule that is one: must, default or last resort


def is_guard(rule: Rule) -> bool:
    """Whether a rule states a policy, and was not learned."""
    return GUARD in rule.metadata


# Edits


def with_tasks(rulebook: Rulebook, *tasks: Task) -> Rulebook:
    """With these in place of the tasks of their names."""
    new = {task.name: task for task in tasks}
    return replace(rulebook, tasks=tuple(new.get(task.name, task) for task in rulebook.tasks))


def with_veto(rulebook: Rulebook, name: str, veto: Rule) -> Rulebook:
    """The task is false wherever this is true. It gets the next id among the task's vetoes."""
    task = _able_to_say_no(rulebook.task(name))
    vetoes = (*task.vetoes, replace(veto, id=_next_id(task.vetoes)))
    return with_last_resorts(with_tasks(rulebook, replace(task, vetoes=vetoes)))


def with_must(rulebook: Rulebook, name: str, rule: Rule) -> Rulebook:
    """The task is true wherever this is and no veto is. By default it outranks all other rules."""
    task = rulebook.task(name)
    highest = max(0, *(r.priority for each in rulebook.unit_of[task.name] for r in each.rules))
    return with_tasks(rulebook, _with(task, rule, rule.priority or highest + 1, "must"))


def with_classes(
    rulebook: Rulebook, name: str, tasks: Sequence[str], default: str | None
) -> Rulebook:
    """At most one of these tasks is true; with a `default`, exactly one unless all are vetoed."""
    members = {task.name: _able_to_say_no(task) for task in map(rulebook.task, tasks)}
    if default is not None:
        if (default := rulebook.task(default).name) not in members:
            raise InputError(f'the default "{default}" is not among the classes')
        lowest = _lowest(list(members.values()))
        members[default] = _with(members[default], Rule(1), lowest - 1, "default")
    changed = tuple(members.get(task.name, task) for task in rulebook.tasks)
    classes = (*rulebook.classes, ClassSet(name, tuple(members)))
    return with_last_resorts(replace(rulebook, tasks=changed, classes=classes))


def with_last_resorts(rulebook: Rulebook) -> Rulebook:
    """Where a veto can rule a set's default out, every other class can step in."""
    changed = []
    for unit in rulebook.units:
        ready = [task for task in unit if any(map(_is_resort, task.rules))]
        if ready and all(task.vetoes for task in ready):
            others = (task for task in unit if task not in ready)
            changed += [_with(task, Rule(1), _lowest(unit) - 1, "last resort") for task in others]
    return with_tasks(rulebook, *changed) if changed else rulebook


def _is_resort(rule: Rule) -> bool:
    return rule.priority < 0 and not (rule.never or rule.positive or rule.negative)


def _lowest(tasks: Sequence[Task]) -> int:
    return min([0, *(rule.priority for task in tasks for rule in task.rules if not rule.never)])


def _with(task: Task, rule: Rule, priority: int, role: str) -> Task:
    metadata = {**rule.metadata, GUARD: role}
    added = replace(rule, id=_next_id(task.rules), priority=priority, metadata=metadata)
    return replace(task, rules=(*task.rules, added))


def _able_to_say_no(task: Task) -> Task:
    """At priority 0, the selector could take the new `never` rule anywhere."""
    if any(rule.never for rule in task.rules):
        return task
    return replace(task, rules=(*task.rules, Rule(_next_id(task.rules), never=True, priority=-1)))


def _next_id(rules: Sequence[Rule]) -> int:
    return 1 + max((rule.id for rule in rules), default=0)


# Comparisons


def body(rule: Rule | None) -> object:
    """What decides, of a rule or a veto."""
    return rule and (rule.literal_sets, rule.never, rule.priority)


def logic(rulebook: Rulebook) -> object:
    """Equal for two rulebooks that differ only in metadata and in the order of rules."""
    classes = {frozenset(each.tasks) for each in rulebook.classes}
    return rulebook.concepts, rulebook.groups, rulebook.selector, classes, _bodies(rulebook)


def changes(old: Rulebook, new: Rulebook) -> list[tuple[str, int]]:
    """The task and id of each rule or veto that is new or edited, then of each that is gone."""
    before, after = _bodies(old), _bodies(new)
    keys = [key for key in after if after[key] != before.get(key)]
    return [key[:2] for key in (*keys, *(key for key in before if key not in after))]


def _bodies(rulebook: Rulebook) -> dict[tuple[str, int, bool], object]:
    return {
        (task.name, rule.id, is_veto): body(rule)
        for task in rulebook.tasks
        for is_veto, rules in ((False, task.rules), (True, task.vetoes))
        for rule in rules
    }


def require_same_terms(rulebook: Rulebook, present: Rulebook) -> None:
    """A rulebook may claim less than the model enforces, but a proof of more would not carry."""
    hint = "edit or repair a copy of this run's rulebook.json"
    if strangers := sorted(rulebook.task_by_name.keys() ^ present.task_by_name.keys()):
        raise InputError(f"the rulebook and the model differ in tasks: {some_of(strangers)}", hint)
    if unknown := sorted(set(rulebook.concepts) - set(present.concepts)):
        raise InputError(f"the model has no concepts {some_of(unknown)}", hint)
    enforced = {*present.groups, *(replace(group, missing=None) for group in present.groups)}
    if extra := [group.name for group in rulebook.groups if group not in enforced]:
        raise InputError(f"the model does not enforce the groups {some_of(extra)}", hint)
    if rulebook.selector not in (None, present.selector):
        hint = "what the selector reads is fixed in training: see --selector and --hide"
        raise InputError("the rulebook's selector.inputs are not those of the model", hint)


# Questions


def contradicted(
    rulebook: Rulebook,
    concepts: Any,
    labels: Any,
    is_policy: Callable[[Rule], bool] = lambda rule: True,
) -> NDArray[np.bool_]:
    """The rows whose labels a veto rules out, or a rule of priority above 0 that `is_policy`.

    Guards are read on the labels, and one that needs a missing label does not act.
    """
    labels = np.asarray(labels)
    columns = dict(zip(rulebook.position, [*np.asarray(concepts).T, *labels.T], strict=True))

    def true(rule: Rule) -> NDArray[np.bool_]:
        literals = [columns[name] == 1 for name in rule.positive]
        literals += [columns[name] == 0 for name in rule.negative]
        return reduce(np.logical_and, literals, np.ones(len(labels), np.bool_))

    found = np.zeros(len(labels), np.bool_)
    for unit in (unit for unit in rulebook.units if unit[0].name in rulebook.guarded):
        musts = [[r for r in task.rules if r.priority > 0 and is_policy(r)] for task in unit]
        levels = sorted({rule.priority for rules in musts for rule in rules})
        given = np.array([columns[task.name] for task in unit])
        vetoed, forced = np.zeros(given.shape, np.bool_), np.zeros(given.shape, np.int32)
        for at, task in enumerate(unit):
            for veto in task.vetoes:
                vetoed[at] |= true(veto)
            for rule in sorted(musts[at], key=lambda rule: rule.priority):
                forced[at, true(rule) & ~vetoed[at]] = 1 + levels.index(rule.priority)
        highest = forced == forced.max(0)
        found |= ((given == 1) & (vetoed | ~highest)).any(0)
        found |= forced.any(0) & ((given == 0) | ~highest).all(0)
    return found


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
