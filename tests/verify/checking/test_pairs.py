"""Properties of two inputs: class sets, gaps, causes, and the replay of a pair."""

from dataclasses import replace

import pytest

from cmr_verify import InternalError, Selector, atom
from cmr_verify.checking.pairing import Pair
from cmr_verify.language.rules import parse_rulebook
from tests.verify.helpers import ENGINES, result

AGES = """
    concepts: [a, "age>=18", "age=missing"]
    group age: ordered ["age>=18"] missing "age=missing"
    selector: ["age=missing"]
"""


def test_both_inputs_keep_to_a_class_set():
    book = parse_rulebook("classes kind: [p, q]\np <- a (priority 1)\nq <- true\nz <- b")
    assert result("independent(q, b)", book).verdict == "holds"
    assert result("decreasing(q, a)", book).verdict == "holds"
    assert result("independent(q, a)", book).verdict == "violated"


@pytest.mark.parametrize(
    ("relation", "rules", "vacuous"),
    [
        ("independent", "y <- a\ny <- !a", True),
        ("independent", "y <- a\ny <- !a\nveto y <- z\nz <- a", True),
        ("independent", "y <- a", False),  # The selector has no choice.
        ("rules_ignore", "y <- a\ny <- !a", False),  # The selector is not asked about.
    ],
)
def test_a_missing_that_only_the_selector_reads_is_a_gap_if_it_can_matter(relation, rules, vacuous):
    found = result(f'{relation}(y, "age>=18")', parse_rulebook(AGES + rules))
    assert (found.verdict, found.vacuous) == ("holds", vacuous)


def test_free_concepts_of_one_column_may_be_compared_one_by_one():
    book = parse_rulebook('concepts: ["owns=car", "owns=house"]\ny <- "owns=house"')
    found = result('independent(y, "owns=car")', book)
    assert (found.verdict, found.vacuous) == ("holds", False)


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("others", ["b & d & e", "!b & d & !e"])
def test_where_the_rules_are_blamed_they_tell_the_shown_pair_apart(engine, others):
    book = parse_rulebook(f"y <- c\ny <- !a & {others}")
    found = result("independent(y, a)", book, engine=engine)
    rule = book.task("y").rule_by_id[2]
    assert found.cause == "rules"
    assert rule.fires(set(found.witness.concepts)) != rule.fires(set(found.witness.other.concepts))


def test_a_rule_that_fires_on_both_inputs_is_not_blamed():
    book = parse_rulebook("concepts: [a, b, c]\ny <- a\ny <- c")
    assert result("property given a: independent(y, a, b)", book).cause == "selector"


@pytest.mark.parametrize("relation", ["increasing", "decreasing"])
def test_a_pair_with_one_outcome_is_no_witness(monkeypatch, relation):
    monkeypatch.setattr(Pair, "claim", lambda pair: atom("y") ^ atom("y'"))
    with pytest.raises(InternalError, match="does not replay"):
        result(f"{relation}(y, a)", parse_rulebook("y <- b\nz <- a"))


def test_one_input_taken_twice_is_no_witness(monkeypatch):
    monkeypatch.setattr(Pair, "setting", lambda pair, assumed: [atom("a").iff(atom("a'"))])
    book = replace(parse_rulebook("y <- a\ny <- !a"), selector=Selector("embedding"))
    with pytest.raises(InternalError, match="does not replay"):
        result("increasing(y, a)", book)
