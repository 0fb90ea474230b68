"""Whether a claim holds of every decision that some possible concept values allow."""

import math
from collections.abc import Iterator, Sequence
from functools import cache
from itertools import compress, product
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from cmr_model.core.arrays import Bools
from cmr_model.learn.neural.cmr import CMR
from cmr_model.learn.neural.outcomes import Outcomes
from cmr_verify import Rulebook, UnknownError
from cmr_verify.toolkit import Claim, Claims, Requirement

MOST_TRIED = 1024  # combinations of outcomes, on each of which the real selector is run
Picks = tuple[int, ...]  # an outcome of each of some parts


class Made(NamedTuple):
    """A decision: each task's value, and the id of the rule that it selects."""

    tasks: tuple[bool, ...]
    rules: tuple[int, ...]


class Judge:
    """For one model as it is now. `timeout` is for each question to the solver."""

    def __init__(
        self, model: CMR, rulebook: Rulebook, required: Sequence[Requirement], timeout: float | None
    ) -> None:
        self.model = model
        self.outcomes = outcomes = Outcomes(model.concepts)
        self.exact = model.selector.from_embedding is None
        self.part: list[int] = outcomes.part.tolist()
        self.roles = model.roles()
        values = [
            dict(compress(zip(model.vocabulary.concepts, map(bool, true), strict=True), own))
            for true, own in zip(outcomes.table.tolist(), outcomes.columns.tolist(), strict=True)
        ]
        self.claims = Claims(rulebook, required, values, timeout)
        self._made: dict[Picks, Made] = {}
        self._may_be, self._holds = cache(self.claims.may_be), cache(self._holds_within)

    def holds(self, claim: Claim, possible: Bools) -> bool:
        """Whether the claim is proved for all the `possible` outcomes."""
        return claim.whole and self._holds(claim, possible.tobytes())

    def combinations(self, possible: Bools, most: int = MOST_TRIED) -> list[Picks] | None:
        """Every way to give each part a possible outcome, unless there are too many."""
        options: list[list[int]] = [[] for _ in self.outcomes.parts]
        for outcome in np.flatnonzero(possible).tolist():
            options[self.part[outcome]].append(outcome)
        return list(product(*options)) if math.prod(map(len, options)) <= most else None

    def decide(self, picks: list[Picks], embedding: Tensor | None = None) -> list[Made]:
        """What the model does with each of these perceptions, given a row's embedding."""
        made = self._made if self.exact else {}
        if new := [each for each in picks if each not in made]:
            concepts = self.outcomes.table[torch.tensor(new)].sum(1)
            beside = None if self.exact or embedding is None else embedding.expand(len(new), -1)
            made.update(zip(new, self.decisions(concepts, beside), strict=True))
        return [made[each] for each in picks]

    def decisions(self, concepts: Tensor, embedding: Tensor | None) -> list[Made]:
        """The step from hard concepts to decisions, as `CMR.observe` takes it."""
        logits = self.model.selector.decide(concepts, embedding)
        chosen = self.model.slots.select(concepts, self.model.fires(concepts, self.roles), logits)
        return self.read(chosen.slots, chosen.tasks)

    def read(self, slots: Tensor, tasks: Tensor) -> list[Made]:
        rules = self.model.slots.ids.gather(1, slots.T).T.tolist()
        return [Made(tuple(t), tuple(r)) for t, r in zip(tasks.tolist(), rules, strict=True)]

    def failures(self, claim: Claim, possible: Bools) -> Iterator[Picks]:
        """Each way for a free selector to fail, by the outcomes of the parts that can matter."""
        return self.claims.failures(claim, possible)

    def can_fail(self, claim: Claim, made: Made) -> bool:
        """Whether a decision breaks the claim under some values of the missing labels."""
        return self._may_be(claim, False, *made)

    def fails(self, claim: Claim, made: Made) -> bool:
        """Whether a decision breaks the claim whatever the missing labels are."""
        return not self._may_be(claim, True, *made)

    def _holds_within(self, claim: Claim, key: bytes) -> bool:
        possible = np.frombuffer(key, np.bool_)
        if self.exact and (picks := self.combinations(possible)):
            return not any(self.can_fail(claim, made) for made in self.decide(picks))
        try:
            return next(self.failures(claim, possible), None) is None
        except UnknownError:
            return False
