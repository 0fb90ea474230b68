"""Projected gradient ascent towards the perceptions under which a claim fails."""

import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from itertools import islice

import numpy as np
import torch
from torch import Tensor

from cmr_model.bounds.neighbourhood import Neighbourhood
from cmr_model.core.arrays import Bools
from cmr_model.robustness.judging import Judge, Picks
from cmr_verify import UnknownError
from cmr_verify.toolkit import Claim

_STEPS, _STARTS = 20, 2
_MOST_TARGETS = 256
_CLEAR = 0.05  # a lead in logits beyond which an outcome counts as reached
Encode = Callable[[Tensor], tuple[Tensor, Tensor | None]]


class Attacker:
    """`encode` gives logits and the embedding that the selector reads, if any, with gradients."""

    def __init__(self, judge: Judge, near: Neighbourhood, encode: Encode) -> None:
        self.judge, self.near, self.encode = judge, near, encode
        self._known: dict[tuple[Claim, bytes, Picks], Tensor] = {}

    @torch.no_grad()
    def attack(self, inputs: Tensor, claims: Sequence[Claim], possible: Bools) -> Tensor:
        """For each row, an input that seems to break its claim, or else its own."""
        found, (low, high) = inputs.float().clone(), self.near.inside(inputs)
        logits, embedding = self.encode(found)
        seen = self.judge.outcomes.agreeing(self.judge.model.concepts(logits))
        now = [tuple(row) for row in seen.nonzero()[:, 1].view(len(seen), -1).tolist()]
        beside = [None] * len(now) if embedding is None else list(embedding)
        aims = map(self._targets, claims, possible, now, beside)
        targets = torch.nn.utils.rnn.pad_sequence(list(aims), True, math.nan)
        random = torch.Generator(found.device).manual_seed(0)
        left = torch.arange(len(found), device=found.device)
        for start in range(_STARTS):
            noise = torch.rand(found.shape, generator=random, device=found.device)
            points = (low.lerp(high, noise) if start else found)[left]
            for step in range(_STEPS + 1):
                whole = points.round() if self.near.pixels else points
                whole = whole.clamp(low[left], high[left])
                ascent, broken = self._step(
                    whole, [claims[at] for at in left.tolist()], targets[left]
                )
                found[left[broken]] = whole[broken]
                left, points, ascent = left[~broken], points[~broken], ascent[~broken]
                if not len(left):
                    return found.to(self.near.taken(inputs).dtype)
                stride = (high - low)[left] * max(0.5 * 0.8**step, 0.04)
                points = (points + stride * ascent.sign()).clamp(low[left], high[left])
        return found.to(self.near.taken(inputs).dtype)

    def _step(self, points: Tensor, claims: list[Claim], targets: Tensor) -> tuple[Tensor, Tensor]:
        """The direction towards each row's nearest target, and which rows fail already."""
        model = self.judge.model
        with torch.enable_grad():
            logits, embedding = self.encode(points := points.detach().requires_grad_())
            concepts = model.concepts(logits.detach())
            nearness = (targets.nan_to_num() @ self._leads(logits)[..., None])[..., 0]
            aim = nearness.masked_fill(targets[..., 0].isnan(), -1e30).amax(1)
            if embedding is not None:
                aim = aim + self._doubt(concepts, embedding)
            (ascent,) = torch.autograd.grad(aim.sum(), points)
        made = self.judge.decisions(concepts, embedding)
        broken = list(map(self.judge.fails, claims, made))
        return ascent.nan_to_num(), torch.tensor(broken, device=points.device)

    def _leads(self, logits: Tensor) -> Tensor:
        """Of each outcome over the best other one of its part."""
        outcomes = self.judge.outcomes
        leads = []
        for scores in ((logits - outcomes.shift) @ outcomes.table.T).split(outcomes.sizes, 1):
            best = scores.topk(min(2, scores.shape[1])).values
            leads.append(scores - best[:, -1:].where(scores == best[:, :1], best[:, :1]))
        return torch.cat(leads, 1).clamp(max=_CLEAR)

    def _doubt(self, concepts: Tensor, embedding: Tensor) -> Tensor:
        """How near a selector that reads the input comes to giving a task another value."""
        model = self.judge.model
        logits = model.selector(concepts, embedding)
        chosen = model.slots.select(concepts, model.fires(concepts, self.judge.roles), logits)
        yes = model.chances(logits, chosen)
        return (yes.where(~chosen.tasks, 1 - yes).sum(1) + 1e-30).log()

    def _targets(
        self, claim: Claim, possible: Bools, now: Picks, embedding: Tensor | None
    ) -> Tensor:
        """`[targets, outcomes]`: possible perceptions under which the claim fails."""
        judge, key = self.judge, (claim, possible.tobytes(), now)
        if key in self._known:
            return self._known[key]

        def changed(outcomes: Sequence[int]) -> Picks:
            new = {judge.part[outcome]: outcome for outcome in outcomes}
            return tuple(new.get(part, outcome) for part, outcome in enumerate(now))

        if (tried := judge.combinations(possible, _MOST_TARGETS)) is None:
            tried = [changed([outcome]) for outcome in np.flatnonzero(possible).tolist()]
            with suppress(UnknownError):
                tried += map(changed, islice(judge.failures(claim, possible), 4))
        made = judge.decide(tried, embedding)
        bad = [picks for picks, m in zip(tried, made, strict=True) if judge.fails(claim, m)]
        table = judge.outcomes.table
        picks = torch.tensor((bad or [now])[:_MOST_TARGETS], device=table.device)
        targets = table.new_zeros(len(picks), len(table)).scatter(1, picks, 1.0)
        if judge.exact:
            self._known[key] = targets
        return targets
