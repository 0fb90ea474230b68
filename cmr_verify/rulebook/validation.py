"""What makes a rulebook valid, however it was built."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from cmr_verify.errors import RulebookError, did_you_mean

if TYPE_CHECKING:
    from cmr_verify.rulebook.model import Rulebook, Task

GROUP_KINDS = ("exactly_one", "at_most_one", "ordered")
_CONTROL = re.compile("[\x00-\x1f\x7f-\x9f\ud800-\udfff]")


def validate(rulebook: Rulebook) -> None:
    """Raise a `RulebookError` that names the place of the first fault."""
    _check_names([*rulebook.concepts, *(t.name for t in rulebook.tasks)], "concepts and tasks")
    if not rulebook.tasks:
        raise RulebookError("tasks: a rulebook needs at least one task")
    declared = frozenset(rulebook.concepts)
    _check_groups(rulebook, declared)
    if rulebook.selector and rulebook.selector.inputs != "embedding":
        _check_declared(rulebook.selector.inputs, declared, "selector")
        _check_unique(rulebook.selector.inputs, "selector", "concept")
    for task in rulebook.tasks:
        _check_rules(task, declared)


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
        _check_declared(group.concepts, declared, place)
        for concept in group.concepts:
            if concept in owners:
                raise RulebookError(
                    f'{place}: "{concept}" is already in group "{owners[concept]}"',
                    "a concept is listed once, in at most one group",
                )
            owners[concept] = group.name


def _check_rules(task: Task, declared: frozenset[str]) -> None:
    if not task.rules:
        raise RulebookError(
            f'task "{task.name}" has no rules',
            'a task that is always false has the one rule {"never": true}',
        )
    for rule in task.rules:
        place = f'task "{task.name}", rule {rule.id!r}'
        if type(rule.id) is not int or rule.id < 1:
            raise RulebookError(f"{place}: an id must be a positive integer")
        if type(rule.never) is not bool:
            raise RulebookError(f'{place}: "never" must be true or false')
        if rule.never and (rule.positive or rule.negative):
            raise RulebookError(f'{place}: a "never" rule has no literals')
        _check_declared(rule.positive + rule.negative, declared, place)
        if both := set(rule.positive).intersection(rule.negative):
            raise RulebookError(
                f'{place}: "{min(both)}" is both positive and negative',
                'a rule that cannot fire is written {"never": true}',
            )
    _check_unique([rule.id for rule in task.rules], f'task "{task.name}"', "rule id")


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
