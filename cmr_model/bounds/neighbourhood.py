"""The inputs within epsilon of a given one, in each coordinate."""

import math
from dataclasses import dataclass
from numbers import Real
from typing import Any, Self

import torch
from torch import Tensor, nn

from cmr_model.bounds.layers import Box
from cmr_model.encoders.builtin import PixelEncoder
from cmr_verify import InputError

_WHITE = 255


@dataclass(frozen=True)
class Neighbourhood:
    """Bytes are pixels: epsilon is a share of their range, which they do not leave."""

    epsilon: float
    pixels: bool

    @classmethod
    def of(cls, encoder: nn.Module, inputs: Any, epsilon: float) -> Self:
        if isinstance(epsilon, bool) or not (isinstance(epsilon, Real) and 0 <= epsilon < math.inf):
            raise InputError(f"epsilon must be a number from 0 up, not {epsilon!r}")
        if not isinstance(inputs, Tensor):
            kind = type(inputs).__name__
            raise InputError(f"only a tensor of numbers can be perturbed, and a batch is a {kind}")
        pixels = inputs.dtype == torch.uint8 or isinstance(encoder, PixelEncoder)
        if pixels and epsilon > 1:
            hint = f"for {epsilon:g} levels of {_WHITE}, give {epsilon / _WHITE:.4g}"
            raise InputError(f"pixels count from 0 to 1, so {epsilon:g} is too much", hint)
        return cls(float(epsilon), pixels)

    @property
    def units(self) -> str:
        return "pixels from 0 to 1" if self.pixels else "the numbers that the encoder reads"

    def taken(self, inputs: Tensor) -> Tensor:
        """In the type that the encoder gets."""
        return inputs if self.pixels else inputs.float()

    def ends(self, inputs: Tensor, dtype: torch.dtype = torch.float64) -> tuple[Tensor, Tensor]:
        """The lowest and highest values. A pixel may lie between two levels."""
        values = self.taken(inputs).to(dtype)
        if not self.pixels:
            return values - self.epsilon, values + self.epsilon
        reach = self.epsilon * _WHITE
        return (values - reach).clamp(min=0), (values + reach).clamp(max=_WHITE)

    def box(self, inputs: Tensor) -> Box:
        """For a proof: it holds each of those inputs, also once it is rounded to float32."""
        centre, radius = box = Box.between(*self.ends(inputs))
        return Box(centre, radius + 2.0**-23 * box.size)

    def inside(self, inputs: Tensor) -> tuple[Tensor, Tensor]:
        """For an attack: the ends as float32, rounded inwards to values that an input can have."""
        low, high = self.ends(inputs)
        if self.pixels:
            return (low - 1e-9).ceil().float(), (high + 1e-9).floor().float()
        least, most, start = low.float(), high.float(), inputs.float()
        return (
            least.where(least >= low, least.nextafter(start)),
            most.where(most <= high, most.nextafter(start)),
        )
