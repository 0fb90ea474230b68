"""The words for properties of two inputs."""

from collections.abc import Mapping
from typing import NamedTuple

from cmr_verify.logic.formula import Formula, names_in
from cmr_verify.rulebook.model import Group, Rulebook
from cmr_verify.rulebook.numbers import read_threshold

CROSSING = "crossing"  # The label of a relation whose inputs must lie on two sides of a threshold.
TRENDS = ("increasing", "decreasing")


class Copy(NamedTuple):
    """A task that stands for another, on a second input whose own concepts have new names."""

    task: str
    renamed: Mapping[str, str]


def operands(relation: Formula) -> tuple[Formula, list[str]]:
    """The formula of tasks that a property of two inputs is about, and its items."""
    subject, *items = relation.args
    return subject, [item.label for item in items]


def subject_tasks(relation: Formula, rulebook: Rulebook) -> list[str]:
    """The tasks that a property of two inputs names, in rulebook order."""
    return rulebook.in_order(names_in(relation.args[0]))


def group_of_item(concept: str, rulebook: Rulebook) -> Group | None:
    """The group of a concept, or of a threshold that a comparison adds to a number."""
    if concept not in rulebook.position and (read := read_threshold(concept)):
        concept = next(iter(rulebook.numbers[read[0]].cuts))
    return rulebook.group_of.get(concept)
