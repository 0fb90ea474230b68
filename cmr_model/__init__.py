"""Train Concept-based Memory Reasoners, and export the rulebooks that `cmr_verify` checks."""

from importlib import import_module
from typing import TYPE_CHECKING

from cmr_model import _moved

if TYPE_CHECKING:
    from cmr_model.api import assure, calibrate, check_export, compare, export, load, train
    from cmr_model.api.estimator import CMRClassifier
    from cmr_model.assurance.results import Assurance
    from cmr_model.audit.auditing import measure_stability
    from cmr_model.audit.report import Audit
    from cmr_model.cmr.model import CMR
    from cmr_model.cmr.reasoner import Reasoner
    from cmr_model.core.errors import RequirementError
    from cmr_model.core.evaluation import Evaluation, Scores
    from cmr_model.core.predictions import Predictions
    from cmr_model.core.progress import EpochReport
    from cmr_model.core.settings import Settings
    from cmr_model.core.vocabulary import Vocabulary
    from cmr_model.rules.model import RuleListModel
    from cmr_model.runtime.comparison import Comparison
    from cmr_model.runtime.enforcement import Enforcement
    from cmr_model.runtime.reasons import Reason
    from cmr_model.senn.explainer import SelfExplainer
    from cmr_model.senn.explanations import Explanations
    from cmr_model.shipping.results import Shipment
    from cmr_model.training.examples import Batch, Examples

__all__ = [
    "CMR",
    "Assurance",
    "Audit",
    "Batch",
    "CMRClassifier",
    "Comparison",
    "Enforcement",
    "EpochReport",
    "Evaluation",
    "Examples",
    "Explanations",
    "Predictions",
    "Reason",
    "Reasoner",
    "RequirementError",
    "RuleListModel",
    "Scores",
    "SelfExplainer",
    "Settings",
    "Shipment",
    "Vocabulary",
    "assure",
    "calibrate",
    "check_export",
    "compare",
    "export",
    "load",
    "measure_stability",
    "train",
]

# Imported on first use, so that torch is loaded only where it is needed.
_HOMES = {
    "Assurance": "assurance.results",
    "Audit": "audit.report",
    "Batch": "training.examples",
    "CMR": "cmr.model",
    "CMRClassifier": "api.estimator",
    "Comparison": "runtime.comparison",
    "Enforcement": "runtime.enforcement",
    "EpochReport": "core.progress",
    "Evaluation": "core.evaluation",
    "Examples": "training.examples",
    "Explanations": "senn.explanations",
    "Predictions": "core.predictions",
    "Reason": "runtime.reasons",
    "Reasoner": "cmr.reasoner",
    "RequirementError": "core.errors",
    "RuleListModel": "rules.model",
    "Scores": "core.evaluation",
    "SelfExplainer": "senn.explainer",
    "Settings": "core.settings",
    "Shipment": "shipping.results",
    "Vocabulary": "core.vocabulary",
    "assure": "api",
    "calibrate": "api",
    "check_export": "api",
    "compare": "api",
    "export": "api",
    "load": "api",
    "train": "api",
    "measure_stability": "audit.auditing",
}

_moved.install()


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from cmr_model.core.extra import require_tables_extra, require_train_extra

    if (layer := _HOMES[name].split(".")[0]) in ("audit", "cmr", "senn", "training"):
        require_train_extra()
    elif layer != "core":
        require_tables_extra()
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
