"""What torch keeps for the whole process: devices, random numbers, and the kind of arithmetic."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from threading import Lock
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from cmr_verify import InputError

# Torch's switches belong to the process: the first thread in sets them, the last one out restores.
_lock = Lock()
_inside: Counter[str] = Counter()
_undo = ExitStack()


def pick_device(name: str) -> torch.device:
    """The named device; "auto" is CUDA when there is one."""
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    if name.startswith("cuda") and not torch.cuda.is_available():
        raise InputError("there is no CUDA device")
    return torch.device(name)


def to_device(data: Any, device: torch.device) -> Any:
    """Whatever a `DataLoader` collates, with its tensors on the device."""
    if hasattr(data, "to"):
        return data.to(device)
    kind: Any = type(data)
    if isinstance(data, Mapping):
        return kind({key: to_device(value, device) for key, value in data.items()})
    if isinstance(data, list | tuple):
        return getattr(kind, "_make", kind)(to_device(part, device) for part in data)
    return data


def snapshot(model: nn.Module) -> dict[str, Tensor]:
    """A copy of the weights in the form safetensors takes: on the CPU, contiguous, unshared."""
    return {
        name: tensor.to("cpu", copy=True, memory_format=torch.contiguous_format).contiguous()
        for name, tensor in model.state_dict().items()
    }


def seeded(*key: int) -> AbstractContextManager[None]:
    """Draw random numbers that depend on the key alone, and leave the caller's stream as it was."""
    return manually_seeded(int(np.random.SeedSequence([len(key), *key]).generate_state(1)[0]))


@contextmanager
def manually_seeded(seed: int) -> Iterator[None]:
    """The same for one of torch's own seeds."""
    devices = [torch.cuda.current_device()] if torch.cuda.is_initialized() else []
    before, torch.backends.cudnn.deterministic = torch.backends.cudnn.deterministic, True
    try:
        with torch.random.fork_rng(devices):
            # `torch.manual_seed` would also seed every device that is not forked.
            torch.default_generator.manual_seed(seed)
            if devices:
                torch.cuda.manual_seed(seed)
            yield
    finally:
        torch.backends.cudnn.deterministic = before


@contextmanager
def strict_float32(device: torch.device) -> Iterator[None]:
    """Neither autocast, TF32 nor bfloat16 kernels, whatever the caller has switched on."""
    with _lock:
        if device.type not in _inside:
            _switch_off(cudnn=device.type == "cuda")
        _inside[device.type] += 1
    try:
        is_on = torch.is_autocast_enabled(device.type)
        with torch.autocast(device.type, enabled=False) if is_on else nullcontext():
            yield
    finally:
        with _lock:
            _inside[device.type] -= 1
            if not _inside.total():
                _inside.clear()
                _undo.close()


def _switch_off(cudnn: bool) -> None:
    """Torch has an old and a new set of switches, and reading the old raises if they disagree."""
    backends: Any = torch.backends
    cpu = backends.mkldnn
    switches = [backends.cuda.matmul, cpu.matmul, cpu.conv, cpu.rnn]
    if cudnn:
        switches += [backends.cudnn.conv, backends.cudnn.rnn]
    _undo.callback(_restore, switches, [switch.fp32_precision for switch in switches])
    for switch in switches:
        switch.fp32_precision = "ieee"
    _undo.callback(torch.set_float32_matmul_precision, torch.get_float32_matmul_precision())
    torch.set_float32_matmul_precision("highest")
    if cudnn:
        try:
            allowed = backends.cudnn.allow_tf32
        except RuntimeError:  # It disagrees with "ieee".
            allowed = True
        _undo.callback(setattr, backends.cudnn, "allow_tf32", allowed)
        backends.cudnn.allow_tf32 = False
        backends.cudnn.conv.fp32_precision = backends.cudnn.rnn.fp32_precision = "ieee"


def _restore(switches: Sequence[Any], precisions: Sequence[str]) -> None:
    for switch, precision in zip(switches, precisions, strict=True):
        switch.fp32_precision = "none"  # A value that it inherited should stay inherited.
        if switch.fp32_precision != precision:
            switch.fp32_precision = precision
