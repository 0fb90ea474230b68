"""What a mistake costs on a row of each class."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cmr_model.core.vocabulary import Vocabulary
from cmr_model.data.columns import Categorical
from cmr_model.data.schema import Schema
from cmr_verify import InputError
from cmr_verify.toolkit import normal, some_of

Costs = tuple[tuple[str, float], ...]


def named_by_task(costs: Costs, preprocessing: Mapping[str, Any]) -> Costs:
    """A value of a table's target becomes its task or, where that is a no, `!` and the task."""
    if "schema" not in preprocessing:
        return costs
    targets = Schema.from_json(preprocessing["schema"]).having("target")
    columns = [column for column in targets if isinstance(column, Categorical)]
    return tuple((_task(name, columns), weight) for name, weight in costs)


def _task(name: str, columns: list[Categorical]) -> str:
    found = []
    for column in columns:
        value = column.value_of(name.removeprefix(f"{column.name}=")) or column.value_of(name)
        if value and column.positive in ("", value):
            found.append(f"{column.name}={value}")
        elif value and len(column.values) == 2:
            found.append(f"!{column.names[0]}")
    if len(found) > 1:
        raise InputError(f'--cost "{name}" may be any of {some_of(found)}', "write COLUMN=VALUE")
    return found[0] if found else name


def mistake_costs(costs: Iterable[tuple[str, float]], names: Vocabulary) -> NDArray[np.float64]:
    """`[2, T]`: for a task's negative rows, and its positive ones. A class counts by the second."""
    signs = [""] if names.exclusive else ["", "!"]
    places = {sign + task: (not sign, at) for sign in signs for at, task in enumerate(names.tasks)}
    table = np.ones((2, len(names.tasks)))
    for name, weight in costs:
        if normal(name) not in places:
            raise InputError(f'--cost names no class "{name}"', f"it takes {some_of(places)}")
        positive, task = places[normal(name)]
        table[int(positive), task] = weight
    return table
