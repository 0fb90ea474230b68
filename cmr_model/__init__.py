"""Train Concept-based Memory Reasoners, and export the rulebooks that `cmr_verify` checks."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from cmr_model.api import assure, calibrate, check_export, compare, export, load, train
    from cmr_model.api.comparing import Comparison
    from cmr_model.api.estimator import CMRClassifier
    from cmr_model.assurance.results import Assurance
    from cmr_model.classifier_model import ClassifierModel
    from cmr_model.core.errors import NoDecisionError, RequirementError
    from cmr_model.core.evaluation import Evaluation, Scores
    from cmr_model.core.predictions import Predictions
    from cmr_model.core.progress import EpochReport
    from cmr_model.core.samples import Batch
    from cmr_model.core.settings import Settings
    from cmr_model.core.vocabulary import Vocabulary
    from cmr_model.exports.shipment import Shipment
    from cmr_model.learn.neural.cmr import CMR
    from cmr_model.learn.neural.examples import Examples
    from cmr_model.model.enforcing import Enforcement
    from cmr_model.model.reasons import Reason
    from cmr_model.reasoner import Reasoner
    from cmr_model.research.audit.auditing import measure_stability
    from cmr_model.research.audit.report import Audit
    from cmr_model.research.senn.explainer import SelfExplainer
    from cmr_model.research.senn.model import Explanations
    from cmr_model.rule_list import RuleListModel

__all__ = [
    "CMR",
    "Assurance",
    "Audit",
    "Batch",
    "CMRClassifier",
    "ClassifierModel",
    "Comparison",
    "Enforcement",
    "EpochReport",
    "Evaluation",
    "Examples",
    "Explanations",
    "NoDecisionError",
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
    "Audit": "research.audit.report",
    "Batch": "core.samples",
    "CMR": "learn.neural.cmr",
    "CMRClassifier": "api.estimator",
    "ClassifierModel": "classifier_model",
    "Comparison": "api.comparing",
    "Enforcement": "model.enforcing",
    "EpochReport": "core.progress",
    "Evaluation": "core.evaluation",
    "Examples": "learn.neural.examples",
    "Explanations": "research.senn.model",
    "NoDecisionError": "core.errors",
    "Predictions": "core.predictions",
    "Reason": "model.reasons",
    "Reasoner": "reasoner",
    "RequirementError": "core.errors",
    "RuleListModel": "rule_list",
    "Scores": "core.evaluation",
    "SelfExplainer": "research.senn.explainer",
    "Settings": "core.settings",
    "Shipment": "exports.shipment",
    "Vocabulary": "core.vocabulary",
    "assure": "api",
    "calibrate": "api",
    "check_export": "api",
    "compare": "api",
    "export": "api",
    "load": "api",
    "train": "api",
    "measure_stability": "research.audit.auditing",
}


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from cmr_model.core.errors import require_tables_extra, require_train_extra

    if (layer := _HOMES[name].split(".")[0]) in ("research", "learn", "reasoner"):
        require_train_extra()
    elif layer != "core":
        require_tables_extra()
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
