"""From inputs as files hold them to the scaled ones that a SENN reads."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn.functional import pad

from cmr_verify import InputError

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
