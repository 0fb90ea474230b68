"""Companion files, cuts in float64, excerpts and the values of a group."""

from dataclasses import replace
from decimal import Decimal

import pytest

from cmr_verify import Group
from cmr_verify.language.properties import parse_properties
from cmr_verify.language.rules import parse_rulebook
from cmr_verify.logic.factors import factor_of
from cmr_verify.rulebook.excerpts import excerpt
from cmr_verify.rulebook.numbers import Cut
from cmr_verify.selector.space import factors

BOOK = parse_rulebook("""
    concepts: ["n>=1", "n>=2", "n=missing", red, green]
    group n: ordered ["n>=1", "n>=2"] missing "n=missing"
    group colour: exactly_one [red, green]
    y <- red & "n=missing"
""")


def test_companions_are_saved_beside_the_rulebook(tmp_path):
    replace(BOOK, companions={"beside": b"content"}).save(tmp_path / "rulebook.json")
    assert (tmp_path / "beside").read_bytes() == b"content"


@pytest.mark.parametrize(
    ("cut", "expected"),
    [
        (Cut(Decimal("0.1")), (0.1, False)),
        (Cut(Decimal("0.1"), strict=True), (0.1, True)),
        (Cut(Decimal(2**53 + 1)), (2**53, True)),
        (Cut(Decimal(2**53 + 3), strict=True), (2**53 + 4, False)),
    ],
)
def test_a_cut_in_float64_is_strict_where_its_nearest_float_falls_short(cut, expected):
    assert cut.as_float() == expected


def test_a_huge_threshold_is_named_with_an_exponent():
    (statement,) = parse_properties("n < 1e30", BOOK).checks
    assert statement.thresholds == {"n>=1e+30"}


def test_an_excerpt_keeps_whole_groups_but_only_one_unread_threshold():
    assert excerpt(BOOK, ["y"], []).groups == (
        Group("n", "ordered", ("n>=1",), "n=missing"),
        Group("colour", "exactly_one", ("red", "green")),
    )


def test_the_values_of_a_number():
    assert factor_of("n>=2", BOOK).values == ({"n>=1"}, {"n>=1", "n>=2"}, set(), {"n=missing"})


def test_the_values_that_a_network_may_be_fed():
    def options(*concepts):
        return [each.options.tolist() for each in factors(concepts, BOOK)]

    assert options("red", "green") == [[[1, 0], [0, 1]]]
    assert options("red") == [[[0], [1]]]
    assert options("n>=1", "n=missing") == [[[0, 0], [1, 0], [0, 1]]]


@pytest.mark.parametrize(
    ("rules", "expected"),
    [
        ("selector: [a]\ny <- true\ny <- false\ny <- a (priority 1)", True),
        ("y <- true\ny <- false", False),
        ("selector: [a]\ny <- true\ny <- !a", False),
        ("selector: [a]\ny <- false\ny <- a (priority 1)", False),
    ],
)
def test_a_selector_is_a_classifier_if_it_chooses_among_empty_rules(rules, expected):
    assert parse_rulebook(f"concepts: [a]\n{rules}").has_classifier == expected
