"""The real selector by refinement, for spaces too large to enumerate.

The solver starts with a free selector. When its model selects a rule that the network would not,
it is told a region around that input in which the network never selects that rule. The region is
grown one factor at a time, for as long as a linear bound on the network shows another rule ahead.
Under guards, that tells only where the other rule is allowed.
"""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from cmr_verify.deadline import Deadline
from cmr_verify.encoding.guards import allowed
from cmr_verify.engines.base import Answer, Unsat
from cmr_verify.engines.sat import SlicedSolver
from cmr_verify.logic.formula import Formula, atom, conjunction, literal, selected
from cmr_verify.rulebook.model import Decision, Rulebook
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

    def best(self, rows: list[int], point: Floats) -> int:
        """The row whose logit is sure to be highest at a point."""
        net = self.network
        return rows[int((net.logits_at(rows, point[None])[0] - net.error[rows]).argmax())]

    def pinned(
        self, task: str, rule_id: int, point: Floats, winner: int | None = None
    ) -> list[int]:
        """Inputs whose values at this point are enough to keep the rule behind another.

        That is the row `winner`, or else the task's best.
        """
        net, loser = self.network, self.network.rows[task][rule_id]
        if winner is None:
            winner = self.best(list(net.rows[task].values()), point)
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
        tasks = self.rulebook.in_order(scope.tasks)
        for name in (*self.rulebook.in_order(scope.concepts), *tasks):
            solver.literal(atom(name))
        while not isinstance(answer := solver.solve(goals, deadline), Unsat):
            decision = self._decision(scope, answer.true_among(solver.atoms))
            lessons = [each for task in tasks if (each := self._lesson(task, decision)) is not None]
            if not lessons:
                self._solver = solver
                return decision
            for lesson in lessons:
                solver.require(lesson)
            deadline.check()
        self._solver = solver
        return answer

    def _lesson(self, task: str, decision: Decision) -> Formula | None:
        """What to tell a solver whose selection for this task is not the network's."""
        rule, true = (task, decision.selected[task]), decision.true
        idle = task in self.rulebook.class_of and not decision.tasks[task]
        rivals = self.idle(task) if idle else self.contenders(task, true)
        if rule in self.winners(rivals, true):
            return None
        rows, point = self.rows(rivals), self.point(task, true)
        best = self._regions.best(rows, point)
        pinned = self._regions.pinned(self.views[task].task, rule[1], point, best)
        names = map(self.views[task].inputs.__getitem__, pinned)
        facts = [selected(*rule), *(literal(name, name in true) for name in names)]
        if task in self.rulebook.guarded and not idle:
            facts.append(allowed(self.rulebook.unit_of[task])[rivals[rows.index(best)]])
        return ~conjunction(facts)
