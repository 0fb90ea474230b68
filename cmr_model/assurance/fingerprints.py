"""Digests of the inputs that a model has been given, to know them when they come again."""

from base64 import b64decode, b64encode
from collections.abc import Mapping
from dataclasses import dataclass, field
from hashlib import blake2b
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from cmr_model.assurance.rates import lower_bound, upper_bound
from cmr_model.core.samples import Labelled
from cmr_verify import InputError

Digests = NDArray[np.uint64]
VERSION = 1
_RARE = 0.01  # Where no more of the rows repeat, an input stands for one row.
_SURE = 1 - 1e-6


def digests_of(rows: Labelled) -> Digests | None:
    """By value in float32. None for a `Dataset`, which may give other values each time."""
    if not hasattr(rows.inputs, "shape"):
        return None
    inputs = rows.inputs
    digests = []
    for start in range(0, len(rows), 256):
        part = inputs[start : start + 256]
        values = np.asarray(part.cpu().float() if hasattr(part, "cpu") else part, "<f4")
        digests += [blake2b(row.tobytes(), digest_size=8).digest() for row in values + 0]  # no -0
    return np.frombuffer(b"".join(digests), "<u8")


def packed(digests: Digests) -> str:
    """As JSON holds them."""
    return b64encode(digests.astype("<u8").tobytes()).decode()


def unpacked(text: str) -> Digests:
    """The way back."""
    return np.frombuffer(b64decode(text, validate=True), "<u8")


@dataclass(frozen=True, eq=False)
class Seen:
    """Of some `rows`, `repeated` equalled another, which shows how often chance does that."""

    digests: Digests = field(default_factory=lambda: np.empty(0, np.uint64))
    complete: bool = True
    repeated: int = 0
    rows: int = 0

    def adding(self, *parts: Labelled | None) -> Self:
        """With these rows too."""
        found = [digests_of(part) for part in parts if part is not None]
        new = np.concatenate([self.digests[:0], *(each for each in found if each is not None)])
        counts = np.unique(new, return_counts=True)[1]
        repeats = int(counts[counts > 1].sum()), len(new)
        return type(self)(
            np.union1d(self.digests, new),
            self.complete and all(each is not None for each in found),
            *(repeats if len(new) > self.rows else (self.repeated, self.rows)),
        )

    def matches(self, digests: Digests) -> NDArray[np.bool_]:
        """Which of these it has."""
        return np.isin(digests, self.digests)

    @property
    def identifies(self) -> bool:
        """Whether a single match is taken for the same row."""
        return self.repeated <= _RARE * self.rows

    def is_beyond_chance(self, matches: int, rows: int) -> bool:
        """Whether fresh rows would hardly match so often."""
        return lower_bound(matches, rows, _SURE) > upper_bound(self.repeated, self.rows, _SURE)

    def to_json(self) -> dict[str, Any]:
        """As a manifest holds it."""
        return {"version": VERSION, **vars(self), "digests": packed(self.digests)}

    @classmethod
    def from_json(cls, stored: Mapping[str, Any] | None) -> Self:
        """A run of the first release has no record."""
        if stored is None:
            return cls(complete=False)
        if stored["version"] != VERSION:
            raise InputError("the run's record of its rows is too new", "upgrade cmr-verify")
        counts = int(stored["repeated"]), int(stored["rows"])
        return cls(unpacked(stored["digests"]), bool(stored["complete"]), *counts)
