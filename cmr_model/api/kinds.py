"""The one table of the kinds of model, and loading a run of any of them.

A kind that needs torch is imported only when it is asked for.
"""

import os
from collections.abc import Callable, Collection
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from cmr_model.classifier_model import ClassifierModel
from cmr_model.core.errors import require_train_extra
from cmr_model.core.problem import Problem
from cmr_model.core.settings import Schedule, Settings
from cmr_model.model.base import Model
from cmr_model.model.rule_model import RuleModel
from cmr_model.model.runs import read_manifest
from cmr_model.research.recipes import catalogue
from cmr_model.research.senn.settings import RECIPE_NAMES, SennSettings
from cmr_model.rule_list import RuleListModel
from cmr_verify import InputError
from cmr_verify.toolkit import PathLike, Paths


@dataclass(frozen=True)
class Kind:
    """What is known of a kind of model before its code is imported."""

    title: str  # in a sentence
    model: Callable[[], Any]  # gives its class
    settings: type[Schedule]
    recipes: Collection[str]
    prepare: Callable[[str, Path, int], Problem[Any]]  # a recipe, from its data folder and seed


def _reasoner() -> type[Model]:
    require_train_extra()
    from cmr_model.reasoner import Reasoner

    return Reasoner


def _self_explainer() -> type[Model]:
    require_train_extra()
    from cmr_model.research.senn.explainer import SelfExplainer

    return SelfExplainer


def _senn_recipe(name: str, data_dir: Path, seed: int) -> Problem[Any]:
    from cmr_model.research.senn.recipes import prepare

    return prepare(name, data_dir, seed)


KINDS = {
    "cmr": Kind("a CMR", _reasoner, Settings, catalogue.RECIPE_NAMES, catalogue.prepare_recipe),
    "rules": Kind(
        "a rule list",
        lambda: RuleListModel,
        Settings,
        catalogue.RECIPE_NAMES,
        catalogue.prepare_recipe,
    ),
    "classifier": Kind(
        "a classifier", lambda: ClassifierModel, Settings, (), catalogue.prepare_recipe
    ),
    "senn": Kind("a SENN", _self_explainer, SennSettings, RECIPE_NAMES, _senn_recipe),
}


def kind_named(name: object) -> Kind:
    """The entry of the table."""
    if not isinstance(name, str) or name not in KINDS:
        raise InputError(f'there is no model of kind "{name}"', f"the kinds: {', '.join(KINDS)}")
    return KINDS[name]


def load(
    folder: PathLike,
    encoder: Any = None,
    device: str = "cpu",
    *,
    require: Paths | None = None,
    selector: str = "free",
    timeout: float | None = None,
) -> Any:
    """The model of a run, of whatever kind.

    Args:
        folder: The run.
        encoder: No code is stored, so pass a new instance of your own encoder, or the fitted
            classifier that `CMRClassifier` was given, if the run has one.
        device: Where any networks compute: "cpu", "cuda" or "auto".
        require: Further property files. Only a model that passes them, and whatever it was
            trained to enforce, loads.
        selector: "free" proves those of any selector, and "exact" of the model's own.
        timeout: Seconds for each of their statements.
    """
    name = read_manifest(Path(folder)).get("model")
    kind = kind_named(name).model()
    if name in ("cmr", "classifier"):
        model = kind.load(folder, encoder, device)
    elif encoder is not None:
        raise InputError("the model was not trained with an encoder of the user's own")
    else:
        model = kind.load(folder, device) if name == "senn" else kind.load(folder)
    require_proof(model, require, selector, timeout)
    return model


def require_proof(
    model: Model, require: Paths | None, selector: str, timeout: float | None
) -> None:
    """Have the model pass these property files, if there are any."""
    if require is not None:
        rule_model(model).require(require, selector=selector, timeout=timeout)
    elif selector != "free" or timeout is not None:
        raise InputError("selector and timeout go with require, which names what to prove")


def rule_model(run: Any, encoder: Any = None, device: str = "cpu") -> RuleModel:
    """A model with rules, from itself or from its folder."""
    model = load(run, encoder, device) if isinstance(run, str | os.PathLike) else run
    if isinstance(model, RuleModel):
        return model
    if isinstance(model, Model):
        fact = f'this is a model of kind "{model.kind}", which has no rules'
        raise InputError(fact, "`cmr-model audit` measures its explanations")
    raise InputError(f"expected a model with rules, or its folder, not {type(run).__name__}")
