"""Work that a check does only once, or not at all."""

import pytest

from cmr_verify import Rule, Rulebook, Task, atom, check
from cmr_verify.checking import runner, verdicts
from cmr_verify.deadline import NEVER
from cmr_verify.engines import nearby
from cmr_verify.engines.sat import SatEngine
from cmr_verify.language.rules import parse_rulebook
from cmr_verify.logic.examples import FEW_TASKS, MOST_KEPT, Example, Examples
from cmr_verify.rulebook.model import Decision
from tests.verify.helpers import PLAIN, result


@pytest.fixture
def calls(monkeypatch):
    """Records the arguments of each call of a function."""

    def calls(owner, name):
        seen, function = [], getattr(owner, name)
        monkeypatch.setattr(owner, name, lambda *args: seen.append(args) or function(*args))
        return seen

    return calls


def chain(length):
    """The first task has no guard. Each other is false unless the one before it is true."""
    rules = [Rule(1), Rule(2, never=True)]
    tasks = [Task(f"y{i + 1}", rules, [Rule(1, (), [f"y{i}"])]) for i in range(length)]
    return Rulebook(["a"], [Task("y0", rules), *tasks])


def test_statements_share_an_engine(calls):
    made = calls(runner, "consistent_engine")
    check(PLAIN, text="y -> a | b\nz -> x_0")
    assert len(made) == 1


def test_a_premise_is_asked_about_once_and_no_premise_never(calls):
    asked = calls(verdicts, "_example")
    assert not result("assume a\na | b").vacuous and not asked
    assert result("forall x in [a, b, c]: x_0 & x_1 -> x").vacuous and len(asked) == 1


def test_a_large_witness_serves_later_premises(calls):
    asked = calls(verdicts, "_example")
    assert check(chain(30), text="y20 -> y0\ny29 -> y1").ok and len(asked) == 1


def test_an_example_grows_by_rules_that_fire():
    book = parse_rulebook("y <- a\ny <- b")
    assert Example(book, Decision(frozenset("b"), {}, {})).meets(atom("y"))


def test_the_large_examples_that_served_last_are_kept():
    concepts = [f"c{i}" for i in range(MOST_KEPT + 1)]
    tasks = [f"y{i}" for i in range(FEW_TASKS + 1)]
    examples = Examples(Rulebook(concepts, [Task(name, [Rule(1)]) for name in tasks]))

    def keep(concept, tasks=tasks):
        picks = dict.fromkeys(tasks, 1), dict.fromkeys(tasks, True)
        return examples.keep(Decision(frozenset([concept]), *picks))

    assert keep("c0", tasks[1:]) is None
    kept = [keep(concept) for concept in concepts[:-1]]
    assert examples.meeting(atom("c3")) is kept[3]
    assert examples.meeting(atom("c0")) is kept[0]
    assert examples.meeting(atom("y0")) is kept[0]
    keep(concepts[-1])
    assert [name for name in concepts if not examples.meeting(atom(name))] == ["c1"]


def test_near_tasks_answer_first_only_where_many_are_guarded(calls):
    searches, most = calls(SatEngine, "_search"), nearby.MOST_NEARBY
    for length, searched in ((most + 1, 0), (most, 1)):
        goals = [atom(f"y{length}"), ~atom(f"y{length - 2}")]
        assert SatEngine(chain(length)).model(goals, NEVER) is None
        assert len(searches) == searched
