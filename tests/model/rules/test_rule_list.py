"""The default model of a plain table, through the commands and the Python interface."""

import json
import pickle
import subprocess
import sys
from copy import deepcopy
from dataclasses import replace

import numpy as np
import pytest

from cmr_model import (
    Examples,
    Reasoner,
    RequirementError,
    RuleListModel,
    load,
    measure_stability,
    train,
)
from cmr_model.api import apply, edit
from cmr_model.cli import cli
from cmr_model.core.errors import Note
from cmr_model.model.parts import Parts
from cmr_verify import InputError, Rule, Rulebook, check
from cmr_verify.cli import cli as verify
from cmr_verify.cli.running import status_of
from cmr_verify.rulebook.guards import obeys

pytestmark = pytest.mark.filterwarnings("ignore::cmr_model.core.errors.Note")
YES = "loan=yes"


def bodies(model, task=YES):
    rules = (rule for rule in model.rulebook.task(task).rules if not rule.never)
    return {frozenset([*rule.positive, *(f"!{name}" for name in rule.negative)]) for rule in rules}


def conforms(model, frame):
    rulebook = model.rulebook
    decisions = model.predict(frame).decisions()
    return all(obeys(unit, decision) for decision in decisions for unit in rulebook.units)


def test_the_true_rules_are_found_with_their_cut(loans):
    model = train(loans, "loan", positive="yes")
    assert isinstance(model, RuleListModel) and model.held_out.accuracy == 1
    assert bodies(model) == {frozenset(["owns"]), frozenset(["income>=37", "job=paid"])}
    assert [rule.id for rule in model.rulebook.tasks[0].rules] == [1, 2, 3]
    assert len(model.rulebook.numbers["income"].cuts) <= 8


def test_the_labels_of_held_out_rows_shape_nothing(loans):
    model = train(loans, "loan")
    held = [int(row) - 1 for row in model.source["test_rows"].split()]
    for _, rows in loans.loc[held].groupby("loan"):  # Their other columns change classes.
        loans.loc[rows.index, "income"] = rows.income.sort_values().to_numpy()
    loans.loc[held, "income"] = loans.income[held].to_numpy()[::-1]
    other = train(loans, "loan")
    assert other.held_out.accuracy < 1 and other.rulebook.tasks == model.rulebook.tasks


def test_fixed_cuts_stay_fixed(loans):
    model = train(loans, "loan", cut={"income": [30, 60]})
    assert list(model.rulebook.numbers["income"].cuts) == ["income>=30", "income>=60"]


def test_classes_get_one_each_and_abstain_only_when_asked(loans):
    loans["loan"] = loans.loan.where(~loans.defaulted, "ask")
    model = train(loans, "loan")
    assert model.held_out.accuracy == 1 and conforms(model, loans)
    assert check(model.rulebook, text='exactly(1, "loan=yes", "loan=no", "loan=ask")').ok
    cautious = train(loans, "loan", abstain=True)
    assert all(frozenset() not in bodies(cautious, task) for task in cautious.vocabulary.tasks)
    assert cautious.held_out.accuracy == 1


def test_several_targets_share_the_rules(loans):
    model = train(loans.assign(rich=loans.income >= 80), ["loan", "rich"])
    assert model.held_out.accuracy == 1 and conforms(model, loans)


@pytest.mark.parametrize("positive", ["yes", None])
def test_a_specification_is_met_by_guards_and_by_construction(loans, spec, positive):
    loans.loc[(loans.income > 85) | (loans.sex == "f") & (loans.income < 50), "loan"] = "no"
    path = spec(
        f'let loan = "{YES}"\n'
        "property fair: defaulted -> !loan\n"
        "property odd: 20 <= income < 23 & job == none -> !loan\n"
        "property due: income > 90 & job == paid & !defaulted -> loan\n"
        f'property more: increasing("{YES}", group(income))\n'
        f'property blind: independent("{YES}", group(sex))\n'
    )
    assert not check(train(loans, "loan", positive=positive).rulebook, path).ok
    model = train(loans, "loan", positive=positive, enforce=path)
    assert check(model.rulebook, path).ok and conforms(model, loans)
    assert model.enforcement.accuracy_before > model.enforcement.accuracy_after > 0.7
    assert check(model.fit(loans).rulebook, path).ok
    assert len(model.predict(loans.drop(columns="sex"))) == len(loans)


def test_a_failed_enforcement_leaves_the_model_as_it_was(loans, spec):
    model = train(loans, "loan", positive="yes")
    before = model.rulebook
    with pytest.raises(RequirementError, match="costs"):
        model.enforce(spec(f'owns -> !"{YES}"'), loans, max_accuracy_loss=0.01)
    assert model.rulebook == before


@pytest.mark.parametrize(
    "options", [{"positive": "yes"}, {}, {"selector": "concepts", "epochs": 3}]
)
def test_a_dear_mistake_is_avoided(loans, options):
    loans.loc[::3, "loan"] = "no"
    approved = [
        (model := train(loans, "loan", cost=cost, **options))
        .predict(loans)
        .tasks[:, model.vocabulary.task(YES)]
        .mean()
        for cost in ({}, "no=8")
    ]
    assert approved[0] > 0.3 and approved[1] < 0.05


@pytest.mark.parametrize("cost", ["maybe=2", "no=0", "no", "no=nan"])
def test_a_cost_needs_a_class_and_a_weight(loans, cost):
    with pytest.raises(InputError, match="cost"):
        train(loans, "loan", cost=cost)


def test_edits_take_effect_at_once_and_outlast_training(loans):
    model = train(loans, "loan", positive="yes")
    (owners,) = (rule.id for rule in model.rulebook.tasks[0].rules if rule.positive == ("owns",))
    model.remove(YES, owners)
    assert model.add_rule(f'"{YES}" <- "job=study" & defaulted') == 4
    model.forbid("income")
    expected = (loans.job == "paid") | (loans.job == "study") & loans.defaulted
    assert (model.predict(loans).tasks[:, 0] == expected).all()
    trained = bodies(model.fit(loans))
    assert frozenset(["job=study", "defaulted"]) in trained and len(trained) <= 2
    assert not any("income" in name for body in trained for name in body)
    with pytest.raises(InputError, match="may not be positive"):
        model.add_rule(f'"{YES}" <- "income>=37"')
    assert model.veto(f'"{YES}" <- defaulted') == 1 and model.must(f'"{YES}" <- owns') > 4
    said = model.predict(loans).tasks[:, 0]
    assert not said[loans.defaulted].any() and said[loans.owns & ~loans.defaulted].all()


def test_concepts_can_be_set_and_impossible_ones_are_refused(loans):
    model = train(loans, "loan", positive="yes")
    said = model.predict(loans, {"job=paid": True, "income>=37": True})
    assert said.tasks.all() and all(model.rulebook.admits(d.concepts) for d in said.decisions())
    network = model.as_network().predict(loans, {"job=paid": True, "income>=37": True})
    assert np.array_equal(said.concepts, network.concepts)
    with pytest.raises(InputError, match="break the at_most_one group"):
        model.predict(loans, {"job=paid": True, "job=none": True})
    with pytest.raises(InputError, match="break the"):
        model.predict(np.ones((1, len(model.vocabulary.concepts))))


def test_a_run_is_loaded_edited_and_applied(loans, tmp_path):
    model = train(loans, "loan", positive="yes", out=tmp_path / "a")
    assert np.array_equal(load(tmp_path / "a").predict(loans).scores, model.predict(loans).scores)
    with pytest.raises(InputError, match="takes a run of any kind"):
        Reasoner.load(tmp_path / "a")
    assert edit(tmp_path / "a", loans).held_out.accuracy == 1
    task = model.rulebook.tasks[0]
    rules = (*task.rules, Rule(9, ["defaulted"]))
    edited = replace(model.rulebook, tasks=[replace(task, rules=rules)])
    applied = apply(tmp_path / "a", edited, loans, out=tmp_path / "b")
    assert applied.changed == [(YES, 9)] and conforms(applied.model, loans)
    assert load(tmp_path / "b").predict(loans).tasks[loans.defaulted].all()
    edited.save(tmp_path / "a/rulebook.json")
    with pytest.raises(InputError, match="not what the weights decode to"):
        load(tmp_path / "a")


def test_what_needs_torch_gets_a_network_that_decides_alike(loans):
    model = train(loans, "loan")
    examples = Examples.of(model.read(loans))
    assert np.array_equal(model.module(examples.inputs).tasks, model.predict(examples).tasks)
    assert measure_stability(model, examples, samples=2).to_json()
    with pytest.raises(InputError, match="train with --selector concepts"):
        train(loans, "loan", epochs=1)


def test_the_commands(loans, spec, tmp_path, capsys):
    loans.to_csv(table := tmp_path / "loans.csv", index=False)
    run, path = str(tmp_path / "run"), str(spec(f'increasing("{YES}", group(income))'))
    assert status_of(cli, ["train", str(table), "--target", "loan", "--out", run]) == 0
    assert status_of(verify, ["check", f"{run}/rulebook.json", path, "--selector", "exact"]) == 0
    capsys.readouterr()
    loans.drop(columns=["sex", "defaulted"]).to_csv(table, index=False)
    options = ["--format", "json", "--require", path, "--selector", "exact"]
    assert status_of(cli, ["predict", run, str(table), *options]) == 0
    for decision in json.loads(capsys.readouterr().out)["decisions"]:
        assert (
            0.9 < decision["probability"] == pytest.approx(max(decision["probabilities"].values()))
        )
    loans[loans.loan == "no"].to_csv(table, index=False)
    assert status_of(cli, ["evaluate", run, str(table)]) == 0
    assert f"no positive example of {YES}" in capsys.readouterr().err
    assert Rulebook.load(f"{run}/rulebook.json").classes


def test_no_command_loads_torch_or_scikit_learn(loans, tmp_path):
    loans.to_csv(tmp_path / "t.csv", index=False)
    commands = [
        "train t.csv --target loan --test-fraction 0 --out a",  # Then it fits no plain classifier.
        "evaluate a t.csv",
        "predict a t.csv",
        "edit a --forbid sex --data t.csv --out b",
        "apply a b/rulebook.json --data t.csv --out c",
    ]
    code = (
        "import sys; from cmr_model.cli import cli; from cmr_verify.cli.running import status_of\n"
        f"assert not any(status_of(cli, command.split()) for command in {commands})\n"
        "assert not {'torch', 'sklearn', 'scipy'} & sys.modules.keys()"
    )
    subprocess.run([sys.executable, "-c", code], cwd=tmp_path, check=True, capture_output=True)


@pytest.mark.parametrize("options", [{}, {"selector": "concepts", "epochs": 1}])
def test_each_of_several_targets_has_exactly_one_class(loans, options):
    model = train(loans, ["loan", "job"], **options)
    assert check(model.rulebook, text='exactly(1, "loan=*")\nexactly(1, "job=*")').ok


def test_a_premise_that_the_learned_rules_never_meet_is_a_warning(loans, spec):
    path = spec(f'"{YES}" & !owns & income < 20 -> defaulted\n!owns & income < 20 -> !"{YES}"')
    with pytest.warns(Note, match="--require refuse a vacuous statement"):
        model = train(loans, "loan", enforce=path)
    with pytest.raises(RequirementError, match=r"!a \| b"):
        model.require(path)


def test_the_guards_that_are_reported_are_those_saved(loans, spec):
    path = spec(f'property up: increasing("{YES}", group(income))\nincome < 20 & owns -> "{YES}"')
    model = train(loans, "loan", enforce=path)
    assert f'must "{YES}" <- owns' in map(str, model.enforcement.guards)
    model.drop_specification()
    with pytest.warns(Note, match="may overrule those for"):
        model.veto(f'"{YES}" <- defaulted')


@pytest.mark.parametrize("options", [{}, {"selector": "concepts", "epochs": 1}])
def test_a_guard_on_a_hidden_column_is_never_silent(loans, spec, options):
    model = train(loans, "loan", hide="sex", **options)
    before = deepcopy(model)
    with pytest.warns(Note, match="a guard reads sex=f, which is hidden"):
        model.must(f'"{YES}" <- "sex=f"')
    with pytest.warns(Note, match="a guard reads sex=f, which is hidden"):
        before.apply(model.rulebook)
    path = spec(f'independent("{YES}", group(sex))\nsex == f & defaulted -> !"{YES}"')
    with pytest.raises(RequirementError, match="no other requirement may name them"):
        train(loans, "loan", enforce=path, **options)


def test_an_edit_by_another_thread_cannot_come_between_proof_and_decision(loans, spec, monkeypatch):
    model = train(loans, "loan", enforce=(path := spec(f'defaulted -> !"{YES}"')))
    model.require(spec(path.read_text() + f'\n"{YES}" & !owns -> job == paid'))
    decide, proved = Parts.decide, model.predict(loans)

    def overtaken(*arguments):
        model.add_rule(f'"{YES}" <- "job=none"')
        return decide(*arguments)

    with monkeypatch.context() as patch:
        patch.setattr(Parts, "decide", overtaken)
        assert (model.predict(loans).tasks == proved.tasks).all()
    with pytest.raises(RequirementError):
        model.predict(loans)


def test_an_error_comes_back_whole_from_another_process(loans):
    with pytest.raises(InputError) as caught:
        train(loans, "loan").predict(loans.assign(income="x"))
    copy = pickle.loads(pickle.dumps(caught.value))
    assert (type(copy), str(copy), copy.args) == (caught.type, str(caught.value), caught.value.args)
