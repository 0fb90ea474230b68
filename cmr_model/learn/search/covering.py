"""Conjunctions that cover a task's positive examples, each task apart from the others.

Sequential covering: a beam search finds the conjunction that gains the most positives net of the
negatives it lets in, its rows are set aside, and so on. A rule is kept only if it shortens the
description of the labels by more than its own length, which is what stops it memorising noise.
Several covers are built, from different prices for a false positive and from fewer or more kinds
of literal, and the one with the shortest description wins.

A literal is a column of `[concepts, not concepts]`.
"""

import math
from typing import NamedTuple

import numpy as np

from cmr_model.core.arrays import Bools, Floats
from cmr_model.learn.search.conjunctions import Beam, Conjunction, Conjunctions, satisfying
from cmr_model.learn.search.rows import thinned

_PRICES = (1e9, 4.0, 1.0)  # of a false positive, in true positives; the first allows none
_TOLERANT_PRICES = _PRICES[1:]  # No rule is pure where concepts are misperceived.
_GOOD_PART = 0.25
_LOW_PRICES = (1 / 4, 1 / 16)  # rules that are wrong more often than right, for a selector to mend
_SEARCHED_ROWS = 10_000  # of each class
# In float32, the rounding of a sum of false positives would outweigh a rule at the first price.
_BEAM = Beam(width=16, rows=2 * _SEARCHED_ROWS, precision=np.float64, varied=False)


class TaskRows(NamedTuple):
    """Distinct rows of concepts, with the weight of one task's labels on them."""

    concepts: Bools  # [N, C]
    positives: Floats  # [N]
    negatives: Floats  # [N]

    def satisfying(self, *rules: Conjunction) -> Bools:
        """`[N]`: where at least one of the `rules` is true."""
        inside = np.zeros(len(self.concepts), bool)
        for rule in rules:
            inside |= satisfying(self.concepts, rule)
        return inside

    def precision(self, rule: Conjunction) -> float:
        """The share of positives where the `rule` is true."""
        inside = self.satisfying(rule)
        positives = float(self.positives[inside].sum())
        return positives / max(positives + float(self.negatives[inside].sum()), 1e-12)

    def where(self, mask: Bools) -> "TaskRows":
        """The rows where the `mask` is true."""
        return TaskRows(self.concepts[mask], self.positives[mask], self.negatives[mask])

    def entropy(self) -> float:
        """Nats needed to state the labels, given only the share of positives."""
        counts = float(self.positives.sum()), float(self.negatives.sum())
        return -sum(count * math.log(count / sum(counts)) for count in counts if count)


class _Cover(NamedTuple):
    rules: list[Conjunction]
    length: float  # of the description, in nats
    exact: bool
    recipe: tuple[Bools, tuple[float, ...], Beam]  # the literals and the prices it was built from


def cover(
    rows: TaskRows, usable: Bools, plain: Bools, most: int, everything: bool
) -> list[Conjunction]:
    """Conjunctions that together are true of the positive rows, and of few others.

    Args:
        rows: The task's examples.
        usable: `[2C]`, the literals that a rule may have.
        plain: `[2C]`, the literals to keep to, unless others give a shorter description.
        most: The greatest number of conjunctions.
        everything: Whether a last rule takes whatever positives the others leave.
    """
    rules = _best_cover(rows, usable, plain, most, _PRICES + _LOW_PRICES * everything, _BEAM)
    if everything and most and rows.positives[~rows.satisfying(*rules)].any():
        rules = rules[: most - 1]
        rules.append(shared_literals(rows.where(~rows.satisfying(*rules)), usable))
    return _without_redundant(rows, rules)


def short_cover(
    rows: TaskRows, usable: Bools, plain: Bools, most: int, everything: bool, longest: int
) -> list[Conjunction]:
    """As `cover`, for concepts that may be misperceived, with at most `longest` literals a rule.

    A task that has positive rows gets a rule, even if its rows look like those of another.
    """
    prices = _TOLERANT_PRICES + _LOW_PRICES * everything
    rules = _best_cover(rows, usable, plain, most, prices, _BEAM._replace(longest=longest))
    if most and (everything or not rules) and rows.positives[~rows.satisfying(*rules)].any():
        rules = rules[: most - 1]
        rules.append(_last_rule(rows.where(~rows.satisfying(*rules)), usable, longest))
    if not everything:  # Beside a rule that takes whatever is left, a narrower one says more.
        rules = [rule for rule in rules if not any(set(other) < set(rule) for other in rules)]
    return _without_redundant(rows, rules)


def _last_rule(rows: TaskRows, usable: Bools, longest: int) -> Conjunction:
    """True of all the positive rows. Each literal must keep out a good part of the others."""
    shared, rule = shared_literals(rows, usable), list[int]()
    while shared and len(rule) < longest:
        rows = rows.where(rows.satisfying(tuple(rule)))
        kept_out = [rows.negatives[~rows.satisfying((literal,))].sum() for literal in shared]
        if max(kept_out) <= _GOOD_PART * rows.negatives.sum():
            break
        rule.append(shared[int(np.argmax(kept_out))])
    return tuple(sorted(rule))


def _best_cover(
    rows: TaskRows, usable: Bools, plain: Bools, most: int, prices: tuple[float, ...], beam: Beam
) -> list[Conjunction]:
    searched, covers = _sample(rows), []
    for alphabet in (usable & plain, usable):
        for first in range(len(prices)):
            covers.append(_build(searched, alphabet, prices[first:], beam, most))
            if covers[-1].exact:
                break
    best = min(covers, key=lambda cover: cover.length)
    # A sample can choose the recipe, but only all the rows show the rare cases.
    return (best if searched is rows else _build(rows, *best.recipe, most)).rules


def shared_literals(rows: TaskRows, usable: Bools) -> Conjunction:
    """The prototype of the positive `rows`: every `usable` literal that is true of them all."""
    positive = rows.concepts[rows.positives > 0]
    shared = np.concatenate([positive.all(0), ~positive.any(0)])
    return tuple(np.flatnonzero(shared & usable).tolist())


def _build(
    rows: TaskRows, alphabet: Bools, prices: tuple[float, ...], beam: Beam, most: int
) -> _Cover:
    nats_a_literal = math.log(max(int(alphabet.sum()), 2)) / 2
    rules: list[Conjunction] = []
    length, exact = 0.0, True
    for price in prices:
        while len(rules) < most and rows.positives.any():
            rule = _best_rule(_sample(rows), alphabet, price, beam)
            if rule is None:
                break
            rule = _shortened(rows, rule)
            inside = rows.satisfying(rule)
            taken, left = rows.where(inside), rows.where(~inside)
            cost = taken.entropy() + nats_a_literal * len(rule)
            # Rows that no rule takes get a no, which will not do if most of them are positive.
            needed = price == prices[-1] == 1 and rows.positives.sum() > rows.negatives.sum()
            if rule and not needed and cost + left.entropy() >= rows.entropy():
                break
            rules.append(rule)
            rows, length, exact = left, length + cost, exact and not taken.negatives.any()
    return _Cover(
        rules, length + rows.entropy(), exact and not rows.positives.any(), (alphabet, prices, beam)
    )


def _best_rule(rows: TaskRows, alphabet: Bools, price: float, beam: Beam) -> Conjunction | None:
    """The conjunction with the greatest `positives - price * negatives`, if that is above 0."""
    signed = np.array([rows.positives, rows.negatives], float)
    toll = 0.5 * signed[signed > 0].min(initial=1)  # what a literal must earn
    conjunctions = Conjunctions(rows.concepts, np.random.default_rng(0), beam=beam)
    rule, net = conjunctions.beam_search(signed, np.where(alphabet, toll, np.inf), price)
    return rule if net > 0 else None


def _shortened(rows: TaskRows, rule: Conjunction) -> Conjunction:
    """Drop each literal that keeps out no negative, negations first."""
    for literal in sorted(rule, reverse=True):
        shorter = tuple(other for other in rule if other != literal)
        if not rows.negatives[rows.satisfying(shorter) & ~rows.satisfying(rule)].any():
            rule = shorter
    return rule


def _sample(rows: TaskRows) -> TaskRows:
    """Some rows of each class, reweighted, where there are too many to search."""
    if len(rows.concepts) <= 2 * _SEARCHED_ROWS:
        return rows
    luck = np.random.default_rng(0).random(len(rows.concepts))
    positives = thinned(rows.positives, _SEARCHED_ROWS, luck)
    negatives = thinned(rows.negatives, _SEARCHED_ROWS, luck)
    return TaskRows(rows.concepts, positives, negatives).where(positives + negatives > 0)


def _without_redundant(rows: TaskRows, rules: list[Conjunction]) -> list[Conjunction]:
    """Drop each rule whose positives are covered too by other rules that are no less precise."""
    precision = {rule: rows.precision(rule) for rule in rules}
    for rule in reversed(rules):
        others = [other for other in rules if other != rule]
        peers = [other for other in others if precision[other] >= precision[rule]]
        if not rows.positives[rows.satisfying(rule) & ~rows.satisfying(*peers)].any():
            rules = others
    return rules
