"""The real selector by refinement, for spaces too large to enumerate.

The solver starts with a free selector. When its model selects a rule that the network would not,
it is told a region around that input in which the network never selects that rule. The region is
grown one factor at a time, for as long as a linear bound on the network shows another rule ahead.
"""

from collections.abc import Sequence
from collections.abc import Set as AbstractSet
from functools import cached_property

import numpy as np

from cmr_verify.deadline import Deadline
from cmr_verify.engines.base import Answer, Unsat
from cmr_verify.engines.sat import SlicedSolver
from cmr_verify.logic.formula import Formula, atom, conjunction, literal, selected
from cmr_verify.rulebook.model import Rulebook
from cmr_verify.selector.bound import BoundEngine
from cmr_verify.selector.network import Floats, Network
from cmr_verify.selector.space import factors


class Regions:
    """Bounds on a network over the inputs that agree with a given one, but for some factors."""

    def __init__(self, network: Network, rulebook: Rulebook) -> None:
        self.network = network
        place = {concept: i for i, concept in enumerate(network.inputs)}
        space = factors(network.inputs, rulebook)
        self.factors = [([place[c] for c in concepts], options) for concepts, options in space]
        sums = [options @ network.w1[:, columns].T for columns, options in self.factors]
        self._least = [each.min(0) for each in sums]
        self._most = [each.max(0) for each in sums]

    def pinned(self, task: str, rule_id: int, point: Floats) -> list[int]:
        """Inputs whose values at this point are enough to keep the rule from being selected."""
        net, rows = self.network, list(self.network.rows[task].values())
        winner = rows[int((net.logits(task, point[None])[0] - net.error[rows]).argmax())]
        loser = net.rows[task][rule_id]
        outer = net.w2[winner] - net.w2[loser]
        direct = net.shortcut[winner] - net.shortcut[loser]
        lead = net.b2[winner] - net.b2[loser] - net.error[winner] - net.error[loser]
        low = high = net.w1 @ point + net.b1
        free: list[int] = []
        for number in self._least_telling_first(direct + (outer * (low > 0)) @ net.w1, point):
            columns = self.factors[number][0]
            own = net.w1[:, columns] @ point[columns]
            wider = low + self._least[number] - own, high + self._most[number] - own
            slope, offset = _below(outer, *wider)
            weights = direct + slope @ net.w1
            drop = sum(self._drop(each, weights, point) for each in (*free, number))
            if lead + offset + slope @ net.b1 + weights @ point - drop > 0:
                free.append(number)
                low, high = wider
        return [i for n, (columns, _) in enumerate(self.factors) if n not in free for i in columns]

    def _least_telling_first(self, weights: Floats, point: Floats) -> list[int]:
        return sorted(range(len(self.factors)), key=lambda n: self._drop(n, weights, point))

    def _drop(self, number: int, weights: Floats, point: Floats) -> float:
        """How far a linear function can fall when one factor leaves its value at the point."""
        columns, options = self.factors[number]
        return float(((point[columns] - options) @ weights[columns]).max())


def _below(weights: Floats, low: Floats, high: Floats) -> tuple[Floats, float]:
    """A linear function that is at most `weights @ relu(z)` wherever low <= z <= high."""
    unstable = (low < 0) & (high > 0)
    chord = np.divide(high, high - low, out=np.zeros_like(high), where=unstable)
    from_above = unstable & (weights < 0)
    slope = np.where(from_above, chord, np.where(unstable, high > -low, low >= 0))
    return weights * slope, float((weights * chord * -low)[from_above].sum())


class Refinement(BoundEngine):
    """What it has learned of the network serves every later question."""

    _solver: SlicedSolver | None = None

    @cached_property
    def _regions(self) -> Regions:
        return Regions(self.network, self.rulebook)

    def _solve(self, goals: Sequence[Formula], deadline: Deadline) -> Answer:
        solver = self._solver or SlicedSolver(self.rulebook, self.assumptions, deadline)
        self._solver, solver.deadline = None, deadline  # Put back only on success.
        scope = self.scope(goals)
        for concept in self.rulebook.in_order(scope.concepts):
            solver.literal(atom(concept))
        tasks = self.rulebook.in_order(scope.tasks)
        while not isinstance(answer := solver.solve(goals, deadline), Unsat):
            true = answer.true_among(solver.atoms)
            lessons = [lesson for task in tasks if (lesson := self._lesson(task, true)) is not None]
            if not lessons:
                self._solver = solver
                return self._decision(scope, true)
            for lesson in lessons:
                solver.require(lesson)
            deadline.check()
        self._solver = solver
        return answer

    def _lesson(self, task: str, true: AbstractSet[object]) -> Formula | None:
        """What to tell a solver whose selection for this task is not the network's."""
        rule_id = next(i for i in self.rulebook.task(task).rule_by_id if (task, i) in true)
        if rule_id in self.choices_on(task, true):
            return None
        view = self.views[task]
        point = np.array([concept in true for concept in view.inputs], dtype=np.float64)
        pinned = (view.inputs[i] for i in self._regions.pinned(view.task, rule_id, point))
        return ~conjunction([selected(task, rule_id), *(literal(c, c in true) for c in pinned)])
