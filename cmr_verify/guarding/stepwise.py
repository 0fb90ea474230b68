"""The guards of a large part, one unit at a time.

One solver for a whole part takes time in proportion to the part for every guard. Here each unit
answers for the requirements of which it is the last to be decided, and reads earlier tasks as if
they were concepts. Where some of their values leave it no right outcome, avoiding those values
becomes a requirement on the last of them. So the units are taken from the last to the first, as in
bucket elimination. Each such requirement follows from the specification, so these guards too change
no right decision. But one unit's guard is not dropped where another unit's makes up for it.
"""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable

from cmr_verify.guarding.arranging import Part
from cmr_verify.guarding.behaviours import Template
from cmr_verify.guarding.building import Builder, Built
from cmr_verify.guarding.limits import MOST_OF_A_PART, too_many
from cmr_verify.guarding.requirements import Requirement
from cmr_verify.logic.formula import conjunction, literal, names_in
from cmr_verify.rulebook.excerpts import excerpt
from cmr_verify.rulebook.model import Rulebook

MOST_FOR_A_REQUIREMENT = 10  # Guards, on average, beyond those that any part may have.


def unit_by_unit(
    rulebook: Rulebook, part: Part, builder: Callable[[Template, Part, Collection[str]], Builder]
) -> Built:
    """As `Builder.build`. `builder` takes a template, a part, and the tasks decided before it."""
    place = {task.name: i for i, unit in enumerate(part.units) for task in unit}
    most = MOST_OF_A_PART + MOST_FOR_A_REQUIREMENT * len(part.requirements)
    buckets: dict[int, list[Requirement]] = defaultdict(list)
    whole = Built([], [], [])

    def hand_to_the_last(requirements: Iterable[Requirement]) -> None:
        for each in requirements:
            buckets[max(map(place.__getitem__, each.tasks))].append(each)

    hand_to_the_last(part.requirements)
    for i, unit in reversed(list(enumerate(part.units))):
        own = buckets.pop(i, [])
        if all(each.built_in for each in own):
            continue
        small = excerpt(rulebook, [unit[0].name], names_in(*(each.formula for each in own)))
        earlier = place.keys() & set(small.concepts)
        built = builder(Template(small, ()), Part([unit], own), earlier).build()
        whole.guards.extend(built.guards)
        whole.warnings.extend(built.warnings)
        for end in built.dead_ends:
            if tasks := frozenset(earlier.intersection(dict(end.facts))):
                avoided = ~conjunction(literal(*fact) for fact in end.facts)
                name, *others = end.statements
                hand_to_the_last([Requirement(name, avoided, avoided, tasks, also=tuple(others))])
                most -= 1
            else:
                whole.dead_ends.append(end)
        if len(whole.guards) + len(whole.dead_ends) > most:
            raise too_many([guard.metadata["property"] for guard in whole.guards])
    return whole
