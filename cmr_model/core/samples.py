"""Labelled rows in NumPy, as the readers of files give them."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol, Self

import numpy as np
from numpy.typing import NDArray

from cmr_verify import InputError
from cmr_verify.toolkit import some_of


@dataclass(frozen=True)
class Raw:
    """What a table says of each row beyond its concepts, by the name of the column."""

    numbers: Mapping[str, NDArray[np.float64]] = field(default_factory=dict)  # NaN if absent
    unseen: Mapping[str, NDArray[np.bool_]] = field(default_factory=dict)  # an unknown category
    # By the name of a concept that the model did not need: the rows that gave it no value.
    unread: Mapping[str, NDArray[np.bool_]] = field(default_factory=dict)
    read_as: tuple[str, ...] | None = None  # the concepts, whose cuts differ from model to model
    scores: NDArray[np.float64] | None = None  # [rows, the schema's score columns]
    undefined: Mapping[str, NDArray[np.bool_]] = field(default_factory=dict)  # a ratio of 0 over 0
    new_values: Mapping[str, NDArray[np.object_]] = field(default_factory=dict)  # the unseen cells
    # [rows, concepts]: a model's chances for concepts that lack a label, and elsewhere NaN. Only
    # the training of an encoder reads them.
    model_labels: NDArray[np.float32] | None = None

    def require_read(self, needed: Collection[str] | None) -> None:
        """Rows that were read before an edit or a requirement may lack concepts that it needs."""
        wanted = (name for name in self.unread if needed is None or name in needed)
        if lacking := [name for name in wanted if self.unread[name].any()]:
            fact = f"these rows were read without {some_of(lacking, 3)}, which is needed now"
            raise InputError(fact, "read them again, with that column")

    def take(self, at: NDArray[np.intp]) -> Self:
        """Of the rows at these positions."""

        def taken(part: Mapping[str, NDArray[Any]]) -> dict[str, NDArray[Any]]:
            return {name: column[at] for name, column in part.items()}

        numbers, unseen, unread = map(taken, (self.numbers, self.unseen, self.unread))
        scores = None if self.scores is None else self.scores[at]
        guessed = None if self.model_labels is None else self.model_labels[at]
        rest = taken(self.undefined), taken(self.new_values), guessed
        return type(self)(numbers, unseen, unread, self.read_as, scores, *rest)


class Batch(NamedTuple):
    """Some examples, stacked: their `inputs`, and the labels of their `concepts` and `tasks`.

    A missing label is NaN.
    """

    inputs: Any
    concepts: Any
    tasks: Any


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
        for kind in ("tasks",) if self.is_compact else ("concepts", "tasks"):
            object.__setattr__(self, kind, as_labels(kind, getattr(self, kind), size))
        rows = np.arange(1, size + 1) if self.rows is None else np.asarray(self.rows)
        object.__setattr__(self, "rows", rows)

    @property
    def is_compact(self) -> bool:
        """Whether they are of a plain table that was read only to be decided, and so boolean."""
        return self.raw.read_as is not None and self.inputs.dtype == bool

    @classmethod
    def of(cls, data: Labelled) -> Self:
        """The same rows as arrays."""
        if isinstance(data, cls):
            return data
        return cls(as_array("inputs", data.inputs), data.concepts, data.tasks, data.rows, data.raw)

    @classmethod
    def from_dataset(cls, dataset: Any) -> Self:
        """From a `Dataset` of `(input, concepts, tasks)`."""
        items = [dataset[at] for at in range(len(dataset))] if _is_dataset(dataset) else []
        if not items or not all(isinstance(item, tuple) and len(item) == 3 for item in items):
            raise InputError("expected a table, Examples, or a Dataset of (input, concepts, tasks)")
        inputs, concepts, tasks = map(np.array, zip(*items, strict=True))
        return cls(inputs, concepts, tasks)

    def __len__(self) -> int:
        return len(self.tasks)

    def __getitem__(self, index: int) -> Batch:
        """One example, so that a `DataLoader` gives batches."""
        return Batch(self.inputs[index], self.concepts[index], self.tasks[index])

    def take(self, indices: Any) -> Self:
        """The rows at these positions."""
        at = np.asarray(indices)
        at = np.flatnonzero(at) if at.dtype == bool else at.astype(np.intp)
        inputs = self.inputs[at]
        labels = inputs if self.concepts is self.inputs else self.concepts[at], self.tasks[at]
        weights = None if self.weights is None else self.weights[at]
        return type(self)(inputs, *labels, self.rows[at], self.raw.take(at), weights)


def is_labelled(data: object) -> bool:
    """Whether these are `Labelled` rows, and not inputs alone."""
    return isinstance(getattr(data, "raw", None), Raw)


def as_array(kind: str, data: Any) -> NDArray[Any]:
    """Numbers from an array, a tensor, lists, or a `Dataset` of inputs or of tuples."""
    try:
        if _is_dataset(data):
            items = (data[at] for at in range(len(data)))
            data = [as_array(kind, item[0] if isinstance(item, tuple) else item) for item in items]
        values = np.asarray(data.detach().cpu() if hasattr(data, "detach") else by_position(data))
        return values if values.dtype.kind in "biuf" else values.astype(np.float32)
    except (TypeError, ValueError) as error:
        raise not_numbers(kind, error) from None


def by_position(data: Any) -> Any:
    """The values of a pandas Series, or of a DataFrame whose columns have no names."""
    if not hasattr(data, "to_numpy"):
        return data
    columns = list(getattr(data, "columns", ()))
    if columns != list(range(len(columns))):
        raise TypeError("a DataFrame's named columns may be in any order")
    values = data.to_numpy(copy=True)
    return data.to_numpy(float, na_value=np.nan) if values.dtype == object else values


def not_numbers(kind: str, error: Exception) -> InputError:
    """The refusal of data that should have been an array."""
    hint = "from a DataFrame, pass frame[columns].to_numpy(float), in the vocabulary's order"
    return InputError(f"the {kind} are not an array of numbers: {error}", hint)


def _is_dataset(data: Any) -> bool:
    is_indexed = hasattr(data, "__getitem__") and hasattr(data, "__len__")
    return is_indexed and not hasattr(data, "shape") and not isinstance(data, Sequence | Mapping)


def as_labels(kind: str, array: Any, size: int) -> NDArray[np.float32]:
    """`[size, columns]` of 0, 1 or NaN."""
    labels = np.asarray(array, np.float32)
    labels = labels[:, None] if labels.ndim == 1 else labels
    if labels.ndim != 2 or len(labels) != size:
        raise InputError(f"{size} inputs need {size} rows of {kind}, not {list(labels.shape)}")
    allowed = np.count_nonzero(labels == 1) + np.count_nonzero(np.isnan(labels))
    if np.count_nonzero(labels) > allowed:
        row, column = np.argwhere((labels != 0) & (labels != 1) & ~np.isnan(labels))[0].tolist()
        raise InputError(
            f"{kind}[{row}, {column}] is {labels[row, column]:g}",
            "a label is 0, 1, or NaN where it is missing; give each class a column of its own",
        )
    return labels


_NOTICEABLE = 0.05  # A rounding error, in standard deviations of its column.


def rounding_notes(rows: np.ndarray, names: Sequence[str] = ()) -> list[str]:
    """A note on the columns whose differences float32 blurs: it keeps only seven digits."""
    if rows.ndim != 2 or len(rows) < 2 or rows.dtype.kind not in "iuf" or rows.dtype == np.float32:
        return []
    with np.errstate(all="ignore"):  # What is not finite is refused elsewhere.
        lost = np.abs(rows - rows.astype(np.float32)).max(0) > _NOTICEABLE * rows.std(0)
    lost &= (rows != rows[0]).any(0)
    blurred = [names[at] if names else str(at) for at in np.flatnonzero(lost).tolist()]
    if not blurred:
        return []
    return [
        f"input column {some_of(blurred, 5)} varies only in digits that the model's float32 rounds "
        "away: subtract a constant from it, in training and in use"
    ]
