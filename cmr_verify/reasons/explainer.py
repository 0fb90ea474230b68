"""Reasons for the decisions of one rulebook."""

import threading
from collections.abc import Iterable
from dataclasses import replace
from functools import cache, lru_cache

from cmr_verify.encoding.guards import same_decision
from cmr_verify.errors import InputError, did_you_mean
from cmr_verify.logic.evaluate import conforms
from cmr_verify.logic.factors import factors_of
from cmr_verify.logic.scope import completed
from cmr_verify.reasons.changes import Changes
from cmr_verify.reasons.principal import MOST_PRINCIPAL, unmet, what_acted
from cmr_verify.reasons.results import Outcome, Reason
from cmr_verify.reasons.space import Space
from cmr_verify.rulebook.guards import true_veto
from cmr_verify.rulebook.model import Decision, Rule, Rulebook, Unit, normal
from cmr_verify.rulebook.numbers import column_of

_KEPT = 1 << 15  # Reasons, for inputs that are alike in all that matters.


class Reasons:
    """It may be shared between threads. No change touches a `fixed` concept, group or column."""

    def __init__(self, rulebook: Rulebook, fixed: Iterable[str] = ()) -> None:
        self._rulebook, self._lock = rulebook, threading.Lock()
        held = {concept for name in fixed for concept in _concepts_of(normal(name), rulebook)}
        moving: set[str] = set()
        read = frozenset[str]().union(*(task.concepts for task in rulebook.tasks))
        for name, definition in rulebook.definitions.items():
            # A column cannot change while what is derived from it stays, nor the other way round.
            own, columns = (
                rulebook.numbers[name].cuts,
                map(rulebook.numbers.get, definition.columns),
            )
            members = [number.members for number in columns if number]
            if all(held.intersection(each) for each in members):
                held.update(own)
            if not read.isdisjoint(own):
                moving.update(*members)
        held = {
            member for factor in factors_of(held | moving, rulebook) for member in factor.members
        }
        self._space = cache(lambda task: Space(rulebook, rulebook.unit_of[task]))
        self._changes = cache(
            lambda task, outcome, forcing: Changes(self._space(task), outcome, held, forcing)
        )
        self._reason = lru_cache(_KEPT)(self._find)

    def of(self, decision: Decision, task: str) -> Reason:
        """For a task, or its class set, in a decision that covers all tasks that it needs."""
        first = self._rulebook.unit_of[self._rulebook.task(task).name][0].name
        with self._lock:
            space = self._space(first)
            picks = frozenset(
                (y, decision.selected[y], decision.tasks[y]) for y in space.scope.tasks
            )
            return self._reason(first, decision.concepts & space.concepts, picks)

    def _find(
        self, first: str, true: frozenset[str], picks: frozenset[tuple[str, int, bool]]
    ) -> Reason:
        rulebook, space = self._rulebook, self._space(first)
        decision = Decision(true, {y: i for y, i, _ in picks}, {y: value for y, _, value in picks})
        if not conforms(
            rulebook, replace(decision, concepts=completed(true, space.concepts, rulebook))
        ):
            raise InputError("this decision is not one that the rulebook allows")
        outcome = tuple(name for name in space.names if decision.tasks[name])
        otherwise = ~space.gives(outcome)
        alternatives: tuple[Outcome, ...] = ()
        if space.example(otherwise, true):
            others = (each for each in (*zip(space.names), ()) if each != outcome)
            alternatives = tuple(each for each in others if space.example(space.gives(each), true))
            otherwise = ~same_decision(rulebook, decision, space.scope.tasks)
        changes = self._changes(first, outcome, True).of(true)
        is_shut = changes is None and not alternatives
        opening = self._changes(first, outcome, False).of(true) if is_shut else None
        reached = space.outcomes(true, moved) if (moved := changes or opening) else []
        chosen, vetoes = acting(rulebook.unit_of[first], decision)
        acted = what_acted(rulebook, first, decision, chosen, vetoes)
        if not alternatives:  # Then it makes no odds which rule failed to fire.
            acted = [each for each in acted if each.kind != "unmet"]
        kept = space.concepts.intersection(acted[0].facts if acted else ())
        facts = space.least(otherwise, true, space.factors, kept)
        is_by_default = not acted or (space.names[1:] and all(e.kind == "veto" for e in acted))
        if is_by_default and not alternatives:
            acted += unmet(rulebook, first, decision, facts, acted)
        return Reason(
            space.names,
            outcome,
            chosen,
            vetoes,
            facts,
            alternatives,
            changes,
            opening,
            tuple(acted[:MOST_PRINCIPAL]),
            tuple(each for each in reached if each != outcome),
        )


def acting(
    unit: Unit, decision: Decision
) -> tuple[tuple[str, Rule] | None, tuple[tuple[str, Rule], ...]]:
    """The selected rule, and the vetoes that held back a firing rule of its priority or above."""
    picks = ((task.name, task.rule_by_id[decision.selected[task.name]]) for task in unit)
    chosen = next((pick for pick in picks if not pick[1].never), None)
    vetoes = []
    for task in unit:
        firing = (rule for rule in task.rules if rule.fires(decision.true))
        veto = true_veto(task, decision.true)
        if veto and any(chosen is None or r.priority >= chosen[1].priority for r in firing):
            vetoes.append((task.name, veto))
    return chosen, tuple(vetoes)


def _concepts_of(name: str, rulebook: Rulebook) -> list[str]:
    """Those that a name stands for, as a concept, a group or a column."""

    def titles(concept: str) -> set[str | None]:
        group = rulebook.group_of.get(concept)
        return {concept, column_of(concept), group.name if group else None}

    if found := [concept for concept in rulebook.concepts if name in titles(concept)]:
        return found
    if "," in name:
        return [c for part in name.split(",") for c in _concepts_of(part.strip(), rulebook)]
    known = sorted(title for concept in rulebook.concepts for title in titles(concept) if title)
    raise InputError(f'there is no concept, group or column "{name}"', did_you_mean(name, known))
