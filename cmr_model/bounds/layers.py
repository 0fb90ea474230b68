"""The layers that bounds pass through: forwards as intervals, backwards as linear functions.

A tensor here is `[rows, k, ...]` where the encoder has `[rows * k, ...]`, so that one network may
serve the k images of a row. Bounds are those of exact arithmetic, and `rounding` says how far
float32 can stray from that, whatever the order of its sums.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import torch
from torch import Tensor
from torch.nn.functional import linear, pad

_UNIT = 2.0**-24  # the relative error of one float32 operation
_TINY = 1e-30  # more than a sum can lose to underflow
_HUGE = 1e37  # beyond this, float32 may overflow


class Box(NamedTuple):
    """An interval for each number of a tensor."""

    centre: Tensor
    radius: Tensor

    @classmethod
    def between(cls, low: Tensor, high: Tensor) -> Self:
        radius = (high - low) / 2
        return cls(low + radius, radius)

    @property
    def low(self) -> Tensor:
        return self.centre - self.radius

    @property
    def high(self) -> Tensor:
        return self.centre + self.radius

    @property
    def size(self) -> Tensor:
        """The largest absolute values."""
        return self.centre.abs() + self.radius

    def take(self, rows: Tensor) -> "Box":
        return Box(self.centre[rows], self.radius[rows])


def error(operations: int, size: Tensor) -> Tensor:
    """Of a sum of terms whose sizes add up to `size`, if each is rounded at most so many times.

    The hundredth that is added covers the float64 in which bounds are computed many times over.
    """
    share = operations * _UNIT
    factor = 1.01 * share / (1 - share) if share < 0.5 else math.inf
    return (factor * size + _TINY).where(size < _HUGE, math.inf)


def total(values: Tensor) -> Tensor:
    """Each row's sum."""
    return values.flatten(1).sum(1)


class Layer:
    """A function of one or more tensors. Unless it is one of the kinds below, only of intervals."""

    def __call__(self, *inputs: Tensor) -> Tensor:
        raise NotImplementedError

    def interval(self, *inputs: Box) -> Box:
        raise NotImplementedError

    def rounding(self, *inputs: Box) -> Tensor | None:
        """None if the layer computes nothing, but only moves or picks numbers."""
        return None


class Affine(Layer):
    """A linear map and an offset."""

    products = 1  # for each number that it gives

    def transposed(self, weights: Tensor, shapes: Sequence[torch.Size]) -> list[Tensor]:
        """The weights on each input that come to these on the output."""
        inputs = [weights.new_zeros(len(weights), *shape) for shape in shapes]
        return list(torch.func.vjp(self, *inputs)[1](weights))

    def constant(self, weights: Tensor) -> Tensor | float:
        """What the offset adds to each row's weighted sum."""
        return 0.0

    def interval(self, *inputs: Box) -> Box:
        """As it stands, for a map with no offset and no negative weight."""
        centres, radii = zip(*inputs, strict=True)
        return Box(self(*centres), self(*radii))


@dataclass
class Reshape(Affine):
    shape: torch.Size

    def __call__(self, *inputs: Tensor) -> Tensor:
        return inputs[0].reshape(len(inputs[0]), *self.shape)

    def transposed(self, weights: Tensor, shapes: Sequence[torch.Size]) -> list[Tensor]:
        return [weights.reshape(len(weights), *shapes[0])]


@dataclass
class Gather(Affine):
    """Any rearrangement. `places` counts a row's numbers from 1, and 0 stands for a zero."""

    places: Tensor

    def __call__(self, *inputs: Tensor) -> Tensor:
        return pad(inputs[0].flatten(1), (1, 0))[:, self.places]


@dataclass
class Concat(Affine):
    dim: int

    def __call__(self, *inputs: Tensor) -> Tensor:
        return torch.cat(inputs, self.dim)


class Add(Affine):
    def __call__(self, *inputs: Tensor) -> Tensor:
        return inputs[0] + inputs[1]

    def rounding(self, *inputs: Box) -> Tensor:
        return error(1, inputs[0].size + inputs[1].size)


@dataclass
class Average(Affine):
    """Means of at most `products` numbers each. `onnx` is the operator, with its attributes.

    Unless `onnx_is_exact`, that operator has the same geometry but computes something else.
    """

    function: Callable[[Tensor], Tensor]
    onnx: tuple[str, dict[str, Any]]
    products: int = 1
    onnx_is_exact: bool = True

    def __call__(self, *inputs: Tensor) -> Tensor:
        return torch.unflatten(self.function(inputs[0].flatten(0, 1)), 0, inputs[0].shape[:2])

    def rounding(self, *inputs: Box) -> Tensor:
        sums = self(inputs[0].size) * self.products
        return error(self.products + 4, sums) / self.products


@dataclass
class Scale(Affine):
    """`factor * x + offset`. `terms` is the size of what the offset was computed from."""

    factor: Tensor
    offset: Tensor
    terms: Tensor

    def __call__(self, *inputs: Tensor) -> Tensor:
        return torch.addcmul(self.offset, inputs[0], self.factor)

    def interval(self, *inputs: Box) -> Box:
        return Box(self(inputs[0].centre), inputs[0].radius * self.factor.abs())

    def rounding(self, *inputs: Box) -> Tensor:
        return error(12, inputs[0].size * self.factor.abs() + self.terms)

    def transposed(self, weights: Tensor, shapes: Sequence[torch.Size]) -> list[Tensor]:
        return [(weights * self.factor).sum_to_size(len(weights), *shapes[0])]

    def constant(self, weights: Tensor) -> Tensor:
        return total(weights * self.offset)


@dataclass
class Dense(Affine):
    weight: Tensor
    bias: Tensor | None

    def __post_init__(self) -> None:
        self.products = self.weight[0].numel()

    def __call__(self, *inputs: Tensor) -> Tensor:
        return self.apply(inputs[0], self.weight, self.bias)

    def apply(self, inputs: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        return linear(inputs, weight, bias)

    def interval(self, *inputs: Box) -> Box:
        return Box(self(inputs[0].centre), self.apply(inputs[0].radius, self.weight.abs(), None))

    def rounding(self, *inputs: Box) -> Tensor:
        bias = None if self.bias is None else self.bias.abs()
        return error(self.products + 2, self.apply(inputs[0].size, self.weight.abs(), bias))

    def transposed(self, weights: Tensor, shapes: Sequence[torch.Size]) -> list[Tensor]:
        return [weights @ self.weight]

    def constant(self, weights: Tensor) -> Tensor | float:
        return 0.0 if self.bias is None else total(weights @ self.bias)


@dataclass
class Convolution(Dense):
    stride: list[int]
    padding: list[int]
    dilation: list[int]
    groups: int

    def apply(self, inputs: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        images = torch.convolution(inputs.flatten(0, 1), weight, bias, *self._geometry)
        return torch.unflatten(images, 0, inputs.shape[:2])

    def transposed(self, weights: Tensor, shapes: Sequence[torch.Size]) -> list[Tensor]:
        images = weights.flatten(0, 1)
        like = images.new_empty(1).expand(len(images), *shapes[0][1:])
        wanted = (True, False, False)
        back = torch.ops.aten.convolution_backward
        pulled = back(images, like, self.weight, None, *self._geometry, wanted)[0]
        return [pulled.unflatten(0, weights.shape[:2])]

    def constant(self, weights: Tensor) -> Tensor | float:
        return 0.0 if self.bias is None else total(weights.flatten(3).sum(3) @ self.bias)

    @property
    def _geometry(self) -> tuple[list[int], list[int], list[int], bool, list[int], int]:
        return self.stride, self.padding, self.dilation, False, [0] * len(self.stride), self.groups


class Piecewise(Layer):
    """A maximum. It rises with each input, and lies between two linear functions of them."""

    def interval(self, *inputs: Box) -> Box:
        return Box.between(self(inputs[0].low), self(inputs[0].high))

    def relaxed(self, weights: Tensor, box: Box, slopes: Tensor | None) -> tuple[Tensor, Tensor]:
        """Weights on the input and a constant, which stay below the weighted sum of outputs."""
        raise NotImplementedError


class Relu(Piecewise):
    def __call__(self, *inputs: Tensor) -> Tensor:
        return inputs[0].relu()

    def relaxed(self, weights: Tensor, box: Box, slopes: Tensor | None) -> tuple[Tensor, Tensor]:
        """Where the sign is open, any slope from 0 to 1 gives a line below."""
        low, high = box.low, box.high
        below = (box.centre > 0).to(weights)
        if slopes is not None:
            below = slopes.clamp(0, 1).where((low < 0) & (high > 0), below)
        above, intercept = _chord(low, high, low.new_zeros(()))
        negative = weights.clamp(max=0)
        return weights.clamp(min=0) * below + negative * above, total(negative * intercept)


@dataclass
class MaxPool(Piecewise):
    """`windows` is `[*output, window]`, of places as in `Gather`, with 0 for the padding."""

    function: Callable[[Tensor], Tensor]
    windows: Tensor
    onnx: tuple[str, dict[str, Any]]

    def __call__(self, *inputs: Tensor) -> Tensor:
        return torch.unflatten(self.function(inputs[0].flatten(0, 1)), 0, inputs[0].shape[:2])

    def relaxed(self, weights: Tensor, box: Box, slopes: Tensor | None) -> tuple[Tensor, Tensor]:
        """In terms of each window's leader, the number whose lowest value is highest."""
        lows, highs = (pad(end.flatten(1), (1, 0), value=-math.inf) for end in (box.low, box.high))
        low, leader = lows[:, self.windows].max(-1, keepdim=True)
        rivals = highs[:, self.windows]
        floor = rivals.scatter(-1, leader, -math.inf).amax(-1, keepdim=True).maximum(low)
        above, intercept = (part[..., 0] for part in _chord(low, rivals.gather(-1, leader), floor))
        negative = weights.clamp(max=0)
        places = self.windows.expand_as(rivals).gather(-1, leader).flatten(1)
        moved = (weights.clamp(min=0) + negative * above).flatten(1)
        pulled = torch.zeros_like(lows).scatter_add(1, places, moved)[:, 1:]
        return pulled.reshape(box.centre.shape), total(negative * intercept)


def _chord(low: Tensor, high: Tensor, floor: Tensor) -> tuple[Tensor, Tensor]:
    """The slope and intercept of a line above `max(x, floor)` from `low` to `high`."""
    left, right = low.maximum(floor), high.maximum(floor)
    slope = ((right - left) / (high - low).clamp(min=_TINY)).clamp(0, 1)
    intercept = torch.maximum(left - slope * low, right - slope * high)
    return slope, intercept + 2.0**-40 * (left.abs() + right.abs())


@dataclass
class Clamp(Layer):
    least: float
    most: float

    def __call__(self, *inputs: Tensor) -> Tensor:
        return inputs[0].clamp(self.least, self.most)

    def interval(self, *inputs: Box) -> Box:
        return Box.between(self(inputs[0].low), self(inputs[0].high))

    def rounding(self, *inputs: Box) -> Tensor:
        return error(1, self.interval(*inputs).size)  # of the limits themselves


class Divide(Layer):
    def __call__(self, *inputs: Tensor) -> Tensor:
        return inputs[0] / inputs[1]

    def interval(self, *inputs: Box) -> Box:
        top, bottom = inputs
        ends = [a / b for a in (top.low, top.high) for b in (bottom.low, bottom.high)]
        centre, radius = Box.between(*torch.stack(ends).aminmax(dim=0))
        safe = bottom.centre.abs() > bottom.radius
        return Box(centre.where(safe, 0), radius.where(safe, math.inf))

    def rounding(self, *inputs: Box) -> Tensor:
        return error(3, self.interval(*inputs).size)


@dataclass
class Spread(Layer):
    """The standard deviation. It is a seminorm, so it moves by at most the norm of a change."""

    dims: list[int]
    divisor: int
    keep: bool

    def __call__(self, *inputs: Tensor) -> Tensor:
        return self._norm(inputs[0] - inputs[0].mean(self.dims, keepdim=True))

    def interval(self, *inputs: Box) -> Box:
        centre, radius = self(inputs[0].centre), self._norm(inputs[0].radius)
        return Box.between((centre - radius).relu(), centre + radius)

    def rounding(self, *inputs: Box) -> Tensor:
        """As for a mean that is off by its own rounding, and then a sum of squares."""
        count = math.prod(inputs[0].centre.shape[dim] for dim in self.dims)
        size = self._norm(inputs[0].size)
        return error(4 * count + 8, size.where(count * size.square() < _HUGE, math.inf)) + 1e-15

    def _norm(self, values: Tensor) -> Tensor:
        norm: Tensor = torch.linalg.vector_norm(values, dim=self.dims, keepdim=self.keep)
        return norm / math.sqrt(self.divisor)
