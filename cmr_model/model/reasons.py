"""A reason for each of a model's decisions."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from itertools import compress
from typing import Any

import numpy as np

from cmr_model.core.predictions import Predictions
from cmr_verify import Rulebook, toolkit
from cmr_verify.toolkit import Decision, Reasons, Row, Teller

_KEPT = 1 << 15


@dataclass(frozen=True)
class Reason(toolkit.Reason):
    """Why a task or a class set came out as it did, and what would change that.

    `str` gives the lines that `cmr-model predict` prints, with the values of the `row`. Where the
    selector is a classifier and a guard has overruled it, `overruled` has the tasks that it would
    have made true.
    """

    rulebook: Rulebook = field(repr=False, compare=False)
    teller: Teller = field(repr=False, compare=False)
    row: Row = field(repr=False, compare=False)
    overruled: tuple[str, ...] | None = None

    def __str__(self) -> str:
        return self._text

    @cached_property
    def _text(self) -> str:
        lines = list(self.teller.lines(self, self.row))
        if self.overruled is not None:
            choice = self.overruled[0] if self.overruled else "no"
            choice = "yes" if self.overruled and not self.tasks[1:] else choice
            lines.insert(0, f"a guard overruled the classifier, which said {choice}")
        return "\n".join(lines)

    def on_one_line(self) -> str:
        """As a cell of `predict --format csv` has it."""
        return "; ".join(map(str.strip, self._text.replace("because\n  ", "because ").split("\n")))

    def to_json(self) -> dict[str, Any]:
        """As `predict --format json` gives it."""
        more = {} if self.overruled is None else {"overruled": list(self.overruled)}
        return self.teller.document(self, self.row) | more


def to_explain(rulebook: Rulebook, decision: Decision, exclusive: bool) -> list[str]:
    """A task of each class set, and each other task; of the classes of one label, the true ones."""
    firsts = ((unit[0].name, len(unit)) for unit in rulebook.units)
    names = [y for y, size in firsts if size > 1 or decision.tasks[y] or not exclusive]
    return rulebook.in_order(names or rulebook.task_by_name)


def rows_of(said: Predictions) -> Iterator[Row]:
    """What is known of each row that something was `said` of: its concepts and its cells."""
    names, columns = said.vocabulary.concepts, [each.tolist() for each in said.cells.values()]
    for concepts, *cells in zip(said.concepts, *columns, strict=True):
        true = frozenset(compress(names, concepts.tobytes()))
        yield Row(true, dict(zip(said.cells, cells, strict=True)))


class Explainer:
    """Rows that are alike in all that the rules read share the solver's work."""

    def __init__(
        self,
        rulebook: Rulebook,
        exclusive: bool,
        fixed: Iterable[str],
        descriptions: Mapping[str, str],
    ) -> None:
        self._rulebook, self._exclusive = rulebook, exclusive
        self._teller = Teller(rulebook, descriptions)
        self._reasons = Reasons(rulebook, fixed)
        read = set[str]().union(*(task.concepts for task in rulebook.tasks))
        self._read = np.array([name in read for name in rulebook.concepts])
        self._of = lru_cache(_KEPT)(self._find)

    def __call__(self, said: Predictions) -> list[tuple[Reason, ...]]:
        wished = said.tasks if said.overruled is None else said.tasks ^ said.overruled
        columns = said.selected.tolist(), said.concepts & self._read, said.tasks, wished
        found = (
            self._of(tuple(ids), *(each.tobytes() for each in flags))
            for ids, *flags in zip(*columns, strict=True)
        )
        return [
            tuple(Reason(**fields, row=row) for fields in shared)
            for shared, row in zip(found, rows_of(said), strict=True)
        ]

    def _find(
        self, ids: tuple[int, ...], concepts: bytes, tasks: bytes, wished: bytes
    ) -> tuple[dict[str, Any], ...]:
        """The fields of each reason, but for the row."""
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
        unguarded, reasons = set(compress(names, wished)), []
        for each in found:
            own = tuple(task for task in each.tasks if task in unguarded)
            overruled = None if own == tuple(each.outcome) or wished == tasks else own
            more = {"rulebook": rulebook, "teller": self._teller, "overruled": overruled}
            reasons.append(vars(each) | more)
        return tuple(reasons)
