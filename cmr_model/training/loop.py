"""The training loop, for any module with a `loss(batch)`.

One loop serves CPU, CUDA, mixed precision and `torchrun`. The order of examples, the random state
and the learning rate are functions of the seed and the epoch, so a checkpoint needs to hold only
weights and optimiser moments for a resumed run to end exactly as an unbroken one.
"""

import math
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from accelerate import Accelerator
from accelerate.state import AcceleratorState
from accelerate.utils import DistributedDataParallelKwargs, broadcast, send_to_device
from torch import Tensor, nn

from cmr_model.core.progress import Epoch, Step
from cmr_model.core.settings import Schedule
from cmr_model.training.checkpoint import Checkpoint, Progress
from cmr_model.training.examples import Batch, Examples
from cmr_model.training.storage import snapshot
from cmr_verify import InputError

_WARM_UP = 0.15  # of the steps


class _Loss(nn.Module):
    """Data parallelism and autocast wrap `forward`, so the loss has to be one."""

    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model = model

    def forward(self, batch: Batch) -> Any:
        return self.model.loss(batch)


def pick_device(name: str) -> torch.device:
    """The named device; "auto" is CUDA when there is one."""
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    if name.startswith("cuda") and not torch.cuda.is_available():
        raise InputError("there is no CUDA device")
    return torch.device(name)


def start_accelerator(schedule: Schedule) -> Accelerator:
    """Pick the device, and join the other processes under `torchrun`."""
    cpu = pick_device(schedule.device).type == "cpu"
    if cpu and schedule.mixed_precision == "fp16":
        raise InputError("fp16 needs a CUDA device", "on a CPU, use bf16")
    # Accelerate remembers its first configuration for the life of the process.
    AcceleratorState._reset_state(reset_partial_state=True)
    unused = DistributedDataParallelKwargs(find_unused_parameters=True)
    return Accelerator(cpu=cpu, mixed_precision=schedule.mixed_precision, kwargs_handlers=[unused])


def train(
    model: nn.Module,
    examples: Examples,
    validation: Examples | None,
    schedule: Schedule,
    *,
    criterion: Callable[[Batch], Tensor] | None = None,
    before_epoch: Callable[[int, int], Iterable[nn.Parameter]] | None = None,
    checkpoint: Checkpoint | None = None,
    on_step: Callable[[Step], None] | None = None,
) -> list[Epoch]:
    """Minimise `model.loss` with AdamW, and leave the model in evaluation mode.

    `criterion` scores validation batches in place of the loss. `before_epoch(epoch, epochs)` may
    re-initialise parameters, and returns them. `batch_size` counts the examples of all processes.
    """
    accelerator = start_accelerator(schedule)
    steps = math.ceil(len(examples) / schedule.batch_size)
    if len(examples) // steps < accelerator.num_processes:
        raise InputError(f"a batch is too small for {accelerator.num_processes} processes")
    epochs = schedule.epochs or min(max(math.ceil(1000 / steps), 5), 50)
    model.to(accelerator.device)
    trainable = [parameter for parameter in model.parameters() if parameter.requires_grad]
    adam = torch.optim.AdamW(trainable, weight_decay=schedule.weight_decay, fused=True)
    progress = checkpoint.restore(model, adam) if checkpoint else Progress()
    if progress.scaler:
        accelerator.scaler.load_state_dict(progress.scaler)
    loss_of, optimiser = accelerator.prepare(_Loss(model), adam)
    rank, ranks = accelerator.process_index, accelerator.num_processes
    report = on_step if on_step and accelerator.is_main_process else lambda step: None

    for epoch in range(len(progress.history), epochs):
        with seeded(schedule.seed, epoch):
            for parameter in before_epoch(epoch, epochs) if before_epoch else ():
                adam.state.pop(parameter, None)
            whole = torch.randperm(len(examples)).tensor_split(steps)
        mine = [indices.tensor_split(ranks)[rank] for indices in whole]
        model.train()
        total = 0.0
        with seeded(schedule.seed, epoch, 1 + rank):
            for step, batch in enumerate(examples.batches(mine, schedule.workers)):
                done = epoch * steps + step
                rate = schedule.learning_rate * _one_cycle((done + 0.5) / (epochs * steps))
                adam.param_groups[0]["lr"] = rate
                share = len(mine[step]) * ranks / len(whole[step])
                loss = loss_of(send_to_device(batch, accelerator.device)) * share
                total += _finite(accelerator.reduce(loss.detach(), "mean"), "loss", epoch) / steps
                optimiser.zero_grad()
                accelerator.backward(loss)
                optimiser.step()
                report(Step(done + 1, epochs * steps))
        model.eval()
        held_out = None
        if validation:
            mean = _mean(criterion or _Loss(model), validation, schedule, accelerator.device)
            held_out = _finite(broadcast(mean), "validation loss", epoch)
        losses = [past.validation_loss or 0.0 for past in progress.history]
        if (
            schedule.restore_best
            and held_out is not None
            and held_out <= min(losses, default=math.inf)
        ):
            progress.best = snapshot(model)
        progress.history.append(Epoch(total, held_out))
        if checkpoint and accelerator.is_main_process:
            progress.scaler = accelerator.scaler.state_dict() if accelerator.scaler else {}
            checkpoint.save(model, adam, progress)
        report(Step((epoch + 1) * steps, epochs * steps, (epoch + 1, progress.history[-1])))

    if progress.best:
        model.load_state_dict(progress.best)
    for buffer in model.buffers() if ranks > 1 else ():
        buffer.copy_(broadcast(buffer.contiguous()))  # batch statistics differ between processes
    model.eval().zero_grad()
    return progress.history


@contextmanager
def seeded(*key: int) -> Iterator[None]:
    """Draw random numbers that depend on the key alone, and leave the caller's stream as it was."""
    devices = [torch.cuda.current_device()] if torch.cuda.is_initialized() else []
    before, torch.backends.cudnn.deterministic = torch.backends.cudnn.deterministic, True
    try:
        with torch.random.fork_rng(devices):
            torch.manual_seed(int(np.random.SeedSequence([len(key), *key]).generate_state(1)[0]))
            yield
    finally:
        torch.backends.cudnn.deterministic = before


def in_order(examples: Examples, schedule: Schedule, device: torch.device) -> Iterator[Batch]:
    """All the examples, in batches on the device."""
    indices = torch.arange(len(examples)).split(2 * schedule.batch_size)
    for batch in examples.batches(indices, schedule.workers):
        yield send_to_device(batch, device)


@torch.no_grad()
def _mean(
    loss_of: Callable[[Batch], Tensor], examples: Examples, schedule: Schedule, device: torch.device
) -> Tensor:
    sums = [loss_of(batch) * len(batch.tasks) for batch in in_order(examples, schedule, device)]
    return torch.stack(sums).sum() / len(examples)


def _one_cycle(fraction: float) -> float:
    return min(fraction / _WARM_UP, (1 - fraction) / (1 - _WARM_UP))


def _finite(loss: Tensor, what: str, epoch: int) -> float:
    if not math.isfinite(value := float(loss)):
        raise InputError(
            f"training stopped in epoch {epoch + 1}: the {what} is {value}",
            "look for NaN or huge values in the inputs, or lower the learning rate",
        )
    return value
