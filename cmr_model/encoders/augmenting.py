"""Random changes to training pictures, which are meant to leave their labels true."""

import math
from collections.abc import Collection

import torch
from torch import Tensor
from torch.nn.functional import affine_grid, grid_sample

_SHIFT = 0.08  # of a side
_ZOOM = 0.15  # in the logarithm of the size
_TILT = math.radians(12)
_LIGHT = 0.35  # in the logarithm of brightness, and of contrast


def augmented(pixels: Tensor, changes: Collection[str]) -> Tensor:
    """`[batch, size, size, 3]` `pixels` from 0 to 255, after the `changes` of `AUGMENTATIONS`.

    Shifts, flips and turns move whole pixels, so they blur no fine texture.
    """
    count, size = pixels.shape[:2]

    def drawn(name: str, most: float) -> Tensor:
        return (2 * torch.rand(count, device=pixels.device) - 1) * most * (name in changes)

    angle = drawn("tilt", _TILT) + drawn("turn", 2).floor() * math.pi / 2
    scale, mirror = drawn("zoom", _ZOOM).exp(), torch.where(drawn("flip", 1) < 0, -1, 1)
    right, down = (drawn("shift", _SHIFT * size).round() * 2 / size for _ in range(2))
    cos, sin = angle.cos() * scale, angle.sin() * scale
    maps = torch.stack([cos * mirror, -sin, right, sin * mirror, cos, down], 1).view(-1, 2, 3)
    with torch.autocast(pixels.device.type, enabled=False):
        images = pixels.permute(0, 3, 1, 2).float()
        grid = affine_grid(maps, list(images.shape), align_corners=False)
        images = grid_sample(images, grid, padding_mode="reflection", align_corners=False)
    brightness, contrast = (drawn("light", _LIGHT).exp().view(-1, 1, 1, 1) for _ in range(2))
    mean = images.mean((1, 2, 3), keepdim=True)
    images = (mean + (images - mean) * contrast) * brightness
    return images.clamp(0, 255).permute(0, 2, 3, 1).contiguous()
