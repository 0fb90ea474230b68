"""From an engine's model to a witness: replayed, given its cause, and cut to what matters."""

from typing import Literal, NamedTuple

from cmr_verify.checking.cores import shrink
from cmr_verify.checking.results import Witness
from cmr_verify.deadline import Deadline
from cmr_verify.engines.base import Engine, Unsat
from cmr_verify.errors import InternalError
from cmr_verify.logic.evaluate import conforms, evaluate
from cmr_verify.logic.formula import Formula, atom, disjunction, fires, literal, selected
from cmr_verify.logic.scope import Scope
from cmr_verify.logic.tables import Inputs
from cmr_verify.rulebook.model import Decision, Task


class Violation(NamedTuple):
    witness: Witness
    cause: Literal["selector", "rules"] | None
    irreducible: bool  # Whether there was time to make the essential part so.


def replay(engine: Engine, goal: Formula, decision: Decision) -> Witness:
    """A decision as a witness, once the plain evaluator confirms that it is a model of the goal."""
    rulebook = engine.rulebook
    known: dict[Formula, bool] = {}
    if not conforms(rulebook, decision) or not all(
        evaluate(formula, rulebook, decision, known) for formula in (goal, *engine.assumptions)
    ):
        raise InternalError(f"a witness of {goal!r} does not replay on the rulebook")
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
    cause: Literal["selector", "rules"] | None = "rules"
    outputs = [rulebook.task_by_name[name] for name in rulebook.in_order(scope.outputs)]
    if any(missed_rule(task, decision) for task in outputs):
        answer = engine.solve([~instance, *map(_picks_well, outputs)], deadline)
        if isinstance(answer, Decision):
            decision, witness = answer, replay(engine, ~instance, answer)
        else:
            cause = "selector" if isinstance(answer, Unsat) else None
    essential, irreducible = _essential(engine, instance, decision, scope, deadline)
    witness = Witness(witness.concepts, witness.selected, witness.tasks, essential)
    return Violation(witness, cause, irreducible)


def missed_rule(task: Task, decision: Decision) -> int | None:
    """The id of a rule that fires although the task is false."""
    if decision.tasks[task.name]:
        return None
    return next((rule.id for rule in task.rules if rule.fires(decision.concepts)), None)


def _picks_well(task: Task) -> Formula:
    return disjunction(fires(task.name, rule.id) for rule in task.rules).implies(atom(task.name))


def _essential(
    engine: Engine, instance: Formula, decision: Decision, scope: Scope, deadline: Deadline
) -> tuple[dict[str, bool], bool]:
    concepts = engine.rulebook.in_order(scope.concepts)
    facts = {concept: literal(concept, concept in decision.concepts) for concept in concepts}
    fixed = [instance, *(selected(*pick) for pick in decision.selected.items())]
    needed = {facts[concept] for concept in _pivotal(engine, instance, decision, concepts)}
    fixed += [fact for fact in facts.values() if fact in needed]
    irreducible = True
    if not isinstance(engine.solve(fixed, deadline), Unsat):
        # One true concept of a group reads better than the other nine false, so those go first.
        others = sorted((f for f in facts.values() if f not in needed), key=lambda f: f.op == "not")
        more, irreducible = shrink(engine.solve, fixed, others, deadline)
        needed.update(more)
    return {c: c in decision.concepts for c in concepts if facts[c] in needed}, irreducible


def _pivotal(
    engine: Engine, instance: Formula, decision: Decision, concepts: list[str]
) -> list[str]:
    """The concepts whose change alone ends the violation. No essential part can do without them.

    All the changes are tried at once: input `i` is the witness with concept `i` flipped.
    """
    rulebook, ones = engine.rulebook, (1 << len(concepts)) - 1
    tables = {c: (ones if c in decision.concepts else 0) ^ 1 << i for i, c in enumerate(concepts)}
    inputs = Inputs(rulebook, tables, len(concepts))

    def chosen(part: Formula) -> int:
        if part.op == "selected":
            return ones if decision.selected[part.label[0]] == part.label[1] else 0
        task = rulebook.task_by_name[part.label]
        return inputs.fires(task.rule_by_id[decision.selected[task.name]])

    mended = inputs.valid()
    for formula in (instance, *engine.assumptions):
        mended &= inputs.evaluate(formula, chosen)
    return [concept for i, concept in enumerate(concepts) if mended >> i & 1]
