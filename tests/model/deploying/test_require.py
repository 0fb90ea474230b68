"""A model loads only if it is proved, and gives no decision where the proof is silent."""

import pytest
import torch

from cmr_model import RequirementError, load
from cmr_verify import InputError
from tests.model.toys import fruit, photos, seeing

ASSUMING = """
assume firm: !soft
assume dull_bananas: banana -> !shiny
property given round: apple -> !soft
"""


def test_an_undecided_row_names_the_first_assumption_that_fails_on_it(fruit_run, prop):
    files = prop(ASSUMING), prop("assume !yellow\n!banana", "other.prop")
    data = fruit()
    errors = load(fruit_run, require=files).decide(data)["error"].fillna("")
    expected = [
        ["firm"] * soft + ["dull_bananas"] * (banana and shiny) + ["line 1"] * yellow
        for (_, _, yellow, _, soft, shiny), (_, banana) in zip(
            data.concepts.bool().tolist(), data.tasks.bool().tolist(), strict=True
        )
    ]
    for error, names in zip(errors, expected, strict=True):
        assert error.startswith(f"the assumption {names[0]} ") if names else not error
    assert {len(names) for names in expected} == {0, 1, 2, 3}


def test_assumptions_are_about_the_concepts_that_were_decided_on(prop):
    model = seeing(epochs=2).fit(photos())
    model.require(prop("assume !soft\napple -> !soft"))
    assert model.predict(photos(20), {"soft": False}).proved.all()
    assert model.decide(photos(20), {"soft": True})["error"].notna().all()


def test_without_a_requirement_nothing_is_proved(fruit_run):
    predictions = load(fruit_run).predict(fruit(5))
    assert not predictions.proved.any()


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("property p: apple -> red", {}, "p is violated"),
        ("property p: red & round -> apple", {}, "p is violated"),
        ("property p: red -> apple", {"selector": "exact"}, "p is violated"),
        ("property p: red & green -> apple", {}, "p is vacuous"),
        ("property p: apple -> round", {"timeout": 0}, "p is unknown"),
    ],
)
def test_what_is_not_proved_does_not_load(fruit_run, prop, text, options, message):
    with pytest.raises(RequirementError, match=message) as refusal:
        load(fruit_run, require=prop(text), **options)
    assert not refusal.value.report.ok


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"require": []}, "one or more property files"),
        ({"require": True}, "one or more property files"),
        ({"require": ""}, "cannot read"),
        ({"selector": "exact"}, "go with require"),
        ({"require": "spec.prop", "selector": "real"}, "unknown selector"),
    ],
)
def test_a_requirement_is_never_passed_over(fruit_run, prop, monkeypatch, options, message):
    monkeypatch.chdir(prop("apple -> round").parent)
    with pytest.raises(InputError, match=message):
        load(fruit_run, **options)


def test_the_exact_selector_must_read_only_concepts(prop):
    model = seeing(selector="embedding", epochs=1).fit(photos(64))
    with pytest.raises(InputError, match="reads an embedding"):
        model.require(prop("apple -> round"), selector="exact")


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16, torch.float64])
def test_a_model_that_was_cast_is_refused(fruit_run, prop, tmp_path, dtype):
    for model in (load(fruit_run), load(fruit_run, require=prop("apple -> round"))):
        model.module.to(dtype)
        for call, argument in [("predict", fruit(5)), ("fit", fruit(5)), ("save", tmp_path)]:
            with pytest.raises(InputError, match="must be in float32"):
                getattr(model, call)(argument)


def test_a_changed_model_is_proved_again_before_it_decides(fruit_run, prop):
    model = load(fruit_run, require=prop("red & round -> apple"), selector="exact")
    added = model.add_rule("apple <- shiny")
    assert model.predict(fruit(5)).proved.all()
    model.module.selector.bias.data[0, added - 1] += 1000
    for _ in range(2):
        with pytest.raises(RequirementError, match="violated"):
            model.predict(fruit(5))


def test_a_guard_that_is_added_later_is_proved_too(fruit_run, prop):
    model = load(fruit_run, require=prop("apple -> round"))
    model.veto("apple <- soft")
    assert model.predict(fruit(5)).proved.all()
    model.must("apple <- shiny")
    with pytest.raises(RequirementError, match="violated"):
        model.predict(fruit(5))
