"""Hazards where numbers are derived from columns."""

import pytest

from cmr_verify import hazards
from cmr_verify.language.rules import parse_rulebook

BOOK = parse_rulebook("""
number use = debt / limit
decline <- use > 1 (priority 1)
refer <- late (priority 1)
call <- limit > 0 (priority 1)
call <- limit < 0 (priority 1)
""")


def found(text, **options):
    (result,) = hazards(BOOK, text=text, **options).results
    return result


@pytest.mark.parametrize(
    "text",
    [
        "debt > 0 & limit == 0 -> decline",
        "assume limit > 0\ndebt > 2 * limit -> decline",
        "debt == 0 -> call",  # There is no decision on 0 over 0.
    ],
)
def test_what_holds_by_arithmetic_is_never_said_to_survive_a_mistake(text):
    assert found(text, errors=0).verdict == "holds"
    assert found(text).verdict == "unknown" and "not followed" in found(text).reason


def test_a_list_that_may_miss_a_column_says_so():
    whole, partial = found("use > 1 -> decline"), found("use > 1 & debt > 5 -> decline")
    assert whole.hazards and not whole.warnings
    assert partial.hazards and "incomplete" in partial.warnings[0]


def test_a_hazard_has_a_mistake_even_where_arithmetic_alone_closes_a_case():
    result = found("late | debt > 0 & limit == 0 -> refer | decline")
    assert [[each.name for each in hazard.errors] for hazard in result.hazards] == [["late"]]


def test_numbers_that_only_one_side_reads_leave_no_doubt():
    assert found("use > 1 -> refer | !refer").verdict == "holds"
    assert found("late -> decline | !decline").verdict == "holds"
