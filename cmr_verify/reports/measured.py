"""How many rows each rule decided, and on how many of them it was right."""

import json
from collections.abc import Iterable, Mapping
from typing import Any, Literal, NamedTuple, Self

from cmr_verify.files import sha256
from cmr_verify.rulebook.model import Rulebook

MEASURED = "measured"  # Its key in a rulebook's metadata.
_VERSION = 1

# A task, what decided, and its id. "none" has the id 0 and the first task of a unit: no rule of
# the unit said yes and, for a task on its own, no veto was true.
Key = tuple[str, Literal["rule", "veto", "none"], int]


class Tally(NamedTuple):
    """Some `rows`, how many of them are `labelled`, and on how many the decision was `right`."""

    rows: int
    labelled: int
    right: int


class Measured(NamedTuple):
    """The tallies of one rulebook on some rows.

    Attributes:
        on: Which rows they were, such as "training rows".
        rows: How many there were.
        tallies: A row counts for the rule that decided it, and for each task's first true veto.
    """

    on: str
    rows: int
    tallies: Mapping[Key, Tally]

    def together(self, keys: Iterable[Key]) -> Tally:
        """The sum of the tallies with these `keys`."""
        nothing = Tally(0, 0, 0)
        found = [self.tallies.get(key, nothing) for key in keys]
        return Tally(*map(sum, zip(nothing, *found, strict=True)))

    def to_json(self, rulebook: Rulebook) -> dict[str, Any]:
        """For the metadata of the `rulebook` that was measured."""
        return {
            "version": _VERSION,
            "on": self.on,
            "rows": self.rows,
            "rules_sha256": _rules_sha256(rulebook),
            "tallies": [[*key, *tally] for key, tally in self.tallies.items()],
        }

    @classmethod
    def stored_in(cls, rulebook: Rulebook) -> Self | None:
        """Those in the metadata of a `rulebook`, unless a rule or a guard has changed since."""
        stored = rulebook.metadata.get(MEASURED)
        if not isinstance(stored, dict) or stored.get("version") != _VERSION:
            return None
        if stored.get("rules_sha256") != _rules_sha256(rulebook):
            return None
        try:
            tallies = {(y, by, i): Tally(*map(int, n)) for y, by, i, *n in stored["tallies"]}
            found = cls(" ".join(stored["on"].split()), int(stored["rows"]), tallies)
        except (AttributeError, KeyError, OverflowError, TypeError, ValueError):
            return None  # Metadata may be anything.
        return found if found.rows > 0 else None


def _rules_sha256(rulebook: Rulebook) -> str:
    bodies = sorted(
        (task.name, kind, r.id, sorted(r.positive), sorted(r.negative), r.never, r.priority)
        for task in rulebook.tasks
        for kind, rules in (("rule", task.rules), ("veto", task.vetoes))
        for r in rules
    )
    classes = sorted(sorted(each.tasks) for each in rulebook.classes)
    definitions = sorted((name, str(each)) for name, each in rulebook.definitions.items())
    return sha256(json.dumps([bodies, classes, definitions]))
