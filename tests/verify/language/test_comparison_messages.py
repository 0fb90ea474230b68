"""The place, the fact and the hint of each mistake in a comparison."""

import pytest

from cmr_verify import Group, PropertyError, Rule, Rulebook, Task, check

PEOPLE = Rulebook(
    ("age>=18", "age>=65", "age=missing", "pay>=100", "job=paid", "job=none", "rich"),
    (Task("loan", (Rule(1, ("rich",)),)),),
    (
        Group("age", "ordered", ("age>=18", "age>=65"), "age=missing"),
        Group("pay", "ordered", ("pay>=100",)),
        Group("job", "exactly_one", ("job=paid", "job=none")),
    ),
)


def mistake(text, **options):
    with pytest.raises(PropertyError) as raised:
        check(PEOPLE, text=text, **options)
    return raised.value


@pytest.mark.parametrize(
    ("text", "column", "message"),
    [
        ("job == self-employed", 8, "only numbers can be computed with"),
        ("rich | 1 < 2", 8, "this comparison names no number"),
        ("(age) 5 < 18", 7, "expected a comparison, found '5'"),
    ],
)
def test_a_mistake_is_named_at_its_place(text, column, message):
    error = mistake(text)
    assert (error.column, error.message) == (column, message)


@pytest.mark.parametrize(
    ("text", "ending"),
    [
        ("age == missing", "for a blank, write missing(age)"),
        ("rich < 3", "; this is true or false, so write rich or its negation"),
        ("job < 3", "; a category is compared as job == VALUE"),
    ],
)
def test_the_hint_fits_the_kind_of_name(text, ending):
    assert mistake(text).hint.endswith(ending)


def test_an_unknown_threshold_lists_the_cuts_of_its_own_number():
    assert mistake('"age>=30"').hint.startswith(
        """the model's cuts of age are "age>=18", "age>=65";"""
    )


def test_a_comparison_between_cuts_says_why_it_needs_the_groups():
    assert mistake("age < 30", groups=False).hint.endswith("or check with the groups")
