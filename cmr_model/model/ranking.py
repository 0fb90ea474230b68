"""A rulebook as a rule list: in each class set, and each task on its own, all priorities differ.

From the top come the musts, then the list proper, and last a set's default and other last resorts.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from cmr_model.model.rulebooks import is_guard, with_tasks
from cmr_verify import Rule, Rulebook, Task

Unit = Sequence[Task]
UNNUMBERED = (
    "unnumbered"  # in the metadata of a `never` rule that takes the last id, after training
)


class Entry(NamedTuple):
    """A rule, and whose it is."""

    task: str
    rule: Rule


class Ranking(NamedTuple):
    """The rules of a unit that can fire, each part from its highest priority down."""

    musts: list[Entry]
    listed: list[Entry]
    resorts: list[Entry]


def is_policy(rule: Rule) -> bool:
    """Whether a rule is a guard, by hand or from a specification."""
    return is_guard(rule) or "property" in rule.metadata


def ranking(unit: Unit) -> Ranking:
    """Of rules with one priority, the first in the rulebook comes first."""
    entries = [Entry(task.name, rule) for task in unit for rule in task.rules if not rule.never]
    entries.sort(key=lambda entry: -entry.rule.priority)
    upper = [entry for entry in entries if entry.rule.priority >= 0]
    cut = max((at + 1 for at, entry in enumerate(upper) if is_policy(entry.rule)), default=0)
    return Ranking(upper[:cut], upper[cut:], entries[len(upper) :])


def with_ranking(rulebook: Rulebook, unit: Unit, ranked: Ranking) -> Rulebook:
    """With these rules in this order, and a `never` rule for where none of them fires."""
    upper = [*ranked.musts, *ranked.listed]
    priorities = [*range(len(upper), 0, -1), *range(-1, -len(ranked.resorts) - 1, -1)]
    rules: dict[str, list[Rule]] = {task.name: [] for task in unit}
    for (name, rule), priority in zip([*upper, *ranked.resorts], priorities, strict=True):
        rules[name].append(replace(rule, priority=priority))
    for task in unit:
        spare = Rule(1 + max(rule.id for rule in (*task.rules, *rules[task.name])), never=True)
        nevers = [rule for rule in task.rules if rule.never] or [spare]
        rules[task.name] += [replace(rule, priority=0) for rule in nevers]
    return with_tasks(rulebook, *(_with_rules(task, rules[task.name]) for task in unit))


def as_list(rulebook: Rulebook) -> Rulebook:
    """With every choice that is left to a selector made: for the first rule that fires."""
    for unit in rulebook.units:
        priorities = [rule.priority for task in unit for rule in task.rules if not rule.never]
        says_no = all(any(rule.never for rule in task.rules) for task in unit)
        if 0 in priorities or len(set(priorities)) < len(priorities) or not says_no:
            rulebook = with_ranking(rulebook, unit, ranking(unit))
    return rulebook


def with_new_ids(rulebook: Rulebook, old: Rulebook, last: Mapping[str, int]) -> Rulebook:
    """The rules whose ids `old` lacks get ids after `last`, so that none is used twice."""
    tasks = []
    for task in rulebook.tasks:
        new = sorted(task.rule_by_id.keys() - old.task(task.name).rule_by_id.keys())
        ids = {given: last[task.name] + at for at, given in enumerate(new, 1)}
        rules = (replace(rule, id=ids.get(rule.id, rule.id)) for rule in task.rules)
        tasks.append(_with_rules(task, list(rules)))
    return with_tasks(rulebook, *tasks)


def _with_rules(task: Task, rules: list[Rule]) -> Task:
    last = max((rule.id for rule in rules if UNNUMBERED not in rule.metadata), default=0)
    moved = (replace(rule, id=last + 1) if UNNUMBERED in rule.metadata else rule for rule in rules)
    return replace(task, rules=tuple(moved))
