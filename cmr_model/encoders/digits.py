"""A small convolutional network for MNIST images, shared by all images of an example."""

import torch
from torch import Tensor, nn
from torch.nn.functional import affine_grid, grid_sample

from cmr_verify import InputError

_EMBEDDING = 128
_JITTER = 0.12  # of each entry of the affine map: about 7 degrees, 12% in size, 2 pixels


class DigitEncoder(nn.Module):
    """From `uint8 [batch, images, channels, 28, 28]` to each image's logits and embedding."""

    def __init__(self, channels: int, concepts: int) -> None:
        super().__init__()
        self.features = nn.Sequential(
            *_block(nn.Conv2d(channels, 32, 5, stride=2, padding=1, bias=False)),
            *_block(nn.Conv2d(32, 48, 3, bias=False), nn.MaxPool2d(2)),
            *_block(nn.Conv2d(48, 96, 3, bias=False)),
            nn.Flatten(),
            nn.Linear(96 * 3 * 3, _EMBEDDING, bias=False),
            nn.BatchNorm1d(_EMBEDDING),
            nn.ReLU(),
        ).to(memory_format=torch.channels_last)
        self.head = nn.Linear(_EMBEDDING, concepts)

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor]:
        """Concept logits and embeddings, image after image."""
        if images.is_floating_point():
            raise InputError("digit images must be whole numbers from 0 to 255, such as uint8")
        return self.relaxed(images)

    def relaxed(self, images: Tensor) -> tuple[Tensor, Tensor]:
        """The same for any numbers from 0 to 255, so that an audit can follow gradients."""
        pixels = images.flatten(0, 1) / 255
        if self.training:
            pixels = _jitter(pixels)
        embedding = self.features(pixels.contiguous(memory_format=torch.channels_last))
        return self.head(embedding).view(len(images), -1), embedding.view(len(images), -1)


def build(images: int = 1, channels: int = 1, concepts: int = 10) -> DigitEncoder:
    """`concepts` counts those of one image. The weights serve any number of `images`."""
    return DigitEncoder(channels, concepts)


def _block(convolution: nn.Conv2d, *pooling: nn.Module) -> list[nn.Module]:
    return [convolution, *pooling, nn.BatchNorm2d(convolution.out_channels), nn.ReLU(inplace=True)]


def _jitter(pixels: Tensor) -> Tensor:
    noise = pixels.new_empty(len(pixels), 2, 3).uniform_(-_JITTER, _JITTER)
    maps = torch.eye(2, 3, device=pixels.device) + noise
    grid = affine_grid(maps, list(pixels.shape), align_corners=False)
    return grid_sample(pixels, grid, align_corners=False)
