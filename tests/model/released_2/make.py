"""Made the files beside it from synthetic data, with commit aed6336 on the PYTHONPATH.

They stand for what users have stored with that release, so they are never made again.
"""

import contextlib
import json
import os
from pathlib import Path

import numpy as np
import pandas as pd
from click.testing import CliRunner

from cmr_model import train
from cmr_model.cli import cli

LOANS = """\
property no_minors: age < 18 -> !"approved=yes"
property no_job: "job=none" -> !"approved=yes"
property rich: income > 90 & age >= 18 & !"job=none" -> "approved=yes"
property more_helps: increasing("approved=yes", group(income))
property blind: independent("approved=yes", group(sex))
"""
FRUIT = "property ripe: green -> !apple\nproperty beans: green & !round -> bean\n"


def train_fruit(folder, **options):
    """The call that made the network, and that left the checkpoint."""
    here = Path(__file__).parent
    settings = {"width": 8, "epochs": 30, "learning_rate": 0.02, "device": "cpu"}
    return train(here / "fruit.npz", enforce=here / "fruit.prop", out=folder, **settings, **options)


def _interrupt(step):
    if step.finished and step.finished[0] == 2:
        raise KeyboardInterrupt


def _run(line):
    result = CliRunner().invoke(cli, line.split(), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


def _write_fruit(name, size, random):
    inputs = random.normal(size=(size, 4)).astype(np.float32)
    red, green, round_ = inputs[:, 0] > 0.3, inputs[:, 0] < -0.3, inputs[:, 1] > 0
    np.savez_compressed(
        name,
        inputs=inputs,
        concepts=np.stack([red, green, round_], 1),
        tasks=np.stack([red & round_, green & ~round_], 1),
        concept_names=["red", "green", "round"],
        task_names=["apple", "bean"],
    )


if __name__ == "__main__":
    os.chdir(Path(__file__).parent)
    random = np.random.default_rng(0)
    age, income = random.integers(14, 80, 200), random.integers(10, 100, 200)
    job, debt = random.choice(["paid", "own", "none"], 200), random.random(200).round(2)
    approved = (age >= 18) & (job != "none") & ((income > 90) | (income > 45) & (debt < 0.6))
    debt[::13] = np.nan
    table = {"age": age, "income": income, "job": job, "debt": debt}
    table |= {"sex": random.choice(["f", "m"], 200), "approved": np.where(approved, "yes", "no")}
    pd.DataFrame(table).to_csv("loans.csv", index=False, float_format="%g")
    Path("loans.prop").write_text(LOANS)
    Path("fruit.prop").write_text(FRUIT)
    _write_fruit("fruit.npz", 200, random)
    _write_fruit("fresh.npz", 200, random)

    _run("train loans.csv --target approved --positive yes --enforce loans.prop --out list")
    _run("export list --require loans.prop --output list.onnx")
    train_fruit("unedited")
    _run("edit unedited --threshold round 0.6 --forbid-in apple 2 green positive --out network")
    _run("calibrate network fresh.npz --level 0.05")
    _run("export network --require fruit.prop --output network.onnx")
    for run, data in (("list", "loans"), ("network", "fruit")):
        suffix = "csv" if run == "list" else "npz"
        line = f"predict {run} {data}.{suffix} --held-out --require {data}.prop --no-reasons"
        Path(f"{run}.json").write_text(json.dumps(json.loads(_run(f"{line} --format json"))) + "\n")
    with contextlib.suppress(KeyboardInterrupt):
        train_fruit("interrupted", on_step=_interrupt)
