"""Each argument of the engine for trees on its own, at the very edge of the rounding error."""

from itertools import compress, product

import numpy as np
import pytest

from cmr_verify import InternalError, UnknownError, atom
from cmr_verify.checking.pairing import Pair
from cmr_verify.deadline import NEVER, Deadline
from cmr_verify.language.properties import parse_properties
from cmr_verify.language.rules import parse_rulebook
from cmr_verify.logic.evaluate import evaluate
from cmr_verify.logic.formula import FALSE, TRUE, conjunction, literal
from cmr_verify.logic.selecting import choose
from cmr_verify.rulebook.model import Decision
from cmr_verify.trees import engine as engines
from cmr_verify.trees import solving
from cmr_verify.trees.contests import Contest, Contests
from cmr_verify.trees.engine import TreeEngine
from cmr_verify.trees.ensemble import Ensemble, Output, Tree
from cmr_verify.trees.search import Search
from cmr_verify.trees.selector import TreeSelector, with_trees
from cmr_verify.trees.solving import Program
from tests.verify.helpers import decisions, inputs
from tests.verify.trees.test_ensembles import stump

YES_AND_NO = [Output("y"), Output("y", False)]


@pytest.fixture
def cp_model():
    return pytest.importorskip("ortools.sat.python.cp_model")


def bound(book, trees, outputs=YES_AND_NO, **options):
    return TreeSelector.load(with_trees(book, Ensemble.of(trees, outputs, **options)))


def engine_of(trees):
    return TreeEngine("sat", trees.rulebook, (), trees, {})


# Contests

RANKED = parse_rulebook("""
    concepts: ["?0", a]
    classes kind: [p, q]
    p <- a (priority 1)
    p <- true
    p <- false
    p <- false
    q <- "?0" (priority 1)
    q <- a
    q <- false
    y <- false (priority -1)
    y <- a
    y <- true
    y <- false
    veto y <- "?0"
""")


@pytest.mark.parametrize("votes", list(product([0, 1], repeat=4)))
def test_with_exact_votes_only_the_real_choice_is_possible(votes):
    outputs, leaf = [Output("p"), Output("q"), *YES_AND_NO], Tree([[]], [-1], [-1], [0])
    trees = bound(RANKED, [leaf], outputs, base=votes, link="share")
    contests, engine = Contests(RANKED, trees, {}), engine_of(trees)
    won = {each.label for (_, i, j), each in contests.atoms.items() if votes[i] >= votes[j]}
    ids = np.array([rule.id for task in RANKED.tasks for rule in task.rules])
    for each in decisions(RANKED):
        row = np.array([[name in each.concepts for name in RANKED.concepts]])
        real = ids[choose(RANKED, row, trees.logits(row)).selected[0]].tolist()
        judged = Decision(each.concepts | won, each.selected, each.tasks)
        possible = evaluate(conjunction(contests.choice.values()), contests.rulebook, judged)
        assert possible == (list(each.selected.values()) == real)
        assert [engine.choices(task, each) for task in each.selected] == [[i] for i in real]


def test_rules_that_are_never_both_allowed_have_no_contest():
    book = parse_rulebook("y <- f (priority 1)\ny <- false")
    assert not Contests(book, bound(book, [stump("f", 0, 1)]), {}).atoms


# A ladder: over its eight inputs, y leads by -4 to 3 units, and rounding may move that by 2.

UNIT, SLACK, WON, ALSO = 2.0**-24, 2, atom("won"), atom("also")
BOOK = parse_rulebook("concepts: [f, g, h]\ny <- true\ny <- false")
STEPS = [stump("f", 0, UNIT), stump("g", 0, 2 * UNIT), stump("h", 4 * UNIT, 0, 1)]
FIRST, SECOND = ("f", "g", "h"), ("f'", "g'", "h'")
ROWS = list(product([0, 1], repeat=3))


def ladder(trees=STEPS, outputs=YES_AND_NO):
    """The base takes 1 from the lead, and the first tree gives it back."""
    trees = [trees[0]._replace(values=np.add(trees[0].values, UNIT)), *trees[1:]]
    base = [0.5 - UNIT, *[0.5] * (len(outputs) - 1)]
    selector = bound(BOOK, trees, outputs, base=base)
    vars(selector.ensemble)["errors"] = np.array([*[UNIT] * len(outputs), 0])
    return selector


def lead(row):
    return row[0] + 2 * row[1] + 4 * row[2] - 4


def facts(row, names=FIRST):
    return conjunction(map(literal, names, map(bool, row)))


def program_of(ensemble, *formulas, reached=None, names=(FIRST,)):
    reached = ensemble.test < 0 if reached is None else reached
    program = Program(ensemble, dict.fromkeys(names, reached), NEVER)
    for formula in formulas:
        program.require(formula)
    for fed, won in zip(names, (WON, ALSO), strict=False):
        program.define(Contest(fed, 0, 1), won)
    return program


@pytest.mark.usefixtures("cp_model")
@pytest.mark.parametrize("unless", [None, TRUE, FALSE])
def test_a_contest_has_each_outcome_that_rounding_allows_unless_it_must_be_clear(unless):
    ensemble, edge = ladder().ensemble, -SLACK if unless is FALSE else SLACK
    for row, won in product(ROWS, [True, False]):
        program = program_of(ensemble, facts(row), literal("won", won))
        if unless is not None:
            program.forbid_near_ties({Contest(FIRST, 0, 1): unless})
        assert (program.solve([]) is not None) == (lead(row) >= -edge if won else lead(row) < edge)


@pytest.mark.usefixtures("cp_model")
@pytest.mark.parametrize("first_wins", [True, False])
def test_a_contest_that_is_won_is_lost_only_if_a_tree_turns_against_it(first_wins):
    tests, leaves = [["f"], ["g"], ["g"], *[[]] * 4], [-1] * 4
    values = UNIT * np.array([0, 0, 0, 0, 2, 1, 3])
    both = Tree(tests, [1, 3, 5, *leaves], [2, 4, 6, *leaves], values)  # of f and g
    ensemble = ladder([both, STEPS[2]]).ensemble
    for winner, loser in product(ROWS, ROWS):
        one, other = (winner, loser) if first_wins else (loser, winner)
        asked = facts(one), facts(other, SECOND), WON & ~ALSO if first_wins else ALSO & ~WON
        found = program_of(ensemble, *asked, names=(FIRST, SECOND)).solve([])
        turns = lead((*winner[:2], 0)) > lead((*loser[:2], 0)) or winner[2] > loser[2]
        assert (found is not None) == (turns and lead(winner) >= -SLACK and lead(loser) < SLACK)


@pytest.mark.usefixtures("cp_model")
def test_a_program_has_no_variable_for_what_cannot_matter():
    def variables(ensemble, **options):
        return len(program_of(ensemble, names=(FIRST, SECOND), **options)._model.proto.variables)

    plain, idle = ladder().ensemble, ladder([*STEPS[:2], stump("h", 0, 0)]).ensemble
    assert variables(idle) == variables(ladder(STEPS[:2]).ensemble) < variables(plain)
    assert variables(plain, reached=(plain.test < 0) & (np.arange(9) != 8)) == variables(idle)


def test_the_solver_has_one_worker_and_leaves_signals_to_python(cp_model, monkeypatch):
    solver = cp_model.CpSolver()
    monkeypatch.setattr(cp_model, "CpSolver", lambda: solver)
    program_of(ladder().ensemble).solve([])
    assert (solver.parameters.num_workers, solver.parameters.catch_sigint_signal) == (1, False)


@pytest.mark.parametrize(
    ("status", "error"), [("MODEL_INVALID", InternalError), ("UNKNOWN", UnknownError)]
)
def test_a_solver_that_has_no_answer_gives_none(cp_model, monkeypatch, status, error):
    monkeypatch.setattr(solving, "result_of", lambda *_: getattr(cp_model, status))
    with pytest.raises(error, match="the solver"):
        program_of(ladder().ensemble).solve([])


def test_bounds_settle_a_contest_only_beyond_the_rounding_error():
    engine = engine_of(ladder())
    for row in ROWS:
        (won,) = engine._contests.atoms.values()
        expected = [won] if lead(row) >= SLACK else [~won] if lead(row) < -SLACK else []
        assert list(engine._bounds([facts(row), atom("y")], NEVER)) == expected


def test_bounds_stop_when_the_time_is_up(monkeypatch):
    engine, goals = engine_of(ladder()), [atom("y")]
    reached = engine._reached(goals, NEVER)
    monkeypatch.setattr(engine, "_reached", lambda *_: reached)
    with pytest.raises(UnknownError, match="out of time"):
        list(engine._bounds(goals, Deadline(0)))


def decided(row):
    value = lead(row) >= 0
    return Decision(frozenset(compress(FIRST, row)), {"y": 2 - value}, {"y": value})


def test_a_rule_may_be_selected_within_the_rounding_error():
    engine = engine_of(ladder())
    for row in ROWS:
        expected = [1] * (lead(row) >= -SLACK) + [2] * (lead(row) < SLACK)
        assert engine.choices("y", decided(row)) == expected
    assert engine.scope([atom("y")]).concepts == set(FIRST)


@pytest.mark.usefixtures("cp_model")
def test_a_firm_witness_is_found_if_there_is_one():
    engine = engine_of(ladder())
    near_ties = [row for row in ROWS if -SLACK <= lead(row) < SLACK]
    for near, other in product(near_ties, ROWS):
        goal = (atom("y") | ~atom("y")) & (facts(near) | facts(other))
        found = engine.firm_model(goal, decided(near), NEVER)
        assert found == (None if other in near_ties else decided(other))


@pytest.mark.usefixtures("cp_model")
def test_a_witness_at_a_near_tie_is_kept_when_the_time_runs_out(monkeypatch):
    def out_of_time(*_):
        raise UnknownError("out of time")

    monkeypatch.setattr(engines, "ATTEMPTS", 0)
    monkeypatch.setattr(TreeEngine, "_firm_solution", out_of_time)
    assert engine_of(ladder()).solve([atom("y"), facts((0, 0, 1))], NEVER) == decided((0, 0, 1))


@pytest.mark.usefixtures("cp_model")
def test_the_search_tries_a_few_different_selections_a_few_times_each(monkeypatch):
    book, tried = parse_rulebook("concepts: [f]\n" + "y <- true\n" * 6), []
    engine = engine_of(bound(book, [stump("f", 0, 1)]))
    goals = [atom("y")]
    selections = engine._selections(goals, engine.scope(goals), NEVER)
    assert len({each.selected["y"] for each in selections}) == len(selections) == 4
    monkeypatch.setattr(Search, "attempt", lambda search, deadline: tried.append(search))
    assert engine._searched(goals, selections, NEVER) is None
    assert len(tried) == 4 * engines.ATTEMPTS


# Trends


@pytest.mark.parametrize(("slope", "output"), list(product([-1, 0, 1], [0, 1])))
def test_the_trends_of_one_tree_say_all_that_is_true_and_no_more(slope, output):
    book = parse_rulebook("concepts: [f]\ny <- true\ny <- false")
    trees = bound(book, [stump("f", 0, slope, output)])
    relation = parse_properties("independent(y, f)", trees.rulebook).checks[0].instances.formulas[0]
    pair = Pair(relation, trees.rulebook)
    engine = TreeEngine("sat", pair.rulebook, (), trees, pair.copies)
    theory, trends = engine._contests.rulebook, conjunction(engine._trends(NEVER))
    before, after = (each.label for each in engine._contests.atoms.values())
    gain = -slope if output else slope
    for true in inputs(theory):
        rise, change = (("f'" in true) - ("f" in true)), (after in true) - (before in true)
        refuted = change != 0 and (gain == 0 or (rise >= 0 and change != gain))
        assert evaluate(trends, theory, Decision(true, {}, {})) != refuted
