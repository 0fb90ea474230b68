"""The benchmark's problems, each as property text for us and as plain lists for the scripts."""

from collections.abc import Callable, Iterator
from itertools import product
from pathlib import Path
from typing import NamedTuple

from cmr_verify import Group, Rule, Rulebook, Task

ROOT = Path(__file__).resolve().parents[2]

# The names of an instance `a & b -> !c`, in that order. They must not all be true.
Instance = tuple[str, ...]


class Workload(NamedTuple):
    rulebook: Rulebook
    text: str
    # The instances of each statement. None stands for `at_most(1, tasks)`.
    statements: Callable[[], Iterator[list[Instance] | None]]


def mnist(_: Path) -> Workload:
    """The paper's property on the shipped rulebook: 3,420 instances."""
    rulebook = Rulebook.load(ROOT / "examples/mnist_add/rulebook.json")
    text = (
        "forall y in tasks, k in 0..1, i in 0..9, j in 0..9 where i != j: y & d{k}_{j} -> !d{k}_{i}"
    )

    def statements() -> Iterator[list[Instance]]:
        cases = product(rulebook.task_by_name, range(2), range(10), range(10))
        yield [(y, f"d{k}_{j}", f"d{k}_{i}") for y, k, i, j in cases if i != j]

    return Workload(rulebook, text, statements)


def _birds(folder: Path, copies: int) -> tuple[Rulebook, dict[str, list[float]]]:
    """Three rules a species, of rising strictness, from how often each attribute was seen.

    Each further copy of a species has its attributes rotated, so that no two tasks are alike.
    """
    lines = (folder / "class_attribute_labels_continuous.txt").read_text().splitlines()
    rows = [[float(cell) for cell in line.split()] for line in lines]
    concepts = [f"attribute_{i}" for i in range(len(rows[0]))]
    seen = {
        f"bird_{copy}_{species}": row[copy:] + row[:copy]
        for copy in range(copies)
        for species, row in enumerate(rows)
    }

    def rule(number: int, row: list[float], often: float, seldom: float) -> Rule:
        pairs = list(zip(concepts, row, strict=True))
        positive = tuple(concept for concept, share in pairs if share >= often)
        return Rule(number, positive, tuple(concept for concept, share in pairs if share < seldom))

    cuts = [(1, 80, 2), (2, 65, 5), (3, 50, 10)]
    tasks = [Task(y, tuple(rule(n, row, *cut) for n, *cut in cuts)) for y, row in seen.items()]
    return Rulebook(tuple(concepts), tuple(tasks)), seen


def _never_has(rulebook: Rulebook, lists: list[tuple[str, list[str]]]) -> Workload:
    text = "\n".join(f"forall a in [{', '.join(names)}]: {y} -> !a" for y, names in lists)
    return Workload(rulebook, text, lambda: ([(y, a) for a in names] for y, names in lists))


def _seen_below(rulebook: Rulebook, row: list[float], share: float) -> list[str]:
    return [concept for concept, seen in zip(rulebook.concepts, row, strict=True) if seen < share]


def cub(folder: Path, copies: int = 1) -> Workload:
    """A statement a species: it never has an attribute that was seen on under 2% of its birds."""
    rulebook, seen = _birds(folder, copies)
    return _never_has(rulebook, [(y, _seen_below(rulebook, row, 2)) for y, row in seen.items()])


def violated(folder: Path, copies: int = 1) -> Workload:
    """Ten false statements a species: it never has one of its commonest attributes."""
    rulebook, seen = _birds(folder, copies)
    ranked = {y: sorted(zip(row, rulebook.concepts, strict=True)) for y, row in seen.items()}
    claims = [(y, concept) for y in seen for _, concept in ranked[y][-10:]]
    text = "\n".join(f"{y} -> !{concept}" for y, concept in claims)
    return Workload(rulebook, text, lambda: ([claim] for claim in claims))


def violated_lists(folder: Path) -> Workload:
    """As `cub`, with a bound of 20%, which the rules do not keep."""
    rulebook, seen = _birds(folder, 1)
    return _never_has(rulebook, [(y, _seen_below(rulebook, row, 20)) for y, row in seen.items()])


def three_digits(_: Path) -> Workload:
    """1,000 rules add three digits, and never give a wrong sum: 27,000 instances."""
    groups = [
        Group(f"d{k}", "exactly_one", tuple(f"d{k}_{i}" for i in range(10))) for k in range(3)
    ]
    concepts = tuple(concept for group in groups for concept in group.concepts)
    digits = {
        row: tuple(f"d{k}_{i}" for k, i in enumerate(row)) for row in product(range(10), repeat=3)
    }

    def task(total: int) -> Task:
        bodies = [names for row, names in digits.items() if sum(row) == total]
        rules = (
            Rule(n, b, tuple(c for c in concepts if c not in b)) for n, b in enumerate(bodies, 1)
        )
        return Task(f"sum_{total}", tuple(rules))

    def statements() -> Iterator[list[Instance]]:
        cases = product(digits.items(), range(28))
        yield [(*names, f"sum_{s}") for (row, names), s in cases if s != sum(row)]

    text = (
        "forall a in 0..9, b in 0..9, c in 0..9, s in 0..27 where s != a + b + c: "
        "d0_{a} & d1_{b} & d2_{c} -> !sum_{s}"
    )
    return Workload(
        Rulebook(concepts, tuple(map(task, range(28))), tuple(groups)), text, statements
    )


def _one_task(rulebook: Rulebook) -> Workload:
    return Workload(rulebook, "at_most(1, tasks)", lambda: iter([None]))


WORKLOADS: dict[str, Callable[[Path], Workload]] = {
    "mnist": mnist,
    "cub": cub,
    "cub-x10": lambda folder: cub(folder, 10),
    "three-digits": three_digits,
    "violated": violated,
    "violated-x10": lambda folder: violated(folder, 10),
    "violated-lists": violated_lists,
    "count-digits": lambda folder: _one_task(three_digits(folder).rulebook),
    "count-cub": lambda folder: _one_task(_birds(folder, 1)[0]),
}
