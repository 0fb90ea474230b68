"""Ensembles made by hand: what is refused, the bounds on rounding, and probabilities."""

from dataclasses import replace

import numpy as np
import pytest

from cmr_verify import InputError, UnknownError
from cmr_verify.deadline import NEVER, Deadline
from cmr_verify.language.rules import parse_rulebook
from cmr_verify.trees.contests import Margin
from cmr_verify.trees.ensemble import Ensemble, Output, Tree
from cmr_verify.trees.regions import Regions, factors_of
from cmr_verify.trees.selector import TreeSelector, with_trees
from tests.verify.trees.test_ensembles import PLAIN, stump

Y, YES_AND_NO, THREE = [Output("y")], [Output("y"), Output("y", False)], [*map(Output, "pqr")]
STUMP = stump("f", 0, 1)
ONE = Ensemble.of([STUMP], Y)
WIDE = STUMP._replace(values=[[0, 0, 0], [1, 0, 0.1], [0, -2, 4]])
ROUNDOFF = 2.0**-24


@pytest.mark.parametrize(
    ("trees", "message"),
    [
        ([], "give one or more"),
        ([STUMP, WIDE], "all of one width"),
        ([STUMP._replace(yes=[2, -1])], "each field needs an entry"),
        ([STUMP._replace(no=[0, -1, -1])], "two parents"),
        ([Tree([[]], [0], [0], [0])], "a child is no node"),
    ],
)
def test_trees_that_are_not_well_formed(trees, message):
    with pytest.raises(InputError, match=message):
        Ensemble.of(trees, THREE)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"inputs": ("e\N{COMBINING ACUTE ACCENT}",)}, "not text in NFC"),
        ({"outputs": (Output("y"), Output("z", 1))}, "true or false"),
        ({"no": ONE.no.astype(np.int64)}, "no must be a vector of int32"),
        ({"values": ONE.values.astype(np.float16)}, "values must be a matrix"),
        ({"base": np.zeros(2)}, "base must have a number for each output"),
        ({"values": np.zeros((3, 0))}, "multiple of its width"),
        ({"base": np.array([1e30])}, "may overflow"),
        ({"scale": 1 / 1e30}, "the scale must be"),
    ],
)
def test_arrays_that_are_not_well_formed(change, message):
    with pytest.raises(InputError, match=message):
        replace(ONE, **change)


def test_a_scale_may_be_tiny():
    assert replace(ONE, scale=1.5e-30).scale == 1.5e-30


def test_the_arrays_cannot_be_changed_once_they_are_checked():
    with pytest.raises(ValueError, match="read-only"):
        Ensemble.of([STUMP], Y).no[0] = 0


def test_sums_are_in_the_precision_of_the_leaves_unless_another_is_asked_for():
    ensemble = Ensemble.of([stump("f", 0, 2.0**-30)], Y, base=1, dtype=np.float32)
    row = np.array([[True]])
    assert ensemble.scores(row).tolist() == [[1, 0]]
    assert ensemble.scores(row, np.float64).tolist() == [[1 + 2.0**-30, 0]]


def bound(trees, size):
    """The textbook bound on a sum in float32, with the base and eight roundings to spare."""
    terms = trees + 9
    return terms * (ROUNDOFF * size / (1 - terms * ROUNDOFF) + 2.0**-100)


def test_the_bound_on_the_rounding_of_logits():
    outputs = [*THREE, *(Output(task, False) for task in "pqr")]
    ensemble = Ensemble.of([WIDE] * 5, outputs, base=-1, scale=2)
    assert ensemble.sizes.tolist() == [6, 11, 21, 1, 1, 1]
    sums = [bound(5, size) for size in (6, 11, 21)] + [bound(0, 1)] * 3
    expected = [*(1.001 * (each + 2.0**-20 / 2) for each in sums), 0]
    np.testing.assert_allclose(ensemble.errors, expected, rtol=1e-12)


@pytest.mark.parametrize("vote", [0.1, 1e-40])
def test_votes_are_exact_only_in_whole_units(vote):
    errors = Ensemble.of([stump("f", 0, vote)], Y, link="share").errors
    np.testing.assert_allclose(errors, [1.001 * bound(1, vote), 0], rtol=1e-12)
    assert Ensemble.of([STUMP], Y, link="share").errors.tolist() == [0, 0]


def test_a_margin_s_slack_covers_what_whole_units_lose():
    trees = [stump(name, 0, (2**21 + 0.375) * ROUNDOFF) for name in "abc"]
    ensemble = Ensemble.of(trees, Y, base=(2**22 + 0.25) * ROUNDOFF)
    vars(ensemble)["errors"] = np.zeros(2)
    assert ensemble.unit == ROUNDOFF
    weights, offset, slack = Margin.of(ensemble, 1, 0)
    assert (weights.tolist(), offset, slack) == ([0, 0, -(2**21)] * 3, -(2**22), 2)
    vars(ensemble)["errors"] = np.full(2, 1e30)
    assert Margin.of(ensemble, 0, 1).slack == 2**28  # The solver's integers must hold it.


def test_regions_know_that_an_exactly_one_group_has_a_true_member():
    book = parse_rulebook("concepts: [a, b]\ngroup g: exactly_one [a, b]\ny <- true")
    regions = Regions(Ensemble.of([STUMP._replace(tests=[["a", "b"], [], []])], Y), book)
    assert factors_of(["a", "b"], book) == list(book.groups)
    assert regions.reached(regions.where({}), NEVER).tolist() == [False, False, True]


def test_regions_stop_when_the_time_is_up():
    regions = Regions(ONE, PLAIN)
    with pytest.raises(UnknownError, match="out of time"):
        regions.reached(regions.where({}), Deadline(0))
    with pytest.raises(UnknownError, match="out of time"):
        regions.trend({"f"}, True, Deadline(0))


def selector(trees, outputs, **options):
    book = parse_rulebook("concepts: [f, g]\ny <- true\ny <- false")
    return TreeSelector.load(with_trees(book, Ensemble.of(trees, outputs, **options)))


def test_probabilities_of_huge_logits_and_of_no_votes():
    rows = np.array([[False, False], [True, False]])
    assert selector([stump("f", 0, 1e4)], Y).probabilities(rows).tolist() == [[0.5], [1]]
    votes = selector([STUMP, stump("f", 0, 3, 1)], YES_AND_NO, link="share")
    assert votes.probabilities(rows).tolist() == [[0.5], [0.25]]


@pytest.mark.parametrize("rows", [np.ones((1, 2)), np.ones((1, 3), bool)])
def test_the_selector_takes_only_a_boolean_for_each_concept(rows):
    with pytest.raises(InputError, match=r"expected Booleans of shape \[rows, 2\]"):
        selector([STUMP], Y).logits(rows)


def test_trees_that_cannot_be_found_or_do_not_fit():
    book = selector([STUMP], Y).rulebook
    with pytest.raises(InputError, match="has no file, so its trees cannot be found"):
        TreeSelector.load(replace(book, companions={}))
    with pytest.raises(InputError, match="other/trees does not belong"):
        TreeSelector(b"", book, "other/trees")
    with pytest.raises(InputError, match="not of one group"):
        selector([STUMP._replace(tests=[["f", "g"], [], []])], Y)
