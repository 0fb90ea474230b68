"""Sequential covering, on rows whose true rules are known."""

from itertools import product

import numpy as np
import pytest
import torch

from cmr_model import CMR, Settings, Vocabulary
from cmr_model.learn.neural.compiling import decode
from cmr_model.learn.neural.seeding import seed
from cmr_model.learn.search.covering import TaskRows, cover


@pytest.mark.parametrize("prototypes", [False, True])
def test_the_labels_of_digit_sums_seed_the_100_true_rules(prototypes):
    digits = [f"d{image}_{digit}" for image in range(2) for digit in range(10)]
    names = Vocabulary(digits, [f"sum_{total}" for total in range(19)], exclusive=True)
    pairs = torch.randint(10, (27_000, 2), generator=torch.Generator().manual_seed(0))
    model = CMR(names, settings=Settings(prototypes=prototypes))
    seed(model, torch.eye(10)[pairs].flatten(1), torch.eye(19)[pairs.sum(1)])
    found = [
        (task.name, set(rule.positive), set(rule.negative))
        for task in decode(model).rulebook.tasks
        for rule in task.rules
        if not rule.never
    ]
    assert len(found) == 100
    for a, b in product(range(10), repeat=2):
        pair = {f"d0_{a}", f"d1_{b}"}
        assert (f"sum_{a + b}", pair, set(digits) - pair if prototypes else set()) in found


@pytest.mark.parametrize("weight", [1, 0.137])
def test_a_cover_is_exact_whatever_a_negative_row_weighs(weight):
    x = np.array(list(product([False, True], repeat=11)))
    labels = ~x[:, 0] & ~x[:, 1] | x[:, 2] & x[:, 3] & ~x[:, 4]
    rows, usable = TaskRows(x, labels * 1.0, ~labels * weight), np.ones(22, bool)
    found = cover(rows, usable, usable, most=5, everything=False)
    assert [set(rule) for rule in found] == [{11, 12}, {2, 3, 15}]
