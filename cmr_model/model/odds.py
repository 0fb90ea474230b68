"""How likely each class is on a row. It decides nothing, and no proof covers it."""

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple, Self

import numpy as np

from cmr_model.core.arrays import Bools, Floats, softmax

Conjunction = tuple[int, ...]  # of columns of `[concepts, not concepts]`


class Odds(NamedTuple):
    """A logistic model of some concepts, and of which of some conjunctions is the first true one.

    It has its own copy of the rules, so it stays calibrated when the rulebook is edited.
    """

    concepts: tuple[int, ...]
    conjunctions: tuple[Conjunction, ...]
    weights: Floats  # [K, concepts + conjunctions + 1]

    def probabilities(self, rows: Bools) -> Floats:
        """`[N, K]`, for `[N, C]` rows."""
        starts = range(0, max(len(rows), 1), 50_000)
        features = (self.features(rows[at : at + 50_000]) for at in starts)
        parts = [softmax(self.weights[:, :-1] @ each.T + self.weights[:, -1:]) for each in features]
        return np.concatenate(parts, 1).T

    def renumbered(self, columns: Sequence[int], width: int) -> Self:
        """For rows that keep only these rising columns of their `width`."""
        new = {old: at for at, old in enumerate([*columns, *(old + width for old in columns)])}
        concepts, *rules = (
            tuple(new[at] for at in old) for old in (self.concepts, *self.conjunctions)
        )
        return self._replace(concepts=concepts, conjunctions=tuple(rules))

    def features(self, rows: Bools) -> Bools:
        """What the weights apply to: the concepts, and a flag for the first true conjunction."""
        weights, needed = _as_matrix(self.conjunctions, rows.shape[1])
        true = rows.astype(np.float32) @ weights == needed
        return np.concatenate(
            [rows[:, list(self.concepts)], true & (true.cumsum(1, np.int16) == 1)], 1
        )


@lru_cache(64)
def _as_matrix(conjunctions: tuple[Conjunction, ...], width: int) -> tuple[Floats, Floats]:
    literals = np.zeros((2 * width, len(conjunctions)), np.float32)
    for at, conjunction in enumerate(conjunctions):
        literals[list(conjunction), at] = 1
    return literals[:width] - literals[width:], literals[:width].sum(0)
