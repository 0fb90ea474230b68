"""The default for embeddings: heads, short rules, and a selector that is chosen."""

import numpy as np
import pytest
import torch
from sklearn.linear_model import LogisticRegression

from cmr_model import Examples, Reasoner, Vocabulary, load
from cmr_model.core.errors import Note
from cmr_model.core.problem import HEADS, EncoderSpec
from cmr_model.learn.neural import ridge
from cmr_model.learn.neural.concepts import ConceptDecoder
from cmr_verify import Group

SHAPES = ("shape=round", "shape=square", "shape=pointed")
CONCEPTS = (*SHAPES, "red", "shiny", "large")
GROUP = Group("shape", "exactly_one", SHAPES)
APART = [[1, 0, 0, 1], [1, 0, 0, 0], [0, 1, 0, 1], [0, 0, 1, 0]]  # the concepts of four classes
ALIKE = [[1, 0, 0, 1], [1, 0, 0, 1], [0, 1, 0, 1], [0, 0, 1, 0]]


def drawn(profiles, rows, seed, labelled=None, noise=0.5):
    """Inputs show the class and two idle concepts. Only so many rows have concept labels."""
    random = np.random.default_rng(seed)
    classes, idle = np.arange(rows) % 4, random.random((rows, 2)) < 0.5
    signal = np.hstack([np.eye(4)[classes], idle, np.zeros((rows, 14))])
    concepts = np.hstack([np.array(profiles)[classes], idle]).astype(float)
    concepts[rows if labelled is None else labelled :] = np.nan
    return Examples(
        2 * signal + random.normal(0, noise, signal.shape), concepts, np.eye(4)[classes]
    )


def untrained(rows, exclusive=True, **settings):
    names = Vocabulary(CONCEPTS, list("abcd"), [GROUP], exclusive)
    heads = EncoderSpec(HEADS, {"inputs": 20, "concepts": 6, "tasks": 4, "exclusive": exclusive})
    model = Reasoner(names, heads, **{"selector": "auto", "predicted_concepts": True, **settings})
    model.add_label_classes(rows)
    return model


def learned(model):
    rules = (rule for task in model.rulebook.tasks for rule in task.rules)
    return [rule for rule in rules if not (rule.never or rule.priority)]


def regression(train, test):
    plain = LogisticRegression().fit(train.inputs, train.tasks.argmax(1))
    return plain.score(test.inputs, test.tasks.argmax(1))


def test_concepts_alone_decide_where_they_are_enough_and_by_short_rules(tmp_path):
    train, test = drawn(APART, 300, 0, noise=0.4), drawn(APART, 400, 1, noise=0.4)
    model = untrained(train).fit(train, drawn(APART, 200, 2, noise=0.4))
    assert model.settings.selector == "concepts" and model.rulebook.selector.inputs == CONCEPTS
    assert len(learned(model)) <= 4 and all(
        len(r.positive + r.negative) <= 2 for r in learned(model)
    )
    assert model.evaluate(test).rules_only_accuracy > 0.99
    assert model.facts(tmp_path)["rules picked by"].startswith("concepts alone: on 200 validation")


def test_the_embedding_joins_where_classes_look_alike_and_every_class_is_covered(prop, tmp_path):
    train, test = drawn(ALIKE, 300, 0), drawn(ALIKE, 400, 1)
    model, covered = untrained(train), prop("cover all: forall y in tasks: y")
    with pytest.warns(Note, match="cannot tell these classes apart: a, b. The embedding decides"):
        model.enforce(covered, train)
    model.save(tmp_path / "run")
    again = load(tmp_path / "run")
    assert again.settings.selector == "both"
    assert again.evaluate(test).accuracy >= regression(train, test) - 0.01
    opinion = again.module.encoder(test.inputs)[1].argmax(1).numpy()
    assert (again.predict(test).tasks.argmax(1) == opinion).mean() > 0.99


@pytest.mark.slow
def test_a_selector_on_concepts_that_was_asked_for_stays_and_needs_no_repair(prop):
    train = drawn(ALIKE, 200, 0)
    model = untrained(train, selector="concepts")
    with pytest.warns(Note, match="apart: a, b. Describe them by more concepts"):
        model.enforce(prop("cover all: forall y in tasks: y"), train)
    assert model.settings.selector == "concepts" and model.evaluate(train).accuracy < 0.8


@pytest.mark.slow
def test_tasks_that_are_no_classes_follow_the_classifier_too():
    train, test = drawn(ALIKE, 300, 0, noise=0.3), drawn(ALIKE, 200, 1, noise=0.3)
    model = untrained(train, exclusive=False).fit(train)
    assert model.settings.selector == "both" and model.evaluate(test).accuracy > 0.97


@pytest.mark.slow
def test_few_concept_labels_cost_no_accuracy_even_under_guards(prop):
    train, test = drawn(APART, 400, 0, labelled=8, noise=0.7), drawn(APART, 600, 1, noise=0.7)
    model = untrained(train)
    model.enforce(prop("property p: shape == square -> c\nproperty q: a -> red"), train)
    scores = model.evaluate(test)
    assert scores.accuracy >= regression(train, test) - 0.015
    assert np.mean([each.recall for each in scores.concepts[:4]]) > 0.85


@pytest.mark.slow
def test_guards_and_class_labels_teach_a_concept_where_its_labels_do_not(prop):
    """Only two rows, of other classes, have labels, and only the guard says that a is red."""
    train, test = drawn(APART, 200, 0), drawn(APART, 200, 1)
    train.concepts[np.r_[0, 3:200]] = torch.nan
    train.concepts[2, 3] = 0
    model = untrained(train)
    model.enforce(prop("property q: a -> red"), train)
    assert model.evaluate(test).tasks[0].recall > 0.9


@pytest.mark.slow
def test_further_training_keeps_ids_an_experts_rule_and_concepts_that_get_no_labels():
    train = drawn(APART, 200, 0, noise=0.3)
    model = untrained(train).fit(train)
    before = {(rule.id, rule.positive) for rule in learned(model)}
    model.fit(drawn(APART, 200, 3, labelled=0, noise=0.3))
    assert {(rule.id, rule.positive) for rule in learned(model)} == before
    assert model.evaluate(train).concept_accuracy > 0.97
    model.add_rule("d <- shiny & large")
    said = model.fit(train).predict(train)
    assert said.tasks[said.concepts[:, 4:].all(1), 3].all()


@pytest.mark.slow
def test_a_cost_moves_the_decisions_of_a_selector_on_the_embedding():
    train = drawn(ALIKE, 200, 0, noise=1.5)
    plain, dear = (untrained(train, selector="both", cost=c).fit(train) for c in ((), {"b": 20}))
    assert dear.predict(train).tasks[:, 1].sum() > 1.3 * plain.predict(train).tasks[:, 1].sum()


def test_the_classifier_is_scikit_learns_and_its_opinions_are_of_rows_it_has_not_seen(monkeypatch):
    monkeypatch.setattr(ridge, "_PENALTIES", (3.0,))
    train = drawn(APART, 60, 0, noise=3)
    module = untrained(train).module
    nothing = torch.full_like(train.concepts, torch.nan)
    opinions = ridge.fit_heads(module.encoder, module.concepts, train, None, nothing, None)
    scaled = (train.inputs - train.inputs.mean(0)) / train.inputs.std(0, correction=0)
    twin = LogisticRegression(C=1 / 3, tol=1e-8).fit(scaled, classes := train.tasks.argmax(1))
    chances = module.encoder(train.inputs)[1].exp()
    np.testing.assert_allclose(chances, twin.predict_proba(scaled), atol=0.02)
    right = [(each.argmax(1) == classes).float().mean() for each in (chances, opinions.embedding)]
    assert right[1] < right[0] - 0.2


def test_the_loss_of_chances_is_the_mean_loss_of_labels():
    decoder = ConceptDecoder(Vocabulary(CONCEPTS, ["y"], [GROUP]))
    labels = drawn(APART, 7, 0).concepts
    logits = torch.randn(1, 6, generator=torch.Generator().manual_seed(0))
    expected = decoder.loss(logits.expand(7, 6), labels).mean()
    torch.testing.assert_close(decoder.soft_loss(logits, labels.mean(0, True))[0], expected)
    assert decoder.soft_loss(logits, torch.full((1, 6), torch.nan)) == 0


@pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no CUDA device")
def test_heads_on_cuda(prop):
    train = drawn(ALIKE, 300, 0, labelled=40)
    model = untrained(train, device="cuda")
    with pytest.warns(Note):
        model.enforce(prop("property q: a -> red"), train)
    assert model.device.startswith("cuda") and model.evaluate(train).accuracy > 0.95
