"""The SMT engine: z3, with its own encoding of connectives and counts."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

import z3

from cmr_verify.deadline import Deadline
from cmr_verify.encoding.guards import guard_constraint
from cmr_verify.encoding.theory import group_constraint, groups_of, whole_task
from cmr_verify.engines.base import Answer, Engine, Unknown, Unsat
from cmr_verify.engines.worker import result_of
from cmr_verify.logic.formula import Formula
from cmr_verify.logic.scope import Scope
from cmr_verify.logic.smtlib import Script
from cmr_verify.rulebook.model import Rulebook

_SLACK = 32  # Tasks that a solver may hold beyond those that a question needs.


class _Session:
    """A z3 solver, and the thread that makes every call to it.

    Ctrl-C is then raised in the waiting thread, never inside z3's wrappers, which would swallow it.
    """

    def __init__(self) -> None:
        self.context = z3.Context()
        self.solver = z3.SolverFor("QF_FD", ctx=self.context)
        self.solver.set(ctrl_c=False)
        self.worker = ThreadPoolExecutor(1)
        self.tasks: set[str] = set()
        self.groups: set[str] = set()
        self.scripts = 0
        self._symbols: dict[Formula, str] = {}

    def script(self, formulas: Sequence[Formula], deadline: Deadline) -> str:
        self.scripts += 1
        script = Script(self._symbol, f"t{self.scripts}_", z3_counts=True, deadline=deadline)
        for formula in formulas:
            script.require(formula)
        return "\n".join(script.lines)

    def _symbol(self, atom: Formula) -> str:
        return self._symbols.setdefault(atom, f"v{len(self._symbols)}")

    def solve(self, lasting: str, goals: str, deadline: Deadline) -> set[Formula] | Unsat | Unknown:
        """The true atoms of a model of both scripts. The second is forgotten afterward."""
        job = self.worker.submit(self._solve, lasting, goals)
        return result_of(job, self.context.interrupt, deadline)

    def _solve(self, lasting: str, goals: str) -> set[Formula] | Unsat | Unknown:
        if lasting:
            self.solver.add(z3.parse_smt2_string(lasting, ctx=self.context))
        self.solver.push()
        self.solver.add(z3.parse_smt2_string(goals, ctx=self.context))
        status = self.solver.check()
        answer: set[Formula] | Unsat | Unknown
        if status == z3.sat:
            model = self.solver.model()
            true = {symbol.name() for symbol in model.decls() if z3.is_true(model[symbol])}
            answer = {atom for atom, symbol in self._symbols.items() if symbol in true}
        elif status == z3.unsat:
            answer = Unsat()
        else:
            return Unknown(f"z3 gave up: {self.solver.reason_unknown()}")
        self.solver.pop()
        return answer


class SmtEngine(Engine):
    """Asks z3 about each instance by itself."""

    _session: _Session | None = None

    def _solve(self, goals: Sequence[Formula], deadline: Deadline) -> Answer:
        scope = self.scope(goals)
        session, self._session = self._session, None  # Put back only on success.
        lasting: list[Formula] = []
        if session is None or len(session.tasks) > 2 * len(scope.tasks) + _SLACK:
            session = _Session()
            lasting += self.assumptions
        lasting += _missing_theory(session, scope, self.rulebook)
        scripts = session.script(lasting, deadline), session.script(goals, deadline)
        true = session.solve(*scripts, deadline)
        if isinstance(true, Unknown):
            return true
        self._session = session
        if isinstance(true, Unsat):
            return Unsat(goals)
        return self._decision(scope, {atom.label for atom in true if atom.op != "fires"})


def _missing_theory(session: _Session, scope: Scope, rulebook: Rulebook) -> list[Formula]:
    groups = [g for g in groups_of(scope.concepts, rulebook) if g.name not in session.groups]
    units = rulebook.units_of(scope.tasks - session.tasks)
    session.groups.update(group.name for group in groups)
    session.tasks |= scope.tasks
    return [
        *map(group_constraint, groups),
        *(part for unit in units for task in unit for part in whole_task(task)),
        *(guard_constraint(unit) for unit in units if unit[0].name in rulebook.guarded),
    ]
