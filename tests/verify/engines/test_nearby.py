"""Refutation from the nearest tasks, against the enumeration of every decision."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cmr_verify import Rule, Rulebook, Task, check
from cmr_verify.deadline import NEVER
from cmr_verify.engines import nearby
from cmr_verify.engines.sat import SlicedSolver
from cmr_verify.logic.formula import atom
from tests.verify.helpers import holds
from tests.verify.strategies import formulas, guarded_rulebooks


@pytest.fixture
def chain():
    """Each task is false unless the one before it is true."""
    rules = [Rule(1), Rule(2, never=True)]
    tasks = [Task(f"y{i}", rules, [Rule(1, (), [f"y{i - 1}"])]) for i in range(1, 100)]
    return Rulebook(["y0"], tasks)


@settings(max_examples=40)
@given(st.data())
def test_what_some_tasks_refute_has_no_model(data):
    book = data.draw(guarded_rulebooks())
    names = data.draw(st.permutations(list(book.task_by_name)))
    near = [[name] for name in names[: data.draw(st.integers(0, len(names)))]]
    claim = data.draw(formulas(book))
    for goal in (claim, ~claim):
        if SlicedSolver(book, (), NEVER).refutation([goal], near) is not None:
            assert holds(~goal, book, [])


def test_the_layers_of_a_chain(chain):
    expected = [[f"y{99 - i}"] for i in range(nearby.MOST_NEARBY)]
    assert nearby.layers(chain, [atom("y99")]) == expected
    assert nearby.layers(chain, [atom(f"y{nearby.MOST_NEARBY}")]) == []
    goals = [atom("y99"), ~atom("y96")]
    assert SlicedSolver(chain, (), NEVER).refutation(goals, expected[:2]) is None
    assert SlicedSolver(chain, (), NEVER).refutation(goals, expected[:3]) is not None


def test_what_the_nearest_tasks_leave_open_goes_to_the_whole_theory(chain):
    results = check(chain, text="y99 -> y98\ny99 -> y1\ny98 -> y99").results
    assert [result.verdict for result in results] == ["holds", "holds", "violated"]
