"""Rulebooks from the role tensors of other CMR implementations."""

import io
import tokenize
import zipfile
import zlib
from collections.abc import Sequence
from itertools import compress
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cmr_verify.errors import InputError, some_of
from cmr_verify.files import MEGABYTE, PathLike, read_bytes
from cmr_verify.rulebook.model import LARGEST_FILE_MB, Group, Rule, Rulebook, Task

# The axes before the last, which holds positive, negative and irrelevant. In "pyc", a batch
# axis may come first.
LAYOUTS: dict[str, tuple[str, ...]] = {
    "cmr": ("tasks", "rules", "concepts"),
    "pyc": ("rules", "concepts", "tasks"),
}
_POSITIVE, _NEGATIVE = 0, 1


def from_roles(
    roles: Any, concepts: Sequence[str], tasks: Sequence[str], layout: str, groups: Sequence[Group]
) -> Rulebook:
    """Each concept takes its highest-scoring role. All rules are kept: any may be selected."""
    if layout not in LAYOUTS:
        raise InputError(f"unknown layout {layout!r}", f"the layouts are {some_of(LAYOUTS)}")
    scores = _scores(roles, layout, {"concepts": len(concepts), "tasks": len(tasks)})
    batch = scores if layout == "cmr" else scores.transpose(0, 3, 1, 2, 4)

    def place(found: NDArray[np.bool_]) -> str:
        task, rule, concept = np.argwhere(found)[0][1:]
        return f"{concepts[concept]!r} in rule {rule + 1} of {tasks[task]!r}"

    if (unordered := np.isnan(batch).any(-1)).any():
        raise InputError(f"the role of {place(unordered)} is NaN")
    if (tied := (batch == batch.max(-1, keepdims=True)).sum(-1) > 1).any():
        raise InputError(
            f"the role of {place(tied)} is a tie", "export the one-hot roles that the model uses"
        )
    decoded = batch.argmax(-1)
    if (varying := decoded != decoded[0]).any():
        raise InputError(
            f"the role of {place(varying)} varies over the batch",
            "rules that depend on the input are no rulebook, and nothing can be proved of them",
        )

    def rule(number: int, row: NDArray[np.intp]) -> Rule:
        sides = (
            tuple(compress(concepts, (row == role).tolist())) for role in (_POSITIVE, _NEGATIVE)
        )
        return Rule(number, next(sides), next(sides))

    listed = tuple(
        Task(name, tuple(rule(number, row) for number, row in enumerate(rows, 1)))
        for name, rows in zip(tasks, decoded[0], strict=True)
    )
    return Rulebook(tuple(concepts), listed, tuple(groups), metadata={"imported": layout})


def _scores(roles: Any, layout: str, sizes: dict[str, int]) -> NDArray[Any]:
    if hasattr(roles, "detach"):  # A torch tensor, on any device and of any precision.
        roles = roles.detach().cpu().double()
    try:
        scores = np.asarray(roles)
    except ValueError as error:
        raise InputError(f"the roles are no array: {error}") from None
    if scores.dtype.kind not in "biuf":
        raise InputError(f"the roles are of type {scores.dtype}, not numbers")
    axes = LAYOUTS[layout]
    if layout == "pyc" and scores.ndim == 5:
        axes = ("batch", *axes)
    fits = scores.ndim == len(axes) + 1 and scores.shape[-1] == 3 and scores.size
    if not fits or any(
        sizes.get(axis, n) != n for axis, n in zip(axes, scores.shape, strict=False)
    ):
        wanted = ", ".join(f"{sizes[axis]} {axis}" if axis in sizes else axis for axis in axes)
        raise InputError(
            f"the roles have shape {list(scores.shape)}, not [{wanted}, 3]",
            f"check the names and the layout, {layout}",
        )
    return scores if "batch" in axes else scores[None]


def load_array(path: PathLike, key: str | None) -> NDArray[Any]:
    """An array from a .npy, .npz or .safetensors file. Nothing is ever unpickled."""
    from safetensors import SafetensorError, numpy

    data = read_bytes(path, LARGEST_FILE_MB)
    try:
        arrays: Any
        if Path(path).suffix.lower() == ".safetensors":
            arrays = numpy.load(data)
        elif isinstance(arrays := np.load(io.BytesIO(data), allow_pickle=False), np.ndarray):
            return arrays
        elif sum(entry.file_size for entry in arrays.zip.infolist()) > LARGEST_FILE_MB * MEGABYTE:
            raise InputError(f"{path} unpacks to more than the limit of {LARGEST_FILE_MB} MB")
        names = sorted(arrays)
        if key not in names and (key is not None or len(names) != 1):
            raise InputError(f"{path} holds the arrays {some_of(names)}", "pick one with --key")
        return np.asarray(arrays[key or names[0]])
    except (
        ValueError, KeyError, TypeError, EOFError, OSError, MemoryError,
        SafetensorError, zipfile.BadZipFile, zlib.error, tokenize.TokenError,
    ):  # fmt: skip
        raise InputError(
            f"{path} is damaged, or is not a plain array of a type that numpy has",
            "save the roles with numpy.save, as float32; bfloat16 and pickles are not read",
        ) from None
