"""Take spare rules out of the model, so that they need not be in its theory.

A slot that no positive example uses holds an arbitrary conjunction, and a proof must allow for any
rule the selector can pick. Leaving it out of the export alone would make a false proof.
"""

import math
from dataclasses import replace
from typing import NamedTuple

import torch
from torch import Tensor

from cmr_model.learn.neural.cmr import CMR
from cmr_model.learn.neural.guards import Selection
from cmr_model.model.rulebooks import with_tasks
from cmr_verify import Rule


class Seen(NamedTuple):
    """What a model made of labelled examples, on the CPU: the arguments of `prune` and `tally`."""

    logits: Tensor  # [N, T, R], before any mask
    fires: Tensor  # [N, T, R]
    labels: Tensor  # [N, T], NaN where a guard settles the task
    won: Tensor  # [N, T]: the slot behind each right yes, and elsewhere -1

    @classmethod
    def of(cls, logits: Tensor, chosen: Selection, labels: Tensor) -> "Seen":
        """Of one batch."""
        won = chosen.slots.where(chosen.tasks & (labels == 1), -1)
        parts = logits, chosen.fires, labels.masked_fill(chosen.settled, math.nan), won
        return cls(*(part.cpu() for part in parts))


def prune(
    model: CMR, logits: Tensor, fires: Tensor, labels: Tensor, won: Tensor | None = None
) -> None:
    """Prune by what the model made of labelled examples. `won` is needed for class sets.

    A spare rule first becomes a `never` rule, which spoils no right decision. A `never` rule then
    goes unless the task needs it to say no. Guards, and rules that a user wrote or froze, stay.
    """
    slots, in_a_set = model.slots, _in_a_set(model)
    for task, label in enumerate(labels.T):
        logit, firing = logits[:, task], fires[:, task]
        kept = (slots.expert | slots.frozen)[task].cpu()
        active = slots.free[task].cpu()
        if task in in_a_set:
            assert won is not None
            used = _wins(won[:, task], len(active)) > 0
            if not (used & active).any():  # a class that never won yet keeps its way to win
                used = firing[label == 1].any(0)
            slots.active[task] &= ~(slots.live[task] & ~(used | kept).to(model.device))
            continue
        never = active & (_uses(logit, firing, label, active) == 0) & ~kept
        firing = firing & ~never
        for slot in reversed(never.nonzero()[:, 0].tolist()):
            fewer = active.clone()
            fewer[slot] = False
            right_before = _decide(logit, firing, active)[1] == label
            if fewer.any() and (_decide(logit, firing, fewer)[1] == label)[right_before].all():
                active = fewer
        slots.active[task] &= ~slots.free[task] | active.to(model.device)
        slots.never[task] |= never.to(model.device)
    _restore_nevers(model)
    tally(model, logits, fires & ~slots.never.cpu(), labels, won)


def tally(
    model: CMR, logits: Tensor, fires: Tensor, labels: Tensor, won: Tensor | None = None
) -> None:
    """Record how much each rule is used, and how large the winning logits are."""
    slots, in_a_set = model.slots, _in_a_set(model)
    for task, label in enumerate(labels.T):
        logit, active = logits[:, task], slots.free[task].cpu()
        if task in in_a_set:
            assert won is not None
            slots.uses[task], active = _wins(won[:, task], len(active)), slots.active[task].cpu()
        else:
            slots.uses[task] = _uses(logit, fires[:, task], label, active)
        model.selector.reach[task] = logit[:, active].amax(1).abs().max()
    for classes in slots.guards.class_sets:  # an added rule competes with those of every class
        model.selector.reach[classes] = model.selector.reach[classes].max()


def _restore_nevers(model: CMR) -> None:
    """Where only a veto still needs a `never` rule, bring one back below the selector's choice."""
    slots = model.slots
    for at, name in enumerate(model.vocabulary.tasks):
        plan = slots.guards.plan
        if (
            plan is not None
            and plan.task(name).vetoes
            and not (slots.active & slots.never)[at].any()
        ):
            slot = int(slots.never[at].nonzero()[0])
            slots.active[at, slot] = True
            guards = [rule for rule in plan.task(name).rules if rule.priority]
            spare = Rule(slots.capacity + 1, never=True)  # Stands for the rules of priority 0.
            rules = (*guards, Rule(slot + 1, never=True, priority=-1), spare)
            slots.guards.take(with_tasks(plan, replace(plan.task(name), rules=rules)))


def _in_a_set(model: CMR) -> set[int]:
    return {task for classes in model.slots.guards.class_sets for task in classes}


def _wins(won: Tensor, capacity: int) -> Tensor:
    return won[won >= 0].bincount(minlength=capacity)


def _decide(logits: Tensor, fires: Tensor, active: Tensor) -> tuple[Tensor, Tensor]:
    selected = logits.masked_fill(~active, -math.inf).argmax(1)
    return selected, fires[torch.arange(len(fires)), selected]


def _uses(logits: Tensor, fires: Tensor, labels: Tensor, active: Tensor) -> Tensor:
    """For each slot, the positive examples that it decides rightly."""
    selected, yes = _decide(logits, fires, active)
    return selected[yes & (labels == 1)].bincount(minlength=len(active))
