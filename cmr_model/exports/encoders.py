"""A CMR's encoders as ONNX, and where another runtime's rounding may decide otherwise."""

import logging
import warnings
from collections.abc import Sequence
from contextlib import redirect_stderr, redirect_stdout
from copy import deepcopy
from functools import cache, partial
from io import StringIO
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from cmr_model.core.embedding import on_device
from cmr_model.data.columns import Embedded
from cmr_model.encoders.builtin import PixelEncoder
from cmr_model.encoders.calling import run_encoder
from cmr_model.exports.graph import OPSET
from cmr_model.exports.networks import Backbone, Networks, Weights
from cmr_model.learn.neural.cmr import CMR
from cmr_model.learn.neural.examples import Examples
from cmr_model.learn.neural.frozen import Tail
from cmr_model.learn.neural.loop import in_order
from cmr_verify import InputError


def networks(model: CMR, tail: Tail, rows: Any, shape: list[int] | None) -> Networks:
    """Some `rows`, or else the `shape` of a built-in encoder's input, show what inputs are like."""
    layers = tail.from_concepts, tail.from_embedding, tail.output
    weights, example = Weights(tail.shift, tail.groups, tail.columns, *layers), None
    if rows is not None:
        given = rows if isinstance(rows, Examples) else Examples.unlabelled(rows, model.vocabulary)
        example = next(in_order(given, model.settings, model.device)).inputs
    if shape is not None:
        kind = torch.uint8 if isinstance(model.encoder, PixelEncoder) else torch.float32
        example = torch.zeros(1, *shape, dtype=kind)

    @cache
    def loaded(column: Embedded) -> Any:
        with on_device("cpu"):
            return column.load()

    def backbone(column: Embedded) -> Backbone:
        pretrained = loaded(column)
        inputs = pretrained.backbone.prepared(pretrained.samples)
        module = _Embedding(pretrained.backbone, list(inputs))
        exported = _exported(module, inputs, column.kind == "text", column.encoder)
        return Backbone(exported, f"of {column.encoder}, {pretrained.backbone.preprocessing}")

    def prepared(column: Embedded, items: Sequence[Any]) -> list[NDArray[Any]]:
        return [each.numpy() for each in loaded(column).prepared(items).values()]

    encoder = None if model.encoder is None else partial(_encoder, model, example)
    return Networks(weights, encoder, backbone, prepared, partial(_near_ties, model))


class _Embedding(nn.Module):
    """A pretrained backbone, from its tensors on."""

    def __init__(self, backbone: Any, names: list[str]) -> None:
        super().__init__()
        self.backbone, self.names = backbone, names

    def forward(self, *tensors: Tensor) -> Any:
        return self.backbone.embedded(**dict(zip(self.names, tensors, strict=True))).float()


class _Encoder(nn.Module):
    """Gives the embedding only to a selector that reads it."""

    def __init__(self, encoder: nn.Module, embeds: bool) -> None:
        super().__init__()
        self.encoder, self.embeds = encoder, embeds

    def forward(self, inputs: Tensor) -> tuple[Tensor, ...]:
        logits, embedding = run_encoder(self.encoder, inputs)
        beside = [embedding.flatten(1).float()] if self.embeds and embedding is not None else []
        return logits.float(), *beside


def _encoder(model: CMR, example: Tensor | None) -> Any:
    if not isinstance(example, Tensor) or model.encoder is None:
        fact = "the run does not say what its encoder's inputs are like, or they are no tensor"
        raise InputError(fact, "pass some as --data")
    module = _Encoder(deepcopy(model.encoder), model.selector.from_embedding is not None)
    batch = example[:1].cpu().repeat_interleave(3, 0)
    return _exported(module.cpu(), {"inputs": batch}, False, "the encoder")


def _exported(module: nn.Module, inputs: dict[str, Tensor], any_length: bool, what: str) -> Any:
    free = {0: torch.export.Dim.DYNAMIC, **({1: torch.export.Dim.DYNAMIC} if any_length else {})}
    level = logging.root.manager.disable
    try:
        logging.disable(logging.ERROR)  # On failure, torch prints its half-built graph.
        quiet = warnings.catch_warnings(action="ignore")
        with redirect_stderr(StringIO()), redirect_stdout(StringIO()), quiet, torch.no_grad():
            given = tuple(inputs.values())
            shapes = torch.export.ShapesCollection()
            for tensor in given:
                shapes[tensor] = free
            program = torch.export.export(module.eval(), given, dynamic_shapes=shapes, strict=False)
            written: Any = torch.onnx.export(
                program, input_names=list(inputs), opset_version=OPSET, verbose=False
            )
    except Exception as error:  # It is the user's code, or a library's.
        while error.__cause__ and isinstance(error.__cause__, Exception):
            error = error.__cause__
        cause = str(error).strip().partition("\n")[0]
        raise InputError(
            f"cannot export {what}: {type(error).__name__}: {cause}",
            "its steps must be ONNX's, and depend on neither the values nor the number of its "
            "inputs: write x.shape[0] for len(x)",
        ) from error
    finally:
        logging.disable(level)
    return written.model_proto


@torch.no_grad()
def _near_ties(
    model: CMR, examples: Any, concepts: NDArray[np.bool_], ids: NDArray[np.int64], share: float
) -> NDArray[np.bool_]:
    """The rows on which moving each logit by this share gives those concepts and rules."""
    found, done = [], 0
    if not isinstance(examples, Examples):
        examples = Examples.unlabelled(examples, model.vocabulary)
    for batch in in_order(examples, model.settings, model.device):
        theirs, wanted = (
            torch.as_tensor(each[done : done + len(batch.tasks)], device=model.device)
            for each in (concepts, ids)
        )
        logits, embedding = model.encode(batch.inputs)
        seen = model.concepts(_nudged(logits, theirs, share))
        choices = model.selector.decide(seen, embedding)
        choices = _nudged(choices, model.slots.ids == wanted[..., None], share)
        slots = model.slots.select(seen, model.fires(seen, model.roles()), choices).slots
        found.append(((seen == theirs).all(1) & (slots + 1 == wanted).all(1)).cpu().numpy())
        done += len(seen)
    return np.concatenate(found)


def _nudged(logits: Tensor, favoured: Tensor, share: float) -> Tensor:
    return logits + share * logits.abs().clamp_min(1) * (2 * favoured.float() - 1)
