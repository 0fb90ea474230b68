"""A small convolutional network for photographs of one centred object, in any light."""

import torch
from torch import Tensor, nn

from cmr_model.encoders.pixels import PixelEncoder, block, jitter

_EMBEDDING = 256
_JITTER = 0.15


class SignEncoder(PixelEncoder):
    """From `uint8 [batch, 32, 32, 3]` to concept logits and an embedding."""

    def __init__(self, concepts: int) -> None:
        super().__init__()
        self.features = nn.Sequential(
            *block(nn.Conv2d(3, 32, 5, bias=False), nn.MaxPool2d(2)),
            *block(nn.Conv2d(32, 64, 3, bias=False), nn.MaxPool2d(2)),
            *block(nn.Conv2d(64, 128, 3, bias=False)),
            nn.Flatten(),
            nn.Dropout(0.3),
            nn.Linear(128 * 4 * 4, _EMBEDDING, bias=False),
            nn.BatchNorm1d(_EMBEDDING),
            nn.ReLU(),
        ).to(memory_format=torch.channels_last)
        self.head = nn.Linear(_EMBEDDING, concepts)

    def relaxed(self, images: Tensor) -> tuple[Tensor, Tensor]:
        pixels = images.permute(0, 3, 1, 2) / 255
        if self.training:
            pixels = jitter(pixels, _JITTER, "border")
        embedding = self.features(_exposed(pixels).contiguous(memory_format=torch.channels_last))
        return self.head(embedding), embedding


build = SignEncoder


def _exposed(pixels: Tensor) -> Tensor:
    """Standardised by the centre, so that a bright sky does not leave the object dark."""
    spread, mean = torch.std_mean(pixels[..., 8:24, 8:24], (1, 2, 3), keepdim=True)
    return ((pixels - mean) / (spread + 0.01)).clamp(-4, 4)
