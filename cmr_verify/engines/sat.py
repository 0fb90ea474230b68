"""The SAT engine: one incremental solver, which learns of a task when a question mentions it."""

from collections.abc import Sequence

from cmr_verify.deadline import Deadline
from cmr_verify.encoding.theory import group_constraint, rule_body, task_definition
from cmr_verify.engines.base import Answer, Engine, Search, Unsat
from cmr_verify.engines.batching import first_in_batches
from cmr_verify.engines.solver import Solver
from cmr_verify.logic.family import Family
from cmr_verify.logic.formula import Formula
from cmr_verify.rulebook.model import Group, Rulebook, Task

# A refutation costs the same in a solver of any size, but a model assigns every variable. So a
# solver that has outgrown its first question is replaced: soon where models are being found, and
# otherwise only to bound its memory. Sizes are in clauses.
_SLACK_WITH_MODELS = 4_000
_MODELS = 8
_SLACK = 60_000


class _SlicedSolver(Solver):
    """A solver that adds the part of the theory that belongs to each atom it meets."""

    def __init__(self, rulebook: Rulebook) -> None:
        super().__init__()
        self.rulebook = rulebook
        self.atoms: dict[object, int] = {}  # By label.
        self.first_size = 0
        self.models = 0
        self._met: set[tuple[type, str]] = set()
        self._waiting: list[Task | Group] = []

    def atom(self, formula: Formula) -> int:
        tasks, label = self.rulebook.task_by_name, formula.label
        name = label if formula.op == "name" else label[0]
        owner = tasks.get(name) or self.rulebook.group_of.get(name)
        if owner and (key := (type(owner), owner.name)) not in self._met:
            self._met.add(key)
            self._waiting.append(owner)
        if formula.op == "fires":
            return self.literal(rule_body(tasks[name].rule_by_id[label[1]]))
        variable = self.atoms[label] = super().atom(formula)
        return variable

    def prepare(self) -> None:
        while self._waiting:
            part = self._waiting.pop()
            self.require(
                task_definition(part) if isinstance(part, Task) else group_constraint(part)
            )
        self.first_size = self.first_size or self.size

    @property
    def outgrown(self) -> bool:
        slack = _SLACK_WITH_MODELS if self.models >= _MODELS else _SLACK
        return self.size > 2 * self.first_size + slack


class SatEngine(Engine):
    """The default engine."""

    _solver: _SlicedSolver | None = None

    def first(self, family: Family, deadline: Deadline) -> Search:
        return first_in_batches(self, family, deadline)

    def _solve(self, goals: Sequence[Formula], deadline: Deadline) -> Answer:
        # Put back only on success: a solver that was interrupted may hold half a definition.
        solver, self._solver = self._solver, None
        if solver is None or solver.outgrown:
            solver = _SlicedSolver(self.rulebook)
            solver.deadline = deadline
            for assumption in self.assumptions:
                solver.require(assumption)
        model = solver.solve(goals, deadline)
        self._solver = solver
        if isinstance(model, Unsat):
            return model
        solver.models += 1
        atoms = solver.atoms
        return self._decision(
            self.scope(goals), lambda name: model(atoms[name]), lambda *rule: model(atoms[rule])
        )
