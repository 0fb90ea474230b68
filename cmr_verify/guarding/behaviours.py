"""What a model can still decide under the guards so far."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from cmr_verify.deadline import Deadline
from cmr_verify.encoding.guards import guard_constraint
from cmr_verify.encoding.theory import rule_body, task_definition
from cmr_verify.engines.solver import Fact, FactSolver
from cmr_verify.guarding.requirements import Requirement
from cmr_verify.guarding.results import LAST_RESORT, MUST, VETO, Guard, Guards
from cmr_verify.logic.formula import FALSE, disjunction, names_in, selected
from cmr_verify.rulebook.model import ClassSet, Rulebook, Unit

Slot = tuple[str, int]  # A task, and a kind of guard. A class set's last resorts are its first's.


def unused_mark(rulebook: Rulebook) -> str:
    """A start that no name of the rulebook has."""
    mark = "?"
    while any(name.startswith(mark) for name in rulebook.position):
        mark += "?"
    return mark


def facts_of(guard: Guard) -> list[Fact]:
    return [*((name, True) for name in guard.positive), *((name, False) for name in guard.negative)]


class Template:
    """The rulebook with one guard of each kind on each task, whose body is a new concept.

    That concept stands for "one of these guards is true", so the theory is the checker's own.
    """

    def __init__(self, rulebook: Rulebook, classes: Sequence[ClassSet]) -> None:
        plain, mark = Guards(classes=tuple(classes)).added_to(rulebook), unused_mark(rulebook)
        self.original = plain
        self.concept: dict[Slot, str] = {}
        guards = []
        for name, unit in plain.unit_of.items():
            for kind in (VETO, MUST, LAST_RESORT) if len(unit) > 1 else (VETO, MUST):
                owner = unit[0].name if kind == LAST_RESORT else name
                concept = self.concept[owner, kind] = f"{mark}{kind} {owner}"
                guards.append(Guard(name, (concept,), (), {}, kind))
        wider = replace(plain, concepts=(*plain.concepts, *self.concept.values()))
        self.rulebook = Guards(tuple(guards)).added_to(wider)


class Behaviours(FactSolver):
    """The theory of some units. A guard can be added at any time, and can have a switch."""

    def __init__(
        self,
        template: Template,
        units: Sequence[Unit],
        requirements: Sequence[Requirement],
        deadline: Deadline,
    ) -> None:
        self._template = template
        book = template.rulebook
        units = [book.unit_of[unit[0].name] for unit in units]
        theory = [task_definition(task) for unit in units for task in unit]
        theory += map(guard_constraint, units)
        wrong = disjunction(~each.formula for each in requirements)
        super().__init__(book, names_in(wrong, *theory), deadline)
        for formula in theory:
            self.require(formula)
        self.wrong = self.literal(wrong)
        slots = (
            (t.name, kind) for unit in units for t in unit for kind in (VETO, MUST, LAST_RESORT)
        )
        # For each slot, "a guard that is yet to be added is true".
        self._later = {
            s: self.variable[template.concept[s]] for s in slots if s in template.concept
        }

    def guard(self, guard: Guard, switch: int = 1) -> None:
        slot = guard.task, guard.priority
        body, later = [switch, *self.of(facts_of(guard))], self.fresh()
        so_far, self._later[slot] = self._later[slot], later
        self.add([so_far, *(-literal for literal in body)])
        self.add([so_far, -later])
        for literal in body:
            self.add([-so_far, later, literal])

    def leave_out(self, facts: Iterable[Fact]) -> None:
        """From now on, pass over the decisions in which all these facts are true."""
        self.add([self.literal(FALSE), *(-literal for literal in self.of(facts))])

    def can(self, assumed: Iterable[int]) -> bool:
        """Whether some decision under the present guards makes these literals true."""
        return self.allows([*(-later for later in self._later.values()), *assumed])

    def resorting(self, name: str) -> int:
        """The literal of "this class is named for want of any other rule"."""
        task = self._template.rulebook.task(name)
        rule = min((rule for rule in task.rules if not rule.never), key=lambda r: r.priority)
        return self.literal(selected(name, rule.id))

    def vetoed(self, name: str) -> int:
        """The literal of "a veto of this task is true"."""
        return self.literal(disjunction(map(rule_body, self._template.rulebook.task(name).vetoes)))
