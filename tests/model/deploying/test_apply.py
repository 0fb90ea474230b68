"""An edited rulebook goes back into the model: those rules, and no others."""

from dataclasses import replace

import pytest
import torch

from cmr_model import load
from cmr_verify import Group, InputError, Rule, Selector, Task, check, repair
from tests.model.toys import fruit, obeys_its_theory, photos, rule_id, seeing, trained


def bodies(rulebook):
    return {(t.name, r.id): (r.literal_sets, r.never) for t in rulebook.tasks for r in t.rules}


def with_apples(rulebook, *rules):
    return replace(rulebook, tasks=(Task("apple", rules), rulebook.task("banana")))


def test_a_repair_survives_tuning_and_saving(fruit_run, tmp_path):
    model, text = load(fruit_run), "apple -> !soft"
    repaired = repair(model.rulebook, text=text).rulebook
    assert model.apply(repaired) == [("apple", rule_id(model, "apple", "red", "round", "!soft"))]
    model.tune_selector(fruit(), fruit(100, 1)).save(tmp_path)  # on labels that break the property
    model = load(tmp_path)
    assert bodies(model.rulebook) == bodies(repaired)
    assert check(tmp_path / "rulebook.json", text=text).ok and obeys_its_theory(model, fruit())
    exact = "apple <-> round & !soft & !yellow"
    assert check(tmp_path / "rulebook.json", text=exact, selector="exact").ok


def test_rules_are_added_dropped_removed_and_brought_back_by_id(fruit_run, tmp_path):
    model = load(fruit_run)
    original = model.rulebook
    assert model.apply(original) == [] and model.rulebook == original
    edited = with_apples(original, Rule(1, never=True), Rule(9, ("shiny",)), Rule(6, ("soft",)))
    model.apply(edited)
    model.save(tmp_path)
    model = load(tmp_path)
    assert bodies(model.rulebook) == bodies(edited)
    data = fruit()
    assert (model.predict(data).tasks[:, 0] == data.concepts[:, 4:].any(1).numpy()).all()
    assert model.add_rule("apple <- yellow") == 10
    model.apply(original)
    assert bodies(model.rulebook) == bodies(original)
    assert model.tune_selector(data).evaluate(data).accuracy == 1


def test_tuning_teaches_the_selector_and_touches_nothing_else():
    model = seeing(selector="embedding").fit(photos())
    split = [Rule(7, ("red", "round", "soft")), Rule(8, ("round",), ("soft", "yellow"))]
    edited = with_apples(model.rulebook, *split, Rule(9, never=True))
    model.apply(edited)
    test = photos(seed=1)
    before = {name: tensor.clone() for name, tensor in model.module.state_dict().items()}
    assert model.evaluate(test).accuracy < 0.97
    assert model.tune_selector(photos()).evaluate(test).accuracy == 1
    after = model.module.state_dict()
    changed = {name for name in before if not torch.equal(before[name], after[name])}
    assert all(name.startswith("selector.") for name in changed - {"slots.uses"})
    assert bodies(model.rulebook) == bodies(edited)


@pytest.fixture(scope="module")
def restricted():
    model = trained(hide="shiny", epochs=1)
    model.forbid("yellow", "positive", task="apple", rule=1)
    return model


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda r: replace(r, tasks=r.tasks[:1]), "differ in tasks: banana"),
        (lambda r: replace(r, concepts=(*r.concepts, "ripe")), "no concepts ripe"),
        (lambda r: replace(r, groups=[Group("g", "at_most_one", ("soft", "round"))]), "groups g"),
        (lambda r: replace(r, selector=Selector(("round",))), "selector.inputs"),
        (lambda r: with_apples(r, Rule(1), Rule(2, ("shiny",))), '"shiny" may not be positive'),
        (lambda r: with_apples(r, Rule(1, ("yellow",))), "may not be positive in rule 1"),
        (lambda r: with_apples(r, Rule(1), Rule(10**12)), "a new id can be at most"),
    ],
)
def test_a_rulebook_that_the_model_cannot_have_changes_nothing(restricted, edit, message):
    before = restricted.rulebook
    with pytest.raises(InputError, match=message):
        restricted.apply(edit(before))
    assert restricted.rulebook == before
