"""Where a rulebook lets a task take each value, as formulas with no selector in them.

They are over the concepts, and over the tasks that guards name.
"""

from collections.abc import Iterable, Mapping
from collections.abc import Set as AbstractSet

from cmr_verify.deadline import Deadline
from cmr_verify.encoding.guards import allowed
from cmr_verify.encoding.theory import group_constraint, rule_body
from cmr_verify.engines.cores import shrink
from cmr_verify.engines.solver import Solver
from cmr_verify.logic.formula import Formula, conjunction, disjunction, literal, node
from cmr_verify.rulebook.model import Rulebook, Unit


class Allowing:
    """The formulas of one rulebook. A class set's are made together, and kept."""

    def __init__(self, rulebook: Rulebook) -> None:
        self.rulebook = rulebook
        self.valid = conjunction(map(group_constraint, rulebook.groups))
        self._known: dict[str, tuple[Formula, Formula]] = {}

    def can(self, task: str, value: bool) -> Formula:
        """Where the task may have this value."""
        if task not in self._known:
            self._known |= self._of_unit(self.rulebook.unit_of[task])
        can_be_true, must_be_true = self._known[task]
        return can_be_true if value else ~must_be_true

    def must(self, task: str) -> Formula:
        """Where the task has to be true."""
        return self.can(task, False).args[0]

    def _of_unit(self, unit: Unit) -> dict[str, tuple[Formula, Formula]]:
        task = unit[0]
        if task.name not in self.rulebook.guarded:
            bodies = list(map(rule_body, task.rules))
            return {task.name: (disjunction(bodies), conjunction(bodies))}
        where = allowed(unit)
        if len(unit) == 1:
            rules = [(where[task.name, rule.id], rule_body(rule)) for rule in task.rules]
            can = disjunction(may & body for may, body in rules)
            return {task.name: (can, conjunction(~may | body for may, body in rules))}
        contends = {
            each.name: disjunction(where[each.name, r.id] for r in each.rules if not r.never)
            for each in unit
        }
        alone = node("at_most", tuple(contends.values()), 1)
        return {name: (formula, formula & alone) for name, formula in contends.items()}


def forcing(
    solver: Solver,
    goal: Formula,
    names: Iterable[str],
    true: AbstractSet[str],
    deadline: Deadline,
) -> Mapping[str, bool]:
    """A part of these names' values that makes the goal true, given what the solver requires."""
    # One true concept of a group reads better than the other nine false, so those are kept longest.
    ordered = sorted(names, key=lambda name: name not in true)
    facts = {literal(name, name in true): name for name in ordered}
    needed, _ = shrink(solver.solve, [~goal], list(facts), deadline)
    return {facts[fact]: facts[fact] in true for fact in needed}
