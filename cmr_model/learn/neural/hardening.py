"""Training against interval bounds (Gowal et al. 2018; batch norm as in Shi et al. 2021)."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any
from weakref import WeakKeyDictionary

import torch
from torch import Tensor, nn

from cmr_model.assurance.robustness import NO_ENCODER
from cmr_model.bounds.layers import Box
from cmr_model.bounds.neighbourhood import Neighbourhood
from cmr_model.bounds.propagation import Bounds
from cmr_model.bounds.tracing import Trace
from cmr_model.core.samples import Batch
from cmr_model.learn.neural.outcomes import Outcomes
from cmr_verify import InputError

if TYPE_CHECKING:
    from cmr_model.learn.neural.cmr import CMR

_BEYOND = 1.5  # Bounds learned at epsilon itself carry over to fewer new inputs.
_RAMP = 0.02, 0.4  # the shares of the steps between which the radius grows from nothing
_NORMS = nn.BatchNorm1d, nn.BatchNorm2d, nn.BatchNorm3d
_prepared: "WeakKeyDictionary[CMR, tuple[Any, Trace, Outcomes]]" = WeakKeyDictionary()


def require_encoder(model: "CMR") -> nn.Module:
    """The encoder, without which there is nothing to perturb."""
    if model.encoder is None:
        raise InputError(*NO_ENCODER)
    return model.encoder


def prepare(model: "CMR", inputs: Any) -> tuple[Neighbourhood, Trace, Outcomes]:
    """What the loss needs, or the reason why the encoder cannot be trained against bounds."""
    encoder = require_encoder(model)
    near = Neighbourhood.of(encoder, inputs, model.settings.robust or 0.0)
    key = id(encoder), inputs.shape[1:], inputs.dtype, inputs.device
    if model not in _prepared or _prepared[model][0] != key:
        trace = Trace(encoder, near.taken(inputs))
        trace.network(encoder, torch.float32)
        _prepared[model] = key, trace, Outcomes(model.concepts)
    return near, *_prepared[model][1:]


@contextmanager
def batch_statistics(model: "CMR") -> Iterator[dict[str, Tensor]]:
    """Collects what batch norm layers normalise by in training, under their buffers' names."""
    found: dict[str, Tensor] = {}

    def collect(name: str, _: nn.Module, inputs: tuple[Tensor]) -> None:
        values = inputs[0].float()
        others = [0, *range(2, values.ndim)]
        mean = values.mean(others, keepdim=True)
        variance = (values - mean).square().mean(others)
        found.update({f"{name}.running_mean": mean.flatten(), f"{name}.running_var": variance})

    with ExitStack() as hooks:
        for name, module in require_encoder(model).named_modules() if model.settings.robust else ():
            if isinstance(module, _NORMS) and module.training:
                hooks.enter_context(module.register_forward_pre_hook(partial(collect, name)))
        yield found


def worst_logits(
    model: "CMR", batch: Batch, logits: Tensor, statistics: dict[str, Tensor]
) -> Tensor:
    """Concept logits with the least lead of each labelled outcome that the bounds allow.

    Where the labels leave a part's outcome open, it keeps its ordinary `logits`.
    """
    near, trace, outcomes = prepare(model, batch.inputs)
    start, end = _RAMP
    share = min(max((model.progress - start) / (end - start), 0.0), 1.0)
    if not share:
        return logits
    near = replace(near, epsilon=near.epsilon * _BEYOND * share**1.5)
    network = trace.network(require_encoder(model), torch.float32, statistics)
    bounds = Bounds(network, Box.between(*near.ends(batch.inputs, torch.float32)), rounding=False)
    rows, rivals, weights = outcomes.rivals(outcomes.agreeing(batch.concepts))
    scores = logits.new_zeros(len(logits), len(outcomes.part))
    scores = scores.index_put((rows, rivals), -bounds.quick(weights, rows))
    settled = torch.zeros_like(logits).index_add(0, rows, outcomes.columns[rivals]) > 0
    return outcomes.logits(scores).where(settled, logits)
