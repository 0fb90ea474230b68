"""Properties as they are read on one row: on its true concepts, and the model's own decisions.

The true concepts may be only partly known. Each free concept or group is a factor with a few
values, and a row allows some values of each: those that agree with its labels, or those that a
calibration finds plausible. A possible world of the row takes one allowed value of each factor.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cache
from typing import Any, Protocol, Self

import numpy as np
from numpy.typing import NDArray

from cmr_verify.checking.questions import theory_for
from cmr_verify.checking.results import Misperception
from cmr_verify.deadline import NEVER
from cmr_verify.encoding.theory import without_fires
from cmr_verify.engines.base import Unsat
from cmr_verify.engines.solver import Solver
from cmr_verify.language.properties import PropertyFile, Statement
from cmr_verify.logic.factors import Factor, factor_of
from cmr_verify.logic.formula import TRUE, Formula, conjunction, disjunction, literal, parts
from cmr_verify.logic.scope import Scope
from cmr_verify.logic.selecting import Mask, packed, unpacked
from cmr_verify.logic.tables import Inputs
from cmr_verify.reports.hazards import error_text
from cmr_verify.rulebook.model import Rulebook

_NO_ERROR = "none: it fails on the perceived concepts too"
Allowed = Mapping[Factor, Mask]  # [rows, values]


class Decided(Protocol):
    """Decisions on some rows, `[rows, tasks]` each."""

    @property
    def tasks(self) -> Mask: ...
    @property
    def selected(self) -> NDArray[np.int64]: ...  # rule ids


def decision_of(part: Formula, said: Decided, rulebook: Rulebook) -> Mask:
    """Each row's value of a task, or of a `selected`."""
    task = part.label[0] if part.op == "selected" else part.label
    column = rulebook.position[task] - len(rulebook.concepts)
    values: Mask = (
        said.tasks[:, column] if part.op == "name" else said.selected[:, column] == part.label[1]
    )
    return values


def factors_of(concepts: Iterable[str], rulebook: Rulebook) -> list[Factor]:
    """The factors that these concepts belong to, in rulebook order."""
    groups = {rulebook.group_of.get(name, name): name for name in rulebook.in_order(concepts)}
    return [factor_of(name, rulebook) for name in groups.values()]


def truth_table(factor: Factor) -> Mask:
    """`[values, members]`: which of a factor's concepts each of its values makes true."""
    return np.array([[name in value for name in factor.members] for value in factor.values])


def agreeing(factors: Iterable[Factor], rulebook: Rulebook, labels: NDArray[np.generic]) -> Allowed:
    """The values that agree with `[rows, concepts]` of 0, 1 and NaN."""
    allowed = {}
    for factor in factors:
        given = labels[:, [rulebook.position[name] for name in factor.members]]
        table = truth_table(factor).T.astype(np.float32)
        allowed[factor] = (given == 0) @ table + (given == 1) @ (1 - table) == 0
    return allowed


@dataclass(frozen=True)
class Worlds:
    """What may be true of each row. `numbers` places it between two cuts, where it is not NaN."""

    rulebook: Rulebook
    tasks: Mask
    selected: NDArray[np.int64]
    allowed: Allowed
    numbers: Mapping[str, NDArray[np.float64]] = field(default_factory=dict)

    @classmethod
    def labelled(
        cls, rulebook: Rulebook, said: Decided, labels: NDArray[Any], numbers: Mapping[str, Any]
    ) -> Self:
        """The model's own decisions, with whatever agrees with the labels of the concepts."""
        allowed = agreeing(factors_of(rulebook.concepts, rulebook), rulebook, labels)
        return cls(rulebook, said.tasks, said.selected, allowed, numbers)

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
        decided = {
            part: decision_of(part, self, self.rulebook)
            for part in atoms
            if part.op == "selected" or part.label in self.rulebook.task_by_name
        }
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

    def _refined(self, factor: Factor, theory: Rulebook) -> Mask:
        """The allowed values of a factor that may have added thresholds."""
        added = theory.added.intersection(factor.members)
        if not added:
            return self.allowed[factor]
        if len(added) == len(factor.members):  # A derived number that the model does not compute.
            return np.ones((len(self.tasks), len(factor.values)), bool)
        coarse = factor_of(next(c for c in factor.members if c not in added), self.rulebook)
        values = self.allowed[coarse][:, [coarse.values.index(v - added) for v in factor.values]]
        if factor.name not in self.numbers:
            return values
        numbers, at = np.unique(self.numbers[factor.name], return_inverse=True)
        known = numbers[~np.isnan(numbers)].tolist()
        fitting = np.ones((len(numbers), len(factor.values)), bool)
        for name in added:
            reached = np.array(list(map(theory.numbers[factor.name].cuts[name].reached, known)))
            fitting[: len(known)] &= reached[:, None] == [name in v for v in factor.values]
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


@dataclass(frozen=True)
class Requirement:
    """A property of one input. Its formulas are free of `fires`."""

    statement: Statement
    theory: Rulebook  # with the thresholds that its comparisons add
    assumed: Formula
    fails: Formula  # the assumptions hold, and some instance does not
    passes: Formula  # the assumptions, some premise and every instance hold
    factors: tuple[Factor, ...]  # of the model's own concepts: those that it reads

    @classmethod
    def of(cls, statement: Statement, file: PropertyFile, rulebook: Rulebook) -> Self:
        """One statement, under the assumptions of its file and its own."""
        theory = theory_for([*file.assumptions, statement], rulebook)
        claims = list(statement.instances.formulas)
        given = conjunction(each.formula for each in (*file.assumptions, *statement.given))
        supposed = disjunction(dict.fromkeys(map(_applies, claims)))
        assumed, applies, holds = (
            without_fires(formula, theory) for formula in (given, supposed, conjunction(claims))
        )
        read = factors_of(Scope([assumed, holds], theory).direct, theory)
        own = (name for factor in read for name in factor.members if name not in theory.added)
        factors = tuple(factors_of(own, rulebook))
        return cls(statement, theory, assumed, assumed & ~holds, assumed & applies & holds, factors)

    @property
    def suits_labels(self) -> bool:
        """Whether labels can meet or break it: it speaks of tasks, and of no choice of rule."""
        atoms = [part for part in parts([self.fails]) if part.op in ("name", "selected")]
        is_of_tasks = any(part.label in self.theory.task_by_name for part in atoms)
        return is_of_tasks and all(part.op == "name" for part in atoms)

    def errors(self, truth: Worlds, perceived: Mask) -> list[tuple[str, ...]]:
        """For each of some rows that fail it, concept errors that suffice for that, in words."""
        return _errors(self, truth, perceived)


def _applies(claim: Formula) -> Formula:
    """Where some premise is true. Claims that `&` joins count as a `forall`'s instances do."""
    if claim.op == "and":
        return disjunction(map(_applies, claim.args))
    return claim.args[0] & _applies(claim.args[1]) if claim.op == "implies" else TRUE


def requirements_of(files: Iterable[PropertyFile], rulebook: Rulebook) -> list[Requirement]:
    """One row cannot break a cover, or a property of two inputs."""
    return [
        Requirement.of(statement, file, rulebook)
        for file in files
        for statement in file.checks
        if statement.kind == "property" and not statement.relates_two_inputs
    ]


def _errors(requirement: Requirement, truth: Worlds, perceived: Mask) -> list[tuple[str, ...]]:
    """For each failing row: its errors, less each one without which it would fail all the same."""
    factors, size = requirement.factors, len(perceived)
    if not (factors and size):
        return [(_NO_ERROR,)] * size
    seen = agreeing(factors, truth.rulebook, perceived)
    wrong = np.column_stack([~(truth.allowed[each] & seen[each]).any(1) for each in factors])
    turns = wrong.cumsum(1) * wrong
    for turn in range(1, int(turns.max()) + 1):
        kept = wrong & (turns != turn)
        trial = {
            factor: np.where(differs[:, None], seen[factor], truth.allowed[factor])
            for factor, differs in zip(factors, ((turns > 0) & ~kept).T, strict=True)
        }
        mended = replace(truth, allowed=trial).can(~requirement.fails, requirement.theory)
        wrong = np.where(mended[:, None], wrong, kept)
    return [
        tuple(
            _words(each, truth.allowed[each][row], seen[each][row], truth.rulebook)
            for each in (factors[column] for column in np.flatnonzero(wrong[row]))
        )
        or (_NO_ERROR,)
        for row in range(size)
    ]


def _words(factor: Factor, true: Mask, seen: NDArray[np.bool_], rulebook: Rulebook) -> str:
    if true.sum() > 1:
        return f"{factor.name} misread, by a label that is incomplete"
    sides = (tuple(rulebook.in_order(factor.values[side.argmax()])) for side in (true, seen))
    return error_text(Misperception(factor.name, factor.members, *sides), rulebook)
