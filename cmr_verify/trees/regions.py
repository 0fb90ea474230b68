"""Arguments that look at one tree at a time.

A region is a set of inputs that gives each free concept and each group some of its values. It is a
tuple with an integer for each of those factors, which has a bit for each value.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping
from collections.abc import Set as AbstractSet
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from cmr_verify.deadline import Deadline
from cmr_verify.logic.factors import Factor, factor_of
from cmr_verify.logic.tables import pack
from cmr_verify.rulebook.model import Rulebook
from cmr_verify.trees.ensemble import LEAF, Ensemble, Mask

Region = tuple[int, ...]


class Trend(NamedTuple):
    """For each score, whether a change of the input can raise or lower any tree's part of it."""

    rises: Mask
    falls: Mask


def factors_of(concepts: Iterable[str], rulebook: Rulebook) -> list[Factor]:
    """The free concepts among these, and the groups of the others, each once."""
    found, seen = [], set()
    for concept in concepts:
        if concept not in seen:
            found.append(factor_of(concept, rulebook))
            seen.update(found[-1].members)
    return found


class Regions:
    """The valid inputs of an ensemble, and the leaves that parts of them reach."""

    def __init__(self, ensemble: Ensemble, rulebook: Rulebook) -> None:
        self.ensemble = ensemble
        read = set(ensemble.inputs)
        self._factors = [each.within(read) for each in factors_of(ensemble.inputs, rulebook)]
        self._place = {name: at for at, each in enumerate(self._factors) for name in each.members}
        self._true_at = {
            name: pack(name in value for value in self._factors[at].values)
            for name, at in self._place.items()
        }
        self._splits = []  # For each test, its factor, and the values for which it says yes.
        for test in ensemble.tests:
            names, values = [ensemble.inputs[i] for i in test], 0
            for name in names:
                values |= self._true_at[name]
            self._splits.append((self._place[names[0]], values))
        self._nodes = np.stack([ensemble.test, ensemble.no, ensemble.yes], 1).tolist()
        self._roots = ensemble.tree_starts[:-1].tolist()
        self._everything = tuple((1 << len(each.values)) - 1 for each in self._factors)

    def where(self, facts: Mapping[str, bool]) -> Region:
        """The inputs in which these concepts, all of which the trees read, have these values."""
        region = list(self._everything)
        for name, value in facts.items():
            region[self._place[name]] &= self._true_at[name] if value else ~self._true_at[name]
        return tuple(region)

    def reached(self, region: Region, deadline: Deadline) -> NDArray[np.bool_]:
        """[nodes]: the leaves at which inputs of a region end."""
        reached = np.zeros(len(self._nodes), np.bool_)
        for root in self._roots:
            deadline.check()
            reached[[leaf for leaf, _ in self._leaves(root, region)]] = True
        return reached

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
        values = self._factors[at].values
        bits = [pack(name in value for name in self._factors[at].members) for value in values]
        fixed = pack(name not in varying for name in self._factors[at].members)
        targets = [
            pack(not (old ^ new) & fixed and not (only_up and old & ~new) for new in bits)
            for old in bits
        ]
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
