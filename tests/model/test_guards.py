"""Guards bind the selector: every decision is one that the rulebook's theory allows."""

import json
import math
import warnings
from dataclasses import replace
from itertools import product

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from cmr_model import CMR, Batch, Examples, Reasoner, Settings, Vocabulary, load
from cmr_model.core.errors import Note
from cmr_model.learn.neural.compiling import compile_state, decode
from cmr_model.learn.neural.concepts import ConceptDecoder
from cmr_model.learn.neural.slots import FREE
from cmr_model.model.rulebooks import logic
from cmr_verify import Group, InputError, Rulebook, Theory, entails
from cmr_verify.logic.selecting import choose
from tests.model.toys import FRUIT, QUICK, fruit, obeys_its_theory, photos, seeing, trained
from tests.verify.helpers import decisions
from tests.verify.strategies import guarded_rulebooks

DEVICES = ["cpu", *["cuda"] * torch.cuda.is_available()]


def model_of(book):
    """A model with these rules, its rulebook, and every input that meets the groups."""
    names = Vocabulary(book.concepts, list(book.task_by_name), book.groups)
    model = CMR(names, settings=Settings(width=4))
    compile_state(model, decode(model).taking(replace(book, selector=None)))
    rows = product([0.0, 1.0], repeat=len(book.concepts))
    rows = [r for r in rows if book.admits({c for c, v in zip(book.concepts, r, strict=True) if v})]
    return model, decode(model).rulebook, torch.tensor(rows)


@pytest.mark.parametrize("device", DEVICES)
@settings(max_examples=80)
@given(book=guarded_rulebooks(), seed=st.integers(0, 999))
def test_whatever_the_logits_the_choice_is_that_of_the_theory(device, book, seed):
    model, exported, inputs = model_of(book)
    assert logic(exported) == logic(replace(book, selector=exported.selector))
    model, inputs = model.to(device), inputs.repeat(4, 1).to(device)
    random = np.random.default_rng(seed)
    values = [math.nan, -math.inf, math.inf, -3e38, 0, 1, 2]
    logits = torch.tensor(random.choice(values, (len(inputs), *model.slots.ids.shape))).to(inputs)
    chosen = model.slots.select(inputs, model.fires(inputs, model.roles()), logits)
    active = model.slots.active
    expected = choose(exported, inputs.bool().cpu().numpy(), logits[:, active].cpu().numpy())
    ids = model.slots.ids[active].cpu().numpy()
    assert np.array_equal(chosen.slots.cpu() + 1, ids[expected.selected])
    assert np.array_equal(chosen.tasks.cpu(), expected.tasks)


@settings(max_examples=40)
@given(book=guarded_rulebooks(), seed=st.integers(0, 999))
def test_any_labels_give_a_finite_loss_and_only_impossible_ones_are_counted(book, seed):
    model, exported, inputs = model_of(book)
    random = np.random.default_rng(seed)
    labels = torch.tensor(random.choice([0, 1, 1, 0, math.nan], (len(inputs), len(book.tasks))))
    batch = Batch(inputs, inputs, labels.float())
    (loss := model.loss(batch)).backward()
    assert loss.isfinite() and model.validation_loss(batch).isfinite()
    assert all(p.grad.isfinite().all() for p in model.parameters() if p.grad is not None)
    allowed = list(decisions(exported))
    concepts = [[c in each.concepts for c in book.concepts] for each in allowed]
    tasks = [[each.tasks[y] for y in book.task_by_name] for each in allowed]
    assert (
        not decode(model)
        .guarding.contradicted(np.array(concepts, float), np.array(tasks, float))
        .any()
    )


def test_the_decoder_keeps_a_missing_number_from_its_thresholds():
    group = Group("n", "ordered", ("n>=1", "n>=2"), missing="n=missing")
    decoder = ConceptDecoder(Vocabulary(["n=missing", "n>=1", "n>=2"], ["y"], [group]))
    decoded = decoder(torch.randn(200, 3, generator=torch.Generator().manual_seed(0)))
    assert decoded.unique(dim=0).tolist() == [[0, 0, 0], [0, 1, 0], [0, 1, 1], [1, 0, 0]]


@pytest.mark.parametrize("selector", ["concepts", "embedding", "both"])
def test_guards_bind_every_selector_in_training_and_after_loading(selector, tmp_path):
    model, data = seeing(selector=selector, epochs=4), photos()
    model.veto("apple <- soft")
    model.must("banana <- shiny & !apple")
    soft, shiny = data.concepts.bool().T[4:]
    apple, banana = data.tasks.bool().T
    against = int((apple & soft | shiny & ~apple & ~banana).sum())
    with pytest.warns(Note, match=f"labels of {against} of 400 training rows"):
        model.fit(data).save(tmp_path)
    loaded = load(tmp_path, encoder=type(model.module.encoder)())
    theory = Theory(loaded.rulebook)
    assert entails(theory, "(soft -> !apple) & (shiny & !apple -> banana)")
    assert obeys_its_theory(loaded, data) and loaded.rulebook == model.rulebook
    said = loaded.predict(data, data.concepts).tasks
    assert (said[:, 0] == (apple & ~soft).numpy()).mean() > 0.97
    assert json.loads((tmp_path / "manifest.json").read_text())["version"] == 3


def test_a_guard_changes_only_the_decisions_that_it_is_about():
    model, data = trained(), fruit()
    before = model.predict(data)
    assert model.veto("apple <- shiny") == 1
    rule = model.must("banana <- soft")
    after, (soft, shiny) = model.predict(data), data.concepts.bool().numpy().T[4:]
    assert np.array_equal(
        after.tasks, np.stack([before.tasks[:, 0] & ~shiny, before.tasks[:, 1] | soft], 1)
    )
    assert np.array_equal(after.selected[~soft & ~shiny], before.selected[~soft & ~shiny])
    assert np.array_equal(after.rules_only, after.tasks) and (after.scores[soft, 1] == 1).all()
    model.remove("banana", rule)
    assert np.array_equal(model.predict(data).tasks[:, 1], before.tasks[:, 1])
    assert model.must("banana <- shiny") == rule + 1


def test_a_veto_gives_the_selector_no_new_way_to_say_no():
    names = Vocabulary(["a", "b"], ["y"])
    inputs = torch.tensor([[0.0, 0], [0, 1], [1, 0], [1, 1]]).repeat(30, 1)
    model = Reasoner(names, **QUICK)
    model.veto("y <- b")
    model.fit(Examples(inputs, inputs, inputs[:, 0] * (1 - inputs[:, 1])))
    for _ in range(2):
        assert entails(Theory(model.rulebook), "y <-> a & !b")
        model.remove("y", next(rule.id for rule in model.rulebook.task("y").rules if rule.never))


def kinds():
    data = photos()
    tasks = torch.cat([data.tasks, 1 - data.tasks.sum(1, keepdim=True)], 1)
    return replace(FRUIT, tasks=[*FRUIT.tasks, "other"], exclusive=True), replace(data, tasks=tasks)


@pytest.mark.filterwarnings("ignore:the guards rule out")
def test_a_class_set_names_one_class_and_a_vetoed_default_gets_stand_ins():
    names, data = kinds()
    data = replace(data, inputs=data.concepts)
    model = Reasoner(names, **QUICK)
    model.add_classes("other")
    model.fit(data)
    resorts = lambda: [r.priority for t in model.rulebook.tasks for r in t.rules if r.priority]  # noqa: E731
    assert model.evaluate(data).accuracy == 1 and resorts() == [-1]
    model.veto("other <- shiny")
    model.tune_selector(data)
    assert resorts() == [-2, -2, -1] and obeys_its_theory(model, data)
    assert entails(Theory(model.rulebook), "exactly(1, tasks) & (shiny -> !other)")


def test_the_selector_learns_the_classes_that_the_concepts_leave_open():
    inputs = torch.randn(600, 6, generator=torch.Generator().manual_seed(0))
    classes = torch.eye(3)[torch.where(inputs[:, 0] > 0, (inputs[:, 1] > 0).long(), 2)]
    names = Vocabulary(["a", "b"], ["x", "y", "z"], exclusive=True)
    data = Examples(inputs, inputs[:, [0, 5]] > 0, classes)
    encoder = type(seeing().module.encoder)(concepts=2)
    model = Reasoner(
        names,
        encoder,
        selector="both",
        **{**QUICK, "epochs": 12},
        batch_size=32,
        learning_rate=0.02,
    )
    model.add_classes("z")
    scores = model.fit(data).evaluate(data)
    assert scores.accuracy > 0.96 and scores.no_class == scores.several_classes == 0


def test_a_rulebook_whose_guards_were_edited_does_not_load(tmp_path):
    model = trained()
    plain = model.rulebook
    model.save(tmp_path)
    model.veto("apple <- soft")
    replace(model.rulebook, metadata=plain.metadata).save(tmp_path / "rulebook.json")
    with pytest.raises(InputError, match="not what the weights decode to"):
        load(tmp_path)
    guarded = Rulebook.load(tmp_path / "rulebook.json")
    assert model.apply(plain) and model.rulebook.version == 1
    assert model.apply(guarded) and logic(model.rulebook) == logic(guarded)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("apple <- sofft", 'did you mean "soft"'),
        ("aple <- soft", 'did you mean "apple"'),
        ("apple <- red & green", "true of no input"),
        ("apple <- false", "true of no input"),
        ("apple <- apple", "in a circle"),
    ],
)
def test_a_bad_guard_is_refused_and_changes_nothing(text, message):
    model = Reasoner(FRUIT)
    for add in (model.veto, model.must):
        with pytest.raises(InputError, match=message):
            add(text)
    assert not model.module.slots.active.any()


@settings(max_examples=25)
@given(book=guarded_rulebooks(), seed=st.integers(0, 999))
def test_training_and_pruning_keep_the_guards_and_the_theory(book, seed, tmp_path_factory):
    module, before, inputs = model_of(book)
    module.slots.expert[:], module.slots.fixed[:] = False, FREE
    labels = np.random.default_rng(seed).integers(0, 2, (len(inputs), len(book.tasks)))
    data, folder = Examples(inputs, inputs, labels), tmp_path_factory.mktemp("run")
    with warnings.catch_warnings(action="ignore", category=Note):
        Reasoner.of(module).fit(data, epochs=1, device="cpu").save(folder)
    model = load(folder)
    assert obeys_its_theory(model, data) and model.rulebook.classes == before.classes
    for new, old in zip(model.rulebook.tasks, before.tasks, strict=True):
        ranked = ([r for r in task.rules if r.priority and not r.never] for task in (new, old))
        assert new.vetoes == old.vetoes and next(ranked) == next(ranked)
