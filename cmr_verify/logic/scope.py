"""The part of a rulebook that some formulas depend on.

A question needs no other task: whatever the concepts are, a task that is not mentioned can select
a rule and take its value. Likewise an untouched group can always be met.
"""

from collections.abc import Iterable
from collections.abc import Set as AbstractSet
from dataclasses import dataclass, field

from cmr_verify.logic.formula import Formula, parts
from cmr_verify.rulebook.model import Rulebook


@dataclass
class Scope:
    """What is mentioned, and the concepts whose values can matter to it."""

    concepts: set[str] = field(default_factory=set)
    tasks: set[str] = field(default_factory=set)  # Mentioned in any way.
    outputs: set[str] = field(default_factory=set)  # The tasks whose value is mentioned.
    selections: set[tuple[str, int]] = field(default_factory=set)


def scope_of(formulas: Iterable[Formula], rulebook: Rulebook, base: Scope | None = None) -> Scope:
    """The scope of the formulas together, and of any base."""
    scope = Scope(*map(set, vars(base).values())) if base else Scope()
    for part in parts(formulas):
        if part.op == "name":
            if task := rulebook.task_by_name.get(part.label):
                scope.tasks.add(task.name)
                scope.outputs.add(task.name)
                scope.concepts |= task.concepts
            else:
                scope.concepts.add(part.label)
        elif part.op == "selected":
            scope.tasks.add(part.label[0])
            scope.selections.add(part.label)
        elif part.op == "fires":
            scope.tasks.add(part.label[0])
            rule = rulebook.task_by_name[part.label[0]].rule_by_id[part.label[1]]
            scope.concepts.update(rule.positive, rule.negative)
    return scope


def completed(true: Iterable[str], decided: AbstractSet[str], rulebook: Rulebook) -> frozenset[str]:
    """The fewest true concepts that meet the groups and keep the values of the decided ones."""
    result = set(true)
    for group in rulebook.groups:
        if group.kind == "exactly_one" and result.isdisjoint(group.concepts):
            result.add(next(concept for concept in group.concepts if concept not in decided))
        elif group.kind == "ordered":
            reached = [i for i, concept in enumerate(group.concepts) if concept in result]
            result.update(group.concepts[: max(reached, default=0)])
    return frozenset(result)
