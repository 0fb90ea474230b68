"""Whether a claim holds of every decision that some possible concept values lead to."""

import math
from collections.abc import Iterator
from functools import cache
from itertools import compress, product
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from cmr_model.learn.neural.outcomes import Outcomes
from cmr_model.robustness.claims import Claim, settled
from cmr_verify import Formula, UnknownError
from cmr_verify.toolkit import (
    FALSE,
    TRUE,
    Deadline,
    Decision,
    Perception,
    Scope,
    conjunction,
    literal,
    make_engine,
)

if TYPE_CHECKING:
    from cmr_model.learn.neural.cmr import CMR

MOST_TRIED = 1024  # combinations of outcomes, on each of which the real selector is run
Mask = NDArray[np.bool_]
Picks = tuple[int, ...]  # an outcome of each of some parts


class Made(NamedTuple):
    """A decision: each task's value, and the id of the rule that it selects."""

    tasks: tuple[bool, ...]
    rules: tuple[int, ...]


class Judge:
    """For one model as it is now. `timeout` is for each question to the solver."""

    def __init__(self, model: "CMR", perception: Perception, timeout: float | None) -> None:
        self.model, self.timeout = model, timeout
        self.outcomes = outcomes = Outcomes(model.concepts)
        self.exact = model.selector.from_embedding is None
        self.part: list[int] = outcomes.part.tolist()
        self.roles = model.roles()
        self._rulebook = perception.rulebook
        self._engine = make_engine("sat", self._rulebook)
        self._made: dict[Picks, Made] = {}
        self._values = [
            dict(compress(zip(model.vocabulary.concepts, map(bool, true), strict=True), own))
            for true, own in zip(outcomes.table.tolist(), outcomes.columns.tolist(), strict=True)
        ]
        self._is = [conjunction(literal(*each) for each in v.items()) for v in self._values]
        self.can_fail, self.fails = cache(self._can_fail), cache(self._fails)
        self._holds, self._left = cache(self._holds_within), cache(self._left_of)

    def holds(self, claim: Claim, possible: Mask) -> bool:
        """Whether that is proved."""
        return claim.whole and self._holds(claim, possible.tobytes())

    def combinations(self, possible: Mask, most: int = MOST_TRIED) -> list[Picks] | None:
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

    def failures(self, claim: Claim, possible: Mask) -> Iterator[Picks]:
        """Each way for a free selector to fail, by the outcomes of the parts that can matter."""
        matter = Scope([claim.formula], self._rulebook).concepts
        goals = [claim.given, ~claim.formula, *(~self._is[at] for at in np.flatnonzero(~possible))]
        outcomes = [at for at, values in enumerate(self._values) if not matter.isdisjoint(values)]
        # So that a model gives a value to each concept of those parts.
        goals += [self._is[at] | ~self._is[at] for at in outcomes]
        while found := self._model(goals):
            picks = tuple(
                at
                for at in outcomes
                if all((name in found.concepts) == v for name, v in self._values[at].items())
            )
            yield picks
            goals.append(~conjunction(self._is[at] for at in picks))

    def _holds_within(self, claim: Claim, key: bytes) -> bool:
        possible = np.frombuffer(key, np.bool_)
        if self.exact and (picks := self.combinations(possible)):
            return not any(self.can_fail(claim, made) for made in self.decide(picks))
        try:
            return next(self.failures(claim, possible), None) is None
        except UnknownError:
            return False

    def _can_fail(self, claim: Claim, made: Made) -> bool:
        """Under some values of the missing labels."""
        left = self._left(claim, made)
        return left is FALSE or (left is not TRUE and self._may(claim.given, ~left))

    def _fails(self, claim: Claim, made: Made) -> bool:
        """Whatever the missing labels are."""
        left = self._left(claim, made)
        return left is FALSE or (left is not TRUE and not self._may(claim.given, left))

    def _left_of(self, claim: Claim, made: Made) -> Formula:
        tasks = self.model.vocabulary.tasks
        values: dict[object, bool] = dict(zip(tasks, made.tasks, strict=True))
        for task, chosen in zip(self._rulebook.tasks, made.rules, strict=True):
            values.update(((task.name, rule.id), rule.id == chosen) for rule in task.rules)
        return settled(claim.formula, values)

    def _may(self, *goals: Formula) -> bool:
        try:
            return self._model(list(goals)) is not None
        except UnknownError:
            return True

    def _model(self, goals: list[Formula]) -> Decision | None:
        return self._engine.model(goals, Deadline(self.timeout))
