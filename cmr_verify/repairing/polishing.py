"""Local search: from one valid repair to better ones, a rule at a time.

It proves nothing. It gives the exact search something to fall back on, and settles ties.
"""

from collections.abc import Iterator
from dataclasses import replace
from fractions import Fraction
from typing import NamedTuple

from cmr_verify.repairing.cubes import Cube, Shares, cube_of, distance, with_body
from cmr_verify.repairing.demands import Demands
from cmr_verify.repairing.rows import RowPrices
from cmr_verify.rulebook.model import Rule, Rulebook, Task

# The work that it may do in all. Counting it, not timing it, keeps the result reproducible.
_MOST_BODIES = 600_000
_MOST_CHECKS = 150


class Price(NamedTuple):
    """What a repair costs, the weightiest part first."""

    rows: int
    edits: int
    narrowing: Fraction  # The share of inputs that the rules no longer admit, summed over them.


class Polisher:
    """Keeps the best valid repair that it has been shown or has found."""

    def __init__(self, first: Rulebook, demands: Demands, rows: RowPrices | None) -> None:
        self._demands = demands
        self._rows = rows
        self._original = demands.sketch.rulebook
        self._bodies = self._checks = 0
        self.shares = Shares(self._original)
        self.best, self.price = first, self._price(first)

    def consider(self, valid: Rulebook) -> None:
        if (price := self._price(valid)) < self.price:
            self.best, self.price = valid, price

    def polish(self, valid: Rulebook) -> None:
        """Consider a repair, and each better one on the way to one that no small change betters."""
        self.consider(valid)
        places = [
            (task.name, rule.id)
            for task in valid.tasks
            for rule in task.rules
            if task.name in self._demands.tasks and self._demands.sketch.may_edit(task.name, rule)
        ]
        unchanged = turn = 0
        while unchanged < len(places) and self._bodies < _MOST_BODIES:
            name, rule_id = places[turn % len(places)]
            task = valid.task(name)
            better = self._better(valid, task, task.rule_by_id[rule_id])
            turn, unchanged = turn + 1, unchanged + 1
            if better:
                valid, unchanged = better, 0
                self.consider(valid)

    def _better(self, valid: Rulebook, task: Task, rule: Rule) -> Rulebook | None:
        """The best valid repair that differs in this rule alone, and in that by little."""
        ruled_out: list[tuple[Cube, Cube]] = []
        for cube in self._cheaper_bodies(valid, task, rule):
            if any(present <= cube and absent.isdisjoint(cube) for present, absent in ruled_out):
                continue
            self._demands.deadline.check()
            original = self._original.task(task.name).rule_by_id[rule.id]
            new = with_body(original, cube, valid)
            edited = replace(task, rules=tuple(new if r is rule else r for r in task.rules))
            if objection := self._demands.sketch.objection(edited, new):
                ruled_out.append(objection)
                continue
            if self._checks == _MOST_CHECKS:
                return None
            self._checks += 1
            candidate = replace(valid, tasks=tuple(edited if t is task else t for t in valid.tasks))
            if self._demands.met_by(candidate):
                return candidate
        return None

    def _cheaper_bodies(self, valid: Rulebook, task: Task, rule: Rule) -> list[Cube]:
        """Bodies near the rule's that would cost less, the cheapest first."""
        now, was = cube_of(rule), cube_of(self._original.task(task.name).rule_by_id[rule.id])
        if now == was and self._rows is None:
            return []
        stakes = self._rows.stakes(valid, task, rule) if self._rows else None
        bar = (stakes.lost(now) if stakes else 0, distance(now, was))
        found: dict[Cube, tuple[int, int]] = {}
        for stem in dict.fromkeys(self._stems(task, now, was)):
            self._demands.deadline.check()
            self._bodies += 2 * len(valid.concepts)
            found[stem] = stakes.lost(stem) if stakes else 0, distance(stem, was)
            unused = [c for c in valid.concepts if stem.isdisjoint([(c, True), (c, False)])]
            facts = [(concept, value) for concept in unused for value in (True, False)]
            losses = stakes.lost_with(stem, unused) if stakes else [0] * len(facts)
            for fact, lost in zip(facts, losses, strict=True):
                if lost <= bar[0]:
                    found[stem | {fact}] = lost, distance(stem | {fact}, was)
        prices = {c: (*cost, -self.shares.of(c)) for c, cost in found.items() if cost <= bar}
        present = (*bar, -self.shares.of(now))
        cheaper = (cube for cube, price in prices.items() if price < present and price[2])
        return sorted(cheaper, key=prices.__getitem__)

    def _stems(self, task: Task, now: Cube, was: Cube) -> Iterator[Cube]:
        """The body, with an edit undone or not, and then with a literal removed or not.

        With rows to keep, a rule may also take over what an edit cut from another.
        """
        for base in (now, *_undoing_one(now, was)):
            yield base
            yield from (base - {fact} for fact in sorted(base))
        for other in self._original.task(task.name).rules if self._rows else ():
            yield from _undoing_one(cube_of(task.rule_by_id[other.id]), cube_of(other))

    def _price(self, candidate: Rulebook) -> Price:
        edits, narrowing = 0, Fraction(0)
        for old, new in zip(self._original.tasks, candidate.tasks, strict=True):
            for rule, now in zip(old.rules, new.rules, strict=True):
                if rule != now:
                    was, body = cube_of(rule), cube_of(now)
                    edits += 1 if now.never else distance(was, body)
                    narrowing += self.shares.of(was) - (0 if now.never else self.shares.of(body))
        return Price(self._rows.lost(candidate).bit_count() if self._rows else 0, edits, narrowing)


def _undoing_one(now: Cube, was: Cube) -> Iterator[Cube]:
    for concept in sorted({concept for concept, _ in now ^ was}):
        either = {(concept, True), (concept, False)}
        yield now - either | was & either
