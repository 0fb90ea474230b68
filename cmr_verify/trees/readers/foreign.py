"""What the reader for each library finds out about a model."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np

from cmr_verify.errors import InputError
from cmr_verify.trees.ensemble import Link

# How a library reads a number: as it is, narrowed to float32, or with a tiny one as zero.
Reading = Literal["float64", "float32", "tiny is zero"]


@dataclass(frozen=True)
class Foreign:
    """A model in treelite's form, with what that form does not say."""

    library: str
    model: Any  # Of treelite.
    features: Sequence[str]
    reading: Reading
    # For each categorical feature, by its place: the category of each code that is known.
    categories: Mapping[int, Mapping[int, object]] = field(default_factory=dict)
    unreadable_names: str | None = None  # Why the categories' names cannot be trusted.
    classes: Sequence[object] | None = None
    link: Link = "softmax"
    scale: float = 1.0
    base: Sequence[float] | None = None  # In place of treelite's.
    dtype: type = np.float64  # Of the library's sums.
    trees: int | None = None  # Only so many count.
    columns: Sequence[int] | None = None  # The feature of each of treelite's, if the order differs.
    takes_blanks: bool = True
    unknown_is_blank: bool = False  # Whether a category that it does not know is read as a blank.
    second_wins_ties: bool = False


def loaded(load: Callable[[Any], Any], source: Any) -> Any:
    """What one of treelite's loaders makes of a source."""
    from treelite import TreeliteError

    try:
        return load(source)
    except (TreeliteError, NotImplementedError) as error:
        raise InputError(f"treelite cannot read it: {str(error).splitlines()[0][:300]}") from None


def require_tree(children: Sequence[int], nodes: int) -> None:
    """Raise `ValueError` unless each child is a node but the root, and has one parent.

    treelite follows these links without looking, and would crash or never end.
    """
    if len(set(children)) < len(children) or not all(0 < child < nodes for child in children):
        raise ValueError("no tree")


def require_rounds(rounds: int, available: int) -> None:
    """Refuse to use more rounds of boosting than there are."""
    if rounds > available:
        raise InputError(f"it has {available} rounds, not {rounds}")


def require_fitted(model: Any) -> None:
    """Refuse an estimator that is no fitted classifier."""
    if not hasattr(model, "classes_"):
        hint = "only a fitted classifier makes decisions that can be checked"
        raise InputError(f"this {type(model).__name__} has no classes", hint)
