"""What the engines for the real selector have in common."""

from collections.abc import Iterable, Mapping, Sequence
from collections.abc import Set as AbstractSet
from typing import NamedTuple

import numpy as np

from cmr_verify.engines.base import Engine
from cmr_verify.logic.formula import Formula
from cmr_verify.logic.scope import Scope
from cmr_verify.rulebook.guards import allowed
from cmr_verify.rulebook.model import Decision, Rulebook
from cmr_verify.selector.network import Floats, Network

Key = tuple[str, int]  # A rule, by its task and its id.


class View(NamedTuple):
    """The network's task that a task of the question stands for, and the concepts it is fed."""

    task: str
    inputs: Sequence[str]


class BoundEngine(Engine):
    """An engine whose selector is a network: of the rules that guards allow, the best one wins."""

    selector_is_real = True

    def __init__(
        self,
        rulebook: Rulebook,
        assumptions: Sequence[Formula],
        network: Network,
        views: Mapping[str, View],
    ) -> None:
        super().__init__(rulebook, assumptions)
        self.network = network
        self.views = views
        self._latest: tuple[object, list[Key]] = None, []  # Each class of a set asks the same.

    def scope(self, goals: Iterable[Formula]) -> Scope:
        scope = super().scope(goals)
        for task in scope.tasks:
            scope.direct.update(self.views[task].inputs)
        return scope

    def choices(self, task: str, decision: Decision) -> Sequence[int]:
        unit, true = self.rulebook.unit_of[task], decision.true
        if self._latest[0] != (unit[0].name, true):
            self._latest = (unit[0].name, true), self.winners(self.contenders(task, true), true)
        winners = self._latest[1]
        if len(unit) > 1 and {owner for owner, _ in winners} != {task}:
            winners = winners + self.winners(self.idle(task), true)
        return [rule_id for owner, rule_id in winners if owner == task]

    def contenders(self, task: str, true: AbstractSet[str]) -> list[Key]:
        """The rules that compete for a task, or for its class set, where these names are true."""
        return [(owner.name, rule.id) for owner, rule in allowed(self.rulebook.unit_of[task], true)]

    def idle(self, task: str) -> list[Key]:
        """The rules that compete for a class that is not chosen."""
        return [(task, rule.id) for rule in self.rulebook.task(task).rules if rule.never]

    def winners(self, rules: Sequence[Key], true: AbstractSet[str]) -> list[Key]:
        """Those of some competing rules that the network may select on one input."""
        if len(rules) <= 1:
            return list(rules)
        may_win = self.network.may_win(self.rows(rules), self.point(rules[0][0], true)[None])[0]
        return [rule for rule, may in zip(rules, may_win, strict=True) if may]

    def rows(self, rules: Iterable[Key]) -> list[int]:
        """Where the network has these rules' logits."""
        return [self.network.rows[self.views[task].task][rule_id] for task, rule_id in rules]

    def point(self, task: str, true: AbstractSet[str]) -> Floats:
        """What the network is fed for a task."""
        return np.array([concept in true for concept in self.views[task].inputs], dtype=np.float64)
