"""The training loop, for any module with a `loss(batch)`.

One loop serves CPU, CUDA, mixed precision and `torchrun`. The order of examples, the random state
and the learning rate are functions of the seed and the epoch, so a checkpoint needs to hold only
weights and optimiser moments for a resumed run to end exactly as an unbroken one.
"""

import atexit
import logging
import math
import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, distributed, nn

from cmr_model.core.progress import Epoch, Step
from cmr_model.core.samples import Batch
from cmr_model.core.settings import Schedule
from cmr_model.learn.neural.checkpoint import Checkpoint, Progress
from cmr_model.learn.neural.examples import Examples
from cmr_model.torch_state import pick_device, seeded, snapshot, to_device
from cmr_verify import InputError
from cmr_verify.toolkit import counted

_WARM_UP = 0.15  # of the steps
_MIXED = {"bf16": torch.bfloat16, "fp16": torch.float16}


class _Loss(nn.Module):
    """Data parallelism wraps `forward`, so the loss has to be one."""

    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model = model

    def forward(self, batch: Batch) -> Any:
        return self.model.loss(batch)


def train(
    model: nn.Module,
    examples: Examples,
    validation: Examples | None,
    schedule: Schedule,
    *,
    criterion: Callable[[Batch], Tensor] | None = None,
    before_epoch: Callable[[int, int], Iterable[nn.Parameter]] | None = None,
    before_step: Callable[[float], None] = lambda share: None,
    rates: Mapping[nn.Parameter, float] | None = None,
    checkpoint: Checkpoint | None = None,
    on_step: Callable[[Step], None] | None = None,
    phase: str = "training the network",
) -> list[Epoch]:
    """Minimise `model.loss` with AdamW, and leave the model in evaluation mode.

    `criterion` scores validation batches in place of the loss. `before_epoch(epoch, epochs)` may
    re-initialise parameters, and returns them. `before_step` gets the share of the steps that is
    done. `rates` gives some parameters a learning rate of their own. `batch_size` counts the
    examples of all processes. `phase` says in the log what is being done.
    """
    process = join(schedule)
    device, rank, ranks = process.device, process.rank, process.count
    steps = math.ceil(len(examples) / schedule.batch_size)
    if len(examples) // steps < ranks:
        raise InputError(f"a batch is too small for {ranks} processes")
    epochs = schedule.epochs or min(max(math.ceil(1000 / steps), 5), 50)
    model.to(device)
    by_rate: dict[float, list[nn.Parameter]] = {}
    for parameter in (each for each in model.parameters() if each.requires_grad):
        rate = (rates or {}).get(parameter, schedule.learning_rate)
        by_rate.setdefault(rate, []).append(parameter)
    groups = [{"params": parameters} for parameters in by_rate.values()]
    adam = torch.optim.AdamW(groups, weight_decay=schedule.weight_decay, fused=True)
    progress = checkpoint.restore(model, adam) if checkpoint else Progress()
    narrow = _MIXED.get(schedule.mixed_precision)
    scaler = torch.GradScaler(device.type, enabled=narrow == torch.float16)
    if progress.scaler:
        scaler.load_state_dict(progress.scaler)
    loss_of = process.parallel(_Loss(model))
    report = on_step if on_step and not rank else lambda step: None
    resumed = f", of which {len(progress.history)} are done" * bool(progress.history)
    logging.getLogger(__name__).info("%s for %s%s", phase, counted(epochs, "epoch"), resumed)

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
                before_step(done / (epochs * steps))
                for group, peak in zip(adam.param_groups, by_rate, strict=True):
                    group["lr"] = peak * _one_cycle((done + 0.5) / (epochs * steps))
                share = len(mine[step]) * ranks / len(whole[step])
                with torch.autocast(device.type, narrow, enabled=narrow is not None):
                    loss = loss_of(to_device(batch, device)).float() * share
                total += _finite(process.mean(loss.detach()), "loss", epoch) / steps
                adam.zero_grad()
                scaler.scale(loss).backward()
                scaler.step(adam)
                scaler.update()
                report(Step(done + 1, epochs * steps))
        model.eval()
        held_out = None
        if validation:
            mean = _mean(criterion or _Loss(model), validation, schedule, device)
            held_out = _finite(process.first(mean), "validation loss", epoch)
        losses = [past.validation_loss or 0.0 for past in progress.history]
        if (
            schedule.restore_best
            and held_out is not None
            and held_out <= min(losses, default=math.inf)
        ):
            progress.best = snapshot(model)
        progress.history.append(Epoch(total, held_out))
        if checkpoint and not rank:
            progress.scaler = scaler.state_dict()
            checkpoint.save(model, adam, progress)
        report(Step((epoch + 1) * steps, epochs * steps, (epoch + 1, progress.history[-1])))

    if progress.best:
        model.load_state_dict(progress.best)
    for buffer in model.buffers() if ranks > 1 else ():
        buffer.copy_(process.first(buffer))  # batch statistics differ between processes
    model.eval().zero_grad()
    return progress.history


def in_order(examples: Examples, schedule: Schedule, device: torch.device) -> Iterator[Batch]:
    """All the examples, in batches on the device."""
    indices = torch.arange(len(examples)).split(2 * schedule.batch_size)
    for batch in examples.batches(indices, schedule.workers, torch.Generator()):
        yield to_device(batch, device)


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


@dataclass(frozen=True)
class Process:
    """This process among `count`."""

    device: torch.device
    rank: int = 0
    count: int = 1

    def parallel(self, module: nn.Module) -> nn.Module:
        """The module, with its gradients averaged over the processes."""
        if self.count == 1:
            return module
        return nn.parallel.DistributedDataParallel(module, find_unused_parameters=True)

    def mean(self, value: Tensor) -> Tensor:
        """Of every process's value."""
        if self.count > 1:
            distributed.all_reduce(value := value / self.count)
        return value

    def first(self, value: Tensor) -> Tensor:
        """Process 0's value."""
        if self.count > 1:
            distributed.broadcast(value := value.contiguous(), 0)
        return value


def join(schedule: Schedule) -> Process:
    """Pick the device, and join the other processes if there are some."""
    device = pick_device(schedule.device)
    if device.type == "cpu" and schedule.mixed_precision == "fp16":
        raise InputError("fp16 needs a CUDA device", "on a CPU, use bf16")
    if int(os.environ.get("WORLD_SIZE", 1)) == 1:
        return Process(device)
    if device.type == "cuda":
        torch.cuda.set_device(int(os.environ.get("LOCAL_RANK", 0)) % torch.cuda.device_count())
    if not distributed.is_initialized():
        distributed.init_process_group("nccl" if device.type == "cuda" else "gloo")
        atexit.register(_leave)
    return Process(device, distributed.get_rank(), distributed.get_world_size())


def _leave() -> None:
    if distributed.is_initialized():
        distributed.destroy_process_group()
