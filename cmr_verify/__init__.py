"""Prove properties of a Concept-based Memory Reasoner's rulebook."""

from cmr_verify._version import __version__
from cmr_verify.errors import CmrError, InputError
from cmr_verify.rulebook.model import Group, Rule, Rulebook, Selector, Task

__all__ = ["CmrError", "Group", "InputError", "Rule", "Rulebook", "Selector", "Task", "__version__"]
