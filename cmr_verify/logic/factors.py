"""An input as a choice of one value for each free concept and each group."""

from __future__ import annotations

from collections.abc import Iterable
from collections.abc import Set as AbstractSet
from dataclasses import dataclass, field, replace

from cmr_verify.rulebook.model import Group, Rulebook


@dataclass(frozen=True)
class Factor:
    """A free concept or a group, which is what one error or one change is about."""

    members: tuple[str, ...]
    name: str = field(compare=False)
    values: tuple[frozenset[str], ...] = field(compare=False)  # Each by its true members.
    is_ordered: bool = field(compare=False)

    def within(self, concepts: AbstractSet[str]) -> Factor:
        """As far as these concepts show it."""
        members = tuple(concept for concept in self.members if concept in concepts)
        shown = frozenset(members)
        values = dict.fromkeys(value & shown for value in self.values)
        return replace(self, members=members, values=tuple(values))


def factor_of(concept: str, rulebook: Rulebook) -> Factor:
    """The group of a concept, or else the concept by itself."""
    group = rulebook.group_of.get(concept) or Group(concept, "at_most_one", (concept,))
    names, is_ordered = group.concepts, group.kind == "ordered"
    values = [names[: i + 1] if is_ordered else [c] for i, c in enumerate(names)]
    values += [[]] * (group.kind != "exactly_one") + ([[group.missing]] if group.missing else [])
    return Factor(group.members, group.name, tuple(map(frozenset, values)), is_ordered)


def factors_of(concepts: Iterable[str], rulebook: Rulebook) -> list[Factor]:
    """The factors that these concepts belong to, each once, in rulebook order."""
    factors: list[Factor] = []
    covered: set[str] = set()
    for concept in rulebook.in_order(concepts):
        if concept not in covered:
            factors.append(factor_of(concept, rulebook))
            covered.update(factors[-1].members)
    return factors
