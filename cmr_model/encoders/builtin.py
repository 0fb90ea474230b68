"""The built-in encoders: one for rows of numbers, and small convolutional ones for images."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor, nn
from torch.nn.functional import affine_grid, grid_sample

from cmr_model.core.problem import HEADS, EncoderSpec
from cmr_model.encoders.heads import Heads
from cmr_verify import InputError


class MLP(nn.Module):
    """Standardises its inputs, and gives concept logits and the embedding they are read from."""

    center: Tensor
    scale: Tensor

    def __init__(
        self, center: Sequence[float], scale: Sequence[float], concepts: int, width: int = 128
    ) -> None:
        super().__init__()
        self.register_buffer("center", torch.tensor(center, dtype=torch.float32))
        self.register_buffer("scale", torch.tensor(scale, dtype=torch.float32))
        self.trunk = nn.Sequential(
            nn.Linear(len(center), width), nn.ReLU(), nn.Linear(width, width), nn.ReLU()
        )
        self.head = nn.Linear(width, concepts)

    def forward(self, inputs: Tensor) -> tuple[Tensor, Tensor]:
        rows = inputs.flatten(1)
        if rows.shape[1] != len(self.center):
            raise InputError(
                f"the model takes {len(self.center)} numbers a row, not {rows.shape[1]}"
            )
        embedding = self.trunk((rows - self.center) / self.scale)
        return self.head(embedding), embedding


class PixelEncoder(nn.Module):
    """Takes pixels as whole numbers from 0 to 255."""

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor]:
        """Concept logits and embeddings."""
        if images.is_floating_point():
            raise InputError("images must be whole numbers from 0 to 255, such as uint8")
        return self.relaxed(images)

    def relaxed(self, images: Tensor) -> tuple[Tensor, Tensor]:
        """The same for any numbers from 0 to 255, so that an audit can follow gradients."""
        raise NotImplementedError


def _block(convolution: nn.Conv2d, *pooling: nn.Module) -> list[nn.Module]:
    """A convolution, any pooling, normalisation and ReLU."""
    return [convolution, *pooling, nn.BatchNorm2d(convolution.out_channels), nn.ReLU(inplace=True)]


def _dense(inputs: int, outputs: int) -> list[nn.Module]:
    return [nn.Linear(inputs, outputs, bias=False), nn.BatchNorm1d(outputs), nn.ReLU()]


def _jitter(pixels: Tensor, amount: float, padding: str = "zeros") -> Tensor:
    """Each image under an affine map whose entries are off by up to that amount."""
    noise = pixels.new_empty(len(pixels), 2, 3).uniform_(-amount, amount)
    maps = torch.eye(2, 3, device=pixels.device) + noise
    grid = affine_grid(maps, list(pixels.shape), align_corners=False)
    return grid_sample(pixels, grid, padding_mode=padding, align_corners=False)


class DigitEncoder(PixelEncoder):
    """From `uint8 [batch, images, channels, 28, 28]` to each image's logits and embedding."""

    def __init__(self, channels: int, concepts: int) -> None:
        super().__init__()
        self.features = nn.Sequential(
            *_block(nn.Conv2d(channels, 32, 5, stride=2, padding=1, bias=False)),
            *_block(nn.Conv2d(32, 48, 3, bias=False), nn.MaxPool2d(2)),
            *_block(nn.Conv2d(48, 96, 3, bias=False)),
            nn.Flatten(),
            *_dense(96 * 3 * 3, 128),
        ).to(memory_format=torch.channels_last)
        self.head = nn.Linear(128, concepts)

    def relaxed(self, images: Tensor) -> tuple[Tensor, Tensor]:
        pixels = images.flatten(0, 1) / 255
        if self.training:
            pixels = _jitter(pixels, 0.12)  # about 7 degrees, 12% in size, 2 pixels
        embedding = self.features(pixels.contiguous(memory_format=torch.channels_last))
        return self.head(embedding).view(images.shape[0], -1), embedding.view(images.shape[0], -1)


class ShallowEncoder(PixelEncoder):
    """For digits too, with few layers, through which bounds stay tight, and no augmentation."""

    def __init__(self, channels: int, concepts: int) -> None:
        super().__init__()
        self.features = nn.Sequential(
            *_block(nn.Conv2d(channels, 16, 4, stride=2, padding=1, bias=False)),
            *_block(nn.Conv2d(16, 32, 4, stride=2, padding=1, bias=False)),
            nn.Flatten(),
            *_dense(32 * 7 * 7, 256),
        ).to(memory_format=torch.channels_last)
        self.head = nn.Linear(256, concepts)

    def relaxed(self, images: Tensor) -> tuple[Tensor, Tensor]:
        embedding = self.features(images.flatten(0, 1) / 255)
        return self.head(embedding).view(images.shape[0], -1), embedding.view(images.shape[0], -1)


class SignEncoder(PixelEncoder):
    """For photographs of one centred object in any light, as `uint8 [batch, 32, 32, 3]`."""

    def __init__(self, concepts: int) -> None:
        super().__init__()
        self.features = nn.Sequential(
            *_block(nn.Conv2d(3, 32, 5, bias=False), nn.MaxPool2d(2)),
            *_block(nn.Conv2d(32, 64, 3, bias=False), nn.MaxPool2d(2)),
            *_block(nn.Conv2d(64, 128, 3, bias=False)),
            nn.Flatten(),
            nn.Dropout(0.3),
            *_dense(128 * 4 * 4, 256),
        ).to(memory_format=torch.channels_last)
        self.head = nn.Linear(256, concepts)

    def relaxed(self, images: Tensor) -> tuple[Tensor, Tensor]:
        pixels = images.permute(0, 3, 1, 2) / 255
        if self.training:
            pixels = _jitter(pixels, 0.15, "border")
        embedding = self.features(_exposed(pixels).contiguous(memory_format=torch.channels_last))
        return self.head(embedding), embedding


def _exposed(pixels: Tensor) -> Tensor:
    """Standardised by the centre, so that a bright sky does not leave the object dark."""
    spread, mean = torch.std_mean(pixels[..., 8:24, 8:24], (1, 2, 3), keepdim=True)
    return ((pixels - mean) / (spread + 0.01)).clamp(-4, 4)


def _digits(
    images: int = 1, channels: int = 1, concepts: int = 10, shallow: bool = False
) -> PixelEncoder:
    """`concepts` counts those of one image. Runs store `images`; the weights serve any number."""
    return (ShallowEncoder if shallow else DigitEncoder)(channels, concepts)


_ENCODERS: dict[str, Callable[..., nn.Module]] = {
    "mlp": MLP,
    HEADS: Heads,
    "digits": _digits,
    "signs": SignEncoder,
}


def build_encoder(spec: EncoderSpec) -> nn.Module:
    """A new encoder as `spec` describes it, initialised from torch's current random state."""
    if spec.name not in _ENCODERS:
        raise InputError(f'"{spec.name}" is not among the built-in encoders')
    return _ENCODERS[spec.name](**spec.options)
