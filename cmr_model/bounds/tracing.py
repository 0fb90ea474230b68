"""From an encoder to a `Network`, by `torch.export`. What cannot be bounded is refused by name."""

import logging
import math
import operator
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, redirect_stderr
from copy import deepcopy
from functools import partial
from io import StringIO
from typing import Any

import torch
from torch import Tensor, fx, nn
from torch.nn.functional import pad

from cmr_model.bounds import layers
from cmr_model.bounds.propagation import Network, Node
from cmr_verify import InputError

_ROWS = 3  # in the traced batch: enough to show an operation that mixes rows
_HINT = "bounds pass through linear, convolution, batch norm, ReLU, pooling and flatten layers"
_HINT += " (adaptive pooling only if it averages)"
_COPIES = {"clone", "contiguous", "detach", "alias", "to", "_to_copy", "type_as"}
_RESHAPES = {"view", "reshape", "unflatten", "expand"}
_SYMBOLS = torch.SymInt, torch.SymFloat, torch.SymBool
_DROPOUTS = {"dropout", "feature_dropout", "alpha_dropout"}
_MOVES = {
    *("view", "reshape", "flatten", "unflatten", "squeeze", "unsqueeze", "expand", "pad"),
    *("permute", "transpose", "movedim", "slice", "select", "narrow", "split", "chunk", "unbind"),
    "split_with_sizes",
}


_DEPENDS_ON_BATCH = (
    "cannot bound an encoder whose steps depend on the size of the batch",
    "it must treat a row alike in every batch; to reshape, write x.shape[0] in place of len(x)",
)


def trace_encoder(encoder: nn.Module, example: Tensor) -> "Trace":
    """The trace of an encoder that takes the same steps for a row in a batch of any size.

    `example` is a batch of its inputs. A trace with a symbolic size covers batches of two or more.
    torch takes such a size to be above 1 and records no test of that, so one row is traced apart.
    """
    trace = Trace(encoder, example)
    with torch.no_grad():
        nodes = trace.network(encoder, torch.float32).nodes
        _require_any_batch(encoder, example)
        try:
            alone = Trace(encoder, example, rows=1).network(encoder, torch.float32).nodes
        except InputError as error:
            raise InputError(*_DEPENDS_ON_BATCH) from error
    if len(alone) != len(nodes) or not all(map(_is_same, alone, nodes)):
        raise InputError(*_DEPENDS_ON_BATCH)
    return trace


class _Refused(Exception):
    """The text goes on from the name of the layer."""


class Trace:
    """The steps from an encoder's input to its concept logits, as it takes them in use.

    They are those of a batch of so many `rows`. Only `trace_encoder` shows that they serve others.
    """

    def __init__(self, encoder: nn.Module, example: Tensor, rows: int = _ROWS) -> None:
        self.rows = rows
        self.program = _exported(encoder, example[:1].repeat_interleave(rows, 0))
        signature = self.program.graph_signature
        self.names = {spec.arg.name: spec.target for spec in signature.input_specs}
        self.places: dict[fx.Node, Tensor] = {}
        *steps, output = self.program.graph.nodes
        self.steps: list[fx.Node] = steps
        self.logits = output.args[0][0]
        self.input = next(step for step in steps if step.name == signature.user_inputs[0])
        self.varying = _reached(self.input, lambda step: step.users)
        if self.logits not in self.varying:
            raise InputError("the encoder's logits do not depend on its input")
        self.needed = _reached(self.logits, lambda step: step.all_input_nodes)
        for step in steps:
            with _naming(step):
                self._require_no_overwriting(step)

    def network(
        self, encoder: nn.Module, dtype: torch.dtype, instead: Mapping[str, Tensor] | None = None
    ) -> Network:
        """With the encoder's present weights, or `instead` of some, by name. Gradients flow."""
        tensors = {
            **self.program.constants,
            **dict(encoder.named_parameters(remove_duplicate=False)),
            **dict(encoder.named_buffers(remove_duplicate=False)),
            **(instead or {}),
        }
        builder = _Builder(self, dtype)
        for step in self.steps:
            if step not in self.needed or step is self.input:
                continue
            with _naming(step):
                if step.op == "placeholder":
                    builder.values[step] = tensors[self.names[step.name]]
                else:
                    builder.take(step)
        if builder.values[self.logits].at != len(builder.nodes) - 1:
            raise InputError("the encoder's logits are not the last thing that they depend on")
        return Network(builder.nodes)

    def _require_no_overwriting(self, step: fx.Node) -> None:
        """The graph does not show a write to those who read the same memory by another name."""
        if not getattr(getattr(step.target, "_schema", None), "is_mutable", False):
            return
        if step not in self.varying or not isinstance(step.args[0], fx.Node):
            raise _Refused("changes a weight or a buffer")

        def sharing(each: fx.Node) -> list[fx.Node]:
            views = [user for user in each.users if user is not step and _shares(user) is each]
            return [*views, *filter(None, [_shares(each)])]

        later = set(self.steps[self.steps.index(step) + 1 :]) & self.needed
        for each in _reached(step.args[0], sharing):
            if each is self.logits or each not in self.varying or later & each.users.keys():
                raise _Refused("overwrites a tensor that is in use elsewhere")


class _Value:
    """A tensor that depends on the input: its node."""

    def __init__(self, at: int) -> None:
        self.at = at


class _Builder:
    """Turns the steps of a trace into nodes. A step's method has its name."""

    def __init__(self, trace: Trace, dtype: torch.dtype) -> None:
        self.trace, self.dtype = trace, dtype
        self.device = trace.input.meta["val"].device
        self.nodes = [Node(layers.Layer(), (), _shape(trace.input, trace.rows))]
        self.values: dict[fx.Node, Any] = {trace.input: _Value(0)}

    def take(self, step: fx.Node) -> None:
        if step.op != "call_function":
            raise _Refused("")
        if step not in self.trace.varying:
            if _is_random(step):
                raise _Refused("is random")
            given, named = fx.map_arg((step.args, step.kwargs), self.values.__getitem__)
            self.values[step] = step.target(*given, **named)  # type: ignore[operator]
        elif isinstance(step.meta["val"], Tensor):
            self.values[step] = self._varying(step)
        elif _name(step) not in (*_MOVES, "std_mean"):  # Those wait for a `getitem`.
            raise _Refused("")

    def _varying(self, step: fx.Node) -> _Value:
        self.step, self.item, self.shape = step, None, _shape(step, self.trace.rows)
        if step.target is operator.getitem:
            self.step, self.item = step.args  # type: ignore[assignment]
        name, dtype = _name(self.step), step.meta["val"].dtype
        given = _arguments(self.step)
        first, *rest = fx.map_arg(given, self.values.__getitem__)
        moved = name in (*_MOVES, *_COPIES) and dtype == given[0].meta["val"].dtype
        if dtype != torch.float32 and not moved:
            raise _Refused(f"computes in {str(dtype).removeprefix('torch.')}, not in float32")
        if name in _DROPOUTS and rest[1] and rest[0]:
            raise _Refused("drops numbers at random even in use")
        if name in (*_COPIES, *_DROPOUTS) and isinstance(first, _Value):
            return first
        if name in _MOVES:
            return self._move(first, rest)
        method = getattr(self, "on_" + name.rstrip("123d" if name[-2:-1].isdigit() else ""), None)
        if method is None:
            raise _Refused("")
        if name not in ("add", "sub", "mul", "div", "cat") and (
            not isinstance(first, _Value) or any(isinstance(each, _Value) for each in rest)
        ):
            raise _Refused("has weights that depend on the input")
        value: _Value = method(first, *rest)
        return value

    def _node(
        self, layer: layers.Layer, *inputs: _Value, shape: torch.Size | None = None
    ) -> _Value:
        shape = shape or self.shape
        for each in (self._shape(each) for each in inputs):
            moves = isinstance(layer, layers.Reshape | layers.Gather)
            if not moves and (each[0] != shape[0] or (len(inputs) > 1 and len(each) != len(shape))):
                raise _Refused("mixes the rows of a batch")
        self.nodes.append(Node(layer, tuple(each.at for each in inputs), shape))
        return _Value(len(self.nodes) - 1)

    def _shape(self, value: _Value) -> torch.Size:
        return self.nodes[value.at].shape

    def _tensor(self, value: Any) -> Tensor:
        return torch.as_tensor(value, dtype=self.dtype, device=self.device)

    def _optional(self, value: Tensor | None) -> Tensor | None:
        return None if value is None else self._tensor(value)

    def _same_step(self, inputs: Tensor, rest: list[Any]) -> Tensor:
        result = self.step.target(inputs, *rest)  # type: ignore[operator]
        return result if self.item is None else result[self.item]  # type: ignore[no-any-return]

    def _move(self, value: _Value, rest: list[Any]) -> _Value:
        """Whatever the step does with numbers, it does with their places."""
        before = self._shape(value)
        size, rows = before.numel(), self.trace.rows
        if _name(self.step) == "pad" and rest[2]:
            raise _Refused("pads with something other than zeros")
        numbered = torch.arange(1, rows * size + 1, dtype=torch.float64, device=self.device)
        places = self._same_step(numbered.view(-1, *before[1:]), rest).reshape(rows, -1).long()
        starts = size * torch.arange(rows, device=self.device)[:, None]
        if places[0].max() > size or (places != (places[0] + starts) * (places[0] > 0)).any():
            raise _Refused("mixes the rows of a batch")
        if torch.equal(places[0], numbered[:size].long()):
            return self._node(layers.Reshape(self.shape), value)
        return self._node(layers.Gather(places[0].view(self.shape)), value)

    def _dims(self, value: _Value, dims: Any) -> list[int]:
        """As the encoder counts them. None stands for all."""
        found = [dim % len(self._shape(value)) for dim in dims or [0]]
        if 0 in found:
            raise _Refused("mixes the rows of a batch")
        return found

    def _batched(self, value: _Value) -> int:
        """How many dimensions of space a convolution or a pooling has."""
        dims = int(_name(self.step)[-2])
        if len(self._shape(value)) != dims + 2:
            raise _Refused("has no dimension for the batch or for channels")
        return dims

    def _scale(self, value: _Value, factor: Any, offset: Any = 0.0) -> _Value:
        factor, offset = self._tensor(factor), self._tensor(offset)
        for each in (factor, offset):
            if each.ndim == len(self.shape) and len(each) > 1:
                raise _Refused("treats the rows of a batch differently")
        if len(self._shape(value)) != len(self.shape):
            raise _Refused("mixes the rows of a batch")
        factor = factor.expand(torch.broadcast_shapes(factor.shape, offset.shape))
        return self._node(layers.Scale(factor, offset, offset.abs()), value)

    def on_relu(self, value: _Value) -> _Value:
        return self._node(layers.Relu(), value)

    def on_linear(self, value: _Value, weight: Tensor, bias: Tensor | None) -> _Value:
        if weight.ndim != 2 or len(self._shape(value)) < 2:
            raise _Refused("has no dimension for the batch or for its outputs")
        bias = None if bias is None else self._tensor(bias).expand(len(weight))
        return self._node(layers.Dense(self._tensor(weight), bias), value)

    def on_matmul(self, value: _Value, weight: Tensor) -> _Value:
        return self.on_linear(value, weight.T if weight.ndim == 2 else weight, None)

    def on_conv(self, value: _Value, weight: Tensor, bias: Tensor | None, *geometry: Any) -> _Value:
        dims = self._batched(value)
        stride, padding, dilation, groups = geometry
        stride, dilation = _each(stride, dims), _each(dilation, dims)
        if isinstance(padding, str):
            spans = [d * (k - 1) for d, k in zip(dilation, weight.shape[2:], strict=True)]
            if padding == "same" and any(span % 2 for span in spans):
                raise _Refused("pads one side more than the other")
            padding = [span // 2 * (padding == "same") for span in spans]
        weights = self._tensor(weight), self._optional(bias)
        layer = layers.Convolution(*weights, stride, _each(padding, dims), dilation, groups)
        return self._node(layer, value)

    def on_batch_norm(self, value: _Value, *given: Any) -> _Value:
        *tensors, training, _, epsilon, _ = given
        weight, bias, mean, variance = map(self._optional, tensors)
        if training or mean is None or variance is None:
            raise _Refused("normalises by the batch even in use")
        factor = (1.0 if weight is None else weight) * (variance + epsilon).rsqrt()
        bias = torch.zeros_like(mean) if bias is None else bias
        parts = factor, bias - mean * factor, bias.abs() + (mean * factor).abs()
        space = [1] * (len(self.shape) - 2)
        return self._node(layers.Scale(*(part.view(-1, *space) for part in parts)), value)

    def on_max_pool(self, value: _Value, *rest: Any) -> _Value:
        dims, before = self._batched(value), self._shape(value)
        kernel, stride, padding = _geometry(rest, dims)
        dilation = _each(rest[3], dims)
        if self.step not in self.trace.places:
            places = torch.arange(1, before.numel() + 1, device=self.device).view(before)
            for dim, k, s, p, d in zip(
                range(2, 2 + dims), kernel, stride, padding, dilation, strict=True
            ):
                wide = pad(places.movedim(dim, -1), (p, p + s)).movedim(-1, dim)
                windows = wide.unfold(dim, d * (k - 1) + 1, s)[..., ::d]
                places = windows.narrow(dim, 0, self.shape[dim])
            self.trace.places[self.step] = places.flatten(2 + dims)
        spans = [d * (k - 1) + 1 for d, k in zip(dilation, kernel, strict=True)]
        pads = self._pads(value, spans, stride, padding)
        onnx = {"kernel_shape": kernel, "strides": stride, "pads": pads, "dilations": dilation}
        layer = layers.MaxPool(self._call(rest), self.trace.places[self.step], ("MaxPool", onnx))
        return self._node(layer, value)

    def on_avg_pool(self, value: _Value, *rest: Any) -> _Value:
        dims = self._batched(value)
        if any(rest[5:]):
            raise _Refused("has a divisor of its own")
        kernel, stride, padding = _geometry(rest, dims)
        pads = self._pads(value, kernel, stride, padding)
        counts_padding = rest[4] and any(padding)
        window = {"kernel_shape": kernel, "strides": stride, "pads": pads}
        onnx = "AveragePool", {**window, "count_include_pad": int(counts_padding)}
        # torch never counts what a window reaches beyond the padding. ONNX counts both or neither.
        is_exact = not counts_padding or pads == 2 * padding
        layer = layers.Average(self._call(rest), onnx, math.prod(kernel), is_exact)
        return self._node(layer, value)

    def _pads(
        self, value: _Value, spans: list[int], stride: list[int], padding: list[int]
    ) -> list[int]:
        """ONNX's pads, widened at the end in place of `ceil_mode`, on which runtimes differ."""
        sizes = zip(self._shape(value)[2:], self.shape[2:], spans, stride, padding, strict=True)
        ends = [max(p, (after - 1) * s + span - before - p) for before, after, span, s, p in sizes]
        return [*padding, *ends]

    def on_adaptive_avg_pool(self, value: _Value, size: list[int]) -> _Value:
        self._batched(value)
        before = self._shape(value)[2:]
        kernel, spare = zip(*map(divmod, before, self.shape[2:]), strict=True)
        window = {"kernel_shape": list(kernel), "strides": list(kernel)}
        onnx = "AveragePool", window
        layer = layers.Average(self._call([size]), onnx, before.numel(), not any(spare))
        return self._node(layer, value)

    def on_mean(self, value: _Value, dims: Any = None, keep: bool = False, *_: Any) -> _Value:
        dims = self._dims(value, dims)
        count = math.prod(self._shape(value)[dim] for dim in dims)
        onnx = "ReduceMean", {"axes": dims, "keepdims": int(keep)}
        mean = partial(torch.mean, dim=dims, keepdim=keep)
        return self._node(layers.Average(mean, onnx, count), value)

    def on_std_mean(self, value: _Value, dims: Any, lost: Any = None, keep: bool = False) -> _Value:
        if self.item == 1:
            return self.on_mean(value, None if isinstance(dims, bool) else dims, keep)
        dims = self._dims(value, None if isinstance(dims, bool) else dims)
        count = math.prod(self._shape(value)[dim] for dim in dims)
        divisor = count - (1 if lost is None else lost)
        return self._node(layers.Spread([dim + 1 for dim in dims], divisor, keep), value)

    def on_clamp(self, value: _Value, least: Any, most: Any) -> _Value:
        if isinstance(least, Tensor) or isinstance(most, Tensor):
            raise _Refused("has tensors for limits")
        limits = -math.inf if least is None else least, math.inf if most is None else most
        return self._node(layers.Clamp(*limits), value)

    def on_cat(self, values: list[Any], dim: int) -> _Value:
        if not all(isinstance(value, _Value) for value in values):
            raise _Refused("joins a constant to the input")
        return self._node(layers.Concat(1 + self._dims(values[0], [dim])[0]), *values)

    def on_add(self, left: Any, right: Any, times: float = 1) -> _Value:
        if not isinstance(right, _Value):
            return self._scale(left, 1.0, times * self._tensor(right))
        if not isinstance(left, _Value):
            return self._scale(right, times, left)
        if times != 1:
            factor, zero = self._tensor(times), self._tensor(0.0)
            right = self._node(layers.Scale(factor, zero, zero), right, shape=self._shape(right))
        return self._node(layers.Add(), left, right)

    def on_sub(self, left: Any, right: Any, times: float = 1) -> _Value:
        return self.on_add(left, right, -times)

    def on_rsub(self, value: _Value, other: Any, times: float = 1) -> _Value:
        return self._scale(value, -times, other)

    def on_neg(self, value: _Value) -> _Value:
        return self._scale(value, -1.0)

    def on_mul(self, left: Any, right: Any) -> _Value:
        if isinstance(left, _Value) and isinstance(right, _Value):
            raise _Refused("multiplies two tensors that depend on the input")
        return self._scale(*((left, right) if isinstance(left, _Value) else (right, left)))

    def on_div(self, top: Any, bottom: Any, rounding: str | None = None) -> _Value:
        if rounding or not isinstance(top, _Value):
            raise _Refused("")
        if isinstance(bottom, _Value):
            return self._node(layers.Divide(), top, bottom)
        return self._scale(top, 1 / self._tensor(bottom))

    def _call(self, rest: Any) -> Callable[[Tensor], Tensor]:
        operation: Any = self.step.target
        return lambda inputs: operation(inputs, *rest)


def _exported(
    encoder: nn.Module, example: Tensor, any_batch: bool = False
) -> torch.export.ExportedProgram:
    shapes = torch.export.ShapesCollection()
    if any_batch:
        shapes[example] = {0: torch.export.Dim.AUTO}
    modes = [(module, module.training) for module in encoder.modules()]
    level = logging.root.manager.disable
    try:
        logging.disable(logging.ERROR)  # On failure, torch prints its half-built graph.
        with redirect_stderr(StringIO()), torch.autocast(example.device.type, enabled=False):
            return torch.export.export(
                encoder.eval(), (example,), dynamic_shapes=shapes, strict=False
            )
    except InputError:
        raise
    except Exception as error:
        cause = str(error).strip().partition("\n")[0]
        raise InputError(
            f"cannot bound the encoder, which torch.export cannot follow: {cause}",
            "its steps must not depend on the values of its input",
        ) from error
    finally:
        logging.disable(level)
        for module, training in modes:
            module.training = training


def _require_any_batch(encoder: nn.Module, example: Tensor) -> None:
    """The batch's size may decide no branch, and may reach the logits only as a first dimension."""
    if example.device.type != "cpu":  # There, torch itself picks kernels by the size.
        encoder = deepcopy(encoder).cpu()
    program = _exported(encoder, example[:1].cpu().repeat_interleave(_ROWS, 0), any_batch=True)
    *steps, output = program.graph.nodes
    start = next(step for step in steps if step.name == program.graph_signature.user_inputs[0])
    size = start.meta["val"].shape[0]
    if isinstance(size, int) or size.node.shape_env.guards:
        raise InputError(*_DEPENDS_ON_BATCH)
    varying = _reached(start, lambda step: [] if _name(step) == "sym_size" else step.users)
    for step in _reached(output.args[0][0], lambda step: step.all_input_nodes):
        value = step.meta.get("val")
        if not isinstance(value, Tensor):
            continue
        read = [each.meta.get("val") for each in step.all_input_nodes]
        if _name(step) not in _RESHAPES and any(isinstance(each, _SYMBOLS) for each in read):
            raise InputError(*_DEPENDS_ON_BATCH)
        fixed: list[Any] = list(value.shape)
        if step in varying:
            rows = fixed.pop(0) if fixed else 1
            if isinstance(rows, int) or not (rows.node.expr / size.node.expr).is_Integer:
                raise InputError(*_DEPENDS_ON_BATCH)
        if not all(isinstance(length, int) for length in fixed):
            raise InputError(*_DEPENDS_ON_BATCH)


def _is_same(first: Node, second: Node) -> bool:
    """Whether two nodes compute the same. A pooling's function is told by its other fields."""
    if (type(first.layer), *first[1:]) != (type(second.layer), *second[1:]):
        return False
    for name, mine in vars(first.layer).items():
        other = getattr(second.layer, name)
        if isinstance(mine, Tensor) and isinstance(other, Tensor):
            if mine.shape != other.shape or not torch.allclose(mine, other, 0, 0, equal_nan=True):
                return False
        elif not callable(mine) and mine != other:
            return False
    return True


@contextmanager
def _naming(step: fx.Node) -> Iterator[None]:
    try:
        yield
    except _Refused as refusal:
        path, kind = list(step.meta.get("nn_module_stack", {0: ("", "")}).values())[-1]
        kind, operation = kind.rpartition(".")[2], _name(step)
        what = f"{operation} in the encoder's {kind} layer `{path}`"
        what = what if path else f"{operation} in the encoder ({kind})"
        reason = f", which {refusal}" if str(refusal) else ""
        raise InputError(f"cannot bound {what}{reason}", _HINT) from None


def _name(step: fx.Node) -> str:
    """That of the operation, in place or not."""
    return str(getattr(step.target, "__name__", step.target)).partition(".")[0].rstrip("_")


def _arguments(step: fx.Node) -> list[Any]:
    """All of them in order, with the defaults."""
    declared = step.target._schema.arguments[len(step.args) :]  # type: ignore[union-attr]
    return [*step.args, *(step.kwargs.get(each.name, each.default_value) for each in declared)]


def _shape(step: fx.Node, rows: int) -> torch.Size:
    shape = step.meta["val"].shape
    if not shape or not all(isinstance(size, int) for size in shape) or shape[0] % rows:
        raise _Refused("mixes the rows of a batch")
    return torch.Size([shape[0] // rows, *shape[1:]])


def _shares(step: fx.Node) -> fx.Node | None:
    """The step whose memory this one's result may be."""
    returns = getattr(getattr(step.target, "_schema", None), "returns", ())
    same = step.target is operator.getitem or _name(step) in (*_COPIES, *_DROPOUTS)
    if (same and _name(step) != "clone") or any(each.alias_info for each in returns):
        return step.args[0] if isinstance(step.args[0], fx.Node) else None
    return None


def _is_random(step: fx.Node) -> bool:
    return torch.Tag.nondeterministic_seeded in getattr(step.target, "tags", ())


def _reached(start: fx.Node, neighbours: Callable[[fx.Node], Any]) -> set[fx.Node]:
    found, ahead = {start}, [start]
    while ahead:
        new = set(neighbours(ahead.pop())) - found
        found |= new
        ahead += new
    return found


def _each(sizes: Any, dims: int) -> list[int]:
    sizes = [sizes] if isinstance(sizes, int) else list(sizes)
    return list(sizes * dims if len(sizes) == 1 else sizes)


def _geometry(given: tuple[Any, ...], dims: int) -> tuple[list[int], list[int], list[int]]:
    """A pooling's kernel, stride and padding. No stride means that of the kernel."""
    kernel, stride, padding = given[:3]
    return _each(kernel, dims), _each(stride or kernel, dims), _each(padding, dims)
