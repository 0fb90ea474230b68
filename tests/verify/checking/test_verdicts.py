import pytest

from cmr_verify import ContradictionError, check
from cmr_verify.engines.base import Unknown, Unsat
from cmr_verify.engines.sat import SatEngine
from tests.verify.helpers import ENGINES, FRUIT, MNIST, PLAIN, result


@pytest.mark.parametrize(
    ("text", "vacuous"),
    [
        ("z & !x_0 -> a", True),
        ("x_0 -> x_1 -> a", True),
        ("let p = x_1 -> a\nx_0 -> p", True),
        ("let p = x_0 & x_1 -> a\nforall v in [p]: v", True),
        ("assume !a\na -> b", True),
        ("forall i in 1..2: x_0 & x_{i} -> z", True),
        ("forall i in [1, 0]: z & x_{i} -> x_0", False),
        ("!(x_0 & x_1) | a", False),
        ("(x_0 & x_1 -> a) & true", False),
    ],
)
def test_vacuity(text, vacuous):
    assert (result(text).verdict, result(text).vacuous) == ("holds", vacuous)
    assert check(PLAIN, text=text).ok is not vacuous
    assert check(PLAIN, text=text, strict=False).ok
    assert check(PLAIN, text=text, strict=True).exit_status == vacuous


def test_undecided_vacuity_is_no_pass(monkeypatch):
    monkeypatch.setattr(SatEngine, "first", lambda *_: Unsat())
    monkeypatch.setattr(SatEngine, "_solve", lambda *_: Unknown("tired"))
    assert result("z -> x_0").verdict == "unknown"


def test_assumptions_bind_the_whole_file_and_no_other(write):
    report = check(PLAIN, write("one.prop", "a\nassume a"), write("two.prop", "a"))
    assert [r.verdict for r in report.results] == ["holds", "violated"]


@pytest.mark.parametrize(
    ("assumption", "warned"),
    [("a", False), ("fires(y, 1)", False), ("a & y", True), ("a & selected(y, 2)", True)],
)
def test_assumed_behaviour_is_pointed_out(assumption, warned):
    found = result(f"assume given: {assumption}\na")
    assert found.warnings == ("model behaviour was assumed, not proved: given",) * warned


@pytest.mark.parametrize("engine", [*ENGINES, "all"])
def test_a_contradiction_names_a_minimal_set(engine):
    text = "assume p: z\nassume q: a\nassume r: b -> x_1\nassume s: c\nassume t: b\na"
    with pytest.raises(ContradictionError) as caught:
        check(PLAIN, text=text, engine=engine)
    assert caught.value.message.endswith(": p (<text>:1), r (<text>:3), t (<text>:5)")


def test_assumptions_that_cannot_be_checked_prove_nothing():
    found = result("assume a\na | !a", timeout=0)
    assert found.verdict == "unknown"
    assert "assumptions could not be checked" in found.reason


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("red & round -> apple", "selector"),
        ("selected(apple, 2) & red -> !round", "selector"),
        ("round -> apple", "rules"),
        ("red -> apple", "rules"),
        ("apple -> red", "rules"),
    ],
)
def test_the_selector_is_blamed_only_when_it_is_the_whole_cause(engine, text, cause):
    found = result(text, FRUIT, engine=engine)
    assert found.cause == cause
    firing = any(rule.fires(set(found.witness.concepts)) for rule in FRUIT.task("apple").rules)
    assert (firing and not found.witness.tasks["apple"]) == (cause == "selector")


@pytest.mark.parametrize("engine", ["sat", "smt"])
def test_the_essential_part_prefers_true_concepts(engine):
    assert result("!sum_0", MNIST, engine=engine).witness.essential == {"d0_0": True, "d1_0": True}


def test_a_witness_covers_the_tasks_of_the_assumptions():
    assert result("assume z\na").witness.selected == {"z": 4}
    assert result("a").witness.selected == {}


def test_a_violation_outranks_an_unknown(monkeypatch):
    monkeypatch.setattr(SatEngine, "first", lambda *_: Unknown("tired"))
    assert check(PLAIN, text="a\ncover false").exit_status == 1


@pytest.mark.parametrize(
    ("text", "warning"),
    [
        ("a ->\n#    b\nz -> x_0", "<text>:3 continues the '->' of line 1, across a comment"),
        ("assume a |\n\n  # b\nc\na | c", "<text>:4 continues the '|' of line 1"),
        ("a ->\n#    b\n  a", None),
        ("a ->  # b\na", None),
        ("(a ->\n# b\na)", None),
        ("a\n# b\n-> a", None),
        ("at_most(1, [])", "mentions no concept and no task"),
        ("(forall i in 1..3 where i > 5: a)", "mentions no concept and no task"),
    ],
)
def test_likely_slips_are_pointed_out(text, warning):
    assert [warning in each for each in result(text).warnings] == [True] * bool(warning)
