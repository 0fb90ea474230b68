"""A local search for an input on which the trees select given rules.

It proves nothing, and what it finds is replayed. Most questions that have a witness have many, and
changing one group at a time finds one long before a solver would.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from cmr_verify.deadline import Deadline
from cmr_verify.logic.formula import Formula, conjunction
from cmr_verify.logic.selecting import packed, unpacked
from cmr_verify.logic.tables import Inputs
from cmr_verify.rulebook.model import Decision, Rulebook
from cmr_verify.rulebook.numbers import missing_name
from cmr_verify.trees.contests import Contests
from cmr_verify.trees.ensemble import Ensemble, Floats, Mask
from cmr_verify.trees.regions import factors_of, values_of

_MOST_STEPS = 25
_MOST_MOVES = 600  # That are scored in one step.
_SHAKES = 12
# A wide loss rewards a gap between two inputs' scores. A narrow one then moves it onto the border.
_WIDTHS = (1.0, 0.01)


class Dial(NamedTuple):
    """A free concept or a group of one input, as columns of a point, and each way to set them."""

    columns: list[int]
    settings: Mask  # [ways, columns]
    is_plain: Mask  # [ways]: neither a blank nor a category that the model does not know.


def dials(rulebook: Rulebook, renamed: Mapping[str, str]) -> list[Dial]:
    """Those of the first input, and those in which a second input, with these copies, differs."""
    copies = set(renamed.values())
    found = []
    for factor in factors_of((c for c in rulebook.concepts if c not in copies), rulebook):
        settings = values_of(factor)
        blank = np.array([name.endswith(missing_name("")) for name in factor.members])
        is_plain = np.asarray(~settings[:, blank].any(1))
        if factor.members[0] in rulebook.group_of and factor.kind != "ordered":
            is_plain &= settings.any(1)
        first = [rulebook.position[name] for name in factor.members]
        second = [rulebook.position[renamed.get(name, name)] for name in factor.members]
        found.append(Dial(first, settings, is_plain))
        if second != first:
            found.append(Dial(second, settings, is_plain))
    return found


class Search:
    """Looks for an input that meets the goals with the selections and tasks of a `wanted` one."""

    def __init__(
        self,
        rulebook: Rulebook,
        ensemble: Ensemble,
        contests: Contests,
        dials: Sequence[Dial],
        goals: Sequence[Formula],
        wanted: Decision,
    ) -> None:
        self._rulebook, self._ensemble, self._contests = rulebook, ensemble, contests
        self._dials, self._goal, self._wanted = dials, conjunction(goals), wanted
        self._units = rulebook.units_of(wanted.selected.keys())
        self._start = np.array([name in wanted.concepts for name in rulebook.concepts], np.bool_)
        self._spread = float(ensemble.sizes.max()) / 16 or 1.0
        self._random = np.random.default_rng(0)

    def attempt(self, deadline: Deadline) -> Mask | None:
        """From a new random start: a point at which the wanted rules win whatever the rounding."""
        point = self._start
        for _ in range(_SHAKES):
            point = self._shaken(point)
        self._start = point
        for width in _WIDTHS:
            lowest = np.inf
            for _ in range(_MOST_STEPS):
                deadline.check()
                points = self._neighbours(point)
                if not len(points):
                    return None
                shortfalls = self._shortfalls(points)
                losses = np.logaddexp(0, shortfalls / (width * self._spread)).sum(1)
                if (wins := (shortfalls < 0).all(1)).any():
                    found: Mask = points[wins][losses[wins].argmin()]
                    return found
                if losses.min() >= lowest:
                    break
                point, lowest = points[losses.argmin()], losses.min()
        return None

    def plainest(self, point: Mask, deadline: Deadline) -> Mask:
        """The point with blanks filled in, as far as the wanted rules still win."""
        for dial in self._dials:
            if deadline.passed:
                break
            if not (dial.settings[dial.is_plain] == point[dial.columns]).all(1).any():
                points = self._turned(point, dial)[dial.is_plain]
                points = points[self._fit(points)]
                points = points[(self._shortfalls(points) < 0).all(1)]
                point = points[len(points) // 2] if len(points) else point
        return point

    def _turned(self, point: Mask, dial: Dial) -> Mask:
        points = np.tile(point, (len(dial.settings), 1))
        points[:, dial.columns] = dial.settings
        return points

    def _neighbours(self, point: Mask) -> Mask:
        """Fit points that differ in one dial. A dial with very many settings gives a sample."""
        most = max(2 * _MOST_MOVES // len(self._dials), 8)
        blocks = []
        for dial in self._dials:
            sample = self._random.permutation(len(dial.settings))[:most]
            blocks.append(self._turned(point, dial._replace(settings=dial.settings[sample])))
        points = np.concatenate(blocks)
        points = points[self._fit(points)]
        return points[self._random.permutation(len(points))[:_MOST_MOVES]]

    def _shaken(self, point: Mask) -> Mask:
        """A fit point with some dials set at random, or else the same."""
        points = np.tile(point, (64, 1))
        shares = np.linspace(1, 0.05, len(points))
        for dial in self._dials:
            rows = np.flatnonzero(self._random.random(len(points)) < shares)
            picks = self._random.integers(len(dial.settings), size=len(rows))
            points[np.ix_(rows, np.array(dial.columns))] = dial.settings[picks]
        points = points[self._fit(points)]
        return points[0] if len(points) else point

    def _inputs(self, points: Mask) -> Inputs:
        tables = dict(zip(self._rulebook.concepts, map(packed, points.T), strict=True))
        inputs = Inputs(self._rulebook, tables, len(points))
        return inputs.deciding({y: inputs.ones if v else 0 for y, v in self._wanted.tasks.items()})

    def _chosen(self, ones: int) -> Callable[[Formula], int]:
        return lambda part: ones if self._wanted.selected[part.label[0]] == part.label[1] else 0

    def _fit(self, points: Mask) -> Mask:
        """Which points are valid, allow the wanted decision, and meet the goals with it."""
        inputs, wanted = self._inputs(points), self._wanted
        fit = inputs.valid() & inputs.evaluate(self._goal, self._chosen(inputs.ones))
        for unit in self._units:
            where = inputs.allowed(unit)
            picks = [(task.name, wanted.selected[task.name]) for task in unit]
            if contenders := [pick for pick in picks if pick in where]:
                fit &= where[contenders[0]]
            else:  # A class set abstains.
                for table in where.values():
                    fit &= ~table
            for task, (_, rule_id) in zip(unit, picks, strict=True):
                fires = inputs.fires(task.rule_by_id[rule_id])
                fit &= fires if wanted.tasks[task.name] else ~fires
        return unpacked(fit, len(points))

    def _shortfalls(self, points: Mask) -> Floats:
        """[points, units]: how far the best rival may be ahead of the wanted rule."""
        inputs, contests, errors = self._inputs(points), self._contests, self._ensemble.errors
        shortfalls = np.full((len(points), len(self._units)), -np.inf)
        known: dict[tuple[str, ...], NDArray[np.floating]] = {}
        for place, unit in enumerate(self._units):
            where = inputs.allowed(unit)
            columns = {(t.name, r.id): contests.column(t.name, r) for t in unit for r in t.rules}
            own = next(
                (columns[key] for key in self._wanted.selected.items() if key in where), None
            )
            rivals = [key for key, table in where.items() if table and columns[key] != own]
            if own is None or not rivals:
                continue
            names = contests.inputs(unit[0].name)
            if names not in known:
                fed = points[:, [self._rulebook.position[name] for name in names]]
                known[names] = self._ensemble.scores(fed, np.float64)
            scores = known[names]
            for key in rivals:
                lead = scores[:, columns[key]] + errors[columns[key]] - scores[:, own] + errors[own]
                lead[~unpacked(where[key], len(points))] = -np.inf
                shortfalls[:, place] = np.maximum(shortfalls[:, place], lead)
        return shortfalls
