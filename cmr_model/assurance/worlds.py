"""Formulas on rows whose decisions are known, and whose true concepts may not be.

Each free concept or group is a factor with a few values. A row allows some values of each: those
that agree with its labels, or those that a calibration finds plausible.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cache
from typing import Self

import numpy as np
from numpy.typing import NDArray

from cmr_model.core.predictions import Predictions
from cmr_model.core.samples import Labelled
from cmr_verify import Formula, Rulebook
from cmr_verify.toolkit import (
    NEVER,
    Factor,
    Inputs,
    Solver,
    Unsat,
    column_of,
    conjunction,
    disjunction,
    factor_of,
    literal,
    packed,
    parts,
    unpacked,
)

Mask = NDArray[np.bool_]
Allowed = Mapping[Factor, Mask]  # [rows, values]


def factors_of(concepts: Iterable[str], rulebook: Rulebook) -> list[Factor]:
    """The factors that these concepts belong to, in rulebook order."""
    groups = {rulebook.group_of.get(name, name): name for name in rulebook.in_order(concepts)}
    return [factor_of(name, rulebook) for name in groups.values()]


def truth_table(factor: Factor) -> Mask:
    """`[values, members]`."""
    return np.array([[name in value for name in factor.members] for value in factor.values])


def agreeing(factors: Iterable[Factor], rulebook: Rulebook, labels: NDArray[np.generic]) -> Allowed:
    """The values that agree with `[rows, concepts]` of 0, 1 and NaN."""
    allowed = {}
    for factor in factors:
        given = labels[:, [rulebook.position[name] for name in factor.members]]
        table = truth_table(factor).T.astype(np.float32)
        allowed[factor] = (given == 0) @ table + (given == 1) @ (1 - table) == 0
    return allowed


def true_labels(rows: Labelled, rulebook: Rulebook) -> NDArray[np.float32]:
    """The concept labels, less those of a cell that was not read or holds an unknown category."""
    labels, raw = np.array(np.asarray(rows.concepts), np.float32), rows.raw
    for at, name in enumerate(rulebook.concepts):
        group = rulebook.group_of.get(name)
        unseen = raw.unseen.get(group.name if group else column_of(name) or name)
        for unknown in (unseen, raw.unread.get(name)):
            if unknown is not None:
                labels[unknown, at] = np.nan
    return labels


@dataclass(frozen=True)
class Worlds:
    """What may be true of each row. `numbers` places it between two cuts, where it is not NaN."""

    rulebook: Rulebook
    tasks: Mask
    selected: NDArray[np.int64]
    allowed: Allowed
    numbers: Mapping[str, NDArray[np.float64]] = field(default_factory=dict)

    @classmethod
    def labelled(cls, rulebook: Rulebook, said: Predictions, rows: Labelled) -> Self:
        """The model's own decisions, with whatever agrees with the labels."""
        factors = factors_of(rulebook.concepts, rulebook)
        allowed = agreeing(factors, rulebook, true_labels(rows, rulebook))
        return cls(rulebook, said.tasks, said.selected, allowed, rows.raw.numbers)

    def take(self, at: NDArray[np.intp]) -> Self:
        """The rows at these positions."""
        return replace(
            self,
            tasks=self.tasks[at],
            selected=self.selected[at],
            allowed={factor: values[at] for factor, values in self.allowed.items()},
            numbers={name: values[at] for name, values in self.numbers.items()},
        )

    def can(self, formula: Formula, theory: Rulebook) -> Mask:
        """The rows on which some allowed values make a formula true.

        It is free of `fires`, and `theory` has the thresholds that its comparisons add.
        """
        atoms = [part for part in parts([formula]) if part.op in ("name", "selected")]
        decided = {part: said for part in atoms if (said := self._decision(part)) is not None}
        named = {part.label for part in atoms if part not in decided}
        allowed = {factor: self._refined(factor, theory) for factor in factors_of(named, theory)}
        size = len(self.tasks)
        tables, alive, in_doubt = {}, np.ones(size, bool), np.zeros(size, bool)
        for factor, values in allowed.items():
            alive &= values.any(1)
            for name, column in zip(factor.members, truth_table(factor).T, strict=True):
                if name in named:
                    true, false = values[:, column].any(1), values[:, ~column].any(1)
                    tables[name] = packed(np.asarray(true))
                    in_doubt |= true & false
        table = Inputs(theory, tables, size).evaluate(formula, lambda part: packed(decided[part]))
        found = unpacked(table, size) & alive
        if (rows := np.flatnonzero(in_doubt & alive)).size:
            found[rows] = _solved(formula, allowed, decided, rows)
        return found

    def _decision(self, part: Formula) -> Mask | None:
        """None for a concept."""
        task = part.label[0] if part.op == "selected" else part.label
        if task not in self.rulebook.task_by_name:
            return None
        column = self.rulebook.position[task] - len(self.rulebook.concepts)
        if part.op == "name":
            return self.tasks[:, column]
        picked: Mask = self.selected[:, column] == part.label[1]
        return picked

    def _refined(self, factor: Factor, theory: Rulebook) -> Mask:
        """The allowed values of a factor that may have added thresholds."""
        added = theory.added.intersection(factor.members)
        if not added:
            return self.allowed[factor]
        coarse = factor_of(next(c for c in factor.members if c not in added), self.rulebook)
        values = self.allowed[coarse][:, [coarse.values.index(v - added) for v in factor.values]]
        if factor.name not in self.numbers:
            return values
        numbers, at = np.unique(self.numbers[factor.name], return_inverse=True)
        exact = numbers[~np.isnan(numbers)].tolist()
        fitting = np.ones((len(numbers), len(factor.values)), bool)
        for name in added:
            reached = np.array(list(map(theory.numbers[factor.name].cuts[name].reached, exact)))
            fitting[: len(exact)] &= reached[:, None] == [name in v for v in factor.values]
        placed = values & fitting[at]
        return np.where(placed.any(1, keepdims=True), placed, values)


def _solved(
    formula: Formula, allowed: Allowed, decided: Mapping[Formula, Mask], rows: NDArray[np.intp]
) -> Mask:
    """Ask the solver, once for all the rows that are alike."""
    solver, factors = Solver(), list(allowed)
    solver.require(formula)

    @cache
    def one_of(number: int, chosen: bytes) -> Formula:
        factor = factors[number]
        values = (value for value, is_in in zip(factor.values, chosen, strict=True) if is_in)
        return disjunction(conjunction(literal(c, c in v) for c in factor.members) for v in values)

    columns = [*allowed.values(), *(said[:, None] for said in decided.values())]
    facts = np.packbits(np.hstack([column[rows] for column in columns]), 1)
    _, first, kind = np.unique(facts, axis=0, return_index=True, return_inverse=True)
    answers = []
    for row in rows[first]:
        goals = [one_of(at, values[row].tobytes()) for at, values in enumerate(allowed.values())]
        goals += [part if said[row] else ~part for part, said in decided.items()]
        answers.append(not isinstance(solver.solve(goals, NEVER), Unsat))
    return np.array(answers)[kind.ravel()]
