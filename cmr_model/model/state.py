"""All that a rule list decides with and remembers, its edits, and its file."""

import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from numbers import Integral
from typing import Self

import numpy as np
import safetensors.numpy

from cmr_model.core.arrays import Bools, Indices
from cmr_model.core.vocabulary import Vocabulary
from cmr_model.model.deciding import Decider
from cmr_model.model.demands import Monotone
from cmr_model.model.odds import Odds
from cmr_model.model.ranking import (
    UNNUMBERED,
    Entry,
    as_list,
    is_policy,
    ranking,
    with_new_ids,
    with_ranking,
)
from cmr_model.model.rulebooks import BANNED, GUARD, can_fire, with_tasks
from cmr_verify import InputError, Rule, Rulebook
from cmr_verify.toolkit import sha256, some_of

ROLES = ("positive", "negative", "irrelevant")
_FORMAT, _VERSION = "cmr-rule-list", 1

Ban = tuple[str, str, str]  # a task, a concept, and a role that its rules may not give it


@dataclass(frozen=True)
class State:
    """Immutable, so that a failed step leaves a model as it was."""

    rules: Rulebook
    last_ids: Mapping[str, int]
    odds: Mapping[tuple[str, ...], Odds] = field(default_factory=dict)  # for each unit's tasks
    bans: frozenset[Ban] = frozenset()
    monotone: tuple[Monotone, ...] = ()
    growing: bool = True  # False once a rule is removed, which a search would only find again

    @classmethod
    def empty(cls, names: Vocabulary) -> Self:
        """Each task says no."""
        outline = names.outline()
        never = Rule(1, never=True, metadata={UNNUMBERED: True})
        tasks = (replace(task, rules=(never,)) for task in outline.tasks)
        return cls(with_tasks(outline, *tasks), dict.fromkeys(names.tasks, 0))

    def having(self, rulebook: Rulebook, *, same_ids: bool = False) -> Self:
        """With this rulebook. Unless told to keep them, its new rules get ids never used yet."""
        rulebook = as_list(rulebook)
        if not same_ids:
            rulebook = with_new_ids(rulebook, self.rules, self.last_ids)
        ids = {
            task.name: max([self.last_ids[task.name], *(r.id for r in task.rules if _has_id(r))])
            for task in rulebook.tasks
        }
        return replace(self, rules=rulebook, last_ids=ids)

    @cached_property
    def decider(self) -> Decider:
        return Decider(self.rules)

    @cached_property
    def fingerprint(self) -> str:
        return sha256(self.rules.dumps())

    def counted(self, selected: Indices) -> Self:
        """After a search. `selected`, `[N, T]`, holds the ids of the rules behind its rows."""
        tasks = []
        for task, ids in zip(self.rules.tasks, selected.T, strict=True):
            notes = (
                {} if rule.never else {**rule.metadata, "uses": int((ids == rule.id).sum())}
                for rule in task.rules
            )
            rules = (replace(r, metadata=new) for r, new in zip(task.rules, notes, strict=True))
            tasks.append(replace(task, rules=tuple(rules)))
        return self.having(with_tasks(self.rules, *tasks), same_ids=True)

    def taking(self, given: Rulebook) -> Self:
        """With the tasks and class sets of a rulebook that the user edited."""
        tasks = []
        for task in (given.task(task.name) for task in self.rules.tasks):
            rules = []
            for rule in task.rules:
                if not given.task_by_name.keys().isdisjoint(rule.positive + rule.negative):
                    rule = replace(rule, metadata={GUARD: "must", **rule.metadata})
                if not is_policy(rule):
                    self._require_allowed(task.name, rule)
                rules.append(rule)
            tasks.append(replace(task, rules=tuple(rules)))
        edited = replace(self.rules, tasks=tuple(tasks), classes=given.classes)
        kept = all(
            t.rule_by_id.keys() <= edited.task(t.name).rule_by_id.keys() for t in self.rules.tasks
        )
        return replace(self.having(edited, same_ids=True), growing=self.growing and kept)

    def skeleton(self) -> Rulebook:
        """The guards alone."""
        rulebook = self.rules
        for unit in rulebook.units:
            rulebook = with_ranking(rulebook, unit, ranking(unit)._replace(listed=[]))
        return rulebook

    def guarded(self, skeleton: Rulebook) -> Self:
        """With the list below the musts of a skeleton that has more guards."""
        listed = [entry for unit in self.rules.units for entry in ranking(unit).listed]
        rulebook = with_new_ids(skeleton, self.skeleton(), self.last_ids)
        for unit in rulebook.units:
            own = [entry for entry in listed if any(entry.task == task.name for task in unit)]
            rulebook = with_ranking(rulebook, unit, ranking(unit)._replace(listed=own))
        return self.having(rulebook, same_ids=True)

    # Edits

    def adding(self, name: str, rule: Rule, frozen: bool) -> Self:
        """With an expert's rule at the top of the list, below the musts."""
        for concept in set(rule.positive) & set(rule.negative):
            raise InputError(f'"{concept}" is both positive and negative in the rule')
        if not (rule.never or can_fire(rule, self.rules)):
            groups = {self.rules.group_of.get(name) for name in rule.positive + rule.negative}
            broken = (
                g for g in groups if g and not can_fire(rule, replace(self.rules, groups=(g,)))
            )
            names = some_of(f'the {group.kind} group "{group.name}"' for group in broken)
            raise InputError(f"the rule cannot fire: its literals break {names}")
        self._require_allowed(name, rule)
        notes = {} if rule.never else {"expert": True, **({"frozen": True} if frozen else {})}
        rule, task = (
            replace(rule, id=self.last_ids[name] + 1, metadata=notes),
            self.rules.task(name),
        )
        ranked = ranking(unit := self.rules.unit_of[name])
        if rule.never:
            task = replace(task, rules=(*task.rules, rule))
            unit = tuple(task if other.name == name else other for other in unit)
        else:
            ranked.listed.insert(0, Entry(name, rule))
        return self.having(with_ranking(self.rules, unit, ranked), same_ids=True)

    def freezing(self, name: str, number: object, frozen: bool) -> Self:
        """With a rule kept as it is through further searches, or released."""
        rule = self._rule(name, number)
        if is_policy(rule) and not frozen:
            raise InputError(f'rule {rule.id} of "{name}" is a guard, and is never trained')
        notes = {key: value for key, value in rule.metadata.items() if key != "frozen"}
        return self._replacing(
            name, replace(rule, metadata=notes | ({"frozen": True} if frozen else {}))
        )

    def removing(self, name: str, number: object) -> Self:
        """Without a rule."""
        rule, task = self._rule(name, number), self.rules.task(name)
        rules = [other for other in task.rules if other is not rule]
        if rule.never and not any(other.never for other in rules):
            fact = f'rule {rule.id} is how "{name}" says no, which a rule list needs'
            raise InputError(fact, "to say yes everywhere, add a rule with the body true")
        shorter = with_tasks(self.rules, replace(task, rules=tuple(rules)))
        return replace(self.having(shorter), growing=False)

    def forbidding(self, bans: Iterable[Ban], number: object = None) -> Self:
        """A forbidden literal leaves its rule. If that is one rule alone, it is then frozen."""
        new = frozenset(bans)
        for task, concept, _ in new:
            if all((task, concept, role) in new | self.bans for role in ROLES):
                raise InputError(f'no role would be left for "{concept}"')
        if number is None:
            return replace(self, bans=self.bans | new).conformed()
        name = min(new)[0]
        rule = _conformed(name, self._rule(name, number), new | self.bans)
        return self._replacing(name, rule).freezing(name, number, True)

    def conformed(self) -> Self:
        """With no rule that breaks a ban."""
        tasks = (
            replace(task, rules=tuple(_conformed(task.name, r, self.bans) for r in task.rules))
            for task in self.rules.tasks
        )
        return replace(self, rules=with_tasks(self.rules, *tasks))

    def banned(self) -> Bools:
        """`[T, 2C]`: the literals that a task's rules may not have."""
        position, width = self.rules.position, len(self.rules.concepts)
        banned = np.zeros((len(self.rules.tasks), len(ROLES), width), bool)
        for task, concept, role in self.bans:
            banned[position[task] - width, ROLES.index(role), position[concept]] = True
        return banned[:, :2].reshape(len(banned), -1)

    def read(self) -> set[str]:
        """The concepts that the rules, the vetoes and the probabilities read."""
        concepts = self.rules.concepts
        read = {concepts[at] for odds in self.odds.values() for at in odds.concepts}
        return read.union(*(task.concepts for task in self.rules.tasks)).intersection(concepts)

    def narrowed(self, names: Vocabulary) -> Self:
        """For a vocabulary that lacks some concepts which nothing reads."""
        columns, kept = [self.rules.position[name] for name in names.concepts], set(names.concepts)
        width = len(self.rules.concepts)
        return replace(
            self,
            rules=replace(self.rules, concepts=tuple(names.concepts), groups=tuple(names.groups)),
            odds={key: odds.renumbered(columns, width) for key, odds in self.odds.items()},
            bans=frozenset(ban for ban in self.bans if ban[1] in kept),
            monotone=tuple(
                each._replace(concepts=[name for name in each.concepts if name in kept])
                for each in self.monotone
            ),
        )

    def _rule(self, name: str, number: object) -> Rule:
        if not isinstance(number, Integral):
            raise InputError(f"a rule's id is a whole number, not {number!r}")
        rules = self.rules.task(name).rule_by_id
        if int(number) not in rules:
            raise InputError(
                f'"{name}" has no rule {number}', f"its rules: {some_of(sorted(rules))}"
            )
        return rules[int(number)]

    def _replacing(self, name: str, rule: Rule) -> Self:
        task = self.rules.task(name)
        rules = tuple(rule if other.id == rule.id else other for other in task.rules)
        return replace(self, rules=with_tasks(self.rules, replace(task, rules=rules)))

    def _require_allowed(self, name: str, rule: Rule) -> None:
        for task, concept, role in sorted(self.bans):
            if task == name and not rule.never and _role(concept, rule) == role:
                raise InputError(f'"{concept}" may not be {role} in rules of "{name}"', BANNED)

    # Storage

    def to_bytes(self) -> bytes:
        """A safetensors file: the weights of the probabilities, and the rest in its header."""
        header = {
            "version": _VERSION,
            "rules": self.rules.dumps(),
            "last_ids": self.last_ids,
            "odds": [(key, odds.concepts, odds.conjunctions) for key, odds in self.odds.items()],
            "bans": sorted(self.bans),
            "monotone": self.monotone,
            "growing": self.growing,
        }
        weights = {f"odds.{at}": odds.weights for at, odds in enumerate(self.odds.values())}
        return safetensors.numpy.save(weights, {_FORMAT: json.dumps(header)})

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        """The way back."""
        weights, length = safetensors.numpy.load(data), int.from_bytes(data[:8], "little")
        header = json.loads(json.loads(data[8 : 8 + length])["__metadata__"][_FORMAT])
        if header["version"] != _VERSION:
            fact = f"this release cannot read version {header['version']!r} of a rule list"
            raise InputError(fact, "upgrade cmr-verify")
        odds = {
            tuple(key): Odds(tuple(concepts), tuple(map(tuple, rules)), weights[f"odds.{at}"])
            for at, (key, concepts, rules) in enumerate(header["odds"])
        }
        return cls(
            Rulebook.loads(header["rules"]),
            header["last_ids"],
            odds,
            frozenset(map(tuple, header["bans"])),
            tuple(Monotone(*each) for each in header["monotone"]),
            header["growing"],
        )


def _has_id(rule: Rule) -> bool:
    return UNNUMBERED not in rule.metadata


def _role(concept: str, rule: Rule) -> str:
    return ROLES[0 if concept in rule.positive else 1 if concept in rule.negative else 2]


def _conformed(name: str, rule: Rule, bans: frozenset[Ban]) -> Rule:
    """Each concept whose role is banned takes the gentlest one that is left."""
    if rule.never or is_policy(rule):
        return rule
    for task, concept, role in sorted(bans):
        if task == name and _role(concept, rule) == role:
            new = next(role for role in reversed(ROLES) if (task, concept, role) not in bans)
            positive, negative = (
                tuple(other for other in side if other != concept) + (concept,) * (new == role)
                for side, role in ((rule.positive, "positive"), (rule.negative, "negative"))
            )
            rule = replace(rule, positive=positive, negative=negative)
    return rule
