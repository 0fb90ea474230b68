"""How often each decision is made, by the value of a column."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from cmr_verify import InputError

MOST_GROUPS = 200


@dataclass(frozen=True)
class GroupRates:
    """The rows that share a value, or that have none."""

    value: str | None
    rows: int
    rates: Mapping[str, float]  # for each task, the share of them on which it is true


def rates_by(values: Any, said: Any) -> tuple[GroupRates, ...]:
    """Of any model's decisions, given a value for each row. The largest group comes first."""
    if np.shape(values) != (len(said),):
        raise InputError(f"{len(said)} rows need a group each, not {list(np.shape(values))}")
    codes, found = pd.factorize(np.asarray(values, object), use_na_sentinel=False)
    if len(found) > MOST_GROUPS:
        fact = f"--by: there are {len(found):,} different values, and the limit is {MOST_GROUPS}"
        raise InputError(fact, "add a column that puts them in bands")
    sizes, tasks, names = np.bincount(codes), said.tasks, said.vocabulary.tasks
    return tuple(
        GroupRates(
            None if pd.isna(found[at]) else str(found[at]),
            int(sizes[at]),
            dict(zip(names, tasks[codes == at].mean(0).tolist(), strict=True)),
        )
        for at in np.argsort(-sizes, stable=True)
    )


def group_lines(column: str, *models: Sequence[GroupRates]) -> Iterator[str]:
    """With several models, each rate is given for one after the other."""
    yield f"\nby {column}"
    for groups in zip(*models, strict=True):
        value, rows = groups[0].value, groups[0].rows
        rates = (
            f"{task} " + " -> ".join(f"{each.rates.get(task, 0):.1%}" for each in groups)
            for task in dict.fromkeys(task for each in groups for task in each.rates)
        )
        title = "(missing)" if value is None else " ".join(value.split())
        yield f"  {title}: {rows:,} row{'s' * (rows != 1)}; {', '.join(rates)}"
