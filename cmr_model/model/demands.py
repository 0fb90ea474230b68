"""What a specification demands of a rule list beside its guards: monotone numbers."""

from collections.abc import Iterable
from dataclasses import replace
from typing import NamedTuple

from cmr_model.model.ranking import ranking
from cmr_model.model.rulebooks import with_must, with_veto
from cmr_verify import Rule, Rulebook


class Monotone(NamedTuple):
    """A task that more of some concepts never takes away or, if not `rises`, never gives."""

    task: str
    concepts: list[str]
    rises: bool
    statement: str


def with_monotone_guards(rulebook: Rulebook, demands: Iterable[Monotone]) -> Rulebook:
    """Widen each guard that a monotone number would otherwise cross.

    If a rising task is vetoed for some incomes, it has to be false for all lower ones too.
    """
    for demand in demands:
        unit = rulebook.unit_of[demand.task]
        musts, rivals = ranking(unit).musts, [task for task in unit if task.name != demand.task]
        against = [*rulebook.task(demand.task).vetoes]
        against += [rule for name, rule in musts if name != demand.task]
        towards = [rule for name, rule in musts if name == demand.task]
        towards += rivals[0].vetoes if len(rivals) == 1 else ()
        for guards, add, lower in ((against, with_veto, True), (towards, with_must, False)):
            for guard in guards:
                if wider := _widened(guard, demand, rulebook, lower == demand.rises):
                    rulebook = add(rulebook, demand.task, wider)
    return rulebook


def _widened(guard: Rule, demand: Monotone, rulebook: Rulebook, lower: bool) -> Rule | None:
    """Without its lower bounds on the number, or its upper ones. None if it has none."""
    bounds = set(demand.concepts).intersection(guard.positive if lower else guard.negative)
    groups = [rulebook.group_of[name] for name in sorted(bounds) if name in rulebook.group_of]
    absent = tuple(group.missing for group in groups if group.missing)
    if not bounds or not set(absent).isdisjoint(guard.positive):
        return None
    positive, negative = (
        tuple(name for name in side if name not in bounds)
        for side in (guard.positive, guard.negative)
    )
    negative += absent if lower else ()
    notes = {"property": demand.statement}
    return replace(guard, positive=positive, negative=negative, priority=0, metadata=notes)
