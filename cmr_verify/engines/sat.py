"""The SAT engine: incremental solvers, which learn of a task when a question mentions it.

A model assigns every variable, and a concept's value spreads to every rule that uses it, so each
task in a solver slows the questions about the others. The theory is therefore spread over small
solvers, and a question goes to the one that already knows its first task.
"""

from collections.abc import Sequence
from itertools import filterfalse
from operator import neg

from cmr_verify.deadline import Deadline
from cmr_verify.encoding.guards import guard_constraint
from cmr_verify.encoding.theory import group_constraint, rule_body
from cmr_verify.engines.base import Answer, Engine, Search, Unsat
from cmr_verify.engines.batching import first_in_batches
from cmr_verify.engines.lookahead import look_ahead
from cmr_verify.engines.nearby import layers
from cmr_verify.engines.solver import Solver
from cmr_verify.logic.family import Family
from cmr_verify.logic.formula import Formula, node, selected
from cmr_verify.rulebook.model import Rulebook, Task

# Sizes, in clauses, beyond twice what a solver needed for its first question.
_ROOM_FOR_TASKS = 0  # Up to here it takes on questions about new tasks,
_ROOM_FOR_QUESTIONS = 8_000  # and up to here those about the tasks it has.
_SMALL = 500  # A first question counts as at least this large.
_MOST_CLAUSES = 400_000  # Past this in all solvers together, the engine starts afresh.


class SlicedSolver(Solver):
    """A solver that adds the part of the theory that belongs to each atom it meets.

    A task is the value of every rule that it picks, and it picks at least one. That it picks no
    second matters only once a question names a selection, so only then is it said.
    """

    def __init__(
        self, rulebook: Rulebook, assumptions: Sequence[Formula], deadline: Deadline
    ) -> None:
        super().__init__(deadline)
        self.rulebook = rulebook
        self.atoms: dict[object, int] = {}  # By label.
        self.tasks: set[str] = set()
        self._one_pick: set[str] = set()
        self._groups: set[str] = set()
        self._waiting: list[Task | Formula] = []
        self._first_size = 0
        for assumption in assumptions:
            self.require(assumption)

    def atom(self, formula: Formula) -> int:
        if formula.op == "name":
            return self._variable(formula.label)
        name, rule_id = formula.label
        task = self.rulebook.task_by_name[name]
        self._variable(name)
        if formula.op == "fires":
            return self.literal(rule_body(task.rule_by_id[rule_id]))
        if name not in self._one_pick:
            self._one_pick.add(name)
            self._waiting.append(
                node("at_most", tuple(selected(name, i) for i in task.rule_by_id), 1)
            )
        return self._pick(name, rule_id)

    def prepare(self) -> None:
        while self._waiting:
            part = self._waiting.pop()
            if isinstance(part, Task):
                self._define(part)
            else:
                self.require(part)
        self._first_size = self._first_size or max(self.size, _SMALL)

    def refutation(self, goals: Sequence[Formula], near: Sequence[Sequence[str]]) -> Unsat | None:
        """That the goals have no model, if these layers of tasks show it. It spends the solver."""
        assumed = [literal for goal in goals for literal in self.cube(goal)]
        for layer in near:
            for name in layer:
                self._variable(name)
                self._define(self.rulebook.task_by_name[name])
            if not self.allows(assumed):
                return Unsat(goals)
        return None

    def _variable(self, name: str) -> int:
        if name not in self.atoms:
            self.atoms[name] = self.fresh()
            if task := self.rulebook.task_by_name.get(name):
                self.tasks.add(name)
                self._waiting.append(task)
            elif (group := self.rulebook.group_of.get(name)) and group.name not in self._groups:
                self._groups.add(group.name)
                self._waiting.append(group_constraint(group))
        return self.atoms[name]

    def _pick(self, task: str, rule_id: int) -> int:
        if (task, rule_id) not in self.atoms:
            self.atoms[task, rule_id] = self.fresh()
        return self.atoms[task, rule_id]

    def _define(self, task: Task) -> None:
        """Bodies get no variable of their own: with one, proofs across tasks take far longer."""
        add, known, new = self.add, self.atoms.get, self._variable
        value, picks = self.atoms[task.name], [self._pick(task.name, r.id) for r in task.rules]
        add(picks)
        bodies = {}
        for pick, rule in zip(picks, task.rules, strict=True):
            if rule.never:
                add([-pick, -value])
            else:
                bodies[pick] = [known(name) or new(name) for name in rule.positive]
                bodies[pick] += [-(known(name) or new(name)) for name in rule.negative]
        shared = set.intersection(*map(set, bodies.values())) if bodies else set()
        for literal in sorted(shared):
            add([-value, literal])
        for pick, body in bodies.items():
            for literal in filterfalse(shared.__contains__, body):
                add([-pick, -value, literal])
            add([-pick, value, *map(neg, body)])
            self.size += len(body)
        if task.name in self.rulebook.guarded:
            unit = self.rulebook.unit_of[task.name]
            for name in self.rulebook.in_order(task.concepts):  # Also where a veto changes nothing.
                new(name)
            if task is unit[0]:
                self.require(guard_constraint(unit))
            else:
                self._variable(unit[0].name)

    def has_room(self, room: int) -> bool:
        return self.size < 2 * self._first_size + room


class SatEngine(Engine):
    """The default engine."""

    _homes: dict[str | None, SlicedSolver]
    _latest: SlicedSolver | None
    _clauses: int

    def __init__(self, rulebook: Rulebook, assumptions: Sequence[Formula] = ()) -> None:
        super().__init__(rulebook, assumptions)
        self._forget()

    def first(self, family: Family, deadline: Deadline) -> Search:
        return first_in_batches(self, family, deadline)

    def _solve(self, goals: Sequence[Formula], deadline: Deadline) -> Answer:
        answer = look_ahead(self, goals)
        if answer is None and (near := layers(self.rulebook, goals)):
            answer = SlicedSolver(self.rulebook, (), deadline).refutation(goals, near)
        return self._search(goals, deadline) if answer is None else answer

    def _search(self, goals: Sequence[Formula], deadline: Deadline) -> Answer:
        task = self._first_task(goals)
        solver = self._homes.get(task)
        if solver is None or not solver.has_room(_ROOM_FOR_QUESTIONS):
            solver = self._newcomers(deadline)
        size, known = solver.size, len(solver.tasks)
        try:
            model = solver.solve(goals, deadline)
        except BaseException:
            self._forget()  # A solver that was interrupted may hold half a definition.
            raise
        self._homes[task] = solver
        if len(solver.tasks) > known:
            self._homes |= dict.fromkeys(solver.tasks, solver)
        self._clauses += solver.size - size
        if isinstance(model, Unsat):
            return model
        return self._decision(self.scope(goals), model.true_among(solver.atoms))

    def _newcomers(self, deadline: Deadline) -> SlicedSolver:
        """The solver for a question that has no other."""
        if self._latest is None or not self._latest.has_room(_ROOM_FOR_TASKS):
            if self._clauses > _MOST_CLAUSES:
                self._forget()
            self._latest = SlicedSolver(self.rulebook, self.assumptions, deadline)
            self._clauses += self._latest.size
        return self._latest

    def _forget(self) -> None:
        self._homes, self._latest, self._clauses = {}, None, 0

    def _first_task(self, goals: Sequence[Formula]) -> str | None:
        """A task near the top of the goals. Any answer is right; a good one saves encoding."""
        tasks, near = self.rulebook.task_by_name, list(goals[:8])
        for part in near:
            if part.args:
                if len(near) < 64:
                    near += part.args[:8]
            elif (name := part.label[0] if type(part.label) is tuple else part.label) in tasks:
                return str(name)
        return None
