"""Trees as the selector of one rulebook.

A rule's logit is the score of what it would decide. So guards, rules and cuts may be added to the
rulebook, and the trees still choose wherever the guards leave a choice.
"""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from cmr_verify.errors import InputError, some_of
from cmr_verify.files import Origin, read_bytes, sha256
from cmr_verify.rulebook.model import Rulebook, Selector
from cmr_verify.trees import TREES_KEY
from cmr_verify.trees.ensemble import Ensemble, Floats, Mask, Output

TREES_FILE = "trees.safetensors"  # For a folder that holds one model only.


def trees_file(digest: str) -> str:
    """The name of the file with this hash. Models that share a folder never replace each other."""
    return f"trees-{digest[:16]}.safetensors"


def with_trees(rulebook: Rulebook, ensemble: Ensemble) -> Rulebook:
    """The `rulebook` with the `ensemble` as its selector. Its `save` writes the trees beside it."""
    data = ensemble.to_bytes()
    digest, read = sha256(data), set(ensemble.inputs)
    bound = replace(
        rulebook,
        selector=Selector(tuple(concept for concept in rulebook.concepts if concept in read)),
        metadata={**rulebook.metadata, TREES_KEY: digest},
        companions={trees_file(digest): data},
    )
    _require_fit(ensemble, bound)
    return bound


class TreeSelector:
    """Trees that are known to belong to a rulebook.

    data: the content of their file.
    rulebook: one whose metadata has the hash of that content.
    path: where the content was read, for messages and reports.
    """

    def __init__(self, data: bytes, rulebook: Rulebook, path: str | None = None) -> None:
        self.origin = Origin(path, sha256(data))
        name = path or "the file of trees"
        if self.origin.sha256 != _declared_hash(rulebook):
            hint = "the rulebook's metadata names other trees; use both files of one model"
            raise InputError(f"{name} does not belong to this rulebook", hint)
        self.ensemble = Ensemble.from_bytes(data, name)
        _require_fit(self.ensemble, rulebook)
        self.rulebook = rulebook
        self._data = data
        self.trends: dict[object, Any] = {}  # What engines have found out, to share among them.
        self._places = [rulebook.position[concept] for concept in self.ensemble.inputs]
        self._columns = {output: place for place, output in enumerate(self.ensemble.outputs)}
        # For each rule of the rulebook, its column in the ensemble's scores.
        self.rule_columns = [
            self.column(task.name, not rule.never) for task in rulebook.tasks for rule in task.rules
        ]

    @staticmethod
    def load(rulebook: Rulebook) -> TreeSelector:
        """The trees that the `rulebook` carries with it, or else those beside its file."""
        name = trees_file(_declared_hash(rulebook))
        if name in rulebook.companions:
            return TreeSelector(rulebook.companions[name], rulebook)
        if rulebook.origin.path is None:
            hint = f"load the rulebook from the folder that holds {name}"
            raise InputError("this rulebook has no file, so its trees cannot be found", hint)
        for path in map(Path(rulebook.origin.path).with_name, (name, TREES_FILE)):
            if path.exists():
                return TreeSelector(read_bytes(path), rulebook, str(path))
        hint = f"keep {name} in the same folder as the rulebook"
        raise InputError(f"the trees of {rulebook.origin.path} are not beside it", hint)

    def carried_by(self, rulebook: Rulebook) -> Rulebook:
        """A `rulebook` that was made from this one, such that its `save` writes the trees too."""
        return replace(rulebook, companions={trees_file(self.origin.sha256): self._data})

    def column(self, task: str, value: bool) -> int:
        """Where the scores have that of the `task` getting this `value`."""
        return self._columns.get(Output(task, value), len(self._columns))

    def logits(self, concepts: Mask) -> Floats:
        """[rows, rules] for `concepts`, which is [rows, the rulebook's concepts].

        The rules are in the rulebook's order, task by task.
        """
        return self._scores(concepts)[:, self.rule_columns]

    def probabilities(self, concepts: Mask) -> Floats:
        """[rows, tasks] for the same `concepts`: that each task is true, if no guard acts."""
        rulebook, ensemble = self.rulebook, self.ensemble
        scores = self._scores(concepts).astype(np.float64)
        found = {}
        for unit in rulebook.units:
            columns = [self.column(task.name, True) for task in unit]
            if len(unit) == 1:
                columns.append(self.column(unit[0].name, False))
            weights = scores[:, columns]
            if ensemble.link == "softmax":
                weights = np.exp(ensemble.scale * (weights - weights.max(1, keepdims=True)))
            total = weights.cumsum(1)[:, -1]
            even = np.full(len(total), 1 / len(columns))
            for place, task in enumerate(unit):
                found[task.name] = np.divide(weights[:, place], total, even.copy(), where=total > 0)
        return np.stack([found[task.name] for task in rulebook.tasks], 1)

    def _scores(self, concepts: Mask) -> Floats:
        concepts, count = np.asarray(concepts), len(self.rulebook.concepts)
        if concepts.dtype != np.bool_ or concepts.shape[1:] != (count,):
            raise InputError(
                f"expected Booleans of shape [rows, {count}], "
                f"not {concepts.dtype} of shape {list(concepts.shape)}"
            )
        return self.ensemble.scores(concepts[:, self._places])


def _declared_hash(rulebook: Rulebook) -> str:
    digest = rulebook.metadata.get(TREES_KEY)
    if not isinstance(digest, str) or len(digest) != 64 or digest.strip("0123456789abcdef"):
        hint = "cmr-verify import makes a rulebook of a model's trees"
        raise InputError(f"the rulebook names no trees (a SHA-256 in metadata.{TREES_KEY})", hint)
    return digest


def _require_fit(ensemble: Ensemble, rulebook: Rulebook) -> None:
    """Proofs with the free selector rest on `selector.inputs`, so it must list all that is read."""
    listed = rulebook.selector.inputs if rulebook.selector else ()
    if strays := set(ensemble.inputs).difference(listed if isinstance(listed, tuple) else ()):
        names = some_of(sorted(strays))
        raise InputError(f"the trees read concepts that the rulebook's selector does not: {names}")
    if strays := {task for task, _ in ensemble.outputs} - rulebook.task_by_name.keys():
        raise InputError(f"the trees score tasks that are not declared: {some_of(sorted(strays))}")
    for test in ensemble.tests:
        read = [ensemble.inputs[place] for place in test]
        group = rulebook.group_of.get(read[0])
        if any(group is None or rulebook.group_of.get(name) is not group for name in read[1:]):
            raise InputError(f"a node tests concepts that are not of one group: {some_of(read)}")
