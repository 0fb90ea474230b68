"""Formulas in terms of rules' bodies, which the caller supplies."""

from collections.abc import Callable, Iterable, Mapping
from functools import cache

from cmr_verify.encoding.guards import guard_constraint
from cmr_verify.encoding.theory import rule_body
from cmr_verify.logic.formula import (
    ATOMS,
    FALSE,
    TRUE,
    Formula,
    conjunction,
    fires,
    parts,
    substitute,
)
from cmr_verify.rulebook.model import Rule, Rulebook

Values = Callable[[str], Formula]  # The value of each name: a constant, or an unknown.
Firing = Callable[[str, Rule, Values], Formula]  # The value of a task's rule.


def rewritten(formula: Formula, meaning: Callable[[Formula], Formula]) -> Formula:
    """The formula with the meaning of each atom in its place."""
    return substitute(formula, {p: meaning(p) for p in parts([formula]) if p.op in ATOMS})


def as_written(task: str, rule: Rule, values: Values) -> Formula:
    """The value of a rule that is not edited."""
    return rewritten(rule_body(rule), lambda part: values(part.label))


def is_guard(rule: Rule, rulebook: Rulebook) -> bool:
    """Whether a rule's priority is policy. In a learned rule list it is only the rule's place."""
    learned = "uses" in rule.metadata and rule.metadata.keys().isdisjoint(("guard", "property"))
    on_concepts = rulebook.task_by_name.keys().isdisjoint(rule.positive + rule.negative)
    return rule.priority < 0 or (rule.priority > 0 and not (learned and on_concepts))


def guards_of(theory: Rulebook, tasks: Iterable[str]) -> list[Formula]:
    """What guards let the selector pick for these tasks, in terms of `fires`."""
    units = theory.units_of(theory.guarded.intersection(tasks))
    return [guard_constraint(unit, lambda task, rule: fires(task.name, rule.id)) for unit in units]


def when_selected(
    formula: Formula, theory: Rulebook, picks: Mapping[str, int], firing: Firing, concepts: Values
) -> Formula:
    """That the guards allow these rules to be selected, and that the formula is then true."""

    @cache
    def fired(task: str, rule_id: int) -> Formula:
        return firing(task, theory.task(task).rule_by_id[rule_id], value)

    def value(name: str) -> Formula:
        return fired(name, picks[name]) if name in picks else concepts(name)

    def meaning(part: Formula) -> Formula:
        if part.op == "selected":
            return TRUE if picks[part.label[0]] == part.label[1] else FALSE
        return fired(*part.label) if part.op == "fires" else value(part.label)

    return rewritten(conjunction([formula, *guards_of(theory, picks)]), meaning)
