"""The architectures of the paper's appendix A.2.

Every operation is a module, and none is in place or used twice: LRP works by hooks on modules.
None mixes the examples of a batch, so the gradient of a sum is each example's own gradient.
"""

import math
from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn

from cmr_verify import InputError

Shape = Sequence[int]
_SMALLEST = {"lenet": 16, "vgg": 32}


def table_networks(features: int, tasks: int) -> tuple[nn.Module, nn.Module]:
    """h, which is the input and a constant, and θ."""
    hidden = _dense([features, 10, 5, 5], nn.Tanh)
    return nn.ConstantPad1d((0, 1), 1.0), nn.Sequential(*hidden, *_head(5, tasks, features + 1))


def image_networks(
    shape: Shape, network: str, concepts: int, tasks: int
) -> tuple[nn.Module, nn.Module, nn.Module]:
    """h, θ and the decoder, for images `[channels, height, width]`."""
    if min(shape[1:]) < (least := _SMALLEST[network]):
        size = f"{shape[1]}×{shape[2]}"
        raise InputError(f"the network {network} needs images of {least}×{least} or more: {size}")
    layers, width = _lenet(shape)
    encoder = nn.Sequential(*layers, nn.Linear(width, concepts))
    layers, width = _lenet(shape) if network == "lenet" else _vgg(shape)
    parametriser = nn.Sequential(*layers, *_head(width, tasks, concepts))
    decoder = nn.Sequential(*_dense([concepts, 128], nn.ReLU), nn.Linear(128, math.prod(shape)))
    return encoder, parametriser, decoder


class Centred(nn.Module):
    """Relevances less their mean over the classes, which a softmax would leave arbitrary."""

    def forward(self, relevances: Tensor) -> Tensor:
        return relevances - relevances.mean(1, keepdim=True)


class Sum(nn.Module):
    """The aggregator."""

    def forward(self, relevances: Tensor, concepts: Tensor) -> Tensor:
        return (relevances * concepts[:, None]).sum(2)


def _lenet(shape: Shape) -> tuple[list[nn.Module], int]:
    layers = _convolutions([shape[0], 10, 20], size=5, padding=0)
    return layers, 20 * math.prod(side // 4 - 3 for side in shape[1:])


def _vgg(shape: Shape) -> tuple[list[nn.Module], int]:
    layers = _convolutions([shape[0], 64, 128, 256, 512, 512], size=3, padding=1)
    layers += _dense([512 * math.prod(side // 32 for side in shape[1:]), 256, 128], nn.ReLU)
    for layer in layers:  # seven layers without normalisation: the default start would fade out
        if isinstance(layer, nn.Conv2d | nn.Linear):
            nn.init.kaiming_normal_(layer.weight, nonlinearity="linear")
    return layers, 128


def _convolutions(channels: Shape, size: int, padding: int) -> list[nn.Module]:
    layers: list[nn.Module] = []
    for before, after in pairwise(channels):
        convolution = nn.Conv2d(before, after, size, padding=padding)
        layers += [convolution.to(memory_format=torch.channels_last), nn.MaxPool2d(2), nn.ReLU()]
    return [*layers, nn.Flatten()]


def _dense(widths: Shape, activation: type[nn.Module]) -> list[nn.Module]:
    return [layer for pair in pairwise(widths) for layer in (nn.Linear(*pair), activation())]


def _head(width: int, tasks: int, concepts: int) -> list[nn.Module]:
    """θ starts near a constant: training sets out from a model that is linear in the concepts."""
    linear = nn.Linear(width, tasks * concepts)
    with torch.no_grad():
        linear.weight.mul_(0.1)
        linear.bias.uniform_(-1, 1).div_(math.sqrt(concepts))
    return [linear, nn.Unflatten(1, (tasks, concepts))]
