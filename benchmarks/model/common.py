"""What the model benchmarks share: their options, and results as mean and standard error."""

import argparse
import json
import statistics
from collections.abc import Mapping, Sequence
from dataclasses import fields
from pathlib import Path
from typing import Any

from cmr_model.core.problem import Problem
from cmr_model.core.settings import Schedule
from cmr_verify import Rulebook

ROOT = Path(__file__).resolve().parents[2]
RESULTS = Path(__file__).with_name("results")

Figures = dict[str, float]


def parser(description: str | None) -> argparse.ArgumentParser:
    """The options of a benchmark on real data."""
    options = argparse.ArgumentParser(description=description)
    options.add_argument("--data-dir", type=Path, required=True)
    options.add_argument("--seeds", type=int, nargs="+", default=[1, 2, 3])
    return options


def schedule_of(problem: Problem[Any], seed: int) -> Schedule:
    """The problem's own schedule, for another kind of network."""
    shared = {field.name for field in fields(Schedule)} & problem.settings.keys()
    return Schedule(seed=seed, device="cpu", **{key: problem.settings[key] for key in shared})


class Results:
    """Figures by row and seed. `results/<name>.json` is rewritten as each arrives."""

    def __init__(self, name: str) -> None:
        self.path = RESULTS / f"{name}.json"
        self.rows: dict[str, dict[int, Figures]] = {}

    def add(self, row: str, seed: int, figures: Mapping[str, float]) -> None:
        """Record and show one run."""
        rounded = {key: round(value, 3) for key, value in figures.items()}
        self.rows.setdefault(row, {})[seed] = rounded
        print(f"{row}, seed {seed}: {rounded}", flush=True)
        lines = (f"  {json.dumps(key)}: {json.dumps(runs)}" for key, runs in self.rows.items())
        self.path.parent.mkdir(exist_ok=True)
        self.path.write_text("{\n" + ",\n".join(lines) + "\n}\n")

    def show(self) -> None:
        """Print every figure as mean ± standard error."""
        for row, runs in self.rows.items():
            for key in next(iter(runs.values())):
                mean, error = mean_and_error([run[key] for run in runs.values()])
                print(f"{row:44} {key:24} {mean:8.2f} ± {error:.2f}")


def mean_and_error(values: Sequence[float]) -> tuple[float, float]:
    """The mean and its standard error, as the paper reports them."""
    spread = statistics.stdev(values) if len(values) > 1 else 0.0
    return statistics.fmean(values), spread / len(values) ** 0.5


def bodies(rulebook: Rulebook) -> set[tuple[str, frozenset[str], frozenset[str]]]:
    """Each rule that can fire, as its task and its positive and negative concepts."""
    return {
        (task.name, frozenset(rule.positive), frozenset(rule.negative))
        for task in rulebook.tasks
        for rule in task.rules
        if not rule.never
    }
