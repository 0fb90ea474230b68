"""Hazards, against an enumeration of every true input beside every perceived one."""

import json
from dataclasses import replace

import jsonschema
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cmr_verify import ContradictionError, InputError, InternalError, Rulebook, hazards
from cmr_verify.language.rules import parse_rulebook
from cmr_verify.logic.evaluate import evaluate
from cmr_verify.logic.formula import conjunction, disjunction, literal
from cmr_verify.perception import runner, search
from cmr_verify.reports.hazards import hazard_text
from tests.verify.helpers import CASES, ENGINES, ROOT, decisions, inputs
from tests.verify.strategies import formulas, guarded_rulebooks, rulebooks

ROAD = Rulebook.load(CASES / "road/rulebook.json")
LOANS = Rulebook.load(CASES / "loans/rulebook.json")
TWO_SENSORS = parse_rulebook("go <- !camera & !radar\nwait <- !camera")


def differences(book, true, seen):
    factors = [g.members for g in book.groups]
    factors += [(c,) for c in book.concepts if c not in book.group_of]
    sides = ((true.intersection(f), seen.intersection(f)) for f in factors)
    return frozenset(pair for pair in sides if pair[0] != pair[1])


def texts(book, text, **options):
    (result,) = hazards(book, text=text, **options).results
    return [hazard_text(hazard, book) for hazard in result.hazards]


@settings(max_examples=200)
@given(st.data())
def test_hazards_agree_with_enumeration(data):
    book = data.draw(guarded_rulebooks(most_tasks=2) | rulebooks(most_concepts=4, most_tasks=2))
    models, most = list(decisions(book)), data.draw(st.integers(1, 3))
    # Most formulas fail with no error at all, so exempt the inputs on which this one does.
    claim = data.draw(formulas(book, 2))
    if data.draw(st.integers(0, 5)):
        claim = (
            data.draw(st.builds(literal, st.just("y0"), st.booleans()))
            if data.draw(st.booleans())
            else claim
        )
        failing = sorted({m.concepts for m in models if not evaluate(claim, book, m)}, key=sorted)
        claim |= disjunction(
            conjunction(literal(c, c in t) for c in book.concepts) for t in failing
        )
    assumed = data.draw(st.lists(formulas(book, 1), max_size=1))
    text = "\n".join([f"property {claim}", *(f"assume {each}" for each in assumed)])
    engine = data.draw(st.sampled_from(ENGINES))
    if not list(decisions(book, assumed)):
        with pytest.raises(ContradictionError):
            hazards(book, text=text, engine=engine)
        return
    breaking = [
        (true, model)
        for true in inputs(book)
        for model in models
        if evaluate(conjunction([~claim, *assumed]), book, replace(model, concepts=true))
    ]
    sets = {differences(book, true, model.concepts) for true, model in breaking}
    minimal = {s for s in sets if len(s) <= most and not any(other < s for other in sets)}
    (result,) = hazards(book, text=text, errors=most, engine=engine).results
    assert result.verdict == ("violated" if minimal else "holds")
    found = [
        frozenset((frozenset(e.true), frozenset(e.perceived)) for e in hazard.errors)
        for hazard in result.hazards
    ]
    assert (set(found), len(found)) == (minimal, len(minimal))
    for errors, hazard in zip(found, result.hazards, strict=True):
        true, seen = frozenset(hazard.witness.concepts), frozenset(hazard.witness.perceived)
        assert differences(book, true, seen) == errors
        picks = hazard.witness.selected.items()
        assert any(
            (t, m.concepts) == (true, seen) and picks <= m.selected.items() for t, m in breaking
        )


def test_the_words():
    assert texts(ROAD, "pedestrian -> !go") == ["pedestrian missed"]
    assert texts(ROAD, "red -> stop") == ["red missed", "red taken for green"]
    assert texts(ROAD, "stop -> red | pedestrian | sign") == [
        "red falsely seen", "green taken for red", "pedestrian falsely seen", "sign falsely seen",
    ]  # fmt: skip
    assert texts(ROAD, "go") == ["none is needed: it fails with every concept perceived rightly"]


def test_redundancy_tolerates_one_error_and_not_two():
    text = "camera & radar -> !go"
    assert hazards(TWO_SENSORS, text=text, engine="all")
    assert texts(TWO_SENSORS, text, errors=2) == ["camera missed and radar missed"]
    assert texts(TWO_SENSORS, "assume camera <-> radar\ncamera -> !go") == []
    assert hazards(TWO_SENSORS, text="camera -> !go", errors=0)


def test_each_instance_has_its_own_hazards_and_they_may_overlap():
    book = parse_rulebook("go <- !a & !b & !c\nwait <- !a & d")
    pairs = "forall p in [a, b, c], q in [a, b, c] where p != q: p & q -> !go"
    assert len(texts(book, pairs, errors=2)) == 3
    (result,) = hazards(book, text="forall y in tasks, v in [a, d]: v & a -> !y").results
    assert [hazard.bindings for hazard in result.hazards] == [{"y": "go", "v": "a"}]
    assert len(texts(book, "forall v in [a, b, c]: v -> !go")) == 3


def test_a_number_is_taken_for_another_range():
    assert texts(LOANS, "age < 16 -> !loan", engine="all") == [
        "age < 18 taken for 18 <= age < 65",
        "age < 18 taken for age >= 65",
    ]
    (hazard, _) = hazards(LOANS, text="age < 16 -> !loan").results[0].hazards
    assert hazard.witness.thresholds == {"age>=16": False}
    assert texts(LOANS, "assume age >= 17\nage < 16 -> !loan") == []


def test_an_error_can_make_a_vacuous_property_fail():
    (result,) = hazards(TWO_SENSORS, text="go & camera -> radar").results
    assert (result.verdict, result.vacuous, result.warnings) == ("violated", False, ())
    assert not hazards(TWO_SENSORS, text="camera & !camera -> go", strict=True)


def test_a_list_that_is_cut_short_says_so(monkeypatch):
    monkeypatch.setattr(runner, "MOST_HAZARDS", 1)
    (result,) = hazards(ROAD, text="red -> stop").results
    assert len(result.hazards) == 1 and "incomplete" in result.warnings[0]
    assert not hazards(ROAD, text="pedestrian -> !go").results[0].warnings


def test_what_is_too_large_is_unknown():
    body = " & ".join(f"c{i}" for i in range(13))
    report = hazards(parse_rulebook(f"y <- {body}"), text=f"y -> {body}", engine="naive")
    assert (report.exit_status, report.results[0].verdict) == (3, "unknown")


@pytest.mark.parametrize(
    ("text", "errors", "message"),
    [
        ("cover go", 1, "no property of one input"),
        ("go", -1, "number of"),
        ("go", 1.5, "number of"),
    ],
)
def test_refusals(text, errors, message):
    with pytest.raises(InputError, match=message):
        hazards(ROAD, text=text, errors=errors)


def test_the_command(cli):
    files = CASES / "road/rulebook.json", CASES / "road/safety.prop"
    ran = cli("hazards", *files, "--format=json")
    report = json.loads(ran.out)
    jsonschema.validate(
        report, json.loads((ROOT / "cmr_verify/schemas/report.schema.json").read_text())
    )
    results = {result["name"]: result for result in report["results"]}
    assert (ran.status, report["scope"]["errors"]) == (1, 1)
    assert report["scope"]["left_out"] == ["each_action", "never_an_idle_rule_in_a_class_set"]
    assert (results["one_action_at_most"]["verdict"], results["one_action_at_most"]["hazards"]) == (
        "holds",
        [],
    )
    (hazard,) = results["never_run_anyone_over"]["hazards"]
    assert hazard["errors"] == [{"name": "pedestrian", "true": ["pedestrian"], "perceived": []}]
    assert set(hazard["witness"]["concepts"]) - set(hazard["witness"]["perceived"]) == {
        "pedestrian"
    }
    assert "hazards   pedestrian missed\n" in cli("hazards", *files).out
    assert cli("hazards", files[0], "-e", "!(horn & go)", "--errors=9").status == 0


def test_names_with_primes_are_not_taken_for_the_true_concepts():
    book = parse_rulebook("""concepts: [a, "a'", b]\ngo <- !a & "a'\"""")
    (found,) = hazards(book, text="a -> !go").results
    assert [hazard_text(each, book) for each in found.hazards] == ["a missed"]


@pytest.mark.parametrize(("name", "answer"), [("conforms", False), ("evaluate", True)])
def test_a_hazard_that_does_not_replay_is_a_fault(monkeypatch, name, answer):
    monkeypatch.setattr(search, name, lambda *_: answer)
    with pytest.raises(InternalError, match="replay"):
        hazards(TWO_SENSORS, text="camera -> !wait")
