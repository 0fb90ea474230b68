from dataclasses import replace

import numpy as np
import pytest
import torch

from cmr_model import Batch, SelfExplainer, load
from cmr_model.research.senn.model import SENN, Scaler, augmented
from cmr_model.research.senn.settings import SennSettings
from cmr_model.torch_state import seeded
from cmr_verify import InputError
from tests.model.senn.helpers import linear, on_images, on_rows, saddle, stripes


def untrained(shape, tasks=3, exclusive=True, **settings):
    with seeded(0):
        model = SENN(shape, tasks, exclusive, SennSettings(learned_concepts=4, **settings))
        return model.double(), torch.randn(2, *model.scaler.shape).double()


def penalty(model, x, exact=True):
    return model.penalised(x, model.encoder(x), exact)[1]


@pytest.mark.parametrize("exclusive", [True, False])
@pytest.mark.parametrize("shape", [(5,), (1, 16, 16)])
def test_the_penalty_is_the_papers_by_finite_differences(shape, exclusive):
    model, x = untrained(shape, exclusive=exclusive)
    steps = 1e-6 * torch.eye(x[0].numel()).double().view(-1, *shape)
    for one, found in zip(x, penalty(model, x), strict=True):
        ahead, behind = model(one + steps), model(one - steps)
        gradient = (ahead.logits - behind.logits) / 2e-6
        jacobian = (ahead.concepts - behind.concepts) / 2e-6
        expected = (gradient - jacobian @ model(one[None]).relevances[0].T).norm()
        assert expected > 1e-3
        assert found.item() == pytest.approx(expected.item(), rel=1e-5)


@pytest.mark.parametrize("shape", [(5,), (1, 16, 16)])
def test_the_gradient_of_the_loss_reaches_both_networks_through_the_penalty(shape):
    model, x = untrained(shape, tasks=1, exclusive=False, penalty=1, reconstruction=0, sparsity=0)
    batch = Batch(x, None, torch.full((2, 1), torch.nan).double())  # no labels: only the penalty
    model.loss(batch).backward()
    for weight in (next(net.parameters(), None) for net in (model.parametriser, model.encoder)):
        if weight is not None:
            step, losses = 1e-4 * weight.grad / weight.grad.norm(), []
            for sign in (1, -2):
                weight.data += sign * step
                losses.append(model.loss(batch).item())
            weight.data += step
            slope = (losses[0] - losses[1]) / 2e-4
            assert slope == pytest.approx(weight.grad.norm().item(), rel=0.02)


def test_the_penalty_of_a_linear_model_is_zero():
    model = linear([1.0, -2.0, 3.0, 0.5]).module
    x = saddle()[0]
    assert torch.allclose(model(x).logits[:, 0], x @ torch.tensor([1.0, -2, 3]) + 0.5, atol=1e-5)
    assert not penalty(model, x).any()
    penalty(model, x).sum().backward()
    assert all(p.grad is None or not p.grad.any() for p in model.parameters())


def test_the_sampled_penalty_has_the_right_mean_square():
    model, x = untrained((5,))
    with seeded(0):
        sampled = penalty(model, x[:1].expand(4000, -1), exact=False)
    exact = penalty(model, x[:1]).item()
    assert sampled.square().mean().sqrt().item() == pytest.approx(exact, rel=0.03)


@pytest.mark.parametrize("term", ["reconstruction", "sparsity"])
def test_the_autoencoders_terms_stay_beside_the_penalty(term):
    model, x = untrained((1, 16, 16), penalty=1, **{term: 0})
    batch, code = Batch(x, None, torch.eye(3)[:2]), model.encoder(x)
    expected = {
        "reconstruction": (model.decoder(code) - x.flatten(1)).square().mean(),
        "sparsity": code.abs().sum(1).mean(),
    }
    losses = []
    for weight in (0, 2):
        model.settings = replace(model.settings, **{term: weight})
        with seeded(0):
            losses.append(model.loss(batch).item())
    assert losses[1] - losses[0] == pytest.approx(2 * expected[term].item(), rel=1e-4)


def test_the_penalty_trades_accuracy_for_steady_relevances():
    free, held = on_rows(penalty=0), on_rows(penalty=3)
    test = free.labelled(*saddle(seed=1))
    assert free.evaluate(test).accuracy > 0.9 > held.evaluate(test).accuracy
    spreads = [model.predict(test).relevances.std(0).max() for model in (free, held)]
    assert spreads[1] < spreads[0] / 20


def test_contributions_add_up_to_the_decision():
    said = on_rows(epochs=1).predict(saddle(seed=1)[0].numpy())
    assert said.names == ("a", "b", "c", "(constant)")
    assert np.allclose(1 / (1 + np.exp(-said.contributions.sum(2))), said.scores, atol=1e-6)
    assert (said.tasks == (said.contributions.sum(2) > 0)).all()


def test_images_are_learned_saved_and_shown_by_their_prototypes(tmp_path):
    model, (images, labels) = on_images(shift=1, mirror=True), stripes()
    model.save(tmp_path)
    loaded = load(tmp_path)
    said = loaded.predict(images)
    assert (said.tasks == labels.numpy()).all()
    assert (said.relevances == model.predict(images).relevances).all()
    assert np.allclose(said.relevances.sum(1), 0, atol=1e-6)
    assert loaded.prototypes.rows[:, 0, 0].tolist() == (said.concepts.argmax(0) + 1).tolist()
    assert loaded.prototypes.rows[:, 1, 0].tolist() == (said.concepts.argmin(0) + 1).tolist()
    assert torch.equal(model.prototypes.images[:, :, :, 0], images[loaded.prototypes.rows - 1])
    assert model.prototype_picture().startswith(b"\x89PNG")
    assert loaded.prototypes.images is None and not (tmp_path / "prototypes.png").exists()


def test_an_interrupted_fit_resumes_to_the_same_weights(tmp_path):
    def stop(step):
        if step.finished:
            raise KeyboardInterrupt

    whole = on_images(shift=1)
    model = SelfExplainer(
        [16, 16], ["upper", "lower"], exclusive=True, **vars(whole.module.settings)
    )
    examples = model.labelled(*stripes())
    with pytest.raises(KeyboardInterrupt):
        model.fit(examples, checkpoint_dir=tmp_path, on_step=stop)
    steps = []
    model.fit(examples, checkpoint_dir=tmp_path, on_step=steps.append)
    assert steps[0].done == 5
    weights = whole.module.state_dict()
    assert all(torch.equal(weights[name], t) for name, t in model.module.state_dict().items())


@pytest.mark.parametrize(
    ("scaling", "first"), [("standard", [-1, -1, 1, 1]), ("range", [0, 0, 1, 1])]
)
def test_scaling_leaves_yes_or_no_columns_and_survives_constants(scaling, first):
    rows, scaler = torch.tensor([[2.0, 0, 7], [2, 0, 7], [6, 0, 7], [6, 1, 7]]), Scaler([3])
    scaler.fit(rows, scaling)
    assert scaler(rows).T.tolist() == [first, [0, 0, 0, 1], [0, 0, 0, 0]]


def test_shifts_cover_their_range_and_keep_the_channels():
    images = torch.zeros(200, 3, 7, 9)
    images[:, 1, 3, 4] = 1
    with seeded(0):
        spots = augmented(images, 1, False).nonzero()[:, 1:].unique(dim=0).tolist()
    assert spots == [[1, down, across] for down in (2, 3, 4) for across in (3, 4, 5)]


@pytest.mark.parametrize(
    ("misuse", "message"),
    [
        (lambda: SelfExplainer([8, 8], ["a"]), "needs images of 16×16"),
        (lambda: SelfExplainer([20, 20, 5], ["a"]), "1 or 3 channels"),
        (lambda: SelfExplainer([3], ["a"], penalty=-1), "penalty must be"),
        (lambda: SelfExplainer([3], ["a", "a"]), "a name of its own"),
        (lambda: SelfExplainer([3], ["a"]).predict(np.ones((1, 3))), "not trained"),
        (lambda: linear([1.0, 1, 1]).predict(np.ones((1, 3))), r"shape \[3\]"),
        (lambda: linear([1.0, 1, 1]).predict(np.full((1, 2), np.nan)), "row 1 gives NaN"),
    ],
)
def test_misuse_is_named(misuse, message):
    with pytest.raises(InputError, match=message):
        misuse()
