"""Trees over hard concepts, as plain arrays, and their file.

A node asks whether any of some concepts is true. Each tree adds the value of one leaf to the score
of an output, which is a task being true or being false.
"""

from __future__ import annotations

import json
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, NamedTuple

import numpy as np
import safetensors.numpy
from numpy.typing import ArrayLike, DTypeLike, NDArray

from cmr_verify.errors import InputError
from cmr_verify.files import weights_header
from cmr_verify.rulebook.model import normal

FORMAT = "cmr-trees"
VERSION = 1
LEAF = -1

Floats = NDArray[np.floating[Any]]
Indexes = NDArray[np.int32]
Mask = NDArray[np.bool_]
Link = Literal["softmax", "share"]

_INDEXES = ("test_starts", "test_inputs", "tree_starts", "tree_outputs", "test", "no", "yes")
_ARRAYS = (*_INDEXES, "values", "base")
_DIGITS = 24  # Of float32.
_ROUNDOFF = 2.0**-_DIGITS
_SPARE_ROUNDINGS = 8  # To narrow the leaves, to compute the base, and to divide by a count.
_LINK_ERROR = 2.0**-20  # Logits this close may get one probability in float32.
_LARGEST = 1e30  # Well below where float32 overflows.
_SMALLEST_UNIT = 2.0**-100  # Well above where it underflows.
_MOST_TREES = 1 << 20
_AT_ONCE = 1 << 18  # Rows times trees.


class Output(NamedTuple):
    """What a score speaks for: the `never` rules of a task if `value` is false, else its others."""

    task: str
    value: bool = True


class Tree(NamedTuple):
    """One tree, with an entry for each node in each field. Node 0 is the root.

    `tests` has concept names: a row goes to the node `yes` if any is true, and to `no` otherwise.
    A leaf has a negative `no`. `values` is [nodes], which are added to the score of the output
    numbered `output`, or [nodes, width], for that many outputs from there on.
    """

    tests: Sequence[Sequence[str]]
    no: Sequence[int]
    yes: Sequence[int]
    values: ArrayLike
    output: int = 0


@dataclass(frozen=True, eq=False)
class Ensemble:
    """Trees that are known to be well formed. Make them with `of` or `from_bytes`.

    The nodes of all trees are numbered together, and a child comes after its parent.
    """

    inputs: tuple[str, ...]  # The concepts that the tests name.
    outputs: tuple[Output, ...]
    link: Link  # Probabilities are the softmax of `scale` times the scores, or their shares.
    scale: float
    test_starts: Indexes  # [tests + 1]: each test is a stretch of `test_inputs`.
    test_inputs: Indexes
    tree_starts: Indexes  # [trees + 1]: each tree is a stretch of the nodes, its root first.
    tree_outputs: Indexes  # [trees]: the first output that each adds to.
    test: Indexes  # [nodes]: LEAF at a leaf, as are `no` and `yes`.
    no: Indexes
    yes: Indexes
    values: Floats  # [nodes, width], in the precision in which they are summed. Zero but at leaves.
    base: Floats  # [outputs]: where each sum starts.

    def __post_init__(self) -> None:
        if fault := self._layout_fault() or self._tree_fault() or self._number_fault():
            raise InputError(f"the trees are not well formed: {fault}")
        for name in _ARRAYS:
            getattr(self, name).flags.writeable = False

    @staticmethod
    def of(
        trees: Iterable[Tree],
        outputs: Sequence[Output],
        base: ArrayLike = 0.0,
        link: Link = "softmax",
        scale: float = 1.0,
        dtype: DTypeLike = np.float64,
    ) -> Ensemble:
        """An ensemble from plain node arrays.

        trees: at least one, all of one width. Nodes that no row can reach are dropped.
        outputs: what each score speaks for. A rule without an output has the score 0, so
            boosting for two classes needs only `Output(task)`.
        base: where the scores start, as one number or one for each output.
        link: "softmax" if the scores are logits, and "share" if they are votes.
        scale: a positive factor on the logits. It changes probabilities, and no decision.
        dtype: float32 or float64, in which the leaves are kept and summed.
        """
        inputs: dict[str, int] = {}
        tests: dict[tuple[int, ...], int] = {}
        nodes: list[tuple[int, int, int]] = []
        starts, first_outputs, values = [0], [], []
        for tree in trees:
            order = _reachable(tree)
            place = {old: new for new, old in enumerate(order, len(nodes))}
            for node in order:
                if tree.no[node] < 0:
                    nodes.append((LEAF, LEAF, LEAF))
                    continue
                read = {inputs.setdefault(normal(name), len(inputs)) for name in tree.tests[node]}
                test = tests.setdefault(tuple(sorted(read)), len(tests))
                no, yes = _settled(tree, tree.no[node]), _settled(tree, tree.yes[node])
                nodes.append((test, place[no], place[yes]))
            own = np.asarray(tree.values, np.float64).reshape(len(tree.no), -1)[order]
            own[np.asarray(tree.no)[order] >= 0] = 0
            values.append(own)
            starts.append(len(nodes))
            first_outputs.append(tree.output)
        if len({each.shape[1] for each in values}) != 1:
            raise InputError("the trees are not well formed: give one or more, all of one width")
        test_of, no_of, yes_of = np.array(nodes, np.int32).T.copy()
        return Ensemble(
            inputs=tuple(inputs),
            outputs=tuple(Output(normal(task), bool(value)) for task, value in outputs),
            link=link,
            scale=float(scale),
            test_starts=np.cumsum([0, *map(len, tests)], dtype=np.int32),
            test_inputs=np.array([i for test in tests for i in test], np.int32),
            tree_starts=np.array(starts, np.int32),
            tree_outputs=np.array(first_outputs, np.int32),
            test=test_of,
            no=no_of,
            yes=yes_of,
            values=np.concatenate(values).astype(dtype),
            base=np.broadcast_to(base, len(outputs)).astype(dtype),
        )

    # Storage

    def to_bytes(self) -> bytes:
        """The file: always the same for the same trees."""
        header = {
            "format": FORMAT,
            "version": VERSION,
            "inputs": self.inputs,
            "outputs": self.outputs,
            "link": self.link,
            "scale": self.scale,
        }
        arrays = {name: np.ascontiguousarray(getattr(self, name)) for name in _ARRAYS}
        return safetensors.numpy.save(arrays, metadata={FORMAT: json.dumps(header)})

    @staticmethod
    def from_bytes(data: bytes, name: str = "the file") -> Ensemble:
        """The trees in `data`, which is the content of the file called `name`."""
        try:
            arrays, header = safetensors.numpy.load(data), weights_header(data, FORMAT, VERSION)
            inputs, outputs = tuple(header["inputs"]), tuple(map(Output._make, header["outputs"]))
            return Ensemble(inputs, outputs, header["link"], header["scale"], **arrays)
        except InputError as error:
            raise InputError(f"{name}: {error.message}", error.hint) from None
        except (safetensors.SafetensorError, LookupError, TypeError, ValueError, RecursionError):
            raise InputError(f"{name} is not a file of trees") from None

    # Scores

    @property
    def width(self) -> int:
        """How many outputs each tree adds to."""
        return int(self.values.shape[1])

    @cached_property
    def tests(self) -> list[tuple[int, ...]]:
        """The inputs of each test, by their numbers."""
        bounds = zip(self.test_starts[:-1], self.test_starts[1:], strict=True)
        return [tuple(self.test_inputs[start:stop].tolist()) for start, stop in bounds]

    def leaves(self, inputs: Mask) -> Indexes:
        """[rows, trees]: the node at which each row of [rows, inputs] ends in each tree."""
        count, trees, tests = len(inputs), len(self.tree_outputs), len(self.tests)
        nodes = np.tile(self.tree_starts[:-1], count)
        if not tests:
            return nodes.reshape(count, trees)
        answers = np.logical_or.reduceat(inputs[:, self.test_inputs], self.test_starts[:-1], 1)
        answers = answers.ravel()
        children = np.stack([self.no, self.yes], 1).ravel()
        walking = np.flatnonzero(self.test[nodes] != LEAF)
        at, rows = nodes[walking], walking // trees * tests
        while len(walking):
            at = children[2 * at + answers[rows + self.test[at]]]
            nodes[walking] = at
            inner = self.test[at] != LEAF
            walking, at, rows = walking[inner], at[inner], rows[inner]
        return nodes.reshape(count, trees)

    def scores(self, inputs: Mask, dtype: DTypeLike | None = None) -> Floats:
        """[rows, outputs + 1] for [rows, inputs]. The last is the 0 of rules without an output.

        Each sum runs from the base through the trees in their order, so a row gets the same bits
        in any batch. `dtype` is the precision of the sums, by default that of the leaves.
        """
        scores = np.zeros((len(inputs), len(self.outputs) + 1), dtype or self.values.dtype)
        widest = max(len(self.tree_outputs) * self.width, len(self.test_inputs) // 8)
        step = max(1, _AT_ONCE // widest)
        scores[:, :-1] = self.base
        for start in range(0, len(inputs), step):
            leaves = self.leaves(inputs[start : start + step])
            for first in np.unique(self.tree_outputs):
                sums = scores[start : start + step, first : first + self.width]
                terms = self.values[leaves[:, self.tree_outputs == first]].astype(scores.dtype)
                terms[:, 0] += sums
                sums[:] = terms.cumsum(1)[:, -1]
        return scores

    # Rounding

    def node_values(self, output: int) -> Floats:
        """[nodes]: what each adds to a score, in float64."""
        offset = output - np.repeat(self.tree_outputs, np.diff(self.tree_starts))
        own = np.flatnonzero((offset >= 0) & (offset < self.width))
        values = np.zeros(len(self.test))
        values[own] = self.values[own, offset[own]]
        return values

    @cached_property
    def sizes(self) -> Floats:
        """[outputs]: a bound on every partial sum of each score."""
        sizes = np.abs(self.base).astype(np.float64)
        largest = np.maximum.reduceat(np.abs(self.values), self.tree_starts[:-1])
        np.add.at(sizes, self.tree_outputs[:, None] + np.arange(self.width), largest)
        return sizes

    @cached_property
    def unit(self) -> float:
        """A power of two of which float32 holds every multiple up to the largest sum."""
        return max(2.0 ** (math.frexp(self.sizes.max())[1] - _DIGITS), _SMALLEST_UNIT)

    @cached_property
    def errors(self) -> Floats:
        """[outputs + 1]: how far each score can be from the true sum, in float32 or better.

        A sum of n terms, in any order, is off by at most n u / (1 - n u) times the sum of their
        sizes, where u is the unit roundoff. Votes that are all multiples of `unit` add up exactly.
        """
        numbers = np.append(self.values, self.base).astype(np.float64)
        if self.link == "share" and not np.fmod(numbers, self.unit).any():
            return np.zeros(len(self.outputs) + 1)
        terms = np.full(len(self.outputs), 1.0 + _SPARE_ROUNDINGS)
        np.add.at(terms, self.tree_outputs[:, None] + np.arange(self.width), 1)
        errors = terms * (_ROUNDOFF * self.sizes / (1 - terms * _ROUNDOFF) + _SMALLEST_UNIT)
        if self.link == "softmax":
            errors += _LINK_ERROR / self.scale
        return np.append(errors * 1.001, 0)  # For our own float64 arithmetic, 2^29 times finer.

    # Validation

    def _layout_fault(self) -> str | None:
        names = [*self.inputs, *(output.task for output in self.outputs)]
        if not all(isinstance(name, str) and name == normal(name) for name in names):
            return "a name is not text in NFC"
        if not self.outputs or any(type(output.value) is not bool for output in self.outputs):
            return "there must be outputs, each a task with true or false"
        if len(set(self.inputs)) < len(self.inputs) or len(set(self.outputs)) < len(self.outputs):
            return "an input or an output is listed twice"
        for name in _INDEXES:
            if getattr(self, name).dtype != np.int32 or getattr(self, name).ndim != 1:
                return f"{name} must be a vector of int32"
        if self.values.dtype not in (np.float32, np.float64) or self.values.ndim != 2:
            return "values must be a matrix of float32 or float64"
        if self.base.dtype != self.values.dtype or self.base.shape != (len(self.outputs),):
            return "base must have a number for each output, of the values' type"
        if not len(self.test) == len(self.no) == len(self.yes) == len(self.values):
            return "test, no, yes and values must have an entry for each node"
        if not _divides(self.test_starts, len(self.test_inputs)):
            return "test_starts must divide test_inputs into tests"
        if not _divides(self.tree_starts, len(self.test)):
            return "tree_starts must divide the nodes into trees"
        if not 0 < len(self.tree_outputs) == len(self.tree_starts) - 1 <= _MOST_TREES:
            return f"there must be from 1 to {_MOST_TREES:,} trees, each with its output"
        return None

    def _tree_fault(self) -> str | None:
        if not _between(self.test_inputs, 0, len(self.inputs)):
            return "a test names no input"
        if not _between(self.test, LEAF, len(self.test_starts) - 1):
            return "a node names no test"
        if not self.width or (self.tree_outputs % self.width).any():
            return "a tree's first output must be a multiple of its width"
        if not _between(self.tree_outputs, 0, len(self.outputs) - self.width + 1):
            return "a tree adds to no output"
        is_leaf = self.test == LEAF
        inner = np.flatnonzero(~is_leaf)
        ends = np.repeat(self.tree_starts[1:], np.diff(self.tree_starts))[inner]
        for children in (self.no, self.yes):
            if (children[is_leaf] != LEAF).any():
                return "a leaf has a child"
            if not _between(children[inner], inner + 1, ends):
                return "a child must come after its parent, in the same tree"
        entered = np.concatenate([self.tree_starts[:-1], self.no[inner], self.yes[inner]])
        if (np.bincount(entered, minlength=len(self.test)) != 1).any():
            return "each node must be a root, or have one parent"
        return "a node that is no leaf has a value" if self.values[inner].any() else None

    def _number_fault(self) -> str | None:
        if self.link not in ("softmax", "share"):
            return f"unknown link {self.link!r}"
        if type(self.scale) is not float or not 1 / _LARGEST < self.scale < _LARGEST:
            return "the scale must be a positive number"
        with np.errstate(all="ignore"):
            if not (self.sizes < _LARGEST).all():
                return "values are NaN, or so large that they may overflow"
        if self.link == "share" and min(self.values.min(), self.base.min()) < 0:
            return "votes cannot be negative"
        return None


def _between(numbers: Indexes, least: Any, beyond: Any) -> bool:
    return bool(((numbers >= least) & (numbers < beyond)).all())


def _divides(starts: Indexes, total: int) -> bool:
    """Whether these are the bounds of stretches, none of them empty, that make up the total."""
    rising = (starts[1:] > starts[:-1]).all()
    return bool(len(starts) and starts[0] == 0 and starts[-1] == total and rising)


def _settled(tree: Tree, node: int) -> int:
    """The node itself, or the first below it that is not passed by a test of no concepts."""
    for _ in tree.no:
        if not 0 <= node < len(tree.no):
            break
        if tree.no[node] < 0 or len(tree.tests[node]):
            return int(node)
        node = tree.no[node]
    raise InputError("the trees are not well formed: a child is no node of its tree")


def _reachable(tree: Tree) -> list[int]:
    """The nodes that rows can reach, each after its parent."""
    if not 0 < len(tree.no) == len(tree.yes) == len(tree.tests) == len(np.asarray(tree.values)):
        raise InputError("the trees are not well formed: each field needs an entry for each node")
    order = [_settled(tree, 0)]
    for node in order:
        if tree.no[node] >= 0:
            order += _settled(tree, tree.no[node]), _settled(tree, tree.yes[node])
        if len(order) > len(tree.no):
            raise InputError("the trees are not well formed: a node has two parents")
    return order
