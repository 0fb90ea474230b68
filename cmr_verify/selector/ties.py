"""Witnesses that no rounding can undo.

Where logits are within rounding error, the engines take either rule to be selectable. That is safe
for a proof that something never happens, and no ground for saying that it does.
"""

from dataclasses import replace

from cmr_verify.deadline import Deadline
from cmr_verify.engines.base import Engine, Unknown, Unsat
from cmr_verify.logic.formula import Formula, conjunction, literal
from cmr_verify.rulebook.model import Decision
from cmr_verify.selector.bound import BoundEngine
from cmr_verify.selector.refinement import Refinement

MOST_TRIES = 64


def firm_model(
    engine: Engine, goal: Formula, decision: Decision, deadline: Deadline
) -> Decision | Unknown | None:
    """A model of the goal on whose input every possible selection gives a model too.

    The search starts from a model that is known, and gives None if it finds only near ties.
    """
    if engine.rulebook.definitions and decision.values:
        from cmr_verify.engines.arithmetic import ArithmeticEngine

        assert isinstance(engine, ArithmeticEngine)
        firm = firm_model(engine.inner, goal, replace(decision, values={}), deadline)
        return engine.with_values([goal], firm, deadline) if isinstance(firm, Decision) else firm
    if not isinstance(engine, BoundEngine):
        from cmr_verify.trees.engine import TreeEngine

        assert isinstance(engine, TreeEngine)
        return engine.firm_model(goal, decision, deadline)
    rulebook = engine.rulebook
    concepts = rulebook.in_order(engine.scope([goal]).concepts)
    spoiled = ~conjunction([goal, *engine.assumptions])
    unassuming = Refinement(rulebook, (), engine.network, engine.views)
    goals = [goal]
    for _ in range(MOST_TRIES):
        if all(len(engine.choices(task, decision)) == 1 for task in decision.selected):
            return decision
        here = conjunction(literal(concept, concept in decision.concepts) for concept in concepts)
        other = unassuming.solve([here, spoiled], deadline)
        if not isinstance(other, Decision):
            return decision if isinstance(other, Unsat) else other
        goals.append(~here)
        answer = engine.solve(goals, deadline)
        if not isinstance(answer, Decision):
            return None if isinstance(answer, Unsat) else answer
        decision = answer
    return None
