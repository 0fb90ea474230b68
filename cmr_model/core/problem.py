"""A learning problem, and the built-in encoders and recipes that state one."""

import pkgutil
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any, Generic, TypeVar

import numpy as np

from cmr_model.core.samples import Labelled
from cmr_model.core.vocabulary import Vocabulary
from cmr_verify import InputError

if TYPE_CHECKING:
    from torch import nn

Part = TypeVar("Part", bound=Labelled)
Other = TypeVar("Other", bound=Labelled)


@dataclass(frozen=True)
class EncoderSpec:
    """A built-in encoder: `cmr_model.encoders.<name>.build(**options)`. Options are JSON values.

    Any encoder maps a batch of inputs to concept logits `[batch, concepts]`, or to a pair of those
    and an embedding `[batch, size]`. It applies no sigmoid or softmax: the model decodes groups.
    """

    name: str
    options: Mapping[str, Any] = field(default_factory=dict)

    def build(self) -> "nn.Module":
        """A new encoder, initialised from torch's current random state."""
        encoder: nn.Module = _member("encoders", self.name, "build")(**self.options)
        return encoder


@dataclass(frozen=True)
class Problem(Generic[Part]):
    """All that training needs to know about a data set.

    With no `encoder` the inputs are the concepts themselves. `settings` overrides defaults of
    `Settings`. `preprocessing` is stored as JSON with the model, and says how to read more inputs
    of this kind. `notes` are warnings for the user. `robust` holds other values of `encoder` and
    `settings`, for training against bounds.
    """

    vocabulary: Vocabulary
    train: Part
    validation: Part | None = None
    test: Part | None = None
    encoder: EncoderSpec | None = None
    settings: Mapping[str, Any] = field(default_factory=dict)
    preprocessing: Mapping[str, Any] = field(default_factory=dict)
    notes: tuple[str, ...] = ()
    robust: Mapping[str, Any] = field(default_factory=dict)

    def map(self, change: Callable[[Part], Other]) -> "Problem[Other]":
        """With each part changed, as by `Examples.of`."""
        parts = {name: getattr(self, name) for name in ("train", "validation", "test")}
        changed: dict[str, Any] = {
            name: change(part) for name, part in parts.items() if part is not None
        }
        return replace(self, **changed)  # type: ignore[return-value]


def mlp_for(inputs: Any, concepts: int) -> EncoderSpec:
    """The built-in encoder for rows of numbers, scaled to these."""
    rows = np.asarray(inputs).reshape(len(inputs), -1)
    center, scale = rows.mean(0, np.float64), rows.std(0, np.float64)
    scale = np.where(scale > 1e-6 * abs(center), scale, 1)  # A constant column stays small.
    center, scale = ([float(f"{value:.7g}") for value in part] for part in (center, scale))
    return EncoderSpec("mlp", {"center": center, "scale": scale, "concepts": concepts})


def recipes() -> list[str]:
    """The names of the built-in recipes."""
    return [name.replace("_", "-") for name in _modules("research.recipes")]


def prepare_recipe(name: str, data_dir: Path, seed: int) -> Problem[Any]:
    """Call `cmr_model.research.recipes.<name>.prepare(data_dir, seed)`."""
    problem: Problem[Any] = _member("research.recipes", name, "prepare")(data_dir, seed)
    return problem


def _modules(package: str) -> list[str]:
    found = pkgutil.iter_modules(import_module(f"cmr_model.{package}").__path__)
    return [module.name for module in found if not (module.ispkg or module.name.startswith("_"))]


def _member(package: str, name: str, function: str) -> Any:
    """Names come from files, so nothing outside the package may be imported."""
    module = name.replace("-", "_")
    if module in _modules(package):
        found = getattr(import_module(f"cmr_model.{package}.{module}"), function, None)
        if found is not None:
            return found
    hint = f"the recipes: {', '.join(recipes())}" if package != "encoders" else None
    raise InputError(f'"{name}" is not among the built-in {package.split(".")[-1]}', hint)
