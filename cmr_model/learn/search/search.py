"""A rule list for all classes, from rows of concepts and their labels.

If a short list gets nearly every row right, the labels are taken at their word. Otherwise the list
is fitted to a teacher's smoother ones. Either way a rule and a literal each have a price, and that
sets the size.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from cmr_model.core.arrays import Bools, Floats, Indices
from cmr_model.learn.search.arrays import merged
from cmr_model.learn.search.conjunctions import Conjunction, Conjunctions
from cmr_model.learn.search.lists import ListSearch, Market, Rule, RuleList
from cmr_model.learn.search.logistic import fit_logistic
from cmr_model.learn.search.teacher import Column, Lesson, teach
from cmr_model.model.selectors import Odds

_CONCEPT_RIDGE = 0.5
_RULE_RIDGE = 0.05
MOST_RULES = 31  # and the default
MOST_ROWS = 60_000
_MOST_CONCEPTS = 400  # of those that the teacher found most telling
_EXACT_PRICES = np.array([0.5, 1.25])  # of a literal and of a rule, in rows; less in a tiny table
_PRICE = 0.004  # of a literal, times the teacher's expected errors to the power of 3/4
_NEGATION = 1.25  # "Not yellow" may fit as well as "red", but also fires on an unseen blue.
_DOUBT = 0.015  # the expected share of errors up to which a list needs no teacher
_WORK = (0.9e9, 6e9)  # for 1,000 rows or fewer, and for `MOST_ROWS`


@dataclass(frozen=True)
class Limits:
    """What a list must respect.

    `allowed` maps `[N, C]` concepts to the `[N, K]` classes that guards leave; a forced class is
    the only one left. `rising` and `falling` pair a class with a number's thresholds: a greater
    number never takes that class away, or never gives it.
    """

    most: int = MOST_RULES
    default: int | None = None  # a class that must be the default, and has no rules
    hidden: Sequence[int] = ()
    banned: Bools | None = None  # [K, 2C]: literals that a rule for a class may not have
    rising: Sequence[tuple[int, Sequence[int]]] = ()
    falling: Sequence[tuple[int, Sequence[int]]] = ()
    allowed: Callable[[Bools], Bools] | None = None
    start: Sequence[Rule] = ()  # a list to go on from
    fixed: frozenset[Rule] = frozenset()  # those of its rules that stay, beside `most` others
    growing: bool = True  # whether it may get new rules

    def usable(self, classes: int, concepts: int) -> Bools:
        """`[K, 2C]`: the literals that a rule for each class may have."""
        usable = np.ones((classes, 2, concepts), bool)
        if self.banned is not None:
            usable &= ~self.banned.reshape(usable.shape)
        usable[:, :, list(self.hidden)] = False
        for upper, pairs in ((1, self.rising), (0, self.falling)):
            for outcome, thresholds in pairs:
                for k in range(classes):
                    usable[k, upper if k == outcome else 1 - upper, list(thresholds)] = False
        return usable.reshape(classes, -1)


class Found(NamedTuple):
    """A list, with the rows that it was fitted to."""

    rules: RuleList
    lesson: Lesson
    columns: list[Column]

    def odds(self, rules: Sequence[Conjunction] | None = None) -> Odds:
        """Probabilities from this list or these rules, and from the columns that they read."""
        rules = [rule.literals for rule in self.rules.rules] if rules is None else rules
        concepts, counts, relevance = self.lesson
        used = {literal % len(relevance) for rule in rules for literal in rule}
        for column in self.columns:
            if used.intersection(column.concepts):
                ranked = sorted(column.concepts, key=lambda concept: -relevance[concept])
                used.update(c for c in ranked[: 4 if column.cuts else 12] if relevance[c])
        odds = Odds(tuple(sorted(used)), tuple(rules), np.empty(0))
        ridge = np.repeat([_CONCEPT_RIDGE, _RULE_RIDGE], [len(used), len(rules)])
        return odds._replace(weights=fit_logistic(odds.features(concepts), counts, ridge))


def sample(counts: Floats, seed: int) -> tuple[Indices, Floats]:
    """At most about `MOST_ROWS` rows, and new `[N, K]` counts that keep the classes' shares.

    Rare classes are thinned last.
    """
    rows = np.flatnonzero(counts.any(1))
    if len(rows) <= MOST_ROWS:
        return rows, counts[rows]
    classes = counts[rows].argmax(1)
    sizes = np.bincount(classes).clip(1)
    chances = np.minimum(0.9 / len(rows) + 0.1 / (len(sizes) * sizes), 1 / MOST_ROWS) * MOST_ROWS
    kept = np.random.default_rng(seed).random(len(rows)) < chances[classes]
    weights = MOST_ROWS / len(rows) / chances[classes[kept], None]
    return rows[kept], counts[rows[kept]] * weights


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
    """Learn from `[N, C]` concepts. `counts`, `[N, K]`, says how often each row had each class.

    `costs` weighs a mistake on a row of each class. `progress` is told the share that is done.
    The same rows in any order, and repeated rows or their counts, give the same list.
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
    rows, counts = sample(counts.T, seed)
    lesson = Lesson(concepts[rows], np.ascontiguousarray(counts.T), np.zeros(concepts.shape[1]))
    weights = np.ones(len(lesson.counts)) if costs is None else np.array(costs, float)
    weights *= float(lesson.counts.sum()) / max(float(weights @ lesson.counts.sum(1)), 1e-300)
    searcher = _Searcher(
        _visible(columns, set(limits.hidden)),
        limits,
        weights.astype(np.float32)[:, None],
        float(np.interp(len(rows) ** 0.5, [1000**0.5, MOST_ROWS**0.5], _WORK)),
        np.random.default_rng(seed),
        progress,
    )
    found = searcher.exact(lesson)
    if found is None:
        lesson = teach(lesson.concepts, lesson.counts, searcher.columns, searcher.random)
        found = searcher.taught(lesson)
    progress(1.0)
    return Found(found, lesson, searcher.columns)


@dataclass
class _Searcher:
    columns: list[Column]
    limits: Limits
    costs: Floats
    work: float
    random: np.random.Generator
    progress: Callable[[float], None]

    def exact(self, lesson: Lesson) -> RuleList | None:
        """A list that is so right and so short that new rows should seldom prove it wrong."""
        kept = np.arange(lesson.concepts.shape[1])
        rows = float(lesson.counts.sum())
        lists = self._lists(lesson, kept, *_EXACT_PRICES * np.clip(rows / 300, 0.3, 1))
        start = lists.empty()._replace(rules=tuple(self.limits.start))
        if not self.columns:
            return start
        # A literal stands for errors to come: most of all a threshold, which may be a little off.
        risks = np.full(len(kept), 0.3)
        for column in self.columns:
            risks[list(column.concepts)] = 1 if column.cuts > 6 else 0.3
        market = lists.market
        attainable = float((market.worth * market.allowed).max(0).sum())
        clashes = float((market.worth * market.allowed).sum()) - attainable

        def doubt(found: RuleList) -> float:
            risk = sum(risks[at % len(risks)] for rule in found.rules for at in rule.literals)
            errors = clashes + attainable - lists.earned(found)
            return float(errors + risk) / max(_DOUBT * rows, 3)

        if clashes > max(_DOUBT * rows, 3):
            return None
        growing = self.limits.growing
        starts = [start] * (bool(start.rules) or not growing) + (
            [lists.cover(30)] if growing else []
        )
        if min(map(doubt, starts)) > 3:
            return None
        for default in lists.commonest[:2] if growing and self.limits.default is None else ():
            starts.append(lists.cover(30, [k for k in lists.classes if k != default]))
        best = max(map(lists.polish, starts), key=lists.value)
        return self._shaken(lists, best) if doubt(best) <= 1 else None

    def taught(self, lesson: Lesson) -> RuleList:
        """The best list for a teacher's labels."""
        width = len(lesson.relevance)
        given = [literal % width for rule in self.limits.start for literal in rule.literals]
        telling = np.argsort(-lesson.relevance, kind="stable")[:_MOST_CONCEPTS]
        kept = np.union1d(telling, np.array(given, int))
        worth = lesson.counts * self.costs
        errors = max(float(worth.sum() - worth.max(0).sum()), 1)
        price = _PRICE * (errors**0.75 + 8)
        lists = self._lists(lesson, kept, price, 1.5 * price, 1.5 * price)
        start = lists.empty()._replace(rules=_narrowed(self.limits.start, kept, width))
        polished = [lists.polish(start)]
        self._tick(lists)
        if self.limits.growing and lists.conjunctions.work < 0.6 * self.work:
            polished.append(lists.polish(lists.cover(6)))
        best = self._shaken(lists, max(polished, key=lists.value))
        whole = np.concatenate([kept, kept + width])
        rules = (Rule(tuple(whole[list(literals)].tolist()), k) for literals, k in best.rules)
        return best._replace(rules=tuple(rules))

    def _lists(
        self, lesson: Lesson, kept: Indices, price: float, rule_price: float, surcharge: float = 0
    ) -> ListSearch:
        (classes, rows), width = lesson.counts.shape, lesson.concepts.shape[1]
        prices = np.full((2, width), price, np.float32)
        for column in self.columns:
            if len(column.concepts) > 1 and not column.cuts:
                prices[1, list(column.concepts)] *= _NEGATION
        usable = self.limits.usable(classes, width).reshape(classes, 2, width)
        guards = self.limits.allowed
        market = Market(
            lesson.counts * self.costs,
            guards(lesson.concepts).T.copy() if guards else np.ones((classes, rows), bool),
            np.where(usable, prices, np.inf)[:, :, kept].reshape(classes, -1),
            rule_price,
            self.limits.most,
            self.limits.default,
            frozenset(_narrowed(self.limits.fixed, kept, width)),
            self.limits.growing,
        )
        return ListSearch(
            Conjunctions(lesson.concepts.take(kept, 1), self.random, surcharge), market
        )

    def _shaken(self, lists: ListSearch, best: RuleList) -> RuleList:
        return lists.shake(best, self.work * self.limits.growing, lambda: self._tick(lists))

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
