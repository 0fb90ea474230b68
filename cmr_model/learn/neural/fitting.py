"""Training a CMR from start to end: seed the rules, run the loop, measure each epoch, prune."""

import logging
import math
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial

import torch
from torch import Tensor, nn

from cmr_model.core.progress import Epoch, EpochReport, Step
from cmr_model.core.samples import Batch
from cmr_model.learn.neural import hardening
from cmr_model.learn.neural.checkpoint import Checkpoint
from cmr_model.learn.neural.cmr import CMR
from cmr_model.learn.neural.compiling import compile_state, decode
from cmr_model.learn.neural.examples import Examples
from cmr_model.learn.neural.loop import in_order, join, train
from cmr_model.learn.neural.pruning import Seen, prune
from cmr_model.learn.neural.seeding import left_to_learn, reseed, seed
from cmr_model.torch_state import seeded, snapshot
from cmr_verify import InputError

_LIFTS = {"none": 0.0, "auto": 0.5, "full": 1.0}


def fit(
    model: CMR,
    examples: Examples,
    validation: Examples | None,
    first: bool,
    checkpoint: Checkpoint | None = None,
    on_step: Callable[[Step], None] | None = None,
) -> list[Epoch]:
    """Train the model. Only the `first` time are rules seeded; later, it goes on from its own."""
    start(model, examples, validation, first, checkpoint, on_step)
    history = train(
        model,
        examples,
        validation,
        # An early epoch, with a small radius, would validate best.
        replace(model.settings, restore_best=False) if model.settings.robust else model.settings,
        criterion=model.validation_loss,
        before_epoch=partial(_reset_selector, model),
        before_step=partial(setattr, model, "progress"),
        checkpoint=checkpoint,
        on_step=on_step,
    )
    finish(model, examples, validation)
    return history


def fit_concepts(
    model: CMR,
    examples: Examples,
    validation: Examples | None,
    checkpoint: Checkpoint | None = None,
    on_step: Callable[[Step], None] | None = None,
) -> list[Epoch]:
    """Train the encoder on the concept labels, and nothing else."""
    prepare(model, examples)
    if not _trainable(model.encoder):
        return [Epoch(concept_loss(model, examples), None)]
    return _train_concepts(model, examples, validation, checkpoint, on_step)


def _train_concepts(
    model: CMR,
    examples: Examples,
    validation: Examples | None,
    checkpoint: Checkpoint | None,
    on_step: Callable[[Step], None] | None,
) -> list[Epoch]:
    given = _Concepts(model), _with_concept_labels(examples), validation, model.settings
    return train(*given, checkpoint=checkpoint, on_step=on_step, phase="learning the concepts")


def concept_loss(model: CMR, examples: Examples) -> float:
    """The mean loss of the `model`'s concepts on these `examples`."""
    return _mean(_Concepts(model).loss, model, examples)


def prepare(model: CMR, examples: Examples) -> None:
    """Put the `model` on its device, and give it the sizes and the weights of the `examples`."""
    settings = model.settings
    model.to(join(settings).device).eval()
    with seeded(settings.seed), torch.no_grad():
        inputs = next(in_order(examples, settings, model.device)).inputs
        logits, embedding = model.encode(inputs)
        model.selector(model.concepts(logits), embedding)  # gives lazy layers their sizes
        if settings.robust:
            hardening.prepare(model.encoder, model.concepts, settings.robust, inputs)
    model.concepts.balance(examples.concepts, _LIFTS[settings.balance])


def start(
    model: CMR,
    examples: Examples,
    validation: Examples | None,
    first: bool,
    checkpoint: Checkpoint | None = None,
    on_step: Callable[[Step], None] | None = None,
) -> None:
    """All that comes before a training loop, ours or a user's."""
    settings = model.settings
    prepare(model, examples)
    unlabelled = settings.predicted_concepts or bool(examples.concepts.isnan().any())
    if first and unlabelled and _trainable(model.encoder):
        # Seeding needs every concept of every example, so the encoder has to learn them first.
        early = checkpoint and replace(checkpoint, path=checkpoint.path.with_suffix(".concepts"))
        _train_concepts(model, examples, validation, early, on_step)
    with seeded(settings.seed):
        concepts = _concepts(model, examples, unlabelled)
        labels = left_to_learn(model, concepts, examples.tasks)
        if labels.isnan().all():
            logging.getLogger(__name__).info("the guards decide every training example")
        elif first:
            logging.getLogger(__name__).info("searching the training labels for rules")
            seed(model, concepts, labels)
        else:
            reseed(model, concepts, labels, _deciding_slots(model, examples))
        compile_state(model, decode(model).free_to_say_no())


def finish(model: CMR, examples: Examples, validation: Examples | None) -> None:
    """All that comes after the loop."""
    model.eval()
    seen = [
        Seen.of(logits, chosen, batch.tasks)
        for part in filter(None, (examples, validation))
        for batch in in_order(part, model.settings, model.device)
        for _, chosen, logits in [model.observe(batch.inputs, model.taught(batch), batch.tasks)]
    ]
    with torch.no_grad():
        prune(model, *map(torch.cat, zip(*seen, strict=True)))


class _Concepts(nn.Module):
    """The encoder alone, to be trained on the concept labels."""

    def __init__(self, model: CMR) -> None:
        super().__init__()
        self.encoder, self.decoder, self.encode = model.encoder, model.concepts, model.encode

    def loss(self, batch: Batch) -> Tensor:
        logits, _ = self.encode(batch.inputs)
        with torch.autocast(logits.device.type, enabled=False):
            return self.decoder.loss(logits, batch.concepts).mean()


def _with_concept_labels(examples: Examples) -> Examples:
    """As many examples, with those that teach nothing replaced by repeats of the others."""
    useful = (~examples.concepts.isnan().all(1)).nonzero()[:, 0]
    if len(useful) in (0, len(examples)):
        return examples
    return examples.take(useful[torch.arange(len(examples)) % len(useful)])


def _trainable(encoder: nn.Module | None) -> bool:
    return encoder is not None and any(weight.requires_grad for weight in encoder.parameters())


@torch.no_grad()
def _concepts(model: CMR, examples: Examples, unlabelled: bool) -> Tensor:
    if model.encoder is not None and not unlabelled:
        return examples.concepts
    batches = in_order(examples, model.settings, model.device)
    return torch.cat([model.training_concepts(model.encode(b.inputs)[0], b) for b in batches]).cpu()


def _deciding_slots(model: CMR, examples: Examples) -> Tensor:
    """`[N, T]`: the slot behind each yes, and -1 for a no."""
    batches = in_order(examples, model.settings, model.device)
    outputs = (model(batch.inputs, model.taught(batch)) for batch in batches)
    return torch.cat([output.slots.where(output.tasks, -1).cpu() for output in outputs])


def _reset_selector(model: CMR, epoch: int, epochs: int) -> Iterable[nn.Parameter]:
    """Reset every so many epochs, while as many remain for the selector to recover."""
    period = model.settings.reset_every
    if not period or not epoch or epoch % period or epoch + period > epochs:
        return ()
    model.selector.reset()
    roles = model.roles()
    known = model.slots.live & (model.slots.expert | (model.settings.start != "random"))
    for task, slot in known.nonzero().tolist():
        model.selector.aim(task, slot, roles[task, slot])
    return model.selector.parameters()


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
    def right(batch: Batch) -> torch.Tensor:
        missing = batch.tasks.isnan()
        agrees: torch.Tensor = (model(batch.inputs).tasks == batch.tasks) | missing
        is_right: torch.Tensor = agrees.all(1) & ~missing.all(1)
        return is_right.double().mean()

    concepts = 0.0 if model.encoder is None else concept_loss(model, examples)
    if not model.slots.active.any(1).all():
        return concepts, None, None
    labelled = float((~examples.tasks.isnan().all(1)).double().mean())
    accuracy = _mean(right, model, examples) / labelled if labelled else math.nan
    return concepts, _mean(model.loss, model, examples) - concepts, accuracy
