"""What stored files share: tensors as safetensors, and a named, versioned JSON header."""

import json
from typing import Any

import torch
from torch import Tensor, nn

from cmr_verify import InputError
from cmr_verify.files import PathLike


def snapshot(model: nn.Module) -> dict[str, Tensor]:
    """A copy of the weights in the form safetensors takes: on the CPU, contiguous, unshared."""
    return {
        name: tensor.to("cpu", copy=True, memory_format=torch.contiguous_format).contiguous()
        for name, tensor in model.state_dict().items()
    }


def read_header(text: str, path: PathLike, name: str, version: int) -> dict[str, Any]:
    """A JSON object of that format, at that version or an older one."""
    try:
        header = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is not valid JSON: {error}") from None
    if not isinstance(header, dict) or header.get("format") != name:
        raise InputError(f"{path} is not a {name} file")
    if header.get("version") not in range(1, version + 1):
        raise InputError(
            f"{path} has version {header.get('version')}, and this release reads up to {version}",
            "upgrade cmr-verify",
        )
    return header
