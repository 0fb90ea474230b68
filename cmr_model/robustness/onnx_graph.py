"""A `Network` for one row as ONNX, in the operators that verifiers read most widely."""

from typing import Any

import numpy as np
import torch
from onnx import TensorProto, helper, numpy_helper
from torch import Tensor

from cmr_model.bounds import layers
from cmr_model.bounds.propagation import Network
from cmr_verify import InputError

_OPSET, _IR_VERSION = 13, 7


def onnx_bytes(network: Network, weight: Tensor, bias: Tensor) -> bytes:
    """From the input `X` to `Y`, which is this linear function of the logits."""
    graph, names, shapes = _Graph(), ["X"], [list(node.shape) for node in network.nodes]
    for at, (layer, inputs, _) in enumerate(network.nodes[1:], 1):
        names.append(graph.layer(layer, [names[i] for i in inputs], shapes[inputs[0]], shapes[at]))
    graph.add("Gemm", names[-1], weight, bias, transB=1)
    graph.nodes[-1].output[0] = "Y"
    ends = [("X", shapes[0]), ("Y", [1, len(weight)])]
    x, y = (helper.make_tensor_value_info(name, TensorProto.FLOAT, shape) for name, shape in ends)
    model = helper.make_model(
        helper.make_graph(graph.nodes, "encoder", [x], [y], graph.constants),
        opset_imports=[helper.make_opsetid("", _OPSET)],
        ir_version=_IR_VERSION,
        producer_name="cmr-verify",
    )
    return bytes(model.SerializeToString())


class _Graph:
    def __init__(self) -> None:
        self.nodes: list[Any] = []
        self.constants: list[Any] = []

    def add(self, operator: str, *inputs: Any, **attributes: Any) -> str:
        """Inputs are names, or else constants."""
        names = [each if isinstance(each, str) else self._constant(each) for each in inputs]
        name = f"{operator.lower()}_{len(self.nodes)}"
        self.nodes.append(helper.make_node(operator, names, [name], name, **attributes))
        return name

    def reshape(self, name: str, before: list[int], after: list[int]) -> str:
        return name if before == after else self.add("Reshape", name, after)

    def layer(
        self, layer: layers.Layer, names: list[str], before: list[int], after: list[int]
    ) -> str:
        x = names[0]
        match layer:
            case layers.Convolution(weight, bias, stride, padding, dilation, groups):
                bias = weight.new_zeros(len(weight)) if bias is None else bias
                sizes = {"kernel_shape": list(weight.shape[2:]), "strides": stride}
                return self.add(
                    "Conv",
                    x,
                    weight,
                    bias,
                    **sizes,
                    pads=2 * padding,
                    dilations=dilation,
                    group=groups,
                )
            case layers.Dense(weight, bias):
                bias = weight.new_zeros(len(weight)) if bias is None else bias
                count = int(np.prod(before[:-1]))
                x = self.reshape(x, before, [count, before[-1]])
                x = self.add("Gemm", x, weight, bias, transB=1)
                return self.reshape(x, [count, after[-1]], after)
            case layers.Scale(factor, offset):
                return self._scale(x, factor, offset, before, after)
            case layers.Reshape():
                return self.reshape(x, before, after)
            case layers.Gather(places):
                x = self.reshape(x, before, [int(np.prod(before))])
                return self.add("Gather", self.add("Concat", [0.0], x, axis=0), places)
            case layers.Concat(dim):
                return self.add("Concat", *names, axis=dim - 1)
            case layers.Clamp(least, most):
                return self.add("Clip", x, float(least), float(most))
            case layers.Spread(dims, divisor, keep):
                axes = [dim - 1 for dim in dims]
                centred = self.add("Sub", x, self.add("ReduceMean", x, axes=axes))
                norm = self.add("ReduceL2", centred, axes=axes, keepdims=int(keep))
                return self.add("Div", norm, float(divisor**0.5))
            case layers.MaxPool(onnx=known) | layers.Average(onnx=known):
                if known is None:
                    raise InputError("ONNX has no adaptive pooling with windows of several sizes")
                return self.add(known[0], x, **known[1])
        plain = {layers.Relu: "Relu", layers.Add: "Add", layers.Divide: "Div"}
        return self.add(plain[type(layer)], *names)

    def _scale(
        self, x: str, factor: Tensor, offset: Tensor, before: list[int], after: list[int]
    ) -> str:
        """As batch norm where that can say it, since Marabou multiplies by no tensor."""
        if before == after and len(after) > 1:
            parts = [part.expand(after).transpose(0, 1).flatten(1) for part in (factor, offset)]
            if all((part == part[:, :1]).all() for part in parts):
                scale, bias = (part[:, 0] for part in parts)
                statistics = torch.zeros_like(bias), torch.full_like(bias, 0.5)
                return self.add("BatchNormalization", x, scale, bias, *statistics, epsilon=0.5)
        return self.add("Add", self.add("Mul", x, factor), offset)

    def _constant(self, value: Any) -> str:
        array = value.detach().cpu().numpy() if isinstance(value, Tensor) else np.asarray(value)
        array = array.astype(np.float32 if array.dtype.kind == "f" else np.int64)
        self.constants.append(numpy_helper.from_array(array, f"constant_{len(self.constants)}"))
        return str(self.constants[-1].name)
