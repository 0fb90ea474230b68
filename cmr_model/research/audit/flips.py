"""How small a change of input flips a CMR's concepts, its selected rule or its decision.

An outcome's score is the sum of the concept logits that it makes true, so the margin between two
outcomes is differentiable though the decision is not. The search steps along the gradient of the
narrowest margins (as DeepFool does), and also tries the nearest example that is decided otherwise.
Only the deployed model says whether a flip happened: the true distance is at most the one found.
"""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from cmr_model.research.audit.lipschitz import lengths
from cmr_model.research.audit.subjects import FIELDS, CmrSubject

_RIVALS, _STEPS, _HALVINGS = 3, 30, 12


@dataclass(frozen=True)
class Flip:
    """An input near that of `row` on which the model differs, and how."""

    row: int
    distance: float
    inputs: tuple[Tensor, Tensor]  # in their own units
    changes: tuple[str, ...]


class FlipSearch:
    """Finds flips of one kind around any example of a subject."""

    def __init__(self, subject: CmrSubject, kind: str) -> None:
        self.subject, self.cmr, self.kind = subject, subject.cmr, kind
        self.outcomes = torch.cat([self._outcome(batch) for batch in subject.inputs.split(256)])

    def nearest(self, at: int, row: int) -> Flip | None:
        """The nearest flip that is found around the example at this position."""
        subject, start = self.subject, self.subject.inputs[at]
        others = subject.inputs[(self.outcomes != self.outcomes[at]).any(1)]
        rivals = self._rivals(start)
        found = torch.cat(
            [
                others[lengths(others - start).argsort()[:1]],
                rivals if self.cmr.encoder is None else self._descend(at, rivals),
            ]
        )
        if len(found) and self.cmr.encoder is not None:
            found = self._bisect(at, found)
        own = subject.real(start).double()
        flips = []
        for other in found:  # one at a time, as a user would replay it
            if changes := self._changes(start, other):
                step = (subject.real(other).double() - own) / subject.scale
                distance = float(step.norm(1 if self.cmr.encoder is None else 2))
                inputs = subject.real(start).cpu(), subject.real(other).cpu()
                flips.append(Flip(row, distance, inputs, changes))
        return min(flips, key=lambda flip: flip.distance, default=None)

    def _outcome(self, scaled: Tensor) -> Tensor:
        outcome: Tensor = getattr(self.subject.decide(scaled), FIELDS[self.kind])
        return outcome

    def _flipped(self, at: int, scaled: Tensor) -> Tensor:
        return (self._outcome(scaled) != self.outcomes[at]).any(1)

    def _rivals(self, start: Tensor) -> Tensor:
        """The likeliest concepts with one changed, of those that would bring the flip about."""
        subject, (logits, embedding) = self.subject, self.subject.encode(start[None])
        own, count = self.cmr.concepts(logits), logits.shape[1]
        forced = torch.where(torch.eye(count, device=own.device) == 1, 1 - own, math.nan)
        concepts = torch.cat([own, self.cmr.concepts(logits.expand(count, -1), forced)])
        same = None if embedding is None else embedding.expand(count + 1, -1)
        slots, tasks, *_ = subject.choose(concepts, subject.select(concepts, same))
        outcomes = {"concept": concepts, "rule": slots, "decision": tasks}[self.kind]
        rivals: Tensor = concepts[(outcomes != outcomes[0]).any(1)].unique(dim=0)
        return rivals[((own - rivals) @ logits[0]).argsort()[:_RIVALS]]

    def _descend(self, at: int, rivals: Tensor) -> Tensor:
        """One path towards each rival, and one for a selector that reads the embedding."""
        subject, ball = self.subject, self.subject.ball(at, math.inf)
        selecting = self.kind != "concept" and self.cmr.settings.selector != "concepts"
        points = ball.centre.expand(len(rivals) + selecting, *subject.shape).clone()
        if not len(points):
            return points
        slots = subject.decide(ball.centre[None]).slots[0, :, None]
        for done in range(_STEPS):
            if (flipped := self._flipped(at, points)).all():
                break
            with torch.enable_grad():
                logits, embedding = subject.encode(points.requires_grad_())
                concepts = self.cmr.concepts(logits.detach())
                margins = ((concepts[: len(rivals)] - rivals) * logits[: len(rivals)]).sum(1)
                if selecting:
                    scores = subject.select(concepts, embedding)[-1]
                    leads = scores.gather(1, slots) - scores.scatter(1, slots, -math.inf)
                    margins = torch.cat([margins, leads.clamp(-1e6, 1e6).min()[None]])
                (gradient,) = torch.autograd.grad(margins.sum(), points)
            points = points.detach()
            if subject.pixels:  # a pixel at the end of its range cannot go further
                gradient *= ball.possible(points - gradient.sign()) != points
            # Aim ever further past the boundary, which rounding to grey levels can undo.
            aims = margins.detach().clamp_min(0) + 0.02 * (done + 1)
            strides = (aims / lengths(gradient).clamp_min(1e-6) ** 2).masked_fill(flipped, 0)
            points = ball.possible(points - strides.view(-1, *[1] * len(subject.shape)) * gradient)
        return points[self._flipped(at, points)]

    def _bisect(self, at: int, far: Tensor) -> Tensor:
        near = self.subject.inputs[at].expand_as(far)
        for _ in range(_HALVINGS):
            middle = (near + far) / 2
            flipped = self._flipped(at, middle).view(-1, *[1] * (far.ndim - 1))
            near, far = near.where(flipped, middle), middle.where(flipped, far)
        return far

    def _changes(self, start: Tensor, other: Tensor) -> tuple[str, ...]:
        before, after = (self._outcome(scaled[None])[0] for scaled in (start, other))
        names, ids = self.subject.vocabulary, self.cmr.slots.ids
        return tuple(
            f"{names.tasks[i]} goes from rule {ids[i, before[i]]} to {ids[i, after[i]]}"
            if self.kind == "rule"
            else f"{(names.concepts if self.kind == 'concept' else names.tasks)[i]} becomes "
            + ("true" if after[i] else "false")
            for i in (before != after).nonzero()[:, 0].tolist()
        )
