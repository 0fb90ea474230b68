"""No input within epsilon breaks a bound or a proof: by sampling, by attack, and by Marabou."""

import json
import re
import subprocess
import sys
from itertools import product

import numpy as np
import pytest
import torch
import z3
from torch import nn

from cmr_model import Examples, assure
from cmr_model.bounds.neighbourhood import Neighbourhood
from cmr_model.bounds.propagation import Bounds
from cmr_model.bounds.tracing import trace_encoder
from cmr_model.encoders.builtin import DigitEncoder, ShallowEncoder, SignEncoder
from cmr_verify import InputError
from tests.model.toys import Encoder, photos, seeing

pytestmark = pytest.mark.filterwarnings("ignore::cmr_model.core.errors.Note")
REQUIRED = (
    "property no_soft_green: green & soft -> !apple\nproperty bananas: yellow & !round -> banana"
)


class Residual(nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.second, self.head = nn.Linear(5, 7), nn.Linear(7, 7), nn.Linear(14, 3)

    def forward(self, inputs):
        hidden = self.first(inputs * 2 - 1).relu()
        return self.head(torch.cat([hidden - self.second(hidden).relu(), -hidden], 1))


def convolutional(pooling):
    layers = [nn.Conv2d(2, 4, 3, padding=1), nn.BatchNorm2d(4), nn.ReLU(), pooling]
    return nn.Sequential(*layers, nn.Conv2d(4, 3, 2), nn.ReLU(), nn.Flatten(), nn.Linear(12, 3))


NETWORKS = {
    "residual": (Residual, (5,)),
    "max": (lambda: convolutional(nn.MaxPool2d(2)), (2, 6, 6)),
    "overlapping": (lambda: convolutional(nn.MaxPool2d(3, 2, 1)), (2, 6, 6)),
    "mean": (lambda: convolutional(nn.AvgPool2d(2)), (2, 6, 6)),
    "digits": (lambda: DigitEncoder(1, 3), (1, 1, 28, 28)),
    "shallow": (lambda: ShallowEncoder(1, 3), (1, 1, 28, 28)),
    "signs": (lambda: SignEncoder(3), (32, 32, 3)),
}


def lower_bounds(encoder, near, inputs, weights):
    """Of each weighted sum of each row's logits, by each of the three efforts."""
    network = trace_encoder(encoder, inputs).network(encoder, torch.float64)
    bounds = Bounds(network, near.box(inputs))
    asked = weights.double().repeat(len(inputs), 1)
    rows = torch.arange(len(inputs)).repeat_interleave(len(weights))
    found = [bounds.quick(asked, rows), bounds.linear(asked, rows)]
    bounds.tighten()
    return torch.stack([*found, bounds.best(asked, rows)]).view(3, len(inputs), -1)


@pytest.mark.parametrize("name", NETWORKS)
@pytest.mark.parametrize("epsilon", [0.0, 0.002, 0.1])
def test_no_sample_and_no_descent_gets_below_a_bound(name, epsilon):
    torch.manual_seed(len(name))
    make, shape = NETWORKS[name]
    encoder, inputs = make().eval(), torch.rand(2, *shape)
    for norm in (m for m in encoder.modules() if hasattr(m, "running_var")):
        (
            norm.running_var.uniform_(0.5, 2),
            norm.running_mean.normal_(0, 0.1),
            norm.weight.data.normal_(),
        )
    inputs = (inputs * 255).byte() if hasattr(encoder, "relaxed") else inputs
    near, weights = Neighbourhood.of(encoder, inputs, epsilon), torch.randn(4, 3)
    with torch.no_grad():
        bounds = lower_bounds(encoder, near, inputs, weights)
    low, high = (end.repeat_interleave(4, 0) for end in near.inside(inputs))
    points = torch.where(torch.rand_like(low) < 0.5, low, high)
    for step in range(8):
        logits = getattr(encoder, "relaxed", encoder)(points.requires_grad_())
        sums = ((logits[0] if isinstance(logits, tuple) else logits) * weights.repeat(2, 1)).sum(1)
        assert (bounds <= sums.view(2, 4)).all()
        downhill = -torch.autograd.grad(sums.sum(), points)[0].sign()
        points = (points.detach() + downhill * (high - low) / (step + 1)).clamp(low, high)
    assert bounds.isfinite().all() and (bounds[2] >= bounds[0] - 1e-9).all()
    assert epsilon or len(shape) > 1 or (sums.view(2, 4) - bounds).max() < 1e-3


@pytest.mark.parametrize("seed", range(5))
def test_the_exact_range_of_a_tiny_network_lies_within_its_bounds(seed):
    torch.manual_seed(seed)
    layers = [nn.Linear(2, 3), nn.Linear(3, 3), nn.Linear(3, 1)]
    encoder = nn.Sequential(layers[0], nn.ReLU(), layers[1], nn.ReLU(), layers[2]).eval()
    centre, near = torch.randn(1, 2), Neighbourhood(1.5, False)
    with torch.no_grad():
        low, negated = lower_bounds(encoder, near, centre, torch.tensor([[1.0], [-1]]))[
            2, 0
        ].tolist()
    values, solver = z3.Reals("a b"), z3.Solver()
    solver.add(*(z3.Abs(x - c) <= 1.5 for x, c in zip(values, centre[0].tolist(), strict=True)))
    for layer in layers:
        rows = zip(layer.weight.tolist(), layer.bias.tolist(), strict=True)
        sums = [sum(w * x for w, x in zip(row, values, strict=True)) + b for row, b in rows]
        values = [z3.If(each > 0, each, 0) for each in sums]
    assert solver.check(z3.Or(sums[0] < low, sums[0] > -negated)) == z3.unsat
    assert -negated - low < 3


@pytest.fixture(scope="module", params=["concepts", "both"])
def model(request):
    model = seeing(selector=request.param)
    model.veto("apple <- green & soft")
    model.must("banana <- yellow & !round")
    return model.fit(photos())


def breaks(said, truth):
    """For the right decision and each of `REQUIRED`, the rows that fail."""
    _, green, yellow, round_, soft, _ = truth.concepts.bool().numpy().T
    apple, banana = said.tasks.T
    wrong = (said.tasks != truth.tasks.numpy()).any(1)
    return np.stack([wrong, green & soft & apple, yellow & ~round_ & ~banana])


def test_a_proved_row_is_never_broken_and_a_broken_one_replays(model, prop):
    rows, seen = photos(40, seed=5), set()
    corners = torch.tensor(list(product([-1.0, 1.0], repeat=6)))
    steps = torch.cat([corners, 2 * torch.rand(64, 6, generator=torch.Generator()) - 1]) * 0.99999
    for epsilon in (0.1, 0.5, 0.9):
        found = assure(model, rows, prop(REQUIRED), epsilon=epsilon).robustness
        verdicts = (found.decision, *found.requirements)
        repeated = rows.take(np.tile(np.arange(40), len(steps)))
        said = model.predict(repeated.inputs + epsilon * steps.repeat_interleave(40, 0))
        failing = breaks(said, repeated).reshape(3, len(steps), 40).any(1)
        for question, each in enumerate(verdicts):
            seen |= set(each.status)
            assert not failing[question, np.isin(each.status, ["proved", "idle"])].any()
            for attack in each.attacks:
                assert np.abs(attack.attacked.astype(float) - attack.original).max() <= epsilon
                replayed = model.predict(attack.attacked[None])
                assert breaks(replayed, rows.take([attack.row - 1]))[question].item()
    assert seen >= {"proved", "broken"}


@pytest.mark.slow
def test_marabou_agrees_with_the_verdicts_on_the_exports(model, prop, require, tmp_path):
    require("maraboupy", module=True)
    folder = tmp_path / "queries"
    for epsilon in (0.3, 0.9):
        assure(
            model, photos(6, seed=6), prop(REQUIRED), epsilon=epsilon, queries=folder / str(epsilon)
        )
    script = """
import json, pathlib, sys
from maraboupy import Marabou
answers, options = {}, Marabou.createOptions(verbosity=0)
for path in pathlib.Path().glob("*/*.vnnlib"):
    network = Marabou.read_onnx(str(path.with_name("encoder.onnx")))
    answers[str(path)] = network.solve(propertyFilename=str(path), options=options)[0]
pathlib.Path("answers.json").write_text(json.dumps(answers))
"""
    subprocess.run([sys.executable, "-c", script], cwd=folder, check=True)
    pairs = {
        (re.search(r": (\w+)\n", (folder / name).read_text())[1], answer)
        for name, answer in json.loads((folder / "answers.json").read_text()).items()
    }
    assert {pair for pair in pairs if pair[0] != "unknown"} == {
        ("proved", "unsat"),
        ("broken", "sat"),
    }


@pytest.mark.parametrize("layer", [nn.Tanh(), nn.LayerNorm(24), nn.GELU()])
def test_another_layer_is_refused_by_name(prop, layer):
    encoder = Encoder()
    encoder.body.append(layer)
    model = seeing(encoder, epochs=1).fit(photos(64))
    with pytest.raises(InputError, match=type(layer).__name__):
        assure(model, photos(4, seed=1), prop(REQUIRED), epsilon=0.1)


def test_training_against_the_bounds_gets_more_proved(prop):
    def noisy(seed):
        """Each concept also shows in a faint, noiseless copy, on which a network may rely."""
        rows = photos(400, seed)
        noise = torch.randn(400, 6, generator=torch.Generator().manual_seed(seed + 9))
        inputs = torch.cat([rows.inputs + 0.3 * noise, 0.2 * rows.concepts], 1)
        return Examples(inputs, rows.concepts, rows.tasks)

    def proved(**settings):
        torch.manual_seed(0)
        encoder = nn.Sequential(nn.BatchNorm1d(12), nn.Linear(12, 24), nn.ReLU(), nn.Linear(24, 6))
        model = seeing(encoder, **settings).fit(noisy(0))
        rows = noisy(1).take(range(100))
        return assure(model, rows, prop(REQUIRED), epsilon=0.25).robustness.decision.proved

    assert proved(robust=0.25) > max(proved() + 30, 70)
