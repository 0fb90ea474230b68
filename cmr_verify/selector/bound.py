"""What the engines for the real selector have in common."""

from collections.abc import Iterable, Mapping, Sequence
from collections.abc import Set as AbstractSet
from typing import NamedTuple

from cmr_verify.engines.base import Engine
from cmr_verify.logic.formula import Formula
from cmr_verify.logic.scope import Scope
from cmr_verify.rulebook.model import Decision, Rulebook
from cmr_verify.selector.network import Network


class View(NamedTuple):
    """The network's task that a task of the question stands for, and the concepts it is fed."""

    task: str
    inputs: Sequence[str]


class BoundEngine(Engine):
    """An engine whose selector is a network."""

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

    def scope(self, goals: Iterable[Formula]) -> Scope:
        scope = super().scope(goals)
        for task in scope.tasks:
            scope.direct.update(self.views[task].inputs)
        return scope

    def choices(self, task: str, decision: Decision) -> Sequence[int]:
        return self.choices_on(task, decision.concepts)

    def choices_on(self, task: str, true: AbstractSet[object]) -> list[int]:
        """The ids of the rules that the network may select where these concepts are true."""
        view = self.views[task]
        return self.network.choices(view.task, [concept in true for concept in view.inputs])
