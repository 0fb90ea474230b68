"""Enforced policies and the examples of docs/figures.md, on real data."""

import subprocess
import sys
from pathlib import Path
from unittest.mock import patch

import pytest
import torch

from benchmarks.deploy.noisy import write_noisy_mushrooms
from cmr_model import Reasoner, RequirementError, Vocabulary, load
from cmr_model.api.rows import read_held_out, read_splits
from cmr_model.cli import cli
from cmr_model.learn.neural.examples import Examples
from cmr_model.model import enforcing
from cmr_verify import Rulebook, check
from cmr_verify.cli.running import status_of
from cmr_verify.selector.network import Network

ROOT = Path(__file__).resolve().parents[3]
MNIST, COMPAS = ROOT / "examples/mnist_add", ROOT / "examples/compas"
HIGH_RISK = ("--target", "high_risk", "--positive", 1)


def train(*arguments, out):
    assert status_of(cli, ["train", *map(str, arguments), "--out", str(out)]) == 0
    return load(out)


def decide(model, witness):
    row = [[concept in witness.concepts for concept in model.vocabulary.concepts]]
    return next(model.predict(torch.tensor(row).float()).decisions())


def test_the_right_sum_needs_the_exact_selector():
    files = MNIST / "rulebook.json", MNIST / "right_sum.prop"
    (free,), (exact,) = (check(*files, selector=kind).results for kind in ("free", "exact"))
    assert (free.verdict, free.cause) == ("violated", "selector")
    assert (exact.verdict, exact.instances, exact.vacuous) == ("holds", 100, False)


def shipped_reasoner():
    """The shipped rules and selector in a torch model, whose inputs are the digits."""
    rulebook = Rulebook.load(MNIST / "rulebook.json")
    names = Vocabulary(rulebook.concepts, list(rulebook.task_by_name), rulebook.groups)
    digits = torch.eye(10).repeat(1, 2)
    model = Reasoner(names, epochs=1, rules=0).fit(Examples(digits, digits, torch.zeros(10, 19)))
    model.apply(rulebook)
    network, selector = Network.load(rulebook), model.module.selector.requires_grad_(False)
    selector.from_concepts.weight[:] = torch.tensor(network.w1)
    selector.from_concepts.bias[:] = torch.tensor(network.b1)
    for task, rows in network.rows.items():
        at = names.task(task), [rule_id - 1 for rule_id in rows]
        for name, array in [("output", "w2"), ("shortcut", "shortcut"), ("bias", "b2")]:
            values = getattr(network, array)[list(rows.values())]
            getattr(selector, name)[at] = torch.tensor(values).float()
    return model


def test_torch_reproduces_the_counterexample_of_a_spoiled_weight(tmp_path):
    model, right_sum = shipped_reasoner(), MNIST / "right_sum.prop"
    model.save(tmp_path / "sound")
    sound = load(tmp_path / "sound", require=right_sum, selector="exact")
    rule = next(r for r in model.rulebook.task("sum_7").rules if r.positive == ("d0_3", "d1_4"))
    model.module.selector.shortcut[7, rule.id - 1, 3] = -100
    model.save(tmp_path / "spoiled")

    (result,) = check(tmp_path / "spoiled/rulebook.json", right_sum, selector="exact").results
    assert result.verdict == "violated" and result.bindings == {"a": 3, "b": 4}
    decision = decide(load(tmp_path / "spoiled"), result.witness)
    assert decision.selected["sum_7"] == result.witness.selected["sum_7"] != rule.id
    assert not decision.tasks["sum_7"] and decide(sound, result.witness).tasks["sum_7"]
    with pytest.raises(RequirementError, match="always_the_right_sum is violated"):
        load(tmp_path / "spoiled", require=right_sum, selector="exact")


@pytest.fixture
def compas(shared, tmp_path):
    source = shared / "data/compas/compas-scores-two-years-reduced.csv"
    table = tmp_path / "compas.csv"
    subprocess.run([sys.executable, COMPAS / "prepare.py", source, table], check=True)
    return table


@pytest.mark.slow
def test_compas_depends_on_race_unless_it_is_hidden(compas, tmp_path):
    table, race = compas, COMPAS / "race.prop"
    free = train(table, *HIGH_RISK, out=tmp_path / "free")
    result = check(tmp_path / "free/rulebook.json", race, selector="exact").results[0]
    assert result.verdict == "violated"
    one, other = (decide(free, each) for each in (result.witness, result.witness.other))
    assert one.tasks == result.witness.tasks != other.tasks
    assert all(concept.startswith("race=") for concept in one.concepts ^ other.concepts)

    train(table, *HIGH_RISK, "--hide", "race", out=tmp_path / "blind")
    blind = load(tmp_path / "blind", require=race)
    test = read_held_out(blind, table, {})[1]
    seeing = free.evaluate(read_held_out(free, table, {})[1]).accuracy
    assert len(test) == 1234 and blind.predict(test).proved.all()
    assert blind.evaluate(test).accuracy > max(0.7, seeing - 0.03)


@pytest.mark.slow
def test_noisy_mushrooms_are_never_edible_if_foul(shared, tmp_path):
    noisy, clean = tmp_path / "noisy.csv", tmp_path / "clean.csv"
    write_noisy_mushrooms(shared / "data/uci/mushroom.csv", noisy, clean, seed=1)
    foul = ROOT / "properties/mushroom.prop"
    options = [noisy, "--target", "class", "--positive", "e", "--test-fraction", 0]
    free = train(*options, out=tmp_path / "free")
    enforced = train(*options, "--enforce", foul, out=tmp_path / "enforced")
    assert not check(tmp_path / "free/rulebook.json", foul).ok
    assert check(tmp_path / "enforced/rulebook.json", foul, strict=True).ok
    test = free.read(clean)
    assert enforced.evaluate(test).accuracy >= free.evaluate(test).accuracy - 0.01 > 0.97


@pytest.mark.slow
def test_training_on_wins_back_some_of_what_a_repair_costs(compas, prop, tmp_path):
    model = train(compas, *HIGH_RISK, "--selector", "concepts", out=tmp_path / "free")
    examples, validation, _ = read_splits(model, compas, {})
    path = prop(
        'forall r in rules("high_risk=1"):\n'
        '    "sex=Female" & !"priors_count>=4" -> !fires("high_risk=1", r)'
    )
    costs = []
    for rounds in (0, enforcing._MOST_RETRAININGS):
        with patch.object(enforcing, "_MOST_RETRAININGS", rounds):
            model = load(tmp_path / "free")
            costs.append(model.enforce(path, examples, validation).accuracy_loss)
        assert check(model.rulebook, path).ok
    assert costs[1] < costs[0]
