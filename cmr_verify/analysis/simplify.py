"""For each task, short formulas for where it can be true and where it must be.

Where a task's guards name other tasks, its formulas do too.
"""

from collections.abc import Iterator, Sequence
from importlib.util import find_spec
from itertools import combinations, pairwise, starmap

from cmr_verify.analysis.allowing import Allowing, forcing
from cmr_verify.analysis.espresso import Cube, Espresso
from cmr_verify.analysis.results import Simplified
from cmr_verify.deadline import NEVER, Deadline
from cmr_verify.encoding.theory import groups_of
from cmr_verify.engines.base import Unsat
from cmr_verify.engines.sat import SatEngine
from cmr_verify.engines.solver import Solver
from cmr_verify.errors import InputError, InternalError, UnknownError
from cmr_verify.logic.formula import (
    FALSE,
    TRUE,
    Formula,
    atom,
    conjunction,
    disjunction,
    literal,
    names_in,
)
from cmr_verify.rulebook.model import Group, Rule, Rulebook, Task


def simplify(
    rulebook: Rulebook, tasks: Sequence[Task], seconds: float | None
) -> Iterator[Simplified]:
    """Give Espresso so many seconds for each formula."""
    if find_spec("pyeda") is None:
        raise InputError(
            "simplify needs pyeda, which needs a C compiler",
            'in a clone, run: CFLAGS=-Wno-incompatible-pointer-types pip install ".[pyeda]"',
        )
    engine, espresso, allowing = SatEngine(rulebook), _Espresso(seconds), Allowing(rulebook)

    def shortest(meaning: Formula, cubes: list[Cube] | None) -> Formula:
        if engine.model([meaning], NEVER) is None:
            return FALSE
        if engine.model([~meaning], NEVER) is None:
            return TRUE
        try:
            cubes = cubes or _cover(meaning, allowing, Deadline(seconds))
        except UnknownError:
            espresso.gave_up = True
            return meaning
        formula = _formula(
            [_said_plainly(c, rulebook) for c in espresso.minimise(cubes, rulebook)], rulebook
        )
        if engine.model([formula ^ meaning], NEVER) is not None:
            raise InternalError(f"the simplified {formula!r} is not equivalent to the rules")
        return formula

    try:
        for task in tasks:
            espresso.gave_up = False
            cubes = [_cube(rule) for rule in task.rules if not rule.never]
            together = {concept: value for cube in cubes for concept, value in cube.items()}
            plain = task.name not in rulebook.guarded
            can = shortest(allowing.can(task.name, True), cubes if plain else None)
            must = shortest(allowing.must(task.name), [together] if plain else None)
            yield Simplified(task.name, can, must, not espresso.gave_up)
    finally:
        espresso.process.stop()


def _cover(meaning: Formula, allowing: Allowing, deadline: Deadline) -> list[Cube]:
    """Cubes that together are a formula, wherever the groups are met."""
    solver, cubes, left = Solver(), [], [meaning]
    solver.require(allowing.valid)
    names = allowing.rulebook.in_order(names_in(meaning))
    variables = {name: solver.literal(atom(name)) for name in names}
    while not isinstance(model := solver.solve(left, deadline), Unsat):
        cubes.append(dict(forcing(solver, meaning, names, model.true_among(variables), deadline)))
        left.append(~conjunction(starmap(literal, cubes[-1].items())))
        deadline.check()
    return cubes


def _cube(rule: Rule) -> Cube:
    return dict.fromkeys(rule.positive, True) | dict.fromkeys(rule.negative, False)


def _said_plainly(cube: Cube, rulebook: Rulebook) -> Cube:
    """Espresso knows no groups, and may name a member by denying all the others."""
    for group in groups_of(cube, rulebook):
        left = [concept for concept in group.concepts if cube.get(concept) is not False]
        if group.kind == "exactly_one" and len(left) == 1:
            cube = {c: v for c, v in cube.items() if c not in group.concepts} | {left[0]: True}
    return cube


def _formula(cubes: list[Cube], rulebook: Rulebook) -> Formula:
    rows = sorted(sorted((rulebook.position[c], c, value) for c, value in q.items()) for q in cubes)
    terms = [[literal(concept, value) for _, concept, value in row] for row in rows]
    products = [term[0] if len(term) == 1 else conjunction(term) for term in terms]
    return products[0] if len(products) == 1 else disjunction(products)


def _impossible(group: Group) -> Iterator[Cube]:
    """Cubes that together hold the inputs that a group rules out."""
    if group.kind == "ordered":
        yield from ({earlier: False, later: True} for earlier, later in pairwise(group.concepts))
        if group.missing:
            yield {group.missing: True, group.concepts[0]: True}
        return
    yield from ({one: True, other: True} for one, other in combinations(group.concepts, 2))
    if group.kind == "exactly_one":
        yield dict.fromkeys(group.concepts, False)


class _Espresso:
    """Minimises under a rulebook's groups, and remembers whether time ran out."""

    def __init__(self, seconds: float | None) -> None:
        self.seconds, self.process, self.gave_up = seconds, Espresso(), False

    def minimise(self, cubes: list[Cube], rulebook: Rulebook) -> list[Cube]:
        """A prime and irredundant cover; the cubes as they are if time runs out."""
        used = {concept for cube in cubes for concept in cube}
        groups = groups_of(used, rulebook)
        names = rulebook.in_order(used.union(*(group.members for group in groups)))
        free = [cube for group in groups for cube in _impossible(group)]
        try:
            return self.process.minimise(names, cubes, free, self.seconds)
        except UnknownError:
            self.gave_up = True
            return cubes
