"""The figures on deploying in docs/figures.md. From the root of the project:

python -m benchmarks.deploy exact
python -m benchmarks.deploy compas --data-dir DIR      # DIR/compas/compas-scores-two-years*.csv
python -m benchmarks.deploy mushroom --data-dir DIR    # DIR/uci/mushroom.csv
"""

import argparse
import io
import statistics
import subprocess
import sys
import time
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.deploy.noisy import write_noisy_mushrooms
from cmr_model import load
from cmr_model.api.rows import read_held_out
from cmr_model.cli import cli
from cmr_model.model.rule_model import RuleModel
from cmr_verify import check
from cmr_verify.cli.running import status_of

SEEDS = (1, 2, 3)
HIGH_RISK = ("--target", "high_risk", "--positive", 1)


def train(out: Path, *arguments: object) -> RuleModel:
    """`cmr-model train`, quietly."""
    with redirect_stdout(log := io.StringIO()), redirect_stderr(log):
        status = status_of(cli, ["train", *map(str, arguments), "--out", str(out), "--overwrite"])
    if status:
        sys.exit(log.getvalue())
    return load(out)


def exact(data: Path, scratch: Path) -> None:
    """Whole processes that prove the right sum of the shipped MNIST+ selector."""
    files = [f"examples/mnist_add/{name}" for name in ("rulebook.json", "right_sum.prop")]
    command = [sys.executable, "-m", "cmr_verify", "check", *files, "--selector", "exact"]
    seconds = []
    for _ in range(5):
        start = time.perf_counter()
        subprocess.run(command, check=True, capture_output=True)
        seconds.append(time.perf_counter() - start)
    print(f"median {statistics.median(seconds):.2f} s, slowest {max(seconds):.2f} s")


def compas(data: Path, scratch: Path) -> None:
    """What hiding race costs, and how much of the difference between races it leaves.

    6,172 people pass ProPublica's filter, and a fifth are held out. The inputs are sex, age, race,
    priors and the charge's degree.
    """
    source, table = next(data.glob("compas/compas-scores-two-years*.csv")), scratch / "compas.csv"
    subprocess.run([sys.executable, "examples/compas/prepare.py", source, table], check=True)
    for seed in SEEDS:
        for name, options in (("free", []), ("hidden", ["--hide", "race"])):
            model = train(scratch, table, *HIGH_RISK, "--seed", seed, *options)
            report = check(scratch / "rulebook.json", "examples/compas/race.prop", selector="exact")
            test = read_held_out(model, table, {})[1]
            said = model.predict(test)
            rates = {
                race: said.tasks[said.concepts[:, model.vocabulary.concept(f"race={race}")]].mean()
                for race in ("African-American", "Caucasian")
            }
            print(
                f"seed {seed}, {name}: {report.results[0].verdict},",
                f"accuracy {model.evaluate(test).accuracy:.2%}, rated high:",
                ", ".join(f"{race} {rate:.1%}" for race, rate in rates.items()),
            )


def mushroom(data: Path, scratch: Path) -> None:
    """What a specification costs when 5% of the training labels are wrong."""
    noisy, clean, foul = scratch / "noisy.csv", scratch / "clean.csv", "properties/mushroom.prop"
    for seed in SEEDS:
        write_noisy_mushrooms(data / "uci/mushroom.csv", noisy, clean, seed)
        common = [noisy, "--target", "class", "--positive", "e", "--test-fraction", 0]
        for name, options in (("free", []), ("enforced", ["--enforce", foul])):
            model = train(scratch, *common, "--seed", seed, *options)
            verdicts = [
                check(scratch / "rulebook.json", foul, selector=kind, timeout=20).results[0].verdict
                for kind in ("free", "exact")
            ]
            accuracy = model.evaluate(model.read(clean)).accuracy
            print(f"seed {seed}, {name}: free and exact {verdicts}, accuracy {accuracy:.2%}")


BENCHMARKS = {benchmark.__name__: benchmark for benchmark in (exact, compas, mushroom)}
parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("benchmark", choices=BENCHMARKS)
parser.add_argument("--data-dir", type=Path, default=Path("data"))
arguments = parser.parse_args()
with TemporaryDirectory() as folder:
    BENCHMARKS[arguments.benchmark](arguments.data_dir, Path(folder))
