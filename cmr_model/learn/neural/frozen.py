"""A module's rules and selector as they were at one moment, decoded once.

It also decides a few inputs in NumPy, whose calls cost a fraction of torch's. `CMR.forward` is the
plain twin.
"""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray
from torch import nn

from cmr_model.learn.neural.cmr import CMR, NOT_FINITE
from cmr_model.learn.neural.export import export, fingerprint
from cmr_model.model.deciding import Decider, Floats, Mask
from cmr_verify import InputError

_TINY = np.finfo(np.float32).tiny
_NOTHING = np.float32(-1e30)


class Frozen:
    """`is_of` compares by value, so no way of changing a module goes unnoticed."""

    def __init__(self, model: CMR) -> None:
        model.require_float32()
        self._plan, self._device = model.slots.guards.plan, model.device
        self._values = _values(model)
        self._model, self.rules = model, export(model)

    def is_of(self, model: CMR) -> bool:
        """Whether the step from concept logits to decisions is still the same."""
        same = (model, model.device) == (self._model, self._device)
        return same and model.slots.guards.plan is self._plan and _values(model) == self._values

    @cached_property
    def roles(self) -> Any:
        return self._model.roles()

    @cached_property
    def fingerprint(self) -> str:
        return fingerprint(self._model)

    @cached_property
    def tail(self) -> "Tail":
        return Tail(self._model, Decider(self.rules))


def _values(model: CMR) -> list[bytes]:
    try:
        return [array.tobytes() for array in _arrays(model)]
    except TypeError:  # NumPy has no bfloat16.
        model.require_float32()
        raise


def _arrays(model: CMR) -> Iterator[NDArray[Any]]:
    yield model.concepts.shift.numpy(force=True)
    ahead: list[nn.Module | None] = [model.memory, model.slots, model.selector]
    for part in ahead:
        if part is not None and part is not model.slots.guards:
            ahead += part._modules.values()
            for tensor in (*part._parameters.values(), *part._buffers.values()):
                if tensor is not None and not nn.parameter.is_lazy(tensor):
                    yield tensor.numpy(force=True)


class Tail:
    """All that follows the encoder. Rules are counted through the rulebook, as its logits are."""

    def __init__(self, model: CMR, decider: Decider) -> None:
        def copy(tensor: Any) -> Any:
            return np.array(tensor.numpy(force=True), order="C")

        self.decider, self.shift = decider, copy(model.concepts.shift)
        groups: Any = model.concepts.groups
        self.groups = [(copy(group.columns), copy(group.table)) for group in groups]
        selector, active = model.selector, model.slots.active
        self.columns = copy(selector.columns)
        self.from_concepts, self.from_embedding = (
            None if layer is None else (copy(layer.weight.T), copy(layer.bias))
            for layer in (selector.from_concepts, selector.from_embedding)
        )
        self.output = (
            np.vstack([copy(selector.output[active].T), copy(selector.shortcut[active].T)]),
            copy(selector.bias[active]),
        )
        roles, slots = copy(model.roles()[active]), copy(active)
        self._literals = np.hstack([roles == 0, roles == 1]).T.astype(np.float32)
        self._live = copy(model.slots.live[active])
        options = model.unguarded(selector.bias.new_zeros(1, *active.shape))[0]
        self._barred = np.where(copy(options)[slots] < 0, _NOTHING, np.float32(0))
        self._owners = slots.nonzero()[0]
        self._firsts = np.searchsorted(self._owners, np.arange(len(slots)))

    def __call__(self, logits: Floats, embedding: Floats | None) -> tuple[Any, ...]:
        """The arrays of `Predictions`, and last the concepts' probabilities."""
        shifted = logits - self.shift
        concepts, chances = shifted > 0, 1 / (1 + np.exp(-logits.clip(-80, 80)))
        for columns, table in self.groups:
            concepts[:, columns] = table[(shifted[:, columns] @ table.T).argmax(1)]
            odds = logits[:, columns] @ table.T
            odds = np.exp(odds - odds.max(1, keepdims=True))
            chances[:, columns] = odds / odds.sum(1, keepdims=True) @ table
        choices = self._select(concepts, embedding)
        if not (np.isfinite(logits).all() and np.isfinite(choices).all()):
            raise InputError(*NOT_FINITE)
        selected, tasks, rules_only, settled = self.decider(concepts, choices)
        scores = np.where(settled, tasks, self._scores(chances, choices))
        return concepts, selected, tasks, rules_only, scores, chances

    def _select(self, concepts: Mask, embedding: Floats | None) -> Floats:
        visible = concepts[:, self.columns].astype(np.float32)
        linear = _in_order if self.from_embedding is None else _linear
        hidden = 0 if self.from_concepts is None else linear(visible, *self.from_concepts)
        if self.from_embedding is not None and embedding is not None:
            hidden = hidden + linear(embedding, *self.from_embedding)
        return linear(np.concatenate([np.maximum(hidden, 0), visible], 1), *self.output)

    def _scores(self, chances: Floats, choices: Floats) -> Floats:
        logs = np.log(np.maximum(np.concatenate([chances, 1 - chances], 1), _TINY))
        choices = choices + self._barred
        odds = np.exp(choices - np.maximum.reduceat(choices, self._firsts, 1)[:, self._owners])
        firing = odds * np.exp(logs @ self._literals) * self._live
        totals: Any = np.add.reduceat(odds, self._firsts, 1)
        shares: Floats = np.add.reduceat(firing, self._firsts, 1) / totals
        return shares


def _linear(inputs: Floats, weight: Floats, bias: Floats) -> Floats:
    return inputs @ weight + bias


def _in_order(inputs: Floats, weight: Floats, bias: Floats) -> Floats:
    """The bits of `SelectorNetwork.decide`: a running sum, from the bias on."""
    terms = inputs[:, :, None] * weight
    terms[:, 0] += bias
    # NumPy adds row by row, except along the innermost axis, which a lone column would become.
    total: Floats = terms.sum(1) if len(bias) > 1 else terms.cumsum(1)[:, -1]
    return total
