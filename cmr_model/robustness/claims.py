"""What a requirement asks of one row's decisions, once the row's labels are put into it.

A `Judge` says whether such a claim holds of every decision that some possible concept values allow.
"""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cache
from itertools import compress, product
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from cmr_model.assurance.requirements import Mask
from cmr_model.learn.neural.cmr import CMR
from cmr_model.learn.neural.outcomes import Outcomes
from cmr_verify import Formula, Rulebook, UnknownError
from cmr_verify.toolkit import (
    FALSE,
    TRUE,
    Deadline,
    Decision,
    Perception,
    Scope,
    conjunction,
    fold,
    literal,
    make_engine,
    node,
    without_fires,
)


class Claim(NamedTuple):
    """`formula` is about decisions, and the true concepts whose labels are missing.

    `given` is what the other labels say of those. Unless it is `whole`, it can only be broken.
    """

    formula: Formula
    given: Formula = TRUE
    whole: bool = True


def of_requirement(
    formula: Formula,
    theory: Rulebook,
    perception: Perception,
    concepts: Sequence[str],
    labels: NDArray[np.float32],
) -> list[Claim]:
    """A claim for each row of labels of these concepts."""
    formula = without_fires(formula, theory)
    read = Scope([formula], theory).direct
    (true,) = perception.on_truth([formula], read)
    read = read.union(*(theory.group_of[name].members for name in read if name in theory.group_of))
    columns = [at for at, name in enumerate(concepts) if name in read]
    names = [perception.true_name[concepts[at]] for at in columns]
    kinds, kind_of = _distinct(labels[:, columns])
    claims = []
    for known in (_known(names, kind) for kind in kinds):
        given = TRUE if len(known) == len(read) else _all(known)
        claims.append(Claim(settled(true, known), given))
    return [claims[kind] for kind in kind_of]


def of_the_right_decision(tasks: Sequence[str], labels: NDArray[np.float32]) -> list[Claim]:
    """For each row, that every task has the value of its label."""
    kinds, kind_of = _distinct(labels)
    known = (_known(tasks, kind) for kind in kinds)
    claims = [Claim(_all(each), whole=len(each) == len(tasks)) for each in known]
    return [claims[kind] for kind in kind_of]


def settled(formula: Formula, values: Mapping[object, bool]) -> Formula:
    """With these values for names and for selections, by their labels, and constants folded."""

    def visit(part: Formula, args: list[Formula]) -> Formula:
        if not args:
            return (TRUE if values[part.label] else FALSE) if part.label in values else part
        true, open_ = args.count(TRUE), tuple(a for a in args if a is not TRUE and a is not FALSE)
        match part.op:
            case "not":
                return _negated(args[0])
            case "and":
                return FALSE if FALSE in args else conjunction(open_)
            case "or":
                return TRUE if true else node("or", open_) if open_ else FALSE
            case "implies":
                return visit(node("or"), [_negated(args[0]), args[1]])
            case "xor" | "iff":
                odd = node("xor", open_) if len(open_) > 1 else open_[0] if open_ else FALSE
                return _negated(odd) if (true + (part.op == "iff")) % 2 else odd
        bound = part.label - true
        least = 0 if part.op == "at_most" else max(bound, 0)
        most = len(open_) if part.op == "at_least" else min(bound, len(open_))
        if least > most:
            return FALSE
        return TRUE if (least, most) == (0, len(open_)) else node(part.op, open_, bound)

    return fold(formula, visit)


def _negated(formula: Formula) -> Formula:
    return FALSE if formula is TRUE else TRUE if formula is FALSE else ~formula


def _distinct(labels: NDArray[np.float32]) -> tuple[list[list[int]], list[int]]:
    """The distinct rows, with -1 for a missing label, and which of them each row is."""
    coded = np.nan_to_num(labels, nan=-1).astype(np.int8)
    kinds, kind_of = np.unique(coded, axis=0, return_inverse=True)
    return kinds.tolist(), kind_of.ravel().tolist()


def _known(names: Iterable[str], values: Iterable[int]) -> dict[object, bool]:
    return {name: value == 1 for name, value in zip(names, values, strict=True) if value >= 0}


def _all(known: Mapping[object, bool]) -> Formula:
    return conjunction(literal(str(name), value) for name, value in known.items())


MOST_TRIED = 1024  # combinations of outcomes, on each of which the real selector is run
Picks = tuple[int, ...]  # an outcome of each of some parts


class Made(NamedTuple):
    """A decision: each task's value, and the id of the rule that it selects."""

    tasks: tuple[bool, ...]
    rules: tuple[int, ...]


class Judge:
    """For one model as it is now. `timeout` is for each question to the solver."""

    def __init__(self, model: CMR, perception: Perception, timeout: float | None) -> None:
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
        """Whether the claim is proved for all the `possible` outcomes."""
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
        """Whether a decision breaks the claim under some values of the missing labels."""
        left = self._left(claim, made)
        return left is FALSE or (left is not TRUE and self._may(claim.given, ~left))

    def _fails(self, claim: Claim, made: Made) -> bool:
        """Whether a decision breaks the claim whatever the missing labels are."""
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
