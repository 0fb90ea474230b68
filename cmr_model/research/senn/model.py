"""The self-explaining network as a plain module: f(x) = Σ θ_i(x) h_i(x).

The paper's penalty asks f to act, locally, as if θ were constant. By the product rule

    ∇f − θᵀ J_h = Σ h_i ∇θ_i,

which is the gradient of f with h held fixed: one backward pass through θ, and no Jacobian of h.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits, mse_loss

from cmr_model.core.samples import Batch
from cmr_model.research.senn.inputs import Scaler, augmented
from cmr_model.research.senn.networks import Centred, Sum, image_networks, table_networks
from cmr_model.research.senn.settings import SennSettings

_PENALISED = 0.25  # of a batch of images, which is a random sample: the mean stays unbiased


class Outputs(NamedTuple):
    """What the model makes of a batch."""

    logits: Tensor  # [B, T]
    relevances: Tensor  # [B, T, C], θ
    concepts: Tensor  # [B, C], h


class SENN(nn.Module):
    """Weighs concepts by relevances that depend on the input. `exclusive` tasks are classes."""

    def __init__(
        self, shape: Sequence[int], tasks: int, exclusive: bool, settings: SennSettings
    ) -> None:
        super().__init__()
        self.exclusive, self.settings = exclusive, settings
        self.scaler = Scaler(shape)
        self.decoder: nn.Module | None = None
        if len(shape) == 1:
            self.encoder, theta = table_networks(shape[0], tasks)
        else:
            self.encoder, theta, self.decoder = image_networks(
                self.scaler.shape, settings.network, settings.learned_concepts, tasks
            )
        self.parametriser = nn.Sequential(theta, Centred()) if exclusive else theta
        self.aggregator = Sum()

    @property
    def device(self) -> torch.device:
        """Where the model is."""
        return self.scaler.center.device

    def forward(self, scaled: Tensor) -> Outputs:
        """The logits of inputs that have been through `scaler`, and what they are the sum of."""
        relevances, concepts = self.parametriser(scaled), self.encoder(scaled)
        return Outputs(self.aggregator(relevances, concepts), relevances, concepts)

    def probabilities(self, logits: Tensor) -> Tensor:
        """Of each task."""
        return logits.softmax(-1) if self.exclusive else logits.sigmoid()

    def loss(self, batch: Batch) -> Tensor:
        """Classification, the penalty, and for learned concepts reconstruction and sparsity."""
        settings, x = self.settings, self.scaler(batch.inputs)
        if self.decoder is not None and self.training:
            x = augmented(x, settings.shift, settings.mirror)
        loss: Tensor
        concepts = self.encoder(x).to(x.dtype)  # under mixed precision, sums stay exact
        if settings.penalty:
            size = len(x) if self.decoder is None else math.ceil(_PENALISED * len(x))
            relevances, penalty = self.penalised(x[:size], concepts[:size], exact=size == len(x))
            if size < len(x):
                relevances = torch.cat([relevances, self.parametriser(x[size:])])
            loss = settings.penalty * penalty.mean()
        else:
            relevances, loss = self.parametriser(x), x.new_zeros(())
        loss = loss + self._misfit(self.aggregator(relevances, concepts), batch.tasks).mean()
        if self.decoder is None:
            return loss
        error = mse_loss(self.decoder(concepts).to(x.dtype), x.flatten(1))
        size_of_code: Tensor = concepts.abs().sum(1).mean()
        return loss + settings.reconstruction * error + settings.sparsity * size_of_code

    @torch.enable_grad()
    def penalised(self, scaled: Tensor, concepts: Tensor, exact: bool) -> tuple[Tensor, Tensor]:
        """θ, and each example's ‖∇f − θᵀ J_h‖ over all tasks (the Frobenius norm).

        The `exact` norm takes a backward pass for each task. Otherwise one pass, on the tasks
        summed with random signs, gives a norm whose square is right on average.
        """
        x = scaled.detach().requires_grad_()
        relevances = self.parametriser(x)
        logits = self.aggregator(relevances, concepts)  # `concepts` does not depend on this x
        sums = logits.T if exact else [(logits * (2 * torch.randint_like(logits, 2) - 1)).sum(1)]
        rows = [torch.autograd.grad(each.sum(), x, create_graph=True)[0] for each in sums]
        return relevances, torch.linalg.vector_norm(torch.stack(rows, 1).flatten(1), dim=1)

    def _misfit(self, logits: Tensor, labels: Tensor) -> Tensor:
        """Each example's negative log-likelihood. Missing labels add nothing."""
        known = labels.nan_to_num()
        if self.exclusive:
            return -(known * logits.log_softmax(1)).sum(1)
        terms = binary_cross_entropy_with_logits(logits, known, reduction="none")
        return terms.masked_fill(labels.isnan(), 0).sum(1)
