"""Where training runs: one device, or one in each of the processes that `torchrun` starts."""

import atexit
import os
from dataclasses import dataclass

import torch
from torch import Tensor, distributed, nn

from cmr_model.core.settings import Schedule
from cmr_model.torch_state import pick_device
from cmr_verify import InputError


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
