"""The verdict on one statement."""

from itertools import chain
from typing import Any

from cmr_verify.checking.results import Result, Verdict
from cmr_verify.checking.witnesses import replay, violation
from cmr_verify.deadline import Deadline
from cmr_verify.engines.base import Answer, Engine, Found, Unknown, Unsat
from cmr_verify.language.properties import Statement
from cmr_verify.logic.family import Family
from cmr_verify.logic.formula import ATOMS, TRUE, Formula, conjunction, parts
from cmr_verify.rulebook.model import Decision

_VACUOUS = "vacuous: the premise is impossible, so this says nothing about the model"
_ONLY_AT_A_TIE = (
    "only where two choices score the same within rounding error, so a device may never"
)
_VACUOUS_BUT_FOR_TIES = f"vacuous: the premise was found possible {_ONLY_AT_A_TIE} meet it"
_TIED = Unknown(f"it was found possible {_ONLY_AT_A_TIE} do it")
_ABOUT_NOTHING = "vacuous: once expanded, this mentions no concept and no task"
_NOT_FIRST = "an earlier instance went unanswered, and may fail too"


def result_of(statement: Statement, verdict: Verdict, **findings: Any) -> Result:
    """A statement's result."""
    return Result(
        name=statement.name,
        kind=statement.kind,
        file=statement.source.name,
        line=statement.line,
        text=statement.text,
        description=statement.description,
        instances=len(statement.instances.values),
        verdict=verdict,
        shorthands=statement.shorthands,
        relation=next(iter(statement.instances.formulas)) if statement.relates_two_inputs else None,
        **findings,
    )


def judge(statement: Statement, engine: Engine | Unknown, deadline: Deadline) -> Result:
    """Check a property or a cover, with an engine whose assumptions are consistent."""
    if isinstance(engine, Unknown):
        return _unknown(statement, engine)
    return (_cover if statement.kind == "cover" else _property)(statement, engine, deadline)


def premise(instance: Formula) -> Formula:
    """What an instance supposes: `a & b` for `a -> b -> c`, and true if it is no implication."""
    supposed = []
    while instance.op == "implies":
        supposed.append(instance.args[0])
        instance = instance.args[1]
    return conjunction(supposed)


def is_about_nothing(family: Family) -> bool:
    """Whether a property's instances mention no concept and no task, which makes it vacuous."""
    return not any(part.op in ATOMS for part in parts(chain([family.template], *family.columns)))


def _property(statement: Statement, engine: Engine, deadline: Deadline) -> Result:
    family = statement.instances.formulas
    answer = engine.first(family.negated(), deadline)
    if isinstance(answer, Unknown):
        return _unknown(statement, answer)
    if isinstance(answer, Found):
        instance = family[answer.member]
        witness, cause, warnings = violation(engine, instance, answer.decision, deadline)
        return result_of(
            statement,
            "violated",
            bindings=statement.instances.bindings(answer.member),
            instance=instance,
            witness=witness,
            cause=cause,
            warnings=(_NOT_FIRST,) * (not answer.earliest) + warnings,
        )
    vacuous = (_ABOUT_NOTHING,) if is_about_nothing(family) else _vacuous(family, engine, deadline)
    if isinstance(vacuous, Unknown):  # A strict gate must not pass for want of time.
        return _unknown(statement, vacuous, "no counterexample exists, but it may be vacuous: ")
    return result_of(statement, "holds", vacuous=bool(vacuous), warnings=vacuous)


def _vacuous(family: Family, engine: Engine, deadline: Deadline) -> tuple[str, ...] | Unknown:
    """A warning, unless some instance's premise is possible."""
    asked = set()
    warning, unanswered = _VACUOUS, None
    for instance in family:
        supposed = premise(instance)
        # With the real selector, the assumptions themselves may be met only at a near tie.
        if supposed is TRUE and not (engine.selector_is_real and engine.assumptions):
            return ()
        if supposed in asked:
            continue
        asked.add(supposed)
        if engine.examples.meeting(supposed):
            return ()
        answer = _example(engine, supposed, deadline)
        if isinstance(answer, Decision):
            replay(engine, supposed, answer)
            if not engine.selector_is_real:
                engine.examples.keep(answer)
            return ()
        if answer is _TIED:
            warning = _VACUOUS_BUT_FOR_TIES
        elif isinstance(answer, Unknown):
            unanswered = answer
            if deadline.passed:
                break
    return unanswered or (warning,)


def _example(engine: Engine, goal: Formula, deadline: Deadline) -> Answer:
    """A model of the goal that shows it to be possible: one that rests on no near tie."""
    answer = engine.solve([goal], deadline)
    if not (engine.selector_is_real and isinstance(answer, Decision)):
        return answer
    from cmr_verify.selector.ties import firm_model

    return firm_model(engine, goal, answer, deadline) or _TIED


def _cover(statement: Statement, engine: Engine, deadline: Deadline) -> Result:
    first, unanswered = None, None
    for member, instance in enumerate(statement.instances.formulas):
        answer = _example(engine, instance, deadline)
        if isinstance(answer, Unsat):
            return result_of(
                statement,
                "violated",
                bindings=statement.instances.bindings(member),
                instance=instance,
                warnings=(_NOT_FIRST,) * (unanswered is not None),
            )
        if isinstance(answer, Decision):
            witness = replay(engine, instance, answer)
            first = first or witness
            continue
        unanswered = answer
        if deadline.passed:
            break
    if unanswered is not None:
        return _unknown(statement, unanswered)
    return result_of(statement, "holds", witness=first)


def _unknown(statement: Statement, answer: Unknown, preface: str = "") -> Result:
    return result_of(statement, "unknown", reason=preface + "; ".join(filter(None, answer)))
