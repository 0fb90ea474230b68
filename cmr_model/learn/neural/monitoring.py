"""Measuring a model between epochs, without changing how it trains."""

import math
from collections.abc import Callable

import torch

from cmr_model.core.progress import Epoch, EpochReport, Step
from cmr_model.learn.neural.cmr import CMR
from cmr_model.learn.neural.examples import Batch, Examples
from cmr_model.learn.neural.loop import in_order
from cmr_model.torch_state import seeded, snapshot
from cmr_verify import InputError


def each_epoch(
    model: CMR,
    examples: Examples,
    on_epoch: Callable[[EpochReport], None],
    on_step: Callable[[Step], None] | None,
) -> Callable[[Step], None]:
    """A callback for the loop's steps that also reports on these examples after every epoch."""

    def report(step: Step) -> None:
        if on_step:
            on_step(step)
        if step.finished:
            number, epoch = step.finished
            with seeded(0):
                figures = _measure(model, examples)
            before = model.slots.guards.plan, snapshot(model.slots)
            on_epoch(EpochReport(number, epoch.loss, *figures))
            same = all(map(torch.equal, before[1].values(), snapshot(model.slots).values()))
            if model.slots.guards.plan is not before[0] or not same:
                hint = "an earlier epoch may be restored: edit between two calls of fit"
                raise InputError("on_epoch cannot edit the rules", hint)

    return report


def losses(model: CMR, examples: Examples, validation: Examples | None) -> Epoch:
    """Those that the loop records, of the model as it is."""
    held_out = _mean(model.validation_loss, model, validation) if validation else None
    return Epoch(_mean(model.loss, model, examples), held_out)


@torch.no_grad()
def _mean(loss: Callable[[Batch], torch.Tensor], model: CMR, examples: Examples) -> float:
    batches = in_order(examples, model.settings, model.device)
    return sum(float(loss(batch)) * len(batch.tasks) for batch in batches) / len(examples)


def _measure(model: CMR, examples: Examples) -> tuple[float, float | None, float | None]:
    def concept_loss(batch: Batch) -> torch.Tensor:
        return model.concepts.loss(model.encode(batch.inputs)[0], batch.concepts).mean()

    def right(batch: Batch) -> torch.Tensor:
        missing = batch.tasks.isnan()
        agrees: torch.Tensor = (model(batch.inputs).tasks == batch.tasks) | missing
        return (agrees.all(1) & ~missing.all(1)).double().mean()

    concepts = 0.0 if model.encoder is None else _mean(concept_loss, model, examples)
    if not model.slots.active.any(1).all():
        return concepts, None, None
    labelled = float((~examples.tasks.isnan().all(1)).double().mean())
    accuracy = _mean(right, model, examples) / labelled if labelled else math.nan
    return concepts, _mean(model.loss, model, examples) - concepts, accuracy
