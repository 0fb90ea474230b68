"""An ONNX graph under construction."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import onnx
from onnx import compose, helper, numpy_helper

OPSET, ML_OPSET, IR_VERSION = 20, 2, 10
ML = "ai.onnx.ml"
BATCH = "batch"


class Graph:
    """Values are known by their names. Those of steps start with a slash, as no column's may."""

    def __init__(self) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[onnx.TensorProto] = []
        self.inputs: list[onnx.ValueInfoProto] = []
        self.refusals: dict[str, str] = {}  # the reason, by the name of the rows; see `outputs`

    def input(self, name: str, dtype: Any, *shape: int | str) -> str:
        """With a batch of any size as its first dimension."""
        self.inputs.append(described(name, dtype, *shape))
        return name

    def __call__(self, operator: str, *inputs: Any, name: str = "", **attributes: Any) -> str:
        """Add a step. An input is a name, or else a constant. `name` is that of the result."""
        given = [each if isinstance(each, str) else self.constant(each) for each in inputs]
        name = name or f"/{operator}_{len(self.nodes)}"
        self.nodes.append(helper.make_node(operator, given, [name], name, **attributes))
        return name

    def constant(self, value: Any) -> str:
        name = f"/constant_{len(self.constants)}"
        array = np.array(value, np.int64) if isinstance(value, int | list) else np.asarray(value)
        self.constants.append(numpy_helper.from_array(array, name))
        return name

    def cast(self, value: str, dtype: Any, name: str = "") -> str:
        return self("Cast", value, to=helper.np_dtype_to_tensor_dtype(np.dtype(dtype)), name=name)

    def any(self, values: str) -> str:
        """`[batch, 1]`: whether any of a row's truth values is true."""
        return self("Greater", self("ReduceMax", self.cast(values, np.float32), [1]), np.float32(0))

    def joined(self, values: Sequence[str], order: Any = None, name: str = "") -> str:
        """Side by side, and with the columns then put in this order."""
        value = self("Concat", *values, axis=1) if len(values) > 1 else values[0]
        if order is not None and (np.diff(order) != 1).any():
            value = self("Gather", value, np.asarray(order, np.int64), axis=1)
        return self("Identity", value, name=name) if name else value

    def include(self, model: onnx.ModelProto, inputs: Sequence[str], prefix: str) -> list[str]:
        """Run another model on these values, and give its outputs."""
        graph = compose.add_prefix_graph(model.graph, f"/{prefix}/")
        for value, own in zip(inputs, graph.input, strict=True):
            self("Identity", value, name=own.name)
        for part in (*graph.node, *graph.initializer):
            del part.metadata_props[:]  # They hold the exporting machine's paths.
        self.nodes += graph.node
        self.constants += graph.initializer
        return [each.name for each in graph.output]

    def model(
        self,
        outputs: Sequence[onnx.ValueInfoProto],
        opset: int = OPSET,
        ir_version: int = IR_VERSION,
    ) -> onnx.ModelProto:
        domains = {"": opset, **({ML: ML_OPSET} if any(n.domain == ML for n in self.nodes) else {})}
        return helper.make_model(
            helper.make_graph(self.nodes, "cmr", self.inputs, outputs, self.constants),
            opset_imports=[helper.make_opsetid(*each) for each in domains.items()],
            ir_version=ir_version,
            producer_name="cmr-verify",
        )


def described(name: str, dtype: Any, *shape: int | str) -> onnx.ValueInfoProto:
    """An input or an output. The type of texts is `object`."""
    kind = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
    return helper.make_tensor_value_info(name, kind, [BATCH, *shape])


def in_words(value: onnx.ValueInfoProto) -> str:
    """`float64 [batch]`."""
    tensor = value.type.tensor_type
    kind = helper.tensor_dtype_to_np_dtype(tensor.elem_type) if tensor.elem_type else "?"
    shape = ", ".join(each.dim_param or str(each.dim_value) for each in tensor.shape.dim)
    return f"{'text' if str(kind) == 'object' else kind} [{shape}]"
