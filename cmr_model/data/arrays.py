"""NumPy `.npz` files of embeddings, with their concept and task labels."""

import zipfile
import zlib
from collections.abc import Sequence
from pathlib import Path
from unicodedata import normalize

import numpy as np

from cmr_model.core.arrays import Indices
from cmr_model.core.samples import Samples, rounding_notes
from cmr_model.core.vocabulary import Targets, Vocabulary
from cmr_model.data.clusters import copies, joined, sources
from cmr_verify import InputError
from cmr_verify.toolkit import some_of

_HINT = (
    "save numpy.savez(path, inputs=..., concepts=..., tasks=..., concept_names=..., task_names=...)"
)
_SYNONYMS = {
    "embeddings": "inputs",
    "x": "inputs",
    "c": "concepts",
    "y": "tasks",
    "labels": "tasks",
}


def _key(name: str) -> str:
    return _SYNONYMS.get(name.lower(), name.lower())


class Arrays:
    """The inputs and labels in the file at `path`, and the array `also`. Nothing is unpickled."""

    def __init__(self, path: Path, also: str | None = None) -> None:
        self.path, self._also = path, also
        try:
            with path.open("rb") as file, np.lib.npyio.NpzFile(file, allow_pickle=False) as archive:
                keys: dict[str, str] = {}
                for key in archive.files:
                    name = _key(key)
                    if keys.setdefault(name, key) != key:
                        raise self._fault(f'both "{keys[name]}" and "{key}" could be the {name}')
                known = {"inputs", "concepts", "tasks", "concept_names", "task_names"}
                known.add(_key(also or "inputs"))
                self._arrays = {name: np.asarray(archive[keys[name]]) for name in known & set(keys)}
        except (OSError, EOFError, ValueError, zipfile.BadZipFile, zlib.error) as error:
            hint = f"{_HINT}, with arrays of numbers or of str, never of objects"
            raise InputError(f"cannot read {path}: {error}", hint) from None
        self._keys = list(keys.values())
        self.inputs = self._inputs()
        self.notes = tuple(rounding_notes(self._arrays["inputs"]))

    def vocabulary(self) -> Vocabulary:
        """The names that the file gives, or `concept_0`, … and `task_0`, …"""
        concepts, _ = self._labels("concept")
        targets = self.targets()
        return Vocabulary(concepts, targets.tasks, exclusive=targets.exclusive)

    def targets(self) -> Targets:
        """The tasks alone, with no regard to any concepts in the file."""
        tasks, labels = self._labels("task")
        labelled = labels[~np.isnan(labels).any(axis=1)]
        exclusive = len(tasks) > 1 and len(labelled) > 0 and bool((labelled.sum(1) == 1).all())
        return Targets((), tasks, exclusive=exclusive)

    def examples(self, vocabulary: Vocabulary) -> Samples:
        """The labels in the vocabulary's order; NaN where the file has none."""
        concepts = self._aligned("concept", vocabulary.concepts)
        tasks = self._aligned("task", vocabulary.tasks)
        try:
            return Samples(self.inputs, concepts, tasks)
        except InputError as error:
            raise self._fault(error.message, error.hint) from None

    def column(self, name: str) -> np.ndarray:
        """The array that was asked for as `also`, which has a value for each example."""
        array, size = self._array(_key(name)), len(self.inputs)
        if array.shape not in ((size,), (size, 1)):
            raise self._fault(f'"{name}" must have {size} values, not {list(array.shape)}')
        return array.ravel()

    def clusters(self) -> Indices | None:
        """A code for each example that joins copies, and those that are equal in `also`."""
        return joined(sources(self.column(self._also)) if self._also else None, copies(self.inputs))

    def _inputs(self) -> np.ndarray:
        inputs = self._numbers("inputs")
        if inputs.ndim < 2 or not inputs.size:
            raise self._fault(f"inputs must be [examples, features], not {list(inputs.shape)}")
        if (bad := ~(np.abs(inputs) <= np.float64(1e18))).any():
            at = np.argwhere(bad)[0].tolist()
            raise self._fault(f"inputs{at} is {inputs[tuple(at)]}, not a number within ±1e18")
        return inputs if inputs.dtype == np.uint8 else inputs.astype(np.float32)

    def _aligned(self, kind: str, wanted: Sequence[str]) -> np.ndarray:
        if not wanted or f"{kind}s" not in self._arrays:
            return np.full((len(self.inputs), len(wanted)), np.nan)
        names, labels = self._labels(kind, wanted)
        if unknown := [name for name in names if name not in wanted]:
            raise self._fault(
                f"the model has no {kind} {some_of(unknown)}", f"it has {some_of(wanted)}"
            )
        # A class that this file never has is false; a label that it leaves out is missing.
        other = labels[:, :1] * 0 if self._lists_classes(kind) else labels[:, :1] * np.nan
        padded = np.hstack([labels, other])
        return padded[:, [names.index(name) if name in names else -1 for name in wanted]]

    def _labels(self, kind: str, default: Sequence[str] = ()) -> tuple[list[str], np.ndarray]:
        """Names, and a column of labels for each."""
        array, names = self._array(f"{kind}s"), self._names(kind)
        if array.ndim not in (1, 2) or len(array) != len(self.inputs):
            shape = f"[{len(self.inputs)}, {kind}s], like the inputs"
            raise self._fault(f"{kind}s must be {shape}, not {list(array.shape)}")
        if array.dtype.kind in "US" and self._lists_classes(kind):
            classes = np.unique(array)
            return classes.astype(str).tolist(), (array[:, None] == classes).astype(float)
        labels = self._numbers(f"{kind}s").astype(float).reshape(len(array), -1)
        names = names or list(default)
        if self._lists_classes(kind) and (len(names) > 1 or (labels > 1).any()):
            labels = self._one_hot(labels, len(names))
        names = names or [f"{kind}_{at}" for at in range(labels.shape[1])]
        if len(names) != labels.shape[1]:
            raise self._fault(f"{kind}s has {labels.shape[1]} columns for {len(names)} names")
        return names, labels

    def _one_hot(self, numbers: np.ndarray, classes: int) -> np.ndarray:
        count = classes or int(min(np.nanmax(numbers), len(numbers))) + 1
        labels = np.where(np.isnan(numbers), np.nan, numbers == np.arange(count))
        if (bad := labels.sum(axis=1) == 0).any():
            row, hint = bad.argmax(), "write NaN for a missing label"
            raise self._fault(f"tasks[{row}] is not a class from 0 to {count - 1}", hint)
        return labels

    def _lists_classes(self, kind: str) -> bool:
        return kind == "task" and self._array("tasks").ndim == 1

    def _names(self, kind: str) -> list[str]:
        names: list[str] = (
            self._arrays.get(f"{kind}_names", np.empty(0)).astype(str).ravel().tolist()
        )
        return [normalize("NFC", name) for name in names]

    def _numbers(self, name: str) -> np.ndarray:
        if (array := self._array(name)).dtype.kind not in "biuf":
            raise self._fault(f"{name} must hold numbers, not {array.dtype}")
        return array

    def _array(self, name: str) -> np.ndarray:
        if name not in self._arrays:
            raise self._fault(f'it has no array "{name}", only {some_of(self._keys)}', _HINT)
        return self._arrays[name]

    def _fault(self, cause: str, hint: str | None = None) -> InputError:
        return InputError(f"{self.path}: {cause}", hint)
