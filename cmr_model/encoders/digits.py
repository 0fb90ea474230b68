"""A small convolutional network for MNIST images, shared by all images of an example."""

import torch
from torch import Tensor, nn

from cmr_model.encoders.pixels import PixelEncoder, block, jitter

_EMBEDDING = 128
_JITTER = 0.12  # of each entry of the affine map: about 7 degrees, 12% in size, 2 pixels


class DigitEncoder(PixelEncoder):
    """From `uint8 [batch, images, channels, 28, 28]` to each image's logits and embedding."""

    def __init__(self, channels: int, concepts: int) -> None:
        super().__init__()
        self.features = nn.Sequential(
            *block(nn.Conv2d(channels, 32, 5, stride=2, padding=1, bias=False)),
            *block(nn.Conv2d(32, 48, 3, bias=False), nn.MaxPool2d(2)),
            *block(nn.Conv2d(48, 96, 3, bias=False)),
            nn.Flatten(),
            nn.Linear(96 * 3 * 3, _EMBEDDING, bias=False),
            nn.BatchNorm1d(_EMBEDDING),
            nn.ReLU(),
        ).to(memory_format=torch.channels_last)
        self.head = nn.Linear(_EMBEDDING, concepts)

    def relaxed(self, images: Tensor) -> tuple[Tensor, Tensor]:
        pixels = images.flatten(0, 1) / 255
        if self.training:
            pixels = jitter(pixels, _JITTER)
        embedding = self.features(pixels.contiguous(memory_format=torch.channels_last))
        return self.head(embedding).view(images.shape[0], -1), embedding.view(images.shape[0], -1)


class ShallowEncoder(PixelEncoder):
    """The same with fewer layers, through which bounds stay tight, and no augmentation."""

    def __init__(self, channels: int, concepts: int) -> None:
        super().__init__()
        self.features = nn.Sequential(
            *block(nn.Conv2d(channels, 16, 4, stride=2, padding=1, bias=False)),
            *block(nn.Conv2d(16, 32, 4, stride=2, padding=1, bias=False)),
            nn.Flatten(),
            nn.Linear(32 * 7 * 7, 2 * _EMBEDDING, bias=False),
            nn.BatchNorm1d(2 * _EMBEDDING),
            nn.ReLU(),
        ).to(memory_format=torch.channels_last)
        self.head = nn.Linear(2 * _EMBEDDING, concepts)

    def relaxed(self, images: Tensor) -> tuple[Tensor, Tensor]:
        embedding = self.features(images.flatten(0, 1) / 255)
        return self.head(embedding).view(images.shape[0], -1), embedding.view(images.shape[0], -1)


def build(
    images: int = 1, channels: int = 1, concepts: int = 10, shallow: bool = False
) -> PixelEncoder:
    """`concepts` counts those of one image. The weights serve any number of `images`."""
    return (ShallowEncoder if shallow else DigitEncoder)(channels, concepts)
