"""Prove properties of a Concept-based Memory Reasoner's rulebook. Never imports torch."""

from cmr_verify._version import __version__
from cmr_verify.api import Theory, check, counterexample, entails, repair
from cmr_verify.checking.results import Report, Result, Witness
from cmr_verify.errors import (
    CmrError,
    ContradictionError,
    FormulaError,
    InputError,
    InternalError,
    NoRepairError,
    PropertyError,
    RulebookError,
    UnknownError,
)
from cmr_verify.logic.formula import Formula, atom, fires, selected
from cmr_verify.repairing.results import Edit, Repair
from cmr_verify.rulebook.model import ClassSet, Group, Rule, Rulebook, Selector, Task

__all__ = [
    "ClassSet",
    "CmrError",
    "ContradictionError",
    "Edit",
    "Formula",
    "FormulaError",
    "Group",
    "InputError",
    "InternalError",
    "NoRepairError",
    "PropertyError",
    "Repair",
    "Report",
    "Result",
    "Rule",
    "Rulebook",
    "RulebookError",
    "Selector",
    "Task",
    "Theory",
    "UnknownError",
    "Witness",
    "__version__",
    "atom",
    "check",
    "counterexample",
    "entails",
    "fires",
    "repair",
    "selected",
]
