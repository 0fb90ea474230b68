"""Seeding, the objective's options and pruning, on problems with known rules."""

import math
from dataclasses import replace

import pandas as pd
import pytest
import torch
from torch.utils.data import TensorDataset

from cmr_model import CMR, Batch, Examples, Reasoner, Settings, Vocabulary
from cmr_model.core.splits import split
from cmr_model.learn.neural.compiling import decode
from cmr_model.learn.neural.pruning import prune
from cmr_model.learn.search import covering
from cmr_verify import InputError
from tests.model.toys import (
    FRUIT,
    QUICK,
    TRUE_RULES,
    Encoder,
    fruit,
    obeys_its_theory,
    photos,
    rules_of,
    seeing,
    trained,
)


def chance(shape, seed=0):
    return torch.rand(shape, generator=torch.Generator().manual_seed(seed))


def test_defaults_find_the_true_rules_and_no_others():
    model = Reasoner(FRUIT).fit(fruit())
    assert rules_of(model) == TRUE_RULES
    assert sum(len(task.rules) for task in model.rulebook.tasks) == 3
    assert model.evaluate(fruit(seed=1)).accuracy == 1


def test_long_training_does_not_wear_short_rules_away():
    assert rules_of(trained(epochs=100, learning_rate=0.02, width=100)) == TRUE_RULES


def test_prototypes_state_all_that_their_examples_share():
    assert rules_of(trained(prototypes=True))["banana"] == {("yellow", "!red", "!green", "!round")}


def test_a_sample_of_many_rows_finds_the_same_rules(monkeypatch):
    monkeypatch.setattr(covering, "_SEARCHED_ROWS", 200)
    concepts = chance((3000, 14)) < 0.5
    labels = concepts[:, 0] & concepts[:, 1] | concepts[:, 2] & ~concepts[:, 3]
    model = Reasoner(Vocabulary(list("abcdefghijklmn"), ["y"]), epochs=1)
    model.fit(Examples(concepts, concepts, labels))
    assert rules_of(model) == {"y": {("a", "b"), ("c", "!d")}}


@pytest.mark.parametrize("prototypes", [False, True])
def test_wrong_labels_do_not_widen_the_rules(prototypes):
    clean = fruit(1500)
    noisy = replace(clean, tasks=clean.tasks.bool() ^ (chance((1500, 2)) < 0.05))
    model = Reasoner(FRUIT, prototypes=prototypes, epochs=20).fit(noisy)
    assert model.module.objective.label_noise == pytest.approx(0.05, abs=0.015)
    assert model.evaluate(fruit(seed=1)).rules_only_accuracy == 1


@pytest.mark.parametrize(("beta", "exceptions_kept"), [(None, True), (1.0, False)])
def test_the_chosen_beta_keeps_a_rules_rare_cases(beta, exceptions_kept):
    concepts = chance((2000, 2)) < torch.tensor([0.5, 0.97])
    examples = Examples(concepts, concepts, concepts[:, 0])
    settings = {"prototypes": True, "beta": beta, "learning_rate": 0.02, "epochs": 10}
    model = Reasoner(Vocabulary(["cause", "usual"], ["y"]), **settings).fit(examples)
    assert rules_of(model)["y"] == {("cause",) if exceptions_kept else ("cause", "usual")}


def test_labels_that_nothing_explains_get_the_common_answer():
    concepts, labels = chance((40, 2)) < 0.5, chance(40, 1) < 0.7
    model = Reasoner(Vocabulary(["a", "b"], ["y"]), epochs=1)
    examples = Examples(concepts, concepts, labels)
    assert model.fit(examples).evaluate(examples).accuracy >= labels.sum().item() / 40


def test_a_selector_that_passes_over_right_rules_is_pointed_out():
    model = trained()
    model.module.selector.bias.data[0, 0] = -100
    assert "passes over right ones" in model.evaluate(fruit()).warnings()[0]


def test_a_catch_all_rule_does_not_displace_the_telling_ones():
    concepts = chance((2000, 4)) < 0.5
    labels = concepts[:, 0] & concepts[:, 1] | (chance(2000, 1) < 0.03)
    model = Reasoner(Vocabulary(list("abcd"), ["y"]), label_noise=0, epochs=1)
    assert ("a", "b") in rules_of(model.fit(Examples(concepts, concepts, labels)))["y"]


def test_the_rules_of_noisy_classes_neither_overlap_nor_leave_gaps():
    concepts = chance((300, 5)) < 0.5
    yes = chance(300, 1) < (concepts[:, :3].sum(1) + 0.5) / 4
    model = Reasoner(Vocabulary(list("abcde"), ["no", "yes"], exclusive=True), epochs=1)
    model.fit(Examples(concepts, concepts, torch.stack([~yes, yes], 1)))
    assert (model.predict(concepts).rules_only.sum(1) == 1).all()


def test_a_small_memory_leaves_the_rest_to_the_selector_and_says_so():
    model = trained(rules=1, label_noise=0, epochs=60, learning_rate=0.03)
    evaluation = model.evaluate(fruit(seed=1))
    assert rules_of(model)["apple"] == {("round", "!yellow")}
    assert evaluation.accuracy == 1 and evaluation.rules_only_accuracy < 0.95
    assert "does the classifying itself" in evaluation.warnings()[0]
    assert any(rule.never for rule in model.rulebook.task("apple").rules)


@pytest.mark.parametrize(("balance", "found"), [("auto", True), ("full", True), ("none", False)])
def test_a_rare_class_is_not_written_off(balance, found):
    concepts = chance((4000, 3)) < 0.05
    examples = Examples(concepts, concepts, concepts[:, 0] & (chance(4000, 1) < 0.3))
    model = Reasoner(Vocabulary(list("abc"), ["y"]), balance=balance, **QUICK).fit(examples)
    evaluation = model.evaluate(examples)
    assert (evaluation.tasks[0].recall > 0.9) == found
    assert any("always says no" in warning for warning in evaluation.warnings()) != found


def test_the_papers_random_start_with_resets_learns_and_is_pruned():
    settings = {"epochs": 60, "reset_every": 20, "learning_rate": 0.01, "width": 64}
    model = trained(start="random", rules=6, **settings)
    losses = [epoch.loss for epoch in model.history]
    assert losses[20] > 1.2 * losses[19] and losses[40] > 1.2 * losses[39]
    assert model.evaluate(fruit(seed=1)).accuracy == 1 and obeys_its_theory(model, fruit(seed=1))
    rules = [rule for task in model.rulebook.tasks for rule in task.rules if not rule.never]
    assert len(rules) < 12 and all(rule.metadata["uses"] for rule in rules)


def test_pruning_masks_spare_rules_and_keeps_a_needed_way_to_say_no():
    model = CMR(Vocabulary(["a"], ["y", "z"]))
    model.open_slots(3)
    logits = torch.tensor([[2.0, 0, 1], [1, 2, 0]])[:, None].expand(2, 2, 3)
    fires = torch.tensor([[[1, 0, 0], [1, 0, 0]], [[1, 0, 1], [0, 0, 1]]]).bool()
    prune(model, logits, fires, labels=torch.tensor([[1.0, 1], [0, 0]]))
    kept = [[(rule.id, rule.never) for rule in task.rules] for task in decode(model).rulebook.tasks]
    assert kept == [[(1, False), (2, True)], [(1, False)]]


@pytest.mark.parametrize(
    "settings", [{}, {"predicted_concepts": True}, {"inverse_frequency": True}]
)
def test_any_module_and_dataset(settings):
    data = photos()
    model = seeing(**settings).fit(TensorDataset(data.inputs, data.concepts, data.tasks))
    test = photos(seed=1)
    evaluation = model.evaluate(test)
    assert evaluation.accuracy == evaluation.concept_accuracy == evaluation.auc == 1
    assert (model.predict(test.inputs.double().numpy()).tasks == test.tasks.numpy()).all()
    assert (model.predict(TensorDataset(test.inputs)).tasks == test.tasks.numpy()).all()


def test_most_labels_may_be_missing():
    data = photos(800)
    concepts = data.concepts.masked_fill(chance((800, 6)) < 0.7, math.nan)
    tasks = data.tasks.masked_fill(chance((800, 2), 1) < 0.3, math.nan)
    model = seeing().fit(Examples(data.inputs, concepts, tasks))
    assert model.evaluate(photos(seed=1)).accuracy == 1


def test_the_task_weight_scales_the_task_loss_alone():
    model, data = seeing(epochs=1).fit(photos()).module, photos(20)
    batch = Batch(data.inputs, data.concepts, data.tasks)
    concept_loss = model.loss(batch._replace(tasks=torch.full((20, 2), math.nan)))
    task_loss = model.loss(batch) - concept_loss
    model.configure(replace(model.settings, task_weight=0.25))
    assert task_loss > 0
    torch.testing.assert_close(model.loss(batch), concept_loss + task_loss / 4)


def test_predicted_concepts_replace_the_labels_in_the_task_loss():
    data = photos(50)
    batch, logits = Batch(data.inputs, data.concepts, data.tasks), torch.full((50, 6), -1.0)
    taught = CMR(FRUIT, Encoder()).training_concepts(logits, batch)
    own = CMR(FRUIT, Encoder(), Settings(predicted_concepts=True)).training_concepts(logits, batch)
    assert torch.equal(taught, data.concepts) and own.tolist() == [[1, 0, 0, 0, 0, 0]] * 50


def test_inverse_frequency_weights_rare_concepts_up():
    weights = trained(inverse_frequency=True, epochs=1).module.objective.concept_weights
    products = weights * fruit().concepts.sum(0)
    torch.testing.assert_close(products, products[:1].expand(6))


def test_an_embedding_makes_up_for_a_missing_concept():
    def without_soft(data):
        return Examples(data.inputs, data.concepts[:, :4], data.tasks)

    names, scores = Vocabulary(FRUIT.concepts[:4], FRUIT.tasks, FRUIT.groups), {}
    for selector in ("concepts", "both"):
        model = Reasoner(names, Encoder(4), selector=selector, epochs=30, learning_rate=0.02)
        model.fit(without_soft(photos()))
        scores[selector] = model.evaluate(without_soft(photos(seed=1))).accuracy
    assert scores["both"] == 1 and scores["concepts"] < 0.95


def test_a_split_keeps_class_shares_row_numbers_and_lone_examples():
    labels = torch.zeros(101, 2)
    labels[:20, 0] = labels[100, 1] = 1
    rest, held = split(Examples(torch.arange(1, 102), labels, labels), 0.2, seed=3)
    assert (len(held), held.tasks.sum(0).tolist()) == (20, [4, 0])
    assert sorted(rest.rows.tolist() + held.rows.tolist()) == list(range(1, 102))
    assert torch.equal(held.rows, held.inputs)


@pytest.mark.parametrize(
    ("misuse", "message"),
    [
        (lambda: Reasoner(FRUIT, epoch=3), 'did you mean "epochs"'),
        (lambda: Reasoner(FRUIT, epochs=0), "epochs must be a whole number from 1 up"),
        (lambda: Reasoner(FRUIT, beta=math.nan), "beta must be a number above 0"),
        (lambda: Reasoner(FRUIT, start="seed"), "one of cover, random"),
        (lambda: Reasoner(FRUIT, hide="soft", selector="both"), "cannot be hidden"),
        (lambda: Reasoner(FRUIT).predict(fruit()), "not trained yet"),
        (lambda: Reasoner(FRUIT).fit(fruit().take([])), "no examples"),
        (lambda: Reasoner(FRUIT).fit(fruit(), width=3), "cannot change"),
        (lambda: Reasoner(FRUIT, selector="both").fit(fruit()), "the encoder gives none"),
        (lambda: Reasoner(FRUIT, Encoder(5)).fit(photos()), "there are 6 concepts"),
        (lambda: seeing().fit(replace(photos(), tasks=torch.ones(400))), "have 1 tasks"),
        (lambda: seeing().fit(replace(photos(), concepts=torch.ones(400, 6))), "break the"),
        (lambda: replace(fruit(), tasks=torch.full((400,), 2)), r"tasks\[0, 0\] is 2"),
        (lambda: replace(fruit(), tasks=torch.ones(3)), "400 inputs need 400 rows"),
        (lambda: replace(fruit(), inputs=pd.DataFrame({"a": range(400)})), "to_numpy"),
        (lambda: split(fruit(), 1.5, 1), "held-out fraction"),
    ],
)
def test_misuse_is_caught_at_the_door(misuse, message):
    with pytest.raises(InputError, match=message):
        misuse()
