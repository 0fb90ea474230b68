"""Comparisons of dates, and of a number that has special codes."""

from datetime import date

import pytest

from cmr_verify import InputError, PropertyError, Theory, entails
from cmr_verify.language.rules import parse_rulebook
from cmr_verify.rulebook.numbers import Day
from tests.verify.helpers import result

ACCOUNTS = parse_rulebook("""
group opened: ordered ["opened>=2024-01-01", "opened>=2024-03-01"]
group applied: ordered ["applied>=2024-01-01"]
group score: ordered ["score>=600"] missing "score=missing"
other concepts: ["score=-8", "score=-9"]
number age = applied - opened
ok <- age >= 180 & opened >= 2024-01-01 & score >= 600
""")


@pytest.mark.parametrize(
    "text",
    [
        "ok -> opened > 2023-12-31 & applied >= 2024-06-29",
        'opened >= "2024-01-01" <-> "opened>=2024-01-01"',
        "applied > opened <-> applied - opened > 0",
        "opened + 30 > 2024-01-31 <-> opened > 2024-01-01",
        "opened > 2024-01-01 + 30 <-> opened > 2024-01-31",
        "2024-01-31 - opened > 30 <-> opened < 2024-01-01",
        "(2024-01-31 - opened) / 7 > 2 <-> opened < 2024-01-17",
        "opened + 0.5 > 2024-01-01 <-> opened >= 2024-01-01",
        "opened + 0.5 <= 2024-01-01 <-> opened < 2024-01-01",
        "number due = opened + 30\ndue > 2024-01-31 <-> opened > 2024-01-01",
        "number since = 2024-01-31 - opened\nsince > 30 <-> opened < 2024-01-01",
        'score == -9 <-> "score=-9" & !"score=-8" & missing(score)',
        "score != -9 <-> !(score == -9)",
        "score in [-8, -9] -> !(score < 600) & !ok",
        "score == -7 -> score < 600 & !missing(score)",
    ],
)
def test_true_statements(text):
    found = result(text, ACCOUNTS)
    assert (found.verdict, found.vacuous) == ("holds", False)


def test_the_day_before_is_a_counterexample():
    assert result("ok -> applied >= 2024-06-30", ACCOUNTS).verdict == "violated"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("opened > 2024", "compares a date with what is none"),
        ("opened > score", "compares a date with what is none"),
        ("applied - opened > applied", "compares a date with what is none"),
        ("opened + applied > opened", "compares a date with what is none"),
        ("2024-01-01 < opened < 2025", "opened is a date, and this is none"),
        ("2024-01-01 < opened < 2 * 1000", "opened is a date, and this is none"),
        ("score > 2024-01-01", "score is no date"),
        ('score > "2024-01-01"', "compares a date with what is none"),
        ("score > (2024-01-01 + 1)", "score is no date"),
        ("number n = opened + applied\nok", "these dates do not add up"),
        ("opened + 0.5 == 2024-01-01", "no date opened makes these equal"),
        ("opened > 2024-02-30", "there is no date 2024-02-30"),
        ('opened > "2024-02-30"', "there is no date 2024-02-30"),
        ("opened > 2024-01-01 + 3000000", "beyond the calendar"),
        ("opened > closed", "compares a date with what is none"),
        ("score <= -8", "is a special code of score"),
    ],
)
def test_refusals_have_a_place(text, message):
    with pytest.raises(PropertyError, match=message):
        result(text, ACCOUNTS)


@pytest.mark.parametrize("text", ["n > 2024-01-01", "1 < n < 2024-01-01"])
def test_a_date_is_refused_where_no_column_has_dates(text):
    with pytest.raises(PropertyError, match="n is no date"):
        result(text, parse_rulebook("y <- n > 1"))


def test_a_code_and_a_date_keep_their_meaning_in_a_formula_from_python():
    theory = Theory(ACCOUNTS)
    assert entails(theory, theory.formula("score == -9 -> !ok"))
    assert entails(theory, theory.formula("ok -> opened > 2023-12-31"))
    assert not entails(theory, theory.formula("ok -> opened > 2024-01-01"))


def test_the_ends_of_the_calendar():
    assert [Day.of(day).text() for day in (date.min, date.max)] == ["0001-01-01", "9999-12-31"]
    with pytest.raises(InputError, match="beyond the calendar"):
        Day(Day.of(date.min) - 1).text()
