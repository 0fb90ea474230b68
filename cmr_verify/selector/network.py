"""The selector's weights, their file, and which rules they may select.

    logits = output.weight relu(hidden.weight c + hidden.bias) + shortcut.weight c + output.bias

The model computes this in float32, in an order that depends on the device. Here it is computed in
float64, and each logit is given a bound on the model's rounding error: a sum of n products is off
by at most nu / (1 - nu) times the sum of their sizes, where u is 2^-24, plus an allowance for
underflow. A rule may be selected when guards allow it, and no other that they allow beats it by
more than their two bounds.
"""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy
from numpy.typing import NDArray

from cmr_verify import flags
from cmr_verify.errors import InputError
from cmr_verify.files import Origin, read_bytes, sha256, weights_header
from cmr_verify.rulebook.model import Rulebook

SELECTOR_FILE = "selector.safetensors"
HASH_KEY = "selector_sha256"  # In the rulebook's metadata.
FORMAT = "cmr-selector"
VERSION = 1

Floats = NDArray[np.float64]
Mask = NDArray[np.bool_]

_TENSORS = ("hidden.weight", "hidden.bias", "output.weight", "shortcut.weight", "output.bias")
_ROUNDOFF = 2.0**-24
_UNDERFLOW = 2.0**-126  # A device may flush anything smaller to zero.
_LARGEST = 1e30  # Well below where float32 overflows.


def selector_bytes(
    inputs: Sequence[str], rules: Sequence[tuple[str, int]], tensors: Mapping[str, Any]
) -> bytes:
    """The file for a selector that reads these concepts and has a logit for each (task, id)."""
    header = {"format": FORMAT, "version": VERSION, "inputs": list(inputs), "rules": list(rules)}
    arrays = {name: np.ascontiguousarray(tensors[name], dtype=np.float32) for name in _TENSORS}
    # One entry, since safetensors writes several in an order that changes from run to run.
    return safetensors.numpy.save(arrays, metadata={FORMAT: json.dumps(header)})


class Network:
    """A selector that is known to belong to a rulebook."""

    def __init__(self, data: bytes, rulebook: Rulebook, path: str | None = None) -> None:
        self.origin = Origin(path, sha256(data))
        name = path or "the selector"
        self.inputs = _concepts_read(rulebook)
        if self.origin.sha256 != _declared_hash(rulebook):
            hint = "the rulebook's metadata names other weights; use both files of one run"
            raise InputError(f"{name} does not belong to this rulebook", hint)
        header, tensors = _parse(data, name)
        rules = [(task.name, rule.id) for task in rulebook.tasks for rule in task.rules]
        listed = header["rules"]
        if header["inputs"] != list(self.inputs) or sorted(listed) != sorted(rules):
            hint = "rules were added or removed; put them into the model with cmr-model apply"
            raise InputError(f"{name} is for other concepts or rules than the rulebook has", hint)
        self.w1, self.b1, self.w2, self.shortcut, self.b2 = tensors
        width, reads = self.b1.size, len(self.inputs)
        shapes = [(width, reads), (width,), (len(rules), width), (len(rules), reads), (len(rules),)]
        if [tensor.shape for tensor in tensors] != shapes:
            raise InputError(f"{name}: the tensors' shapes do not fit together")
        self.rows: dict[str, dict[int, int]] = {}  # The logit of each rule id of each task.
        for row, (task, rule_id) in enumerate(listed):
            self.rows.setdefault(task, {})[rule_id] = row
        self.error = self._error_bounds(name)

    @staticmethod
    def load(rulebook: Rulebook) -> Network:
        """Read the selector's file, which lies beside the rulebook's."""
        _concepts_read(rulebook)
        _declared_hash(rulebook)
        if rulebook.origin.path is None:
            hint = "load the rulebook from the folder that holds the selector's weights"
            raise InputError("the exact selector needs a rulebook that has a file", hint)
        path = Path(rulebook.origin.path).with_name(SELECTOR_FILE)
        return Network(read_bytes(path), rulebook, str(path))

    def logits(self, task: str, inputs: Floats) -> Floats:
        """[inputs, the task's rules in the order of `rows`]."""
        return self.logits_at(list(self.rows[task].values()), inputs)

    def logits_at(self, rows: list[int], inputs: Floats) -> Floats:
        """[inputs, these rows]."""
        hidden = np.maximum(inputs @ self.w1.T + self.b1, 0)
        logits: Floats = hidden @ self.w2[rows].T + inputs @ self.shortcut[rows].T + self.b2[rows]
        return logits

    def may_win(self, rows: list[int], inputs: Floats, allowed: Mask | bool = True) -> Mask:
        """Whether rounding can let each of these rules win, among those that are allowed."""
        logits, error = self.logits_at(rows, inputs), self.error[rows]
        to_beat = np.where(allowed, logits - error, -np.inf).max(1, keepdims=True)
        may_win: Mask = allowed & (logits + error >= to_beat)
        return may_win

    def selectable(self, task: str, inputs: Floats) -> Mask:
        """The same for the rules of a task that has no guards, in the layout of `logits`."""
        return self.may_win(list(self.rows[task].values()), inputs)

    def choices(self, task: str, values: Sequence[bool]) -> list[int]:
        """The ids of the rules that a task without guards may select on one input."""
        may_win = self.selectable(task, np.array([values], dtype=np.float64))[0]
        return [rule_id for rule_id, may in zip(self.rows[task], may_win, strict=True) if may]

    def _error_bounds(self, name: str) -> Floats:
        """How far each float32 logit can be from the true one, on any input of zeros and ones.

        A sum of n products, in any order and with or without fused multiply-add, is off by at most
        n u / (1 - n u) times the sum of their sizes, where u is the unit roundoff.
        """

        def off_by(terms: int, size: Floats) -> Floats:
            return terms * (_ROUNDOFF * size / (1 - terms * _ROUNDOFF) + 4 * _UNDERFLOW)

        reads, w2 = len(self.inputs), np.abs(self.w2)
        with np.errstate(all="ignore"):
            hidden = np.abs(self.w1).sum(1) + np.abs(self.b1)
            hidden_error = off_by(reads + 2, hidden)
            size = w2 @ (hidden + hidden_error) + np.abs(self.shortcut).sum(1) + np.abs(self.b2)
        terms = len(hidden) + reads + 2
        if not ((hidden < _LARGEST).all() and (size < _LARGEST).all() and terms * _ROUNDOFF < 0.5):
            raise InputError(f"{name} has weights that are NaN, or so large that they may overflow")
        bound = w2 @ hidden_error + off_by(terms, size) + _UNDERFLOW * hidden.sum()
        widened: Floats = bound * 1.001  # For our own float64 arithmetic, 2^29 times finer.
        return widened


def _concepts_read(rulebook: Rulebook) -> tuple[str, ...]:
    inputs = rulebook.selector.inputs if rulebook.selector else None
    if isinstance(inputs, tuple):
        return inputs
    raise InputError(
        "the selector reads an embedding, so its choice is no function of the concepts"
        if inputs
        else "the rulebook does not say that its selector reads only concepts",
        f"check with the free selector, or train with {flags.trained_selector('concepts')}",
    )


def _declared_hash(rulebook: Rulebook) -> object:
    if HASH_KEY not in rulebook.metadata:
        raise InputError(
            f"the rulebook names no selector weights (metadata.{HASH_KEY})",
            "cmr-model train exports them; after a repair, run cmr-model apply",
        )
    return rulebook.metadata[HASH_KEY]


def _parse(data: bytes, name: str) -> tuple[dict[str, Any], list[Floats]]:
    try:
        arrays, header = safetensors.numpy.load(data), weights_header(data, FORMAT, VERSION)
        rules = [(str(task), int(rule_id)) for task, rule_id in header["rules"]]
        if arrays.keys() != set(_TENSORS) or any(a.dtype != np.float32 for a in arrays.values()):
            raise InputError(f"it must hold just these, in float32: {', '.join(_TENSORS)}")
        tensors = [arrays[key].astype(np.float64) for key in _TENSORS]
        return {"inputs": header["inputs"], "rules": rules}, tensors
    except InputError as error:
        raise InputError(f"{name}: {error.message}", error.hint) from None
    except (safetensors.SafetensorError, LookupError, TypeError, ValueError):
        raise InputError(f"{name} is not a selector's file") from None
