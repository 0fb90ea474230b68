"""The concepts of a number, as the range that they stand for."""

import re
from collections.abc import Mapping
from fractions import Fraction
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple

from cmr_verify.logic.printing import format_name
from cmr_verify.rulebook.model import Group, Rulebook

_THRESHOLD = re.compile(r"(.+?)(>=?)(-?\d+(?:\.\d+)?(?:e[-+]?\d{1,3})?)")


class _Cut(NamedTuple):
    concept: str
    strict: bool
    constant: str


class Quantity(NamedTuple):
    """A number's thresholds, rising, and the concept that is true when it is absent."""

    name: str
    cuts: list[_Cut]
    missing: str | None

    @property
    def concepts(self) -> list[str]:
        return [cut.concept for cut in self.cuts] + ([self.missing] if self.missing else [])

    def text(self, values: Mapping[str, bool]) -> str | None:
        """The narrowest range that these values give, if a range can say what they do."""
        name = format_name(self.name)
        low = [cut for cut in self.cuts if values.get(cut.concept) is True][-1:]
        high = [cut for cut in self.cuts if values.get(cut.concept) is False][:1]
        absent = values.get(self.missing) if self.missing else False
        if absent:
            return None if low else f"{name} is missing"
        if not high:
            return f"{name} {'>' if low[0].strict else '>='} {low[0].constant}" if low else None
        below = f"{name} {'<=' if high[0].strict else '<'} {high[0].constant}"
        if low:
            return f"{low[0].constant} {'<' if low[0].strict else '<='} {below}"
        return below + " or missing" * (absent is None)


def quantities(rulebook: Rulebook) -> Mapping[str, Quantity]:
    """The number that each concept is about, for those that are about one."""
    return _quantities(rulebook.groups, rulebook.concepts)


@lru_cache(maxsize=4)
def _quantities(groups: tuple[Group, ...], concepts: tuple[str, ...]) -> dict[str, Quantity]:
    found: dict[str, Quantity] = {}
    for group in groups:
        matches = [match for concept in group.concepts if (match := _THRESHOLD.fullmatch(concept))]
        names = {match[1] for match in matches}
        if group.kind != "ordered" or len(matches) < len(group.concepts) or len(names) != 1:
            continue
        cuts = [_Cut(match[0], match[2] == ">", match[3]) for match in matches]
        if all(a < b for a, b in pairwise((Fraction(cut.constant), cut.strict) for cut in cuts)):
            missing = f"{(name := names.pop())}=missing"
            quantity = Quantity(name, cuts, missing if missing in concepts else None)
            found |= dict.fromkeys(quantity.concepts, quantity)
    return found
