"""Calling an encoder, which may be a user's, on inputs as people hold them."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.utils._pytree import tree_map_only

from cmr_verify import InputError

_COUNTS = (torch.bool, torch.int8, torch.int16, torch.int32, torch.int64)


def run_encoder(encoder: nn.Module, inputs: Any) -> tuple[Tensor, Tensor | None]:
    """Concept logits and any embedding. Inputs that do not suit the encoder are bad input.

    The encoder gets a copy, because it may change its input in place.
    """
    try:
        encoded = _call(encoder, inputs)
    except (torch.OutOfMemoryError, NotImplementedError):
        raise
    except (RuntimeError, IndexError) as error:
        if not isinstance(inputs, Tensor):
            raise
        kind = str(inputs.dtype).removeprefix("torch.")
        raise InputError(
            f"the encoder cannot take {kind} inputs of shape {list(inputs.shape[1:])}: {error}",
            "give inputs of the shape, type and scale that it was built for",
        ) from error
    match encoded:
        case Tensor():
            return encoded, None
        case (Tensor() as logits, Tensor() | None as embedding):
            return logits, embedding
    raise InputError(
        f"the encoder returns a {type(encoded).__name__}",
        "it must return concept logits, or a pair of those and an embedding",
    )


def _call(encoder: nn.Module, inputs: Any) -> Any:
    """Only the encoder knows if it wants the inputs' own type, as for token ids, or its weights'.

    Bytes are never converted: they are pixels, whose scale would be a guess.
    """
    try:
        return encoder(tree_map_only(Tensor, torch.clone, inputs))
    except RuntimeError:
        wanted = next((w.dtype for w in encoder.parameters() if w.is_floating_point()), None)
        if not isinstance(inputs, Tensor) or wanted in (None, inputs.dtype):
            raise
        if not (inputs.is_floating_point() or inputs.dtype in _COUNTS):
            raise
    return encoder(inputs.to(wanted, copy=True))
