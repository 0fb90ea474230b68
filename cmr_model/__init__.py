"""Train Concept-based Memory Reasoners, and export the rulebooks that `cmr_verify` checks."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from cmr_model.cmr.model import CMR
    from cmr_model.evaluation import Evaluation
    from cmr_model.examples import Batch, Examples
    from cmr_model.predictions import Predictions
    from cmr_model.reasoner import Reasoner, load
    from cmr_model.settings import Settings
    from cmr_model.vocabulary import Vocabulary

__all__ = [
    "CMR",
    "Batch",
    "Evaluation",
    "Examples",
    "Predictions",
    "Reasoner",
    "Settings",
    "Vocabulary",
    "load",
]

# Imported on first use, so that the command can start, and say what is missing, without torch.
_HOMES = {
    "Batch": "examples",
    "CMR": "cmr.model",
    "Evaluation": "evaluation",
    "Examples": "examples",
    "Predictions": "predictions",
    "Reasoner": "reasoner",
    "Settings": "settings",
    "Vocabulary": "vocabulary",
    "load": "reasoner",
}


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from cmr_model.extra import require_train_extra

    require_train_extra()
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
