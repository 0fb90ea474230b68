"""The gaps and overlaps that lint finds, against the enumerated decisions."""

import json
from dataclasses import replace
from itertools import combinations

import pytest
from hypothesis import given, settings

from cmr_verify import Selector, lint
from cmr_verify.language.rules import parse_rulebook
from tests.verify.helpers import ROOT, decisions
from tests.verify.strategies import guarded_rulebooks

TABLE = ROOT / "examples/decision_table/rules.txt"


def inputs_of(book, code):
    book = parse_rulebook(book) if isinstance(book, str) else book
    return [finding.input for finding in lint(book).findings if finding.code == code]


def test_the_table_has_one_gap_and_one_overlap(cli, tmp_path):
    book = tmp_path / "table.json"
    assert cli("import", TABLE, "--output", book).status == 0
    ran = cli("lint", book, "--format=json")
    gap, overlap = json.loads(ran.out)["findings"]
    assert ran.status == 1 and (gap["code"], gap["classes"]) == ("abstains", "outcome")
    assert gap["input"] == "employment != self, age >= 21, arrears < 1, 0.4 < dti <= 0.45"
    assert "dti>0.4" in gap["concepts"] and gap["essential"]["dti>0.45"] is False
    assert (overlap["tasks"], overlap["rules"]) == (["outcome=decline", "outcome=approve"], [1, 7])
    assert overlap["input"] == "employment == salaried, 18 <= age < 21, arrears < 1, dti <= 0.2"
    assert f"    input     {overlap['input']}\n" in cli("lint", book).out
    assert cli("lint", book, "--ignore=abstains").status == 1
    assert cli("lint", book, "--ignore=abstains", "--ignore=overlap").status == 0


def test_the_table_passes_once_it_is_mended():
    rules = TABLE.read_text("utf-8").replace("age < 21", "age < 21 (priority 1)")
    assert not inputs_of(rules, "overlap") and inputs_of(rules, "abstains")
    rules += "outcome == refer <- true (priority -1)"
    assert not inputs_of(rules, "abstains")


@pytest.mark.parametrize(
    ("rules", "gaps"),
    [
        ("k == a <- job == p\nk == b <- job == q", ["job not in [p, q]"]),
        ("k == a <- n <= 0\nk == b <- n >= 1", ["0 < n < 1"]),
        ("k == a <- n < 1\nk == b <- n >= 1\nz <- missing(n)", ["n is missing"]),
        ("k == a <- missing(n)\nk == b <- n >= 1", ["n < 1"]),
        ("k == a <- missing(n)\nk == b <- false", ["n is not missing"]),
        ("k == a <- false\nk == b <- false", ["any"]),
        ("k == a <- true\nk == b <- false\nveto k == a <- z\nz <- p", ["z"]),
    ],
)
def test_gaps_in_words(rules, gaps):
    assert inputs_of(rules, "abstains") == gaps


def test_the_parts_of_a_rule_overlap_as_one():
    found = lint(parse_rulebook("k == a <- job in [p, q, r]\nk == b <- true")).findings
    assert [f.rules for f in found if f.code == "overlap"] == [(1, 1)]


def test_an_overlap_within_another_is_found_too():
    rules = "k == a <- true\nk == b <- true\nk == c <- n == 3"
    assert inputs_of(rules, "overlap") == ["any", "n == 3", "n == 3"]


def test_long_lists_are_cut_short_and_trained_models_are_spared(cli, write):
    book = parse_rulebook("\n".join(f"k == {k} <- n == {n}" for n in range(12) for k in "ab"))
    found = lint(book).findings
    for code in ("abstains", "overlap"):
        assert [f.more for f in found if f.code == code] == [False] * 9 + [True]
    assert cli("lint", write("book.json", book.dumps())).out.count("There are more") == 2
    for learned in (
        replace(book, selector=Selector("embedding")),
        replace(book, metadata={"weights_sha256": "0"}),
        replace(book, metadata={"imported": "cmr"}),
    ):
        assert [(f.code, f.more) for f in lint(learned).findings] == [("abstains", True)]


def candidates(book, classes, true):
    able = [
        (task.name, rule)
        for task in book.unit_of[classes.tasks[0]]
        for rule in task.rules
        if rule.fires(true) and not any(veto.fires(true) for veto in task.vetoes)
    ]
    highest = max((rule.priority for _, rule in able), default=0)
    return [(task, rule.id) for task, rule in able if rule.priority == highest]


@settings(max_examples=120)
@given(guarded_rulebooks().filter(lambda book: book.classes))
def test_findings_span_just_the_inputs_that_have_the_fault(book):
    book = replace(book, selector=None)
    made, found = {each.true for each in decisions(book)}, lint(book).findings

    def spanned(finding):
        own = {t for t in made if all((n in t) == v for n, v in finding.essential.items())}
        assert any(true.intersection(book.concepts) == set(finding.concepts) for true in own)
        return own

    for classes in book.classes:
        own = [finding for finding in found if finding.classes == classes.name]
        gaps = set().union(*(spanned(f) for f in own if f.code == "abstains"))
        pairs = set()
        for finding in (f for f in own if f.code == "overlap"):
            pairs.add(pair := frozenset(zip(finding.tasks, finding.rules, strict=True)))
            assert all(pair <= set(candidates(book, classes, true)) for true in spanned(finding))
        if not any(finding.more for finding in own):
            assert gaps == {true for true in made if true.isdisjoint(classes.tasks)}
            assert pairs == {
                frozenset([one, other])
                for true in made
                for one, other in combinations(candidates(book, classes, true), 2)
                if one[0] != other[0]
            }
