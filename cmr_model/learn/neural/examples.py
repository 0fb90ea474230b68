"""Labelled examples as tensors: what users of torch give, and the training loop takes."""

import math
import warnings
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import DataLoader, Dataset, Subset

from cmr_model.core.samples import (
    Batch,
    Labelled,
    Raw,
    as_labels,
    by_position,
    not_numbers,
    rounding_notes,
)
from cmr_model.core.vocabulary import Vocabulary
from cmr_verify import InputError


@dataclass(frozen=True)
class Examples:
    """Inputs with their labels.

    Args:
        inputs: An array with a row for each example, or a `Dataset` of inputs that are too large
            to hold at once.
        concepts: `[examples, concepts]` of 0, 1, or NaN where the label is missing.
        tasks: `[examples, tasks]`, likewise.
        rows: The examples' numbers in their source, by default from 1. Reports name them so.
        raw: What a table says of each row beyond its concepts. A reader fills it in.
    """

    inputs: Tensor | Dataset[Any]
    concepts: Tensor
    tasks: Tensor
    rows: Tensor = None  # type: ignore[assignment]
    raw: Raw = field(default_factory=Raw, repr=False)

    def __post_init__(self) -> None:
        size = len(self.inputs)  # type: ignore[arg-type]
        if not isinstance(self.inputs, Dataset):
            given = self.inputs
            object.__setattr__(self, "inputs", as_tensor("inputs", given))
            if not isinstance(given, Tensor) or given.dtype in (torch.float64, torch.int64):
                exact = given.detach().cpu().numpy() if isinstance(given, Tensor) else given
                for note in rounding_notes(np.asarray(exact)):
                    warnings.warn(note, stacklevel=3)
        for kind in ("concepts", "tasks"):
            object.__setattr__(self, kind, _as_labels(kind, getattr(self, kind), size))
        rows = torch.arange(1, size + 1) if self.rows is None else as_tensor("rows", self.rows)
        object.__setattr__(self, "rows", rows.long())

    @classmethod
    def of(cls, data: Labelled) -> Self:
        """The same rows as tensors."""
        if isinstance(data, cls):
            return data
        return cls(as_tensor("inputs", data.inputs), data.concepts, data.tasks, data.rows, data.raw)

    @classmethod
    def from_dataset(cls, dataset: Dataset[Any]) -> Self:
        """Wrap a `Dataset` of `(input, concepts, tasks)`; one pass over it collects the labels."""
        items = (dataset[i] for i in range(len(dataset)))  # type: ignore[arg-type]
        labels = [[torch.as_tensor(label) for label in item[1:]] for item in items]
        if not labels or any(len(pair) != 2 for pair in labels):
            raise InputError("a dataset must hold items of the form (input, concepts, tasks)")
        concepts, tasks = (torch.stack(column) for column in zip(*labels, strict=True))
        return cls(_Inputs(dataset), concepts, tasks)

    @classmethod
    def unlabelled(cls, inputs: Any, names: Vocabulary) -> Self:
        """Inputs with every label missing. Of a `Dataset` of tuples, the first members."""
        size = len(inputs)
        if isinstance(inputs, Dataset) and size and isinstance(inputs[0], tuple):
            inputs = _Inputs(inputs)
        concepts, tasks = (
            torch.full((size, len(n)), math.nan) for n in (names.concepts, names.tasks)
        )
        return cls(inputs, concepts, tasks)

    def __len__(self) -> int:
        return len(self.tasks)

    def __getitem__(self, index: int) -> Batch:
        """One example, so that a `DataLoader` gives batches."""
        return Batch(self.inputs[index], self.concepts[index], self.tasks[index])

    def take(self, indices: Any) -> Self:
        """The examples at these positions."""
        at = as_tensor("positions", indices).cpu()
        at = at.nonzero()[:, 0] if at.dtype == torch.bool else at.long()
        source = self.inputs
        inputs = source[at] if isinstance(source, Tensor) else Subset(source, at.tolist())
        raw = self.raw.take(at.numpy())
        return type(self)(inputs, self.concepts[at], self.tasks[at], self.rows[at], raw)

    def batches(
        self, indices: Iterable[Tensor], workers: int = 0, generator: torch.Generator | None = None
    ) -> Iterator[Batch]:
        """One batch for each tensor of positions. The workers' seed is drawn from `generator`."""
        indices = list(indices)
        inputs: Iterable[Any]
        if isinstance(source := self.inputs, Tensor):
            inputs = (source[at] for at in indices)
        else:
            sampler = [at.tolist() for at in indices]
            inputs = DataLoader(
                source, batch_sampler=sampler, num_workers=workers, generator=generator
            )
        for at, stacked in zip(indices, inputs, strict=True):
            yield Batch(stacked, self.concepts[at], self.tasks[at])


def as_tensor(kind: str, array: Any) -> Tensor:
    """An array as a tensor, with NumPy's float64 narrowed to the float32 that modules expect."""
    try:
        values = by_position(array)  # Torch would look pandas' items up by their labels.
        if isinstance(values, np.ndarray) and not values.flags.writeable:
            values = values.copy()
        tensor = torch.as_tensor(values).detach()
    except (TypeError, ValueError, RuntimeError, KeyError) as error:
        raise not_numbers(kind, error) from None
    return tensor.float() if tensor.dtype == torch.float64 else tensor


def _as_labels(kind: str, array: Any, size: int) -> Tensor:
    return torch.from_numpy(as_labels(kind, as_tensor(kind, array).float().cpu().numpy(), size))


class _Inputs(Dataset[Any]):
    def __init__(self, dataset: Dataset[Any]) -> None:
        self.dataset = dataset

    def __len__(self) -> int:
        return len(self.dataset)  # type: ignore[arg-type]

    def __getitem__(self, index: int) -> Any:
        return self.dataset[index][0]
