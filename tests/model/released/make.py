"""Made the files beside it from synthetic data, with commit ca9eddb on the PYTHONPATH.

They stand for what users have stored with that release, so they are never made again.
"""

import contextlib
import json
import os
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pandas as pd
from click.testing import CliRunner

from cmr_model import Examples, Reasoner, Vocabulary
from cmr_model.cli import cli
from cmr_verify import Group

RESUMED = "--target card --cut age=18,45,65 --selector concepts --width 8 --epochs 20"


def fit_fruit(folder, **options):
    """The call that left the checkpoint."""
    data = np.load(Path(__file__).with_name("fruit.npz"))
    group = Group("colour", "at_most_one", ("red", "green"))
    names = Vocabulary(data["concept_names"].tolist(), data["task_names"].tolist(), [group])
    examples = Examples(data["concepts"].astype(float), data["concepts"], data["tasks"])
    model = Reasoner(names, epochs=4, width=8, device="cpu")
    return model.fit(examples, checkpoint_dir=folder, **options), examples


def _interrupt(step):
    if step.finished and step.finished[0] == 2:
        raise KeyboardInterrupt


def _run(line):
    result = CliRunner().invoke(cli, line.split(), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


if __name__ == "__main__":
    os.chdir(Path(__file__).parent)
    random = np.random.default_rng(0)
    age = random.integers(16, 80, 120).astype(float)
    job = random.choice(["paid", "own", "none"], 120)
    card = np.where(job == "none", "refused", np.where(age >= 45, "gold", "plain"))
    age[::11], job[5::17] = np.nan, ""
    table = {"age": age, "job": job, "owner": random.integers(0, 2, 120), "card": card}
    pd.DataFrame(table).to_csv("cards.csv", index=False, float_format="%g")
    inputs = random.normal(size=(120, 4)).astype(np.float32)
    red, green, round_ = inputs[:, 0] > 0.3, inputs[:, 0] < -0.3, inputs[:, 1] > 0
    np.savez_compressed(
        "fruit.npz",
        inputs=inputs,
        concepts=np.stack([red, green, round_], 1),
        tasks=np.stack([red & round_, green & ~round_], 1),
        concept_names=["red", "green", "round"],
        task_names=["apple", "bean"],
    )
    _run("train cards.csv --target card --cut age=18,45,65 --width 8 --epochs 20 --out table")
    _run("train fruit.npz --selector both --width 8 --epochs 40 --out arrays")
    _run("train cards.csv --target card --model senn --epochs 10 --out senn")
    for run, data in (("table", "cards.csv"), ("arrays", "fruit.npz"), ("senn", "cards.csv")):
        said = json.loads(_run(f"predict {run} {data} --held-out --format json"))
        Path(f"{run}.json").write_text(json.dumps(said) + "\n")
    _run("predict table cards.csv --trace trace.csv")
    with contextlib.suppress(KeyboardInterrupt):
        fit_fruit("interrupted", on_step=_interrupt)
    with patch("cmr_model.cli.running.finish"):  # as if it were killed before it saved
        _run(f"train cards.csv {RESUMED} --out killed")
