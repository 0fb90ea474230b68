from types import SimpleNamespace

import numpy as np
import pytest
import torch

from cmr_model import Examples, SelfExplainer, measure_stability
from cmr_model.research.senn import recipes
from cmr_model.research.senn.recipes import consistent, prepare
from cmr_verify import InputError


def test_the_filter_drops_only_rows_that_a_strong_majority_outvotes():
    inputs = [0] * 5 + [1] * 5 + [2]
    labels = [1, 1, 1, 1, 0, 1, 1, 1, 0, 0, 0]
    examples = Examples(torch.tensor(inputs)[:, None].float(), torch.empty(11, 0), labels)
    assert consistent(examples).rows.tolist() == [1, 2, 3, 4, 6, 7, 8, 9, 10, 11]


def test_cifar10_goes_through_torchvision_and_the_appendixs_network(tmp_path, monkeypatch):
    def published(root, train, download):
        assert root == tmp_path / "cifar10"
        images = np.random.default_rng(0).integers(256, size=(20 if train else 4, 32, 32, 3))
        labels = [at % 2 for at in range(len(images))]
        return SimpleNamespace(data=images.astype(np.uint8), targets=labels, classes=["cat", "dog"])

    monkeypatch.setattr(recipes, "CIFAR10", published)
    problem = prepare("cifar10", tmp_path, 1)
    assert [len(part) for part in (problem.train, problem.validation, problem.test)] == [18, 2, 4]
    model = SelfExplainer.for_problem(problem, epochs=1).fit(problem.train.take(range(4)))
    widths = [len(p) for name, p in model.module.parametriser.named_parameters() if "bias" in name]
    assert widths == [64, 128, 256, 512, 512, 256, 128, 2 * 10]
    assert model.predict(problem.test).relevances.shape == (4, 2, 10)


@pytest.mark.parametrize("name", ["cifar10", "cifar10-subset", "compas", "mnist-add"])
def test_absent_data_and_unknown_recipes_are_bad_input(name, tmp_path, monkeypatch):
    def offline(*arguments, **keywords):
        raise OSError("no network")

    monkeypatch.setattr(recipes, "CIFAR10", offline)
    with pytest.raises(InputError, match=r"cannot read|there is no|not a recipe for a SENN"):
        prepare(name, tmp_path, 1)


def test_the_real_sets_are_split_as_in_the_appendix(shared):
    def sizes(name):
        problem = prepare(name, shared / "data", 1)
        return [len(part) for part in (problem.train, problem.validation, problem.test)]

    assert sizes("compas-unfiltered") == [4938, 617, 617]
    assert sum(sizes("compas")) == 5959
    assert sizes("cifar10-subset") == [4500, 500, 2000]


@pytest.mark.slow
def test_mnist_is_accurate_and_the_penalty_steadies_its_explanations(shared):
    problem, worst = prepare("mnist", shared / "data", 1), []
    for settings, least in (({}, 0.99), ({"penalty": 1}, 0.985)):
        model = SelfExplainer.for_problem(problem, **settings)
        model.fit(problem.train, problem.validation)
        assert model.evaluate(problem.test).accuracy >= least
        found = measure_stability(model, problem.test, methods="relevances", samples=3)
        worst.append(found.methods[0].worst.ratio)
    assert worst[1] < worst[0] / 100
