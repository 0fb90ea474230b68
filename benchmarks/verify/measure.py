"""One measurement, in a process of its own: measure.py WORKLOAD CONTENDER CUB_FOLDER."""

import gc
import json
import random
import resource
import sys
from collections.abc import Callable
from functools import partial
from importlib import import_module
from pathlib import Path
from statistics import median
from time import perf_counter

from cmr_verify import Theory, check, entails
from scripts import SCRIPTS
from workloads import WORKLOADS, Instance, Workload

LIBRARIES = {
    "sat": "cmr_verify.engines.sat",
    "smt": "cmr_verify.engines.smt",
    "naive": "cmr_verify.engines.naive",
    "pysat-script": "pysat.card",
    "z3-script": "z3",
    "sympy": "sympy",
}
SYMPY_SAMPLE = 10
WARM_QUERIES = 1700


def timed(run: Callable[[Workload], object], load: Callable[[], Workload]) -> dict[str, object]:
    """The least of five runs, or of those that start within four seconds; each on a new load."""
    times: list[float] = []
    while len(times) < 5 and sum(times) < 4:
        workload = load()
        gc.collect()
        start = perf_counter()
        verdicts = run(workload)
        times.append(perf_counter() - start)
        del workload
    return {"seconds": min(times), "verdicts": verdicts}


def sample(workload: Workload, size: int) -> tuple[list[Instance], int]:
    """Some of the instances, and how many there are."""
    instances = [i for statement in workload.statements() for i in statement or ()]
    return random.Random(0).sample(instances, min(size, len(instances))), len(instances)


def whole(load: Callable[[], Workload], contender: str) -> dict[str, object]:
    """From a loaded rulebook and the properties to all the verdicts."""

    def engine(workload: Workload) -> list[str]:
        report = check(workload.rulebook, text=workload.text, engine=contender)
        return [result.verdict for result in report.results]

    def script(workload: Workload) -> list[str]:
        holds = SCRIPTS[contender](workload.rulebook)
        passed = (all(map(holds, statement or [None])) for statement in workload.statements())
        return ["holds" if each else "violated" for each in passed]

    if contender != "sympy":
        return timed(script if contender in SCRIPTS else engine, load)
    workload = load()
    instances, count = sample(workload, SYMPY_SAMPLE)
    holds, start = SCRIPTS[contender](workload.rulebook), perf_counter()
    assert all(map(holds, instances))
    return {"seconds": (perf_counter() - start) * count / len(instances)}


def warm(workload: Workload, contender: str, repeated: bool) -> dict[str, object]:
    """The time of a query, after as many others: new formulas, or a hundred asked over and over."""
    instances, _ = sample(workload, 2 * WARM_QUERIES)
    earlier, asked = instances[:WARM_QUERIES], instances[WARM_QUERIES:]
    if repeated:
        asked = earlier[-100:] * (WARM_QUERIES // 100)
    theory = Theory(workload.rulebook)

    def ours(instance: Instance) -> bool:
        return entails(theory, f"{' & '.join(instance[:-1])} -> !{instance[-1]}")

    holds = SCRIPTS[contender](workload.rulebook) if contender in SCRIPTS else ours
    verdicts, times = list(map(holds, earlier)), []
    for first in range(0, WARM_QUERIES, 100):
        start = perf_counter()
        verdicts += map(holds, asked[first : first + 100])
        times.append((perf_counter() - start) / 100)
    return {"seconds": median(times), "verdicts": verdicts}


if __name__ == "__main__":
    name, contender, folder = sys.argv[1:]
    import_module(LIBRARIES[contender])
    name, _, mode = name.partition(", ")
    load = partial(WORKLOADS[name], Path(folder))
    result = warm(load(), contender, mode == "repeated") if mode else whole(load, contender)
    unit = 2**20 if sys.platform == "darwin" else 2**10
    result["megabytes"] = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / unit
    print(json.dumps(result))
