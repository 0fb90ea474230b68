"""Questions that a look at one task's rules settles, with no encoding.

Most properties say "this task needs these concepts". Their goals ask for a task to be true, and
otherwise speak only of concepts. A true task means that one of its rules fires. So if every rule
contradicts those goals there is no model, whatever else is asked. And the least input that fires a
remaining rule and meets those goals often is a model, which is then confirmed. A task with
guards is left to the solver.
"""

from collections.abc import Sequence
from itertools import islice
from typing import NamedTuple

from cmr_verify.engines.base import Engine, Unsat
from cmr_verify.logic.cnf import conjuncts
from cmr_verify.logic.evaluate import evaluate
from cmr_verify.logic.formula import Formula
from cmr_verify.rulebook.model import Decision, Rule, Task


class _Clause(NamedTuple):
    """One of the names in `true` is true, or one of those in `false` is false."""

    true: list[str]
    false: list[str]

    def is_broken(self, true: set[str]) -> bool:
        return true.isdisjoint(self.true) and true.issuperset(self.false)


def look_ahead(engine: Engine, goals: Sequence[Formula]) -> Decision | Unsat | None:
    """The answer, or None where a solver must find it."""
    tasks = engine.rulebook.task_by_name
    task, true, false, clauses, compound = None, set(), set(), [], False
    for goal in goals:
        for part, value in conjuncts(goal):
            if part.op != "name":
                if clause := _clause(part, value):
                    clauses.append(clause)
                else:
                    compound = True
            elif not value:
                false.add(part.label)
            elif task is None and part.label in tasks:
                task = tasks[part.label]
            else:
                true.add(part.label)
    if task is None or task.name in engine.rulebook.guarded:
        return None
    for rule in task.rules:
        positive, negative = rule.literal_sets
        if rule.never or not (true.isdisjoint(negative) and false.isdisjoint(positive)):
            continue
        if not any(negative.issuperset(c.true) and positive.issuperset(c.false) for c in clauses):
            true |= positive
            for clause in clauses:
                if clause.is_broken(true):
                    true.update(islice((name for name in clause.true if name not in negative), 1))
            sides = (true, false, *(side for clause in clauses for side in clause))
            named = not all(map(tasks.keys().isdisjoint, sides))
            if compound or named or engine.assumptions:
                return _try(engine, goals, task, rule, frozenset(true))
            broken = any(clause.is_broken(true) for clause in clauses)
            if broken or not (true.isdisjoint(false) and engine.rulebook.admits(true)):
                return None
            return Decision(frozenset(true), {task.name: rule.id}, {task.name: True})
    return Unsat(goals)


def _clause(part: Formula, value: bool) -> _Clause | None:
    """A part with that value as a disjunction of literals, if it is one."""
    if part.op != ("or" if value else "and"):
        return None
    plain = [arg.label for arg in part.args if arg.op == "name"]
    negated = [a.args[0].label for a in part.args if a.op == "not" and a.args[0].op == "name"]
    if len(plain) + len(negated) < len(part.args):
        return None
    return _Clause(plain, negated) if value else _Clause(negated, plain)


def _try(
    engine: Engine, goals: Sequence[Formula], task: Task, rule: Rule, concepts: frozenset[str]
) -> Decision | None:
    rulebook, scope = engine.rulebook, engine.scope(goals)
    if len(scope.tasks) > 1 or not rulebook.admits(concepts) or not rule.fires(concepts):
        return None
    decision = Decision(concepts - {task.name}, {task.name: rule.id}, {task.name: True})
    known: dict[Formula, bool] = {}
    formulas = (*goals, *engine.assumptions)
    return decision if all(evaluate(f, rulebook, decision, known) for f in formulas) else None
