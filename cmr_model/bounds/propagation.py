"""Bounds on a network's outputs over a box of inputs: intervals, tightened as in CROWN."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from cmr_model.bounds.layers import Affine, Box, Layer, Piecewise, Relu, total

EFFORT = 5e8  # multiplications that one row may spend on one kind of tightening
_STEPS = 8  # of the search for the best slopes
_AT_ONCE = 2**21  # numbers in the weights of all linear functions that are followed together


class Node(NamedTuple):
    """A layer, the nodes that it reads, and the shape of what it gives for one row."""

    layer: Layer
    inputs: tuple[int, ...]
    shape: torch.Size


@dataclass(frozen=True)
class Network:
    """Node 0 is the input, and the last gives the concept logits."""

    nodes: Sequence[Node]

    def __call__(self, inputs: Tensor) -> Tensor:
        values = [inputs[:, None]]
        for node in self.nodes[1:]:
            values.append(node.layer(*(values[at] for at in node.inputs)))
        return values[-1][:, 0]

    @property
    def size(self) -> int:
        """How many numbers it computes for one row."""
        return sum(node.shape.numel() for node in self.nodes)

    def cost(self, last: int) -> float:
        """Roughly the multiplications of one pass between the input and this node."""
        nodes = self.nodes[: last + 1]
        return sum(n.shape.numel() * (10 + getattr(n.layer, "products", 0)) for n in nodes)


class Bounds:
    """An interval for every number that a network computes on a box of inputs.

    With `rounding`, for which all must be in float64, they hold of the network as float32 runs it.
    A bound that overflows is NaN or infinite, and so proves nothing.
    """

    def __init__(self, network: Network, box: Box, rounding: bool = True) -> None:
        self.network = network
        self.boxes = [Box(box.centre[:, None], box.radius[:, None])]
        self._errors: list[Tensor | None] = [None]
        for layer, inputs, _ in network.nodes[1:]:
            self._errors.append(layer.rounding(*self._of(inputs)) if rounding else None)
            self.boxes.append(self._interval(len(self.boxes)))

    @property
    def logits(self) -> Box:
        return Box(*(part[:, 0] for part in self.boxes[-1]))

    def quick(self, weights: Tensor, rows: Tensor) -> Tensor:
        """A lower bound on each weighted sum of logits, for the row named beside it.

        It is that of the intervals before the last linear layers.
        """
        return self._lowest(len(self.boxes) - 1, weights[:, None], rows, None)

    def linear(self, weights: Tensor, rows: Tensor) -> Tensor:
        """The same by linear bounds back to the input. It is never the looser."""
        last = len(self.boxes) - 1
        parts = zip(weights.split(self._batch), rows.split(self._batch), strict=True)
        return torch.cat([self._lowest(last, some[:, None], at, {}) for some, at in parts])

    def best(self, weights: Tensor, rows: Tensor) -> Tensor:
        """The same with the slopes chosen for each sum, in the rows that can afford it."""
        found = self.linear(weights, rows)
        cost = 3 * _STEPS * self.network.cost(len(self.boxes))
        if any(isinstance(node.layer, Relu) for node in self.network.nodes):
            affordable = (rows.bincount()[rows] * cost <= EFFORT).nonzero()[:, 0]
            for part in affordable.split(self._batch) if len(affordable) else ():
                found[part] = found[part].fmax(self._searched(weights[part], rows[part]))
        return found

    def tighten(self) -> None:
        """Narrow what each ReLU and pooling reads by linear bounds, where a row can afford it."""
        nodes = self.network.nodes
        read = {node.inputs[0] for node in nodes if isinstance(node.layer, Relu)}
        bent = False  # Before the first bend, intervals lose nothing or little.
        for at in range(1, len(nodes)):
            self.boxes[at] = _meet(self.boxes[at], self._interval(at))
            if bent and at in read:
                self._narrow(at)
            bent |= isinstance(nodes[at].layer, Piecewise)

    @property
    def _batch(self) -> int:
        return max(1, _AT_ONCE // self.network.size)

    def _of(self, nodes: Sequence[int]) -> list[Box]:
        return [self.boxes[at] for at in nodes]

    def _interval(self, at: int) -> Box:
        layer, inputs, _ = self.network.nodes[at]
        box, error = layer.interval(*self._of(inputs)), self._errors[at]
        return box if error is None else Box(box.centre, box.radius + error)

    def _narrow(self, at: int) -> None:
        """Bound anew the numbers whose sign is open."""
        box, shape = self.boxes[at], self.network.nodes[at].shape
        low, high = box.low.reshape(len(box.centre), -1), box.high.reshape(len(box.centre), -1)
        open_ = (low < 0) & (high > 0)
        open_ &= open_.sum(1, keepdim=True) * 2 * self.network.cost(at) <= EFFORT
        for part in open_.nonzero().split(self._batch) if open_.any() else ():
            rows, places = part.T
            picks = low.new_zeros(len(part), shape.numel()).scatter(1, places[:, None], 1.0)
            picks = picks.view(-1, *shape)
            low[rows, places] = low[rows, places].fmax(self._lowest(at, picks, rows, {}))
            high[rows, places] = high[rows, places].fmin(-self._lowest(at, -picks, rows, {}))
        self.boxes[at] = _meet(box, Box.between(low.view(-1, *shape), high.view(-1, *shape)))

    def _searched(self, weights: Tensor, rows: Tensor) -> Tensor:
        """Gradient ascent on the slopes of the lines below the ReLUs. Every step gives a bound."""
        slopes = {
            at: weights.new_full((len(rows), *node.shape), 0.25)
            for at, node in enumerate(self.network.nodes)
            if isinstance(node.layer, Relu)
        }
        found = weights.new_full((len(rows),), -math.inf)
        for step in range(_STEPS):
            with torch.enable_grad():
                free = [each.requires_grad_() for each in slopes.values()]
                bound = self._lowest(len(self.boxes) - 1, weights[:, None], rows, slopes, False)
                if not bound.requires_grad:
                    break
                ascents = torch.autograd.grad(bound.sum(), free, materialize_grads=True)
            found = found.fmax(bound.detach())
            slopes = {
                at: (slope.detach() + 0.4 * 0.7**step * ascent.nan_to_num().sign()).clamp(0, 1)
                for (at, slope), ascent in zip(slopes.items(), ascents, strict=True)
            }
        return found

    def _lowest(
        self,
        last: int,
        weights: Tensor,
        rows: Tensor,
        slopes: Mapping[int, Tensor] | None,
        early: bool = True,
    ) -> Tensor:
        """Follow weighted sums of a node's numbers back, with no `slopes` only to the first bend.

        The intervals give a bound wherever one stops. With `early`, the best of those is taken.
        """
        nodes = self.network.nodes
        ahead, constant = {last: weights}, weights.new_zeros(len(rows))
        found = torch.full_like(constant, -math.inf)

        def least(at: int, on: Tensor) -> Tensor:
            centre, radius = self.boxes[at].take(rows)
            return total(on * centre - on.abs() * radius)

        while ahead:
            layer, inputs, _ = nodes[at := max(ahead)]
            if not isinstance(layer, Affine) and (
                slopes is None or not isinstance(layer, Piecewise)
            ):
                constant = constant + least(at, ahead.pop(at))
                continue
            if early and isinstance(layer, Piecewise):
                found = found.fmax(constant + sum(least(*each) for each in ahead.items()))
            on = ahead.pop(at)
            if (error := self._errors[at]) is not None:
                constant = constant - total(on.abs() * error[rows])
            if isinstance(layer, Affine):
                pulled = layer.transposed(on, [nodes[each].shape for each in inputs])
                constant = constant + layer.constant(on)
            else:
                box = self.boxes[inputs[0]].take(rows)
                line, intercept = layer.relaxed(on, box, (slopes or {}).get(at))
                pulled, constant = [line], constant + intercept
            for source, part in zip(inputs, pulled, strict=True):
                ahead[source] = ahead[source] + part if source in ahead else part
        return found.fmax(constant)


def _meet(first: Box, second: Box) -> Box:
    """What two boxes have in common, rounded outwards."""
    box = Box.between(first.low.fmax(second.low), first.high.fmin(second.high))
    return Box(box.centre, box.radius + 2.0**-48 * box.size)
