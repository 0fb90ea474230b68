"""The questions as ONNX and VNN-LIB 1.0, in the layout of VNN-COMP, for other verifiers.

The network gives a score to each outcome of each part, and the decoder takes the highest. A query
states a failure, so `unsat` is a proof. It rests on none of our bounds, and ignores rounding.
"""

import math
from collections.abc import Iterator
from functools import cache
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
import torch
from numpy.typing import NDArray
from onnx import TensorProto, helper
from torch import Tensor

from cmr_model.assurance.robustness import STATUSES, Robustness
from cmr_model.bounds import layers
from cmr_model.bounds.propagation import Network
from cmr_model.core import flags
from cmr_model.exports.graph import Graph
from cmr_model.robustness.judging import Judge, Picks
from cmr_model.robustness.proving import Prover
from cmr_model.torch_state import strict_float32
from cmr_verify import InputError
from cmr_verify.toolkit import Claim, write_atomically

MOST_ROWS = 100  # of each status, for each question
MOST_CASES = 4096
_OPSET, _IR_VERSION = 13, 7  # what verifiers read most widely
_PROBED_ROWS = 8
_TOLERANCE = 1e-3  # of a row's largest score: float32 sums may be taken in any order
_SECONDS = 300  # that instances.csv allows for each query


def require_empty(folder: Path) -> None:
    """Queries of an earlier model would pass for this one's."""
    if folder.exists() and not (folder.is_dir() and not any(folder.iterdir())):
        raise InputError(f"{folder} is there already", "export to a new or an empty folder")


def export(prover: Prover, found: Robustness, folder: Path) -> None:
    """Write `encoder.onnx`, a query for each of the first rows, and `instances.csv`."""
    require_empty(folder)
    judge, outcomes = prover.judge, prover.judge.outcomes
    network = onnx_bytes(prover.network, outcomes.table, -outcomes.table @ outcomes.shift)
    _require_same_function(prover, network)
    failing = cache(lambda claim: _failing(judge, claim))
    chosen = [
        (question, verdicts.status[row], row)
        for question, verdicts in enumerate((found.decision, *found.requirements))
        for status in STATUSES
        for row in np.flatnonzero(verdicts.status == status)[:MOST_ROWS].tolist()
        if prover.claims[question][row].whole and failing(prover.claims[question][row])[0]
    ]
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"cannot write {folder}: {error.strerror}") from None
    write_atomically(folder / "encoder.onnx", network)
    listed = []
    for question, status, row in chosen:
        cases, selector = failing(prover.claims[question][row])
        number, (_, inputs) = found.rows[row], next(prover.batches(np.array([row])))
        notes = [
            f"{prover.names[question]!a} on row {number}, within {found.epsilon:g}: {status}",
            f"unsat proves it, with the {selector} selector",
        ]
        name = f"question-{question}-row-{number}.vnnlib"
        lines = [*(f"; {note}" for note in notes), *_query(judge, *prover.near.ends(inputs), cases)]
        write_atomically(folder / name, "\n".join(lines) + "\n")
        listed.append(f"encoder.onnx,{name},{_SECONDS}\n")
    write_atomically(folder / "instances.csv", "".join(listed))


@torch.no_grad()
def _require_same_function(prover: Prover, network: bytes) -> None:
    """Run the graph and the encoder on some rows, on inputs near them, and on noise."""
    _, inputs = next(prover.batches(np.arange(min(len(prover.examples), _PROBED_ROWS))))
    low, high = prover.near.inside(inputs)
    shares = torch.rand(inputs.shape, generator=torch.Generator().manual_seed(0)).to(low)
    noise = low.min() + shares * (high.max() - low.min())
    probes = torch.cat(
        [inputs, *(each.to(inputs.dtype) for each in (low.lerp(high, shares), noise))]
    )
    outcomes = prover.judge.outcomes
    with strict_float32(prover.model.device):
        expected = _floats((prover.model.encode(probes)[0] - outcomes.shift) @ outcomes.table.T)
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.log_severity_level = 4
    fact, hint = (
        "cannot write the encoder as ONNX",
        f"leave out {flags.queries}; the verdicts stand",
    )
    try:
        session = onnxruntime.InferenceSession(network, options, ["CPUExecutionProvider"])
        shape = prover.network.nodes[0].shape
        found = [session.run(None, {"X": probe.reshape(shape)})[0] for probe in _floats(probes)]
    except Exception as error:  # The runtime's errors share no base class.
        raise InputError(f"{fact}: {error}", hint) from error
    for written, real in zip(found, expected, strict=True):
        margin = _TOLERANCE * np.abs(real).max() + 1e-6
        if written.shape != (1, len(real)) or not np.allclose(written, real, 0, margin):
            raise InputError(f"{fact}: the graph gives other scores than the encoder", hint)


def _failing(judge: Judge, claim: Claim) -> tuple[list[Picks], str]:
    """All perceptions under which the claim can fail, and the selector that was taken."""
    anything = np.ones(len(judge.part), np.bool_)
    if judge.exact and (tried := judge.combinations(anything, MOST_CASES)):
        decided = zip(tried, judge.decide(tried), strict=True)
        return [picks for picks, made in decided if judge.can_fail(claim, made)], "exact"
    cases = list(islice(judge.failures(claim, anything), MOST_CASES + 1))
    if len(cases) > MOST_CASES:
        raise InputError(
            f"cannot export a requirement that fails under more than {MOST_CASES:,} perceptions",
            "VNN-LIB must list them all",
        )
    return cases, "free"


def _query(judge: Judge, low: Tensor, high: Tensor, cases: list[Picks]) -> Iterator[str]:
    ends = list(zip(low.flatten().tolist(), high.flatten().tolist(), strict=True))
    yield from (f"(declare-const X_{at} Real)" for at in range(len(ends)))
    yield from (f"(declare-const Y_{at} Real)" for at in range(len(judge.part)))
    for at, (least, most) in enumerate(ends):
        yield f"(assert (>= X_{at} {np.format_float_positional(least, trim='0')}))"
        yield f"(assert (<= X_{at} {np.format_float_positional(most, trim='0')}))"
    wins = [
        [
            f"(>= Y_{outcome} Y_{rival})"
            for outcome in picks
            for rival, part in enumerate(judge.part)
            if part == judge.part[outcome] and rival != outcome
        ]
        for picks in cases
    ]
    if all(wins):  # Otherwise it fails whatever is perceived.
        yield "(assert (or"
        yield from (f"    (and {' '.join(each)})" for each in wins)
        yield "))"


def onnx_bytes(network: Network, weight: Tensor, bias: Tensor) -> bytes:
    """The network for one row, from `X` to `Y`, which is this linear function of the logits."""
    graph, names, shapes = Graph(), ["X"], [list(node.shape) for node in network.nodes]
    graph.inputs.append(helper.make_tensor_value_info("X", TensorProto.FLOAT, shapes[0]))
    for at, (layer, inputs, _) in enumerate(network.nodes[1:], 1):
        read = [names[each] for each in inputs]
        names.append(_layer(graph, layer, read, shapes[inputs[0]], shapes[at]))
    graph("Gemm", names[-1], _floats(weight), _floats(bias), transB=1, name="Y")
    output = helper.make_tensor_value_info("Y", TensorProto.FLOAT, [1, len(weight)])
    return bytes(graph.model([output], _OPSET, _IR_VERSION).SerializeToString())


def _layer(
    graph: Graph, layer: layers.Layer, names: list[str], before: list[int], after: list[int]
) -> str:
    """Add a layer that reads `names`. `before` and `after` are its input's and output's shapes."""
    x = names[0]
    match layer:
        case layers.Convolution(weight, _, stride, padding, dilation, groups):
            window: dict[str, Any] = {"strides": stride, "pads": 2 * padding, "dilations": dilation}
            return graph(
                "Conv",
                x,
                *_weights(layer),
                kernel_shape=list(weight.shape[2:]),
                group=groups,
                **window,
            )
        case layers.Dense():
            count = math.prod(before[:-1])
            x = _reshape(graph, x, before, [count, before[-1]])
            x = graph("Gemm", x, *_weights(layer), transB=1)
            return _reshape(graph, x, [count, after[-1]], after)
        case layers.Scale(factor, offset):
            if before == after and len(after) > 1:
                parts = [part.expand(after).transpose(0, 1).flatten(1) for part in (factor, offset)]
                if all((part == part[:, :1]).all() for part in parts):
                    # As batch norm, since Marabou multiplies by no tensor.
                    scale, bias = (_floats(part[:, 0]) for part in parts)
                    statistics = np.zeros_like(bias), np.full_like(bias, 0.5)
                    return graph("BatchNormalization", x, scale, bias, *statistics, epsilon=0.5)
            return graph("Add", graph("Mul", x, _floats(factor)), _floats(offset))
        case layers.Reshape():
            return _reshape(graph, x, before, after)
        case layers.Gather(places):
            x = _reshape(graph, x, before, [math.prod(before)])
            padded = graph("Concat", np.zeros(1, np.float32), x, axis=0)
            return graph("Gather", padded, places.cpu().numpy())
        case layers.Concat(dim):
            return graph("Concat", *names, axis=dim - 1)
        case layers.Clamp(least, most):
            return graph("Clip", x, np.float32(least), np.float32(most))
        case layers.Spread(dims, divisor, keep):
            axes = [dim - 1 for dim in dims]
            centred = graph("Sub", x, graph("ReduceMean", x, axes=axes))
            norm = graph("ReduceL2", centred, axes=axes, keepdims=int(keep))
            return graph("Div", norm, np.float32(divisor**0.5))
        case layers.Average(onnx_is_exact=False):
            raise InputError(
                "ONNX cannot state the encoder's average pooling exactly",
                "adaptive windows must be of one size, and ceil_mode with padding needs "
                "count_include_pad=False",
            )
        case layers.MaxPool(onnx=known) | layers.Average(onnx=known):
            return graph(known[0], x, **known[1])
    plain = {layers.Relu: "Relu", layers.Add: "Add", layers.Divide: "Div"}
    return graph(plain[type(layer)], *names)


def _reshape(graph: Graph, name: str, before: list[int], after: list[int]) -> str:
    return name if before == after else graph("Reshape", name, after)


def _weights(layer: layers.Dense) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
    bias = torch.zeros(len(layer.weight)) if layer.bias is None else layer.bias
    return _floats(layer.weight), _floats(bias)


def _floats(values: Tensor) -> NDArray[np.float32]:
    return values.detach().cpu().float().numpy()
