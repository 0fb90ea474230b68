"""Beam search for the conjunction whose rows gain most, net of a price for each literal.

A literal is a column of `[concepts, not concepts]`. Each row has a gain, above or below 0, so what
every refinement of a few conjunctions would gain is one matrix product.
"""

from typing import NamedTuple

import numpy as np

from cmr_model.core.arrays import Bools, Floats, Indices
from cmr_model.learn.search.rows import thinned

Conjunction = tuple[int, ...]

_SHORT = 4  # literals, beyond which each has a surcharge
_CALL = 250_000  # the work of a step beside its product, in cells of the matrix


class Beam(NamedTuple):
    """How thorough a beam search is."""

    width: int = 6  # conjunctions that are refined at each step
    rows: int = 700  # of each sign, that a step looks at
    precision: type[np.floating] = np.float32  # of the sums over rows
    longest: int = 24  # literals
    varied: bool = True  # whether to favour cheap refinements, and keep one of those that tie


def satisfying(concepts: Bools, conjunction: Conjunction) -> Bools:
    """`[N]`: where the `conjunction` is true of `[N, C]` `concepts`."""
    inside, width = np.ones(len(concepts), bool), concepts.shape[1]
    for literal in conjunction:
        inside &= concepts[:, literal % width] == (literal < width)
    return inside


class Conjunctions:
    """A search among the conjunctions of some concepts.

    `work` counts the cells that it has read. Unlike a clock, that is the same on every machine.

    Args:
        concepts: `[N, C]` rows.
        random: Draws the rows that a step looks at.
        surcharge: The price of each literal after the fourth, on top of its own.
        beam: How thorough the search is.
    """

    def __init__(
        self,
        concepts: Bools,
        random: np.random.Generator,
        surcharge: float = 0,
        beam: Beam | None = None,
    ) -> None:
        self.concepts = np.ascontiguousarray(concepts)
        self.literals = np.ascontiguousarray(np.concatenate([concepts.T, ~concepts.T]))
        self.random, self.surcharge, self.beam = random, surcharge, beam or Beam()
        self.work = 0

    def extra(self, length: int) -> float:
        """What a conjunction pays for its `length`, beside its literals' prices."""
        return self.surcharge * max(length - _SHORT, 0)

    def best(self, gains: Floats, prices: Floats) -> tuple[Conjunction, float]:
        """A good conjunction and its net gain, for `[N]` `gains` and `[2C]` `prices`."""
        signed = np.stack([np.maximum(gains, 0), np.maximum(-gains, 0)])
        found, net = self.beam_search(signed, prices)
        if not signed.any(1).all() or not len(prices):  # Nothing is left to trade.
            return found, net
        return self.refined(found, gains, prices)

    def beam_search(
        self, signed: Floats, prices: Floats, strictness: float = 1
    ) -> tuple[Conjunction, float]:
        """The best conjunction that adding one literal at a time finds, and its net gain.

        Args:
            signed: `[2, N]`, what each row wins and what it loses if the conjunction is true of it.
            prices: `[2C]`, of each literal. One that may not be used costs infinity.
            strictness: The factor by which losses count in the net gain.
        """
        gains = signed[0] - strictness * signed[1]
        wins, losses = signed.sum(1).tolist()
        best: Conjunction = ()
        best_net = wins - strictness * losses
        if not wins or not losses or not len(prices):
            return best, best_net
        rows = np.flatnonzero(signed.any(0))
        luck = self.random.random(len(gains), np.float32)
        beam: list[Conjunction] = [()]
        inside = np.ones((1, len(rows)), bool)
        paid: Floats = np.zeros(1, np.float32)
        for length in range(1, self.beam.longest + 1):
            weights = np.stack([thinned(side[rows], self.beam.rows, luck[rows]) for side in signed])
            seen = np.flatnonzero(weights.any(0))
            parts = weights.take(seen, 1)[:, None] * inside.take(seen, 1)
            sums = self._sums(parts.reshape(2 * len(beam), -1), rows[seen])
            won, lost = sums.reshape(2, len(beam), -1)
            cost = paid[:, None] + prices + self.extra(length)
            net = won - strictness * lost - cost
            parent, literal = divmod(int(net.argmax()), len(prices))
            if net[parent, literal] > best_net:
                found = (*beam[parent], literal)
                exact = float(gains @ self.literals[list(found)].all(0) - cost[parent, literal])
                if exact > best_net:
                    best, best_net = found, exact
            # The way to a pure rule leads through impure ones, so the beam ranks by information.
            narrows = lost < 0.999 * parts[1].sum(1, keepdims=True)
            hopeful = np.flatnonzero(narrows & (lost > 1e-4) & (won - cost > max(best_net, 0)))
            won, lost, cost = won.take(hopeful), lost.take(hopeful), cost.take(hopeful)
            information = np.log(won / (won + lost) * (1 + losses / wins))
            children: dict[Conjunction, tuple[int, int]] = {}
            for at in self._ranked(won, lost, cost, information):
                parent, literal = divmod(int(hopeful[at]), len(prices))
                if len(children) < self.beam.width:
                    children[tuple(sorted((*beam[parent], literal)))] = parent, literal
            if not children:
                break
            beam, (parents, added) = list(children), np.array(list(children.values())).T
            inside = inside[parents] & self.literals[added].take(rows, 1)
            paid = paid[parents] + prices[added]
            kept = np.flatnonzero(inside.any(0))
            rows, inside = rows[kept], inside.take(kept, 1)
        return best, best_net

    def refined(
        self, conjunction: Conjunction, gains: Floats, prices: Floats
    ) -> tuple[Conjunction, float]:
        """Add, drop or swap a literal of the `conjunction` for as long as that raises its net gain.

        `gains`, `prices` and the result are as in `best`.
        """
        literals, matters = list(conjunction), gains != 0
        last: tuple[Conjunction, float] = (), -np.inf
        while True:
            failed = ~self.literals[literals]
            failures = failed.sum(0, dtype=np.uint8)
            rows = np.flatnonzero((failures <= 1) & matters)
            # Row j of `kept` is the conjunction without its literal j, and the last is all of it.
            kept = np.vstack([failed.take(rows, 1), np.zeros(len(rows), bool)])
            parts = (kept | (failures[rows] == 0)) * gains[rows]
            paid = prices[literals].sum() - np.append(prices[literals], 0)
            net = np.column_stack([parts.sum(1), self._sums(parts, rows) - prices]) - paid[:, None]
            net[:-1, 0] -= self.extra(len(literals) - 1)
            net[:-1, 1:] -= self.extra(len(literals))
            net[-1, 0] -= self.extra(len(literals))
            net[-1, 1:] -= self.extra(len(literals) + 1)
            dropped, added = divmod(int(net.argmax()), net.shape[1])
            if net[-1, 0] <= last[1]:  # Only rounding made the last step look good.
                return last
            last = tuple(sorted(literals)), float(net[-1, 0])
            if net[dropped, added] <= last[1] + 1e-3:
                return last
            literals[dropped : dropped + 1] = [added - 1] if added else []

    def _ranked(self, won: Floats, lost: Floats, cost: Floats, information: Floats) -> list[int]:
        """The positions of the most promising refinements, the best first."""
        if not self.beam.varied:
            return list(np.argsort(-won * information, stable=True)[: 4 * self.beam.width])
        first: dict[tuple[float, float], int] = {}
        for at in np.argsort((cost - won) * information)[: 5 * self.beam.width].tolist():
            first.setdefault((won[at], lost[at]), at)
        return list(first.values())

    def _sums(self, parts: Floats, rows: Indices) -> Floats:
        """`[B, 2C]`: the sum of each of `[B, rows]` over the rows where each literal is true."""
        self.work += _CALL + len(rows) * self.concepts.shape[1] + 20 * len(self.concepts)
        sums = np.zeros((len(parts), self.concepts.shape[1]), self.beam.precision)
        for at in range(0, len(rows), 512):  # In blocks that stay in the processor's cache.
            block = self.concepts.take(rows[at : at + 512], 0).view(np.uint8).astype(sums.dtype)
            sums += parts[:, at : at + 512] @ block
        return np.concatenate([sums, parts.sum(1, keepdims=True) - sums], 1)
