"""Small data for the model document, and its text."""

import numpy as np
import pandas as pd

from cmr_model import train
from tests.gate.helpers import Page

POLICY = """
let approve = "ok=yes"
## No loans to minors.
property minors: age < 18 -> !approve
property rich: income >= 95 & age >= 18 -> approve
property more_is_better: increasing("ok=yes", group(income))
property blind: independent("ok=yes", group(sex))
cover someone: approve
"""
SIGNS = """
property stops: pedestrian -> stop
property both: pedestrian & red -> stop
property goes: !pedestrian & !red -> !stop
"""


def loans(size, seed=0):
    random = np.random.default_rng(seed)
    sex = random.choice(["f", "<b>m</b>"], size)
    income = random.integers(0, 80, size) + 20 * (sex != "f")
    ok = np.where(income + random.normal(0, 10, size) > 55, "yes", "no")
    columns = {"age": random.integers(15, 70, size), "income": income, "sex": sex}
    return pd.DataFrame({**columns, "day": random.permutation(size) // 4, "ok": ok})


def photos(path, size, seed, unlabelled=0):
    """A pedestrian is a faint bar, and a red light a bright corner."""
    random = np.random.default_rng(seed)
    concepts = random.random((size, 2)) < (0.15, 0.3)
    images = random.integers(0, 90, (size, 3, 8, 8))
    images[:, 0, :3, :3] += 160 * concepts[:, 1, None, None]
    images[:, :, 3:, 5:7] += (random.integers(0, 160, size) * concepts[:, 0])[:, None, None, None]
    labels = concepts.astype(float)
    labels[:unlabelled, 0] = np.nan
    names = {"concept_names": ["pedestrian", "red"], "task_names": ["stop"]}
    tasks = concepts.any(1)[:, None]
    np.savez(path, inputs=(images / 255).astype(np.float32), concepts=labels, tasks=tasks, **names)
    return path


def words(found):
    return " ".join(Page(found.to_html()).text.split())


def signs_model(folder):
    """A small network that sees red lights, and most pedestrians."""
    from torch import manual_seed, nn

    manual_seed(0)
    (folder / "signs.prop").write_text(SIGNS)
    options = {"encoder": nn.Sequential(nn.Flatten(), nn.Linear(192, 2)), "learning_rate": 0.05}
    return train(photos(folder / "train.npz", 800, 0), enforce=folder / "signs.prop", **options)
