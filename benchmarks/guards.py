"""The time to build guards, and to repair with many rows: python benchmarks/guards.py."""

import random
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from time import perf_counter, process_time

from cmr_verify import Group, Rule, Rulebook, Task, repair
from cmr_verify.guarding.synthesis import build_guards
from cmr_verify.language.properties import parse_properties
from cmr_verify.rulebook.model import Decision
from cmr_verify.traces import write_trace

TASKS, CONCEPTS, ROWS = 200, 312, 30_000
SEEDS = (0, 1, 2)


def statements(chance: random.Random, exclusive: bool) -> Iterator[str]:
    """A "never" and an "always" for each task. For classes, no two "always" apply together."""
    for task in range(TASKS):
        a, b, c, d, e = (f"c{i}" for i in chance.sample(range(8, CONCEPTS), 5))
        code = [f"{'!' * (task >> bit & 1)}c{bit}" for bit in range(8)] if exclusive else [d, e]
        yield f"{a} & {b} & !{c} -> !y{task}"
        yield f"{' & '.join(code)} & {c} -> y{task}"
    if exclusive:
        yield "exactly(1, tasks)"


def guards(exclusive: bool, seed: int, folder: Path) -> Callable[[], str]:
    tasks = tuple(Task(f"y{i}", (Rule(1, never=True),)) for i in range(TASKS))
    outline = Rulebook(tuple(f"c{i}" for i in range(CONCEPTS)), tasks)
    text = "\n".join(statements(random.Random(seed), exclusive))
    return lambda: f"{len(build_guards(outline, [parse_properties(text, outline)]).all)} guards"


def rows(seed: int, folder: Path) -> Callable[[], str]:
    """A table of 10 numbers, 10 categories and 10 flags, and a model of three rules."""
    chance = random.Random(seed)
    numbers = [Group(f"n{i}", "ordered", tuple(f"n{i}>={v}" for v in range(7))) for i in range(10)]
    kinds = [Group(f"k{i}", "at_most_one", tuple(f"k{i}={v}" for v in "abcd")) for i in range(10)]
    flags = [f"b{i}" for i in range(10)]
    rules = Rule(1, ("n0>=3", "k0=a")), Rule(2, ("k1=c",), ("b1",)), Rule(3, ("b0",), ("n1>=1",))
    groups = (*numbers, *kinds)
    book = Rulebook((*(c for g in groups for c in g.concepts), *flags), (Task("y", rules),), groups)

    def row() -> Decision:
        true = {c for group in numbers for c in group.concepts[: chance.randrange(8)]}
        true |= {chance.choice(group.concepts) for group in kinds}
        true |= {flag for flag in flags if chance.random() < 0.5}
        rule = max(rules, key=lambda each: each.fires(true))
        return Decision(frozenset(true), {"y": rule.id}, {"y": rule.fires(true)})

    write_trace(folder / "rows.csv", book, (row() for _ in range(ROWS)))

    def run() -> str:
        found = repair(book, text="b2 & k2 == a -> !y", data=folder / "rows.csv")
        return f"{found.lost_rows:,} rows lost{'' if found.cheapest else ', not proved least'}"

    return run


def main() -> None:
    workloads: dict[str, Callable[[int, Path], Callable[[], str]]] = {
        f"Guards for {TASKS} tasks": partial(guards, False),
        f"Guards for {TASKS} classes of one set": partial(guards, True),
        f"Repair with {ROWS:,} rows": rows,
    }
    print("| Workload | Seed | Seconds | CPU seconds | Result |\n| --- | --- | --- | --- | --- |")
    with tempfile.TemporaryDirectory() as folder:
        for name, prepare in workloads.items():
            for seed in SEEDS:
                run = prepare(seed, Path(folder))
                wall, cpu = perf_counter(), process_time()
                result = run()
                times = f"{perf_counter() - wall:.1f} | {process_time() - cpu:.1f}"
                print(f"| {name} | {seed} | {times} | {result} |", flush=True)


if __name__ == "__main__":
    main()
