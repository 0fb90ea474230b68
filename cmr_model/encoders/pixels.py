"""What the small convolutional encoders share."""

import torch
from torch import Tensor, nn
from torch.nn.functional import affine_grid, grid_sample

from cmr_verify import InputError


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


def block(convolution: nn.Conv2d, *pooling: nn.Module) -> list[nn.Module]:
    """A convolution, any pooling, normalisation and ReLU."""
    return [convolution, *pooling, nn.BatchNorm2d(convolution.out_channels), nn.ReLU(inplace=True)]


def jitter(pixels: Tensor, amount: float, padding: str = "zeros") -> Tensor:
    """Each image under an affine map whose entries are off by up to that amount."""
    noise = pixels.new_empty(len(pixels), 2, 3).uniform_(-amount, amount)
    maps = torch.eye(2, 3, device=pixels.device) + noise
    grid = affine_grid(maps, list(pixels.shape), align_corners=False)
    return grid_sample(pixels, grid, padding_mode=padding, align_corners=False)
