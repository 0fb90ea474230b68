"""A question about trees as an integer program, for the CP-SAT solver of OR-Tools.

Each node that the question can reach has a Boolean, and each contest is a linear bound on the
leaves' weights. Two inputs share a node's Boolean for as long as their paths ask the same concepts.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

from cmr_verify.deadline import Deadline
from cmr_verify.engines.worker import result_of
from cmr_verify.errors import InternalError, UnknownError
from cmr_verify.logic.cnf import Clauses
from cmr_verify.logic.formula import TRUE, Formula, atom, disjunction
from cmr_verify.trees import EXTRA_HINT
from cmr_verify.trees.contests import Contest, Inputs, Margin
from cmr_verify.trees.ensemble import LEAF, Ensemble, Mask

Leaves = dict[int, int]  # The literal of each leaf of one tree that can be reached.

_SETTINGS = {
    "num_workers": 1,
    "catch_sigint_signal": False,
    # Proofs come from the linear relaxation, which is tight only with all the clauses in it.
    "linearization_level": 2,
    "add_lp_constraints_lazily": False,
    # On trees, these cost more than they save.
    "cut_level": 0,
    "cp_model_probing_level": 0,
    "symmetry_level": 0,
    "max_presolve_iterations": 1,
}


class Program:
    """Formulas and contests. Literals are signed integers, as in `Clauses`.

    `reached` marks, for each input, the leaves that the formulas leave possible.
    """

    def __init__(
        self, ensemble: Ensemble, reached: Mapping[Inputs, Mask], deadline: Deadline
    ) -> None:
        try:
            from ortools.sat.python import cp_model
        except ImportError:
            reason = "neither a proof tree by tree nor a witness was found, and ortools is missing"
            raise UnknownError(reason, EXTRA_HINT) from None
        self._library: Any = cp_model
        self._model: Any = cp_model.CpModel()
        self._ensemble, self._reached, self._deadline = ensemble, reached, deadline
        self._variables: dict[int, Any] = {}
        self._clauses = Clauses(lambda clause: self._model.add_bool_or(self._booleans(clause)))
        self._clauses.deadline = deadline
        self._children: dict[tuple[int, int], tuple[int, int]] = {}
        self._leaves: dict[tuple[Inputs, int], Leaves] = {}
        self._contests: dict[Contest, tuple[int, Margin]] = {}

    def require(self, formula: Formula) -> None:
        """Make a formula true, in which every atom is a free Boolean."""
        self._clauses.require(formula)

    def define(self, contest: Contest, won: Formula) -> None:
        """Let a contest have each outcome that rounding can give it."""
        margin = Margin.of(self._ensemble, contest.one, contest.other)
        literal = self._clauses.literal(won)
        total = self._sum(self._terms(contest, margin)) + margin.offset
        self._model.add(total >= -margin.slack).only_enforce_if(self._boolean(literal))
        self._model.add(total < margin.slack).only_enforce_if(self._boolean(-literal))
        for other in self._contests:
            if (other.one, other.other) == (contest.one, contest.other):
                self._relate(contest, literal, other, self._contests[other][0], margin)
                self._relate(other, self._contests[other][0], contest, literal, margin)
        self._contests[contest] = literal, margin

    def forbid_near_ties(self, unless: Mapping[Contest, Formula]) -> None:
        """From now on a contest is clearly won or lost, except where its formula is true."""
        for contest, (literal, margin) in self._contests.items():
            total = self._sum(self._terms(contest, margin)) + margin.offset
            matters = -self._clauses.literal(unless[contest])
            won, lost = self._booleans([matters, literal]), self._booleans([matters, -literal])
            self._model.add(total >= margin.slack).only_enforce_if(won)
            self._model.add(total < -margin.slack).only_enforce_if(lost)

    def solve(self, concepts: Iterable[str]) -> set[str] | None:
        """Those of the concepts that are true in a solution, or None if there is no solution."""
        asked = {name: self._boolean(self._clauses.literal(atom(name))) for name in concepts}
        solver = self._library.CpSolver()
        for name, value in _SETTINGS.items():
            setattr(solver.parameters, name, value)
        with ThreadPoolExecutor(1) as pool:
            job = pool.submit(solver.solve, self._model)
            status = result_of(job, solver.stop_search, self._deadline)
        if status == self._library.INFEASIBLE:
            return None
        if status == self._library.MODEL_INVALID:
            raise InternalError(f"the solver refuses the trees: {self._model.validate()}")
        if status not in (self._library.OPTIMAL, self._library.FEASIBLE):
            raise UnknownError("the solver gave up on the trees")
        return {name for name, variable in asked.items() if solver.boolean_value(variable)}

    def _relate(self, one: Contest, won: int, other: Contest, also: int, margin: Margin) -> None:
        """What must be so if a contest is won on one input and lost on the other.

        The margins differ, and there the shared leaves cancel. And since rounded addition keeps
        order, some tree gives less to the first score, or more to the second.
        """
        apart = self._booleans([won, -also])
        difference = self._terms(one, margin)
        for literal, weight in self._terms(other, margin).items():
            difference[literal] -= weight
        self._model.add(self._sum(difference) > -2 * margin.slack).only_enforce_if(apart)
        culprits = []
        for column, sign in ((one.one, 1), (one.other, -1)):
            values = sign * self._ensemble.node_values(column)
            for tree in self._trees(values != 0):
                before, after = self._tree(one.inputs, tree), self._tree(other.inputs, tree)
                if before == after:
                    continue
                order = sorted({values[leaf] for leaf in (*before, *after)})
                rank = {value: place for place, value in enumerate(order)}
                drop: dict[int, int] = defaultdict(int)
                for leaves, side in ((before, 1), (after, -1)):
                    for leaf, literal in leaves.items():
                        drop[literal] += side * rank[values[leaf]]
                culprits.append(self._clauses.fresh())
                self._model.add(self._sum(drop) > 0).only_enforce_if(self._boolean(culprits[-1]))
        self._clauses.add([-won, also, *culprits])

    def _trees(self, nodes: Mask) -> list[int]:
        """The trees that have any of these nodes."""
        has_any = np.logical_or.reduceat(nodes, self._ensemble.tree_starts[:-1])
        return [int(tree) for tree in np.flatnonzero(has_any)]

    def _terms(self, contest: Contest, margin: Margin) -> dict[int, int]:
        """The weight of each literal in a margin."""
        terms: dict[int, int] = defaultdict(int)
        for tree in self._trees(margin.weights != 0):
            for leaf, literal in self._tree(contest.inputs, tree).items():
                terms[literal] += int(margin.weights[leaf])
        return terms

    def _tree(self, inputs: Inputs, tree: int) -> Leaves:
        if (inputs, tree) in self._leaves:
            return self._leaves[inputs, tree]
        ensemble, clauses = self._ensemble, self._clauses
        root, end = ensemble.tree_starts[tree : tree + 2].tolist()
        live = {}
        for node in reversed(range(root, end)):
            if ensemble.test[node] == LEAF:
                live[node] = bool(self._reached[inputs][node])
            else:
                live[node] = live[ensemble.no[node]] or live[ensemble.yes[node]]
        leaves, waiting = {}, [(root, clauses.literal(TRUE))]
        for node, here in waiting:
            no, yes = int(ensemble.no[node]), int(ensemble.yes[node])
            if ensemble.test[node] == LEAF:
                leaves[node] = here
            elif live[no] and live[yes]:
                read = (atom(inputs[place]) for place in ensemble.tests[ensemble.test[node]])
                answer = clauses.literal(disjunction(read))
                waiting += zip((no, yes), self._split(here, answer), strict=True)
            else:
                waiting.append((no if live[no] else yes, here))
        self._model.add_exactly_one(self._booleans(leaves.values()))
        self._leaves[inputs, tree] = leaves
        return leaves

    def _split(self, here: int, answer: int) -> tuple[int, int]:
        """The literals of "here, and the answer is no" and of "here, and it is yes"."""
        clauses = self._clauses
        if here == clauses.literal(TRUE):
            return -answer, answer
        if (here, answer) not in self._children:
            no, yes = clauses.fresh(), clauses.fresh()
            clauses.add([-no, -answer])
            clauses.add([-yes, answer])
            self._model.add_exactly_one(self._booleans([-here, no, yes]))
            self._children[here, answer] = no, yes
        return self._children[here, answer]

    def _sum(self, terms: Mapping[int, int]) -> Any:
        literals = self._booleans(terms)
        return self._library.LinearExpr.weighted_sum(literals, list(terms.values()))

    def _booleans(self, literals: Iterable[int]) -> list[Any]:
        return [self._boolean(literal) for literal in literals]

    def _boolean(self, literal: int) -> Any:
        if abs(literal) not in self._variables:
            self._variables[abs(literal)] = self._model.new_bool_var("")
        return self._variables[literal] if literal > 0 else ~self._variables[-literal]
