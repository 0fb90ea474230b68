"""Which tasks form class sets, in which order all are decided, and which can be guarded apart."""

from collections import defaultdict
from collections.abc import Container, Iterator, Sequence
from graphlib import TopologicalSorter
from heapq import heappop, heappush
from typing import NamedTuple

from cmr_verify.deadline import Deadline
from cmr_verify.engines.solver import FactSolver
from cmr_verify.errors import RulebookError
from cmr_verify.guarding.requirements import Requirement
from cmr_verify.guarding.results import Guards
from cmr_verify.logic.formula import atom, conjunction, names_in, node
from cmr_verify.rulebook.model import ClassSet, Rulebook, Unit


class Part(NamedTuple):
    """Units in their order, and all the requirements on them. None names another part's task."""

    units: list[Unit]
    requirements: list[Requirement]


def choices(
    rulebook: Rulebook, requirements: Sequence[Requirement], deadline: Deadline
) -> Iterator[list[Requirement]]:
    """Requirements on the same tasks, and nothing else, that together say "exactly one"."""
    alike = defaultdict(list)
    for each in requirements:
        if len(each.tasks) > 1 and names_in(each.bare) == each.tasks:
            alike[each.tasks].append(each)
    for tasks, together in alike.items():
        solver = FactSolver(rulebook, tasks, deadline)
        one = node("exactly", tuple(map(atom, rulebook.in_order(tasks))), 1)
        if not solver.allows([solver.literal(one ^ conjunction(each.bare for each in together))]):
            yield together


def new_class_sets(rulebook: Rulebook, found: Sequence[list[Requirement]]) -> list[ClassSet]:
    """A class set for each choice that can have one, the largest first."""
    classes: list[ClassSet] = []
    for first, *_ in sorted(found, key=lambda together: -len(together[0].tasks)):
        if not first.tasks.isdisjoint(rulebook.class_of):
            continue
        name, taken = first.name, {each.name for each in rulebook.classes}
        while name in taken:
            name += "'"
        new = ClassSet(name, tuple(rulebook.in_order(first.tasks)))
        try:
            rulebook = Guards(classes=(new,)).added_to(rulebook)
        except RulebookError:  # Its tasks' guards name each other, so more guards will have to do.
            continue
        classes.append(new)
    return classes


def parts_of(
    rulebook: Rulebook, requirements: Sequence[Requirement], related: Container[str]
) -> list[Part]:
    """The parts that something is required of. Requirements on no task make the first."""
    linked = {name: {name} for name in rulebook.task_by_name}
    links = [each.tasks for each in requirements]
    links += [frozenset(linked.keys() & task.concepts | {task.name}) for task in rulebook.tasks]
    for tasks in filter(None, links):
        largest = max((linked[name] for name in tasks), key=len)
        for name in tasks - largest:
            largest |= (other := linked[name])
            linked |= dict.fromkeys(other, largest)
    parts: dict[int, Part] = defaultdict(lambda: Part([], []), {0: Part([], [])})
    for unit in _in_order(rulebook, related):
        parts[id(linked[unit[0].name])].units.append(unit)
    for each in requirements:
        parts[id(linked[min(each.tasks)]) if each.tasks else 0].requirements.append(each)
    return [part for part in parts.values() if not all(r.built_in for r in part.requirements)]


def _in_order(rulebook: Rulebook, related: Container[str]) -> Iterator[Unit]:
    """Each unit after those that it names. Where there is a choice, the later gives way.

    So class sets come first, whose last resorts can name no task; then the tasks of statements
    about two inputs, which a guard that names another task could break; then those with a must.
    """
    unit_of, tasks = rulebook.unit_of, rulebook.task_by_name
    order: TopologicalSorter[str] = TopologicalSorter()
    for task in rulebook.tasks:
        named = (unit_of[name][0].name for name in tasks.keys() & task.concepts)
        order.add(unit_of[task.name][0].name, *named)
    order.prepare()
    ready: list[tuple[tuple[int, ...], str]] = []
    while order.is_active():
        for name in order.get_ready():
            free = all(rule.priority <= 0 for rule in tasks[name].rules)
            rank = (len(unit_of[name]) == 1, name not in related, free, rulebook.position[name])
            heappush(ready, (rank, name))
        _, name = heappop(ready)
        order.done(name)
        yield unit_of[name]
