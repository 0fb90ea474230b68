"""A learning problem, as a recipe or a user's data states it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Generic, TypeVar

import numpy as np

from cmr_model.core.arrays import Indices
from cmr_model.core.embedding import Tuned
from cmr_model.core.samples import Labelled
from cmr_model.core.vocabulary import Vocabulary

HEADS = "heads"  # the built-in encoder for the embeddings of texts and images
Part = TypeVar("Part", bound=Labelled)
Other = TypeVar("Other", bound=Labelled)


@dataclass(frozen=True)
class EncoderSpec:
    """A built-in encoder: its name in `encoders/builtin.py`, and options that are JSON values.

    Any encoder maps a batch of inputs to concept logits `[batch, concepts]`, or to a pair of those
    and an embedding `[batch, size]`. It applies no sigmoid or softmax: the model decodes groups.
    """

    name: str
    options: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Problem(Generic[Part]):
    """All that training needs to know about a data set.

    With no `encoder` the inputs are the concepts themselves. `settings` overrides defaults of
    `Settings`. `preprocessing` is stored as JSON with the model, and says how to read more inputs
    of this kind. `notes` are warnings for the user. `robust` holds other values of `encoder` and
    `settings`, for training against bounds. Before it is split, `clusters` has a code for each row
    of `train`, which is equal for rows that belong together. `tuned` has the weights of an encoder
    that was fine-tuned to embed the inputs.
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
    clusters: Indices | None = None
    tuned: Tuned | None = None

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
