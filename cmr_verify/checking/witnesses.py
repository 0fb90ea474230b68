"""From an engine's model to a witness: replayed, given its cause, and cut to what matters."""

from typing import NamedTuple

from cmr_verify.checking.essentials import essential_part
from cmr_verify.checking.results import Cause, Witness
from cmr_verify.deadline import Deadline
from cmr_verify.engines.base import Engine, Unsat
from cmr_verify.errors import InternalError
from cmr_verify.logic.evaluate import conforms, evaluate
from cmr_verify.logic.formula import Formula, atom, conjunction, disjunction, fires
from cmr_verify.logic.scope import Scope
from cmr_verify.rulebook.model import Decision, Rulebook, Task

_NOT_IRREDUCIBLE = "time ran out while shrinking the counterexample: fewer concepts may matter"
_NEAR_TIE = (
    "the selector's logits are within rounding error here, so a device may pick another rule"
)


class Violation(NamedTuple):
    witness: Witness
    cause: Cause
    warnings: tuple[str, ...]


def replay(engine: Engine, goal: Formula, decision: Decision) -> Witness:
    """A decision as a witness, once the plain evaluator confirms that it is a model of the goal."""
    rulebook = engine.rulebook
    known: dict[Formula, bool] = {}
    if not conforms(rulebook, decision) or not all(
        evaluate(formula, rulebook, decision, known) for formula in (goal, *engine.assumptions)
    ):
        raise InternalError(f"a witness of {goal!r} does not replay on the rulebook")
    for task, rule_id in decision.selected.items():
        if (choices := engine.choices(task, decision)) is not None and rule_id not in choices:
            raise InternalError(f"a witness of {goal!r} does not replay on the selector")
    return Witness(tuple(rulebook.in_order(decision.concepts)), decision.selected, decision.tasks)


def violation(
    engine: Engine, instance: Formula, decision: Decision, deadline: Deadline
) -> Violation:
    """The counterexample to show for an instance that is false in this decision.

    One that a good selector would give too is preferred. If there is none, the cause is the
    selector: it may pick a rule that does not fire when another does.
    """
    rulebook, scope = engine.rulebook, engine.scope([instance])
    witness = replay(engine, ~instance, decision)
    cause: Cause = "rules"
    if any(missed_rule(rulebook.task_by_name[name], decision) for name in _decided(scope)):
        answer = engine.solve([~instance, picks_well(scope, rulebook)], deadline)
        if isinstance(answer, Decision):
            decision, witness = answer, replay(engine, ~instance, answer)
        else:
            cause = "selector" if isinstance(answer, Unsat) else None
    if engine.selector_is_real:
        return Violation(witness, cause, near_tie(engine, decision))
    essential, irreducible = essential_part(engine, instance, decision, scope, deadline)
    witness = Witness(witness.concepts, witness.selected, witness.tasks, essential)
    return Violation(witness, cause, () if irreducible else (_NOT_IRREDUCIBLE,))


def near_tie(engine: Engine, decision: Decision) -> tuple[str, ...]:
    """A warning, if the real selector has more than one choice on this input."""
    tied = any(len(engine.choices(task, decision) or ()) > 1 for task in decision.selected)
    return (_NEAR_TIE,) * tied


def missed_rule(task: Task, decision: Decision) -> int | None:
    """The id of a rule that fires although the task is false."""
    if decision.tasks[task.name]:
        return None
    return next((rule.id for rule in task.rules if rule.fires(decision.concepts)), None)


def picks_well(scope: Scope, rulebook: Rulebook) -> Formula:
    """Each task whose value or selection is mentioned is true if any of its rules fires."""
    return conjunction(
        disjunction(fires(name, rule_id) for rule_id in rulebook.task(name).rule_by_id).implies(
            atom(name)
        )
        for name in rulebook.in_order(_decided(scope))
    )


def _decided(scope: Scope) -> set[str]:
    return scope.outputs.union(task for task, _ in scope.selections)
