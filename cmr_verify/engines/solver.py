"""An incremental SAT solver that takes formulas, meets a deadline and survives Ctrl-C."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import chain
from typing import TypeVar

from pysat.solvers import Glucose4, Minisat22

from cmr_verify.deadline import NEVER, Deadline
from cmr_verify.encoding.theory import group_constraint, groups_of
from cmr_verify.engines.base import Unsat
from cmr_verify.engines.cores import shrink
from cmr_verify.logic.cnf import Clauses
from cmr_verify.logic.formula import Formula, atom
from cmr_verify.rulebook.model import Rulebook

K = TypeVar("K")
Fact = tuple[str, bool]  # A concept or a task, and its value.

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

    def __init__(self, deadline: Deadline = NEVER) -> None:
        # MiniSat looks at its budget often; Glucose only at restarts, which can be seconds apart.
        self._solver = Minisat22()
        super().__init__(self._solver.add_clause)
        self.deadline = deadline

    def prepare(self) -> None:
        """Called once the goals are encoded, before the search."""

    def allows(self, literals: list[int]) -> bool:
        """Whether there is a model with these literals of formulas that are already encoded."""
        self.deadline.check()
        return search(self._solver, literals, self.deadline)

    def model(self) -> Model:
        """The one that was just found."""
        return Model(self._solver.get_model(), self.variables)

    def core(self) -> set[int]:
        """After a no from `allows`: some of its literals that are enough for that."""
        return set(self._solver.get_core() or ())

    def needed(self, fixed: list[int], literals: Sequence[int]) -> list[int] | None:
        """Literals that are impossible with the fixed ones, none to spare. The last go first.

        None if all of them together are possible.
        """

        def refute(assumed: Sequence[int], deadline: Deadline) -> Unsat | None:
            return None if self.allows(list(assumed)) else Unsat(self.core())

        if self.allows([*fixed, *literals]):
            return None
        core = self.core()
        return shrink(refute, fixed, [each for each in literals if each in core], self.deadline)[0]

    def solve(self, goals: Sequence[Formula], deadline: Deadline) -> Model | Unsat:
        """A model of the goals and all that is required. Raises when the time is up."""
        self.deadline = deadline
        cubes = list(map(self.cube, goals))
        self.prepare()
        if self.allows(list(chain(*cubes))):
            return self.model()
        if len(goals) == 1:
            return Unsat(goals)
        core = self.core()
        return Unsat({goal for goal, cube in zip(goals, cubes, strict=True) if core & set(cube)})


class FactSolver(Solver):
    """A solver that is asked about the values of some names, and knows their groups."""

    def __init__(self, rulebook: Rulebook, names: Iterable[str], deadline: Deadline) -> None:
        super().__init__(deadline)
        names = set(names)
        groups = groups_of(names, rulebook)
        names.update(*(group.members for group in groups))
        self.variable = {name: self.literal(atom(name)) for name in rulebook.in_order(names)}
        for group in groups:
            self.require(group_constraint(group))

    def of(self, facts: Iterable[Fact]) -> list[int]:
        """The literal of each fact."""
        return [self.variable[name] if value else -self.variable[name] for name, value in facts]

    def true_names(self) -> set[str]:
        """After a yes from `allows`: the names that are true."""
        return self.model().true_among(self.variable)


def search(solver: Minisat22 | Glucose4, assumed: list[int], deadline: Deadline) -> bool:
    """Whether there is a model with these literals."""
    while True:
        solver.prop_budget(_SLICE)
        # With expect_interrupt, python-sat leaves the handling of signals to Python.
        status: bool | None = solver.solve_limited(assumed, expect_interrupt=True)
        if status is not None:
            return status
        deadline.check()
