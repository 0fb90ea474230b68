"""The theory of a rulebook: its groups, and the xor-selector encoding of each task.

A task that has guards needs `guards.guard_constraint` as well.
"""

from collections.abc import Callable, Iterable, Iterator
from itertools import pairwise, repeat

from cmr_verify.logic.formula import (
    FALSE,
    Formula,
    atom,
    conjunction,
    disjunction,
    fires,
    literal,
    node,
    parts,
    selected,
    substitute,
)
from cmr_verify.rulebook.model import Group, Rule, Rulebook, Task


def rule_body(rule: Rule) -> Formula:
    """The conjunction of a rule's literals."""
    if rule.never:
        return FALSE
    positive = map(literal, rule.positive, repeat(True))
    return conjunction((*positive, *map(literal, rule.negative, repeat(False))))


def group_constraint(group: Group) -> Formula:
    """What a group says of its concepts."""
    members = tuple(map(atom, group.concepts))
    if group.kind == "ordered":
        chain = (~atom(group.missing), *members) if group.missing else members
        return conjunction(later.implies(earlier) for earlier, later in pairwise(chain))
    return node("exactly" if group.kind == "exactly_one" else "at_most", members, 1)


def task_definition(task: Task, body: Callable[[Rule], Formula] = rule_body) -> Formula:
    """Exactly one rule is selected, and the task is that rule's value (equation 5)."""
    picks = tuple(selected(task.name, rule.id) for rule in task.rules)
    cases = (conjunction((pick, body(rule))) for pick, rule in zip(picks, task.rules, strict=True))
    return conjunction((node("exactly", picks, 1), atom(task.name).iff(disjunction(cases))))


def selection(task: Task) -> Formula:
    """A task's definition in terms of `fires`, which it leaves open."""
    return task_definition(task, lambda rule: fires(task.name, rule.id))


def fires_definition(task: str, rule: Rule) -> Formula:
    """What `fires` means for one rule."""
    return fires(task, rule.id).iff(rule_body(rule))


def whole_task(task: Task) -> Iterator[Formula]:
    """A task's definition in terms of `fires`, and the definition of each `fires`."""
    yield selection(task)
    yield from (fires_definition(task.name, rule) for rule in task.rules)


def without_fires(formula: Formula, rulebook: Rulebook) -> Formula:
    """The formula with each rule's body in place of its `fires`."""
    bodies = {
        part: rule_body(rulebook.task(part.label[0]).rule_by_id[part.label[1]])
        for part in parts([formula])
        if part.op == "fires"
    }
    return substitute(formula, bodies) if bodies else formula


def groups_of(concepts: Iterable[str], rulebook: Rulebook) -> list[Group]:
    """The groups that hold any of the concepts, in rulebook order."""
    names = {group.name for group in map(rulebook.group_of.get, concepts) if group}
    return [group for group in rulebook.groups if group.name in names]
