"""A witness that is carried on, against the enumeration of every decision."""

from hypothesis import given, settings
from hypothesis import strategies as st

from cmr_verify import Rule, Rulebook, Task, check
from cmr_verify.logic.evaluate import conforms, evaluate
from cmr_verify.logic.examples import Example
from cmr_verify.logic.formula import atom, conjunction
from cmr_verify.rulebook.model import Decision
from tests.verify.helpers import decisions, inputs
from tests.verify.strategies import formulas, guarded_rulebooks


@settings(max_examples=60)
@given(st.data())
def test_an_example_grows_into_a_decision_that_the_rulebook_allows(data):
    book = data.draw(guarded_rulebooks())
    example = Example(book, Decision(data.draw(st.sampled_from(list(inputs(book)))), {}, {}))
    goals = [*data.draw(st.lists(formulas(book, 2), max_size=3))]
    goals.append(conjunction(map(atom, book.task_by_name)))
    answers = []
    for goal in goals:
        answers.append(example.meets(goal))
        assert conforms(book, example.decision)
    assert example.decision in list(decisions(book))
    assert answers == [evaluate(goal, book, example.decision) for goal in goals]


def test_an_earlier_witness_hides_no_vacuity():
    rules = [Rule(1), Rule(2, never=True)]
    tasks = [Task(f"y{i}", rules, [Rule(1, (), [f"y{i - 1}"])]) for i in range(1, 30)]
    text = "assume !a\ny20 -> y0\ny29 -> y0\ny29 & !y3 -> y0\ny25 & a -> y0\n!y29 -> !a"
    results = check(Rulebook(["y0", "a"], tasks), text=text).results
    assert [result.vacuous for result in results] == [False, False, True, True, False]
