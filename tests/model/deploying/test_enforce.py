"""Training to a specification ends with a model that passes, or leaves the model as it was."""

import numpy as np
import pandas as pd
import pytest
import torch

import cmr_model
from cmr_model import Examples, Reasoner, RequirementError, Vocabulary, load
from cmr_verify import Group, InputError, check
from cmr_verify.toolkit import Specification
from tests.model.toys import (
    FRUIT,
    QUICK,
    fruit,
    obeys_its_theory,
    photos,
    rule_id,
    rules_of,
    seeing,
    trained,
)

pytestmark = pytest.mark.filterwarnings("ignore::cmr_model.core.errors.Note")

FIRM = "property firm: apple -> !soft\ncover: apple"
FIRM_RULES = "forall r in rules(apple): fires(apple, r) -> !soft"


@pytest.mark.parametrize("fitted", [True, False])
def test_the_cost_is_the_rows_that_the_specification_forbids(fruit_run, prop, fitted):
    model = load(fruit_run) if fitted else Reasoner(FRUIT, **QUICK)
    test, path = fruit(seed=2), prop(FIRM)
    with pytest.warns(UserWarning, match="the data contradict the policy"):
        done = model.enforce(path, fruit(), fruit(100, 1), test)
    assert [(str(g), g.metadata["property"]) for g in done.guards] == [
        ("veto apple <- soft", "firm")
    ]
    assert check(model.rulebook, path, strict=True).ok and obeys_its_theory(model, test)
    soft_apples = (test.tasks[:, 0] * test.concepts[:, 4]).mean().item()
    assert done.accuracy_before == 1 and done.accuracy_loss == pytest.approx(soft_apples)
    assert model.evaluate(test).accuracy == done.accuracy_after and not done.edits


@pytest.mark.parametrize("fitted", [True, False])
def test_always_stopping_for_a_pedestrian_costs_a_right_model_nothing(prop, fitted):
    concepts = torch.randint(2, (300, 3), generator=torch.Generator().manual_seed(0))
    data = Examples(concepts.float(), concepts, concepts[:, :2].any(1))
    model = Reasoner(Vocabulary(["red", "pedestrian", "rain"], ["stop"]), **QUICK)
    if fitted:
        model.fit(data)
    done = model.enforce(path := prop("pedestrian -> stop"), data, max_accuracy_loss=0)
    assert list(map(str, done.guards)) == ["must stop <- pedestrian"] and not done.warnings
    assert (done.accuracy_before, done.accuracy_after) == (1, 1) and check(model.rulebook, path).ok


def test_requirements_between_tasks_bind_a_selector_on_the_embedding(prop):
    model, data = seeing(selector="embedding", epochs=5), photos()
    path = prop("!(apple & banana)\nred & round -> apple\nshiny & yellow -> apple | banana")
    done = model.enforce(path, data)
    assert check(model.rulebook, path, strict=True).ok and obeys_its_theory(model, data)
    _, _, yellow, round_, _, shiny = data.concepts.bool().T
    assert done.accuracy_loss == pytest.approx((yellow & round_ & shiny).numpy().mean(), abs=0.03)


def test_a_model_that_passes_is_left_alone(fruit_run, prop):
    model = load(fruit_run)
    before = model.rulebook
    done = model.enforce(prop("apple -> round"), fruit(), max_accuracy_loss=0)
    assert (done.edits, done.guards, done.accuracy_loss) == ((), (), 0)
    assert model.rulebook.tasks == before.tasks


@pytest.mark.parametrize(
    ("text", "limit", "message"),
    [
        (FIRM, 0.01, r"costs \d+\.\d\d points of accuracy .* the limit is 1"),
        ("apple -> soft\napple -> !soft\nproperty p: red -> apple", None, "no decision is right"),
        ("independent(apple, soft)", None, "train with --hide"),
        ("property idle: red & green -> apple", None, "idle is vacuous"),
    ],
)
@pytest.mark.parametrize("fitted", [True, False])
def test_a_failure_says_why_and_changes_nothing(fruit_run, prop, text, limit, message, fitted):
    model = load(fruit_run) if fitted else Reasoner(FRUIT, **QUICK)
    before, epochs = model.state.rulebook, len(model.history)
    with pytest.raises(RequirementError, match=message):
        model.enforce(prop(text), fruit(), max_accuracy_loss=limit)
    assert model.state.rulebook == before and len(model.history) == epochs


def test_a_task_that_is_left_constant_is_named(fruit_run, prop):
    model = load(fruit_run)
    (warning,) = model.enforce(prop("!banana"), fruit()).warnings
    assert warning == '"banana" is left constant: it is false on every training row'


def test_a_guard_may_read_a_hidden_concept_and_says_so(prop):
    model = trained(hide="shiny")
    with pytest.warns(UserWarning, match="a guard reads shiny"):
        model.enforce(path := prop("banana -> shiny"), fruit())
    assert check(model.rulebook, path).ok


def test_what_is_said_of_the_rules_takes_a_repair(fruit_run, prop):
    model, path = load(fruit_run), prop(FIRM_RULES)
    done = model.enforce(path, fruit())
    assert [(edit.concept, edit.new) for edit in done.edits] == [("soft", "negative")]
    assert check(model.rulebook, path).ok


def test_a_repair_leaves_frozen_rules_alone(fruit_run, prop):
    model = load(fruit_run)
    model.freeze("apple", rule_id(model, "apple", "red", "round"))
    with pytest.raises(RequirementError, match="Frozen rules"):
        model.enforce(prop(FIRM_RULES), fruit(), allow_dropping=True)


def test_a_repair_uses_no_hidden_concept(prop):
    model, text = trained(hide="shiny"), "forall r in rules(banana): fires(banana, r) -> shiny"
    with pytest.raises(RequirementError, match="no repair exists"):
        model.enforce(prop(text), fruit())
    model.enforce(prop(f"{text} | soft"), fruit())
    assert rules_of(model)["banana"] == {("yellow", "soft", "!round")}


def test_a_rule_is_dropped_only_if_allowed(fruit_run, prop):
    model, path = load(fruit_run), prop("forall r in rules(banana): !fires(banana, r)")
    with pytest.raises(RequirementError, match="dropping rules was not allowed"):
        model.enforce(path, fruit())
    model.enforce(path, fruit(), allow_dropping=True)
    assert rules_of(model)["banana"] == set() and len(rules_of(model)["apple"]) == 2


@pytest.mark.parametrize("limit", [-0.1, 1, float("nan")])
def test_the_limit_is_a_share(fruit_run, prop, limit):
    with pytest.raises(InputError, match=r"0\.01 is one point"):
        load(fruit_run).enforce(prop(FIRM), fruit(), max_accuracy_loss=limit)


def test_rules_ignore_keeps_a_concept_out_from_the_start(prop):
    model = Reasoner(FRUIT, **QUICK)
    assert not model.enforce(prop("rules_ignore(apple, soft)"), fruit()).edits
    assert "soft" not in model.rulebook.task("apple").concepts


def test_the_cuts_are_the_constants_however_they_are_written(prop):
    prop('let old = "age>=65"  # not "age>=99"', "names.prop")
    text = """include "names.prop"
        assume age <= 120.5
        property a: forall n in [16, 17]: age == n + 1 -> !y
        property b given pay > 0: old -> y
        property c: increasing(y, group(pay))
        property d: increasing(y, pay >= 50)"""
    groups = [Group(n, "ordered", (f"{n}>=40", f"{n}>=50")) for n in ("age", "pay")]
    concepts = [name for group in groups for name in group.concepts]
    cuts = Specification.read(prop(text)).cuts(Vocabulary(concepts, ["y"], groups).outline())
    assert [cut.name(name) for name in sorted(cuts) for cut in sorted(cuts[name])] == [
        *["age>=17", "age>17", "age>=18", "age>18", "age>=65", "age>120.5", "pay>0", "pay>=50"]
    ]


@pytest.fixture(scope="module")
def loans():
    random = np.random.default_rng(0)
    frame = pd.DataFrame(
        {
            "age": random.integers(14, 70, 400),
            "sex": random.choice(["f", "m"], 400),
            "job": random.choice(["paid", "own", "none"], 400),
        }
    )
    frame["loan"] = (frame.job != "none") & (frame.age >= 18)
    frame.loc[::25, "age"] = np.nan
    return frame


NEURAL = {"selector": "concepts", "epochs": 2, "width": 8, "positive": True}


def test_a_table_gets_the_cuts_and_hides_the_columns_of_its_specification(loans, prop):
    path = prop(
        'age < 18 -> !"loan=True"\nage > 66.5 & job == paid -> "loan=True"\n'
        'independent("loan=True", group(sex))'
    )
    model = cmr_model.train(loans, "loan", enforce=path, **NEURAL)
    assert {"age>=18", "age>66.5"} <= set(model.vocabulary.concepts)
    assert model.enforcement.hidden == ("sex",) and model.held_out.accuracy > 0.95
    assert check(model.rulebook, path, strict=True).ok


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('increasing("loan=True", group(age))', "--selector rules"),
        (
            'property a: age < 30 -> !"loan=True"\nproperty b: age > 20 -> "loan=True"',
            "no decision is right",
        ),
    ],
)
def test_what_cannot_be_met_is_refused_before_training(loans, prop, text, message):
    steps = []
    with pytest.raises(RequirementError, match=message):
        cmr_model.train(loans, "loan", enforce=prop(text), on_step=steps.append, **NEURAL)
    assert not steps


def test_a_required_proof_reads_raw_numbers_and_covers_no_unseen_category(loans, prop):
    model = cmr_model.train(
        loans, "loan", cut={"age": [18, 65]}, veto='"loan=True" <- "job=none"', **NEURAL
    )
    model.require(prop('assume young: age < 30\njob == none -> !"loan=True"'))
    rows = {"age": [29.5, 30, 20, 20], "sex": ["f", "f", "x", "f"], "job": ["own"] * 3 + ["no job"]}
    errors = model.decide(pd.DataFrame(rows))["error"]
    assert errors.isna().tolist() == [True, False, True, False]
    assert "young" in errors[1] and '"no job" was not seen' in errors[3]
    concepts = model.predict(pd.DataFrame(rows)[:1]).concepts.astype("float32")
    assert "young" in model.decide(concepts)["error"][0]  # 18 <= age < 65 is open
