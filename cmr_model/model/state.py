"""The one store of a model's rules, and every edit of them."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Integral
from typing import Any, NamedTuple, Self

from cmr_model.core import flags
from cmr_model.core.arrays import Bools, Floats
from cmr_model.core.vocabulary import Vocabulary
from cmr_model.model.deciding import Decider, Guarding
from cmr_model.model.rulebooks import (
    GUARD,
    UNNUMBERED,
    Entry,
    Monotone,
    as_list,
    broken_groups,
    is_marked_as_guard,
    ranking,
    require_same_terms,
    with_ranking,
    with_rules,
    with_tasks,
)
from cmr_verify import InputError, Rule, Rulebook, Task
from cmr_verify.toolkit import some_of

LITERAL_ROLES = ("positive", "negative")
ROLES = (*LITERAL_ROLES, "irrelevant")


class Ban(NamedTuple):
    """A role that a concept may not have: in all rules of a task, present and future, or in one."""

    task: str
    concept: str
    role: str
    rule: int | None = None


def literal_bans(tasks: Iterable[str], concepts: Sequence[str]) -> list[Ban]:
    """The bans that keep these concepts out of the rules of these tasks."""
    return [Ban(task, name, role) for task in tasks for name in concepts for role in LITERAL_ROLES]


def role_of(concept: str, rule: Rule) -> str:
    """One of `ROLES`."""
    if concept in rule.positive:
        return "positive"
    return "negative" if concept in rule.negative else "irrelevant"


@dataclass(frozen=True)
class RuleState:
    """A rulebook, with what its edits and its training have to remember.

    It is immutable: an edit returns a new state, so one that is refused changes nothing. Whether a
    rule is `frozen`, or an `expert`'s, stands in its metadata.

    Attributes:
        rulebook: The rules and guards.
        last_ids: The highest id that each task has ever given. No id is used twice.
        is_list: Whether every rule has a priority of its own. If not, the learned rules have
            priority 0, and a selector chooses among them.
        bans: The roles that rules may not have. They do not bind guards.
        monotone: What a search for rules has to keep true.
        growing: Whether a search may add rules. After a removal it would find that rule again.
    """

    rulebook: Rulebook
    last_ids: Mapping[str, int]
    is_list: bool
    bans: frozenset[Ban] = frozenset()
    monotone: tuple[Monotone, ...] = ()
    growing: bool = True

    @classmethod
    def empty_list(cls, names: Vocabulary) -> Self:
        """A rule list in which each task says no."""
        never = Rule(1, never=True, metadata={UNNUMBERED: True})
        rulebook = with_tasks(names.outline(), *(Task(name, (never,)) for name in names.tasks))
        return cls(rulebook, dict.fromkeys(names.tasks, 0), is_list=True)

    def to_json(self) -> dict[str, Any]:
        """As a learner stores it."""
        return {
            "rules": self.rulebook.dumps(),
            "last_ids": self.last_ids,
            "bans": sorted(list(ban[:3] if ban.rule is None else ban) for ban in self.bans),
            "monotone": [each if each.peers else each[:-1] for each in self.monotone],
            "growing": self.growing,
        }

    @classmethod
    def from_json(cls, stored: Mapping[str, Any], is_list: bool) -> Self:
        """Read what `to_json` gave."""
        return cls(
            Rulebook.loads(stored["rules"]),
            stored["last_ids"],
            is_list,
            frozenset(Ban(*each) for each in stored["bans"]),
            tuple(Monotone(*each) for each in stored["monotone"]),
            stored["growing"],
        )

    # Questions

    @cached_property
    def decider(self) -> Decider:
        """Decides with these rules."""
        return Decider(self.rulebook)

    @cached_property
    def guarding(self) -> Guarding:
        """Says which decisions the guards leave open."""
        if self.is_list:
            musts = [entry for unit in self.rulebook.units for entry in ranking(unit).musts]
        else:
            musts = [Entry(task.name, rule) for task in self.rulebook.tasks for rule in task.rules]
        return Guarding(self.rulebook, musts)

    @cached_property
    def unguarded(self) -> "RuleState":
        """Without the vetoes and musts. A must leaves a `never` rule, so the logits still fit."""

        def lifted(rule: Rule) -> Rule:
            is_must = rule.priority > 0 and self.is_guard(rule)
            return Rule(rule.id, never=True, priority=-1) if is_must else rule

        tasks = (Task(task.name, tuple(map(lifted, task.rules))) for task in self.rulebook.tasks)
        return replace(self, rulebook=with_tasks(self.rulebook, *tasks))

    def within_guards(self, concepts: Bools, tasks: Bools, scores: Floats) -> Floats:
        """See `Guarding.probabilities`."""
        return self.guarding.probabilities(concepts, tasks, scores)

    def is_guard(self, rule: Rule) -> bool:
        """Whether a rule states a policy, and so is never trained."""
        return is_marked_as_guard(rule) if self.is_list else rule.priority != 0

    def banned_concepts(self, task: str) -> set[str]:
        """The concepts that new rules of the task may not give every role."""
        return {ban.concept for ban in self.bans if ban.task == task and ban.rule is None}

    def may_have(self, task: str, number: int, concept: str, role: str) -> bool:
        """Whether a repair may give a concept this role in a rule."""
        rule = self.rulebook.task(task).rule_by_id.get(number)
        if rule is not None and rule.metadata.get("frozen"):
            return role == role_of(concept, rule)
        return not self._is_banned(Ban(task, concept, role, number))

    # Whole rulebooks

    def having(self, rulebook: Rulebook) -> Self:
        """With this rulebook, under the ids that it has."""
        if self.is_list:
            rulebook = as_list(rulebook)
        last_ids = dict(self.last_ids)
        for task in rulebook.tasks:
            ids = [rule.id for rule in task.rules if UNNUMBERED not in rule.metadata]
            last_ids[task.name] = max([last_ids[task.name], *ids])
        return replace(self, rulebook=rulebook, last_ids=last_ids)

    def narrowed(self, names: Vocabulary) -> Self:
        """For a vocabulary that lacks some concepts which nothing reads."""
        kept, concepts, groups = set(names.concepts), tuple(names.concepts), tuple(names.groups)
        monotone = (
            each._replace(concepts=[name for name in each.concepts if name in kept])
            for each in self.monotone
        )
        return replace(
            self,
            rulebook=replace(self.rulebook, concepts=concepts, groups=groups),
            bans=frozenset(ban for ban in self.bans if ban.concept in kept),
            monotone=tuple(monotone),
        )

    def skeleton(self) -> Rulebook:
        """The rulebook to add guards to. Of a rule list, that is its guards alone."""
        rulebook = self.rulebook
        if self.is_list:
            for unit in rulebook.units:
                rulebook = with_ranking(rulebook, unit, ranking(unit)._replace(listed=[]))
        return rulebook

    def guarded(self, skeleton: Rulebook) -> Self:
        """With the guards that were added to `skeleton()`. New rules get ids that are not spent."""
        known = self.skeleton()
        rulebook = with_tasks(skeleton, *(self._numbered(task, known) for task in skeleton.tasks))
        if self.is_list:
            listed = [entry for unit in self.rulebook.units for entry in ranking(unit).listed]
            for unit in rulebook.units:
                names = {task.name for task in unit}
                own = [entry for entry in listed if entry.task in names]
                rulebook = with_ranking(rulebook, unit, ranking(unit)._replace(listed=own))
        return self.having(rulebook)

    def taking(self, given: Rulebook) -> Self:
        """With the rules and guards of an edited rulebook. New and edited rules are frozen."""
        require_same_terms(replace(given, selector=None) if self.is_list else given, self.rulebook)
        tasks, growing = [], self.growing
        for old in self.rulebook.tasks:
            new = given.task(old.name)
            tasks.append(replace(new, rules=tuple(self._taken(old, rule) for rule in new.rules)))
            growing &= old.rule_by_id.keys() <= new.rule_by_id.keys()
        rulebook = replace(self.rulebook, tasks=tuple(tasks), classes=given.classes)
        return replace(self.having(rulebook), growing=growing)

    def _numbered(self, task: Task, known: Rulebook) -> Task:
        rules, old = list(task.rules), known.task(task.name).rule_by_id
        number = self.last_ids[task.name]
        for at, rule in enumerate(rules):
            if UNNUMBERED in rule.metadata and not self.is_list:
                number += 1  # Guards need a real rule to say no with.
                rules[at] = replace(rule, id=number, metadata={})
            elif rule.id not in old:
                number += 1
                rules[at] = replace(rule, id=number)
        return with_rules(task, rules)

    def _taken(self, task: Task, rule: Rule) -> Rule:
        names_a_task = not self.rulebook.task_by_name.keys().isdisjoint(
            rule.positive + rule.negative
        )
        if names_a_task and self.is_list:
            rule = replace(rule, metadata={GUARD: "must", **rule.metadata})
        if self.is_guard(rule):
            return rule
        old = task.rule_by_id.get(rule.id)
        if old is None or UNNUMBERED in old.metadata or self.is_guard(old):
            notes = {"expert": True, "frozen": True}
        elif (old.literal_sets, old.never) == (rule.literal_sets, rule.never):
            return replace(rule, metadata=old.metadata)
        else:
            notes = {**_without(old.metadata, "uses"), "frozen": True}
        self._require_allowed(task.name, rule)
        return replace(rule, metadata=notes)

    # Single rules

    def adding(self, name: str, rule: Rule, frozen: bool) -> Self:
        """With an expert's rule, under the task's next id. In a list it leads, below the musts."""
        if both := set(rule.positive) & set(rule.negative):
            raise InputError(f'"{min(both)}" is both positive and negative in the rule')
        if broken := broken_groups(rule, self.rulebook):
            groups = some_of(f'the {group.kind} group "{group.name}"' for group in broken)
            raise InputError(
                f"the rule cannot fire: its conditions cannot all be true within {groups}"
            )
        notes = {"expert": True, "frozen": True} if frozen else {"expert": True}
        rule = replace(rule, id=self.last_ids[name] + 1, metadata=notes)
        self._require_allowed(name, rule)
        if self.is_list and not rule.never:
            unit = self.rulebook.unit_of[name]
            ranked = ranking(unit)
            ranked.listed.insert(0, Entry(name, rule))
            return self.having(with_ranking(self.rulebook, unit, ranked))
        return self._with_rules(name, [*self._numbered_rules(name), rule])

    def freezing(self, name: str, number: object, frozen: bool) -> Self:
        """With a rule kept as it is through further training, or released."""
        rule = self._rule(name, number)
        if self.is_guard(rule):
            if frozen:
                return self
            raise InputError(f'rule {rule.id} of "{name}" is a guard, and is never trained')
        notes = {**rule.metadata, "frozen": True} if frozen else _without(rule.metadata, "frozen")
        rules = self.rulebook.task(name).rules
        return self._with_rules(
            name, [replace(r, metadata=notes) if r is rule else r for r in rules]
        )

    def removing(self, name: str, number: object) -> Self:
        """Without a rule. A task that would have no way to say no gets a `never` rule."""
        gone, task = self._rule(name, number), self.rulebook.task(name)
        rules = [rule for rule in task.rules if rule is not gone]
        says_no, in_a_set = any(rule.never for rule in rules), name in self.rulebook.class_of
        if self.is_list and not says_no:
            fact = f'rule {gone.id} is how "{name}" says no, which a rule list needs'
            raise InputError(fact, "to say yes everywhere, add a rule with the body true")
        if not in_a_set and all(rule.priority for rule in rules):
            rules = self._with_free_never(name, rules)
        elif (in_a_set or task.vetoes) and not says_no:
            rules.append(Rule(self.last_ids[name] + 1, never=True, priority=-1))
        return replace(self._with_rules(name, rules), growing=False)

    def free_to_say_no(self) -> Self:
        """With a `never` rule of priority 0 for every task, as a selector needs in training."""
        tasks = (
            replace(task, rules=tuple(self._with_free_never(name, self._numbered_rules(name))))
            for name, task in self.rulebook.task_by_name.items()
        )
        return self.having(with_tasks(self.rulebook, *tasks))

    def _with_free_never(self, name: str, rules: list[Rule]) -> list[Rule]:
        nevers = [rule for rule in rules if rule.never]
        if not nevers:
            return [*rules, Rule(self.last_ids[name] + 1, never=True)]
        if any(rule.priority == 0 for rule in nevers):
            return rules
        return [replace(rule, priority=0) if rule is nevers[0] else rule for rule in rules]

    def _rule(self, name: str, number: object) -> Rule:
        if not isinstance(number, Integral):
            raise InputError(f"a rule's id is a whole number, not {number!r}")
        rules = {rule.id: rule for rule in self._numbered_rules(name)}
        if int(number) not in rules:
            hint = f"its rules: {some_of(sorted(rules))}"
            raise InputError(f'"{name}" has no rule {number}', hint)
        return rules[int(number)]

    def _numbered_rules(self, name: str) -> list[Rule]:
        return [rule for rule in self.rulebook.task(name).rules if UNNUMBERED not in rule.metadata]

    def _with_rules(self, name: str, rules: list[Rule]) -> Self:
        return self.having(with_tasks(self.rulebook, with_rules(self.rulebook.task(name), rules)))

    # Bans

    def forbidding(self, bans: Iterable[Ban]) -> Self:
        """With these bans too. A literal that is forbidden leaves its rule, frozen or not."""
        new = frozenset(bans)
        for task, number in {(ban.task, ban.rule) for ban in new if ban.rule is not None}:
            self._rule(task, number)
        state = replace(self, bans=self.bans | new)
        for ban in state.bans:
            if all(state._is_banned(ban._replace(role=role)) for role in ROLES):
                raise InputError(f'no role would be left for "{ban.concept}"')
        return state.conformed()

    def conformed(self) -> Self:
        """With no rule that breaks a ban."""
        tasks = (
            replace(task, rules=tuple(self._conformed(task.name, rule) for rule in task.rules))
            for task in self.rulebook.tasks
        )
        return replace(self, rulebook=with_tasks(self.rulebook, *tasks))

    def _conformed(self, name: str, rule: Rule) -> Rule:
        """A concept whose role is banned becomes irrelevant or, if that is banned, a literal."""
        for ban in self._broken_bans(name, rule):
            left = (
                r
                for r in reversed(ROLES)
                if not self._is_banned(ban._replace(role=r, rule=rule.id))
            )
            sides = {
                "positive": [each for each in rule.positive if each != ban.concept],
                "negative": [each for each in rule.negative if each != ban.concept],
                "irrelevant": [],
            }
            sides[next(left)].append(ban.concept)
            rule = replace(
                rule, positive=tuple(sides["positive"]), negative=tuple(sides["negative"])
            )
        return rule

    def _require_allowed(self, name: str, rule: Rule) -> None:
        if broken := self._broken_bans(name, rule):
            _, concept, role, number = broken[0]
            where = "rules" if number is None else f"rule {number}"
            raise InputError(
                f'"{concept}" may not be {role} in {where} of "{name}"',
                f"it is hidden or forbidden: by {flags.hide}, {flags.forbid}, or a property that "
                "was enforced",
            )

    def _broken_bans(self, name: str, rule: Rule) -> list[Ban]:
        if rule.never or self.is_guard(rule):
            return []
        own = (ban for ban in self._bans_of.get(name, ()) if ban.rule in (None, rule.id))
        return [ban for ban in own if role_of(ban.concept, rule) == ban.role]

    @cached_property
    def _bans_of(self) -> dict[str, list[Ban]]:
        """By task, in the order of the concepts."""
        found: dict[str, list[Ban]] = {}
        position = self.rulebook.position
        for ban in sorted(self.bans, key=lambda ban: (position[ban.concept], ban.rule or 0)):
            found.setdefault(ban.task, []).append(ban)
        return found

    def _is_banned(self, ban: Ban) -> bool:
        return ban in self.bans or ban._replace(rule=None) in self.bans


def _without(metadata: Mapping[str, Any], key: str) -> dict[str, Any]:
    return {name: value for name, value in metadata.items() if name != key}
