"""How time, memory and the size of a file grow with ten times the input.

    python benchmarks/growth.py [CASE ...]

A case is a function of a size. It prepares its input, and gives the steps to measure, in order.
Each size runs in a process of its own, so that the peak memory is its own. A step passes if it
grows at most 15 times, or is refused within 2 s. The status is 1 if one does not.
"""

import argparse
import random
import resource
import sys
import tempfile
import time
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import chdir
from multiprocessing import get_context
from pathlib import Path
from typing import NamedTuple

import cmr_model
from cmr_verify import Group, InputError, Rule, Rulebook, Task, certify, repair, validate
from cmr_verify.guarding.synthesis import build_guards
from cmr_verify.language.properties import parse_properties
from cmr_verify.logic.evaluate import conforms
from cmr_verify.reasons.explainer import Reasons
from cmr_verify.rulebook.model import Decision

MOST_GROWTH = 15
QUICK_REFUSAL = 2  # Seconds.

# A step gives something true if it worked: the path of a file, if that is to be measured too.
Steps = Iterator[tuple[str, Callable[[], object]]]


class Measured(NamedTuple):
    seconds: float  # Of CPU.
    megabytes: float  # The peak of the process so far.
    kilobytes: float | None  # Of the file that the step wrote.
    refused: bool


def _classes(size: int) -> Rulebook:
    """So many tasks, each with two rules on 30 concepts."""
    chance, concepts = random.Random(0), tuple(f"c{i}" for i in range(30))

    def task(name: str) -> Task:
        rules = [Rule(i, tuple(chance.sample(concepts, 2))) for i in (1, 2)]
        return Task(name, (*rules, Rule(3, never=True)))

    return Rulebook(concepts, tuple(task(f"t{i}") for i in range(size)))


def _numbers(size: int) -> Rulebook:
    """One task on two numbers. `x` has two cuts for each unit of size, and `z` has one."""
    x, z = (tuple(f"{n}>={i}" for i in range(k * size)) for n, k in (("x", 2), ("z", 1)))
    rules = Rule(1, (x[size // 2],), priority=1), Rule(2, never=True)
    return Rulebook(
        x + z, (Task("y", rules),), (Group("x", "ordered", x), Group("z", "ordered", z))
    )


def _ranges(size: int) -> str:
    """Statements of which each needs a veto of its own."""
    return "".join(f"{2 * i} <= x < {2 * i + 1} & z < {i} -> !y\n" for i in range(size))


def _certified(rulebook: Rulebook, text: str) -> Steps:
    yield "certify", lambda: certify("proof", rulebook, text=text)
    yield "validate", lambda: validate("proof", rulebook, text=text)


def tree(size: int) -> Steps:
    """Guards for a hierarchy in which each class has four children."""
    book, text = _classes(size), "".join(f"t{i} -> t{(i - 1) // 4}\n" for i in range(1, size))
    yield "guards", lambda: repair(book, text=text, guards=True, timeout=None).guards


def hierarchy(size: int) -> Steps:
    """The same where one class in five has a second parent, and the classes are in no order."""
    chance = random.Random(0)
    links = [(i, (i - 1) // 4) for i in range(1, size)]
    links += [(i, chance.randrange(i // 4)) for i in range(5, size, 5)]
    place = chance.sample(range(size), size)
    book, text = _classes(size), "".join(f"t{place[a]} -> t{place[b]}\n" for a, b in links)
    yield "guards", lambda: repair(book, text=text, guards=True, timeout=None).guards


def chain(size: int) -> Steps:
    """A certificate where each task's veto names the task before it."""
    text = "".join(f"t{i} -> t{i - 1}\n" for i in range(1, size))
    yield from _certified(repair(_classes(size), text=text, guards=True).rulebook, text)


def cmpcheck(size: int) -> Steps:
    """A certificate of one statement that compares with many constants between the cuts."""
    yield from _certified(_numbers(10), f"forall i in 1..{size}: x < 0 - i & z > i -> !y")


def cmp_reasons(size: int) -> Steps:
    """Reasons for 200 rows, under many vetoes on ranges."""
    book = _numbers(size)
    book = build_guards(book, [parse_properties(_ranges(size), book)]).added_to(book)
    chance, rows = random.Random(0), []
    for _ in range(200):
        reached = (group.concepts[: chance.randrange(len(group.concepts))] for group in book.groups)
        true = frozenset().union(*reached)
        either = Decision(true, {"y": 1}, {"y": True}), Decision(true, {"y": 2}, {"y": False})
        rows.append(next(decision for decision in either if conforms(book, decision)))

    def explain() -> object:
        reasons = Reasons(book)
        return [reasons.of(row, "y") for row in rows]

    yield "reasons", explain


def cmp_guards(size: int) -> Steps:
    """Guards for many ranges. The larger size is past the limit."""
    book = _numbers(size)
    yield "guards", lambda: build_guards(book, [parse_properties(_ranges(size), book)]).all


def cols(size: int) -> Steps:
    """Training on 2,000 rows of so many numbers, of which four matter."""
    chance = random.Random(0)
    lines = [",".join([*(f"x{i}" for i in range(size)), "y"])]
    for _ in range(2000):
        x = [round(chance.gauss(), 3) for _ in range(size)]
        score = x[0] + x[1] * x[2] + (x[3] > 0) + 0.3 * chance.gauss()
        lines.append(",".join([*map(str, x), f"k{int(score > 0.5)}"]))
    Path("table.csv").write_text("\n".join(lines))
    Path("required.prop").write_text('x0 < -1.5 -> !"y=k1"')
    train = cmr_model.train  # The import is not measured.
    yield "train", lambda: train("table.csv", "y", enforce="required.prop", out="run")


def categories(size: int) -> Steps:
    """The ONNX file of a model whose veto reads a column with so many categories."""
    chance = random.Random(0)
    numbers = [round(chance.gauss(), 2) for _ in range(2 * size)]
    rows = (f"{x},s{i % size},{int(x > 0)}\n" for i, x in enumerate(numbers))
    Path("table.csv").write_text("x,shop,y\n" + "".join(rows))
    model = cmr_model.train("table.csv", "y", categorical="shop", positive="1")
    model.veto('"y=1" <- "shop=s7"')
    yield "export", lambda: cmr_model.export(model, "model.onnx").path


CASES: dict[str, tuple[Callable[[int], Steps], int]] = {  # With the smaller size.
    "tree": (tree, 100),
    "hierarchy": (hierarchy, 400),
    "chain": (chain, 100),
    "cmpcheck": (cmpcheck, 300),
    "cmp_reasons": (cmp_reasons, 30),
    "cmp_guards": (cmp_guards, 120),
    "cols": (cols, 300),
    "categories": (categories, 500),
}


def measure(case: str, size: int) -> dict[str, Measured]:
    """Each step of a case, run in an empty folder."""
    found = {}
    warnings.simplefilter("ignore")
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        for name, step in CASES[case][0](size):
            start, made = time.process_time(), None
            try:
                if not (made := step()):
                    raise RuntimeError(f"{name} of {case} failed at size {size}")
            except InputError as error:
                print(f"{case} is refused at {size:,}: {error.message}", file=sys.stderr)
            found[name] = Measured(
                seconds=time.process_time() - start,
                megabytes=resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024,
                kilobytes=made.stat().st_size / 1024 if isinstance(made, Path) else None,
                refused=made is None,
            )
    return found


def passes(small: Measured, large: Measured) -> bool:
    if small.refused or large.refused:
        return large.seconds <= QUICK_REFUSAL and not small.refused
    costs = zip(small[:3], large[:3], strict=True)
    return all(new <= MOST_GROWTH * old for old, new in costs if old and new)


def compared(old: float | None, new: float | None, digits: int) -> str:
    return f"{old:,.{digits}f}, {new:,.{digits}f} ({new / old:.1f} times)" if old and new else ""


def main() -> int:
    parser = argparse.ArgumentParser(description="How costs grow with ten times the input.")
    parser.add_argument("cases", nargs="*", metavar="CASE", help=", ".join(CASES))
    cases = parser.parse_args().cases or list(CASES)
    if unknown := set(cases).difference(CASES):
        parser.error(f"no case is called {min(unknown)}")
    print("| Case | Step | Sizes | CPU seconds | Peak MB | File, kB | Passes |")
    print("| --- " * 7 + "|")
    status = 0
    for case in cases:
        sizes = CASES[case][1], 10 * CASES[case][1]
        with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as pool:
            smaller, larger = pool.map(measure, [case, case], sizes)
        for step, small in smaller.items():
            large = larger[step]
            cells = (
                case,
                f"{step}, refused" if large.refused else step,
                f"{sizes[0]:,}, {sizes[1]:,}",
                compared(small.seconds, large.seconds, 2),
                compared(small.megabytes, large.megabytes, 0),
                compared(small.kilobytes, large.kilobytes, 0),
                "yes" if passes(small, large) else "NO",
            )
            print("|", " | ".join(cells), "|", flush=True)
            if not passes(small, large):
                status = 1
    return status


if __name__ == "__main__":
    sys.exit(main())
