"""The solvers under the sat engine and under the making of guards."""

import pytest

from cmr_verify import UnknownError, atom, selected
from cmr_verify.deadline import NEVER, Deadline
from cmr_verify.engines.sat import SlicedSolver
from cmr_verify.engines.solver import FactSolver, Solver
from cmr_verify.language.rules import parse_rulebook
from tests.verify.helpers import PLAIN


def test_no_search_begins_once_the_time_is_up():
    with pytest.raises(UnknownError, match="out of time"):
        Solver(Deadline(0)).allows([])


def test_a_solver_of_facts_knows_the_whole_group_of_each_name():
    solver = FactSolver(PLAIN, ["a", "x_0"], NEVER)
    assert list(solver.variable) == ["a", "x_0", "x_1", "x_2"]
    first, second, third = solver.of([("a", True), ("x_0", True), ("x_1", True)])
    assert solver.needed([], [first, second]) is None
    assert solver.true_names() == {"a", "x_0"}
    assert solver.needed([], [first, second, third]) == [second, third]
    assert solver.needed([second], [first, third]) == [third]


@pytest.mark.parametrize("goal", [atom("x_0"), selected("y", 1)])
def test_a_constraint_is_required_once(goal):
    solver, required = SlicedSolver(PLAIN, (), NEVER), []
    require = solver.require
    solver.require = lambda formula: required.append(formula) or require(formula)
    solver.solve([goal], NEVER)
    assert len(required) == 1


def test_a_solver_accounts_for_the_tasks_that_it_has_encoded():
    body = " & ".join(f"c{i}" for i in range(10))
    solver = SlicedSolver(parse_rulebook(f"y <- {body}\n" * 10 + "z <- c0"), (), NEVER)
    solver.solve([atom("y")], NEVER)
    assert solver.tasks == {"y"} and solver.size >= 10 * 10
