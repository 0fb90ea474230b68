import math
from itertools import product

import pytest
import torch

from cmr_model.learn.neural.likelihood import (
    expected_firing,
    log_fires,
    log_likelihood,
    log_reconstructs,
)

P, N, IRRELEVANT = range(3)


def literal_likelihood(concepts, label, selection, roles, beta, never=()):
    """Eq. 10 for one example and task, summing over every assignment of roles."""
    total = 0
    for slot, chances in enumerate(roles):
        agrees = reconstructs = 0
        for rule in product(range(3), repeat=len(concepts)):
            chance = math.prod(chances[i, role] for i, role in enumerate(rule))
            fires = all(
                r == IRRELEVANT or (r == P) == c for r, c in zip(rule, concepts, strict=True)
            )
            agrees += chance * ((fires and slot not in never) == label)
            reconstructs += chance * fires * 0.5 ** rule.count(IRRELEVANT)
        if agrees > 0:
            total += selection[slot] * agrees**beta * reconstructs**label
    return total


@pytest.mark.parametrize("beta", [0.1, 1.0, 4.0])
@pytest.mark.parametrize("never", [(), (1,)])
@pytest.mark.parametrize("noise", [0.0, 0.1])
def test_value_and_gradients_equal_the_sum_over_all_role_assignments(beta, never, noise):
    torch.manual_seed(0)
    concepts = torch.tensor(list(product([0.0, 1.0], repeat=3)), dtype=torch.double)
    labels = torch.randint(2, (8, 2))
    selector = torch.randn(8, 2, 2, dtype=torch.double, requires_grad=True)
    roles = torch.randn(2, 2, 3, 3, dtype=torch.double, requires_grad=True)
    mask = torch.tensor([[slot in never for slot in range(2)]] * 2)

    fast = log_likelihood(
        concepts, labels, selector.log_softmax(-1), roles, never=mask, beta=beta, label_noise=noise
    )
    plain = []
    for row, task in product(range(8), range(2)):
        y, selection = int(labels[row, task]), selector[row, task].softmax(-1)
        values = concepts[row].bool().tolist()
        explained = literal_likelihood(values, y, selection, roles[task].softmax(-1), beta, never)
        plain.append(torch.log((1 - noise) * explained + noise * 0.5 ** (3 * y)))
    plain = torch.stack(plain).view(8, 2)

    torch.testing.assert_close(fast, plain)
    gradients = [torch.autograd.grad(value.sum(), [selector, roles]) for value in (fast, plain)]
    torch.testing.assert_close(*gradients)


def test_a_crisp_rule_still_fires_over_thousands_of_concepts():
    concepts = torch.ones(1, 5000)
    roles = torch.tensor([25.0, 0.0, 0.0]).expand(1, 1, 5000, 3)
    assert float(log_fires(concepts, roles)) == pytest.approx(-5000 * math.exp(-25), rel=1e-4)


@pytest.mark.parametrize("label", [0, 1])
def test_saturated_roles_give_finite_gradients(label):
    roles = (200 * torch.eye(3)).view(1, 3, 1, 3).requires_grad_()
    selection = torch.full((2, 1, 3), -math.log(3))
    labels = torch.full((2, 1), label)
    value = log_likelihood(torch.tensor([[0.0], [1.0]]), labels, selection, roles, beta=1000)
    value.sum().backward()
    assert value.isfinite().all() and roles.grad.isfinite().all()


def test_weights_scale_each_concepts_term_of_the_regulariser():
    roles = torch.tensor([0.7, 0.1, 0.2]).log().expand(1, 1, 2, 3)
    value = log_reconstructs(torch.tensor([[1.0, 0.0]]), roles, torch.tensor([3.0, 0.5]))
    assert float(value) == pytest.approx(3 * math.log(0.8) + 0.5 * math.log(0.2))


def test_the_score_multiplies_the_chances_of_the_literals():
    positive, negative = torch.tensor([[[1, 0, 0]]]), torch.tensor([[[0, 1, 0]]])
    chances = torch.tensor([[0.9, 0.3, 0.5], [1.0, 0.0, 0.0], [0.0, 0.0, 1.0]])
    assert expected_firing(chances, positive, negative).flatten().tolist() == pytest.approx(
        [0.63, 1, 0]
    )
