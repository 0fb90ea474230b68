"""A reason for each of a model's decisions."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from itertools import compress
from typing import Any

import numpy as np

from cmr_model.core.predictions import Predictions
from cmr_verify import Rulebook, toolkit
from cmr_verify.toolkit import Decision, Reasons, reason_document, reason_lines

_KEPT = 1 << 15


@dataclass(frozen=True)
class Reason(toolkit.Reason):
    """Why a task or a class set came out as it did, and what would change that.

    `str` gives the lines that `cmr-model predict` prints.
    """

    rulebook: Rulebook = field(repr=False, compare=False)

    def __str__(self) -> str:
        return self._text

    @cached_property
    def _text(self) -> str:
        return "\n".join(reason_lines(self, self.rulebook))

    def to_json(self) -> dict[str, Any]:
        """As `predict --format json` gives it."""
        return reason_document(self, self.rulebook)


def to_explain(rulebook: Rulebook, decision: Decision, exclusive: bool) -> list[str]:
    """A task of each class set, and each other task; of the classes of one label, the true ones."""
    firsts = ((unit[0].name, len(unit)) for unit in rulebook.units)
    names = [y for y, size in firsts if size > 1 or decision.tasks[y] or not exclusive]
    return rulebook.in_order(names or rulebook.task_by_name)


class Explainer:
    """Rows that are alike in all that the rules read share their reasons."""

    def __init__(self, rulebook: Rulebook, exclusive: bool, fixed: Iterable[str]) -> None:
        self._rulebook, self._exclusive = rulebook, exclusive
        self._reasons = Reasons(rulebook, fixed)
        read = set[str]().union(*(task.concepts for task in rulebook.tasks))
        self._read = np.array([name in read for name in rulebook.concepts])
        self._of = lru_cache(_KEPT)(self._find)

    def __call__(self, said: Predictions) -> list[tuple[Reason, ...]]:
        rows = zip(said.concepts & self._read, said.selected.tolist(), said.tasks, strict=True)
        return [self._of(c.tobytes(), tuple(ids), tasks.tobytes()) for c, ids, tasks in rows]

    def _find(self, concepts: bytes, ids: tuple[int, ...], tasks: bytes) -> tuple[Reason, ...]:
        rulebook, names = self._rulebook, self._rulebook.task_by_name
        decision = Decision(
            frozenset(compress(rulebook.concepts, concepts)),
            dict(zip(names, ids, strict=True)),
            dict(zip(names, map(bool, tasks), strict=True)),
        )
        found = (
            self._reasons.of(decision, task)
            for task in to_explain(rulebook, decision, self._exclusive)
        )
        return tuple(Reason(**vars(each), rulebook=rulebook) for each in found)
