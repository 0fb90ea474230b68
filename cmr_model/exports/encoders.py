"""Torch encoders as ONNX graphs."""

import logging
import warnings
from contextlib import redirect_stderr, redirect_stdout
from copy import deepcopy
from io import StringIO
from typing import Any

import onnx
import torch
from torch import Tensor, nn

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
    if not isinstance(example, Tensor) or model.encoder is None:
        fact = "the run does not say what its encoder's inputs are like, or they are no tensor"
        raise InputError(fact, "pass some as --data")
    module = _Encoder(deepcopy(model.encoder), model.selector.from_embedding is not None)
    batch = example[:1].cpu().repeat_interleave(3, 0)
    return _exported(module.cpu(), {"inputs": batch}, False, "the encoder")


def backbone_graph(column: Embedded) -> tuple[onnx.ModelProto, str]:
    """A column's pretrained encoder, and what must be done to the cells before it."""
    with on_device("cpu"):
        pretrained: Any = column.load()
    inputs = pretrained.backbone.prepared(pretrained.samples)
    module = _Embedding(pretrained.backbone, list(inputs))
    exported = _exported(module, inputs, column.kind == "text", column.encoder)
    return exported, f"of {column.encoder}, {pretrained.backbone.preprocessing}"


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


def _exported(
    module: nn.Module, inputs: dict[str, Tensor], any_length: bool, what: str
) -> onnx.ModelProto:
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
    graph: onnx.ModelProto = written.model_proto
    return graph
