"""The arithmetic that a proof allows for."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from threading import Lock
from typing import Any

import torch

# Torch's switches belong to the process: the first thread in sets them, the last one out restores.
_lock = Lock()
_inside: Counter[str] = Counter()
_undo = ExitStack()


@contextmanager
def strict_float32(device: torch.device) -> Iterator[None]:
    """Neither autocast, TF32 nor bfloat16 kernels, whatever the caller has switched on."""
    with _lock:
        if device.type not in _inside:
            _switch_off(cudnn=device.type == "cuda")
        _inside[device.type] += 1
    try:
        with torch.autocast(device.type, enabled=False):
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
