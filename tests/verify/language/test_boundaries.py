"""Where constants, comparisons and sets begin and end."""

from decimal import Decimal

import pytest

from cmr_verify import PropertyError, Rulebook
from cmr_verify.language import tokens
from cmr_verify.language.term_parser import MOST_DIGITS
from cmr_verify.rulebook.numbers import decimal_text
from tests.verify.helpers import CASES, result

LOANS = Rulebook.load(CASES / "loans/rulebook.json")


@pytest.mark.parametrize(
    ("constant", "text"),
    [
        ("1e19", "10000000000000000000"),
        ("1e20", "1e+20"),
        ("1e-19", "0.0000000000000000001"),
        ("1e-20", "1e-20"),
    ],
)
def test_a_constant_gets_an_exponent_from_twenty_places_on(constant, text):
    assert decimal_text(Decimal(constant)) == text


def test_a_decimal_may_be_as_long_as_the_limit_and_no_longer():
    longest = "0." + "1" * (MOST_DIGITS - 2)
    assert result(f"age < {longest} -> age < 1", LOANS).verdict == "holds"
    with pytest.raises(PropertyError):
        result(f"age < {longest}1 -> age < 1", LOANS)


def test_brackets_before_a_comparison_are_no_part_of_it():
    assert result('("age>=65") -> age > 60', LOANS).verdict == "holds"


def test_the_set_of_a_group_leaves_out_its_missing():
    assert result('any(group(age)) -> !"age=missing"', LOANS).verdict == "holds"


def test_a_long_lived_process_does_not_keep_every_word_that_it_read():
    count = 50_000
    for number in range(count):
        assert tokens._KNOWN[f"w{number}"] == "word"
    assert len(tokens._KNOWN) < count
