"""Labelled rows in NumPy, as the readers of files give them."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Protocol, Self

import numpy as np
from numpy.typing import NDArray

from cmr_verify import InputError


@dataclass(frozen=True)
class Raw:
    """What a table says of each row beyond its concepts, by the name of the column."""

    numbers: Mapping[str, NDArray[np.float64]] = field(default_factory=dict)  # NaN if absent
    unseen: Mapping[str, NDArray[np.bool_]] = field(default_factory=dict)  # an unknown category
    # By the name of a concept that the model did not need: the rows that gave it no value.
    unread: Mapping[str, NDArray[np.bool_]] = field(default_factory=dict)
    read_as: tuple[str, ...] | None = None  # the concepts, whose cuts differ from model to model

    def take(self, at: NDArray[np.intp]) -> Self:
        """Of the rows at these positions."""

        def taken(part: Mapping[str, NDArray[Any]]) -> dict[str, NDArray[Any]]:
            return {name: column[at] for name, column in part.items()}

        return type(self)(taken(self.numbers), taken(self.unseen), taken(self.unread), self.read_as)


class Labelled(Protocol):
    """`Samples`, or `Examples`, whose labels are tensors that `np.asarray` reads."""

    @property
    def inputs(self) -> Any: ...
    @property
    def concepts(self) -> Any: ...
    @property
    def tasks(self) -> Any: ...
    @property
    def rows(self) -> Any: ...
    @property
    def raw(self) -> Raw: ...
    def __len__(self) -> int: ...
    def take(self, indices: Any) -> Self: ...


@dataclass(frozen=True)
class Samples:
    """The fields of `Examples`, as arrays. `Examples.of` makes tensors of them without a copy."""

    inputs: NDArray[Any]
    concepts: NDArray[np.float32]  # 0, 1, or NaN where the label is missing
    tasks: NDArray[np.float32]  # likewise
    rows: NDArray[np.int64] = None  # type: ignore[assignment]  # by default from 1
    raw: Raw = field(default_factory=Raw)
    weights: NDArray[np.floating[Any]] | None = None  # how many rows each counts as, in a search

    def __post_init__(self) -> None:
        size = len(self.inputs)
        for kind in ("concepts", "tasks"):
            object.__setattr__(self, kind, as_labels(kind, getattr(self, kind), size))
        rows = np.arange(1, size + 1) if self.rows is None else np.asarray(self.rows)
        object.__setattr__(self, "rows", rows)

    @classmethod
    def of(cls, data: Labelled) -> Self:
        """The same rows as arrays."""
        if isinstance(data, cls):
            return data
        return cls(np.asarray(data.inputs), data.concepts, data.tasks, data.rows, data.raw)

    def __len__(self) -> int:
        return len(self.tasks)

    def take(self, indices: Any) -> Self:
        """The rows at these positions."""
        at = np.asarray(indices, np.intp)
        inputs = self.inputs[at]
        labels = inputs if self.concepts is self.inputs else self.concepts[at], self.tasks[at]
        weights = None if self.weights is None else self.weights[at]
        return type(self)(inputs, *labels, self.rows[at], self.raw.take(at), weights)


def as_labels(kind: str, array: Any, size: int) -> NDArray[np.float32]:
    """`[size, columns]` of 0, 1 or NaN."""
    labels = np.asarray(array, np.float32)
    labels = labels[:, None] if labels.ndim == 1 else labels
    if labels.ndim != 2 or len(labels) != size:
        raise InputError(f"{size} inputs need {size} rows of {kind}, not {list(labels.shape)}")
    if np.count_nonzero(labels) > np.count_nonzero(labels == 1) + np.count_nonzero(
        np.isnan(labels)
    ):
        row, column = np.argwhere((labels != 0) & (labels != 1) & ~np.isnan(labels))[0].tolist()
        raise InputError(
            f"{kind}[{row}, {column}] is {labels[row, column]:g}",
            "a label is 0, 1, or NaN where it is missing; give each class a column of its own",
        )
    return labels
