"""Weights as they are stored."""

import torch
from torch import Tensor, nn


def snapshot(model: nn.Module) -> dict[str, Tensor]:
    """A copy of the weights in the form safetensors takes: on the CPU, contiguous, unshared."""
    return {
        name: tensor.to("cpu", copy=True, memory_format=torch.contiguous_format).contiguous()
        for name, tensor in model.state_dict().items()
    }
