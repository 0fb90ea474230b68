"""Derived numbers in fractions, with no solver: their texts, their values, and lemmas."""

import math
from fractions import Fraction

import pytest

from cmr_verify import InputError, Rulebook, RulebookError
from cmr_verify.language.rules import parse_rulebook
from cmr_verify.logic import arithmetic
from cmr_verify.logic.arithmetic import has_real_values, is_lemma
from cmr_verify.rulebook.definitions import (
    Definition,
    Linear,
    as_decimal,
    values_from_json,
    values_json,
)
from cmr_verify.rulebook.model import Decision

NET = parse_rulebook("number net = a - b\ny <- net > 0 & a > 1 & b > 1")


@pytest.mark.parametrize(
    ("written", "normal"),
    [
        ("-a + 0.5 * c + b", "b + 0.5 * c - a"),
        ("0.5 * a + b + 1", "0.5 * a + b + 1"),
        ('"a \\"b\\"" - 2', '"a \\"b\\"" - 2'),
        ("1 + a + 2", "a + 3"),
    ],
)
def test_a_sum_has_one_text(written, normal):
    assert str(Definition.parse(written)) == normal


@pytest.mark.parametrize(
    ("top", "value"), [("1/2", math.inf), ("-1/2", -math.inf), ("0", math.nan)]
)
def test_a_ratio_over_zero(top, value):
    found = Definition.parse("a / b").at({"a": Fraction(top), "b": Fraction(0)})
    assert found == pytest.approx(value, nan_ok=True)


def test_values_lose_no_digit():
    values = {"a": Fraction(-1, 3), "b": None, "c": Fraction(3, 8)}
    assert values_json(values) == {"a": "-1/3", "b": None, "c": "0.375"}
    assert values_from_json(values_json(values)) == values
    assert as_decimal(Fraction(1, 11)) is None
    with pytest.raises(ValueError, match="is no value"):
        values_from_json({"a": "1e5"})


def test_a_number_cannot_be_defined_twice_in_a_file():
    twice = NET.dumps().replace('{"net":', '{"net": "a + b", "net":')
    with pytest.raises(RulebookError, match="'net' is repeated"):
        Rulebook.loads(twice)


def test_a_model_that_adopts_a_ratio_computes_it():
    asked = NET.with_thresholds(["a / b>2"])
    assert not asked.definitions["a / b"].is_computed
    assert asked.adopted().definitions["a / b"].is_computed


def test_a_witness_needs_a_value_for_each_column_and_no_other():
    values = {"a": Fraction(0), "b": Fraction(0)}
    for given, is_real in ((values, True), ({"a": 0}, False), (values | {"c": 0}, False)):
        assert has_real_values(NET, Decision(frozenset(), {}, {}, given)) is is_real


def test_a_lemma_names_each_concept_once():
    lemma = (("net>0", True), ("a>1", False), ("b>1", True))
    assert is_lemma(NET, lemma)
    assert not is_lemma(NET, (*lemma, lemma[0]))


def test_zero_over_zero_may_lie_between_any_two_cuts():
    book = NET.with_thresholds(["a / b>1", "a / b>2", "a>=0", "a>0", "b>=0", "b>0"])
    zeros = (("a>=0", True), ("a>0", False), ("b>=0", True), ("b>0", False))
    for low, high in ((False, False), (True, False), (True, True), (False, True)):
        lemma = (*zeros, ("a / b>1", low), ("a / b>2", high))
        assert is_lemma(book, lemma) == (high and not low)


def test_a_lemma_that_takes_too_long_is_refused(monkeypatch):
    lemma = (("net>0", True), ("a>1", False), ("b>1", True))
    monkeypatch.setattr(arithmetic, "MOST_STEPS", 20)
    assert is_lemma(NET, lemma)
    monkeypatch.setattr(arithmetic, "MOST_STEPS", 19)
    with pytest.raises(InputError, match="more than 19 steps"):
        is_lemma(NET, lemma)


def test_a_lemma_compares_a_column_with_its_cut_as_it_stands():
    book = NET.with_thresholds(["a>2", "b>0"])
    assert is_lemma(book, (("a>2", True), ("b>1", False), ("net>0", False)))
    book = book.with_thresholds(["net>1"])
    assert is_lemma(book, (("a>2", True), ("b>1", False), ("net>1", False)))


def test_many_decimal_places_and_a_sum_of_nothing():
    assert as_decimal(Fraction(1, 1024)) * 1024 == 1
    assert str(Linear()) == "0"
