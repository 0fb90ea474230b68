"""Trees beside derived numbers: their trends, and the rows that they decide on."""

import math
from fractions import Fraction

import pytest

from cmr_verify import InputError, check
from cmr_verify.language.rules import parse_rulebook
from cmr_verify.trees.ensemble import Ensemble, Output, Tree
from cmr_verify.trees.selector import with_trees
from cmr_verify.trees.values import concepts_of, example

BOOK = parse_rulebook("""
group debt: ordered ["debt>0"] missing "debt=missing"
group limit: ordered ["limit>0", "limit>=10"]
group use: ordered ["use>1"]
number use = debt / limit
[2] y <- false
[1] y <- true
""")


@pytest.mark.parametrize(("read", "verdict"), [("use>1", "violated"), ("limit>=10", "holds")])
def test_a_rising_column_can_lower_a_ratio_that_the_trees_read(read, verdict, monkeypatch):
    pytest.importorskip("ortools")
    monkeypatch.setattr("cmr_verify.trees.engine.ATTEMPTS", 0)  # No search finds the pair first.
    stumps = [
        Tree([[name], [], []], [1, -1, -1], [2, -1, -1], [0, -weight, weight])
        for name, weight in ((read, 2), ("limit>0", 0.5))
    ]
    book = with_trees(BOOK, Ensemble.of(stumps, [Output("y")]))
    text = "assume limit > 0 & debt > 0\nincreasing(y, group(limit))"
    assert check(book, text=text, selector="exact").results[0].verdict == verdict


def test_a_ratio_is_computed_exactly_from_each_row():
    table = {"debt": [0.3, 0.31, None, 1], "limit": [0.3, 0.3, 0.3, 0]}
    assert concepts_of(BOOK, table)[:, BOOK.position["use>1"]].tolist() == [0, 1, 0, 1]


@pytest.mark.parametrize(
    ("debt", "limit", "message"),
    [(0, 0, "row 2 gets no decision"), (math.inf, 1, "row 2: use cannot be computed")],
)
def test_a_row_whose_ratio_has_no_value_is_refused(debt, limit, message):
    with pytest.raises(InputError, match=message):
        concepts_of(BOOK, {"debt": [1, debt], "limit": [1, limit]})


def test_an_example_has_the_values_of_the_witness():
    true, known = {"debt>0", "limit>0", "use>1"}, {"debt": Fraction(7), "limit": Fraction(3)}
    assert example(BOOK, true, known) == {"debt": 7, "limit": 3}
    blank = example(BOOK, {"debt=missing", "limit>0"}, known | {"debt": None})
    assert blank == {"debt": None, "limit": 3}
