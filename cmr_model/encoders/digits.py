"""Small convolutional networks for MNIST images, shared by all images of an example."""

import torch
from torch import Tensor, nn

from cmr_model.encoders._layers import PixelEncoder, block, jitter

_JITTER = 0.12  # of each entry of the affine map: about 7 degrees, 12% in size, 2 pixels


class DigitEncoder(PixelEncoder):
    """From `uint8 [batch, images, channels, 28, 28]` to each image's logits and embedding."""

    def __init__(self, channels: int, concepts: int, network: str = "deep") -> None:
        super().__init__()
        convolutions, area, width, self.distortion = _NETWORKS[network]
        self.features = nn.Sequential(
            *convolutions(channels),
            nn.Flatten(),
            nn.Linear(area, width, bias=False),
            nn.BatchNorm1d(width),
            nn.ReLU(),
        ).to(memory_format=torch.channels_last)
        self.head = nn.Linear(width, concepts)

    def relaxed(self, images: Tensor) -> tuple[Tensor, Tensor]:
        pixels = images.flatten(0, 1) / 255
        if self.training and self.distortion:
            pixels = jitter(pixels, self.distortion)
        embedding = self.features(pixels.contiguous(memory_format=torch.channels_last))
        return self.head(embedding).view(images.shape[0], -1), embedding.view(images.shape[0], -1)


def _deep(channels: int) -> list[nn.Module]:
    return [
        *block(nn.Conv2d(channels, 32, 5, stride=2, padding=1, bias=False)),
        *block(nn.Conv2d(32, 48, 3, bias=False), nn.MaxPool2d(2)),
        *block(nn.Conv2d(48, 96, 3, bias=False)),
    ]


def _lean(channels: int) -> list[nn.Module]:
    """It pools first, so an epoch takes about 60% of the deep one's time."""
    return [
        *block(nn.Conv2d(channels, 32, 6, stride=2, padding=2, bias=False), nn.MaxPool2d(2)),
        *block(nn.Conv2d(32, 64, 3, bias=False)),
        *block(nn.Conv2d(64, 64, 3, bias=False)),
    ]


def _shallow(channels: int) -> list[nn.Module]:
    """Without pooling, so that bounds stay tight through it."""
    return [
        *block(nn.Conv2d(channels, 16, 4, stride=2, padding=1, bias=False)),
        *block(nn.Conv2d(16, 32, 4, stride=2, padding=1, bias=False)),
    ]


# Each network's convolutions, their outputs, the embedding's width, and the distortion.
_NETWORKS = {
    "deep": (_deep, 96 * 3 * 3, 128, _JITTER),
    "lean": (_lean, 64 * 3 * 3, 128, _JITTER),
    "shallow": (_shallow, 32 * 7 * 7, 256, 0.0),
}


def build(
    images: int = 1, channels: int = 1, concepts: int = 10, network: str = "deep"
) -> PixelEncoder:
    """`concepts` counts those of one image. The weights serve any number of `images`."""
    return DigitEncoder(channels, concepts, network)
