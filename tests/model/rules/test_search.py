"""The rule search, on arrays whose true rules are known."""

from itertools import product

import numpy as np
import pytest

from cmr_model.learn.search.conjunctions import Conjunctions, satisfying
from cmr_model.learn.search.cuts import choose_cuts, roundest
from cmr_model.learn.search.lists import Rule
from cmr_model.learn.search.rows import sample
from cmr_model.learn.search.search import Limits, search
from cmr_model.learn.search.teacher import Column

LEVELS = 6
NUMBERS = [Column(tuple(range(at, at + LEVELS)), LEVELS) for at in (0, LEVELS)]


def chance(shape, seed=0):
    return np.random.default_rng(seed).random(shape)


def one_hot(labels, classes=2):
    return np.eye(classes)[labels.astype(int)]


def decided(found, concepts, allowed=None):
    """The class of the first rule that fires and is not vetoed, or else of the first default."""
    classes = np.full(len(concepts), -1)
    for literals, k in reversed([*found.rules, *(Rule((), k) for k in found.defaults)]):
        fires = satisfying(concepts, literals)
        classes[fires if allowed is None else fires & allowed[:, k]] = k
    return classes


def with_odds(found):
    return found.rules, found.odds()


def thresholds(*levels):
    return np.hstack([level[:, None] > np.arange(LEVELS) for level in levels])


def test_exact_rules_are_found_with_their_order_and_default():
    x = chance((600, 8)) < 0.5
    labels = np.select([x[:, 0] & x[:, 1], x[:, 2] & ~x[:, 3]], [2, 1], 0)
    found = search(x, one_hot(labels, 3)).rules
    assert found.rules == (Rule((0, 1), 2), Rule((2, 11), 1)) and found.defaults[0] == 0


def test_a_truth_table_is_learned_whole():
    x = np.array(list(product([False, True], repeat=2)))
    found = search(x, one_hot(x[:, 0] ^ x[:, 1]), limits=Limits(default=0)).rules
    assert set(found.rules) == {Rule((0, 3), 1), Rule((1, 2), 1)}


def test_noise_adds_no_rule_and_the_probabilities_state_it():
    x = chance((3000, 8)) < 0.5
    labels = (x[:, 0] & x[:, 1] | x[:, 2] & x[:, 3]) ^ (chance(3000, 1) < 0.1)
    found, odds = with_odds(search(x, one_hot(labels), limits=Limits(default=0)))
    assert set(found.rules) == {Rule((0, 1), 1), Rule((2, 3), 1)}
    sure = odds.probabilities(x)[np.arange(3000), decided(found, x)]
    assert sure.mean() == pytest.approx(0.9, abs=0.03) and sure.min() > 0.8


def test_of_too_many_columns_the_teacher_reads_the_informative_ones(monkeypatch):
    monkeypatch.setattr("cmr_model.learn.search.teacher._MOST_FEATURES", 4)
    a, b = (chance((2, 1500)) * (LEVELS + 1)).astype(int)
    x = np.hstack([thresholds(a, b), chance((1500, 40), 1) < 0.5])
    labels = ((b > 2) & x[:, 50]) ^ (chance(1500, 2) < 0.1)
    found = search(x, one_hot(labels), NUMBERS, Limits(default=0))
    assert found.rules.rules == (Rule((LEVELS + 2, 50), 1),)
    assert np.count_nonzero(found.rows.relevance) <= 2 * LEVELS + 2


def test_costs_and_weights_move_the_decision():
    x = chance((2000, 2)) < 0.5
    counts = one_hot(chance(2000, 1) < np.where(x[:, 0], 0.3, 0.02))
    assert not decided(search(x, counts).rules, x).any()
    found, odds = with_odds(search(x, counts, costs=[1, 5]))
    assert (decided(found, x) == x[:, 0]).all()
    assert odds.probabilities(x)[x[:, 0], 1].mean() == pytest.approx(0.3, abs=0.04)
    assert (decided(search(x, counts * [1, 5]).rules, x) == x[:, 0]).all()


def test_order_and_repeats_of_rows_do_not_matter():
    x, times = chance((80, 6)) < 0.5, (chance(80, 2) * 3).astype(int)
    counts = one_hot(chance(80, 1) < x[:, :3].mean(1))
    counted = search(x, counts * times[:, None])
    repeated = search(x.repeat(times, 0)[::-1], counts.repeat(times, 0)[::-1])
    assert counted.rules == repeated.rules
    assert np.array_equal(counted.odds().weights, repeated.odds().weights)


@pytest.mark.parametrize("most", [0, 1, 3])
def test_no_more_rules_than_allowed(most):
    x = chance((500, 6)) < 0.5
    found = search(x, one_hot(x.sum(1) >= 4), limits=Limits(most=most)).rules
    assert len(found.rules) == most


def test_hidden_concepts_reach_neither_rules_nor_probabilities():
    x = chance((500, 4)) < 0.5
    x[:, 1] = x[:, 0] ^ (chance(500, 1) < 0.1)
    found, odds = with_odds(search(x, one_hot(x[:, 0]), limits=Limits(hidden=[0])))
    assert [literal % 4 for rule in found.rules for literal in rule.literals] == [1]
    assert np.array_equal(
        odds.probabilities(x), odds.probabilities(x ^ [True, False, False, False])
    )


@pytest.mark.parametrize(("classes", "seed"), [(2, 0), (3, 1), (3, 2)])
def test_numbers_are_monotone_whatever_the_labels(classes, seed):
    a, b = np.indices((LEVELS + 1, LEVELS + 1)).reshape(2, -1).repeat(10, 1)
    labels = (chance((LEVELS + 1, LEVELS + 1), seed) * classes).astype(int)[a, b]
    limits = Limits(rising=[([1], NUMBERS[0].concepts)], falling=[([1], NUMBERS[1].concepts)])
    x = thresholds(a, b)
    found = search(x, one_hot(labels, classes), NUMBERS, limits).rules
    given = (decided(found, x[::10]) == 1).reshape(LEVELS + 1, -1).astype(int)
    assert 0 < given.mean() < 1
    assert (np.diff(given, axis=0) >= 0).all() and (np.diff(given, axis=1) <= 0).all()


def test_rules_leave_to_the_guards_what_is_theirs():
    def allowed(rows):  # Concept 1 vetoes class 1, and otherwise concept 2 forces it.
        return np.column_stack([rows[:, 1] | ~rows[:, 2], ~rows[:, 1]])

    x = chance((500, 5)) < 0.5
    labels = (x[:, 0] | x[:, 2]) & ~x[:, 1]
    found = search(x, one_hot(labels), limits=Limits(default=0, allowed=allowed)).rules
    assert found.rules == (Rule((0,), 1),)
    assert (decided(found, x, allowed(x)) == labels).all()


@pytest.mark.parametrize("seed", range(10))
def test_a_refined_conjunction_gains_what_it_says_and_no_neighbour_more(seed):
    x, gains = chance((200, 5), seed) < 0.6, (chance(200, seed + 99) - 0.55).astype(np.float32)
    prices = chance(10, seed).astype(np.float32) / 2

    def net(literals):
        paid = prices[list(literals)].sum() + 0.3 * max(len(literals) - 4, 0)
        return gains[satisfying(x, tuple(literals))].sum() - paid

    found, said = Conjunctions(x, np.random.default_rng(0), 0.3).best(gains, prices)
    assert said == pytest.approx(net(found), abs=1e-3)
    for dropped, added in product([None, *found], [set(), *({at} for at in range(10))]):
        assert net(set(found) - {dropped} | added) <= said + 2e-3


def test_a_sample_keeps_rare_rows_and_the_shares(monkeypatch):
    monkeypatch.setattr("cmr_model.learn.search.rows.MOST_ROWS", 2000)
    rows, counts = sample(one_hot(np.arange(100_000) < 50), seed=1)
    assert (rows < 50).sum() == 50 and len(rows) < 2100
    assert counts[:, 1].sum() / counts.sum() == pytest.approx(0.0005, rel=0.1)


@pytest.mark.parametrize(
    ("above", "at_most", "cut"),
    [(4650, 5178, 5000), (0.1, 0.3, 0.2), (-3, 2, 0), (-7.2, -7.1, -7.1), (17, 18, 18)],
)
def test_the_roundest_number(above, at_most, cut):
    assert roundest(above, at_most) == cut


def test_cuts_find_a_rare_tail_and_are_round():
    numbers = np.where(chance(5000) < 0.95, 0, chance(5000, 1) * 20_000).round()
    numbers[:10] = np.nan
    cuts = choose_cuts(numbers, one_hot(numbers >= 7000))
    assert 7000 in cuts and len(cuts) < 5


def test_every_cut_parts_some_rows():
    for scale in (1e-9, 1, 1e17):
        numbers = (chance(300) - 0.3) * scale
        cuts = choose_cuts(numbers, one_hot(chance(300, 1) < chance(300)))
        assert (np.bincount(np.searchsorted(cuts, numbers, "right")) > 0).all() and len(cuts) > 6
    assert choose_cuts(np.array([1.0, 1.0, np.nan]), np.ones((3, 2))) == ()
