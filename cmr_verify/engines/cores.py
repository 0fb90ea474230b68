"""Minimal sets of goals that have no model."""

from collections.abc import Callable, Container, Sequence
from typing import Any, TypeVar

from cmr_verify.deadline import Deadline
from cmr_verify.engines.base import Unknown, Unsat
from cmr_verify.errors import InternalError

Goal = TypeVar("Goal")  # A formula, a literal, or whatever else `solve` takes.

_FEW = 8  # So few candidates are quicker to try one by one.


def shrink(
    solve: Callable[[Sequence[Goal], Deadline], object],
    fixed: Sequence[Goal],
    candidates: Sequence[Goal],
    deadline: Deadline,
    rotate: Callable[[Any, Goal], Container[Goal]] | None = None,
) -> tuple[list[Goal], bool]:
    """Candidates that have no model with the fixed goals, and whether none of them can be spared.

    All of them together must have none. The last candidates are the first to be dropped. The
    result falls short of minimal only where an answer was unknown. Given the model that shows one
    candidate to be needed, `rotate` names others that are, until it finds none.
    """
    kept: list[Goal] = []
    rest = list(dict.fromkeys(candidates))
    on_trial: list[Goal] = []
    stride = 1  # It doubles while candidates can be spared, so a long run of those costs little.
    while True:
        answer = solve([*fixed, *kept, *rest], deadline)
        if isinstance(answer, Unknown):
            return [*rest, *on_trial, *kept], False
        if isinstance(answer, Unsat):
            rest = [candidate for candidate in rest if candidate in answer.core]
            stride = max(1, 2 * len(on_trial)) if len(rest) > _FEW else 1
        elif len(on_trial) > 1:
            rest += on_trial
            stride = len(on_trial) // 2
        elif on_trial:
            needed = rotate(answer, on_trial[0]) if rotate and len(rest) > _FEW else ()
            also = [candidate for candidate in rest if candidate in needed]
            rest = [candidate for candidate in rest if candidate not in needed]
            kept, rotate = also + on_trial + kept, rotate if also else None
        else:
            raise InternalError("goals that were refuted have a model")
        if not rest:
            return kept, True
        rest, on_trial = rest[:-stride], rest[-stride:]
