"""Conjunctions that cover a task's positive examples, each task apart from the others.

Sequential covering: a beam search finds the conjunction that gains the most positives net of the
negatives it lets in, its rows are set aside, and so on. A rule is kept only if it shortens the
description of the labels by more than its own length, which is what stops it memorising noise.
Several covers are built, from different prices for a false positive and from fewer or more kinds
of literal, and the one with the shortest description wins.

A literal is a column of `[concepts, 1 - concepts]`.
"""

import math
from typing import NamedTuple

import torch
from torch import Tensor

Conjunction = tuple[int, ...]

_PRICES = (1e9, 4.0, 1.0)  # of a false positive, in true positives; the first allows none
_LOW_PRICES = (1 / 4, 1 / 16)  # rules that are wrong more often than right, for a selector to mend
_BEAM = 16
_LONGEST = 24
_SEARCHED_ROWS = 10_000  # of each class


class Tally(NamedTuple):
    """Distinct concept vectors as literals `[N, 2C]`, with the weight of each label on them."""

    literals: Tensor
    positives: Tensor
    negatives: Tensor

    def satisfying(self, rule: Conjunction) -> Tensor:
        """`[N]`: where the conjunction is true."""
        return self.literals[:, list(rule)].bool().all(1)

    def satisfying_any(self, rules: list[Conjunction]) -> Tensor:
        """`[N]`: where some of the conjunctions is true."""
        nowhere = torch.zeros(len(self.literals), dtype=torch.bool)
        return torch.stack([nowhere, *map(self.satisfying, rules)]).any(0)

    def precision(self, rule: Conjunction) -> float:
        """The share of positives where the conjunction is true."""
        inside = self.satisfying(rule)
        positives = self.positives[inside].sum()
        return float(positives / (positives + self.negatives[inside].sum()).clamp_min(1e-12))

    def where(self, mask: Tensor) -> "Tally":
        """Some of the rows."""
        return Tally(*(column[mask] for column in self))

    def surprise(self) -> float:
        """Nats needed to state the labels, given only the share of positives."""
        counts = torch.stack([self.positives.sum(), self.negatives.sum()]).double()
        return float(-torch.xlogy(counts, counts / counts.sum().clamp_min(1e-12)).sum())


class _Cover(NamedTuple):
    rules: list[Conjunction]
    length: float  # of the description, in nats
    exact: bool
    recipe: tuple[Tensor, tuple[float, ...]]  # the literals and the prices it was built from


def cover(
    rows: Tally, usable: Tensor, plain: Tensor, most: int, everything: bool
) -> list[Conjunction]:
    """At most `most` conjunctions of the `usable` literals; of the `plain` ones, if they serve.

    With `everything`, a last rule takes whatever positives the others leave.
    """
    prices = _PRICES + _LOW_PRICES * everything
    searched, covers = _sample(rows), []
    for alphabet in (usable & plain, usable):
        for first in range(len(prices)):
            covers.append(_build(searched, alphabet, prices[first:], most))
            if covers[-1].exact:
                break
    best = min(covers, key=lambda cover: cover.length)
    # A sample can choose the recipe, but only all the rows show the rare cases.
    rules = (best if searched is rows else _build(rows, *best.recipe, most)).rules
    if everything and most and rows.positives[~rows.satisfying_any(rules)].any():
        rules = rules[: most - 1]
        rules.append(shared_literals(rows.where(~rows.satisfying_any(rules)), usable))
    return _without_redundant(rows, rules)


def shared_literals(rows: Tally, usable: Tensor) -> Conjunction:
    """The prototype of the positive rows: every usable literal that is true of them all."""
    shared = rows.literals[rows.positives > 0].bool().all(0) & usable
    return tuple(shared.nonzero()[:, 0].tolist())


def _build(rows: Tally, alphabet: Tensor, prices: tuple[float, ...], most: int) -> _Cover:
    nats_a_literal = math.log(max(int(alphabet.sum()), 2)) / 2
    rules: list[Conjunction] = []
    length, exact = 0.0, True
    for price in prices:
        while len(rules) < most and rows.positives.any():
            rule = _best_rule(_sample(rows), alphabet, price)
            if rule is None:
                break
            rule = _shortened(rows, rule)
            inside = rows.satisfying(rule)
            taken, left = rows.where(inside), rows.where(~inside)
            cost = taken.surprise() + nats_a_literal * len(rule)
            # Rows that no rule takes get a no, which will not do if most of them are positive.
            needed = price == prices[-1] == 1 and rows.positives.sum() > rows.negatives.sum()
            if rule and not needed and cost + left.surprise() >= rows.surprise():
                break
            rules.append(rule)
            rows, length, exact = left, length + cost, exact and not taken.negatives.any()
    return _Cover(
        rules, length + rows.surprise(), exact and not rows.positives.any(), (alphabet, prices)
    )


def _best_rule(rows: Tally, alphabet: Tensor, price: float) -> Conjunction | None:
    """The conjunction with the greatest `positives - price * negatives`, if that is above 0."""
    weights = torch.stack([rows.positives, rows.negatives])
    positives, negatives = weights.sum(1).tolist()
    toll = 0.5 * float(weights[weights > 0].min().clamp_max(1))  # what a literal must earn
    best: Conjunction | None = () if positives > price * negatives else None
    best_value = max(positives - price * negatives, 0.0)
    beam: list[Conjunction] = [()]
    failing = 1 - rows.literals
    inside = torch.ones(1, len(rows.literals))
    for size in range(1, _LONGEST + 1):
        weighted = weights[:, None] * inside
        p, n = weighted @ rows.literals  # [beam, literals]: what each refinement would keep
        useful = alphabet & (weighted[1] @ failing > 0)
        values = (p - price * n - toll * size).masked_fill(~useful, -math.inf)
        if float(values.max()) > best_value:
            parent, literal = divmod(int(values.argmax()), len(alphabet))
            best, best_value = (*beam[parent], literal), float(values.max())
        # The way to a pure rule leads through impure ones, so the beam ranks by information gain.
        hopeful = useful & (n > 0) & (p - toll * (size + 1) > best_value)
        gain = p * torch.log(p / (p + n) * (positives + negatives) / positives)
        order = (
            gain.masked_fill(~hopeful, -math.inf).flatten().argsort(descending=True, stable=True)
        )
        children: dict[Conjunction, Tensor] = {}
        for index in order[: min(int(hopeful.sum()), 4 * _BEAM)].tolist():
            parent, literal = divmod(index, len(alphabet))
            if len(children) < _BEAM:
                child = tuple(sorted((*beam[parent], literal)))
                children[child] = inside[parent] * rows.literals[:, literal]
        if not children:
            break
        beam, inside = list(children), torch.stack(list(children.values()))
    return best


def _shortened(rows: Tally, rule: Conjunction) -> Conjunction:
    """Drop each literal that keeps out no negative, negations first."""
    for literal in sorted(rule, reverse=True):
        shorter = tuple(other for other in rule if other != literal)
        if not rows.negatives[rows.satisfying(shorter) & ~rows.satisfying(rule)].any():
            rule = shorter
    return rule


def _sample(rows: Tally) -> Tally:
    """Evenly spaced rows of each class, reweighted, where there are too many to search."""
    if len(rows.literals) <= 2 * _SEARCHED_ROWS:
        return rows
    sampled = []
    for weights in (rows.positives, rows.negatives):
        present = weights.nonzero()[:, 0]
        stride = len(present) // _SEARCHED_ROWS + 1
        kept = present[::stride]
        sampled.append(torch.zeros_like(weights).index_put((kept,), weights[kept] * stride))
    return Tally(rows.literals, *sampled).where(sampled[0] + sampled[1] > 0)


def _without_redundant(rows: Tally, rules: list[Conjunction]) -> list[Conjunction]:
    """Drop each rule whose positives are covered too by other rules that are no less precise."""
    precision = {rule: rows.precision(rule) for rule in rules}
    for rule in reversed(rules):
        others = [other for other in rules if other != rule]
        peers = [other for other in others if precision[other] >= precision[rule]]
        if not rows.positives[rows.satisfying(rule) & ~rows.satisfying_any(peers)].any():
            rules = others
    return rules
