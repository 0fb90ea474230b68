"""The verifier's benchmark: python benchmarks/verify [--cub FOLDER]. Prints Markdown tables."""

import json
import subprocess
import sys
from collections.abc import Iterator, Sequence
from compileall import compile_dir
from pathlib import Path
from statistics import median
from time import perf_counter

import click

from measure import LIBRARIES
from workloads import ROOT, WORKLOADS

WITHOUT_CUB = ("mnist", "three-digits", "count-digits")
SAMPLED = ("mnist", "cub", "cub-x10", "three-digits")  # Where sympy can be scaled from a sample.


def duration(seconds: float) -> str:
    for unit, size in (("s", 1), ("ms", 1e-3), ("µs", 1e-6)):
        if seconds >= size:
            return f"{float(f'{seconds / size:.3g}'):,g} {unit}"
    return "0"


def cells(name: str, contenders: Sequence[str], cub: str, limit: float) -> Iterator[str]:
    """A time for each contender, then the first one's memory. All must give the same verdicts."""
    first = None
    for contender in contenders:
        if contender == "sympy" and name not in SAMPLED:
            yield "-"
            continue
        command = [
            sys.executable,
            str(Path(__file__).with_name("measure.py")),
            name,
            contender,
            cub,
        ]
        try:
            result = json.loads(subprocess.check_output(command, timeout=limit))
        except subprocess.TimeoutExpired:
            yield f"> {duration(limit)}"
            continue
        first = first or result
        if "unknown" in result.get("verdicts", ()):
            yield "unknown"
        elif result.get("verdicts", first["verdicts"]) != first["verdicts"]:
            raise click.ClickException(f"{contender} gives other verdicts on {name}")
        else:
            yield ("~" if contender == "sympy" else "") + duration(result["seconds"])
    yield f"{first['megabytes']:.0f} MB" if first else "-"


def table(names: Sequence[str], contenders: Sequence[str], cub: str, limit: float) -> None:
    click.echo(f"| Workload | {' | '.join(contenders)} | Peak memory, {contenders[0]} |")
    click.echo("| --- " * (len(contenders) + 2) + "|")
    for name in names:
        if cub or name.split(",")[0] in WITHOUT_CUB:
            click.echo(f"| {name} | {' | '.join(cells(name, contenders, cub, limit))} |")
    click.echo()


def readme_check() -> float:
    files = ["examples/mnist_add/rulebook.json", "properties/mnist_add.prop"]
    start = perf_counter()
    subprocess.check_output(
        [Path(sys.executable).with_name("cmr-verify"), "check", *files], cwd=ROOT
    )
    return perf_counter() - start


@click.command(help=__doc__)
@click.option("--cub", default="", help="The folder of class_attribute_labels_continuous.txt.")
@click.option("--limit", default=30.0, show_default=True, help="Seconds for one measurement.")
@click.option("--only", multiple=True, type=click.Choice(list(LIBRARIES)), help="These contenders.")
def main(cub: str, limit: float, only: tuple[str, ...]) -> None:
    contenders = [name for name in LIBRARIES if name in only or not only]
    table(list(WORKLOADS), contenders, cub, limit)
    if quick := [name for name in contenders if name in ("sat", "z3-script")]:
        table(
            [f"{n}, {mode}" for n in ("mnist", "cub") for mode in ("new", "repeated")],
            quick,
            cub,
            limit,
        )
    compile_dir(ROOT / "cmr_verify", quiet=1)  # As an installation does.
    click.echo(f"The README's check: {duration(median(readme_check() for _ in range(11)))}")


main()
