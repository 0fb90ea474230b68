"""Every documented method of a model with rules, on every kind of such model.

A new kind of model joins by an entry in `KINDS`.
"""

import copy
import pickle
from dataclasses import replace
from functools import cache

import numpy as np
import onnxruntime
import pytest
from sklearn.tree import DecisionTreeClassifier

import cmr_model
from cmr_model import Reasoner, RequirementError, RuleListModel, load
from cmr_verify import InputError, Rule, Theory, entails
from tests.model.toys import (
    FRUIT,
    QUICK,
    Encoder,
    fruit,
    literals,
    obeys_its_theory,
    photos,
    seeing,
)

KINDS = {
    "rule list": (lambda: RuleListModel(FRUIT), fruit),
    "network on given concepts": (lambda: Reasoner(FRUIT, **QUICK), fruit),
    "network with an encoder": (lambda: seeing(epochs=5), photos),
    "selector on both": (lambda: seeing(epochs=5, selector="both"), photos),
}
RED, GREEN, YELLOW, ROUND, SOFT, SHINY = fruit(seed=1).concepts.bool().numpy().T
APPLE, BANANA = fruit(seed=1).tasks.bool().numpy().T


@pytest.fixture(params=KINDS)
def kind(request):
    return request.param


@pytest.fixture
def untrained(kind):
    return KINDS[kind][0]()


@pytest.fixture
def train(kind):
    return KINDS[kind][1]()


@pytest.fixture
def test(kind):
    return KINDS[kind][1](seed=1)


@cache
def _trained(kind):
    make, examples = KINDS[kind]
    return make().fit(examples())


@pytest.fixture
def model(kind):
    return copy.deepcopy(_trained(kind))


@pytest.fixture
def reloaded(kind, tmp_path):
    def reload(model, **options):
        model.save(tmp_path / "run", overwrite=True)
        encoder = Encoder() if KINDS[kind][1] is photos else None
        return load(tmp_path / "run", encoder, **options)

    return reload


def rule_with(model, task, literal):
    return next(rule for rule in model.rulebook.task(task).rules if literal in literals(rule))


def said(model, examples):
    return model.predict(examples).tasks.T


def test_it_learns_and_decides_by_its_rulebook(model, test):
    assert model.evaluate(test).accuracy == 1
    assert obeys_its_theory(model, test)
    assert entails(Theory(model.rulebook), "apple -> round")


def test_it_refuses_to_decide_or_be_saved_untrained(untrained, test, tmp_path):
    for use in (untrained.predict, untrained.evaluate, lambda _: untrained.save(tmp_path)):
        with pytest.raises(InputError, match="not trained"):
            use(test)


def test_one_row_is_decided_as_among_many(model, test):
    together = model.predict(test.inputs)
    for at in range(5):
        alone = model.predict(test.inputs[at : at + 1])
        for name in ("concepts", "selected", "tasks", "rules_only"):
            assert np.array_equal(getattr(alone, name)[0], getattr(together, name)[at])
        assert np.allclose(alone.scores[0], together.scores[at], atol=1e-5)


def test_training_reports_its_progress(untrained, train, test):
    steps, epochs = [], []
    untrained.fit(train, test, on_step=steps.append, on_epoch=epochs.append)
    assert steps and epochs[-1].accuracy == 1
    assert len(untrained.history) == len(epochs)


def test_an_interrupted_training_leaves_the_model_as_it_was(model, train):
    def interrupt(_):
        raise KeyboardInterrupt

    before = model.rulebook, list(model.history), model.settings
    with pytest.raises(KeyboardInterrupt):
        model.fit(train, on_step=interrupt, seed=7)
    assert (model.rulebook, model.history, model.settings) == before


def test_a_concept_that_is_set_takes_its_group_along(model, test):
    predictions = model.predict(test, {"yellow": True})
    assert (predictions.concepts[:, :3] == [False, False, True]).all()
    assert not predictions.tasks[:, 0].any()
    assert obeys_its_theory(model, test, {"red": False})
    assert model.evaluate(test, set_concepts=test.concepts).accuracy == 1


def test_every_decision_has_a_reason_for_each_task(model, test):
    reasons = model.explain(test.inputs[:3])
    assert [[each.tasks for each in row] for row in reasons] == [[("apple",), ("banana",)]] * 3
    assert reasons == model.explain(model.predict(test.inputs[:3]))


def test_an_added_rule_decides_at_once_and_survives_training(model, train, test):
    added = model.add_rule("apple <- shiny & !soft")
    predictions = model.predict(test)
    assert (predictions.tasks[:, 0] == (APPLE | SHINY & ~SOFT)).all()
    assert ((predictions.selected[:, 0] == added) == (SHINY & ~SOFT)).all()
    rule = model.fit(train).rulebook.task("apple").rule_by_id[added]
    assert literals(rule) == ("shiny", "!soft")
    assert rule.metadata["expert"] and rule.metadata["frozen"]


def test_rules_can_be_added_before_training(untrained, train, test):
    assert untrained.add_rule("apple <- red & round") == 1
    assert untrained.fit(train).evaluate(test).accuracy == 1
    assert literals(untrained.rulebook.task("apple").rule_by_id[1]) == ("red", "round")


def test_a_trees_rules_are_added(model, test):
    concepts = fruit().concepts.numpy()
    tree = DecisionTreeClassifier(random_state=0).fit(concepts, concepts[:, 4] * concepts[:, 5])
    assert len(model.add_tree(tree, "banana")) == 1
    assert (said(model, test)[1] == (BANANA | SOFT & SHINY)).all()


def test_a_removed_rule_is_gone_and_so_is_its_id(model, test):
    ids = list(model.rulebook.task("banana").rule_by_id)
    for rule in model.rulebook.task("banana").rules:
        if not rule.never:
            model.remove("banana", rule.id)
    assert not said(model, test)[1].any()
    assert model.add_rule("banana <- soft") > max(ids)


def test_a_veto_beats_a_must(model, test):
    assert model.veto("apple <- shiny") == 1
    must = model.must("apple <- soft")
    predictions = model.predict(test)
    assert (predictions.tasks[:, 0] == ((APPLE | SOFT) & ~SHINY)).all()
    assert (predictions.selected[SOFT & ~SHINY, 0] == must).all()
    assert obeys_its_theory(model, test)
    with pytest.raises(InputError, match="never trained"):
        model.freeze("apple", must, frozen=False)


def test_a_class_set_names_exactly_one_class(model, test):
    model.add_classes("banana")
    assert (said(model, test) == [APPLE, ~APPLE]).all()
    assert obeys_its_theory(model, test)


def test_a_rule_is_frozen_and_released(model):
    rule = rule_with(model, "apple", "round")
    model.freeze("apple", rule.id)
    assert model.rulebook.task("apple").rule_by_id[rule.id].metadata["frozen"]
    model.freeze("apple", rule.id, frozen=False)
    assert model.rulebook.task("apple").rule_by_id[rule.id] == rule


def test_a_forbidden_concept_stays_out_through_training_and_saving(model, train, reloaded):
    model.forbid("round")
    model = reloaded(model).fit(train)
    assert all("round" not in task.concepts for task in model.rulebook.tasks)
    with pytest.raises(InputError, match='"round" may not be negative'):
        model.add_rule("banana <- !round")


@pytest.mark.parametrize("role", ["positive", "POSITIVE", ["Positive"]])
def test_a_ban_in_one_rule_is_kept_and_freezes_nothing(model, role, train, reloaded):
    number = model.add_rule("banana <- soft & yellow", frozen=False)
    before = model.rulebook
    model.forbid("yellow", role, task="banana", rule=number)
    model = reloaded(model)
    rule = model.rulebook.task("banana").rule_by_id[number]
    assert literals(rule) == ("soft",) and "frozen" not in rule.metadata
    with pytest.raises(InputError, match=f"may not be positive in rule {number}"):
        model.apply(before)
    assert "yellow" not in model.fit(train).rulebook.task("banana").rule_by_id[number].positive
    model.add_rule("banana <- yellow")


def test_an_applied_rulebook_is_the_models(model, train, test):
    apple, banana = model.rulebook.tasks
    rule = next(rule for rule in banana.rules if not rule.never)
    wider = replace(rule, positive=("yellow",), negative=())
    rules = tuple(wider if each is rule else each for each in banana.rules)
    edited = replace(model.rulebook, tasks=(apple, replace(banana, rules=rules)))
    assert model.apply(edited) == [("banana", rule.id)]
    assert (said(model, test)[1] == YELLOW).all()
    assert model.rulebook.task("banana").rule_by_id[rule.id].metadata["frozen"]
    tuned = model.tune_selector(train).rulebook.task("banana").rule_by_id[rule.id]
    assert literals(tuned) == ("yellow",)


def test_a_rulebook_with_other_tasks_is_not_applied(model):
    apple, banana = model.rulebook.tasks
    other = replace(model.rulebook, tasks=(apple, replace(banana, name="pear", rules=(Rule(1),))))
    with pytest.raises(InputError, match="differ in tasks"):
        model.apply(other)


@pytest.mark.parametrize("state", ["untrained", "model"])
def test_a_specification_is_enforced_and_its_cost_measured(state, kind, request, train, test, prop):
    model = request.getfixturevalue(state)
    path = prop("property firm: apple -> !shiny\nproperty soft: soft & yellow -> banana")
    done = model.enforce(path, train, test=test)
    assert done.report.ok and {guard.kind for guard in done.guards} == {"veto", "must"}
    assert done.accuracy_before == 1 and done.accuracy_after == model.evaluate(test).accuracy < 1
    assert not (said(model, test)[0] & SHINY).any()


def test_a_specification_that_costs_too_much_changes_nothing(model, train, prop):
    before = model.rulebook, list(model.history)
    with pytest.raises(RequirementError, match="costs"):
        model.enforce(prop("apple -> !shiny"), train, max_accuracy_loss=0.01)
    assert (model.rulebook, model.history) == before


def test_a_specification_that_already_holds_changes_no_rule(model, train, prop):
    before = model.rulebook.tasks
    done = model.enforce(prop("apple -> round"), train)
    assert model.rulebook.tasks == before and not done.guards and done.accuracy_loss == 0


def test_a_required_proof_follows_the_model(model, test, prop):
    assert not model.predict(test).proved.any()
    assert model.require(prop("apple -> round")).ok
    assert model.predict(test).proved.all()
    with pytest.raises(RequirementError, match="violated"):
        model.add_rule("apple <- shiny")
        model.predict(test)


def test_a_saved_or_pickled_model_is_the_same_model(model, test, reloaded):
    model.add_rule("banana <- soft & shiny")
    model.veto("apple <- soft")
    for other in (reloaded(model), pickle.loads(pickle.dumps(model))):
        assert type(other) is type(model) and other.rulebook == model.rulebook
        assert list(other.predict(test).decisions()) == list(model.predict(test).decisions())


def test_its_module_and_its_graph_decide_as_it_does(model, test, tmp_path):
    model.veto("apple <- shiny")
    expected = model.predict(test).tasks
    assert np.array_equal(model.module.eval()(test.inputs).tasks, expected)
    if not isinstance(model.module.encoder, Encoder):  # Tracing one takes seconds.
        assert cmr_model.export(model, tmp_path / "model.onnx").ok
        session = onnxruntime.InferenceSession(tmp_path / "model.onnx")
        assert np.array_equal(session.run(["tasks"], {"inputs": test.inputs.numpy()})[0], expected)


def test_a_threshold_moves_only_a_predicted_concept(model, kind, test):
    if KINDS[kind][1] is fruit:
        with pytest.raises(InputError, match="no thresholds"):
            model.set_threshold("soft", 0.9)
        return
    model.set_threshold("soft", 1 - 1e-15)
    assert model.thresholds == {"soft": 1 - 1e-15}
    assert not model.predict(test).concepts[:, 4].any()


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda m, _: m.add_rule("aple <- red"), 'did you mean "apple"'),
        (lambda m, _: m.add_rule("apple <- rond"), 'did you mean "round"'),
        (lambda m, _: m.add_rule("apple <- red | green"), "conjunction"),
        (lambda m, _: m.add_rule("apple <- red & green"), "cannot fire"),
        (lambda m, _: m.veto("apple <- red & green"), "true of no input"),
        (lambda m, _: m.remove("apple", 99), "has no rule 99"),
        (lambda m, _: m.freeze("apple", "1"), "whole number"),
        (lambda m, _: m.forbid("red", "bad"), "the roles: positive"),
        (lambda m, _: m.forbid("red", ["positive", "negative", "irrelevant"]), "no role would"),
        (lambda m, _: m.forbid("red", []), "the roles: positive"),
        (lambda m, _: m.forbid("red", [], task="apple", rule=1), "the roles: positive"),
        (lambda m, x: m.fit(x, width=3), "cannot change"),
        (lambda m, _: m.forbid("red", rule=1), "needs its task"),
        (lambda m, _: m.add_tree(DecisionTreeClassifier(), "apple"), "expected a fitted"),
        (lambda m, _: m.add_classes("pear"), "pear"),
        (lambda m, x: m.predict(x, {"red": True, "green": True}), "break the exactly_one group"),
        (lambda m, x: m.predict(x, {"red": "no"}), "True or False"),
        (lambda m, x: m.predict(x, x.concepts[:1]), "has shape"),
        (lambda m, x: m.fit(x, seeed=1), "no setting"),
    ],
)
def test_a_refused_call_changes_nothing(model, test, edit, message):
    before = model.rulebook
    with pytest.raises(InputError, match=message):
        edit(model, test)
    assert model.rulebook == before
