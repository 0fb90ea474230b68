"""The proof that a model is held to, and the rows that it does not cover."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from cmr_model.core.arrays import Bools
from cmr_model.core.errors import NoDecisionError, RequirementError
from cmr_model.core.predictions import Predictions
from cmr_model.core.samples import Labelled, Raw
from cmr_model.data.columns import NOT_SEEN, Categorical
from cmr_model.data.schema import Schema
from cmr_verify import InputError, Report, Rulebook
from cmr_verify.toolkit import Checked, Requirement, some_of

DROPPING = (
    "the run is held to the specification that it was trained with; to do without it, "
    "call drop_specification(), or run `cmr-model edit --drop-specification`"
)


def passed(checked: Checked, hint: str | None = None) -> Checked:
    """The check, unless it has failed."""
    if not checked.report.ok:
        raise RequirementError.unproved(checked.report, hint)
    return checked


def undefined_rows(raw: Raw, rulebook: Rulebook) -> dict[int, str]:
    """By position, the rows on which a ratio is 0 over 0. They get no decision."""
    if lacking := rulebook.definitions.keys() - raw.undefined.keys():
        fact = f"the model computes {some_of(sorted(lacking))} from the columns of a table"
        raise InputError(fact, "pass the table, and not an array of concepts")
    found = ((name, np.flatnonzero(rows).tolist()) for name, rows in raw.undefined.items())
    return dict(sorted((at, f"{name} is 0 over 0") for name, rows in found for at in rows))


def require_arithmetic_kept(concepts: Bools, rows: Labelled, rulebook: Rulebook) -> None:
    """Refuse concepts that were set against the arithmetic: no proof is about such an input."""
    for name, number in rulebook.arithmetic.items():
        columns = [rulebook.position[each] for each in number.members]
        if (concepts[:, columns] != np.asarray(rows.inputs)[:, columns]).any():
            fact = f"{name} is part of the model's arithmetic, so its concepts cannot be set"
            raise InputError(fact, "change the values in the table")


@dataclass(frozen=True, eq=False)
class Proof:
    """The checks that a model has passed: of what it enforces, and then of what was required."""

    checks: Sequence[Checked]

    @property
    def reports(self) -> list[Report]:
        """One for each check."""
        return [each.report for each in self.checks]

    @cached_property
    def requirements(self) -> list[Requirement]:
        """The properties that one row can break."""
        return [each for check in self.checks for each in check.premises.requirements]

    @cached_property
    def concepts(self) -> frozenset[str]:
        """Those that must be read, whether or not a rule needs them."""
        return frozenset[str]().union(*(each.premises.concepts for each in self.checks))

    def known_only(self, schema: Schema, needed: frozenset[str]) -> frozenset[str]:
        """The columns of a plain table in which an unseen category leaves a row undecided.

        A statement about a column takes for granted that its value is one that has a concept.
        """
        named = frozenset[str]().union(*(each.premises.named for each in self.checks)) & needed
        columns = (c for c in schema.labels("concept") if isinstance(c, Categorical) and not c.open)
        return frozenset(column.name for column in columns if not named.isdisjoint(column.concepts))

    def outside(self, said: Predictions, raw: Raw, known_only: frozenset[str]) -> dict[int, str]:
        """By its position, why each row that the proof says nothing of must get no decision."""
        tests = [
            (rows, f'column "{name}": its value {NOT_SEEN}')
            for name, rows in raw.unseen.items()
            if name in known_only
        ]
        for _, premises in self.checks:
            if premises.assumptions:
                tests += premises.failing(said.concepts, said, raw.numbers)
        reasons: dict[int, str] = {}
        for rows, reason in reversed(tests):
            reasons |= dict.fromkeys(np.flatnonzero(rows).tolist(), reason)
        return dict(sorted(reasons.items()))


class Attempt(NamedTuple):
    """What the rules say of every row, and by position why some of that may not be given out."""

    said: Predictions
    refused: dict[int, str]

    @property
    def decided(self) -> Bools:
        """The rows that get a decision."""
        decided = np.ones(len(self.said), bool)
        decided[list(self.refused)] = False
        return decided

    @property
    def undecided(self) -> dict[int, str]:
        """The reasons, by the number of the row."""
        return {int(self.said.rows[at]): reason for at, reason in self.refused.items()}

    def given(self) -> Predictions:
        """The rows that get a decision."""
        return self.said.take(self.decided) if self.refused else self.said

    def whole(self) -> Predictions:
        """Every row, if each gets a decision."""
        if self.refused:
            row, reason = next(iter(self.undecided.items()))
            hint = "decide() gives the decisions on the other rows, and marks those that get none"
            raise NoDecisionError(f"row {row} gets no decision: {reason}", hint, self.undecided)
        return self.said
