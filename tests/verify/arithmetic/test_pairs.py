"""Properties of two inputs, where a derived number moves with its column."""

from dataclasses import replace
from fractions import Fraction

import pytest

from cmr_verify import InputError, InternalError
from cmr_verify.checking import relations
from cmr_verify.language.rules import parse_rulebook
from tests.verify.helpers import result

HEAD = """
group a: ordered ["a>=0"] missing "a=missing"
group b: ordered ["b>=0"]
number d = a - b
"""


def verdict(text, *rules):
    book = parse_rulebook(HEAD + "\n".join(f"{rule} (priority 1)" for rule in rules))
    found = result(text, book)
    return "vacuous" if found.vacuous else found.verdict


def test_the_smallest_rise_counts():
    assert verdict("assume 0 < a < 0.001\nincreasing(y, group(a))", "y <- d < 0") == "violated"


def test_a_value_may_become_blank():
    rules = "y <- d > 0", "y <- d <= 0"
    assert verdict("independent(y, group(a))", *rules) == "violated"
    assert verdict("assume !missing(a)\nindependent(y, group(a))", *rules) == "holds"


def test_a_trend_in_a_blank_is_no_rise_of_the_column():
    assert verdict('increasing(y, "a=missing")', "y <- d > 0") == "violated"
    assert verdict('decreasing(y, "a=missing")', "y <- d > 0") == "holds"


def test_a_column_may_be_named_like_a_rise():
    rules = "y <- d > 0", """z <- "rise of a'" """
    assert verdict("increasing(y, group(a))", *rules) == "holds"


def test_the_subject_is_about_tasks_alone():
    with pytest.raises(InputError, match="not about tasks alone"):
        verdict('increasing(y & "b>=0", group(a))', "y <- d > 0")


def test_equal_values_are_no_rise():
    text = "assume a == 0 & b == 0 & (a / b > 1 | a / b <= 1)\nincreasing(y, group(a))"
    with pytest.raises(InputError, match="no two valid inputs differ"):
        result(text, parse_rulebook("y <- a > 0 & b > 0"))


def test_one_whole_column_among_thresholds_moves_within_its_bands():
    rules = "y <- d > 0", "z <- c > 1"
    text = "assume a > 0 & c > 1\nindependent(y, c > 1, group(a))"
    assert verdict(text, *rules) == "violated"


@pytest.mark.parametrize("fault", ["no rise", "no real values"])
def test_a_pair_is_replayed_in_fractions(monkeypatch, fault):
    inputs = relations._inputs

    def spoiled(relation, question, both, *others):
        shift = {"no rise": {"a'": both.values["a"]}, "no real values": {"b": Fraction(10**9)}}
        return inputs(relation, question, replace(both, values=both.values | shift[fault]), *others)

    monkeypatch.setattr(relations, "_inputs", spoiled)
    if fault == "no rise":
        monkeypatch.setattr(relations, "has_real_values", lambda *_: True)
    with pytest.raises(InternalError, match="does not replay"):
        verdict("assume a > 0\nincreasing(y, group(a))", "y <- d < 0 & a >= 0 & b >= 0")
