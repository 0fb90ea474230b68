"""Prove properties of a Concept-based Memory Reasoner's rulebook. Never imports torch."""

from cmr_verify._version import __version__
from cmr_verify.analysis.results import Diff, Lint, Simplification
from cmr_verify.api.analysis import diff, lint, simplify
from cmr_verify.api.checking import check, hazards
from cmr_verify.api.evidence import certify, conform, validate
from cmr_verify.api.repairing import repair
from cmr_verify.api.theory import Theory, counterexample, entails
from cmr_verify.api.trees import decide, import_trees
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
from cmr_verify.evidence.results import Certificate, Conformance, Validation
from cmr_verify.guarding.results import Guard, UnmeetableError
from cmr_verify.logic.formula import Formula, atom, fires, selected
from cmr_verify.repairing.results import Edit, Repair
from cmr_verify.rulebook.model import ClassSet, Group, Rule, Rulebook, Selector, Task

__all__ = [
    "Certificate",
    "ClassSet",
    "CmrError",
    "Conformance",
    "ContradictionError",
    "Diff",
    "Edit",
    "Formula",
    "FormulaError",
    "Group",
    "Guard",
    "InputError",
    "InternalError",
    "Lint",
    "NoRepairError",
    "PropertyError",
    "Repair",
    "Report",
    "Result",
    "Rule",
    "Rulebook",
    "RulebookError",
    "Selector",
    "Simplification",
    "Task",
    "Theory",
    "UnknownError",
    "UnmeetableError",
    "Validation",
    "Witness",
    "__version__",
    "atom",
    "certify",
    "check",
    "conform",
    "counterexample",
    "decide",
    "diff",
    "entails",
    "fires",
    "hazards",
    "import_trees",
    "lint",
    "repair",
    "selected",
    "simplify",
    "validate",
]
