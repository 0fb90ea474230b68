"""The real selector by enumeration: the naive engine, on valid inputs only, and with the network
saying where each rule can be selected.
"""

from collections.abc import Iterator, Mapping, Sequence
from math import prod

import numpy as np
from numpy.typing import NDArray

from cmr_verify.deadline import Deadline
from cmr_verify.engines.base import Answer, Unsat
from cmr_verify.engines.naive import Block, Tables, search_blocks
from cmr_verify.errors import UnknownError
from cmr_verify.logic.formula import Formula
from cmr_verify.logic.selecting import packed, unpacked
from cmr_verify.rulebook.model import Rule, Rulebook
from cmr_verify.selector.bound import BoundEngine, View
from cmr_verify.selector.network import Floats, Network
from cmr_verify.selector.space import Factor, factors

MOST_INPUTS = 1 << 22
_BATCH = 1 << 14


class _Batch(Block):
    """Inputs `start` to `stop` of a space. The network runs for a task when first asked."""

    def __init__(self, engine: "Enumeration", space: list[Factor], start: int, stop: int) -> None:
        self._network, self._views, self._space = engine.network, engine.views, space
        self._rows = engine.rows
        self._numbers = range(start, stop)
        self._selectable: dict[str, dict[int, int]] = {}
        self._picked: dict[object, Tables] = {}
        tables = {concept: packed(column) for concept, column in self._columns().items()}
        super().__init__(engine.rulebook, tables, stop - start)

    def _columns(self) -> dict[str, NDArray[np.bool_]]:
        rest = np.arange(self._numbers.start, self._numbers.stop)
        columns: dict[str, NDArray[np.bool_]] = {}
        for concepts, options in self._space:
            rest, digit = np.divmod(rest, len(options))
            columns.update(zip(concepts, options.T.astype(bool)[:, digit], strict=True))
        return columns

    def _inputs(self, task: str) -> Floats:
        names, columns = self._views[task].inputs, self._columns()
        inputs = np.array([columns[concept] for concept in names], dtype=np.float64)
        return inputs.reshape(len(names), len(self._numbers)).T

    def selectable(self, task: str, rule: Rule) -> int:
        if task not in self._selectable:
            own = self._views[task].task
            tables = map(packed, self._network.selectable(own, self._inputs(task)).T)
            self._selectable[task] = dict(zip(self._network.rows[own], tables, strict=True))
        return self._selectable[task][rule.id]

    def picked(self, allowed: Tables) -> Tables:
        rules = [rule for rule, table in allowed.items() if table]
        if len(rules) <= 1:
            return allowed
        if (key := tuple(allowed.items())) not in self._picked:
            mask = np.array([unpacked(allowed[rule], len(self._numbers)) for rule in rules]).T
            may_win = self._network.may_win(self._rows(rules), self._inputs(rules[0][0]), mask)
            self._picked[key] = dict(zip(rules, map(packed, may_win.T), strict=True))
        return self._picked[key]


class Enumeration(BoundEngine):
    """Keeps the batches of the last space, which the next question most often shares."""

    def __init__(
        self,
        rulebook: Rulebook,
        assumptions: Sequence[Formula],
        network: Network,
        views: Mapping[str, View],
    ) -> None:
        super().__init__(rulebook, assumptions, network, views)
        self._concepts: set[str] | None = None
        self._space: list[Factor] = []
        self._batches: dict[int, _Batch] = {}

    def _solve(self, goals: Sequence[Formula], deadline: Deadline) -> Answer:
        scope = self.scope(goals)
        if scope.concepts != self._concepts:
            self._space = factors(self.rulebook.in_order(scope.concepts), self.rulebook)
            self._concepts, self._batches = scope.concepts, {}
        count = prod(len(factor.options) for factor in self._space)
        if count > MOST_INPUTS:
            raise UnknownError("too many inputs to enumerate", "use the sat engine")
        true = search_blocks(self._blocks(count), scope, [*goals, *self.assumptions], deadline)
        return Unsat(goals) if true is None else self._decision(scope, true)

    def _blocks(self, count: int) -> Iterator[Block]:
        for start in range(0, count, _BATCH):
            if start not in self._batches:
                self._batches[start] = _Batch(self, self._space, start, min(count, start + _BATCH))
            yield self._batches[start]
