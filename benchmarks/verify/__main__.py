"""The verifier's benchmark: python benchmarks/verify [--cub FOLDER]. Prints Markdown tables.

It needs the `test` extra. Each figure has its own process, whose peak memory is given, and is the
least of up to five fresh loads. sympy's time is scaled from ten instances. On a shared machine a
gap of less than twofold may be noise.
"""

import json
import subprocess
import sys
from collections.abc import Iterator, Sequence
from compileall import compile_dir
from operator import itemgetter
from pathlib import Path
from statistics import median
from time import perf_counter
from typing import Any

import click

from cmr_verify import hazards
from measure import LIBRARIES
from workloads import ROOT, WORKLOADS

WITHOUT_CUB = ("mnist", "three-digits", "count-digits")
SAMPLED = ("mnist", "cub", "cub-x10", "three-digits")  # Where sympy can be scaled from a sample.
ROUNDS = 3
REPEATED_BELOW = 15  # Seconds. A slower measurement is made once.


def duration(seconds: float) -> str:
    for unit, size in (("s", 1), ("ms", 1e-3), ("µs", 1e-6)):
        if seconds >= size:
            return f"{float(f'{seconds / size:.3g}'):,g} {unit}"
    return "0"


def measure(name: str, contender: str, cub: str, limit: float) -> dict[str, Any] | None:
    command = [sys.executable, str(Path(__file__).with_name("measure.py")), name, contender, cub]
    try:
        return dict(json.loads(subprocess.check_output(command, timeout=limit)))
    except subprocess.TimeoutExpired:
        return None


def quickest(name: str, contenders: Sequence[str], cub: str, limit: float) -> dict[str, Any]:
    """Each contender's best result. They take turns, so that a slow spell favours none of them."""
    best = {c: measure(name, c, cub, limit) for c in contenders if c != "sympy" or name in SAMPLED}
    for contender in [*best] * (ROUNDS - 1):
        result = best[contender]
        if result and result["seconds"] < REPEATED_BELOW:
            again = measure(name, contender, cub, limit) or result
            best[contender] = min(result, again, key=itemgetter("seconds"))
    return best


def cells(name: str, contenders: Sequence[str], cub: str, limit: float) -> Iterator[str]:
    """A time for each contender, then the first one's memory. All must give the same verdicts."""
    best, agreed = quickest(name, contenders, cub, limit), None
    for contender in contenders:
        if not (result := best.get(contender)):
            yield f"> {duration(limit)}" if contender in best else "-"
        elif contender == "sympy":
            yield "~" + duration(result["seconds"])
        elif "unknown" in result["verdicts"]:
            yield "unknown"
        elif result["verdicts"] != (agreed := agreed or result["verdicts"]):
            raise click.ClickException(f"{contender} gives other verdicts on {name}")
        else:
            yield duration(result["seconds"])
    first = best.get(contenders[0])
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
    if cub:
        workload, start = WORKLOADS["cub"](Path(cub)), perf_counter()
        found = sum(len(r.hazards) for r in hazards(workload.rulebook, text=workload.text).results)
        click.echo(f"{found:,} hazards of cub: {duration(perf_counter() - start)}")
    compile_dir(ROOT / "cmr_verify", quiet=1)  # As an installation does.
    times = [readme_check() for _ in range(51)]
    click.echo(
        f"The README's check: least {duration(min(times))}, median {duration(median(times))}"
    )


main()
