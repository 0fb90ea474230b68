"""What a user would write without cmr-verify: the whole theory in one solver.

Like `check`, a script stops at the first failing instance of a statement and fetches its model.
Unlike it, a script neither replays nor shrinks the model, and does not look for vacuity.
"""

from collections.abc import Callable
from itertools import combinations
from typing import Any

from cmr_verify import Rulebook
from workloads import Instance

Holds = Callable[[Instance | None], bool]


def z3_script(rulebook: Rulebook) -> Holds:
    """push, check and pop for each instance."""
    import z3

    var = {name: z3.Bool(name) for name in rulebook.position}
    negated = {name: z3.Not(var[name]) for name in var}
    solver = z3.Solver()
    for group in rulebook.groups:
        solver.add(z3.PbEq([(var[concept], 1) for concept in group.concepts], 1))
    for task in rulebook.tasks:
        picks = [z3.Bool(f"{task.name}#{rule.id}") for rule in task.rules]
        solver.add(z3.PbEq([(pick, 1) for pick in picks], 1))
        cases = [
            z3.And(pick, *map(var.get, rule.positive), *map(negated.get, rule.negative))
            for pick, rule in zip(picks, task.rules, strict=True)
        ]
        solver.add(var[task.name] == z3.Or(cases))

    def holds(instance: Instance | None) -> bool:
        if instance is None:
            claim = z3.AtMost(*(var[task.name] for task in rulebook.tasks), 1)
        else:
            premise = (
                var[instance[0]] if len(instance) == 2 else z3.And(*map(var.get, instance[:-1]))
            )
            claim = z3.Implies(premise, negated[instance[-1]])
        solver.push()
        solver.add(z3.Not(claim))
        status = solver.check()
        if status == z3.sat:
            solver.model()
        solver.pop()
        return bool(status == z3.unsat)

    return holds


def pysat_script(rulebook: Rulebook) -> Holds:
    """One call under assumptions for each instance, with the solver that the sat engine uses."""
    from pysat.card import CardEnc
    from pysat.formula import IDPool
    from pysat.solvers import Minisat22

    pool, solver = IDPool(), Minisat22()
    var = {name: pool.id(name) for name in rulebook.position}

    def exactly_one(literals: list[int]) -> None:
        solver.add_clause(literals)
        for one, other in combinations(literals, 2):
            solver.add_clause([-one, -other])

    for group in rulebook.groups:
        exactly_one([var[concept] for concept in group.concepts])
    for task in rulebook.tasks:
        picks = [pool.id((task.name, rule.id)) for rule in task.rules]
        exactly_one(picks)
        for pick, rule in zip(picks, task.rules, strict=True):
            body = [var[c] for c in rule.positive] + [-var[c] for c in rule.negative]
            for literal in body:
                solver.add_clause([-pick, -var[task.name], literal])
            solver.add_clause([-pick, var[task.name], *(-literal for literal in body)])

    def holds(instance: Instance | None) -> bool:
        if instance is None:
            outputs = [var[task.name] for task in rulebook.tasks]
            solver.append_formula(CardEnc.atleast(outputs, 2, vpool=pool).clauses)
        if solver.solve([var[name] for name in instance or ()]):
            solver.get_model()
            return False
        return True

    return holds


def sympy_script(rulebook: Rulebook) -> Holds:
    """`satisfiable`, given only the groups and the tasks that an instance mentions."""
    from sympy import And, Equivalent, Or, Symbol, satisfiable

    var = {name: Symbol(name) for name in rulebook.position}

    def exactly_one(items: list[Any]) -> Any:
        return And(Or(*items), *(~one | ~other for one, other in combinations(items, 2)))

    def holds(instance: Instance | None) -> bool:
        assert instance is not None
        theory = [exactly_one([var[c] for c in group.concepts]) for group in rulebook.groups]
        for task in filter(None, map(rulebook.task_by_name.get, instance)):
            picks = [Symbol(f"{task.name}#{rule.id}") for rule in task.rules]
            theory.append(exactly_one(picks))
            for pick, rule in zip(picks, task.rules, strict=True):
                body = And(*map(var.get, rule.positive), *(~var[c] for c in rule.negative))
                theory.append(~pick | Equivalent(var[task.name], body))
        return satisfiable(And(*theory, *map(var.get, instance))) is False

    return holds


SCRIPTS = {"z3-script": z3_script, "pysat-script": pysat_script, "sympy": sympy_script}
