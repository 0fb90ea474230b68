"""The estimators, on functions whose constants are known."""

import math

import pytest
import torch

from cmr_model.research.audit.lipschitz import Ball, among, ascend, optimise, shaken
from cmr_model.torch_state import seeded
from cmr_verify.errors import UnknownError


def stretch(size):
    """A linear map: its largest singular value, in one direction only."""
    matrix = torch.randn(size, size, generator=torch.Generator().manual_seed(size)).double()
    return size, lambda x: (x @ matrix, x), torch.linalg.matrix_norm(matrix, 2).item()


KNOWN = {  # around (1, …, 1) and within 0.5
    "linear 3": stretch(3),
    "linear 30": stretch(30),
    "linear 300": stretch(300),
    # (x' + x)·u for a unit step u: largest on the boundary, straight outwards.
    "square": (4, lambda x: (x.square().sum(1, keepdim=True), x), 2 * 2 + 0.5),
    # Steepest at the centre, so the constant is only approached, by ever shorter steps.
    "sine": (2, lambda x: ((6 * (x - 1)).sin(), x), 6),
    # sin²(t)/t peaks inside the ball, at t = 1.1656.
    "ridge": (1, lambda x: ((5 * (x - 1)).sin().square(), x), 5 * 0.72461135378),
    "against h": (2, lambda x: (x, x * x.new_tensor([0.25, 2])), 4),
}
SEARCHES = [(ascend, name) for name in KNOWN]
SEARCHES += [(optimise, name) for name, (size, *_) in KNOWN.items() if size < 5]


@pytest.mark.parametrize(
    "seed", [1, pytest.param(2, marks=pytest.mark.slow), pytest.param(3, marks=pytest.mark.slow)]
)
@pytest.mark.parametrize(("search", "name"), SEARCHES)
def test_the_estimate_is_within_5_percent_and_never_above(search, name, seed):
    size, explain, constant = KNOWN[name]
    ball = Ball(torch.ones(size).double(), 0.5)
    with seeded(seed):
        found = search(explain, ball, 200 if search is ascend else 60)
    assert 0.95 * constant <= found.ratio <= constant * (1 + 1e-9)
    assert (found.other - ball.centre).norm() <= 0.5
    e, h = explain(torch.stack([ball.centre, found.other]))
    assert found.ratio == pytest.approx(((e[0] - e[1]).norm() / (h[0] - h[1]).norm()).item())


@pytest.mark.parametrize("search", [ascend, optimise])
def test_a_search_stays_in_the_range_of_pixels(search):
    ball = Ball(torch.zeros(2).double(), 1, lambda x: x.clamp(0, 1))
    with seeded(1):
        found = search(lambda x: (x - 9 * (-x).relu(), x), ball, 40)
    assert found.ratio == pytest.approx(1)


def test_the_discrete_estimate_takes_other_rows_in_the_ball():
    pool = torch.tensor([[1.0], [1.25], [1.5], [9.0]])
    found = among(lambda x: (x**2, x), Ball(pool[0], 0.5), pool, 10)
    assert (found.ratio, found.other.tolist()) == (2.5, [1.5])
    assert among(lambda x: (x**2, x), Ball(pool[3], 0.5), pool, 10) is None


def test_noise_has_the_deviation_asked_for():
    with seeded(1):
        ball = Ball(torch.zeros(2500).double(), math.inf)
        found = among(lambda x: (3 * x, x), ball, shaken(ball, 0.1), 10)
    assert found.ratio == pytest.approx(3)
    assert found.distance == pytest.approx(0.1 * 50, rel=0.05)


def test_nan_is_unknown_rather_than_stable():
    with pytest.raises(UnknownError):
        ascend(lambda x: (x * math.nan, x), Ball(torch.ones(2), 1), 20)
