"""Plain functions on rulebooks: adding guards, ranking rules, and comparing two rulebooks.

In a *rule list*, all priorities in a unit (a class set, or a task on its own) differ. From the top
come the musts, then the list proper, and last a class set's default and other last resorts.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from cmr_model.core import flags
from cmr_verify import ClassSet, Group, InputError, Rule, Rulebook, Task
from cmr_verify.toolkit import some_of

Unit = Sequence[Task]

GUARD = "guard"  # in the metadata of a rule that is one: must, default or last resort
UNNUMBERED = "unnumbered"  # in that of the `never` rule which stands in until a task has rules


def is_marked_as_guard(rule: Rule) -> bool:
    """Whether the metadata say that the rule states a policy, and was not learned."""
    return GUARD in rule.metadata or "property" in rule.metadata


def with_tasks(rulebook: Rulebook, *tasks: Task) -> Rulebook:
    """The rulebook with these in place of the tasks of their names."""
    new = {task.name: task for task in tasks}
    return replace(rulebook, tasks=tuple(new.get(task.name, task) for task in rulebook.tasks))


# Guards


def with_veto(rulebook: Rulebook, name: str, veto: Rule) -> Rulebook:
    """The task is false wherever the veto is true. It gets the next id among the task's vetoes."""
    task = _able_to_say_no(rulebook.task(name))
    vetoes = (*task.vetoes, replace(veto, id=_next_id(task.vetoes)))
    return with_last_resorts(with_tasks(rulebook, replace(task, vetoes=vetoes)))


def with_must(rulebook: Rulebook, name: str, rule: Rule) -> Rulebook:
    """The task is true wherever this is and no veto is. By default it outranks all other rules."""
    task = rulebook.task(name)
    highest = max(0, *(r.priority for each in rulebook.unit_of[task.name] for r in each.rules))
    return with_tasks(rulebook, _with_guard(task, rule, rule.priority or highest + 1, "must"))


def with_classes(
    rulebook: Rulebook, name: str, tasks: Sequence[str], default: str | None
) -> Rulebook:
    """At most one of these tasks is true; with a `default`, exactly one unless all are vetoed."""
    members = {task.name: _able_to_say_no(task) for task in map(rulebook.task, tasks)}
    if default is not None:
        default = rulebook.task(default).name
        if default not in members:
            raise InputError(f'the default "{default}" is not among the classes')
        lowest = _lowest(list(members.values()))
        members[default] = _with_guard(members[default], Rule(1), lowest - 1, "default")
    changed = tuple(members.get(task.name, task) for task in rulebook.tasks)
    classes = (*rulebook.classes, ClassSet(name, tuple(members)))
    return with_last_resorts(replace(rulebook, tasks=changed, classes=classes))


def with_last_resorts(rulebook: Rulebook) -> Rulebook:
    """Where a veto can rule a set's default out, every other class can step in."""
    changed = []
    for unit in rulebook.units:
        ready = {task.name: task for task in unit if any(map(_is_resort, task.rules))}
        if ready and all(task.vetoes for task in ready.values()):
            priority = _lowest(unit) - 1
            others = (task for task in unit if task.name not in ready)
            changed += [_with_guard(task, Rule(1), priority, "last resort") for task in others]
    return with_tasks(rulebook, *changed) if changed else rulebook


def _is_resort(rule: Rule) -> bool:
    return rule.priority < 0 and not (rule.never or rule.positive or rule.negative)


def _lowest(tasks: Unit) -> int:
    return min([0, *(rule.priority for task in tasks for rule in task.rules if not rule.never)])


def _with_guard(task: Task, rule: Rule, priority: int, kind: str) -> Task:
    metadata = {**rule.metadata, GUARD: kind}
    added = replace(rule, id=_next_id(task.rules), priority=priority, metadata=metadata)
    return replace(task, rules=(*task.rules, added))


def _able_to_say_no(task: Task) -> Task:
    """A new `never` rule ranks below 0, or else the selector could take it anywhere."""
    if any(rule.never for rule in task.rules):
        return task
    return replace(task, rules=(*task.rules, Rule(_next_id(task.rules), never=True, priority=-1)))


def _next_id(rules: Sequence[Rule]) -> int:
    return 1 + max((rule.id for rule in rules), default=0)


# Rule lists


class Entry(NamedTuple):
    """A rule, and the task that it belongs to."""

    task: str
    rule: Rule


class Ranking(NamedTuple):
    """The rules of a unit that can fire, each part from its highest priority down."""

    musts: list[Entry]
    listed: list[Entry]
    resorts: list[Entry]


def ranking(unit: Unit) -> Ranking:
    """The order in which a unit's rules apply. Of equal priorities, the first rule comes first."""
    entries = [Entry(task.name, rule) for task in unit for rule in task.rules if not rule.never]
    entries.sort(key=lambda entry: -entry.rule.priority)
    upper = [entry for entry in entries if entry.rule.priority >= 0]
    guards = [at for at, entry in enumerate(upper, 1) if is_marked_as_guard(entry.rule)]
    musts = max(guards, default=0)
    return Ranking(upper[:musts], upper[musts:], entries[len(upper) :])


def with_ranking(rulebook: Rulebook, unit: Unit, ranked: Ranking) -> Rulebook:
    """With the unit's rules in this order, and a `never` rule for where none of them fires."""
    upper = [*ranked.musts, *ranked.listed]
    priorities = [*range(len(upper), 0, -1), *range(-1, -len(ranked.resorts) - 1, -1)]
    rules: dict[str, list[Rule]] = {task.name: [] for task in unit}
    for (name, rule), priority in zip([*upper, *ranked.resorts], priorities, strict=True):
        rules[name].append(replace(rule, priority=priority))
    for task in unit:
        spare = Rule(_next_id([*task.rules, *rules[task.name]]), never=True)
        nevers = [rule for rule in task.rules if rule.never] or [spare]
        rules[task.name] += [replace(rule, priority=0) for rule in nevers]
    return with_tasks(rulebook, *(with_rules(task, rules[task.name]) for task in unit))


def as_list(rulebook: Rulebook) -> Rulebook:
    """With every choice that is left to a selector made: for the first rule that fires."""
    for unit in rulebook.units:
        priorities = [rule.priority for task in unit for rule in task.rules if not rule.never]
        says_no = all(any(rule.never for rule in task.rules) for task in unit)
        if 0 in priorities or len(set(priorities)) < len(priorities) or not says_no:
            rulebook = with_ranking(rulebook, unit, ranking(unit))
    return rulebook


def with_rules(task: Task, rules: Sequence[Rule]) -> Task:
    """The task with these rules, of which an unnumbered one takes the id after the others."""
    last = max((rule.id for rule in rules if UNNUMBERED not in rule.metadata), default=0)
    moved = (replace(rule, id=last + 1) if UNNUMBERED in rule.metadata else rule for rule in rules)
    return replace(task, rules=tuple(moved))


class Monotone(NamedTuple):
    """A task that more of some concepts never takes away or, if not `rises`, never gives.

    With `peers`, which are other classes of its set, that goes for any of them being true.
    """

    task: str
    concepts: list[str]
    rises: bool
    statement: str
    peers: Sequence[str] = ()

    @property
    def tasks(self) -> list[str]:
        """The task and its peers."""
        return [self.task, *self.peers]


# Comparisons


def body(rule: Rule) -> object:
    """All of a rule or a veto that bears on decisions."""
    return rule.literal_sets, rule.never, rule.priority


def logic(rulebook: Rulebook) -> object:
    """Equal for two rulebooks that differ only in metadata and in the order of rules."""
    classes = {frozenset(each.tasks) for each in rulebook.classes}
    return rulebook.concepts, rulebook.groups, rulebook.selector, classes, _bodies(rulebook)


def changes(old: Rulebook, new: Rulebook) -> list[tuple[str, int]]:
    """The task and id of each rule or veto that is new or edited, then of each that is gone."""
    before, after = _bodies(old), _bodies(new)
    edited = [key for key in after if after[key] != before.get(key)]
    gone = [key for key in before if key not in after]
    return [(task, number) for task, number, _ in edited + gone]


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
        hint = (
            f"what the selector reads is fixed in training: see {flags.selector} and {flags.hide}"
        )
        raise InputError("the rulebook's selector.inputs are not those of the model", hint)


# Single rules


def can_fire(rule: Rule, rulebook: Rulebook) -> bool:
    """Whether the rule is true of some input that meets the groups."""
    true, false = rule.literal_sets
    return not rule.never and true.isdisjoint(false) and not broken_groups(rule, rulebook)


def broken_groups(rule: Rule, rulebook: Rulebook) -> list[Group]:
    """The groups that have no value on which the rule's literals are all true."""
    names = rule.positive + rule.negative
    groups = {each.name: each for each in map(rulebook.group_of.get, names) if each}
    return [group for group in groups.values() if not _meets(group, *rule.literal_sets)]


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


def tree_rules(tree: Any, concepts: Sequence[str], positive: Any = 1) -> Iterator[Rule]:
    """The paths to the leaves that predict `positive`, in a fitted scikit-learn tree."""
    if not hasattr(tree, "tree_") or not hasattr(tree, "classes_") or tree.n_outputs_ != 1:
        raise InputError("expected a fitted scikit-learn DecisionTreeClassifier with one output")
    features = list(getattr(tree, "feature_names_in_", concepts))
    if len(features) != tree.n_features_in_:
        raise InputError(f"the tree has {tree.n_features_in_} features, not one for each concept")
    if positive not in list(tree.classes_):
        raise InputError(f"the tree has no class {positive!r}, only {some_of(tree.classes_)}")
    nodes = tree.tree_
    paths: list[tuple[int, tuple[str, ...], tuple[str, ...]]] = [(0, (), ())]
    while paths:
        node, true, false = paths.pop()
        if nodes.children_left[node] < 0:
            if tree.classes_[nodes.value[node, 0].argmax()] == positive:
                yield Rule(1, true, false)
            continue
        name = features[nodes.feature[node]]
        if not 0 <= nodes.threshold[node] < 1:
            raise InputError(f'the tree does not treat "{name}" as 0 or 1')
        paths.append((nodes.children_left[node], true, (*false, name)))
        paths.append((nodes.children_right[node], (*true, name), false))
