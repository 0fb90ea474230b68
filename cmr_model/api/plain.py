"""A plain table, whose columns are the concepts. It is split first, and then cut by its labels."""

from dataclasses import replace
from typing import Any

import numpy as np

from cmr_model.core.errors import note
from cmr_model.core.problem import Problem
from cmr_model.core.samples import Samples
from cmr_model.core.splits import split
from cmr_model.data.training import TrainingTable, screen
from cmr_model.learn.search.tables import encoded, to_search, with_used_cuts
from cmr_model.rule_list import RuleListModel


class PlainTable:
    """`problem` has the many cuts that a search chooses among, and `settled` the few that stay."""

    def __init__(self, data: TrainingTable, shares: tuple[float, float], seed: int) -> None:
        nothing = np.empty((len(data), 0), np.float32)
        rest, test = split(
            Samples(nothing, nothing, data.tasks(), np.arange(len(data))), shares[0], seed
        )
        rest, validation = split(rest, shares[1], seed)
        parts = {"train": rest, "validation": validation, "test": test}
        self._data, self._rows = data, {name: p.rows for name, p in parts.items() if p}
        self._wide, self._searched = to_search(data.take(rest.rows), seed)
        self._notes = [*data.notes, *self._searched.notes, *screen(data.table, data.schema)]

    def problem(self, with_test: bool) -> Problem[Samples]:
        """For a rule list. With so many cuts, a large table's test rows are worth leaving out."""
        data = replace(self._data, schema=self._wide.schema)
        parts = self._parts(data, ["validation", *["test"] * with_test])
        return replace(self._searched, notes=tuple(self._notes), **parts)

    def settled(self, model: RuleListModel) -> Samples | None:
        """Let a trained model forget the cuts that it has no use for, and give the test rows."""
        data = with_used_cuts(self._data, self._wide, model._state.read())
        model._keep_cuts(data.schema)
        said = len(self._notes)
        test: Samples | None = self._parts(data, ["test"]).get("test")
        note(*self._notes[said:])
        return test

    def for_network(self, settings: dict[str, Any]) -> Problem[Samples]:
        """All rows, with the cuts that a rule list of these settings would use."""
        data = self._data
        if self._wide.schema != data.schema:
            scout = RuleListModel.for_problem(self._searched, **settings)
            scout._add_label_classes(self._searched.train)
            data = with_used_cuts(data, self._wide, scout.fit(self._searched.train)._state.read())
        parts = self._parts(data, list(self._rows))
        stored = {"schema": data.schema.to_json()}
        notes = tuple(self._notes)
        return Problem(data.schema.vocabulary(), **parts, preprocessing=stored, notes=notes)

    def _parts(self, data: TrainingTable, names: list[str]) -> dict[str, Any]:
        parts = {name: encoded(data.take(self._rows[name])) for name in names if name in self._rows}
        notes = (text for part in parts.values() for text in part.notes)
        self._notes = list(dict.fromkeys([*self._notes, *notes]))
        return {name: part.train for name, part in parts.items()}
