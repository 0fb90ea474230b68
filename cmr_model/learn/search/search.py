"""A rule list for all classes, from rows of concepts and their labels.

If a short list gets nearly every row right, it is fitted to the labels themselves. Otherwise it is
fitted to a teacher model's smoother labels. Either way each rule and each literal has a price,
which sets the size of the list.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from cmr_model.core.arrays import Bools, Floats, Indices
from cmr_model.learn.search.conjunctions import Conjunction, Conjunctions
from cmr_model.learn.search.lists import ListSearch, Objective, Rule, RuleList
from cmr_model.learn.search.rows import MOST_ROWS, TrainingRows, merged, sample
from cmr_model.learn.search.teacher import Column, fit_logistic, fit_signed_logistic, teach
from cmr_model.model.selectors import Odds

_CONCEPT_RIDGE = 0.5
_RULE_RIDGE = 0.05
MOST_RULES = 31  # and the default
_MOST_CONCEPTS = 400  # of those that the teacher found most telling
_EXACT_PRICES = np.array([0.5, 1.25])  # of a literal and of a rule, in rows; less in a tiny table
_PRICE = 0.004  # of a literal, times the teacher's expected errors to the power of 3/4
_NEGATION = 1.25  # "Not yellow" may fit as well as "red", but also fires on an unseen blue.
_TOLERANCE = 0.015  # the expected share of errors up to which a list needs no teacher
_WORK = (0.9e9, 6e9)  # for 1,000 rows or fewer, and for `MOST_ROWS`


@dataclass(frozen=True)
class Limits:
    """What a list must respect."""

    most: int = MOST_RULES  # rules, not counting the fixed ones
    default: int | None = None  # a class that must be the default, and has no rules
    hidden: Sequence[int] = ()  # concepts that nothing may read
    banned: Bools | None = None  # [K, 2C]: literals that a rule for a class may not have
    # Pairs of some classes and a number's thresholds. A greater number never leads away from
    # those classes (rising), or never to them (falling).
    rising: Sequence[tuple[Sequence[int], Sequence[int]]] = ()
    falling: Sequence[tuple[Sequence[int], Sequence[int]]] = ()
    # From [N, C] concepts to the [N, K] classes that guards leave. A forced class is the only one.
    allowed: Callable[[Bools], Bools] | None = None
    start: Sequence[Rule] = ()  # a list to go on from
    fixed: frozenset[Rule] = frozenset()  # those of its rules that stay as they are
    growing: bool = True  # whether it may get new rules

    def usable(self, classes: int, concepts: int) -> Bools:
        """`[K, 2C]`: the literals that a rule may have, for K `classes` and C `concepts`."""
        usable = np.ones((classes, 2, concepts), bool)
        if self.banned is not None:
            usable &= ~self.banned.reshape(usable.shape)
        usable[:, :, list(self.hidden)] = False
        for upper, pairs in ((1, self.rising), (0, self.falling)):
            for outcomes, thresholds in pairs:
                for k in range(classes):
                    usable[k, upper if k in outcomes else 1 - upper, list(thresholds)] = False
        return usable.reshape(classes, -1)


class Found(NamedTuple):
    """A list, with the rows that it was fitted to."""

    rules: RuleList
    rows: TrainingRows
    columns: list[Column]

    def odds(
        self, rules: Sequence[Conjunction] | None = None, limits: Limits | None = None
    ) -> Odds:
        """Fit probabilities to `rules` (by default the list's) and the columns that they read.

        They rise and fall as the `limits` demand of the list. Which rule is the first to fire
        does not, so a rule that reads such a number gets no weight of its own.
        """
        rules = [rule.literals for rule in self.rules.rules] if rules is None else rules
        concepts, counts, relevance = self.rows
        used = {literal % len(relevance) for rule in rules for literal in rule}
        for column in self.columns:
            if used.intersection(column.concepts):
                ranked = sorted(column.concepts, key=lambda concept: -relevance[concept])
                used.update(c for c in ranked[: 4 if column.cuts else 12] if relevance[c])
        free = replace(limits or Limits(), banned=None, hidden=()).usable(
            len(counts), len(relevance)
        )
        may_rise, may_fall = np.hsplit(free, 2)
        bound = set(np.flatnonzero(~(may_rise & may_fall).all(0)).tolist())
        rules = [r for r in rules if bound.isdisjoint(literal % len(relevance) for literal in r)]
        odds = Odds(tuple(sorted(used)), tuple(rules), np.empty(0))
        ridge = np.repeat([_CONCEPT_RIDGE, _RULE_RIDGE], [len(used), len(rules)])
        features = odds.features(concepts)
        if bound.isdisjoint(used):
            return odds._replace(weights=fit_logistic(features, counts, ridge))
        signs = (each[:, list(odds.concepts)] for each in (may_fall, may_rise))
        return odds._replace(weights=fit_signed_logistic(features, counts, ridge, *signs))


def search(
    concepts: Bools,
    counts: Floats,
    columns: Iterable[Column] = (),
    limits: Limits | None = None,
    *,
    costs: Sequence[float] | None = None,
    seed: int = 1,
    progress: Callable[[float], None] = lambda _: None,
) -> Found:
    """Learn a rule list. Neither the order of the rows nor merging equal rows changes it.

    Args:
        concepts: `[N, C]` rows.
        counts: `[N, K]`, how often each row had each class.
        columns: The concepts that belong together. Any other concept is a column of its own.
        limits: What the list must respect.
        costs: The weight of a mistake on a row of each class. By default all are equal.
        seed: Of the random choices.
        progress: Is called with the share of the work that is done.
    """
    limits, columns = limits or Limits(), list(columns)
    grouped = {concept for column in columns for concept in column.concepts}
    columns += [Column((c,)) for c in range(concepts.shape[1]) if c not in grouped]
    usable = limits.usable(counts.shape[1], concepts.shape[1])
    start = (
        Rule(tuple(at for at in literals if usable[k, at] or (literals, k) in limits.fixed), k)
        for literals, k in limits.start
    )
    limits = replace(limits, start=tuple(dict.fromkeys(start)))
    concepts, counts = merged(concepts, counts.T)
    sampled, counts = sample(counts.T, seed)
    rows = TrainingRows(
        concepts[sampled], np.ascontiguousarray(counts.T), np.zeros(concepts.shape[1])
    )
    weights = np.ones(len(rows.counts)) if costs is None else np.array(costs, float)
    weights *= float(rows.counts.sum()) / max(float(weights @ rows.counts.sum(1)), 1e-300)
    searcher = _Searcher(
        _visible(columns, set(limits.hidden)),
        limits,
        weights.astype(np.float32)[:, None],
        float(np.interp(len(sampled) ** 0.5, [1000**0.5, MOST_ROWS**0.5], _WORK)),
        np.random.default_rng(seed),
        progress,
    )
    found = searcher.exact(rows)
    if found is None:
        rows = teach(rows.concepts, rows.counts, searcher.columns, searcher.random)
        found = searcher.taught(rows)
    progress(1.0)
    return Found(found, rows, searcher.columns)


@dataclass
class _Searcher:
    columns: list[Column]
    limits: Limits
    costs: Floats
    work: float
    random: np.random.Generator
    progress: Callable[[float], None]

    def exact(self, rows: TrainingRows) -> RuleList | None:
        """A list for the labels themselves, if one is expected to make few errors on new rows."""
        kept = np.arange(rows.concepts.shape[1])
        total = float(rows.counts.sum())
        price, rule_price = _EXACT_PRICES * np.clip(total / 300, 0.3, 1)
        lists = self._lists(rows, kept, price, rule_price)
        start = lists.empty()._replace(rules=tuple(self.limits.start))
        if not self.columns:
            return start
        # Each literal adds expected errors: a threshold most, since it may be a little off.
        risks = np.full(len(kept), 0.3)
        for column in self.columns:
            risks[list(column.concepts)] = 1 if column.cuts > 6 else 0.3
        allowed_worth = lists.objective.worth * lists.objective.allowed
        attainable = float(allowed_worth.max(0).sum())
        clashes = float(allowed_worth.sum()) - attainable

        def doubt(found: RuleList) -> float:
            """The expected errors on new rows, as a multiple of those that are tolerated."""
            risk = sum(risks[at % len(risks)] for rule in found.rules for at in rule.literals)
            errors = clashes + attainable - lists.earned(found)
            return float(errors + risk) / max(_TOLERANCE * total, 3)

        if clashes > max(_TOLERANCE * total, 3):
            return None
        growing = self.limits.growing
        starts = [start] if start.rules or not growing else []
        if growing:
            starts.append(lists.cover(30))
        if min(map(doubt, starts)) > 3:
            return None
        if growing and self.limits.default is None:
            for default in lists.commonest[:2]:
                starts.append(lists.cover(30, [k for k in lists.classes if k != default]))
        best = max(map(lists.polish, starts), key=lists.value)
        return self._iterated(lists, best) if doubt(best) <= 1 else None

    def taught(self, rows: TrainingRows) -> RuleList:
        """The best list for a teacher's labels."""
        width = len(rows.relevance)
        given = [literal % width for rule in self.limits.start for literal in rule.literals]
        telling = np.argsort(-rows.relevance, kind="stable")[:_MOST_CONCEPTS]
        kept = np.union1d(telling, np.array(given, int))
        worth = rows.counts * self.costs
        errors = max(float(worth.sum() - worth.max(0).sum()), 1)
        price = _PRICE * (errors**0.75 + 8)
        lists = self._lists(rows, kept, price, 1.5 * price, 1.5 * price)
        start = lists.empty()._replace(rules=_narrowed(self.limits.start, kept, width))
        polished = [lists.polish(start)]
        self._tick(lists)
        if self.limits.growing and lists.conjunctions.work < 0.6 * self.work:
            polished.append(lists.polish(lists.cover(6)))
        best = self._iterated(lists, max(polished, key=lists.value))
        whole = np.concatenate([kept, kept + width])
        rules = (Rule(tuple(whole[list(literals)].tolist()), k) for literals, k in best.rules)
        return best._replace(rules=tuple(rules))

    def _lists(
        self,
        rows: TrainingRows,
        kept: Indices,
        price: float,
        rule_price: float,
        surcharge: float = 0,
    ) -> ListSearch:
        (classes, size), width = rows.counts.shape, rows.concepts.shape[1]
        prices = np.full((2, width), price, np.float32)
        for column in self.columns:
            if len(column.concepts) > 1 and not column.cuts:
                prices[1, list(column.concepts)] *= _NEGATION
        usable = self.limits.usable(classes, width).reshape(classes, 2, width)
        guards = self.limits.allowed
        objective = Objective(
            rows.counts * self.costs,
            guards(rows.concepts).T.copy() if guards else np.ones((classes, size), bool),
            np.where(usable, prices, np.inf)[:, :, kept].reshape(classes, -1),
            rule_price,
            self.limits.most,
            self.limits.default,
            frozenset(_narrowed(self.limits.fixed, kept, width)),
            self.limits.growing,
        )
        return ListSearch(
            Conjunctions(rows.concepts.take(kept, 1), self.random, surcharge), objective
        )

    def _iterated(self, lists: ListSearch, best: RuleList) -> RuleList:
        if not self.limits.growing:
            return best
        return lists.iterate(best, self.work, lambda: self._tick(lists))

    def _tick(self, lists: ListSearch) -> None:
        self.progress(min(lists.conjunctions.work / self.work, 0.99))


def _narrowed(rules: Iterable[Rule], kept: Indices, width: int) -> tuple[Rule, ...]:
    """The rules, with their literals counted among the `kept` concepts alone."""
    whole = np.concatenate([kept, kept + width])
    return tuple(Rule(tuple(whole.searchsorted(literals).tolist()), k) for literals, k in rules)


def _visible(columns: list[Column], hidden: set[int]) -> list[Column]:
    shown = (
        Column(
            tuple(concept for concept in column.concepts if concept not in hidden),
            len(set(column.concepts[: column.cuts]) - hidden),
        )
        for column in columns
    )
    return [column for column in shown if column.concepts]
