"""An incremental SAT solver that takes formulas, meets a deadline and survives Ctrl-C."""

from collections.abc import Mapping, Sequence
from itertools import chain
from typing import TypeVar

from pysat.solvers import Glucose4, Minisat22

from cmr_verify.deadline import Deadline
from cmr_verify.engines.base import Unsat
from cmr_verify.logic.cnf import Clauses
from cmr_verify.logic.formula import Formula

K = TypeVar("K")

_SLICE = 300_000  # Propagations between two looks at the clock and at Ctrl-C.


class Model:
    """The values that a solver found."""

    def __init__(self, literals: list[int], variables: int) -> None:
        # The solver's list stops at the highest variable that it has seen.
        self._literals = [0, *literals, *[0] * (variables - len(literals))]

    def true_among(self, variables: Mapping[K, int]) -> set[K]:
        """The keys whose variables are true."""
        literals = self._literals
        return {key for key, variable in variables.items() if literals[variable] > 0}


class Solver(Clauses):
    """Knows no theory: atoms are free until `require` says otherwise."""

    def __init__(self) -> None:
        # MiniSat looks at its budget often; Glucose only at restarts, which can be seconds apart.
        self._solver = Minisat22()
        super().__init__(self._solver.add_clause)

    def prepare(self) -> None:
        """Called once the goals are encoded, before the search."""

    def allows(self, literals: list[int]) -> bool:
        """Whether there is a model with these literals of formulas that are already encoded."""
        return search(self._solver, literals, self.deadline)

    def model(self) -> Model:
        """The one that was just found."""
        return Model(self._solver.get_model(), self.variables)

    def solve(self, goals: Sequence[Formula], deadline: Deadline) -> Model | Unsat:
        """A model of the goals and all that is required. Raises when the time is up."""
        self.deadline = deadline
        cubes = list(map(self.cube, goals))
        self.prepare()
        if self.allows(list(chain(*cubes))):
            return self.model()
        if len(goals) == 1:
            return Unsat(goals)
        core = set(self._solver.get_core() or ())
        return Unsat({goal for goal, cube in zip(goals, cubes, strict=True) if core & set(cube)})


def search(solver: Minisat22 | Glucose4, assumed: list[int], deadline: Deadline) -> bool:
    """Whether there is a model with these literals."""
    while True:
        solver.prop_budget(_SLICE)
        # With expect_interrupt, python-sat leaves the handling of signals to Python.
        status: bool | None = solver.solve_limited(assumed, expect_interrupt=True)
        if status is not None:
            return status
        deadline.check()
