"""What may stand in `independent`, `rules_ignore`, `increasing` and `decreasing`."""

from collections.abc import Iterable

from cmr_verify.errors import InputError
from cmr_verify.logic.formula import ATOMS, Comparison, Formula, Op, node, parts
from cmr_verify.logic.pairs import CROSSING, TRENDS, group_of_item
from cmr_verify.logic.printing import format_formula
from cmr_verify.rulebook.definitions import Definition
from cmr_verify.rulebook.model import Rulebook
from cmr_verify.rulebook.names import format_name


def relation(rulebook: Rulebook, op: Op, subject: Formula, items: Iterable[Formula]) -> Formula:
    """A property of the `subject`, on two inputs that differ only in the `items`."""
    atoms = [part for part in parts([subject]) if part.op in ATOMS]
    if not atoms or any(each.label not in rulebook.task_by_name for each in atoms):
        hint = "the first argument is a task, or a formula of tasks such as grade in [C, D]"
        raise InputError(f"{format_formula(subject, 60)} is not about tasks alone", hint)
    items = list(items)
    concepts = list(dict.fromkeys(_concept(item, rulebook) for item in items))
    if not concepts:
        raise InputError("no concept is listed", "list those in which the inputs may differ")
    labels = [item.label for item in concepts]
    groups = [group_of_item(label, rulebook) for label in labels]
    named = {group.name for group in groups if group}
    for name in sorted(named & rulebook.definitions.keys()):
        if named.isdisjoint(rulebook.definitions[name].columns):
            raise moves_with_its_columns(name, rulebook.definitions[name])
    if op in TRENDS and concepts[1:]:
        group, *others = set(groups)
        if others or not group or group.kind != "ordered" or group.missing in labels:
            hint = "give one concept, or the thresholds of one ordered group"
            raise InputError("these concepts have no order", hint)
    # `age >= 62` is not `group(age)`, even if that is its only cut: arithmetic sees within a band.
    are_compared = all(isinstance(item.label, Comparison) for item in items)
    is_crossing = are_compared and not named.isdisjoint(rulebook.arithmetic)
    return node(op, (subject, *concepts), CROSSING if is_crossing else None)


def moves_with_its_columns(name: str, definition: Definition) -> InputError:
    """The refusal of a derived number as an item."""
    example = f"group({format_name(definition.columns[0])})"
    return InputError(
        f"{format_name(name)} is derived, and cannot change while its columns stay as they are",
        f"name the column that changes, such as {example}; what is derived from it moves along",
    )


def _concept(item: Formula, rulebook: Rulebook) -> Formula:
    """`age >= 62` stands for its threshold."""
    if isinstance(label := item.label, Comparison) and label.sign in (">", ">="):
        if label.is_expression:
            raise moves_with_its_columns(label.number, Definition.parse(label.number))
        return item.args[-1]
    if item.op != "name" or item.label in rulebook.task_by_name:
        hint = "list concepts, sets of them, or a threshold such as age >= 62"
        raise InputError(f"{format_formula(item, 60)} is not a concept", hint)
    return item
