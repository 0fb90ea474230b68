"""How often each task is true in each group of rows."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from cmr_model.core import flags
from cmr_model.core.arrays import Bools
from cmr_verify import InputError

MOST_GROUPS = 200


@dataclass(frozen=True)
class GroupRates:
    """The rows that share a value, or that have none."""

    value: str | None
    rows: int
    rates: Mapping[str, float]  # for each task, the share of them on which it is true


def grouped(values: Any, rows: int) -> list[tuple[str | None, Bools]]:
    """Each value, or None for a missing one, with a mask of its rows. The largest comes first."""
    import pandas as pd  # The commands start without it, to say that it is missing.

    if np.shape(values) != (rows,):
        raise InputError(f"{rows} rows need a group each, not {list(np.shape(values))}")
    codes, found = pd.factorize(np.asarray(values, object), use_na_sentinel=False)
    if len(found) > MOST_GROUPS:
        fact = (
            f"{flags.by}: there are {len(found):,} different values, and the limit is {MOST_GROUPS}"
        )
        raise InputError(fact, "add a column that puts them in bands")
    return [
        (None if pd.isna(found[at]) else str(found[at]), codes == at)
        for at in np.argsort(-np.bincount(codes), stable=True)
    ]


def rates_by(values: Any, said: Any) -> tuple[GroupRates, ...]:
    """Of any model's decisions, given a value for each row. The largest group comes first."""
    tasks, names = said.tasks, said.vocabulary.tasks
    return tuple(
        GroupRates(
            value, int(mask.sum()), dict(zip(names, tasks[mask].mean(0).tolist(), strict=True))
        )
        for value, mask in grouped(values, len(said))
    )


def title_of(value: str | None) -> str:
    """A group's name, on one line."""
    return "(missing)" if value is None else " ".join(value.split())


def group_lines(column: str, *models: Sequence[GroupRates]) -> Iterator[str]:
    """With several models, each rate is given for one after the other."""
    yield f"\nby {column}"
    for groups in zip(*models, strict=True):
        value, rows = groups[0].value, groups[0].rows
        rates = (
            f"{task} " + " -> ".join(f"{each.rates.get(task, 0):.1%}" for each in groups)
            for task in dict.fromkeys(task for each in groups for task in each.rates)
        )
        yield f"  {title_of(value)}: {rows:,} row{'s' * (rows != 1)}; {', '.join(rates)}"
