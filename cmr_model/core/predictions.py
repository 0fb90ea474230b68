"""A model's decisions on some inputs, each with the concepts and the rule behind it."""

from collections.abc import Iterator, Sequence
from dataclasses import KW_ONLY, dataclass
from itertools import compress
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from cmr_model.core.vocabulary import Vocabulary
from cmr_verify.toolkit import Assumption, Decision, Origin, Trace

if TYPE_CHECKING:
    from cmr_model.core.groups import GroupRates


@dataclass(frozen=True)
class Predictions:
    """Arrays with a row for each input, and columns in the order of the vocabulary."""

    vocabulary: Vocabulary
    rows: NDArray[np.int64]  # each input's number in its source
    concepts: NDArray[np.bool_]
    selected: NDArray[np.int64]  # rule ids
    tasks: NDArray[np.bool_]  # the decisions: the selected rule fires
    rules_only: NDArray[np.bool_]  # some rule fires, and no guard rules it out
    # For ranking: the paper's eq. 9 or, of a rule list, probabilities. No proof covers them.
    scores: NDArray[np.float32]
    _: KW_ONLY
    # Of a network: as its encoder gives them, before any threshold; 0 or 1 where given or set.
    concept_probabilities: NDArray[np.float32] | None = None
    # If the model is calibrated and a proof was required: no plausible concepts break a property.
    safe: NDArray[np.bool_] | None = None
    probability: NDArray[np.float64] | None = (
        None  # of a rule list: that the row's decision is right
    )
    # If a proof was required of the model: for each row, those of its assumptions that are false.
    failed_assumptions: Sequence[tuple[Assumption, ...]] | None = None

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def proved(self) -> NDArray[np.bool_]:
        """The rows that the model's proof is about. Without one, none."""
        failed = self.failed_assumptions
        return np.zeros(len(self), bool) if failed is None else np.array([not a for a in failed])

    def decisions(self) -> Iterator[Decision]:
        """Each row by name, as the verifier takes it."""
        names = self.vocabulary
        for concepts, selected, tasks in zip(self.concepts, self.selected, self.tasks, strict=True):
            yield Decision(
                frozenset(compress(names.concepts, concepts)),
                dict(zip(names.tasks, selected.tolist(), strict=True)),
                dict(zip(names.tasks, tasks.tolist(), strict=True)),
            )

    def trace(self) -> Trace:
        """The rows in the verifier's form for real data."""
        names = self.vocabulary
        titles = (names.concepts, names.tasks, names.tasks)
        columns = (
            dict(zip(title, array.T.astype(int).tolist(), strict=True))
            for title, array in zip(titles, (self.concepts, self.selected, self.tasks), strict=True)
        )
        return Trace(Origin(None, ""), self.rows.tolist(), *columns)

    def rates_by(self, values: Any) -> "tuple[GroupRates, ...]":
        """How often each task is true in each group, given a value for each row."""
        from cmr_model.core.groups import rates_by  # It needs pandas.

        return rates_by(values, self)

    def classes(self) -> list[str | None]:
        """Each row's one true task, or None where none or several are true.

        There is no falling back on the best score: that decision would be outside the theory.
        """
        names = self.vocabulary.tasks
        return [names[row.argmax()] if row.sum() == 1 else None for row in self.tasks]
