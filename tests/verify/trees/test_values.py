"""From values to concepts and back, and from a split to its cut."""

import math
import sys
from decimal import Decimal

import numpy as np
import pytest

from cmr_verify import Group, InputError, Rule, Rulebook, Task
from cmr_verify.rulebook.numbers import Cut
from cmr_verify.trees.readers.conversion import _TINY, _cut_above, _exact_votes
from cmr_verify.trees.values import concepts_of, cut_from, example

LESS, LESS_OR_EQUAL, GREATER = 2, 3, 4  # Of treelite's operators.
NUMBER = Group("n", "ordered", ["n>=1"])
KIND = Group("k", "at_most_one", ["k=a", "k=2"])


def book(*groups, free=()):
    concepts = [*free, *(name for group in groups for name in group.members)]
    return Rulebook(concepts, [Task("y", [Rule(1)])], groups)


@pytest.mark.parametrize(
    ("least", "value", "strict"),
    [
        (0.5, "0.5", False),
        (math.nextafter(0.5, 1), "0.5", True),
        (0.12345678901234568, "0.12345678901234568", False),  # Its neighbour is as long.
        (-sys.float_info.max, repr(-sys.float_info.max), False),
    ],
)
def test_a_cut_gets_the_shorter_of_its_spellings(least, value, strict):
    assert cut_from(least) == Cut(Decimal(value), strict)


@pytest.mark.parametrize(
    ("rulebook", "table", "message"),
    [
        (book(NUMBER), [1], "expected a DataFrame or a dict"),
        (book(NUMBER), {"m": [1]}, 'no column "n"'),
        (book(NUMBER), {"n": 1}, "must be one column"),
        (book(NUMBER), {"n": ["many"]}, "a value that is no number"),
        (book(NUMBER, free=["f"]), {"n": [1]}, '"f" is no cut and no category'),
        (book(NUMBER, KIND), {"n": [1], "k": ["a", "a"]}, "not all of one length"),
        (book(KIND), {"k": [None]}, "does not say how to read every value"),
        (book(Group("k", "exactly_one", ["k=a"])), {"k": ["a"]}, "does not say how to read"),
    ],
)
def test_a_table_that_cannot_be_read(rulebook, table, message):
    with pytest.raises(InputError, match=message):
        concepts_of(rulebook, table)


def test_categories_are_codes_only_if_all_are_integers():
    assert concepts_of(book(KIND), {"k": ["a", 2, "other"]}).tolist() == [[1, 0], [0, 1], [0, 0]]
    assert example(book(Group("k", "at_most_one", ["k=0", "k=4"])), set()) == {"k": "5"}


@pytest.mark.parametrize(
    ("low", "beyond", "shown"),
    [
        ("0.12", "5", "1.0"),
        ("-0.3", "0.5", "0.0"),
        (None, "2.7", "2.0"),
        ("1.5e-17", "2.5e-17", "1.5e-17"),
    ],
)
def test_a_witness_gets_a_number_with_few_digits(low, beyond, shown):
    names = [f"n>={cut}" for cut in (low, beyond) if cut]
    assert str(example(book(Group("n", "ordered", names)), set(names[:-1]))["n"]) == shown


@pytest.mark.parametrize(("threshold", "operator"), [(math.nan, LESS), (1.0, GREATER)])
def test_a_split_that_is_no_comparison_is_refused(threshold, operator):
    with pytest.raises(InputError, match="no comparison with a number"):
        _cut_above(threshold, operator, "float64")


def test_a_split_at_zero_sends_every_tiny_number_the_way_of_zero():
    assert _cut_above(0.0, LESS, "tiny is zero") == cut_from(-_TINY)
    assert _cut_above(0.0, LESS_OR_EQUAL, "tiny is zero") == cut_from(math.nextafter(_TINY, 1))


def test_a_lone_tree_s_votes_are_rounded_only_if_they_keep_their_order():
    votes = np.array([[1 / 3, 1 / 3, 1 / 3], [0.1, 0.2, 0.7]])
    rounded = _exact_votes(votes)
    assert not (rounded % 2.0**-23).any() and np.allclose(rounded, votes, rtol=0, atol=2.0**-24)
    close = np.array([[0.25, 0.25 + 1e-12, 0.5]])
    assert _exact_votes(close) is close


@pytest.mark.parametrize("kind", [np.float32, np.float64])
@pytest.mark.parametrize("stated", [set(), {"n>=0.7"}])
def test_a_float32_stands_for_a_cut_only_if_a_policy_has_stated_it(kind, stated):
    column = np.float32([0.7]).astype(kind)  # below 0.7
    found = concepts_of(book(Group("n", "ordered", ["n>=0.7"])), {"n": column}, stated)
    assert found.item() == (kind is np.float32 and bool(stated))
