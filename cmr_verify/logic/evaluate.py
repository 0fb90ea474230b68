"""The plain evaluator: the meaning of formulas and of the theory, read off the rulebook itself."""

from cmr_verify.errors import InternalError
from cmr_verify.logic.formula import Formula, fold
from cmr_verify.rulebook.guards import obeys
from cmr_verify.rulebook.model import Decision, Rulebook


def conforms(rulebook: Rulebook, decision: Decision) -> bool:
    """Whether the input meets the groups, and each task is the value of an allowed rule."""
    if not rulebook.admits(decision.concepts) or decision.selected.keys() != decision.tasks.keys():
        return False
    true = decision.true if rulebook.guarded else decision.concepts
    for name, rule_id in decision.selected.items():
        rule = rulebook.task(name).rule_by_id.get(rule_id)
        if rule is None or rule.fires(true) != decision.tasks[name]:
            return False
    if rulebook.guarded.isdisjoint(decision.tasks):
        return True
    needed = rulebook.needed(decision.tasks)
    whole = decision.tasks.keys() == needed
    return whole and all(obeys(unit, decision) for unit in rulebook.units_of(needed))


def evaluate(
    formula: Formula,
    rulebook: Rulebook,
    decision: Decision,
    known: dict[Formula, bool] | None = None,
) -> bool:
    """The value of a formula in a decision that covers the tasks it mentions.

    `known` is filled with the value of each part.
    """

    def visit(part: Formula, values: list[bool]) -> bool:
        match part.op:
            case "name" if part.label in rulebook.task_by_name:
                return decision.tasks[part.label]
            case "name":
                return part.label in decision.concepts
            case "selected":
                task, rule_id = part.label
                return bool(decision.selected[task] == rule_id)
            case "fires":
                task, rule_id = part.label
                return rulebook.task(task).rule_by_id[rule_id].fires(decision.true)
            case "true":
                return True
            case "false":
                return False
            case "not":
                return not values[0]
            case "and":
                return all(values)
            case "or":
                return any(values)
            case "xor":
                return sum(values) % 2 == 1
            case "implies":
                return not values[0] or values[1]
            case "iff":
                return values[0] == values[1]
            case "at_most":
                return bool(sum(values) <= part.label)
            case "at_least":
                return bool(sum(values) >= part.label)
            case "exactly":
                return bool(sum(values) == part.label)
        raise InternalError(f"cannot evaluate a {part.op}")

    return fold(formula, visit, known)
