"""Local search for the rule list of the greatest worth.

Each class has a worth on each row, and each rule and each literal a price. What a rule gains at a
position is then a sum over the rows that it takes from the rules below it.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from cmr_model.core.arrays import Bools, Floats, Indices
from cmr_model.learn.search.conjunctions import Conjunction, Conjunctions, satisfying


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

    def decide(self, concepts: Bools, allowed: Bools | None = None) -> tuple[Indices, Indices]:
        """For `[N, C]` concepts: the class, and the position of the deciding rule or default.

        Both are -1 where `allowed`, `[N, K]`, leaves no class.
        """
        rules = [*self.rules, *(Rule((), outcome) for outcome in self.defaults)]
        positions = np.full(len(concepts), -1)
        for position, (literals, outcome) in reversed(list(enumerate(rules))):
            fires = satisfying(concepts, literals)
            positions[fires if allowed is None else fires & allowed[:, outcome]] = position
        return np.array([*(rule.outcome for rule in rules), -1])[positions], positions


@dataclass(frozen=True)
class Market:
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
    """Ways to build a list, and to improve one."""

    def __init__(self, conjunctions: Conjunctions, market: Market) -> None:
        self.conjunctions, self.market, self.random = conjunctions, market, conjunctions.random
        self.classes = [k for k in range(len(market.worth)) if k != market.default]
        self.commonest = np.argsort(-market.worth.sum(1), kind="stable").tolist()

    def shake(self, best: RuleList, until: float, tick: Callable[[], None]) -> RuleList:
        """Break the list and mend it, until the work reaches `until` or nothing comes of it."""
        stale = 0
        while self.conjunctions.work < until and stale < 4 + 2 * len(best.rules):
            shaken = self.polish(self._shaken(best))
            gain = self.value(shaken) - self.value(best)
            best = shaken if gain >= 0 else best
            stale = 0 if gain > 1e-3 else stale + 1
            tick()
        return best

    def value(self, found: RuleList) -> float:
        """What the list earns, less what it costs."""
        return self.earned(found) - sum(map(self._price, found.rules))

    def earned(self, found: RuleList) -> float:
        """The worth of the classes that the list gives."""
        return float(self._earnings(found)[0].sum(dtype=float))

    def empty(self, default: int | None = None) -> RuleList:
        """The list of no rules, by default for the commonest class."""
        first = next(k for k in (self.market.default, default, self.commonest[0]) if k is not None)
        return RuleList((), (first, *(k for k in self.commonest if k != first)))

    def cover(
        self, strictness: float, classes: Sequence[int] = (), top: Sequence[Rule] = ()
    ) -> RuleList:
        """Below `top`, take rows away with the largest rule that is nearly pure, and so on.

        A wrong row costs as much as `strictness` right ones earn.
        """
        market, rules = self.market, [*top, *sorted(self.market.fixed.difference(top))]
        left = ~self._firing(rules).any(0)
        worth = np.where(market.allowed, market.worth, 0)
        ranked = np.sort(worth, 0)
        lead = (worth - ranked[-2]).clip(0) - strictness * (ranked[-1] - worth)
        lead *= market.allowed
        # A class is searched again only when its last find was better than the others' are.
        hopes = dict.fromkeys(classes or self.classes, np.inf)
        fresh: dict[int, Conjunction] = {}
        while hopes and len(rules) < market.most + len(market.fixed) + 4:
            k = max(hopes, key=hopes.__getitem__)
            if k not in fresh:
                fresh[k], hopes[k] = self.conjunctions.best(lead[k] * left, market.prices[k])
                continue
            errors = ranked[-1] @ left - (worth @ left).max()
            if hopes[k] <= max(market.rule_price, 0.5 * errors / (market.most + 4)):
                break  # At this pace the rules would run out.
            rules.append(Rule(fresh[k], k))
            left &= ~self._fires(rules[-1])
            fresh.clear()
            if not rules[-1].literals and market.default is None:
                return RuleList(tuple(rules[:-1]), self.empty(k).defaults)
        return RuleList(tuple(rules), self.empty(int((worth @ left).argmax())).defaults)

    def polish(self, found: RuleList) -> RuleList:
        """Revise, move, drop and insert rules until none of that pays."""
        found = self._trimmed(self._revised(found))
        while True:
            grown = self._trimmed(self._revised(self._grown(self._moved(found))))
            gain = self.value(grown) - self.value(found)
            found = grown if gain > 0 else found
            if gain <= self.market.rule_price / 2:
                return found

    def _shaken(self, found: RuleList) -> RuleList:
        rules, random = list(found.rules), self.random
        if random.random() < 0.3 or not rules:
            top = rules[: random.integers(len(rules) + 1)]
            return self.cover(float(np.exp(random.uniform(0.5, 3.5))), top=top)
        for _ in range(min(int(random.integers(1, 4)), len(rules))):
            if rules[at := int(random.integers(len(rules)))] in self.market.fixed:
                continue
            literals, outcome = rules.pop(at)
            if len(literals) > 1 and random.random() < 0.5:
                shorter = np.delete(literals, random.integers(len(literals))).tolist()
                rules.insert(at, Rule(tuple(shorter), outcome))
        return self._grown(found._replace(rules=tuple(rules)))

    def _revised(self, found: RuleList) -> RuleList:
        """Each rule in turn becomes the best one near it, or goes. Then the default is chosen."""
        market, rules = self.market, []
        below = self._earnings(found)[1:]
        left = np.ones(market.worth.shape[1], bool)
        for (literals, k), otherwise in zip(found.rules, below, strict=True):
            gains, net = (market.worth[k] - otherwise) * (left & market.allowed[k]), np.inf
            if (literals, k) not in market.fixed:
                literals, net = self.conjunctions.refined(literals, gains, market.prices[k])
            if net > market.rule_price and (literals, k) not in rules:
                rules.append(Rule(literals, k))
                left &= ~self._fires(rules[-1])
        if market.default is None and rules and not (rules[-1].literals or market.fixed):
            left |= self._fires(rules.pop()) & ~self._firing(rules).any(0)
        lists = [found._replace(rules=()), self.empty(int((market.worth @ left).argmax()))]
        last = max(lists, key=lambda bare: float(self._earnings(bare)[0] @ left))
        return last._replace(rules=tuple(rules))

    def _grown(self, found: RuleList) -> RuleList:
        """For each class, search for a rule at two positions, and put it where it gains most."""
        market = self.market
        for k in self.random.permutation(self.classes).tolist() if market.growing else ():
            for position in {0, int(self.random.integers(len(found.rules) + 1)), len(found.rules)}:
                owners, earned = self._owners(found)
                gains = (market.worth[k] - earned) * ((owners >= position) & market.allowed[k])
                if gains.clip(0).sum() > market.rule_price:
                    literals, _ = self.conjunctions.best(gains, market.prices[k])
                    found = self._inserted(found, Rule(literals, k), owners, earned)
        return found

    def _moved(self, found: RuleList) -> RuleList:
        for rule in (rule for rule in found.rules if rule not in self.market.fixed):
            rest = found._replace(rules=tuple(other for other in found.rules if other != rule))
            found = self._inserted(rest, rule, *self._owners(rest), found.rules.index(rule))
        return found

    def _inserted(
        self, found: RuleList, rule: Rule, owners: Indices, earned: Floats, near: int | None = None
    ) -> RuleList:
        """The list with this rule at its best position, if it pays its price there."""
        rows, size = np.flatnonzero(self._fires(rule)), len(found.rules) + 1
        taken = np.bincount(owners[rows], (self.market.worth[rule.outcome] - earned)[rows], size)
        gains = taken[::-1].cumsum()[::-1]
        at = int((gains - 1e-6 * abs(np.arange(size) - (size if near is None else near))).argmax())
        if gains[at] <= self._price(rule) or rule in found.rules:
            return found
        return found._replace(rules=(*found.rules[:at], rule, *found.rules[at:]))

    def _trimmed(self, found: RuleList) -> RuleList:
        """Drop the rules that gain least, until there are few enough."""
        while len(found.rules) > self.market.most + len(self.market.fixed):
            earnings, (owners, _) = self._earnings(found), self._owners(found)
            nets = [
                np.inf
                if rule in self.market.fixed
                else (earnings[at] - earnings[at + 1]) @ (owners == at) - self._price(rule)
                for at, rule in enumerate(found.rules)
            ]
            at = int(np.argmin(nets))
            found = found._replace(rules=found.rules[:at] + found.rules[at + 1 :])
        return found

    def _earnings(self, found: RuleList) -> list[Floats]:
        """For each position: what each row earns from the rules from there on."""
        worth, allowed = self.market.worth, self.market.allowed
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
        earned[rows] = self.market.worth[outcomes[owners[rows]], rows]
        self.conjunctions.work += (len(earned) + 10_000) * (size + 10)
        return owners, earned

    def _by_default(self, found: RuleList) -> Floats:
        worth, allowed = self.market.worth, self.market.allowed
        earned, open_ = np.zeros_like(worth[0]), np.ones_like(allowed[0])
        for k in found.defaults:
            earned += worth[k] * (open_ & allowed[k])
            if not (open_ := open_ & ~allowed[k]).any():
                break
        return np.asarray(earned)

    def _firing(self, rules: Sequence[Rule]) -> Bools:
        shape = len(rules), self.market.worth.shape[1]
        return np.array([self._fires(rule) for rule in rules], bool).reshape(shape)

    def _fires(self, rule: Rule) -> Bools:
        fires: Bools = self.market.allowed[rule.outcome].copy()
        for literal in rule.literals:
            fires &= self.conjunctions.literals[literal]
        return fires

    def _price(self, rule: Rule) -> float:
        if rule in self.market.fixed:
            return 0.0
        literals = self.market.prices[rule.outcome, list(rule.literals)]
        return (
            self.market.rule_price + float(literals.sum()) + self.conjunctions.extra(len(literals))
        )
