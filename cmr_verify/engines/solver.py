"""An incremental SAT solver that takes formulas, meets a deadline and survives Ctrl-C."""

from collections.abc import Callable, Sequence

from pysat.solvers import Glucose4

from cmr_verify.deadline import Deadline
from cmr_verify.engines.base import Unsat
from cmr_verify.logic.cnf import Clauses
from cmr_verify.logic.formula import Formula

_SLICE = 2_000_000  # Propagations between two looks at the clock and at Ctrl-C.


class Solver(Clauses):
    """Knows no theory: atoms are free until `require` says otherwise."""

    def __init__(self) -> None:
        self._solver = Glucose4()
        super().__init__(self._solver.add_clause)

    def prepare(self) -> None:
        """Called once the goals are encoded, before the search."""

    def solve(self, goals: Sequence[Formula], deadline: Deadline) -> Callable[[int], bool] | Unsat:
        """The value of each literal in a model of the goals. Raises when the time is up."""
        self.deadline = deadline
        cubes = list(map(self.cube, goals))
        self.prepare()
        # A literal that is assumed twice would take a decision level that Glucose has no room for.
        assumed = list({literal: None for cube in cubes for literal in cube})
        while True:
            self._solver.prop_budget(_SLICE)
            # With expect_interrupt, python-sat leaves the handling of signals to Python.
            status = self._solver.solve_limited(assumed, expect_interrupt=True)
            if status is True:
                return self._model()
            if status is False:
                core = set(self._solver.get_core() or ())
                return Unsat(
                    {g for g, c in zip(goals, cubes, strict=True) if not core.isdisjoint(c)}
                )
            deadline.check()

    def _model(self) -> Callable[[int], bool]:
        model = self._solver.get_model()  # It stops at the highest variable that was used.
        model += [0] * (self.variables - len(model))
        return lambda literal: (model[abs(literal) - 1] > 0) == (literal > 0)
