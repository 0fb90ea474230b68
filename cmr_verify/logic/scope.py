"""The part of a rulebook that some formulas depend on.

A question needs the tasks that it mentions, their class sets and the tasks that their guards name.
It needs no other: whatever those are, another task has a rule that it may select, and takes its
value. Likewise an untouched group can always be met.
"""

from __future__ import annotations

from collections.abc import Iterable
from collections.abc import Set as AbstractSet
from functools import cached_property

from cmr_verify.logic.formula import Formula, parts
from cmr_verify.rulebook.model import Rulebook


class Scope:
    """What some formulas mention, together with what any base does."""

    def __init__(
        self, formulas: Iterable[Formula], rulebook: Rulebook, base: Scope | None = None
    ) -> None:
        self.direct: set[str] = set()  # The concepts that are named, or used by a `fires`.
        self.tasks: set[str] = set()  # Mentioned in any way.
        self.outputs: set[str] = set()  # The tasks whose value is mentioned, or matters to guards.
        self.selections: set[tuple[str, int]] = set()
        self._by_name = tasks = rulebook.task_by_name
        for part in parts(formulas):
            if part.op == "name":
                (self.outputs if part.label in tasks else self.direct).add(part.label)
            elif part.op == "selected":
                self.tasks.add(part.label[0])
                self.selections.add(part.label)
            elif part.op == "fires":
                self.tasks.add(part.label[0])
                rule = tasks[part.label[0]].rule_by_id[part.label[1]]
                self.direct.update(rule.positive, rule.negative)
        self.tasks |= self.outputs
        if guarded := rulebook.guarded & self.tasks:
            self.outputs |= rulebook.needed(guarded)
            self.tasks |= self.outputs
            self.direct -= self.tasks
        if base:
            self.direct |= base.direct
            self.tasks |= base.tasks
            self.outputs |= base.outputs
            self.selections |= base.selections

    @cached_property
    def concepts(self) -> set[str]:
        """The concepts whose values can matter."""
        names = self.direct.union(*(self._by_name[task].concepts for task in self.outputs))
        names.difference_update(self.tasks)
        return names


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
