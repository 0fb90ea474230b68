"""The part of a counterexample's input that matters."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import replace
from itertools import chain

from cmr_verify.deadline import Deadline
from cmr_verify.encoding.guards import same_decision
from cmr_verify.engines.base import Engine, Unsat
from cmr_verify.engines.cores import shrink
from cmr_verify.logic.formula import (
    Formula,
    literal,
    selected,
)
from cmr_verify.logic.scope import Scope
from cmr_verify.logic.tables import Inputs
from cmr_verify.rulebook.model import Decision, Rule, Rulebook


def essential_part(
    engine: Engine, instance: Formula, decision: Decision, scope: Scope, deadline: Deadline
) -> tuple[dict[str, bool], bool]:
    """Values that force the violation under the selected rules, and whether none is spare."""
    rulebook = engine.rulebook
    if not rulebook.guarded.isdisjoint(scope.tasks):
        return _under_guards(engine, instance, decision, scope, deadline)
    rules = {y: rulebook.task_by_name[y].rule_by_id[decision.selected[y]] for y in scope.outputs}
    values = _values(scope.direct, rules, decision, rulebook)
    undecided = _not_pivotal(engine, instance, decision, scope, rules)
    if not undecided:
        return values, True
    facts = {concept: literal(concept, value) for concept, value in values.items()}
    fixed = [instance, *(selected(*pick) for pick in decision.selected.items())]
    fixed += [fact for concept, fact in facts.items() if concept not in undecided]
    more: list[Formula] = []
    irreducible = True
    if not isinstance(engine.solve(fixed, deadline), Unsat):
        # One true concept of a group reads better than the other nine false, so those go first.
        order = sorted(rulebook.in_order(undecided), key=lambda concept: not values[concept])
        concept_of = {facts[concept]: concept for concept in order}

        def rotate(model: Decision, dropped: Formula) -> set[Formula]:
            """The model with that fact put back is another violation, with its own pivots."""
            other = replace(decision, concepts=model.concepts ^ {concept_of[dropped]})
            open_ = _not_pivotal(engine, instance, other, scope, rules)
            return {fact for fact, concept in concept_of.items() if concept not in open_}

        more, irreducible = shrink(engine.solve, fixed, list(concept_of), deadline, rotate)
    needed = {*fixed, *more}
    return {
        concept: value for concept, value in values.items() if facts[concept] in needed
    }, irreducible


def _under_guards(
    engine: Engine, instance: Formula, decision: Decision, scope: Scope, deadline: Deadline
) -> tuple[dict[str, bool], bool]:
    """Values on which the same rules may be selected, with the same outputs and the violation.

    To take the selections as given would hide the cause: a veto's concepts follow from them.
    """
    rulebook = engine.rulebook
    otherwise = ~same_decision(rulebook, decision, scope.outputs, ~instance)
    values = {c: c in decision.concepts for c in rulebook.in_order(scope.concepts)}
    order = sorted(values, key=lambda concept: not values[concept])
    facts = [literal(concept, values[concept]) for concept in order]
    kept, irreducible = shrink(engine.solve, [otherwise], facts, deadline)
    return {c: value for c, value in values.items() if literal(c, value) in kept}, irreducible


def _values(
    direct: Iterable[str], rules: dict[str, Rule], decision: Decision, rulebook: Rulebook
) -> dict[str, bool]:
    """All that the violation can depend on: the concepts it names, then those of the rules."""
    names = rulebook.in_order(direct)
    for task in rulebook.in_order(rules):
        names += rules[task].positive + rules[task].negative
    values = dict.fromkeys(names, False)
    values |= dict.fromkeys(values.keys() & decision.concepts, True)
    return values


def _not_pivotal(
    engine: Engine, instance: Formula, decision: Decision, scope: Scope, rules: dict[str, Rule]
) -> set[str]:
    """The concepts whose change alone does not end the violation. All others are essential.

    Every change is tried at once, each in a bit of its own. A rule's plain literals (those that are
    met, and occur nowhere else) all act alike, so they share one bit.
    """
    rulebook, true = engine.rulebook, decision.concepts
    apart = set(scope.direct)
    bodies = {task: rule.literal_sets for task, rule in rules.items()}
    unmet = {
        task: (positive - true) | (negative & true) for task, (positive, negative) in bodies.items()
    }
    for task, (positive, negative) in bodies.items():
        apart |= unmet[task]
        if rulebook.groups:
            apart.update(rulebook.group_of.keys() & (positive | negative))
    if len(rules) > 1:
        uses = Counter(chain.from_iterable(r.positive + r.negative for r in rules.values()))
        apart.update(concept for concept, count in uses.items() if count > 1)
    count = len(apart) + len(rules)
    ones = (1 << count) - 1
    tables = {c: (ones if c in true else 0) ^ 1 << lane for lane, c in enumerate(apart)}
    inputs = Inputs(rulebook, tables, count)
    lanes = {task: lane for lane, task in enumerate(rules, len(apart))}

    def chosen(part: Formula) -> int:
        if part.op == "selected":
            return ones if decision.selected[part.label[0]] == part.label[1] else 0
        if rules[part.label].never or len(unmet[part.label]) > 1:
            return 0
        positive, negative = bodies[part.label]
        return inputs.body(positive & apart, negative & apart) & ~(1 << lanes[part.label])

    mended = inputs.valid()
    for formula in (instance, *engine.assumptions):
        mended &= inputs.evaluate(formula, chosen)
    undecided = {concept for lane, concept in enumerate(tables) if not mended >> lane & 1}
    for task, lane in lanes.items():
        if not mended >> lane & 1:
            undecided.update(*(side - apart for side in bodies[task]))
    return undecided
