"""The self-explaining network as a plain module: f(x) = Σ θ_i(x) h_i(x).

The paper's penalty asks f to act, locally, as if θ were constant. By the product rule

    ∇f − θᵀ J_h = Σ h_i ∇θ_i,

which is the gradient of f with h held fixed: one backward pass through θ, and no Jacobian of h.

The architectures are those of the paper's appendix A.2. Every operation is a module, and none is in
place or used twice, because LRP works by hooks on modules. None mixes the examples of a batch, so
the gradient of a sum is each example's own gradient.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from io import BytesIO
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits, mse_loss, pad
from torchvision.utils import save_image

from cmr_model.core.samples import Batch
from cmr_model.core.vocabulary import Vocabulary
from cmr_model.research.senn.settings import SennSettings
from cmr_verify import InputError

_PENALISED = 0.25  # of a batch of images, which is a random sample: the mean stays unbiased


class Outputs(NamedTuple):
    """What the model makes of a batch."""

    logits: Tensor  # [B, T]
    relevances: Tensor  # [B, T, C], θ
    concepts: Tensor  # [B, C], h


class SENN(nn.Module):
    """Weighs concepts by relevances that depend on the input. `exclusive` tasks are classes."""

    def __init__(
        self, shape: Sequence[int], tasks: int, exclusive: bool, settings: SennSettings
    ) -> None:
        super().__init__()
        self.exclusive, self.settings = exclusive, settings
        self.scaler = Scaler(shape)
        self.decoder: nn.Module | None = None
        if len(shape) == 1:
            self.encoder, theta = table_networks(shape[0], tasks)
        else:
            self.encoder, theta, self.decoder = image_networks(
                self.scaler.shape, settings.network, settings.learned_concepts, tasks
            )
        self.parametriser = nn.Sequential(theta, Centred()) if exclusive else theta
        self.aggregator = Sum()

    @property
    def device(self) -> torch.device:
        """Where the model is."""
        return self.scaler.center.device

    def forward(self, scaled: Tensor) -> Outputs:
        """The logits of inputs that have been through `scaler`, and what they are the sum of."""
        relevances, concepts = self.parametriser(scaled), self.encoder(scaled)
        return Outputs(self.aggregator(relevances, concepts), relevances, concepts)

    def probabilities(self, logits: Tensor) -> Tensor:
        """The probability of each task."""
        return logits.softmax(-1) if self.exclusive else logits.sigmoid()

    def loss(self, batch: Batch) -> Tensor:
        """Classification, the penalty, and for learned concepts reconstruction and sparsity."""
        settings, x = self.settings, self.scaler(batch.inputs)
        if self.decoder is not None and self.training:
            x = augmented(x, settings.shift, settings.mirror)
        loss: Tensor
        concepts = self.encoder(x).to(x.dtype)  # under mixed precision, sums stay exact
        if settings.penalty:
            size = len(x) if self.decoder is None else math.ceil(_PENALISED * len(x))
            relevances, penalty = self.penalised(x[:size], concepts[:size], exact=size == len(x))
            if size < len(x):
                relevances = torch.cat([relevances, self.parametriser(x[size:])])
            loss = settings.penalty * penalty.mean()
        else:
            relevances, loss = self.parametriser(x), x.new_zeros(())
        loss = loss + self._misfit(self.aggregator(relevances, concepts), batch.tasks).mean()
        if self.decoder is None:
            return loss
        error = mse_loss(self.decoder(concepts).to(x.dtype), x.flatten(1))
        size_of_code: Tensor = concepts.abs().sum(1).mean()
        return loss + settings.reconstruction * error + settings.sparsity * size_of_code

    @torch.enable_grad()
    def penalised(self, scaled: Tensor, concepts: Tensor, exact: bool) -> tuple[Tensor, Tensor]:
        """θ, and each example's ‖∇f − θᵀ J_h‖ over all tasks (the Frobenius norm).

        The `exact` norm takes a backward pass for each task. Otherwise one pass, on the tasks
        summed with random signs, gives a norm whose square is right on average.
        """
        x = scaled.detach().requires_grad_()
        relevances = self.parametriser(x)
        logits = self.aggregator(relevances, concepts)  # `concepts` does not depend on this x
        sums = logits.T if exact else [(logits * (2 * torch.randint_like(logits, 2) - 1)).sum(1)]
        rows = [torch.autograd.grad(each.sum(), x, create_graph=True)[0] for each in sums]
        return relevances, torch.linalg.vector_norm(torch.stack(rows, 1).flatten(1), dim=1)

    def _misfit(self, logits: Tensor, labels: Tensor) -> Tensor:
        """Each example's negative log-likelihood. Missing labels add nothing."""
        known = labels.nan_to_num()
        if self.exclusive:
            return -(known * logits.log_softmax(1)).sum(1)
        terms = binary_cross_entropy_with_logits(logits, known, reduction="none")
        return terms.masked_fill(labels.isnan(), 0).sum(1)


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


_CHANNELS = (1, 3)


class Scaler(nn.Module):
    """Scales each column of a row, or each channel of an image, which it puts channels first."""

    center: Tensor
    scale: Tensor

    def __init__(self, given: Sequence[int]) -> None:
        super().__init__()
        self.given = given = tuple(given)
        self.channels_last = len(given) == 3 and given[0] not in _CHANNELS
        if not all(given) or not 1 <= len(given) <= 3 or (
            self.channels_last and given[2] not in _CHANNELS
        ):  # fmt: skip
            hint = "a SENN reads rows of numbers, or images with 1 or 3 channels"
            raise InputError(f"an input has shape {list(given)}", hint)
        self.shape = tuple(self.arranged(torch.empty(0, *given)).shape[1:])
        statistics = (self.shape[0], *[1] * (len(self.shape) - 1))
        self.register_buffer("center", torch.zeros(statistics))
        self.register_buffer("scale", torch.ones(statistics))

    def forward(self, inputs: Tensor) -> Tensor:
        return (self.arranged(inputs) - self.center) / self.scale

    def arranged(self, inputs: Tensor) -> Tensor:
        """Rows as they are, and images as `[batch, channels, height, width]`."""
        if len(self.given) == 2:
            return inputs[:, None]
        return inputs.movedim(3, 1) if self.channels_last else inputs

    def fit(self, inputs: Tensor, scaling: str) -> None:
        """To mean 0 and variance 1, or to the range 0 to 1. Yes/no columns stay 0 and 1."""
        for at, values in enumerate(self.arranged(inputs).unbind(1)):
            values = values.double()
            if ((values == 0) | (values == 1)).all():
                continue
            low, high = values.aminmax()
            standard = torch.std_mean(values, correction=0)
            scale, self.center[at] = standard if scaling == "standard" else (high - low, low)
            self.scale[at] = scale if high > low else 1


def augmented(images: Tensor, shift: int, mirror: bool) -> Tensor:
    """Images moved by up to `shift` pixels each way, and with `mirror` half of them flipped."""
    size, device = len(images), images.device
    if mirror:
        images = images.where(torch.rand(size, 1, 1, 1, device=device) < 0.5, images.flip(3))
    if not shift:
        return images
    height, width = images.shape[2:]
    views = pad(images, [shift] * 4, "replicate").unfold(2, height, 1).unfold(3, width, 1)
    down, across = torch.randint(2 * shift + 1, (2, size), device=device)
    return views[torch.arange(size, device=device), :, down, across]


PROTOTYPES = 8  # for each end of each concept


@dataclass(frozen=True)
class Explanations:
    """Arrays with a row for each input. A task's logit is the sum of its `contributions`.

    Attributes:
        vocabulary: The names of the tasks, and whether they are the classes of one label.
        names: The names of the concepts.
        rows: Each input's number in its source.
        concepts: `[rows, concepts]`, the concepts' values h.
        relevances: `[rows, tasks, concepts]`, the weight θ of each concept for each task.
        scores: `[rows, tasks]`, the tasks' probabilities.
    """

    vocabulary: Vocabulary
    names: tuple[str, ...]
    rows: NDArray[np.int64]
    concepts: NDArray[np.float32]
    relevances: NDArray[np.float32]
    scores: NDArray[np.float32]

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def contributions(self) -> NDArray[np.float32]:
        """`[rows, tasks, concepts]`: θ times h."""
        return self.relevances * self.concepts[:, None]

    @property
    def tasks(self) -> NDArray[np.bool_]:
        """The decisions: the likeliest class, or each task that is likelier than not."""
        if not self.vocabulary.exclusive:
            return self.scores > 0.5
        classes = np.eye(len(self.vocabulary.tasks), dtype=np.bool_)
        return np.asarray(classes[self.scores.argmax(1)])

    def classes(self) -> list[str | None]:
        """Each row's one true task, or None where none or several are true."""
        names = self.vocabulary.tasks
        return [names[row.argmax()] if row.sum() == 1 else None for row in self.tasks]


class Prototypes(NamedTuple):
    """The training examples on which each concept is highest, and those on which it is lowest."""

    rows: Tensor  # [concepts, 2, examples]
    images: Tensor | None  # [concepts, 2, examples, channels, height, width]; never saved

    def png(self) -> bytes:
        """A line for each concept: the highest on the left, a gap, the lowest on the right."""
        if self.images is None:
            hint = (
                "draw them in the process that trains it, or with `cmr-model train "
                "--prototype-picture`"
            )
            raise InputError("a run holds no training images", hint)
        concepts, _, count, *shape = self.images.shape
        images = self.images.float()
        images = (images - images.min()) / (images.max() - images.min()).clamp_min(1e-12)
        grid = images.new_ones(concepts, 2 * count + 1, *shape)
        grid[:, :count], grid[:, count + 1 :] = images.unbind(1)
        file = BytesIO()
        save_image(grid.flatten(0, 1), file, format="png", nrow=2 * count + 1, pad_value=1)
        return file.getvalue()
