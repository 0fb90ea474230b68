"""The theory, or a query about it, for other solvers."""

import json
from collections.abc import Sequence
from typing import NamedTuple

from cmr_verify.checking.questions import Question, questions, theory_for
from cmr_verify.deadline import NEVER
from cmr_verify.encoding.guards import guard_constraint
from cmr_verify.encoding.plain import PlainCnf
from cmr_verify.encoding.theory import group_constraint, groups_of, whole_task
from cmr_verify.engines import make_engine
from cmr_verify.errors import InputError, did_you_mean, some_of
from cmr_verify.evidence.certificate import encoding
from cmr_verify.language.properties import PropertyFile
from cmr_verify.logic.arithmetic import lemma_formula
from cmr_verify.logic.formula import Formula, atom, conjunction, disjunction
from cmr_verify.logic.scope import Scope
from cmr_verify.logic.smtlib import Script
from cmr_verify.rulebook.model import Rulebook


class Query(NamedTuple):
    """Formulas that must be true with the theory, and what the answer then means."""

    rulebook: Rulebook
    formulas: Sequence[Formula]
    names: Sequence[str]  # Concepts and tasks to include beyond those that are mentioned.
    meaning: str


def theory_query(rulebook: Rulebook) -> Query:
    """The whole theory."""
    aside = ", with its derived numbers unrelated to their columns" * bool(rulebook.definitions)
    return Query(rulebook, (), list(rulebook.position), f"the theory of the rulebook{aside}")


def file_query(
    rulebook: Rulebook, file: PropertyFile, only: str | None, instance: int | None
) -> Query:
    """A file's properties together, or one statement, or one of its instances (from 1)."""
    chosen = [s for s in file.checks if (s.name == only if only else s.kind == "property")]
    if not chosen:
        names = [statement.name for statement in file.checks]
        hint = did_you_mean(only or "", names) or f"pass --only with one of {some_of(names)}"
        raise InputError(
            f"no statement is named {only!r}" if only else "there are only covers", hint
        )
    rulebook = theory_for([*file.assumptions, *chosen], rulebook)
    asked = [q for statement in chosen for q in questions(statement, file.assumptions, rulebook)]
    claims = [(question, claim) for question in asked for claim in question.claims]
    if instance is not None:
        if not only or not 1 <= instance <= len(claims):
            raise InputError(
                f"there is no instance {instance}", "give --only NAME, and count from 1"
            )
        claims = [claims[instance - 1]]
    covering = chosen[0].kind == "cover"
    if covering and claims[1:]:
        raise InputError(f"this cover has {len(claims)} instances", "pick one with --instance N")
    first = claims[0][0]
    if not all(_same_setting(question, first) for question, _ in claims):
        raise InputError("these do not fit in one query", "pick one with --only and --instance")
    goal = claims[0][1] if covering else disjunction(~claim for _, claim in claims)
    what = json.dumps([statement.name for statement in chosen]) + f", instance {instance}" * bool(
        instance
    )
    meaning = f"{'satisfiable' if covering else 'unsatisfiable'} exactly when these hold: {what}"
    formulas = [*first.assumptions, goal]
    if first.rulebook.definitions:  # With the lemmas that settle it, the answer is the real one.
        engine = make_engine("sat", first.rulebook)
        engine.model(formulas, NEVER)
        formulas += map(lemma_formula, engine.lemmas)
    return Query(first.rulebook, formulas, (), meaning)


def _same_setting(one: Question, other: Question) -> bool:
    return one.rulebook is other.rulebook and one.assumptions == other.assumptions


def plain_cnf(query: Query) -> PlainCnf:
    """A query as clauses."""
    cnf = encoding(query.rulebook)
    for name in query.names:
        cnf.declare(name)
    cnf.require_all(query.formulas)
    return cnf


def to_dimacs(query: Query) -> str:
    """DIMACS CNF. Comments of the form `c var 7 ["selected", "apple", 2]` name the variables."""
    return plain_cnf(query).dimacs(["cmr-export 1", query.meaning])


def to_smtlib(query: Query) -> str:
    """Standard SMT-LIB. Comments of the form `; var v7 ["red"]` name the constants."""
    rulebook, named = query.rulebook, [atom(name) for name in query.names]
    symbols: dict[Formula, str] = {}
    script = Script(lambda part: symbols.setdefault(part, f"v{len(symbols) + 1}"))
    for each in named:
        script.term(each)
    scope = Scope([*named, *query.formulas], rulebook)
    for group in groups_of(scope.concepts, rulebook):
        script.require(group_constraint(group))
    for task in rulebook.in_order(scope.tasks):
        script.require(conjunction(whole_task(rulebook.task(task))))
    for unit in rulebook.units_of(scope.tasks):
        if unit[0].name in rulebook.guarded:
            script.require(guard_constraint(unit))
    for formula in query.formulas:
        script.require(formula)
    names = [
        f"; var {symbol} {json.dumps([a.label] if a.op == 'name' else [a.op, *a.label])}"
        for a, symbol in symbols.items()
    ]
    head = ["; cmr-export 1", f"; {query.meaning}", *names, "(set-logic QF_LIA)"]
    return "\n".join([*head, *script.lines, "(check-sat)\n"])
