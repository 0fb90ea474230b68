"""Torch encoders as ONNX graphs."""

import logging
import warnings
from collections.abc import Iterator, Mapping
from contextlib import redirect_stderr, redirect_stdout
from copy import deepcopy
from io import StringIO
from typing import Any

import onnx
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.utils._pytree import TreeSpec, tree_flatten_with_path, tree_unflatten

from cmr_model.core import flags
from cmr_model.core.embedding import on_device
from cmr_model.data.columns import Embedded
from cmr_model.encoders.builtin import PixelEncoder
from cmr_model.encoders.calling import run_encoder
from cmr_model.exports.graph import OPSET
from cmr_model.learn.neural.learner import EncoderPerceiver
from cmr_model.model.perceivers import Perceiver
from cmr_verify import InputError


def encoder_graph(perceiver: Perceiver, rows: Any) -> onnx.ModelProto:
    """From inputs to concept logits, and to any embedding that the selector reads.

    Some `rows` show what the inputs are like, unless the encoder is a built-in one.
    """
    assert isinstance(perceiver, EncoderPerceiver)
    model, shape, example = perceiver.module, perceiver.input_shape, None
    if shape is not None:
        kind = torch.uint8 if isinstance(model.encoder, PixelEncoder) else torch.float32
        example = torch.zeros(1, *shape, dtype=kind)
    elif rows is not None:
        example = next(perceiver.batches(rows))
    if example is None or model.encoder is None:
        fact = "the run does not say what its encoder's inputs are like"
        raise InputError(fact, f"pass some as {flags.data}")
    tensors, structure = _named(example)
    batch = {name: each[:1].cpu().repeat_interleave(3, 0) for name, each in tensors.items()}
    embeds = model.selector.from_embedding is not None
    module = _Encoder(deepcopy(model.encoder), embeds, structure)
    return _exported(module.cpu(), batch, "the encoder")


def feeds_of(perceiver: Perceiver, rows: Any) -> Iterator[dict[str, NDArray[Any]]]:
    """The `rows` in batches, as the graph of this `perceiver`'s encoder takes them."""
    assert isinstance(perceiver, EncoderPerceiver)
    for batch in perceiver.batches(rows):
        yield {name: each.numpy(force=True) for name, each in _named(batch)[0].items()}


def _named(batch: Any) -> tuple[dict[str, Tensor], TreeSpec]:
    """One tensor is `inputs`, and those of a dict or a list are `inputs:KEY`."""
    leaves, structure = tree_flatten_with_path(dict(batch) if isinstance(batch, Mapping) else batch)
    if strange := [type(leaf).__name__ for _, leaf in leaves if not isinstance(leaf, Tensor)]:
        fact = f"the encoder's inputs hold a {strange[0]}, and a graph takes only tensors"
        raise InputError(fact, "tokenise before the encoder, and give it a dict of tensors")
    keys = ([str(step).strip("[].'") for step in path] for path, _ in leaves)
    names = (":".join(["inputs", *each]) for each in keys)
    return dict(zip(names, (leaf for _, leaf in leaves), strict=True)), structure


def backbone_graph(column: Embedded) -> tuple[onnx.ModelProto, str]:
    """A column's pretrained encoder, and what must be done to the cells before it."""
    with on_device("cpu"):
        pretrained: Any = column.load()
    inputs = pretrained.backbone.prepared(pretrained.samples)
    module = _Embedding(pretrained.backbone, list(inputs))
    return _exported(
        module, inputs, f"the encoder of {column.name}"
    ), pretrained.backbone.preprocessing


class _Embedding(nn.Module):
    """A pretrained backbone, from its tensors on."""

    def __init__(self, backbone: Any, names: list[str]) -> None:
        super().__init__()
        self.backbone, self.names = backbone, names

    def forward(self, *tensors: Tensor) -> Any:
        return self.backbone.embedded(**dict(zip(self.names, tensors, strict=True))).float()


class _Encoder(nn.Module):
    """Gives the embedding only to a selector that reads it."""

    def __init__(self, encoder: nn.Module, embeds: bool, structure: TreeSpec) -> None:
        super().__init__()
        self.encoder, self.embeds, self.structure = encoder, embeds, structure

    def forward(self, *tensors: Tensor) -> tuple[Tensor, ...]:
        logits, embedding = run_encoder(self.encoder, tree_unflatten(tensors, self.structure))
        beside = [embedding.flatten(1).float()] if self.embeds and embedding is not None else []
        return logits.float(), *beside


def _exported(module: nn.Module, inputs: dict[str, Tensor], what: str) -> onnx.ModelProto:
    """Among several tensors, such as tokens and their mask, any length that the module allows."""
    free = {0: torch.export.Dim.DYNAMIC}
    any_length = {**free, 1: torch.export.Dim.AUTO} if len(inputs) > 1 else free
    level = logging.root.manager.disable
    try:
        logging.disable(logging.ERROR)  # On failure, torch prints its half-built graph.
        quiet = warnings.catch_warnings(action="ignore")
        with redirect_stderr(StringIO()), redirect_stdout(StringIO()), quiet, torch.no_grad():
            given = tuple(inputs.values())
            shapes = torch.export.ShapesCollection()
            for tensor in given:
                shapes[tensor] = any_length if tensor.ndim > 1 else free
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
    graph: onnx.ModelProto = written.model_proto
    return graph
