"""Encoders that read the batch, change their input, or pool in ways that ONNX states otherwise."""

from itertools import product

import numpy as np
import onnxruntime
import pytest
import torch
from torch import nn

from cmr_model import Examples, Reasoner, Vocabulary, assure
from cmr_model.bounds.tracing import Trace, trace_encoder
from cmr_model.encoders.calling import run_encoder
from cmr_model.robustness import queries
from cmr_verify import InputError

pytestmark = pytest.mark.filterwarnings("ignore::cmr_model.core.errors.Note")
NAMES = Vocabulary(["pedestrian", "green"], ["go"])


class Around(nn.Linear):
    """A linear layer, with a function before it."""

    def __init__(self, function):
        super().__init__(4, 2)
        self.function = function

    def forward(self, inputs):
        return super().forward(self.function(inputs))


def road(size, seed):
    inputs = 2 * torch.randn(size, 4, generator=torch.Generator().manual_seed(seed)) + 5
    concepts = inputs[:, :2] > 5
    return Examples(inputs, concepts, concepts[:, 1] & ~concepts[:, 0])


def trained(function, **settings):
    torch.manual_seed(0)
    model = Reasoner(NAMES, Around(function), epochs=8, learning_rate=0.1, **settings)
    return model.fit(road(300, 0))


BY_BATCH = {
    "len": lambda x: x * 2 if len(x) > 1 else x,
    "one row": lambda x: x.relu() if x.shape[0] > 1 else x,
    "one row, by a constant": lambda x: x * (2 if x.shape[0] == 1 else 3),
    "two rows": lambda x: -x if x.shape[0] == 2 else x,
    "large": lambda x: -x if x.shape[0] > 100_000 else x,
    "one size": lambda x: -x if x.size(0) == 77 else x,
    "multiples": lambda x: -x if x.numel() % 7 == 0 else x,
    "as a number": lambda x: x / x.shape[0],
    "as a number, from four up": lambda x: x * (1 + x.shape[0] // 4),
    "through a constant": lambda x: x + torch.ones(1).expand(x.shape[0] // 4 + 1).sum(),
    "first rows": lambda x: x[:3],
    "mean": lambda x: x - x.mean(0),
    "first row": lambda x: x - x[:1],
    "neighbours": lambda x: x.roll(1, 0),
}


@pytest.mark.parametrize("name", BY_BATCH)
def test_an_encoder_that_reads_the_batch_or_its_size_is_refused(name):
    with pytest.raises(InputError, match=r"batch|roll"):
        trace_encoder(Around(BY_BATCH[name]), torch.rand(5, 4))


def test_the_size_of_the_batch_may_serve_to_reshape():
    encoder = Around(lambda x: x.view(x.size(0) * 2, 2).relu().reshape(x.shape[0], -1))
    inputs = torch.randn(5, 4)
    network = trace_encoder(encoder, inputs).network(encoder, torch.float32)
    assert torch.allclose(network(inputs), encoder(inputs), atol=1e-6)


def test_both_proving_and_robust_training_refuse_a_branch(prop):
    with pytest.raises(InputError, match="size of the batch"):
        assure(trained(BY_BATCH["large"]), road(5, 1), prop("pedestrian -> !go"), epsilon=0.1)
    with pytest.raises(InputError, match="size of the batch"):
        trained(BY_BATCH["one row"], robust=0.1)


def test_witnesses_replay_and_inputs_stay_if_the_encoder_works_in_place(prop):
    model, rows = trained(lambda x: x.sub_(5).div_(2)), road(100, 1)
    found = assure(model, rows, prop("pedestrian -> !go"), epsilon=0.5).robustness
    attacks = found.requirements[0].attacks
    assert any(not attack.is_unchanged for attack in attacks)
    for attack in attacks:
        assert np.array_equal(attack.original, road(100, 1).inputs[attack.row - 1])
        assert model.predict(attack.attacked[None]).tasks[0, 0]
        assert np.abs(attack.attacked.astype(float) - attack.original).max() <= 0.5
    model.predict(rows.inputs.numpy())
    assert torch.equal(rows.inputs, road(100, 1).inputs)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_an_input_is_changed_once_and_only_in_a_copy(dtype):
    encoder, inputs = Around(lambda x: x.sub_(5)), torch.ones(2, 4, dtype=dtype)
    logits, _ = run_encoder(encoder, inputs)
    assert torch.equal(logits, encoder(torch.ones(2, 4))) and (inputs == 1).all()
    batch = {"numbers": torch.ones(2, 4)}
    run_encoder(Around(lambda x: x["numbers"].sub_(5)), batch)
    assert (batch["numbers"] == 1).all()


POOLINGS = [
    *(nn.MaxPool2d(k, 2, p, ceil_mode=True) for k, p in product((2, 3), (0, 1))),
    nn.MaxPool2d(2, 2, dilation=2, ceil_mode=True),
    *(nn.AvgPool2d(k, 2, p, True, False) for k, p in product((2, 3), (0, 1))),
    nn.AvgPool2d(3, 2, 0, True),
    nn.AvgPool2d(3, 2, 1),
    nn.AdaptiveAvgPool2d((1, 3)),
]


def written(pooling, inputs):
    encoder = nn.Sequential(pooling, nn.Flatten())
    network, size = Trace(encoder, inputs).network(encoder, torch.float64), encoder(inputs).numel()
    return queries.onnx_bytes(network, torch.eye(size), torch.zeros(size))


@pytest.mark.parametrize("pooling", POOLINGS, ids=str)
def test_a_pooling_is_written_exactly(pooling):
    inputs = torch.randn(1, 2, 5, 6, generator=torch.Generator().manual_seed(0))
    session = onnxruntime.InferenceSession(written(pooling, inputs))
    (found,) = session.run(None, {"X": inputs.numpy()})
    np.testing.assert_allclose(found, pooling(inputs).flatten(1), atol=1e-6)


@pytest.mark.parametrize("pooling", [nn.AvgPool2d(3, 2, 1, True), nn.AdaptiveAvgPool2d(4)], ids=str)
def test_a_pooling_that_onnx_cannot_state_is_refused(pooling):
    with pytest.raises(InputError, match="exactly"):
        written(pooling, torch.zeros(1, 2, 5, 6))


def test_a_graph_that_differs_from_the_encoder_is_never_written(prop, tmp_path, monkeypatch):
    asked = trained(lambda x: x / 2), road(4, 1), prop("pedestrian -> !go")
    assure(*asked, epsilon=0.1, queries=tmp_path / "right")
    assert (tmp_path / "right" / "encoder.onnx").is_file()
    right = queries.onnx_bytes
    monkeypatch.setattr(queries, "onnx_bytes", lambda net, w, b: right(net, 1.01 * w, b))
    with pytest.raises(InputError, match="other scores"):
        assure(*asked, epsilon=0.1, queries=tmp_path / "wrong")
    assert not (tmp_path / "wrong").exists()
