"""Small problems for a SENN."""

import numpy as np
import torch

from cmr_model import SelfExplainer


def saddle(size=300, seed=0):
    """Rows whose label is the sign of a product, which no linear model can learn."""
    rows = torch.randn(size, 3, generator=torch.Generator().manual_seed(seed))
    return rows, rows[:, 0] * rows[:, 1] > 0


def stripes(size=64, side=16):
    """Images that are bright in their upper half or in their lower half."""
    images = torch.randint(60, (size, side, side), generator=torch.Generator().manual_seed(0))
    upper = torch.arange(size) % 2 == 0
    images[upper, : side // 2] += 180
    images[~upper, side // 2 :] += 180
    return images.to(torch.uint8), torch.stack([upper, ~upper], 1)


def on_rows(**settings):
    settings = {"epochs": 15, "batch_size": 50, "learning_rate": 0.03, **settings}
    model = SelfExplainer([3], ["same"], features=["a", "b", "c"], **settings)
    return model.fit(model.labelled(*saddle()))


def on_images(**settings):
    settings = {"epochs": 3, "batch_size": 16, "learned_concepts": 3, **settings}
    model = SelfExplainer([16, 16], ["upper", "lower"], exclusive=True, **settings)
    return model.fit(model.labelled(*stripes()))


def linear(weights):
    """A model whose relevances are these constants, for unscaled rows."""
    model = SelfExplainer([len(weights) - 1], ["yes"], epochs=1)
    model.fit(model.labelled(np.eye(len(weights) - 1), np.ones(len(weights) - 1)))
    head = model.module.parametriser[-2]
    with torch.no_grad():
        head.weight.zero_()
        head.bias.copy_(torch.tensor(weights))
    return model


def write_table(path, first="age"):
    rows, labels = saddle(120)
    lines = [f"{first},income,colour,member,ok"]
    for at, ((a, b, c), label) in enumerate(zip(rows.tolist(), labels.tolist(), strict=True)):
        income = "" if at == 7 else f"{1000 * b:.1f}"
        colour = "red" if c > 0 else "blue"
        lines.append(f"{40 + 10 * a:.1f},{income},{colour},{at % 2},{'yes' if label else 'no'}")
    path.write_text("\n".join(lines) + "\n", "utf-8")
    return path
