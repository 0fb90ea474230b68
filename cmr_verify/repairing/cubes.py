"""A rule's body as a set of literals, and how much it admits."""

from collections.abc import Iterable
from dataclasses import replace
from fractions import Fraction
from functools import cache

from cmr_verify.rulebook.model import Group, Rule, Rulebook

Fact = tuple[str, bool]  # A concept and its value.
Cube = frozenset[Fact]


def cube_of(rule: Rule) -> Cube:
    """The literals of a rule."""
    return frozenset([*((c, True) for c in rule.positive), *((c, False) for c in rule.negative)])


def with_body(rule: Rule, cube: Iterable[Fact], rulebook: Rulebook) -> Rule:
    """The rule with these literals. The old ones keep their order, so that it diffs well."""

    def side(before: tuple[str, ...], value: bool) -> tuple[str, ...]:
        now = {concept for concept, each in cube if each == value}
        return (*(c for c in before if c in now), *rulebook.in_order(now.difference(before)))

    return replace(rule, positive=side(rule.positive, True), negative=side(rule.negative, False))


def distance(one: Cube, other: Cube) -> int:
    """The number of concepts whose roles differ."""
    return len({concept for concept, _ in one ^ other})


class Shares:
    """Measures bodies by the share of all valid inputs on which they are true."""

    def __init__(self, rulebook: Rulebook) -> None:
        self._rulebook = rulebook
        self._states = cache(self._states_of)

    def of(self, cube: Cube) -> Fraction:
        left: dict[str, tuple[int, int]] = {}
        for fact in cube:
            owner, states, count = self._states(fact)
            left[owner] = left.get(owner, (states, count))[0] & states, count
        admitted = possible = 1
        for states, count in left.values():
            admitted, possible = admitted * states.bit_count(), possible * count
        return Fraction(admitted, possible)

    def implying(self, fact: Fact) -> list[Fact]:
        """The literals that are true only where this one is, itself among them."""
        group, states = self._rulebook.group_of.get(fact[0]), self._states(fact)[1]
        near = ((c, value) for c in (group.members if group else ()) for value in (True, False))
        return [other for other in near if not self._states(other)[1] & ~states] or [fact]

    def _states_of(self, fact: Fact) -> tuple[str, int, int]:
        """What the concept is a part of, its states that meet the literal as bits, and how many."""
        concept, value = fact
        group = self._rulebook.group_of.get(concept) or Group(concept, "at_most_one", (concept,))
        states = _states(group)
        meeting = sum(1 << i for i, true in enumerate(states) if (concept in true) == value)
        return group.concepts[0], meeting, len(states)


def _states(group: Group) -> list[frozenset[str]]:
    """Each set of its concepts that a group lets be true together."""
    members = [frozenset([concept]) for concept in group.concepts]
    if group.kind == "ordered":
        members = [frozenset(group.concepts[: i + 1]) for i in range(len(members))]
        members += [frozenset([group.missing])] if group.missing else []
    return members if group.kind == "exactly_one" else [frozenset(), *members]
