"""From an engine's model to a witness: replayed, given its cause, and cut to what matters."""

from typing import NamedTuple

from cmr_verify.checking.essentials import essential_part
from cmr_verify.checking.results import Cause, Witness
from cmr_verify.deadline import Deadline
from cmr_verify.engines.base import Engine, Unsat
from cmr_verify.errors import InternalError
from cmr_verify.logic.evaluate import conforms, evaluate
from cmr_verify.logic.formula import Formula, atom, conjunction, disjunction, fires, literal
from cmr_verify.logic.scope import Scope
from cmr_verify.rulebook.guards import allowed
from cmr_verify.rulebook.model import Decision, Rulebook, Task

_NOT_IRREDUCIBLE = "time ran out while shrinking the counterexample: fewer concepts may matter"
_NEAR_TIE = (
    "two choices score the same within rounding error here, so a device may pick another rule"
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
    return Witness.of(decision, rulebook)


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
    if any(missed_rule(task, decision) for task in _decided(scope, rulebook)):
        answer = engine.solve([~instance, picks_well(scope, rulebook)], deadline)
        if isinstance(answer, Decision):
            decision, witness = answer, replay(engine, ~instance, answer)
        else:
            cause = "selector" if isinstance(answer, Unsat) else None
    if engine.selector_is_real:
        return Violation(witness, cause, near_tie(engine, decision))
    essential, irreducible = essential_part(engine, instance, decision, scope, deadline)
    witness = Witness.of(decision, rulebook, essential)
    return Violation(witness, cause, () if irreducible else (_NOT_IRREDUCIBLE,))


def near_tie(engine: Engine, decision: Decision) -> tuple[str, ...]:
    """A warning, if the real selector has more than one choice on this input."""
    tied = any(len(engine.choices(task, decision) or ()) > 1 for task in decision.selected)
    return (_NEAR_TIE,) * tied


def missed_rule(task: Task, decision: Decision) -> int | None:
    """The id of an allowed rule that fires although the task is false. Not for class sets."""
    if decision.tasks[task.name]:
        return None
    firing = (rule for _, rule in allowed((task,), decision.true) if rule.fires(decision.true))
    return next((rule.id for rule in firing), None)


def picks_well(scope: Scope, rulebook: Rulebook) -> Formula:
    """Each task whose value or selection matters is true if a rule fires and no veto is true."""

    def well(task: Task) -> Formula:
        vetoes = (
            conjunction(
                literal(name, name in veto.positive) for name in veto.positive + veto.negative
            )
            for veto in task.vetoes
        )
        firing = disjunction(fires(task.name, rule_id) for rule_id in task.rule_by_id)
        return firing.implies(disjunction((atom(task.name), *vetoes)))

    return conjunction(map(well, _decided(scope, rulebook)))


def _decided(scope: Scope, rulebook: Rulebook) -> list[Task]:
    """In a class set no selector can pass over the rules that fire, so those are left out."""
    names = scope.outputs.union(task for task, _ in scope.selections)
    return [
        rulebook.task_by_name[y] for y in rulebook.in_order(names) if y not in rulebook.class_of
    ]
