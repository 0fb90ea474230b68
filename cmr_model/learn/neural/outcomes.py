"""Which values the concept decoder may give, in terms of bounds on the logits.

A *part* is a group, or a concept in none. The decoder gives each part its outcome of the highest
score, so an outcome is impossible where another's score is higher throughout.
"""

from functools import cached_property
from typing import Any

import torch
from torch import Tensor

from cmr_model.bounds.layers import error
from cmr_model.bounds.propagation import Bounds
from cmr_model.learn.neural.concepts import ConceptDecoder


class Outcomes:
    """The outcomes of all parts in one list: a mask `[rows, outcomes]` says which are possible."""

    def __init__(self, decoder: ConceptDecoder) -> None:
        free, groups = decoder.free, list[Any](decoder.groups)
        either = torch.tensor([[0.0], [1.0]], device=free.device)
        self.parts: list[tuple[Tensor, Tensor]] = [  # the columns, and a row for each outcome
            *((column, either) for column in free.nonzero()),
            *((group.columns, group.table) for group in groups),
        ]
        self.sizes = [len(table) for _, table in self.parts]
        self.part = torch.repeat_interleave(torch.tensor(self.sizes, device=free.device))
        self.table = either.new_zeros(len(self.part), len(free))  # the concepts that are true
        self.columns = torch.zeros_like(self.table)  # those of its part
        for rows, owned, (columns, table) in zip(
            self.table.split(self.sizes), self.columns.split(self.sizes), self.parts, strict=True
        ):
            rows[:, columns], owned[:, columns] = table, 1.0
        self.shift: Tensor = getattr(decoder, "shift", self.table.new_zeros(len(free)))

    def agreeing(self, labels: Tensor) -> Tensor:
        """The outcomes that agree with concept values, of which NaN agrees with any."""
        true, false = (labels == 1).float(), (labels == 0).float()
        return false @ self.table.T + true @ (self.columns - self.table).T == 0

    def counts(self, mask: Tensor) -> Tensor:
        """`[rows, parts]`: how many outcomes are left."""
        zeros = torch.zeros(len(mask), len(self.parts), dtype=torch.long, device=mask.device)
        return zeros.index_add(1, self.part, mask.long())

    def rivals(self, leaders: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The row and the number of each outcome whose part has another as its only leader.

        Then the weights on the logits that give the leader's lead over it.
        """
        led = self.counts(leaders)[:, self.part] == 1
        rows, outcomes = (led & ~leaders).nonzero().T
        leading = (leaders.float() @ self.table)[rows] * self.columns[outcomes]
        return rows, outcomes, leading - self.table[outcomes]

    def needed(self, bounds: Bounds, weights: Tensor, rows: Tensor, outcomes: Tensor) -> Tensor:
        """What such a weighted sum must exceed for the decoder, in float32, to see a lead."""
        shift, rival = self.shift.double(), self.table[outcomes].double()
        summed = (2 * rival + weights) * (bounds.logits.size[rows] + shift.abs())
        largest = max(len(columns) for columns, _ in self.parts)
        return weights @ shift + error(largest + 2, summed.sum(1))

    def logits(self, scores: Tensor) -> Tensor:
        """Logits under which each part's outcomes differ as these scores do."""
        return scores @ self._inverse

    @cached_property
    def _inverse(self) -> Tensor:
        inverse = torch.zeros_like(self.table)
        for rows, (columns, table) in zip(inverse.split(self.sizes), self.parts, strict=True):
            if len(table) == len(columns):
                rows[:, columns] = table.inverse().T
            else:  # The first outcome makes nothing true, so its score is the others' zero.
                rest = table[1:].inverse().T
                rows[:, columns] = torch.cat([-rest.sum(0, keepdim=True), rest])
        return inverse
