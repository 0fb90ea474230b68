"""The engine of `--selector exact`."""

from collections.abc import Mapping, Sequence
from itertools import chain
from typing import TYPE_CHECKING

from cmr_verify.deadline import Deadline
from cmr_verify.engines import make_engine, with_arithmetic
from cmr_verify.engines.agreement import Agreement
from cmr_verify.engines.base import Answer, Engine, Search, Unknown, Unsat
from cmr_verify.engines.batching import first_in_batches
from cmr_verify.logic.family import Family
from cmr_verify.logic.formula import Formula
from cmr_verify.logic.pairs import Copy
from cmr_verify.rulebook.model import Rulebook
from cmr_verify.selector.bound import BoundEngine, View
from cmr_verify.selector.enumeration import Enumeration
from cmr_verify.selector.network import Network
from cmr_verify.selector.refinement import Refinement

if TYPE_CHECKING:
    from cmr_verify.selector import RealSelector


def exact_engine(
    name: str,
    rulebook: Rulebook,
    assumptions: Sequence[Formula],
    selector: "RealSelector",
    copies: Mapping[str, Copy],
) -> Engine:
    """The engine for a network or for trees, on top of the engine of that name."""
    engine: Engine
    if isinstance(selector, Network):
        engine, inputs = ExactEngine(name, rulebook, assumptions, selector, copies), selector.inputs
    else:
        from cmr_verify.trees.engine import TreeEngine

        engine = TreeEngine(name, rulebook, assumptions, selector, copies)
        inputs = selector.ensemble.inputs
    seconds = (copy.renamed.get(each, each) for copy in copies.values() for each in inputs)
    return with_arithmetic(engine, chain(inputs, seconds))


class _OneByOne(Engine):
    """Asks another engine about each member of a family by itself."""

    def __init__(self, engine: Engine) -> None:
        super().__init__(engine.rulebook)
        self._engine = engine

    def _solve(self, goals: Sequence[Formula], deadline: Deadline) -> Answer:
        return self._engine.solve(goals, deadline)


class _InBatches(_OneByOne):
    def first(self, family: Family, deadline: Deadline) -> Search:
        return first_in_batches(self, family, deadline)


class ExactEngine(BoundEngine):
    """What is impossible for a free selector is impossible for this one, and quicker to show so.

    The rest is enumerated where it can be, and refined where not. The naive engine only enumerates,
    and `all` does both and compares. As with the free selector, only the sat engine takes instances
    in batches.
    """

    def __init__(
        self,
        name: str,
        rulebook: Rulebook,
        assumptions: Sequence[Formula],
        network: Network,
        copies: Mapping[str, Copy],
    ) -> None:
        views = {task: View(task, network.inputs) for task in rulebook.task_by_name}
        for task, (original, renamed) in copies.items():
            views[task] = View(original, [renamed.get(c, c) for c in network.inputs])
        super().__init__(rulebook, assumptions, network, views)
        self._free = make_engine(name, rulebook, assumptions)
        methods: dict[str, Engine] = {
            "enumeration": Enumeration(rulebook, assumptions, network, views)
        }
        if name != "naive":
            methods["refinement"] = Refinement(rulebook, assumptions, network, views)
        self._methods = [Agreement(methods)] if name == "all" else list(methods.values())
        self._name = name

    def first(self, family: Family, deadline: Deadline) -> Search:
        ways = {"one by one": _OneByOne(self), "in batches": _InBatches(self)}
        search = ways["in batches" if self._name == "sat" else "one by one"]
        return (Agreement(ways) if self._name == "all" else search).first(family, deadline)

    def _solve(self, goals: Sequence[Formula], deadline: Deadline) -> Answer:
        answer = self._free.solve(goals, deadline)
        if isinstance(answer, Unsat) or not self.scope(goals).tasks:
            return answer
        for method in self._methods:
            if not isinstance(answer := method.solve(goals, deadline), Unknown):
                break
        return answer
