import json

import numpy as np
import pytest
import torch
from torch import nn

from cmr_model import Examples, Reasoner, SelfExplainer, Vocabulary, measure_stability
from cmr_model.core.problem import EncoderSpec
from cmr_model.research.audit import auditing
from cmr_model.research.audit.methods import Method, faithfulness, methods_for
from cmr_model.research.audit.pictures import draw
from cmr_model.research.audit.settings import CAPTUM_METHODS
from cmr_model.research.audit.subjects import SennSubject
from cmr_verify import InputError
from tests.model import toys
from tests.model.senn.helpers import linear, on_images, on_rows, saddle, stripes

WEIGHTS = [1.0, -2.0, 3.0, 0.5]
ROWS = saddle(20, seed=1)[0]


def subject_of(model, inputs):
    return SennSubject(model, Examples.unlabelled(inputs, model.vocabulary))


def test_a_linear_model_has_constant_relevances_and_contributions_as_steep_as_its_weights():
    found = measure_stability(linear(WEIGHTS), ROWS, samples=3, discrete_epsilon=9)
    relevances, contributions = found.methods
    assert [pair.ratio for pair in relevances.continuous + relevances.discrete] == [0] * 6
    assert all(2.85 <= pair.ratio <= 3 + 1e-9 for pair in contributions.continuous)
    assert list(found.violations(2.5)) == ["contributions"]
    assert [found.verdict(limit) for limit in (2.5, 3.001)] == ["violated", "not refuted"]


@pytest.mark.parametrize("name", CAPTUM_METHODS)
def test_each_attribution_of_a_linear_model_is_the_known_one(name):
    subject = subject_of(linear(WEIGHTS), torch.tensor([[2.0, 1.0, -1.5]]))
    (method,) = methods_for(subject, [name], 1)
    expected = [1, 2, 3] if name == "saliency" else [2, -2, -4.5]
    first, second = method.explain(subject.inputs.repeat(2, 1), 0)[0]
    assert first.tolist() == pytest.approx(expected, abs=0.1 if name == "lime" else 1e-3)
    assert torch.equal(first, second)


def test_faithfulness_is_the_correlation_with_the_fall_in_probability():
    subject = subject_of(linear(WEIGHTS), torch.tensor([[2.0, 1.0, -1.5]]))
    terms = np.array([2, -2, -4.5])
    falls = 1 / (1 + np.exp(4)) - 1 / (1 + np.exp(4 + terms))
    for name, relevances in (("relevances", terms), ("saliency", [1, 2, 3])):
        found = faithfulness(*methods_for(subject, [name], 1), subject, subject.inputs, 0)
        assert found == pytest.approx(np.corrcoef(relevances, falls)[0, 1])


def test_on_images_lrp_and_patches_keep_their_sums():
    subject = subject_of(on_images(), stripes(2)[0])
    x, names = subject.inputs[:1], ["lrp", "input-x-gradient", "shap"]
    lrp, gradient, shap = (m.explain(x, 0)[0] for m in methods_for(subject, names, 1))
    assert torch.allclose(lrp, gradient, atol=1e-5)  # as it must be in a ReLU network
    assert shap.sum().item() == pytest.approx((subject(x) - subject(0 * x))[0, 0].item(), rel=1e-2)


def test_the_worst_pair_replays_on_the_model_which_is_left_as_it_was():
    model = on_rows(penalty=0)
    found = measure_stability(model, ROWS, methods="relevances", samples=2, calls=40)
    pair = found.methods[0].worst
    assert torch.allclose(pair.inputs[0].float(), ROWS[pair.row - 1])
    said = model.predict(torch.stack(pair.inputs))
    moved, basis = (np.linalg.norm(a - b) for a, b in (said.relevances, said.concepts))
    assert pair.ratio == pytest.approx(moved / basis, rel=1e-2)
    assert all(p.requires_grad and p.dtype == torch.float32 for p in model.module.parameters())
    again = measure_stability(model, ROWS, methods="relevances", samples=2, calls=40)
    assert json.dumps(again.to_json()) == json.dumps(found.to_json())


def test_the_gate_ignores_pairs_beyond_epsilon():
    rows = torch.tensor([[0.0, 0, 0], [0, 0, 5]])
    model = on_rows(penalty=0, epochs=2)
    found = measure_stability(model, rows, epsilon=0.001, calls=10, noise=1)
    assert all(each.discrete and each.noise for each in found.methods)
    assert all(pair.distance <= 0.001 for pair in found.violations(0).values())


def test_a_wider_search_keeps_what_the_default_one_finds():
    model = on_rows(penalty=0)
    default, wide = (
        measure_stability(model, ROWS, methods="relevances", samples=3, calls=20, epsilon=epsilon)
        for epsilon in (None, 1e4)
    )
    for near, far in zip(default.methods[0].continuous, wide.methods[0].continuous, strict=True):
        assert far.ratio >= near.ratio > 0


@pytest.mark.parametrize("reach", [0.001, None, 9])
def test_a_real_row_within_epsilon_counts_whatever_the_discrete_radius(reach, monkeypatch):
    def spikes(x, task):
        """Flat, so that no search finds the row at 0.5 or the steeper one at 5."""
        return 0 * x + (x == 0.5) + 100 * (x == 5), x

    monkeypatch.setattr(auditing, "methods_for", lambda *_: [Method("spikes", spikes, None)])
    rows = torch.tensor([[0.0, 0, 0], [0.5, 0, 0], [5, 0, 0]])
    found = measure_stability(linear(WEIGHTS), rows, epsilon=1, discrete_epsilon=reach, calls=10)
    first = next(pair for pair in found.methods[0].within if pair.row == 1)
    assert (first.ratio, first.distance) == (2, 0.5)


def test_a_pair_replays_where_float32_has_coarse_steps():
    rows, labels = saddle()
    rows = rows * torch.tensor([300.0, 1, 1]) + torch.tensor([1.7e9, 0, 0])  # steps of 128
    model = SelfExplainer([3], ["same"], epochs=5, batch_size=50, learning_rate=0.03, penalty=0)
    model.fit(model.labelled(rows, labels))
    found = measure_stability(model, rows, methods="relevances", samples=4, calls=40)
    assert len(found.methods[0].continuous) == 4
    for pair in found.methods[0].continuous:
        said = model.predict(torch.stack(pair.inputs))
        moved, basis = (np.linalg.norm(a - b) for a, b in (said.relevances, said.concepts))
        assert pair.ratio == pytest.approx(moved / basis, rel=1e-2)


def test_flips_of_a_cmr_are_at_their_known_distances():
    model = Reasoner(Vocabulary(["a", "b"], ["yes"]), nn.Linear(2, 2), epochs=1, width=8)
    concepts = torch.tensor([[0.0, 0], [0, 1], [1, 0], [1, 1]]).repeat(30, 1)
    model.module.encoder.requires_grad_(False).load_state_dict(
        {"weight": 5 * torch.eye(2), "bias": torch.zeros(2)}
    )
    model.fit(Examples(2 * concepts - 1, concepts, concepts[:, 1]))  # yes <- b
    found = measure_stability(model, torch.tensor([[0.3, 0.8]]), epsilon=1)
    (concept,), (decision,) = found.flips["concept"], found.flips["decision"]
    assert 0.3 <= concept.distance <= 0.301 and concept.changes == ("a becomes false",)
    assert 0.8 <= decision.distance <= 0.801 and decision.changes == ("yes becomes false",)
    assert model.predict(torch.stack(decision.inputs)).tasks.tolist() == [[True], [False]]
    assert 0 < found.methods[0].worst.ratio <= 5 / 4


@pytest.mark.slow
@pytest.mark.parametrize("selector", ["concepts", "embedding"])
def test_a_flipped_rule_is_one_that_the_model_selects(selector):
    model = toys.seeing(selector=selector, epochs=3).fit(toys.photos(200))
    found = measure_stability(model, toys.photos(30).inputs, methods="shap", samples=2, calls=10)
    assert len(found.flips["rule"]) == 2
    for flip in found.flips["rule"]:
        before, after = (model.predict(x[None]).selected for x in flip.inputs)
        assert (before != after).any()
    with pytest.raises(InputError, match='"lrp" is not for a CMR'):
        measure_stability(model, toys.photos(3), methods="lrp")


def test_flipped_digit_images_are_whole_grey_levels(tmp_path):
    images, labels = stripes(32, 28)
    images, names = images[:, None, None], Vocabulary(["upper", "lower"], ["top"])
    model = Reasoner(names, EncoderSpec("digits", {"concepts": 2}), epochs=2, batch_size=8, width=8)
    model.fit(Examples(images, labels, labels[:, 0]))
    found = measure_stability(model, images[:2], methods="occlusion", samples=1, calls=10)
    (flip,) = found.flips["concept"]
    before, after = (model.predict(image[None]).concepts for image in flip.inputs)
    assert flip.inputs[1].dtype == torch.uint8 and (before != after).any()
    draw(found, tmp_path / "digits.png")


def test_a_cmr_on_a_plain_table_has_flips_and_no_constant():
    found = measure_stability(toys.trained(), toys.fruit(40), samples=5)
    assert min(flip.distance for flip in found.flips["rule"]) == 1
    assert found.verdict(100) == "unknown"
