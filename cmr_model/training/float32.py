"""The arithmetic that a proof allows for."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch


@contextmanager
def strict_float32(device: torch.device) -> Iterator[None]:
    """Neither autocast nor TF32, whatever the caller has switched on."""
    backends = torch.backends
    switches: list[Any] = [backends.cuda.matmul, backends.cudnn.conv, backends.mkldnn.matmul]  # type: ignore[attr-defined]
    before = [switch.fp32_precision for switch in switches]
    try:
        for switch in switches:
            switch.fp32_precision = "ieee"
        with torch.autocast(device.type, enabled=False):
            yield
    finally:
        for switch, precision in zip(switches, before, strict=True):
            switch.fp32_precision = precision
