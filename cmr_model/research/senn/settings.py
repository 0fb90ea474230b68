"""The choices that shape a SENN and its training."""

from dataclasses import dataclass
from typing import Literal

from cmr_model.core.settings import Schedule

RECIPE_NAMES = ("mnist", "compas", "compas-unfiltered", "cifar10", "cifar10-subset")


@dataclass(frozen=True, kw_only=True)
class SennSettings(Schedule):
    """The settings of a self-explaining network. Those below `network` are for images only."""

    learning_rate: float = 5e-3
    penalty: float = 2e-4  # λ
    scaling: Literal["standard", "range"] = "standard"
    network: Literal["lenet", "vgg"] = "lenet"
    learned_concepts: int = 10
    reconstruction: float = 1.0
    sparsity: float = 2e-5  # ξ
    shift: int = 0
    mirror: bool = False
