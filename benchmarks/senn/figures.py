"""Every figure on SENN in docs/figures.md.

    python benchmarks/senn/figures.py --data-dir DATA --runs SCRATCH [mnist compas uci cifar10]

Each result is added to results/PART.json as it arrives, and is not measured again: delete the file
and the scratch runs to start afresh. plots.py draws and tabulates the results.

Seeds also set the splits. COMPAS is ProPublica's data as FairML prepared them, with columns scaled
to 0-1; the paper's filter drops the 213 of 6,172 rows whose label differs from that of 80% of
identical rows. With about 600 test rows, one split can be off by three points, and the UCI sets
have only 18 to 77. The CIFAR-10 subset has 2,000 test images, decoded from JPEG.
"""

import argparse
import json
import statistics
import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

import torch
from sklearn.linear_model import LogisticRegression

from cmr_model import Audit, SelfExplainer, measure_stability
from cmr_model.core.problem import Problem
from cmr_model.core.splits import split
from cmr_model.data.choices import Choices
from cmr_model.data.features import load_problem
from cmr_model.learn.neural.examples import Examples
from cmr_model.research.audit.report import SEARCHES
from cmr_model.research.senn import recipes
from cmr_verify.files import write_atomically

RESULTS = Path(__file__).with_name("results")
SEEDS = (1, 2, 3)
PENALTIES = (2e-4, 1, 0, 1e-2)
UCI = {
    "breast-cancer-wisconsin": Choices(("class",)),
    "ionosphere": Choices(("class",)),
    "heart-cleveland": Choices(("num",), cuts=("num=1",)),
    "pima-diabetes": Choices(("class",)),
    "wine": Choices(("class",)),
}

Figures = dict[str, Any]
Jobs = Iterator[tuple[str, Callable[[int], Figures]]]


def mnist(data: Path, runs: Path) -> Jobs:
    def job(penalty: float, seed: int) -> Figures:
        problem = recipes.prepare("mnist", data, seed)
        model, figures = trained(problem, runs / f"mnist-{penalty:g}-{seed}", seed, penalty=penalty)
        return figures | medians(measure_stability(model, problem.test, samples=5))

    return ((f"{penalty:g}", partial(job, penalty)) for penalty in PENALTIES)


def compas(data: Path, runs: Path) -> Jobs:
    def job(recipe: str, penalty: float, seed: int) -> Figures:
        problem = recipes.prepare(recipe, data, seed)
        folder = runs / f"{recipe}-{penalty:g}-{seed}"
        model, figures = trained(problem, folder, seed, penalty=penalty)
        return figures | {"logistic": logistic(model, problem)} | twins(model, problem)

    for recipe, penalty in product(("compas", "compas-unfiltered"), (0.01, 0, 0.1)):
        yield f"{recipe} {penalty:g}", partial(job, recipe, penalty)


def uci(data: Path, runs: Path) -> Jobs:
    def job(name: str, seed: int) -> Figures:
        problem = load_problem(data / "uci" / f"{name}.csv", UCI[name]).map(Examples.of)
        rest, test = split(problem.train, recipes.TEST, seed)
        train, validation = split(rest, recipes.VALIDATION, seed)
        problem = replace(problem, train=train, validation=validation, test=test)
        model, figures = trained(problem, runs / f"{name}-{seed}", seed)
        # One search and one budget for all, or the comparison would be of the searches.
        methods = ("relevances", "contributions", "lime", "shap")
        found = measure_stability(model, test, methods=methods, samples=4, calls=40, black_box=True)
        ratios = {each.method: [pair.ratio for pair in each.continuous] for each in found.methods}
        return figures | medians(found) | {"logistic": logistic(model, problem), "ratios": ratios}

    return ((name, partial(job, name)) for name in UCI)


def cifar10(data: Path, runs: Path) -> Jobs:
    def job(seed: int) -> Figures:
        problem = recipes.prepare("cifar10-subset", data, seed)
        return trained(problem, runs / f"cifar10-subset-{seed}", seed, mixed_precision="bf16")[1]

    yield "subset", job


def trained(
    problem: Problem, folder: Path, seed: int, **settings: Any
) -> tuple[SelfExplainer, Figures]:
    """The model that `cmr-model train` gives, its test accuracy, and the CPU time it took."""
    if not (folder / "manifest.json").exists():
        model, start = (
            SelfExplainer.for_problem(problem, seed=seed, **settings),
            time.process_time(),
        )
        model.fit(problem.train, problem.validation)
        model.provenance["cpu_seconds"] = time.process_time() - start
        model.save(folder)
    model = SelfExplainer.load(folder)
    return model, {"accuracy": 100 * model.evaluate(problem.test).accuracy, **model.provenance}


def logistic(model: SelfExplainer, problem: Problem) -> float:
    """The test accuracy of logistic regression on the same scaled rows."""
    train, test = (
        (
            model.module.scaler(p.inputs),
            p.tasks.argmax(1) if p.tasks.shape[1] > 1 else p.tasks[:, 0],
        )
        for p in (problem.train, problem.test)
    )
    return 100 * LogisticRegression(max_iter=1000).fit(*train).score(*test)


def twins(model: SelfExplainer, problem: Problem) -> Figures:
    """How θ differs between each test row and the same row with `African_American` changed."""
    names, rows = model.concepts, problem.test.inputs
    others = [names.index(name) for name in ("Asian", "Hispanic", "Native_American", "Other")]
    rows = rows[rows[:, others].sum(1) == 0]  # for the rest, the twin could not exist
    pair = rows.repeat(2, 1, 1)
    pair[:, :, names.index("African_American")] = torch.tensor([[0.0], [1.0]])
    said = [model.predict(side) for side in pair]
    relevances = torch.stack([torch.from_numpy(side.relevances[:, 0]) for side in said])
    changes = (relevances[0] - relevances[1]).norm(dim=1)
    return {
        "median change": float(changes.median()),
        "largest change": float(changes.max()),
        "decisions changed": 100 * float((said[0].tasks != said[1].tasks).mean()),
        "names": names,
        "worst pair": relevances[:, changes.argmax()].tolist(),
    }


def medians(found: Audit) -> Figures:
    """Over the audited inputs."""
    figures = {}
    for each in found.methods:
        values = {name: [pair.ratio for pair in getattr(each, name)] for name in SEARCHES}
        for name, some in (values | {"faithfulness": each.faithfulness}).items():
            if some:
                figures[f"{each.method} {name}"] = statistics.median(some)
    return figures


def main() -> None:
    parts = {part.__name__: part for part in (mnist, compas, uci, cifar10)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(parts))
    parser.add_argument("--data-dir", type=Path, required=True)
    parser.add_argument("--runs", type=Path, required=True)
    given = parser.parse_args()
    for part in given.parts:
        path = RESULTS / f"{part}.json"
        done = json.loads(path.read_text()) if path.exists() else {}
        for row, job in parts[part](given.data_dir, given.runs):
            for seed in SEEDS:
                if (key := f"{row}/{seed}") not in done:
                    text = json.dumps(job(seed))
                    done[key] = json.loads(text, parse_float=lambda n: float(f"{float(n):.5g}"))
                    lines = (f"  {json.dumps(k)}: {json.dumps(v)}" for k, v in done.items())
                    write_atomically(path, "{\n" + ",\n".join(lines) + "\n}\n")
                    print(part, key, done[key]["accuracy"], flush=True)


if __name__ == "__main__":
    main()
