"""Arguments that look at one tree at a time.

A region is a set of inputs that gives each free concept and each group some of its values. It is a
tuple with an integer for each of those factors, which has a bit for each value.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from collections.abc import Set as AbstractSet
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from cmr_verify.deadline import Deadline
from cmr_verify.logic.selecting import packed
from cmr_verify.rulebook.model import Group, Rulebook
from cmr_verify.trees.ensemble import LEAF, Ensemble, Mask

Region = tuple[int, ...]


class Trend(NamedTuple):
    """For each score, whether a change of the input can raise or lower any tree's part of it."""

    rises: Mask
    falls: Mask


def factors_of(concepts: Iterable[str], rulebook: Rulebook) -> list[Group]:
    """The groups of these concepts, each once. A free concept is a group by itself."""
    found, seen = [], set[str]()
    for concept in concepts:
        if concept not in seen:
            found.append(
                rulebook.group_of.get(concept) or Group(concept, "at_most_one", (concept,))
            )
            seen.update(found[-1].members)
    return found


def values_of(factor: Group) -> Mask:
    """[values, members]: each way to set a factor. A forest may give one thousands of cuts."""
    members, cuts = len(factor.members), len(factor.concepts)
    values = np.eye(members + (factor.kind != "exactly_one"), members, dtype=np.bool_)
    if factor.kind == "ordered":
        values[:cuts, :cuts] = np.tri(cuts, dtype=np.bool_)
    return values


class Regions:
    """The valid inputs of an ensemble, and the leaves that parts of them reach."""

    def __init__(self, ensemble: Ensemble, rulebook: Rulebook) -> None:
        self.ensemble = ensemble
        self._factors = factors_of(ensemble.inputs, rulebook)
        self._place = {name: at for at, each in enumerate(self._factors) for name in each.members}
        self._true_at: dict[str, int] = {}  # For each concept, the values in which it is true.
        everything = []
        for factor in self._factors:
            table = values_of(factor)
            self._true_at.update(zip(factor.members, map(packed, table.T), strict=True))
            everything.append((1 << len(table)) - 1)
        self._everything = tuple(everything)
        self._splits = []  # For each test, its factor, and the values for which it says yes.
        for test in ensemble.tests:
            names, values = [ensemble.inputs[i] for i in test], 0
            for name in names:
                values |= self._true_at[name]
            self._splits.append((self._place[names[0]], values))
        self._nodes = np.stack([ensemble.test, ensemble.no, ensemble.yes], 1).tolist()
        self._roots = ensemble.tree_starts[:-1].tolist()
        self._read: dict[int, set[str]] = {}

    def where(self, facts: Mapping[str, bool]) -> Region:
        """The inputs in which these concepts have these values.

        A concept that no tree reads narrows its group too, as a policy's own threshold does.
        """
        region = list(self._everything)
        for name in facts.keys() & self._place.keys():
            true_at = self._true_at[name]
            region[self._place[name]] &= true_at if facts[name] else ~true_at
        return tuple(region)

    def reached(self, region: Region, deadline: Deadline) -> NDArray[np.bool_]:
        """[nodes]: the leaves at which inputs of a region end."""
        reached = np.zeros(len(self._nodes), np.bool_)
        for root in self._roots:
            deadline.check()
            reached[[leaf for leaf, _ in self._leaves(root, region)]] = True
        return reached

    def read_by(self, column: int) -> set[str]:
        """The concepts of each factor that some tree tests which adds to this score."""
        if column not in self._read:
            ensemble = self.ensemble
            adds = np.logical_or.reduceat(ensemble.node_values(column) != 0, self._roots)
            tests = np.unique(ensemble.test[adds.repeat(np.diff(ensemble.tree_starts))]).tolist()
            places = {self._splits[test][0] for test in tests if test != LEAF}
            self._read[column] = {name for at in places for name in self._factors[at].members}
        return self._read[column]

    def trend(self, varying: AbstractSet[str], only_up: bool, deadline: Deadline) -> Trend:
        """What happens when some concepts change: in any way, or only from false to true."""
        ensemble = self.ensemble
        touched = {self._place[name] for name in varying if name in self._place}
        moves = {at: self._moves(at, varying, only_up) for at in touched}
        asks = np.array([*(at in touched for at, _ in self._splits), False])[ensemble.test]
        rises, falls = np.zeros((2, len(ensemble.outputs) + 1), np.bool_)
        for tree in np.flatnonzero(np.logical_or.reduceat(asks, self._roots)):
            root, first = self._roots[tree], ensemble.tree_outputs[tree]
            outputs = slice(first, first + ensemble.width)
            for leaf, region in self._leaves(root, self._everything):
                if rises[outputs].all() and falls[outputs].all():
                    break
                deadline.check()
                moved = tuple(
                    moves[at](own) if at in moves else own for at, own in enumerate(region)
                )
                after = ensemble.values[[other for other, _ in self._leaves(root, moved)]]
                rises[outputs] |= (after > ensemble.values[leaf]).any(0)
                falls[outputs] |= (after < ensemble.values[leaf]).any(0)
        return Trend(rises, falls)

    def _moves(self, at: int, varying: AbstractSet[str], only_up: bool) -> Callable[[int], int]:
        """From some values of a factor to all that they can become, themselves included."""
        members, table = self._factors[at].members, values_of(self._factors[at])
        fixed = [row.tobytes() for row in table[:, [name not in varying for name in members]]]
        alike: dict[bytes, int] = defaultdict(int)
        for place, key in enumerate(fixed):
            alike[key] |= 1 << place
        targets = [alike[key] for key in fixed]
        for place, row in enumerate(table if only_up else ()):
            if row.any():  # While its last true member stays true, so do the others.
                targets[place] &= self._true_at[members[np.flatnonzero(row)[-1]]]
        known: dict[int, int] = {}

        def moved(own: int) -> int:
            if own not in known:
                known[own] = 0
                for place, target in enumerate(targets):
                    if own >> place & 1:
                        known[own] |= target
            return known[own]

        return moved

    def _leaves(self, root: int, region: Region) -> Iterator[tuple[int, Region]]:
        """Each leaf that inputs of the region reach, with the part of the region that does."""
        waiting = [(root, region)]
        while waiting:
            node, region = waiting.pop()
            test, no, yes = self._nodes[node]
            if test == LEAF:
                yield node, region
                continue
            at, values = self._splits[test]
            for child, kept in ((no, region[at] & ~values), (yes, region[at] & values)):
                if kept:
                    waiting.append((child, (*region[:at], kept, *region[at + 1 :])))
