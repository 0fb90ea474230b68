"""What guards let the selector pick on one input, read off the rulebook itself.

`true` holds the true concepts, and the true ones among the tasks that the guards name.
"""

from collections.abc import Set as AbstractSet
from typing import Literal, NamedTuple

from cmr_verify.rulebook.model import Decision, Rule, Rulebook, Task, Unit

Pick = tuple[Task, Rule]


class Act(NamedTuple):
    """The guard that settled a task's value.

    "veto": its own veto is true. "priority": its own rule had to be selected, or one as high.
    "outranked": another class won by a higher priority. "tie": the selector chose among classes.
    """

    kind: Literal["veto", "priority", "outranked", "tie"]
    task: str  # Whose veto or rule it is.
    rule: Rule


def true_veto(task: Task, true: AbstractSet[str]) -> Rule | None:
    """The first veto of a task that is true."""
    return next((veto for veto in task.vetoes if veto.fires(true)), None)


def enabled(unit: Unit, true: AbstractSet[str]) -> list[Pick]:
    """The rules that fire, of the tasks that no veto holds back."""
    free = [task for task in unit if true_veto(task, true) is None]
    return [(task, rule) for task in free for rule in task.rules if rule.fires(true)]


def allowed(unit: Unit, true: AbstractSet[str]) -> list[Pick]:
    """The rules that a task on its own may select; for a class set, the candidates."""
    firing = enabled(unit, true)
    highest = max((rule.priority for _, rule in firing), default=0)
    if len(unit) > 1 or highest > 0:
        return [(task, rule) for task, rule in firing if rule.priority == highest]
    (task,) = unit
    if true_veto(task, true):
        return [(task, rule) for rule in task.rules if rule.never]
    return [(task, rule) for rule in task.rules if rule.priority == 0]


def obeys(unit: Unit, decision: Decision) -> bool:
    """Whether the guards allow what a decision selects for these tasks."""
    picks = [(task, task.rule_by_id[decision.selected[task.name]]) for task in unit]
    may = allowed(unit, decision.true)
    if len(unit) > 1:
        picks = [(task, rule) for task, rule in picks if not rule.never]
        if not may:
            return not picks
    return len(picks) == 1 and picks[0] in may


def acting(rulebook: Rulebook, name: str, decision: Decision) -> Act | None:
    """The guard that acted on a task in a decision that conforms, if any did."""
    task, unit = rulebook.task(name), rulebook.unit_of[name]
    if veto := true_veto(task, decision.true):
        return Act("veto", name, veto)
    winner = next((each for each in unit if decision.tasks[each.name]), None)
    if winner is None:
        return None
    rule = winner.rule_by_id[decision.selected[winner.name]]
    if len(unit) == 1:
        return Act("priority", name, rule) if rule.priority > 0 else None
    contenders = {each.name for each, _ in allowed(unit, decision.true)}
    if name not in contenders:
        return Act("outranked", winner.name, rule)
    return Act("tie" if len(contenders) > 1 else "priority", winner.name, rule)
