"""A witness that is used again.

A witness decides every task that its goal depends on. Where guards name tasks in a long chain, a
new one for each statement would cost the square of the chain's length. A recent one, carried on to
a few more tasks, often does as well.
"""

from cmr_verify.logic.evaluate import evaluate
from cmr_verify.logic.formula import Formula, parts
from cmr_verify.rulebook.guards import allowed
from cmr_verify.rulebook.model import Decision, Rulebook, Unit

FEW_TASKS = 16  # A witness of no more tasks than this is cheap to find anew.
MOST_KEPT = 8


class Example:
    """A decision that conforms to a rulebook. It grows, and never changes what it has decided."""

    def __init__(self, rulebook: Rulebook, decision: Decision) -> None:
        self._rulebook, self._concepts = rulebook, decision.concepts
        self._selected, self._tasks = dict(decision.selected), dict(decision.tasks)
        self._true, self._values = set(decision.true), decision.values

    @property
    def decision(self) -> Decision:
        """What is decided so far."""
        return Decision(self._concepts, self._selected, self._tasks, self._values)

    def meets(self, goal: Formula) -> bool:
        """Whether the goal is true, once the tasks that it needs are decided."""
        rulebook, tasks = self._rulebook, self._rulebook.task_by_name
        waiting = list(tasks_in(rulebook, goal))
        while waiting:
            unit = rulebook.unit_of[waiting[-1]]
            named = (name for task in unit for name in task.concepts if name in tasks)
            if earlier := [name for name in named if name not in self._tasks]:
                waiting += earlier
            elif waiting.pop() not in self._tasks:
                self._decide(unit)
        return evaluate(goal, rulebook, self.decision)

    def _decide(self, unit: Unit) -> None:
        """A rule that fires is preferred, since premises mostly ask for a task to be true."""
        picks = allowed(unit, self._true)
        picks.sort(key=lambda pick: not pick[1].fires(self._true))
        for task in unit:
            if picks and picks[0][0] is task:
                rule = picks[0][1]
            else:  # A class that does not win.
                rule = next(rule for rule in task.rules if rule.never)
            self._selected[task.name], self._tasks[task.name] = rule.id, rule.fires(self._true)
        self._true.update(task.name for task in unit if self._tasks[task.name])


class Examples:
    """The few large witnesses that served last. All meet the same assumptions."""

    def __init__(self, rulebook: Rulebook) -> None:
        self._rulebook = rulebook
        self._latest_first: list[Example] = []

    def meeting(self, goal: Formula) -> Example | None:
        """One in which the goal is true."""
        found = next((each for each in self._latest_first if each.meets(goal)), None)
        if found:
            self._latest_first.remove(found)
            self._latest_first.insert(0, found)
        return found

    def keep(self, decision: Decision) -> Example | None:
        """Keep a decision that conforms, unless it is small."""
        if len(decision.tasks) <= FEW_TASKS:
            return None
        example = Example(self._rulebook, decision)
        self._latest_first = [example, *self._latest_first[: MOST_KEPT - 1]]
        return example


def tasks_in(rulebook: Rulebook, *formulas: Formula) -> set[str]:
    """The tasks that some formulas mention, by name or by one of their rules."""
    labels = (p.label[0] if p.op in ("selected", "fires") else p.label for p in parts(formulas))
    return {label for label in labels if label in rulebook.task_by_name}
