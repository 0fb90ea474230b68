"""Plausible concept values by split conformal prediction, and the decisions that they make safe.

Take the n calibration rows on which a factor truly has some value, and j = floor(level (n + 1)).
The value is plausible where the model gives it at least the j-th lowest probability that it gave
on those rows, and everywhere if j is 0. A new row with that value is exchangeable with them, so it
is missed with a chance of at most j / (n + 1), which is at most the level. A row that fails and is
called safe has a missed value among the factors that the requirements read.
"""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from cmr_model.assurance.fingerprints import Digests, Seen, digests_of, unpacked
from cmr_model.assurance.rates import require_chance, truth_of
from cmr_model.core.arrays import Bools
from cmr_model.core.predictions import Predictions
from cmr_model.core.samples import Labelled
from cmr_verify import InputError, Rulebook
from cmr_verify.toolkit import Factor, Requirement, Worlds, factors_of, truth_table

FORMAT, VERSION = "cmr-calibration", 2


class Floor(NamedTuple):
    """A value, by its true concepts, is plausible from this probability up."""

    value: tuple[str, ...]
    rows: int
    probability: float


@dataclass(frozen=True, eq=False)
class Calibration:
    """Which concept values are plausible, given the probabilities of one model.

    Attributes:
        level: The largest chance that the true value of one factor is not plausible.
        state: The hash of the model that was calibrated. For any other model it is stale.
        floors: By a factor's first concept, the least plausible probability of each value.
        rows: How many rows it was made from.
        incomplete: How many of those left some factor's value unknown, and did not count for it.
        seen: The record of those rows' inputs.
        numbered: The record of each input together with its number in the file.
    """

    level: float
    state: str
    floors: Mapping[str, tuple[Floor, ...]]
    rows: int
    incomplete: int
    seen: Seen
    numbered: Seen

    @classmethod
    def of(
        cls, rulebook: Rulebook, said: Predictions, rows: Labelled, level: float, state: str
    ) -> Self:
        """Calibrate on rows that have served for nothing else."""
        level = require_chance("the level", level)
        floors, complete = {}, np.ones(len(said), bool)
        for factor, allowed in truth_of(rulebook, said, rows).allowed.items():
            known, chances = allowed.sum(1) == 1, _chances(factor, said, rulebook)
            complete &= known
            floors[factor.members[0]] = tuple(
                _floor(rulebook.in_order(value), chances[known & allowed[:, at], at], level)
                for at, value in enumerate(factor.values)
            )
        if not any(floor.rows for each in floors.values() for floor in each):
            raise InputError("there are no concept labels to calibrate on")
        counts = len(said), int((~complete).sum())
        numbered = Seen(np.unique(_numbered_digests(rows)))
        return cls(level, state, floors, *counts, Seen().adding(rows), numbered)

    def own_rows(self, rows: Labelled) -> Bools | None:
        """Which of these rows it was made from, if they hold all of those under their numbers."""
        digests = _numbered_digests(rows)
        found = self.numbered.matches(digests)
        has_all = len(np.unique(digests[found])) == len(self.numbered.digests)
        return found if found.any() and has_all else None

    def plausible(
        self, factors: Sequence[Factor], said: Predictions, book: Rulebook
    ) -> dict[Factor, Bools]:
        """The values of each of these factors that are plausible on each row."""
        return {
            factor: _chances(factor, said, book)
            >= [floor.probability for floor in self.floors[factor.members[0]]]
            for factor in factors
        }

    def safe(self, required: Sequence[Requirement], said: Predictions, book: Rulebook) -> Bools:
        """Where no plausible value breaks a requirement, and some meet its assumptions."""
        plausible = self.plausible(used(required, book), said, book)
        worlds, safe = Worlds(book, said.tasks, said.selected, plausible), np.ones(len(said), bool)
        for values in plausible.values():
            safe &= values.any(1)
        for each in required:
            safe &= worlds.can(each.assumed, each.theory) & ~worlds.can(each.fails, each.theory)
        return safe

    def borderline(
        self, required: Sequence[Requirement], said: Predictions, book: Rulebook
    ) -> Bools:
        """Where a probability is within rounding of its floor. The arguments are `safe`'s."""
        near = np.zeros(len(said), bool)
        for factor in used(required, book):
            floors = np.array([floor.probability for floor in self.floors[factor.members[0]]])
            close = np.isclose(_chances(factor, said, book), floors, rtol=1e-3, atol=1e-6)
            near |= close[:, floors > 0].any(1)
        return near

    def risk(self, factors: int) -> float:
        """The sum of the levels of so many factors."""
        return float(min(Fraction(str(self.level)) * factors, Fraction(1)))

    def always_plausible(self) -> list[str]:
        """The values that had too few rows, in words."""
        return [
            " & ".join(floor.value[-1:]) or f"!{first}"
            for first, floors in self.floors.items()
            for floor in floors
            if not _rank(self.level, floor.rows)
        ]

    def dumps(self) -> str:
        """The text of calibration.json."""
        floors = {name: [each._asdict() for each in self.floors[name]] for name in self.floors}
        records = {"seen": self.seen.to_json(), "numbered": self.numbered.to_json()}
        whole = {"format": FORMAT, "version": VERSION, **vars(self), "floors": floors, **records}
        return json.dumps(whole, indent=2, ensure_ascii=False) + "\n"

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> Self:
        """Read the parsed content of calibration.json."""
        floors = {
            name: tuple(
                Floor(tuple(each["value"]), int(each["rows"]), float(each["probability"]))
                for each in listed
            )
            for name, listed in stored["floors"].items()
        }
        counts = int(stored["rows"]), int(stored["incomplete"])
        if stored["version"] == 1:
            numbered = Seen(np.unique(unpacked(stored["numbered"])))
        else:
            numbered = Seen.from_json(stored["numbered"])
        records = Seen.from_json(stored["seen"]), numbered
        return cls(
            require_chance("level", stored["level"]), stored["state"], floors, *counts, *records
        )

    def suits(self, rulebook: Rulebook) -> bool:
        """Whether it has a floor for each value of each factor."""
        return {
            name: tuple(frozenset(floor.value) for floor in floors if 0 <= floor.probability <= 1)
            for name, floors in self.floors.items()
        } == {each.members[0]: each.values for each in factors_of(rulebook.concepts, rulebook)}


def used(required: Sequence[Requirement], rulebook: Rulebook) -> list[Factor]:
    """The factors whose levels add up."""
    return factors_of((factor.members[0] for each in required for factor in each.factors), rulebook)


def _numbered_digests(rows: Labelled) -> Digests:
    """They tell the rows of one file apart, also where inputs repeat."""
    digests = digests_of(rows)
    return np.empty(0, np.uint64) if digests is None else digests ^ np.asarray(rows.rows, np.uint64)


def _rank(level: float, rows: int) -> int:
    return int(Fraction(str(level)) * (rows + 1))


def _floor(value: Sequence[str], chances: NDArray[np.float64], level: float) -> Floor:
    rank = _rank(level, len(chances))
    return Floor(tuple(value), len(chances), float(np.sort(chances)[rank - 1]) if rank else 0.0)


def _chances(factor: Factor, said: Predictions, rulebook: Rulebook) -> NDArray[np.float64]:
    """`[rows, values]`. Any fixed function of the input would keep the guarantee."""
    assert said.concept_probabilities is not None
    columns = [rulebook.position[name] for name in factor.members]
    chances = said.concept_probabilities[:, columns].astype(np.float64)
    group = rulebook.group_of.get(factor.members[0])
    if group and group.kind == "ordered":  # from reaching a threshold to stopping at it
        chances[:, : len(group.concepts) - 1] -= chances[:, 1 : len(group.concepts)].copy()
    chances = np.column_stack([chances, 1 - chances.sum(1)])
    last = [np.flatnonzero(row)[-1] if row.any() else -1 for row in truth_table(factor)]
    return chances[:, last].clip(0, 1)
