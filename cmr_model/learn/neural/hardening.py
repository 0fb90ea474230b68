"""Training against interval bounds (Gowal et al. 2018; batch norm as in Shi et al. 2021)."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import partial
from typing import Any
from weakref import WeakKeyDictionary

import torch
from torch import Tensor, nn

from cmr_model.assurance.robustness import NO_ENCODER
from cmr_model.bounds.layers import Box
from cmr_model.bounds.neighbourhood import Neighbourhood
from cmr_model.bounds.propagation import Bounds
from cmr_model.bounds.tracing import Trace, trace_encoder
from cmr_model.core.samples import Batch
from cmr_model.learn.neural.concepts import ConceptDecoder
from cmr_model.learn.neural.outcomes import Outcomes
from cmr_verify import InputError

_BEYOND = 1.5  # Bounds learned at epsilon itself carry over to fewer new inputs.
_RAMP = 0.02, 0.4  # the shares of the steps between which the radius grows from nothing
_NORMS = nn.BatchNorm1d, nn.BatchNorm2d, nn.BatchNorm3d
_prepared: WeakKeyDictionary[ConceptDecoder, tuple[Any, Trace, Outcomes]] = WeakKeyDictionary()


def require_encoder(encoder: nn.Module | None) -> nn.Module:
    """The encoder, without which there is nothing to perturb."""
    if encoder is None:
        raise InputError(*NO_ENCODER)
    return encoder


def prepare(
    encoder: nn.Module | None, decoder: ConceptDecoder, radius: float, inputs: Any
) -> tuple[Neighbourhood, Trace, Outcomes]:
    """What the loss needs, or the reason why the encoder cannot be trained against bounds."""
    encoder = require_encoder(encoder)
    near = Neighbourhood.of(encoder, inputs, radius)
    key = id(encoder), inputs.shape[1:], inputs.dtype, inputs.device
    if decoder not in _prepared or _prepared[decoder][0] != key:
        trace = trace_encoder(encoder, near.taken(inputs))
        _prepared[decoder] = key, trace, Outcomes(decoder)
    return near, *_prepared[decoder][1:]


@contextmanager
def batch_statistics(encoder: nn.Module | None) -> Iterator[dict[str, Tensor]]:
    """Collects what batch norm layers normalise by in training, under their buffers' names."""
    found: dict[str, Tensor] = {}

    def collect(name: str, _: nn.Module, inputs: tuple[Tensor]) -> None:
        values = inputs[0].float()
        others = [0, *range(2, values.ndim)]
        mean = values.mean(others, keepdim=True)
        variance = (values - mean).square().mean(others)
        found.update({f"{name}.running_mean": mean.flatten(), f"{name}.running_var": variance})

    with ExitStack() as hooks:
        for name, module in () if encoder is None else encoder.named_modules():
            if isinstance(module, _NORMS) and module.training:
                hooks.enter_context(module.register_forward_pre_hook(partial(collect, name)))
        yield found


def worst_logits(
    encoder: nn.Module | None,
    decoder: ConceptDecoder,
    radius: float,
    progress: float,
    batch: Batch,
    logits: Tensor,
    statistics: dict[str, Tensor],
) -> Tensor:
    """Concept logits with the least lead of each labelled outcome that the bounds allow.

    The bounds grow to `radius` with `progress`, the share of the training steps that is done.
    Where the labels leave a part's outcome open, it keeps its ordinary `logits`.
    """
    near, trace, outcomes = prepare(encoder, decoder, radius, batch.inputs)
    start, end = _RAMP
    share = min(max((progress - start) / (end - start), 0.0), 1.0)
    if not share:
        return logits
    near = replace(near, epsilon=near.epsilon * _BEYOND * share**1.5)
    network = trace.network(require_encoder(encoder), torch.float32, statistics)
    bounds = Bounds(network, Box.between(*near.ends(batch.inputs, torch.float32)), rounding=False)
    rows, rivals, weights = outcomes.rivals(outcomes.agreeing(batch.concepts))
    scores = logits.new_zeros(len(logits), len(outcomes.part))
    scores = scores.index_put((rows, rivals), -bounds.quick(weights, rows))
    settled = torch.zeros_like(logits).index_add(0, rows, outcomes.columns[rivals]) > 0
    return outcomes.logits(scores).where(settled, logits)
