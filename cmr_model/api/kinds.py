"""The one table of the kinds of model, and loading a run of any of them."""

import os
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import Any

from cmr_model.core.extra import require_train_extra
from cmr_model.core.settings import Schedule, Settings
from cmr_model.model.base import Model
from cmr_model.model.proofs import Paths
from cmr_model.model.rule_model import RuleModel
from cmr_model.model.runs import read_manifest
from cmr_model.research.recipes import catalogue
from cmr_model.research.senn.settings import RECIPE_NAMES, SennSettings
from cmr_verify import InputError
from cmr_verify.toolkit import PathLike


@dataclass(frozen=True)
class Kind:
    """What is known of a kind of model before its code is imported."""

    title: str  # in a sentence
    home: str  # its `Model`, as module:name
    settings: type[Schedule]
    network: bool  # it needs torch
    recipes: Callable[[], Iterable[str]] = tuple

    @property
    def model(self) -> type[Model]:
        """Its class."""
        if self.network:
            require_train_extra()
        module, name = self.home.split(":")
        found: type[Model] = getattr(import_module(f"cmr_model.{module}"), name)
        return found


KINDS = {
    "cmr": Kind("a CMR", "reasoner:Reasoner", Settings, True, lambda: catalogue.RECIPE_NAMES),
    "rules": Kind("a rule list", "rule_list:RuleListModel", Settings, False),
    "senn": Kind(
        "a SENN", "research.senn.explainer:SelfExplainer", SennSettings, True, lambda: RECIPE_NAMES
    ),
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
    """The model of a run, of whatever kind. `encoder` is a new instance of the user's own.

    With `require`, only a model that passes those property files loads: see `Reasoner.require`.
    """
    if require is None:
        if selector != "free" or timeout is not None:
            raise InputError("selector and timeout go with require, which names what to prove")
        return _class_of(folder)._load(folder, encoder, device)
    model = load_rules(folder, encoder, device)
    model.require(require, selector=selector, timeout=timeout)
    return model


def load_rules(folder: PathLike, encoder: Any = None, device: str = "cpu") -> RuleModel:
    """The model of a run that has a rulebook."""
    if not issubclass(kind := _class_of(folder), RuleModel):
        hint = "`cmr-model audit` measures its explanations"
        raise InputError(f'{folder} holds a model of kind "{kind.kind}", which has no rules', hint)
    return kind._load(folder, encoder, device)


def rule_model(run: Any, encoder: Any = None, device: str = "cpu") -> RuleModel:
    """From a model with rules, or its folder."""
    if isinstance(run, str | os.PathLike):
        return load_rules(run, encoder, device)
    if not isinstance(run, RuleModel):
        raise InputError(f"expected a model with rules, or its folder, not {type(run).__name__}")
    return run


def _class_of(folder: PathLike) -> type[Model]:
    return kind_named(read_manifest(Path(folder)).get("model")).model
