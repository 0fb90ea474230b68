"""The ratios between groups' rates: their intervals, and the gate on them."""

import itertools

import numpy as np
import pytest
from scipy.optimize import brentq
from scipy.stats import binom, binomtest
from scipy.stats.contingency import relative_risk

from cmr_model import Vocabulary
from cmr_model.core.group_ratios import ratios_by
from cmr_model.core.ratio_bounds import ratio_bounds
from cmr_verify import InputError

LOAN = Vocabulary(["c"], ["loan"])


def bounds(counts, rows, *strays):
    return ratio_bounds(np.array(counts), np.array(rows), *strays)


def ratios(groups, **options):
    """From `{value: (yeses, rows)}`."""
    values = [value for value, (_, rows) in groups.items() for _ in range(rows)]
    tasks = np.concatenate([np.arange(rows) < count for count, rows in groups.values()])
    return ratios_by(values, LOAN, tasks[:, None], **options)


@pytest.mark.parametrize("case", [(3, 10, 9, 12), (40, 90, 70, 70), (1, 1, 0, 5), (5, 5, 5, 5)])
def test_the_lower_end_solves_the_equation_of_the_method(case):
    count, rows, other, other_rows = case
    p, q = count / rows, other / other_rows
    down = p - binomtest(count, rows).proportion_ci().low
    up = binomtest(other, other_rows).proportion_ci().high - q
    root = brentq(lambda r: p - r * q - np.hypot(down, r * up), 0, 100)
    assert bounds([count, other], [rows, other_rows])[0][0] == pytest.approx(min(root, 1))


def test_large_groups_get_the_textbook_interval():
    low, high = bounds([30_000, 25_000], [100_000, 50_000])
    expected = relative_risk(30_000, 100_000, 25_000, 50_000).confidence_interval()
    assert (low[0], high[0]) == pytest.approx(expected, abs=1e-4)
    assert (low[1], high[1]) == (1, 1)


@pytest.mark.parametrize("rows", [(2, 2), (3, 40), (40, 3), (12, 12), (100, 10), (45, 60)])
def test_coverage_and_wrong_passes_by_exact_enumeration(rows):
    outcomes = np.array(list(itertools.product(*(range(size + 1) for size in rows))))
    low, high = np.array([bounds(each, rows) for each in outcomes])[:, :, 0].T
    assert ((low >= 0) & (low <= high) & (high <= 1)).all()
    for rates in itertools.product([0.01, 0.1, 0.3, 0.5, 0.64, 0.8, 0.95, 1], repeat=2):
        chance, truth = binom.pmf(outcomes, rows, rates).prod(1), rates[0] / max(rates)
        assert chance[(low > truth) | (high < truth)].sum() <= 0.05
    for top in np.linspace(0.02, 1, 50):
        chance = binom.pmf(outcomes, rows, (0.8 * top, top)).prod(1)
        assert chance[low > 0.8].sum() <= 0.03


@pytest.mark.parametrize("rates", [[0.5] * 30, [0.4] + [0.5] * 29, [0.4] * 29 + [0.5]])
def test_a_reference_that_is_chosen_among_many_groups_keeps_the_coverage(rates):
    rates, rows = np.array(rates), np.full(30, 300)
    draws = np.random.default_rng(0).binomial(rows, rates, (1000, 30))
    low, high = np.array([bounds(each, rows) for each in draws]).transpose(1, 0, 2)
    truth = rates / rates.max()
    assert (low > truth).mean() <= 0.025 and (high < truth).mean() <= 0.025


def test_the_intervals_hold_those_of_every_placing_of_blank_rows():
    low, high = bounds([20, 30], [50, 50], 3, 7)
    for yes, no in itertools.product(range(4), range(5)):
        placed = bounds([20 + yes, 33 - yes], [50 + yes + no, 57 - yes - no])
        assert (low <= placed[0]).all() and (placed[1] <= high).all()


def test_a_lone_task_has_ratios_for_its_yes_and_its_no():
    found = ratios({"m": (600, 1000), "f": (270, 900)})
    assert (found["loan"].reference, found["!loan"].reference) == ("m", "f")
    assert [group.ratio for group in found["loan"].groups] == pytest.approx([1, 0.5])
    assert [group.ratio for group in found["!loan"].groups] == pytest.approx([4 / 7, 1])
    assert found.shortfalls({"loan": 0.4, "!loan": 0.5}) == found.warnings() == []


@pytest.mark.parametrize(
    ("groups", "message"),
    [
        ({"m": (600, 1000), "f": (0, 50)}, "is below 0.8 for f"),
        ({"m": (5, 10), "f": (5, 10)}, "these rows cannot tell"),
        ({"m": (500, 1000), "f": (500, 1000), "x": (1, 2)}, "smallest group, x, has 2 rows"),
        ({"m": (500, 1000)}, "only one group"),
        ({"m": (500, 1000), None: (500, 1000), "": (5, 9)}, "only one group"),
        ({None: (5, 10)}, "no row has a group"),
        ({"m": (0, 1000), "f": (0, 1000)}, "no group gets this decision"),
    ],
)
def test_a_gate_does_not_pass_for_want_of_data(groups, message):
    (failure,) = ratios(groups).shortfalls({"loan": 0.8})
    assert message in failure


def test_the_manual_says_how_many_rows_a_gate_needs():
    assert ratios({"m": (80, 160), "f": (80, 160)}).shortfalls({"loan": 0.8})
    assert not ratios({"m": (88, 176), "f": (88, 176)}).shortfalls({"loan": 0.8})


def test_blank_rows_fail_a_gate_only_if_they_could_change_it():
    even = {"m": (500, 1000), "f": (500, 1000)}
    few, many = ratios({**even, None: (1, 1)}), {**even, np.nan: (200, 400)}
    assert few["loan"].reference == "m" and not few.shortfalls({"loan": 0.8})
    assert ratios(many).shortfalls({"loan": 0.8}) and "400 rows" in ratios(many).warnings()[0]
    assert ratios(many, ignore_blank=True).decisions == ratios(even).decisions


def test_an_undecided_row_is_neither_a_yes_nor_a_no():
    found = ratios({"m": (500, 1000), "f": (250, 500)}, undecided=["f"] * 500)
    for decision in ("loan", "!loan"):
        assert [(g.rows, g.ratio) for g in found[decision].groups] == [(1000, 1), (1000, 0.5)]
    assert "500 rows with no decision" in found.warnings()[0]


def test_a_row_with_several_classes_or_none_gets_no_class():
    tasks = np.array([[1, 0], [1, 1], [0, 0], [0, 1]], bool)
    found = ratios_by(list("aaab"), Vocabulary(["c"], ["x", "y"], exclusive=True), tasks)
    counts = {each.decision: [g.count for g in each.groups] for each in found.decisions}
    assert counts == {"x": [1, 0], "y": [0, 1]}


def test_bad_arguments_are_named():
    found = ratios({"m": (1, 2), "f": (1, 2)})
    with pytest.raises(InputError, match='no decision "lone"'):
        found.shortfalls({"lone": 0.8})
    for least in (0, 1, 80, np.nan, "0.8"):
        with pytest.raises(InputError, match="above 0 and below 1"):
            found.shortfalls({"loan": least})
    with pytest.raises(InputError, match="2 rows need a group each"):
        ratios_by(["m"], LOAN, np.ones((2, 1), bool), ["f"])
    with pytest.raises(InputError, match="undecided must list"):
        ratios({"m": (1, 2)}, undecided=3)
