"""A theory as an expression of sympy, z3 or pyeda, or as python-sat's clauses.

A concept's or task's variable has its name, and a selector's is called `selected(apple, 2)`.
"""

from collections.abc import Callable, Mapping
from importlib import import_module
from itertools import combinations
from typing import Any

from cmr_verify.encoding.guards import guard_constraint
from cmr_verify.encoding.theory import group_constraint, task_definition
from cmr_verify.errors import InputError
from cmr_verify.evidence.exporting import plain_cnf, theory_query
from cmr_verify.logic.formula import ATOMS, COUNTS, Formula, atom, conjunction, fold, selected
from cmr_verify.rulebook.model import Rulebook


def variables(rulebook: Rulebook) -> dict[str, Formula]:
    """The theory's atoms, by the names that they have in other libraries."""
    picks = [selected(task.name, rule.id) for task in rulebook.tasks for rule in task.rules]
    named = {str(pick): pick for pick in picks}
    if clash := named.keys() & rulebook.position.keys():
        raise InputError(f"{min(clash)} would name both a selector and a concept or task")
    return {name: atom(name) for name in rulebook.position} | named


def to_sympy(rulebook: Rulebook) -> Any:
    sympy = _library("sympy")
    operators = {"and": sympy.And, "or": sympy.Or, "not": sympy.Not, "iff": sympy.Equivalent}
    return _convert(rulebook, sympy.Symbol, operators)


def to_z3(rulebook: Rulebook) -> Any:
    z3 = _library("z3")
    operators = {"and": z3.And, "or": z3.Or, "not": z3.Not, "iff": lambda a, b: a == b}
    return _convert(rulebook, z3.Bool, operators)


def to_pyeda(rulebook: Rulebook) -> Any:
    pyeda = _library("pyeda.boolalg.expr")
    operators = {"and": pyeda.And, "or": pyeda.Or, "not": pyeda.Not, "iff": pyeda.Equal}
    return _convert(rulebook, pyeda.exprvar, operators)


def to_cnf(rulebook: Rulebook) -> tuple[Any, dict[str, int]]:
    plain = plain_cnf(theory_query(rulebook))
    numbers = {
        name: plain.atoms[(part.label,) if part.op == "name" else (part.op, *part.label)]
        for name, part in variables(rulebook).items()
    }
    cnf = _library("pysat.formula").CNF(from_clauses=plain.clauses)
    cnf.nv = plain.variables
    return cnf, numbers


def _convert(
    rulebook: Rulebook, variable: Callable[[str], Any], operators: Mapping[str, Callable[..., Any]]
) -> Any:
    names = {part: name for name, part in variables(rulebook).items()}
    every, some, negate = operators["and"], operators["or"], operators["not"]

    def visit(part: Formula, args: list[Any]) -> Any:
        if part.op in ATOMS:
            return variable(names[part])
        if part.op in COUNTS:  # The theory's only bound is 1.
            pairs = [some(negate(one), negate(other)) for one, other in combinations(args, 2)]
            return every(*pairs, *([some(*args)] if part.op == "exactly" else []))
        if part.op == "implies":
            return some(negate(args[0]), args[1])
        return operators[{"true": "and", "false": "or"}.get(part.op, part.op)](*args)

    theory = (*map(group_constraint, rulebook.groups), *map(task_definition, rulebook.tasks))
    guards = (guard_constraint(u) for u in rulebook.units if u[0].name in rulebook.guarded)
    return fold(conjunction((*theory, *guards)), visit)


def _library(module: str) -> Any:
    try:
        return import_module(module)
    except ImportError:
        extra = module.partition(".")[0]
        raise InputError(
            f"{extra} is not installed", f'in a clone: pip install ".[{extra}]"'
        ) from None
