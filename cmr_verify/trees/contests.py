"""The trees' choice among rules, as formulas over contests between two scores.

A contest is a new concept that says "this score is at least that one, as they are computed". The
formulas say which rule is selected, given the contests. What ties a contest to the input is left
to arguments about the trees.
"""

import math
from collections.abc import Mapping
from dataclasses import replace
from itertools import combinations
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from cmr_verify.encoding.guards import allowed
from cmr_verify.logic.formula import TRUE, Formula, atom, conjunction, selected
from cmr_verify.logic.pairs import Copy
from cmr_verify.rulebook.model import Rule, Rulebook, Unit
from cmr_verify.trees.ensemble import Ensemble
from cmr_verify.trees.selector import TreeSelector

Inputs = tuple[str, ...]  # The concepts that the trees are fed, in place of the ensemble's inputs.


class Contest(NamedTuple):
    """On these inputs, the score in the column `one` is at least that in the column `other`."""

    inputs: Inputs
    one: int
    other: int


class Margin(NamedTuple):
    """One score less another, in whole units: `offset`, plus the weight of a leaf of each tree.

    However the scores are rounded, their difference is within `slack` of that. So the contest can
    be won only from `-slack` up, and can be lost only below `slack`.
    """

    weights: NDArray[np.int64]  # [nodes]
    offset: int
    slack: int

    @staticmethod
    def of(ensemble: Ensemble, one: int, other: int) -> "Margin":
        """The margin of the column `one` over the column `other`."""
        weights, offset = np.zeros(len(ensemble.test), np.int64), 0
        slack = (ensemble.errors[one] + ensemble.errors[other]) / ensemble.unit
        for column, sign in ((one, 1), (other, -1)):
            exact = ensemble.node_values(column) / ensemble.unit
            base = float(np.append(ensemble.base, 0)[column]) / ensemble.unit
            weights += sign * np.rint(exact).astype(np.int64)
            offset += sign * round(base)
            lost = np.maximum.reduceat(np.abs(exact - np.rint(exact)), ensemble.tree_starts[:-1])
            slack += lost.sum() + abs(base - round(base))
        # No sum reaches 2^26 units, so a greater slack would say no more.
        return Margin(weights, offset, math.ceil(min(slack, 2.0**28)))


class Contests:
    """The contests of a question's rulebook, in which a task may be a copy for a second input."""

    def __init__(self, rulebook: Rulebook, trees: TreeSelector, copies: Mapping[str, Copy]) -> None:
        self._rulebook, self._trees, self._copies = rulebook, trees, copies
        self._mark = "?"
        while any(name.startswith(self._mark) for name in rulebook.position):
            self._mark += "?"
        self.atoms: dict[Contest, Formula] = {}
        # By the first task of each unit.
        self.choice = {unit[0].name: self._choice(unit) for unit in rulebook.units}
        names = tuple(each.label for each in self.atoms.values())
        self.rulebook = replace(rulebook, concepts=rulebook.concepts + names)

    def inputs(self, task: str) -> Inputs:
        """What the trees are fed for a task."""
        renamed = self._copies[task].renamed if task in self._copies else {}
        return tuple(renamed.get(name, name) for name in self._trees.ensemble.inputs)

    def column(self, task: str, rule: Rule) -> int:
        """Where the scores have a rule's logit."""
        original = self._copies[task].task if task in self._copies else task
        return self._trees.column(original, not rule.never)

    def _choice(self, unit: Unit) -> Formula:
        """Of two rules that are allowed, the earlier is selected if it wins their contest."""
        where, inputs = allowed(unit), self.inputs(unit[0].name)
        rules = [(t.name, rule) for t in unit for rule in t.rules if (t.name, rule.id) in where]
        facts = []
        for (task, rule), (rival_task, rival) in combinations(rules, 2):
            if rule.priority != rival.priority and max(rule.priority, rival.priority) > 0:
                continue  # They are never both allowed.
            first, second = (task, rule.id), (rival_task, rival.id)
            contest = Contest(inputs, self.column(task, rule), self.column(rival_task, rival))
            won = self._atom(contest)
            facts.append((selected(*first) & where[second]).implies(won))
            facts.append((selected(*second) & where[first]).implies(~won))
        if len(unit) > 1:  # A class that is not chosen selects the first of its `never` rules.
            for each in unit:
                idle = [rule.id for rule in each.rules if rule.never]
                facts += [~selected(each.name, rule_id) for rule_id in idle[1:]]
        return conjunction(facts)

    def _atom(self, contest: Contest) -> Formula:
        if contest.one == contest.other:
            return TRUE
        return self.atoms.setdefault(contest, atom(f"{self._mark}{len(self.atoms)}"))
