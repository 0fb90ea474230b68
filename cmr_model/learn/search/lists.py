"""Local search for the rule list of the greatest worth.

Each class has a worth on each row, and each rule and each literal a price. What a rule gains at a
position is then a sum over the rows that it takes from the rules below it.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from cmr_model.core.arrays import Bools, Floats, Indices
from cmr_model.learn.search.conjunctions import Conjunction, Conjunctions


class Rule(NamedTuple):
    """The class to give where all the literals are true."""

    literals: Conjunction
    outcome: int


class RuleList(NamedTuple):
    """The first rule that fires decides, unless its class is vetoed.

    If none does, the first class of `defaults` that is not vetoed is given.
    """

    rules: tuple[Rule, ...]
    defaults: tuple[int, ...]


@dataclass(frozen=True)
class Objective:
    """What a list can earn, and what it must pay."""

    worth: Floats  # [K, N]: of giving each class to each row
    allowed: Bools  # [K, N]: where no veto rules the class out
    prices: Floats  # [K, 2C]: of each literal in a rule for each class; infinite if it is banned
    rule_price: float
    most: int  # rules
    default: int | None  # a class that must be the default, and has no rules
    fixed: frozenset[Rule] = frozenset()  # rules that stay as they are, and cost nothing
    growing: bool = True  # whether new rules may be added


class ListSearch:
    """Builds and improves lists for an `objective`, with rules that `conjunctions` finds."""

    def __init__(self, conjunctions: Conjunctions, objective: Objective) -> None:
        self.conjunctions, self.objective, self.random = (
            conjunctions,
            objective,
            conjunctions.random,
        )
        self.classes = [k for k in range(len(objective.worth)) if k != objective.default]
        self.commonest = np.argsort(-objective.worth.sum(1), kind="stable").tolist()

    def iterate(self, best: RuleList, until: float, tick: Callable[[], None]) -> RuleList:
        """Iterated local search: perturb the `best` list, polish it, and keep it unless worse.

        Calls `tick` after each round. Stops when the work reaches `until`, or the gains dry up.
        """
        stale = 0
        while self.conjunctions.work < until and stale < 4 + 2 * len(best.rules):
            candidate = self.polish(self._perturbed(best))
            gain = self.value(candidate) - self.value(best)
            best = candidate if gain >= 0 else best
            stale = 0 if gain > 1e-3 else stale + 1
            tick()
        return best

    def value(self, found: RuleList) -> float:
        """What the list `found` earns, less what it costs."""
        return self.earned(found) - sum(map(self._price, found.rules))

    def earned(self, found: RuleList) -> float:
        """The worth of the classes that the list `found` gives."""
        return float(self._earnings(found)[0].sum(dtype=float))

    def empty(self, default: int | None = None) -> RuleList:
        """No rules, and as default the objective's, or else `default`, or the commonest class."""
        first = next(
            k for k in (self.objective.default, default, self.commonest[0]) if k is not None
        )
        return RuleList((), (first, *(k for k in self.commonest if k != first)))

    def cover(
        self, strictness: float, classes: Sequence[int] = (), top: Sequence[Rule] = ()
    ) -> RuleList:
        """Sequential covering: below the rules `top`, keep adding the largest nearly pure rule.

        A wrong row costs as much as `strictness` right ones earn. Only `classes` get rules, if any
        are given.
        """
        objective, rules = self.objective, [*top, *sorted(self.objective.fixed.difference(top))]
        left = ~self._firing(rules).any(0)
        worth = np.where(objective.allowed, objective.worth, 0)
        ranked = np.sort(worth, 0)
        lead = (worth - ranked[-2]).clip(0) - strictness * (ranked[-1] - worth)
        lead *= objective.allowed
        # A class is searched again only when its last find was better than the others' are.
        hopes = dict.fromkeys(classes or self.classes, np.inf)
        fresh: dict[int, Conjunction] = {}
        while hopes and len(rules) < objective.most + len(objective.fixed) + 4:
            k = max(hopes, key=hopes.__getitem__)
            if k not in fresh:
                fresh[k], hopes[k] = self.conjunctions.best(lead[k] * left, objective.prices[k])
                continue
            errors = ranked[-1] @ left - (worth @ left).max()
            if hopes[k] <= max(objective.rule_price, 0.5 * errors / (objective.most + 4)):
                break  # At this pace the rules would run out.
            rules.append(Rule(fresh[k], k))
            left &= ~self._fires(rules[-1])
            fresh.clear()
            if not rules[-1].literals and objective.default is None:
                return RuleList(tuple(rules[:-1]), self.empty(k).defaults)
        return RuleList(tuple(rules), self.empty(int((worth @ left).argmax())).defaults)

    def polish(self, found: RuleList) -> RuleList:
        """Revise, move, drop and insert rules of the list `found` until none of that pays."""
        found = self._trimmed(self._revised(found))
        while True:
            grown = self._trimmed(self._revised(self._grown(self._moved(found))))
            gain = self.value(grown) - self.value(found)
            found = grown if gain > 0 else found
            if gain <= self.objective.rule_price / 2:
                return found

    def _perturbed(self, found: RuleList) -> RuleList:
        rules, random = list(found.rules), self.random
        if random.random() < 0.3 or not rules:
            top = rules[: random.integers(len(rules) + 1)]
            return self.cover(float(np.exp(random.uniform(0.5, 3.5))), top=top)
        for _ in range(min(int(random.integers(1, 4)), len(rules))):
            at = int(random.integers(len(rules)))
            if rules[at] in self.objective.fixed:
                continue
            literals, outcome = rules.pop(at)
            if len(literals) > 1 and random.random() < 0.5:
                shorter = np.delete(literals, random.integers(len(literals))).tolist()
                rules.insert(at, Rule(tuple(shorter), outcome))
        return self._grown(found._replace(rules=tuple(rules)))

    def _revised(self, found: RuleList) -> RuleList:
        """Each rule in turn becomes the best one near it, or goes. Then the default is chosen."""
        objective, rules = self.objective, []
        below = self._earnings(found)[1:]
        left = np.ones(objective.worth.shape[1], bool)
        for (literals, k), otherwise in zip(found.rules, below, strict=True):
            gains, net = (objective.worth[k] - otherwise) * (left & objective.allowed[k]), np.inf
            if (literals, k) not in objective.fixed:
                literals, net = self.conjunctions.refined(literals, gains, objective.prices[k])
            if net > objective.rule_price and (literals, k) not in rules:
                rules.append(Rule(literals, k))
                left &= ~self._fires(rules[-1])
        if objective.default is None and rules and not (rules[-1].literals or objective.fixed):
            left |= self._fires(rules.pop()) & ~self._firing(rules).any(0)
        lists = [found._replace(rules=()), self.empty(int((objective.worth @ left).argmax()))]
        last = max(lists, key=lambda bare: float(self._earnings(bare)[0] @ left))
        return last._replace(rules=tuple(rules))

    def _grown(self, found: RuleList) -> RuleList:
        """For each class, search for a rule at two positions, and put it where it gains most."""
        objective = self.objective
        if not objective.growing:
            return found
        for k in self.random.permutation(self.classes).tolist():
            for position in {0, int(self.random.integers(len(found.rules) + 1)), len(found.rules)}:
                owners, earned = self._owners(found)
                gains = (objective.worth[k] - earned) * (
                    (owners >= position) & objective.allowed[k]
                )
                if gains.clip(0).sum() > objective.rule_price:
                    literals, _ = self.conjunctions.best(gains, objective.prices[k])
                    found = self._inserted(found, Rule(literals, k), owners, earned)
        return found

    def _moved(self, found: RuleList) -> RuleList:
        for rule in (rule for rule in found.rules if rule not in self.objective.fixed):
            rest = found._replace(rules=tuple(other for other in found.rules if other != rule))
            found = self._inserted(rest, rule, *self._owners(rest), found.rules.index(rule))
        return found

    def _inserted(
        self, found: RuleList, rule: Rule, owners: Indices, earned: Floats, near: int | None = None
    ) -> RuleList:
        """The list with this rule at its best position, if it pays its price there."""
        rows, size = np.flatnonzero(self._fires(rule)), len(found.rules) + 1
        taken = np.bincount(owners[rows], (self.objective.worth[rule.outcome] - earned)[rows], size)
        gains = taken[::-1].cumsum()[::-1]
        at = int((gains - 1e-6 * abs(np.arange(size) - (size if near is None else near))).argmax())
        if gains[at] <= self._price(rule) or rule in found.rules:
            return found
        return found._replace(rules=(*found.rules[:at], rule, *found.rules[at:]))

    def _trimmed(self, found: RuleList) -> RuleList:
        """Drop the rules that gain least, until there are few enough."""
        while len(found.rules) > self.objective.most + len(self.objective.fixed):
            earnings, (owners, _) = self._earnings(found), self._owners(found)
            nets = [
                np.inf
                if rule in self.objective.fixed
                else (earnings[at] - earnings[at + 1]) @ (owners == at) - self._price(rule)
                for at, rule in enumerate(found.rules)
            ]
            at = int(np.argmin(nets))
            found = found._replace(rules=found.rules[:at] + found.rules[at + 1 :])
        return found

    def _earnings(self, found: RuleList) -> list[Floats]:
        """For each position: what each row earns from the rules from there on."""
        worth, allowed = self.objective.worth, self.objective.allowed
        earnings = [self._by_default(found)]
        for rule in reversed(found.rules):
            earnings.append(np.where(self._fires(rule), worth[rule.outcome], earnings[-1]))
        self.conjunctions.work += (2 * allowed.shape[1] + 20_000) * len(earnings)
        return earnings[::-1]

    def _owners(self, found: RuleList) -> tuple[Indices, Floats]:
        """The position of the rule that decides each row, and what the row earns."""
        earned, size = self._by_default(found), len(found.rules)
        # The first rule that fires is the one furthest from the end.
        distances = np.arange(size, 0, -1, dtype=np.int16)[:, None]
        owners = size - (self._firing(found.rules) * distances).max(0, initial=0)
        rows = np.flatnonzero(owners < size)
        outcomes = np.array([rule.outcome for rule in found.rules], int)
        earned[rows] = self.objective.worth[outcomes[owners[rows]], rows]
        self.conjunctions.work += (len(earned) + 10_000) * (size + 10)
        return owners, earned

    def _by_default(self, found: RuleList) -> Floats:
        worth, allowed = self.objective.worth, self.objective.allowed
        earned, undecided = np.zeros_like(worth[0]), np.ones_like(allowed[0])
        for k in found.defaults:
            earned += worth[k] * (undecided & allowed[k])
            undecided &= ~allowed[k]
            if not undecided.any():
                break
        return np.asarray(earned)

    def _firing(self, rules: Sequence[Rule]) -> Bools:
        shape = len(rules), self.objective.worth.shape[1]
        return np.array([self._fires(rule) for rule in rules], bool).reshape(shape)

    def _fires(self, rule: Rule) -> Bools:
        fires: Bools = self.objective.allowed[rule.outcome].copy()
        for literal in rule.literals:
            fires &= self.conjunctions.literals[literal]
        return fires

    def _price(self, rule: Rule) -> float:
        if rule in self.objective.fixed:
            return 0.0
        literals = self.objective.prices[rule.outcome, list(rule.literals)]
        return (
            self.objective.rule_price
            + float(literals.sum())
            + self.conjunctions.extra(len(literals))
        )
