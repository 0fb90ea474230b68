"""Guards and comparisons in the reports."""

import json
from dataclasses import replace

import jsonschema
import pytest

from cmr_verify import Rule, Rulebook, check
from cmr_verify.language.rules import parse_rulebook
from cmr_verify.reports.formats import FORMATS, render
from cmr_verify.reports.listing_text import listing_text
from tests.gate.helpers import words
from tests.verify.helpers import CASES, ROOT

LOANS, ROAD = (Rulebook.load(CASES / name / "rulebook.json") for name in ("loans", "road"))


def said(book, text, form="text", **options):
    return words(form, render(form, [check(book, text=text, **options)]))


@pytest.mark.parametrize("form", sorted(set(FORMATS) - {"json"}))
def test_every_report_shows_the_guards_and_the_one_that_acted(form):
    shown = said(LOANS, "rich & 25 <= age < 30 -> gold", form)
    assert "3 vetoes, 2 priority rules, 1 class set" in shown and "25 <= age < 30" in shown
    assert "never gold when not loan applies, so gold is false" in shown
    assert "never loan when defaulted applies, so loan is false" in shown
    assert "may pick" not in shown and "whichever rule the model picks" not in shown


@pytest.mark.parametrize(
    ("book", "text", "words"),
    [
        (LOANS, "rich -> !loan", "fires, so loan is true; this rule leaves the model no choice"),
        (LOANS, "plain", "fires, but rule 1 of gold comes first"),
        (LOANS, "age >= 18 & employed & !defaulted -> loan", "Only the choice of rule"),
        (LOANS, "age < 18 | age >= 18", "age is missing"),
        (LOANS, "age <= 18 -> !loan", "age == 18"),
        (LOANS, "cover gold & plain", "no choice of rules that the guards allow"),
        (ROAD, "pedestrian -> stop", "the model prefers rule 1 of swerve, which ranks the same"),
    ],
)
def test_wording(book, text, words):
    assert words in said(book, text)


@pytest.mark.parametrize(
    ("rules", "idle"),
    [
        ("y <- a (priority 1)\ny <- b (priority 1)", True),
        ("veto y <- b\ny <- a", True),
        ("veto y <- b\ny <- a\ny <- false", False),
        ("classes k: [y, z]\ny <- a\ny <- b\nz <- true (priority -1)", True),
        ("classes k: [y, z]\ny <- a\nz <- b", False),
    ],
)
def test_a_selector_without_a_choice_is_neither_called_free_nor_blamed(rules, idle):
    for form in ("text", "markdown"):
        shown = said(parse_rulebook(rules), "!a -> y\na -> y\n!y\nindependent(y, a)", form)
        assert ("the rules alone decide" in shown) == idle
        assert idle != any(each in shown for each in ("free", "may pick", "could also", "prefers"))


def test_a_guard_names_the_property_that_it_was_made_for():
    veto = Rule(1, ["defaulted"], metadata={"property": "REQ\n7\x1b"})
    book = replace(LOANS, tasks=[replace(LOANS.tasks[0], vetoes=[veto]), *LOANS.tasks[1:]])
    assert "[1] never loan when defaulted  # for REQ 7\ufffd\n" in listing_text(book)
    assert all("for REQ 7" in said(book, "rich -> loan", form) for form in ("text", "html"))


def test_an_explanation_names_the_guards():
    shown = said(LOANS, "defaulted -> plain", explain=True)
    assert "veto 1 of loan, veto 1 of gold, the priority of rule 1 of plain" in shown


def test_json_has_the_guards_and_meets_its_schema():
    text = "rich & 25 <= age < 30 -> gold\nplain\ndefaulted -> plain\nindependent(gold, rich)"
    document = json.loads(render("json", [check(LOANS, text=text, explain=True)]))
    vetoed, outranked = (result["witness"] for result in document["results"][:2])
    assert document["scope"]["guards"] == {"vetoes": 3, "priority_rules": 2, "class_sets": 1}
    assert vetoed["thresholds"] == {"age>=25": True, "age>=30": False}
    assert vetoed["guards"]["loan"] == {"kind": "veto", "task": "loan", "id": 1}
    assert outranked["guards"]["plain"] == {"kind": "outranked", "task": "gold", "id": 1}
    schema = json.loads((ROOT / "cmr_verify/schemas/report.schema.json").read_text())
    for definition in schema["$defs"].values():
        if "properties" in definition:
            definition["additionalProperties"] = False
    jsonschema.validate(document, schema)


def test_a_counterexample_tells_of_a_task_whose_guard_did_not_act():
    book = parse_rulebook("gold <- loan (priority 1)\ngold <- false\nloan <- male")
    assert "so loan is false" in said(book, "gold")


def test_a_missing_number_that_no_group_declares_says_nothing_of_the_cuts():
    book = parse_rulebook('group age: ordered ["age>=25"]\nloan <- "age>=25"\nz <- "age=missing"')
    assert 'age is missing, not "age>=25"' in said(book, '"age=missing" -> loan')
