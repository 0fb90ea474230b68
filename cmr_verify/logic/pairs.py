"""The words for properties of two inputs."""

from collections.abc import Mapping
from typing import NamedTuple

from cmr_verify.logic.formula import Formula


class Copy(NamedTuple):
    """A task that stands for another, on a second input whose own concepts have new names."""

    task: str
    renamed: Mapping[str, str]


def operands(relation: Formula) -> tuple[str, list[str]]:
    """The task of a property of two inputs, and the concepts in which they may differ."""
    task, *concepts = (arg.label for arg in relation.args)
    return task, concepts
