"""A trained model as the audit sees it: a frozen function from scaled inputs to task scores."""

import math
from collections.abc import Callable
from copy import deepcopy
from typing import Any

import torch
from torch import Tensor, nn

from cmr_model.core.vocabulary import Vocabulary
from cmr_model.data.features import feature_names
from cmr_model.encoders.builtin import MLP
from cmr_model.learn.neural.cmr import Outputs
from cmr_model.learn.neural.examples import Examples
from cmr_model.learn.neural.guards import Selection
from cmr_model.reasoner import Reasoner
from cmr_model.research.audit.lipschitz import Ball
from cmr_model.research.audit.settings import CAPTUM_METHODS, CMR_METHODS, SENN_METHODS
from cmr_model.research.senn.explainer import SelfExplainer
from cmr_verify import InputError

FIELDS = {"concept": "concepts", "rule": "slots", "decision": "tasks"}  # of the model's outputs
_GREY_LEVELS = 64  # to a unit, for a CMR: about the standard deviation of a pixel
_PATCHES = 7  # along each side of an image


class Subject(nn.Module):
    """`inputs` are the examples as `(raw - center) / scale`, in which all distances are taken."""

    title: str  # in a sentence
    own_methods: tuple[str, ...]
    attributions: tuple[str, ...] = CAPTUM_METHODS
    discrete = False  # its inputs are its concepts
    flipping: tuple[str, ...] = ()  # the steps of a decision that a search can flip

    def __init__(
        self, raw: Tensor, center: Tensor, scale: Tensor, unit: str, vocabulary: Vocabulary
    ) -> None:
        super().__init__()
        self.center, self.scale, self.unit, self.vocabulary = center, scale, unit, vocabulary
        self.inputs = (raw.to(center) - center) / scale
        self.shape = self.inputs.shape[1:]
        self.pixels = raw.dtype == torch.uint8 and len(self.shape) > 1
        self.features = [f"feature {n + 1}" for n in range(math.prod(self.shape))]

    def probabilities(self, scores: Tensor) -> Tensor:
        """Of each task, from what `forward` gives."""
        return scores

    def raw(self, scaled: Tensor) -> Tensor:
        """Inputs in their own units again."""
        return scaled * self.scale + self.center

    def ball(self, at: int, radius: float) -> Ball:
        """The possible inputs around one example."""
        return Ball(self.inputs[at], radius, self._possible)

    def _possible(self, scaled: Tensor) -> Tensor:
        """Pixels stay in range. Other numbers are float32, whose steps are coarse far from 0."""
        if self.pixels:
            return scaled.clamp(*((end - self.center) / self.scale for end in (0, 255)))
        stored = (self.raw(scaled).float() - self.center) / self.scale
        return stored.detach() + (scaled - scaled.detach())  # rounding has no gradient of its own

    def groups(self) -> Tensor:
        """For each number of an input, the feature that it is removed with: in images, a patch."""
        if len(self.shape) == 1:
            return torch.arange(self.shape[0], device=self.inputs.device)
        down, across = (
            torch.arange(side) * min(side, _PATCHES) // side for side in self.shape[-2:]
        )
        patches = down[:, None] * (across.max() + 1) + across
        images = torch.arange(math.prod(self.shape[:-3])).view(*self.shape[:-3], 1, 1, 1)
        numbers = images * (patches.max() + 1) + patches
        return (
            numbers.view(numbers.shape[-len(self.shape) :])
            .expand(self.shape)
            .to(self.inputs.device)
        )


class SennSubject(Subject):
    """Gives logits, in float64: a ratio of two small differences needs the digits."""

    title, own_methods = "a SENN", SENN_METHODS

    def __init__(self, model: SelfExplainer, examples: Examples) -> None:
        model.require_trained()
        senn = deepcopy(model.module).double().eval().requires_grad_(False)
        scaler = senn.scaler
        unit = "standard deviations" if senn.settings.scaling == "standard" else "ranges"
        raw = scaler.arranged(model.inputs_of(examples))
        super().__init__(raw, scaler.center, scaler.scale, unit, model.vocabulary)
        self.senn, self.concepts = senn, list(model.concepts)
        if senn.decoder is None:
            self.features = self.concepts[:-1]

    def forward(self, scaled: Tensor) -> Tensor:
        logits: Tensor = self.senn(scaled.double()).logits
        return logits

    def probabilities(self, scores: Tensor) -> Tensor:
        return self.senn.probabilities(scores)


class CmrSubject(Subject):
    """Gives the paper's eq. 9, since the decision itself has no gradient."""

    title, own_methods = "a CMR", CMR_METHODS
    # LRP needs a network of layers throughout, and rules are not that.
    attributions = tuple(name for name in CAPTUM_METHODS if name != "lrp")

    def __init__(self, model: Reasoner, examples: Examples) -> None:
        model.require_trained()
        cmr, raw = deepcopy(model.module).eval().requires_grad_(False), examples.inputs
        model.labelled(examples)
        if not isinstance(raw, Tensor):
            raise InputError("an audit takes its inputs as one array, not as a Dataset")
        center, scale = torch.tensor([0.0, 1.0], device=cmr.device)
        unit = "the input's own units"
        if cmr.encoder is None:
            unit = "concepts changed"
        elif isinstance(cmr.encoder, MLP):
            center, scale = (t.view(raw.shape[1:]) for t in (cmr.encoder.center, cmr.encoder.scale))
            unit = "standard deviations"
        elif raw.dtype == torch.uint8 and raw.ndim > 2:
            scale, unit = _GREY_LEVELS * scale, f"units of {_GREY_LEVELS} grey levels"
        elif not raw.is_floating_point():
            raise InputError(f"inputs of type {raw.dtype} cannot be changed by a small amount")
        super().__init__(raw, center, scale, unit, model.vocabulary)
        self.cmr, self.roles, self.concepts = cmr, cmr.roles(), list(model.vocabulary.concepts)
        self.discrete = cmr.encoder is None
        self.flipping = tuple(step for step in FIELDS if step != "concept" or not self.discrete)
        if self.discrete:
            self.features = self.concepts
        elif len(names := feature_names(model.preprocessing) or []) == len(self.features):
            self.features = names

    def forward(self, scaled: Tensor) -> Tensor:
        cmr, (logits, embedding) = self.cmr, self.encode(scaled)
        concepts, soft = cmr.concepts(logits), cmr.concepts.probabilities(logits)
        ranking = cmr.selector(concepts, embedding)
        return cmr.scores(soft, self.roles, ranking, self.choose(concepts, ranking))

    def choose(self, concepts: Tensor, logits: Tensor) -> Selection:
        """The rules that these logits of the selector pick, within the guards."""
        return self.cmr.slots.select(concepts, self.cmr.fires(concepts, self.roles), logits)

    def encode(self, scaled: Tensor) -> tuple[Tensor, Tensor | None]:
        """Concept logits and any embedding, of inputs that may lie between grey levels."""
        if relaxed := getattr(self.cmr.encoder, "relaxed", None):
            encoded: tuple[Tensor, Tensor] = relaxed(self.raw(scaled))
            return encoded
        return self.cmr.encode(self.raw(scaled))

    def select(self, concepts: Tensor, embedding: Tensor | None) -> Tensor:
        """The selector's logits, with -inf for inactive slots."""
        logits: Tensor = self.cmr.selector(concepts, embedding)
        return logits.masked_fill(~self.cmr.slots.active, -math.inf)

    def real(self, scaled: Tensor) -> Tensor:
        """The nearest inputs that a file could hold."""
        raw = self.raw(scaled)
        return raw.round().clamp(0, 255).to(torch.uint8) if self.pixels else raw

    def decide(self, scaled: Tensor) -> Outputs:
        """What the deployed model makes of those."""
        outputs: Outputs = self.cmr(self.real(scaled))
        return outputs


SUBJECTS: dict[str, Callable[[Any, Examples], Subject]] = {
    Reasoner.kind: CmrSubject,
    SelfExplainer.kind: SennSubject,
}
