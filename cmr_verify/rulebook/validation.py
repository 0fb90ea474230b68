"""What makes a rulebook valid, however it was built."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from graphlib import CycleError, TopologicalSorter
from typing import TYPE_CHECKING

from cmr_verify.errors import RulebookError, did_you_mean

if TYPE_CHECKING:
    from cmr_verify.rulebook.model import Rule, Rulebook, Task, Unit

GROUP_KINDS = ("exactly_one", "at_most_one", "ordered")
_CONTROL = re.compile("[\x00-\x1f\x7f-\x9f\ud800-\udfff]")


def validate(rulebook: Rulebook) -> None:
    """Raise a `RulebookError` that names the place of the first fault."""
    _check_names([*rulebook.concepts, *(t.name for t in rulebook.tasks)], "concepts and tasks")
    if not rulebook.tasks:
        raise RulebookError("tasks: a rulebook needs at least one task")
    declared = frozenset(rulebook.concepts)
    _check_groups(rulebook, declared)
    _check_definitions(rulebook)
    if rulebook.selector and rulebook.selector.inputs != "embedding":
        _check_declared(rulebook.selector.inputs, declared, "selector")
        _check_unique(rulebook.selector.inputs, "selector", "concept")
    _check_classes(rulebook)
    names = declared.union(rulebook.task_by_name)
    for task in rulebook.tasks:
        _check_rules(task, declared, names)
    for name in rulebook.in_order(rulebook.guarded):
        _check_guards(rulebook.task_by_name[name], name in rulebook.class_of, names)
    if rulebook.guarded:
        ordered_units(rulebook)


def ordered_units(rulebook: Rulebook) -> tuple[Unit, ...]:
    """The units in an order in which they can be decided. Raises if there is none."""
    unit_of, tasks = rulebook.unit_of, rulebook.task_by_name
    order: TopologicalSorter[str] = TopologicalSorter({u[0].name: () for u in unit_of.values()})
    for task in rulebook.tasks:
        named = rulebook.in_order(tasks.keys() & task.concepts)
        order.add(unit_of[task.name][0].name, *(unit_of[name][0].name for name in named))
    try:
        return tuple(unit_of[name] for name in order.static_order())
    except CycleError as error:
        circle = (
            f'class set "{rulebook.class_of[n].name}"' if n in rulebook.class_of else f'"{n}"'
            for n in reversed(error.args[1])
        )
        raise RulebookError(
            f"tasks name each other in a circle: {' names '.join(circle)}",
            "a guard may name only tasks that are decided before its own task and class set",
        ) from None


def _check_groups(rulebook: Rulebook, declared: frozenset[str]) -> None:
    _check_names([group.name for group in rulebook.groups], "groups")
    owners: dict[str, str] = {}
    for group in rulebook.groups:
        place = f'group "{group.name}"'
        if group.kind not in GROUP_KINDS:
            raise RulebookError(
                f"{place}: unknown kind {group.kind!r}", f"the kinds are {', '.join(GROUP_KINDS)}"
            )
        if not group.concepts:
            raise RulebookError(f"{place}: a group needs at least one concept")
        if group.missing is not None and group.kind != "ordered":
            raise RulebookError(f'{place}: only an ordered group has a "missing"')
        _check_declared(group.members, declared, place)
        for concept in group.members:
            if concept in owners:
                raise RulebookError(
                    f'{place}: "{concept}" is already in group "{owners[concept]}"',
                    "a concept is listed once, in at most one group",
                )
            owners[concept] = group.name


def _check_definitions(rulebook: Rulebook) -> None:
    for name, definition in rulebook.definitions.items():
        place, number = f'the derived number "{name}"', rulebook.numbers.get(name)
        if number is None or number.missing:
            hint = f'it needs an ordered group of thresholds, such as "{name}>0", and no missing'
            raise RulebookError(f"{place} is no number of the rulebook", hint)
        for column in definition.columns:
            read = rulebook.numbers.get(column)
            if read is None or read.definition:
                hint = "a definition reads numbers that have cuts, and are not derived themselves"
                raise RulebookError(f'{place} cannot read "{column}"', hint)
            if read.missing and read.missing != rulebook.group_of[next(iter(read.cuts))].missing:
                hint = f'give the group "{column}" the key "missing", or train the model again'
                raise RulebookError(f'{place} reads "{column}", whose blank is not declared', hint)


def _check_classes(rulebook: Rulebook) -> None:
    _check_names([classes.name for classes in rulebook.classes], "classes")
    for classes in rulebook.classes:
        place = f'class set "{classes.name}"'
        if len(classes.tasks) < 2:
            raise RulebookError(f"{place}: a class set needs at least two tasks")
        for name in classes.tasks:
            if name not in rulebook.task_by_name:
                hint = did_you_mean(name, rulebook.task_by_name)
                raise RulebookError(f"{place}: undeclared task {name!r}", hint)
    _check_unique((task for each in rulebook.classes for task in each.tasks), "classes", "task")


def _check_rules(task: Task, concepts: frozenset[str], names: frozenset[str]) -> None:
    if not task.rules:
        raise RulebookError(
            f'task "{task.name}" has no rules',
            'a task that is always false has the one rule {"never": true}',
        )
    for rule in task.rules:
        place = f'task "{task.name}", rule {rule.id!r}'
        if type(rule.priority) is not int:
            raise RulebookError(f"{place}: a priority must be an integer")
        _check_body(rule, place, names if rule.priority > 0 else concepts, names)
    _check_unique([rule.id for rule in task.rules], f'task "{task.name}"', "rule id")


def _check_guards(task: Task, is_class: bool, names: frozenset[str]) -> None:
    place = f'task "{task.name}"'
    for veto in task.vetoes:
        _check_body(veto, f"{place}, veto {veto.id!r}", names, names)
        if veto.never or veto.priority:
            raise RulebookError(f'{place}, veto {veto.id}: a veto has no "never" and no priority')
    _check_unique([veto.id for veto in task.vetoes], place, "veto id")
    for rule in task.rules:
        if rule.never and rule.priority not in (0, -1):
            raise RulebookError(f'{place}, rule {rule.id}: a "never" rule has priority 0 or -1')
        if rule.priority < 0 and not (rule.never or is_class):
            raise RulebookError(
                f"{place}, rule {rule.id}: a priority below 0 needs a class set",
                'elsewhere only a "never" rule may have one, -1',
            )
    if (task.vetoes or is_class) and not any(rule.never for rule in task.rules):
        raise RulebookError(
            f'{place} has {"a class set" if is_class else "a veto"}, but no "never" rule',
            'add {"never": true, "priority": -1} to its rules',
        )
    if not is_class and all(rule.priority for rule in task.rules):
        raise RulebookError(
            f"{place} has no rule of priority 0, to select where no guard acts",
            'add {"never": true} to its rules',
        )


def _check_body(rule: Rule, place: str, usable: frozenset[str], names: frozenset[str]) -> None:
    if type(rule.id) is not int or rule.id < 1:
        raise RulebookError(f"{place}: an id must be a positive integer")
    if type(rule.never) is not bool:
        raise RulebookError(f'{place}: "never" must be true or false')
    literals = rule.positive + rule.negative
    if rule.never and literals:
        raise RulebookError(f'{place}: a "never" rule has no literals')
    if not usable.issuperset(literals) and names.issuperset(literals):
        raise RulebookError(
            f"{place}: undeclared concept {min(set(literals) - usable)!r}",
            "that is a task: only a veto, or a rule of priority above 0, may name one",
        )
    _check_declared(literals, usable, place)
    if both := set(rule.positive).intersection(rule.negative):
        raise RulebookError(
            f'{place}: "{min(both)}" is both positive and negative',
            'a rule that cannot fire is written {"never": true}',
        )


def _check_names(names: Sequence[str], place: str) -> None:
    for name in names:
        if not name or _CONTROL.search(name):
            raise RulebookError(f"{place}: the name {name!r} is empty or has a control character")
    _check_unique(names, place, "name")


def _check_unique(items: Iterable[object], place: str, what: str) -> None:
    for item, count in Counter(items).items():
        if count > 1:
            raise RulebookError(f"{place}: the {what} {item!r} is used {count} times")


def _check_declared(concepts: Sequence[str], declared: frozenset[str], place: str) -> None:
    if not declared.issuperset(concepts):
        stray = next(concept for concept in concepts if concept not in declared)
        raise RulebookError(
            f"{place}: undeclared concept {stray!r}",
            did_you_mean(stray, sorted(declared)) or 'list it under "concepts"',
        )
