"""Fitting `Heads` to embeddings: two logistic regressions, whose penalties held-out rows choose.

The problems are convex, so there is no learning rate, no best epoch and no luck of the start.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor, nn

from cmr_model.encoders.heads import Heads, task_chances, task_loss
from cmr_model.learn.neural.agreement import Agreement
from cmr_model.learn.neural.concepts import ConceptDecoder
from cmr_model.learn.neural.examples import Examples
from cmr_verify import InputError

_PENALTIES = tuple(2.0**power for power in range(10, -2, -1))  # on standardised inputs
_LEAST_PENALTY = 0.1  # on what a class says of a concept, and on a bias
_TRUST_IN_GUARDS = 2.0  # what a guard says of a row counts as so many labels
_FOLDS = 4
_ENOUGH = 200  # labelled validation rows, for them alone to choose a penalty
_STEPS = 60


class Opinions(NamedTuple):
    """What heads make of rows that they were not fitted to."""

    concepts: Tensor  # [N, C] logits
    embedding: Tensor  # [N, T]


def fit_heads(
    heads: Heads,
    decoder: ConceptDecoder,
    rows: Examples,
    validation: Examples | None,
    chances: Tensor,
    agreement: Agreement | None,
) -> Opinions:
    """Fit the heads, and say what they would make of each training row had they not seen it.

    Args:
        heads: They are changed in place.
        decoder: Gives the loss of concepts.
        rows: To fit them to.
        validation: To choose the penalties by, with folds of the rows if these are few.
        chances: `[rows, concepts]`: what stands in for a missing concept label, or else NaN.
        agreement: What the guards say of the concepts that have no label.
    """
    device, size = heads.tasks.weight.device, len(rows)
    parts = [rows, validation] if validation else [rows]
    inputs, concepts, tasks = (
        torch.cat([getattr(part, name) for part in parts]).flatten(1).float().to(device)
        for name in ("inputs", "concepts", "tasks")
    )
    if not inputs.isfinite().all():
        raise InputError("some inputs are NaN or infinite, so nothing can be fitted to them")
    chances = torch.cat([chances.to(device), torch.full_like(concepts[size:], math.nan)])
    scale, center = torch.std_mean(inputs[:size], 0, correction=0)
    scale = scale.where(scale > 1e-6 * center.abs().clamp_min(1), math.inf)
    inputs = (inputs - center) / scale
    folds = torch.full((len(inputs),), -1, device=device)  # -1 for a validation row
    folds[:size] = torch.randperm(size).to(device) % _FOLDS

    has_chances = not chances.isnan().all()
    is_guided = bool(agreement) and bool(concepts[:size].isnan().any())

    def of_tasks(logits: Tensor, at: Tensor) -> Tensor:
        return task_loss(logits, tasks[at], heads.exclusive)

    def of_concepts(logits: Tensor, at: Tensor) -> Tensor:
        loss = decoder.loss(logits, concepts[at])
        if has_chances:
            loss = loss + decoder.soft_loss(logits, chances[at])
        if agreement and is_guided:
            loss = loss + _TRUST_IN_GUARDS * agreement(
                decoder.probabilities(logits, concepts[at]), tasks[at]
            )
        return loss

    has_class, width = ~tasks.isnan().all(1), inputs.shape[1]
    classifier = _Regression(inputs, width, tasks.shape[1], of_tasks, has_class, folds)
    task_weights, task_logits = classifier.fitted()
    opinion = task_chances(task_logits, heads.exclusive)
    # What a class says of a concept is learned from the true class, and then asked of the guess.
    told = torch.cat([inputs, tasks.where(~tasks.isnan(), opinion)], 1)
    taught = ~(concepts.isnan() & chances.isnan()).all(1) | (has_class & is_guided)
    perceiver = _Regression(told, width, concepts.shape[1], of_concepts, taught, folds)
    concept_weights, concept_logits = perceiver.fitted(torch.cat([inputs, opinion], 1))
    _store(heads.tasks, task_weights, center, scale)
    _store(heads.concepts, concept_weights, center, scale)
    return Opinions(concept_logits[:size], heads.embedding(task_logits[:size]))


@dataclass
class _Regression:
    """Weights are `[inputs + 1, outputs]`, with the bias last."""

    inputs: Tensor
    penalised: int  # how many of the first inputs have the penalty that is chosen
    outputs: int
    loss: Callable[[Tensor, Tensor], Tensor]  # of each row, from its logits and its position
    labelled: Tensor  # [N]
    folds: Tensor  # [N]

    def fitted(self, asked: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """The weights, and each row's logits from a fit without it, on these inputs or its own."""
        asked, training = self.inputs if asked is None else asked, self.folds >= 0
        penalty, weights = self._penalty()
        weights = self._fit(training, penalty, weights)
        logits = _logits(asked, weights)
        for fold in range(_FOLDS):
            held = self.folds == fold
            # From nothing, since a few steps from the full fit would still remember these rows.
            logits[held] = _logits(asked[held], self._fit(training & ~held, penalty, None))
        return weights, logits

    def _penalty(self) -> tuple[float, Tensor | None]:
        """Loosened for as long as held-out rows gain. With it, weights to start from."""
        validating = self.folds < 0
        trials = [validating]
        if (self.labelled & validating).sum() < _ENOUGH:
            trials = [self.folds == fold for fold in range(_FOLDS)]
        starts: list[Tensor | None] = [None] * len(trials)
        best, least = (_PENALTIES[0], starts[0]), math.inf
        for penalty in _PENALTIES:
            loss = 0.0
            for number, held in enumerate(trials):
                starts[number] = weights = self._fit(~held & ~validating, penalty, starts[number])
                at = ((held | validating) & self.labelled).nonzero()[:, 0]
                loss += float(self.loss(_logits(self.inputs[at], weights), at).sum())
            if loss > least:
                break
            best, least = (penalty, starts[0]), loss
        return best

    def _fit(self, rows: Tensor, penalty: float, start: Tensor | None) -> Tensor:
        at = (rows & self.labelled).nonzero()[:, 0]
        design = torch.cat([self.inputs[at], self.inputs.new_ones(len(at), 1)], 1)
        penalties = design.new_full((design.shape[1], 1), _LEAST_PENALTY)
        penalties[: self.penalised] = penalty
        # Steps are taken where a bound on the curvature is the identity, so that few are needed.
        curvature = (design.T @ design).double() / 50 + penalties.flatten().diag()
        root = torch.linalg.cholesky(curvature.cpu())
        back: Tensor = root.T.inverse().to(design)
        weights = design.new_zeros(design.shape[1], self.outputs)
        weights = weights if start is None else root.T.to(design) @ start
        optimiser = torch.optim.LBFGS(
            [weights.requires_grad_()],
            max_iter=_STEPS,
            history_size=10,
            tolerance_change=1e-3,
            line_search_fn="strong_wolfe",
        )

        def objective() -> Tensor:
            optimiser.zero_grad()
            real = back @ weights
            value: Tensor = (
                self.loss(design @ real, at).sum() + (penalties * real.square()).sum() / 2
            )
            value.backward()
            return value

        optimiser.step(objective)
        return back @ weights.detach()


def _logits(inputs: Tensor, weights: Tensor) -> Tensor:
    return inputs @ weights[:-1] + weights[-1]


@torch.no_grad()
def _store(layer: nn.Linear, weights: Tensor, center: Tensor, scale: Tensor) -> None:
    """The layer takes the inputs as they come, so their standardisation goes into it."""
    layer.weight.copy_(weights[:-1].T)
    own = layer.weight[:, : len(scale)]
    own /= scale
    layer.bias.copy_(weights[-1] - own @ center)
