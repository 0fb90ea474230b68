"""From labelled rows to the rule list of a rulebook, around the guards that it already has."""

import math
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import count, pairwise

import numpy as np

from cmr_model.core.arrays import Bools, Floats
from cmr_model.core.vocabulary import Vocabulary
from cmr_model.learn.search import lists
from cmr_model.learn.search.conjunctions import Conjunction, satisfying
from cmr_model.learn.search.search import MOST_RULES, Found, Limits, search
from cmr_model.learn.search.teacher import Column
from cmr_model.model.deciding import Decider, Guarding
from cmr_model.model.rulebooks import (
    GUARD,
    Entry,
    Monotone,
    Ranking,
    Unit,
    ranking,
    with_ranking,
    with_tasks,
)
from cmr_model.model.selectors import Odds
from cmr_verify import Rule, Rulebook, Task

Trend = tuple[list[int], list[int]]  # some classes, and the columns of some concepts


def columns_of(names: Vocabulary) -> list[Column]:
    """The groups, each with its `missing`."""
    position, flags = {name: at for at, name in enumerate(names.concepts)}, names.missing_flags()
    columns = []
    for group in names.groups:
        own = [position[name] for name in group.concepts]
        absent = [flag for flag, members in flags.items() if members == own]
        columns.append(Column((*own, *absent), len(own) * (group.kind == "ordered")))
    return columns


def conjunction(rule: Rule, rulebook: Rulebook, width: int) -> Conjunction:
    """A rule's literals, for rows with the first `width` of the rulebook's concepts and tasks."""
    positive = (rulebook.position[name] for name in rule.positive)
    return tuple(sorted([*positive, *(rulebook.position[name] + width for name in rule.negative)]))


@dataclass
class Learning:
    """Rows, and what is asked of the rules that are learned from them."""

    names: Vocabulary
    concepts: Bools  # [N, C]
    labels: Floats  # [N, T], NaN where there is none
    weights: Floats  # [N]
    costs: Floats  # [2, T]: of a mistake on a task's negative rows, and on its positive ones
    banned: Bools  # [T, 2C]
    hidden: Sequence[int] = ()
    monotone: Sequence[Monotone] = ()
    pinned: Collection[tuple[str, int]] = ()  # rules, by task and id, that stay as frozen ones do
    most: int | None = None  # rules for each target; by default they share `MOST_RULES`
    growing: bool = True
    seed: int = 1
    progress: Callable[[float], None] = lambda _: None
    odds: dict[tuple[str, ...], Odds] = field(default_factory=dict, init=False)

    def learned(self, rulebook: Rulebook, last_ids: Mapping[str, int]) -> Rulebook:
        """Rules that are frozen or guards stay. A rule that is found again keeps its id."""
        left = MOST_RULES
        for at, unit in enumerate(units := rulebook.units):
            most = max(left // (len(units) - at), 2) if self.most is None else self.most
            present = ranking(unit)
            ids = {task.name: count(last_ids[task.name] + 1) for task in unit}
            rules, default = self._searched(rulebook, unit, most, partial(self._report, at, units))
            known = {self._searchable(entry, rulebook, unit): entry for entry in present.listed}
            listed = []
            for rule in rules:
                name = unit[rule.outcome - (len(unit) == 1)].name
                listed.append(known.get(rule) or Entry(name, self._rule(next(ids[name]), rule)))
            resorts = present.resorts
            if default is not None and default != resorts[0].task:
                new = Rule(next(ids[default]), metadata={GUARD: "default"})
                resorts = _with_default(rulebook, resorts, Entry(default, new))
            if resorts and (grades := self._grades(unit)):
                resorts = _in_order_of(resorts, [unit[k] for k in grades], ids)
            rulebook = with_ranking(rulebook, unit, Ranking(present.musts, listed, resorts))
            left -= len(listed) + len(resorts) * (at > 0)
        return rulebook

    def seeds(self, rulebook: Rulebook) -> Iterator[tuple[int, Conjunction]]:
        """For a network to start from: each new rule with its task's column, the leading first.

        The rules that the rulebook has stay as they are, and so does its default class.
        """
        rulebook = with_tasks(rulebook, *map(_frozen, rulebook.tasks))
        for unit in rulebook.units:
            present = ranking(unit)
            given = {self._searchable(entry, rulebook, unit) for entry in present.listed}
            most = MOST_RULES if self.most is None else self.most * len(unit)
            rules, default = self._searched(rulebook, unit, most, self.progress)
            for literals, outcome in (rule for rule in rules if rule not in given):
                yield self.names.task(unit[outcome - (len(unit) == 1)].name), literals
            if default is not None and default != present.resorts[0].task:
                yield self.names.task(default), ()

    def calibrate(self, rulebook: Rulebook) -> None:
        """Fit `odds` to the rules as they are."""
        for unit in rulebook.units:
            start = [self._searchable(entry, rulebook, unit) for entry in ranking(unit).listed]
            limits = Limits(
                0, hidden=self.hidden, start=start, fixed=frozenset(start), growing=False
            )
            self._fit_odds(rulebook, unit, self._search(self._counts(unit), limits), start)

    def _searched(
        self, rulebook: Rulebook, unit: Unit, most: int, progress: Callable[[float], None]
    ) -> tuple[list[lists.Rule], str | None]:
        """A unit's list, and a class set's default. A lone task has the classes no and yes."""
        present, tasks = ranking(unit), [self.names.task(task.name) for task in unit]
        start = [self._searchable(entry, rulebook, unit) for entry in present.listed]
        frozen = (
            rule.metadata.get("frozen") or (task, rule.id) in self.pinned
            for task, rule in present.listed
        )
        alone, counts = len(unit) == 1, self._counts(unit)
        limits = Limits(
            most,
            0 if alone else None,
            self.hidden,
            self.banned[[tasks[0], tasks[0]] if alone else tasks],
            *self._trends(unit),
            partial(_allowed, rulebook, unit),
            start,
            frozenset(rule for rule, stays in zip(start, frozen, strict=True) if stays),
            self.growing,
        )
        costs = self.costs[:, tasks[0]] if alone else self.costs[1, tasks]
        default: str | None
        if present.resorts and (grades := self._grades(unit)):
            rules, default = self._graded(counts * costs, limits, grades), unit[grades[0]].name
            found = self._search(counts, Limits(0, hidden=self.hidden, growing=False))
        elif alone or present.resorts:
            found = self._search(counts, limits, costs, progress)
            rules = list(found.rules.rules)
            default = None if alone else unit[found.rules.defaults[0]].name
        else:
            rules, default = self._abstaining(counts * costs, limits), None
            found = self._search(counts, Limits(0, hidden=self.hidden, growing=False))
        self._fit_odds(rulebook, unit, found, rules)
        return rules, default

    def _grades(self, unit: Unit) -> list[int]:
        """The classes in the order that the trends give them, if those part them in several ways.

        They must be the upper classes of one order, or the lower ones. Otherwise this is empty.
        """
        every = frozenset(range(len(unit)))
        sides = {frozenset(classes) for trends in self._trends(unit) for classes, _ in trends}
        for lowest in np.argsort(-self._counts(unit).sum(0), kind="stable").tolist() * (
            len(unit) > 2
        ):
            upper = sorted({every - side if lowest in side else side for side in sides}, key=len)
            if upper[1:] and all(one < other for one, other in pairwise(upper)):
                return sorted(every, key=lambda k: (sum(k in side for side in upper), k != lowest))
        return []

    def _graded(self, counts: Floats, limits: Limits, grades: list[int]) -> list[lists.Rule]:
        """From the top, each grade gets rules for "this or above". The lowest is the default.

        So every rule may read a monotone number, in the way that leads to a higher grade.
        """
        rules, left = list[lists.Rule](), np.ones(len(counts), bool)
        rising = [((1,) if grades[0] not in own else (0,), cuts) for own, cuts in limits.rising]
        falling = [((1,) if grades[0] not in own else (0,), cuts) for own, cuts in limits.falling]
        for place, k in reversed(list(enumerate(grades))[1:]):
            most = math.ceil((limits.most - len(set(rules) - limits.fixed)) / place)
            against = replace(
                self._against_the_rest(limits, k, most), rising=rising, falling=falling
            )
            split = np.column_stack([counts[:, part].sum(1) for part in np.split(grades, [place])])
            split *= left[:, None]
            found = self._search(split, against).rules.rules if split.any() else against.fixed
            for rule in found:
                rules.append(rule._replace(outcome=k))
                left &= ~satisfying(self.concepts, rule.literals)
        return rules + [rule for rule in limits.start if rule in limits.fixed and rule not in rules]

    def _against_the_rest(self, limits: Limits, k: int, most: int) -> Limits:
        """For a search in which class `k` is yes, and the default is no."""
        own = [rule._replace(outcome=1) for rule in limits.start if rule.outcome == k]
        fixed = frozenset(r._replace(outcome=1) for r in limits.fixed if r.outcome == k)
        banned = None if limits.banned is None else limits.banned[[k, k]]
        return Limits(most, 0, self.hidden, banned, (), (), None, own, fixed, self.growing)

    def _abstaining(self, counts: Floats, limits: Limits) -> list[lists.Rule]:
        """With no default, each class gets rules against all the rest. The most precise lead."""
        classes, rules = counts.shape[1], list[lists.Rule]()
        banned = ~limits.usable(classes, self.concepts.shape[1])
        for done, k in enumerate(np.argsort(counts.sum(0), kind="stable").tolist()):
            most = math.ceil((limits.most - len(set(rules) - limits.fixed)) / (classes - done))
            against = self._against_the_rest(replace(limits, banned=banned), k, most)
            split = np.column_stack([counts.sum(1) - counts[:, k], counts[:, k]])
            found = self._search(split, against)
            rules += [rule._replace(outcome=k) for rule in found.rules.rules]

        def doubt(rule: lists.Rule) -> float:
            inside = counts[satisfying(self.concepts, rule.literals)]
            return 1 - float((inside[:, rule.outcome].sum() + 1) / (inside.sum() + 2))

        return sorted(rules, key=lambda rule: (rule not in limits.fixed, doubt(rule)))

    def _search(
        self,
        counts: Floats,
        limits: Limits,
        costs: Floats | None = None,
        progress: Callable[[float], None] = lambda _: None,
    ) -> Found:
        columns, weights = columns_of(self.names), None if costs is None else costs.tolist()
        return search(
            self.concepts, counts, columns, limits, costs=weights, seed=self.seed, progress=progress
        )

    def _fit_odds(
        self, rulebook: Rulebook, unit: Unit, found: Found, rules: Iterable[lists.Rule]
    ) -> None:
        """A guard is a sign of the class as good as a rule, if it names only concepts."""
        guards = [veto for task in unit for veto in task.vetoes]
        guards += [entry.rule for entry in ranking(unit).musts]
        width, shown = self.concepts.shape[1], set(self.names.concepts)
        shown -= {self.names.concepts[column] for column in self.hidden}
        signs = [
            conjunction(guard, rulebook, width)
            for guard in guards[:MOST_RULES]
            if shown.issuperset(guard.positive + guard.negative)
        ]
        key, (rising, falling) = tuple(task.name for task in unit), self._trends(unit)
        limits = Limits(rising=rising, falling=falling)
        self.odds[key] = found.odds([*signs, *(rule.literals for rule in rules)], limits)

    def _trends(self, unit: Unit) -> tuple[list[Trend], list[Trend]]:
        """The unit's classes that must rise with some concepts, and those that must fall."""
        outcomes = {task.name: k for k, task in enumerate(unit, len(unit) == 1)}
        rising, falling = list[Trend](), list[Trend]()
        for each in self.monotone:
            if each.task in outcomes:
                trend = (
                    [outcomes[y] for y in each.tasks],
                    list(map(self.names.concept, each.concepts)),
                )
                (rising if each.rises else falling).append(trend)
        return rising, falling

    def _counts(self, unit: Unit) -> Floats:
        labels = self.labels[:, [self.names.task(task.name) for task in unit]]
        classes = np.hstack([labels == 0, labels == 1]) if len(unit) == 1 else labels == 1
        counts: Floats = classes * self.weights[:, None]
        return counts

    def _searchable(self, entry: Entry, rulebook: Rulebook, unit: Unit) -> lists.Rule:
        outcome = [task.name for task in unit].index(entry.task) + (len(unit) == 1)
        return lists.Rule(conjunction(entry.rule, rulebook, self.concepts.shape[1]), outcome)

    def _rule(self, number: int, rule: lists.Rule) -> Rule:
        names, width = self.names.concepts, len(self.names.concepts)
        positive = tuple(names[literal] for literal in rule.literals if literal < width)
        negative = tuple(names[literal - width] for literal in rule.literals if literal >= width)
        return Rule(number, positive, negative)

    def _report(self, at: int, units: Sequence[Unit], share: float) -> None:
        self.progress((at + share) / len(units))


def _frozen(task: Task) -> Task:
    """To a network, every rule with a priority is a guard, whatever its metadata say."""
    rules = []
    for rule in task.rules:
        role = {GUARD: "must"} if rule.priority > 0 else {}
        rules.append(replace(rule, metadata={**role, **rule.metadata, "frozen": True}))
    return replace(task, rules=tuple(rules))


def _allowed(rulebook: Rulebook, unit: Unit, concepts: Bools) -> Bools:
    """`[N, K]`: the classes that vetoes and musts leave to the list."""
    guarding = Guarding(rulebook, ranking(unit).musts)
    names_tasks = any(not task.concepts.isdisjoint(rulebook.task_by_name) for task in unit)
    tasks = Decider(rulebook)(concepts).tasks if names_tasks else None
    columns = [rulebook.position[task.name] - len(rulebook.concepts) for task in unit]
    allowed, forced = (each[:, columns] for each in guarding(concepts, tasks))
    return np.hstack([~forced, allowed]) if len(unit) == 1 else allowed


def _with_default(rulebook: Rulebook, resorts: list[Entry], default: Entry) -> list[Entry]:
    """The other last resorts stay behind it for as long as a veto can rule out all before them."""
    bare = [entry for entry in resorts if not (entry.rule.positive or entry.rule.negative)]
    kept = [entry for entry in resorts if entry not in bare] + [default]
    for entry in (entry for entry in bare if entry.task != default.task):
        if rulebook.task(kept[-1].task).vetoes:
            notes = {**entry.rule.metadata, GUARD: "last resort"}
            kept.append(Entry(entry.task, replace(entry.rule, metadata=notes)))
    return kept


def _in_order_of(
    resorts: list[Entry], grades: Sequence[Task], ids: Mapping[str, Iterator[int]]
) -> list[Entry]:
    """Last resorts by which a vetoed grade gives way to the next one."""
    ordered = []
    for grade in grades:
        own = [entry for entry in resorts if entry.task == grade.name]
        if all(entry.rule.positive or entry.rule.negative for entry in own):
            new = Rule(next(ids[grade.name]), metadata={GUARD: "last resort"})
            own.append(Entry(grade.name, new))
        ordered += own
        if not grade.vetoes:
            break
    return ordered
