"""Take spare rules out of the model, so that they need not be in its theory.

A slot that no positive example uses holds an arbitrary conjunction, and a proof must allow for any
rule the selector can pick. Leaving it out of the export alone would make a false proof.
"""

import math

import torch
from torch import Tensor

from cmr_model.cmr.model import CMR


def prune(model: CMR, logits: Tensor, fires: Tensor, labels: Tensor) -> None:
    """Prune by the selector's `logits` and the rules' `fires`, `[N, T, R]`, on labelled examples.

    A spare rule first becomes a `never` rule, which spoils no right decision. A `never` rule then
    goes unless the task needs it to say no. Rules that a user wrote or froze always stay.
    """
    slots = model.slots
    for task, label in enumerate(labels.T):
        logit, firing = logits[:, task], fires[:, task]
        kept = (slots.expert | slots.frozen)[task].cpu()
        active = slots.active[task].cpu().clone()
        never = active & (_uses(logit, firing, label, active) == 0) & ~kept
        firing = firing & ~never
        for slot in reversed(never.nonzero()[:, 0].tolist()):
            fewer = active.clone()
            fewer[slot] = False
            right_before = _decide(logit, firing, active)[1] == label
            if fewer.any() and (_decide(logit, firing, fewer)[1] == label)[right_before].all():
                active = fewer
        slots.active[task] = active
        slots.never[task] |= never.to(model.device)
    tally(model, logits, fires & ~slots.never.cpu(), labels)


def tally(model: CMR, logits: Tensor, fires: Tensor, labels: Tensor) -> None:
    """Record how much each rule is used, and how large the winning logits are."""
    for task, label in enumerate(labels.T):
        logit, active = logits[:, task], model.slots.active[task].cpu()
        model.slots.uses[task] = _uses(logit, fires[:, task], label, active)
        model.selector.reach[task] = logit[:, active].amax(1).abs().max()


def _decide(logits: Tensor, fires: Tensor, active: Tensor) -> tuple[Tensor, Tensor]:
    selected = logits.masked_fill(~active, -math.inf).argmax(1)
    return selected, fires[torch.arange(len(fires)), selected]


def _uses(logits: Tensor, fires: Tensor, labels: Tensor, active: Tensor) -> Tensor:
    """For each slot, the positive examples that it decides rightly."""
    selected, yes = _decide(logits, fires, active)
    return selected[yes & (labels == 1)].bincount(minlength=len(active))
