"""Lower bounds on the local Lipschitz constant of an explanation e,

    L(x) = max ‖e(x) − e(x')‖ / ‖h(x) − h(x')‖  over x' within ε of x.

Every figure is that ratio at an x' that was really tried, and that comes back with it. So a search
can fall short of the constant, but cannot pass it.
"""

import math
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import torch
from torch import Tensor

from cmr_verify import UnknownError

Explain = Callable[[Tensor], tuple[Tensor, Tensor]]  # from a batch of inputs to e and h

CLOSEST = 0.01  # of ε: nearer than this, a ratio would measure rounding or a jump's mere presence
_RESTARTS = 4
_DRAWS = 10
_SEARCHED = 40  # dimensions, beyond which a Gaussian process is given a random subspace


class Found(NamedTuple):
    """The largest ratio that a search met, and where."""

    ratio: float
    other: Tensor
    distance: float


@dataclass(frozen=True)
class Ball:
    """The inputs within `radius` of `centre`. `possible` moves points to the nearest real ones."""

    centre: Tensor
    radius: float
    possible: Callable[[Tensor], Tensor] = torch.clone

    def point(self, steps: Tensor) -> Tensor:
        """The input at each step from the centre. Steps are flat, and in units of the radius."""
        return self.possible(self.centre + self.radius * steps.view(-1, *self.centre.shape))

    def distances(self, points: Tensor) -> Tensor:
        """From the centre."""
        return lengths(points - self.centre)


class Tracker:
    """Gives the ratio at any points, and remembers the best that lay in the ball."""

    def __init__(self, explain: Explain, ball: Ball, closest: float | None = None) -> None:
        self.explain, self.ball = explain, ball
        self.closest = CLOSEST / 2 * ball.radius if closest is None else closest
        self.own = [part.detach() for part in explain(ball.centre[None])]
        self.best: Found | None = None

    def __call__(self, points: Tensor) -> Tensor:
        moved, basis = (lengths(a - b) for a, b in zip(self.explain(points), self.own, strict=True))
        ratios = moved / basis.clamp_min(1e-12)
        if not ratios.isfinite().all():
            raise UnknownError("an explanation is NaN or infinite near an input")
        distances = self.ball.distances(points.detach())
        inside = (distances > self.closest) & (distances <= self.ball.radius)
        ratio, at = ratios.detach().where(inside, -1).max(0)
        if ratio > (-1 if self.best is None else self.best.ratio):
            self.best = Found(float(ratio), points[at].detach().clone(), float(distances[at]))
        return ratios


@torch.enable_grad()
def ascend(explain: Explain, ball: Ball, calls: int) -> Found | None:
    """Gradient ascent on the Lagrangian log ratio − μ (‖step‖ − 1), with μ following the excess."""
    track, rounds = Tracker(explain, ball), calls // _RESTARTS - 1
    # In opposite pairs, since an ascent cannot cross the centre to a better side.
    steps = _unit(torch.randn(_RESTARTS // 2, ball.centre.numel()).to(ball.centre))
    steps = torch.cat([steps, -steps])
    steps *= torch.linspace(0.2, 0.99, _RESTARTS).to(steps)[:, None]
    multiplier, heading = steps.new_zeros(_RESTARTS), torch.zeros_like(steps)
    for done in range(rounds):
        excess = lengths(steps.requires_grad_()) - 1
        lagrangian = track(ball.point(steps)).clamp_min(1e-30).log() - multiplier * excess
        (gradient,) = torch.autograd.grad(lagrangian.sum(), steps)
        with torch.no_grad():
            # The ratio's scale is unknown, so only the gradient's direction is used.
            heading = 0.5 * heading + _unit(gradient)
            stride = 0.4 * (1 - done / rounds) ** 2 * lengths(steps).clamp(0.05, 1)
            steps = _within(steps + stride[:, None] * _unit(heading), 1.2)
            multiplier = (multiplier + 4 * (lengths(steps) - 1)).clamp_min(0)
    track(ball.point(_within(steps)))
    return track.best


def optimise(explain: Explain, ball: Ball, calls: int) -> Found | None:
    """Bayesian optimisation over a direction and a length, for explanations with no gradient."""
    from bayes_opt import BayesianOptimization
    from bayes_opt.acquisition import UpperConfidenceBound
    from sklearn.gaussian_process.kernels import Matern

    class Sampled(UpperConfidenceBound):  # type: ignore[misc]
        """Polishing each suggestion would cost more than the explanations do."""

        def suggest(self, *given: Any, **named: Any) -> Any:
            return super().suggest(*given, **{**named, "n_random": 1000, "n_smart": 0})

    track, size = Tracker(explain, ball), ball.centre.numel()
    basis = torch.linalg.qr(torch.randn(size, min(size, _SEARCHED))).Q.to(ball.centre)
    bounds = {f"axis {at}": (-1, 1) for at in range(basis.shape[1])}

    def ratio(length: float, **axes: float) -> float:
        direction = _unit((basis @ basis.new_tensor([axes[name] for name in bounds]))[None])
        return float(track(ball.point(_within(length * direction))).detach())

    search = BayesianOptimization(
        ratio,
        {"length": (CLOSEST, 1), **bounds},
        Sampled(kappa=1.5),
        random_state=int(torch.randint(2**31, ())),
        verbose=0,
    )
    search.set_gp_params(kernel=Matern(math.sqrt(len(bounds)) / 2, nu=2.5), optimizer=None)
    with warnings.catch_warnings(action="ignore"):
        search.maximize(init_points=calls // 4, n_iter=calls - calls // 4)
    return track.best


def among(explain: Explain, ball: Ball, pool: Tensor, calls: int) -> Found | None:
    """The largest ratio at the inputs of `pool` in the ball: at most the `calls` nearest."""
    distances, order = ball.distances(pool).sort()
    # Rows that differ only by rounding are one input.
    near = order[(distances > 1e-4) & (distances <= ball.radius)][:calls]
    if not len(near):
        return None
    track = Tracker(explain, ball, closest=0)
    track(pool[near])
    return track.best


def shaken(ball: Ball, deviation: float) -> Tensor:
    """The centre under a few draws of Gaussian noise, which may leave the ball."""
    noise = deviation * torch.randn(_DRAWS, *ball.centre.shape).to(ball.centre)
    return ball.possible(ball.centre + noise)


def lengths(batch: Tensor) -> Tensor:
    """The Euclidean norm of each member."""
    norms: Tensor = torch.linalg.vector_norm(batch.flatten(1), dim=1)
    return norms


def _unit(steps: Tensor) -> Tensor:
    return steps / lengths(steps).clamp_min(1e-30)[:, None]


def _within(steps: Tensor, longest: float = 0.9999) -> Tensor:
    return _unit(steps) * lengths(steps).clamp(CLOSEST, longest)[:, None]
