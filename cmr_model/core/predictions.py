"""A model's decisions on some inputs, each with the concepts and the rule behind it."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import KW_ONLY, dataclass, field, replace
from functools import cached_property
from itertools import compress
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from cmr_model.core.group_rates import GroupRates, rates_by
from cmr_model.core.group_ratios import Ratios, ratios_by
from cmr_model.core.vocabulary import Vocabulary
from cmr_verify.toolkit import Decision, Origin, Trace


@dataclass(frozen=True)
class Predictions:
    """Arrays with a row for each input, and columns in the order of the vocabulary.

    Attributes:
        vocabulary: The names of the columns.
        rows: Each input's number in its source.
        concepts: The hard concepts that the rules read.
        selected: The id of the rule that was selected for each task.
        tasks: The decisions: whether that rule fires.
        rules_only: Whether any rule of the task fires that the guards allow.
        scores: An estimate of each task's label. It pays no heed to a rule list's guards, and no
            proof covers it.
        concept_probabilities: As the encoder gives them, before any threshold; 0 or 1 where a
            concept is given or set.
        safe: With a calibration and a proof: no plausible concepts break a property.
        probability: Where the scores are calibrated: the chance that the label agrees with the
            row's decision.
        overruled: Where the selector is a classifier: the tasks on which a guard overruled it.
        has_proof: Whether the model is held to property files, which then cover every row.
        cells: What reasons quote of a table, by column: each number or NaN, and each category
            that training never met or None. It is empty where concepts are predicted or set.
        within_guards: Gives `probabilities`, from the concepts, the tasks and the scores.
    """

    vocabulary: Vocabulary
    rows: NDArray[np.integer[Any]]
    concepts: NDArray[np.bool_]
    selected: NDArray[np.int64]
    tasks: NDArray[np.bool_]
    rules_only: NDArray[np.bool_]
    scores: NDArray[np.float32]
    _: KW_ONLY
    concept_probabilities: NDArray[np.float32] | None = None
    safe: NDArray[np.bool_] | None = None
    probability: NDArray[np.float64] | None = None
    overruled: NDArray[np.bool_] | None = None
    has_proof: bool = False
    cells: Mapping[str, NDArray[Any]] = field(default_factory=dict, repr=False)
    within_guards: Callable[..., NDArray[np.float32]] | None = field(default=None, repr=False)

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def proved(self) -> NDArray[np.bool_]:
        """True of every row if the model has a proof, and otherwise of none."""
        return np.full(len(self), self.has_proof)

    @cached_property
    def probabilities(self) -> NDArray[np.float32]:
        """The scores, with 0 for whatever the guards rule out and 1 for what they demand."""
        if self.within_guards is None:
            return self.scores
        return self.within_guards(self.concepts, self.tasks, self.scores)

    def take(self, rows: Any) -> Self:
        """The rows at these positions, or under this mask."""
        arrays: dict[str, Any] = {
            name: value[rows]
            for name, value in vars(self).items()
            if isinstance(value, np.ndarray) and name != "probabilities"
        }
        cells = {name: column[rows] for name, column in self.cells.items()}
        return replace(self, cells=cells, **arrays)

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

    def rates_by(self, values: Any) -> tuple[GroupRates, ...]:
        """How often each task is true in each group, given a value for each row."""
        return rates_by(values, self)

    def ratios_by(self, values: Any, *, undecided: Any = (), ignore_blank: bool = False) -> Ratios:
        """Each group's rate of each decision over the highest group's, with a 95% interval.

        Args:
            values: The group of each row. None, NaN and an empty text are blank.
            undecided: The group of each further row that got no decision, and so is not here.
            ignore_blank: Leave out the rows with a blank group. By default the intervals allow
                for their being in any group.
        """
        return ratios_by(values, self.vocabulary, self.tasks, undecided, ignore_blank)

    def classes(self) -> list[str | None]:
        """Each row's one true task, or None where none or several are true.

        There is no falling back on the best score: that decision would be outside the theory.
        """
        names = self.vocabulary.tasks
        return [names[row.argmax()] if row.sum() == 1 else None for row in self.tasks]
