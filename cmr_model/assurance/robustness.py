"""What was proved, broken and left unknown within epsilon of each input. It needs no torch."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

PROVED, BROKEN, UNKNOWN = STATUSES = ("proved", "broken", "unknown")
IDLE = "idle"  # The row's labels meet the requirement, whatever is decided.
RIGHT = "the right decision"
NO_ENCODER = (
    "this model's inputs are its concepts, so it has no encoder to bound",
    "`cmr-verify hazards` says which wrong concepts break a property",
)


@dataclass(frozen=True, eq=False)
class Attack:
    """An input within epsilon of a row's own, on which the model was run and failed."""

    row: int
    original: NDArray[Any] = field(repr=False)
    attacked: NDArray[Any] = field(repr=False)  # the same, if the row fails as it is
    concepts: tuple[str, ...]  # those that the model then perceives
    tasks: tuple[str, ...]  # and those that it decides for

    @property
    def is_unchanged(self) -> bool:
        """Whether the row fails as it is."""
        return np.array_equal(self.original, self.attacked)


@dataclass(frozen=True, eq=False)
class Verdicts:
    """Of one requirement: a `status` for each row in order, and an attack for each broken one."""

    name: str
    status: NDArray[np.str_] = field(repr=False)
    attacks: tuple[Attack, ...] = field(repr=False)

    @property
    def rows(self) -> int:
        """How many rows it asks something of."""
        return len(self.status) - self._count(IDLE)

    @property
    def proved(self) -> int:
        return self._count(PROVED)

    @property
    def broken(self) -> int:
        return self._count(BROKEN)

    @property
    def unknown(self) -> int:
        return self._count(UNKNOWN)

    def _count(self, status: str) -> int:
        return int((self.status == status).sum())


@dataclass(frozen=True, eq=False)
class Robustness:
    """`selector` is "free" where it reads an embedding: a proof then covers any choice of it."""

    epsilon: float
    units: str
    selector: str
    rows: NDArray[np.int64] = field(repr=False)  # their numbers
    decision: Verdicts
    requirements: tuple[Verdicts, ...]

    def to_json(self) -> dict[str, Any]:
        """The counts, and the numbers of the rows that are not proved."""

        def document(each: Verdicts) -> dict[str, Any]:
            counts = {key: getattr(each, key) for key in ("name", "rows", *STATUSES)}
            open_ = {f"{key}_rows": self.rows[each.status == key].tolist() for key in STATUSES[1:]}
            return counts | open_

        facts = {"epsilon": self.epsilon, "units": self.units, "selector": self.selector}
        listed = list(map(document, self.requirements))
        return {**facts, "decision": document(self.decision), "requirements": listed}
