"""Training to a specification ends with a model that passes, or leaves the model as it was."""

import pytest

from cmr_model import RequirementError, load
from cmr_verify import InputError, check
from tests.model.toys import fruit, obeys_its_theory, rule_id, rules_of, trained

FIRM = "property firm: apple -> !soft\ncover: apple"


def test_the_cost_is_the_rows_that_the_specification_forbids(fruit_run, prop):
    model, test, path = load(fruit_run), fruit(seed=2), prop(FIRM)
    done = model.enforce(path, fruit(), fruit(100, 1), test)
    assert [(edit.concept, edit.new) for edit in done.edits] == [("soft", "negative")]
    assert check(model.rulebook, path, strict=True).ok and obeys_its_theory(model, test)
    soft_apples = (test.tasks[:, 0] * test.concepts[:, 4]).mean().item()
    assert done.accuracy_before == 1 and done.accuracy_loss == pytest.approx(soft_apples)
    assert model.evaluate(test).accuracy == done.accuracy_after


def test_a_model_that_passes_is_left_alone(fruit_run, prop):
    model = load(fruit_run)
    before = model.rulebook
    done = model.enforce(prop("apple -> round"), fruit(), max_accuracy_loss=0)
    assert (done.edits, done.accuracy_loss) == ((), 0) and model.rulebook == before


@pytest.mark.parametrize(
    ("text", "limit", "message"),
    [
        (FIRM, 0.01, r"costs \d+\.\d\d points of accuracy .* the limit is 1"),
        ("apple -> soft\napple -> !soft\ncover: apple", None, "no repair exists"),
        ("independent(apple, soft)", None, "train with --hide"),
        ("property idle: red & green -> apple", None, "idle is vacuous"),
    ],
)
def test_a_failure_says_why_and_changes_nothing(fruit_run, prop, text, limit, message):
    model = load(fruit_run)
    before, epochs = model.rulebook, len(model.history)
    with pytest.raises(RequirementError, match=message):
        model.enforce(prop(text), fruit(), max_accuracy_loss=limit)
    assert model.rulebook == before and len(model.history) == epochs


def test_a_repair_leaves_frozen_rules_alone(fruit_run, prop):
    model = load(fruit_run)
    model.freeze("apple", rule_id(model, "apple", "red", "round"))
    with pytest.raises(RequirementError, match="Frozen rules"):
        model.enforce(prop(FIRM), fruit(), allow_dropping=True)


def test_a_repair_uses_no_hidden_concept(prop):
    model = trained(hide="shiny")
    with pytest.raises(RequirementError, match="no repair exists"):
        model.enforce(prop("banana -> shiny"), fruit())
    model.enforce(prop("banana -> shiny | soft"), fruit())
    assert rules_of(model)["banana"] == {("yellow", "soft", "!round")}


@pytest.mark.parametrize("limit", [-0.1, 1, float("nan")])
def test_the_limit_is_a_share(fruit_run, prop, limit):
    with pytest.raises(InputError, match=r"0\.01 is one point"):
        load(fruit_run).enforce(prop(FIRM), fruit(), max_accuracy_loss=limit)


def test_a_rule_is_dropped_only_if_allowed(fruit_run, prop):
    model, path = load(fruit_run), prop("!banana")
    with pytest.raises(RequirementError, match="dropping rules was not allowed"):
        model.enforce(path, fruit())
    model.enforce(path, fruit(), allow_dropping=True)
    assert rules_of(model)["banana"] == set() and len(rules_of(model)["apple"]) == 2
