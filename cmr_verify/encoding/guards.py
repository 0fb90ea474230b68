"""What guards let the selector pick, as formulas."""

from collections.abc import Callable, Container

from cmr_verify.encoding.theory import rule_body
from cmr_verify.logic.formula import (
    FALSE,
    TRUE,
    Formula,
    atom,
    conjunction,
    disjunction,
    fires,
    node,
    selected,
    substitute,
)
from cmr_verify.rulebook.model import Decision, Rule, Rulebook, Task, Unit

Body = Callable[[Task, Rule], Formula]  # Of a rule, or of a veto.


def _written(task: Task, rule: Rule) -> Formula:
    return rule_body(rule)


def allowed(
    unit: Unit, firing: Body = _written, vetoing: Body = _written
) -> dict[tuple[str, int], Formula]:
    """Where a task on its own may select each rule. In a class set, where each is a candidate."""
    vetoed = {task.name: disjunction(vetoing(task, veto) for veto in task.vetoes) for task in unit}
    levels: dict[int, dict[tuple[str, int], Formula]] = {}
    for task in unit:
        for rule in task.rules:
            if not rule.never and (len(unit) > 1 or rule.priority > 0):
                level = levels.setdefault(rule.priority, {})
                level[task.name, rule.id] = conjunction((firing(task, rule), ~vetoed[task.name]))
    where: dict[tuple[str, int], Formula] = {}
    above = FALSE  # Where a rule of a higher priority is enabled.
    for priority in sorted(levels, reverse=True):
        where |= {key: conjunction((on, ~above)) for key, on in levels[priority].items()}
        above = disjunction((above, *levels[priority].values()))
    if len(unit) == 1:
        (task,) = unit
        free = conjunction((~vetoed[task.name], ~above))
        for rule in task.rules:
            if rule.never:
                where[task.name, rule.id] = vetoed[task.name] if rule.priority else ~above
            elif rule.priority == 0:
                where[task.name, rule.id] = free
    return where


def guard_constraint(unit: Unit, firing: Body = _written, vetoing: Body = _written) -> Formula:
    """The selector picks what is allowed; in a class set, one candidate if there is any."""
    where = allowed(unit, firing, vetoing)
    constraints = [selected(*key).implies(formula) for key, formula in where.items()]
    if len(unit) > 1:
        classes = tuple(atom(task.name) for task in unit)
        constraints.append(node("at_most", classes, 1))
        constraints.append(disjunction(where.values()).implies(disjunction(classes)))
    return conjunction(constraints)


def same_decision(
    rulebook: Rulebook, decision: Decision, outputs: Container[str], claim: Formula = TRUE
) -> Formula:
    """Over concepts alone: the same rules may be selected, with these outputs and this claim."""
    fixed = {atom(task): TRUE if value else FALSE for task, value in decision.tasks.items()}
    same = [claim]
    for unit in rulebook.units_of(decision.tasks.keys()):
        where = allowed(unit)
        picks = [(task.name, decision.selected[task.name]) for task in unit]
        same += [where[pick] for pick in picks if pick in where] or [~disjunction(where.values())]
        for task, pick in zip(unit, picks, strict=True):
            for rule in task.rules:
                fixed[selected(task.name, rule.id)] = TRUE if rule.id == pick[1] else FALSE
                fixed[fires(task.name, rule.id)] = substitute(rule_body(rule), fixed)
            if task.name in outputs:
                same.append(fires(*pick).iff(atom(task.name)))
    return substitute(conjunction(same), fixed)
