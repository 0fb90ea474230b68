"""Tests of a user's encoder, whose code a run cannot store.

A probe is made-up input of the kind that training had, with what the encoder gave for it. It holds
the shapes, the types and the rough range of the inputs, and nothing of any row.
"""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from cmr_model.encoders.calling import run_encoder
from cmr_model.torch_state import strict_float32
from cmr_verify import InputError

ROWS = 4
_TOLERANCE = 1e-3  # of the largest output; devices and batch sizes round differently
_KEPT = 64  # outputs of each row
_TEXTS = ["A short text.", "Was it good, or was it bad?", "12 red apples", "none"]


def described(batch: Any) -> Any:
    """What a batch is like, as JSON. Raises `TypeError` on a part that cannot be made up."""
    if isinstance(batch, Tensor):
        finite = batch[batch.isfinite()].double()
        low, high = (finite.min().item(), finite.max().item()) if len(finite) else (0, 0)
        ends = [_rough(low), _rough(high)]
        kind = str(batch.dtype).removeprefix("torch.")
        return {"shape": list(batch.shape[1:]), "dtype": kind, "range": ends}
    if isinstance(batch, Mapping):
        return {"dict": [[key, described(value)] for key, value in batch.items()]}
    if isinstance(batch, list | tuple) and all(isinstance(each, str) for each in batch):
        return {"texts": True}
    if isinstance(batch, list | tuple):
        return {"list": list(map(described, batch))}
    raise TypeError(f"a {type(batch).__name__}")


def _rough(number: float) -> float:
    """The power of two that is next towards zero, so that token ids stay within their table."""
    return math.copysign(2.0 ** math.floor(math.log2(abs(number))), number) if number else 0.0


def made_up(description: Any, device: torch.device) -> Any:
    """The probe's batch, which is the same on every machine."""
    if "dict" in description:
        return {key: made_up(each, device) for key, each in description["dict"]}
    if "list" in description:
        return [made_up(each, device) for each in description["list"]]
    if "texts" in description:
        return list(_TEXTS)
    kind, (low, high) = getattr(torch, description["dtype"]), description["range"]
    values = np.random.RandomState(0).uniform(low, high, (ROWS, *description["shape"]))
    return torch.from_numpy(values if kind.is_floating_point else values.round()).to(device, kind)


def first_rows(batch: Any, count: int) -> Any:
    """The start of a batch that a `DataLoader` has put together."""
    if isinstance(batch, Mapping):
        return {key: first_rows(value, count) for key, value in batch.items()}
    if isinstance(batch, Tensor) or all(isinstance(each, str) for each in batch):
        return batch[:count]
    parts = [first_rows(each, count) for each in batch]
    return type(batch)(*parts) if hasattr(batch, "_fields") else parts


def outputs(encoder: nn.Module, batch: Any, device: torch.device) -> list[Tensor]:
    """The concept logits and any embedding, as they are when the model decides."""
    was_training = {part: part.training for part in encoder.modules()}
    try:
        with torch.no_grad(), strict_float32(device):
            found = run_encoder(encoder.eval(), batch)
    finally:
        for part, mode in was_training.items():
            part.training = mode
    return [each.flatten(1).double().cpu() for each in found if each is not None]


def pinned(found: list[Tensor]) -> list[list[list[float]]]:
    """The part of some outputs that a run stores: an even sample of their columns."""
    sampled = (each[:, :: math.ceil(each.shape[1] / _KEPT) or 1] for each in found)
    return [[[float(f"{value:.6g}") for value in row] for row in each.tolist()] for each in sampled]


def alike(first: Any, second: Any) -> bool:
    """Whether two lists of outputs differ by no more than rounding."""
    pairs = [(np.asarray(a), np.asarray(b)) for a, b in zip(first, second, strict=False)]
    return len(first) == len(second) and all(
        a.shape == b.shape
        and np.allclose(a, b, 0, _TOLERANCE * np.abs(np.nan_to_num(a)).max(initial=1e-3), True)
        for a, b in pairs
    )


def require_rowwise(encoder: nn.Module, whole: Any, start: Any, device: torch.device) -> None:
    """Refuse an encoder whose outputs for the `start` of a batch depend on the rest of it."""
    with torch.random.fork_rng([]):
        together, apart = outputs(encoder, whole, device), outputs(encoder, start, device)
    if not alike([each[: len(apart[0])] for each in together], apart):
        raise InputError(
            "what the encoder gives for a row depends on the rest of its batch, or on chance, "
            "so a row would have no decision of its own",
            "in eval mode it must use no batch statistics and no dropout; for batch norm, keep "
            "track_running_stats=True",
        )
