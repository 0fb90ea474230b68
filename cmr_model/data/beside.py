"""A column that the model does not read: an id, a group to report by, or a cluster."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from cmr_model.data.arrays import Arrays
from cmr_model.data.sources import can_be_read_again, holds_arrays, read_table
from cmr_model.data.table import Layout, Table
from cmr_model.data.values import identity
from cmr_verify import InputError

Numbers = NDArray[np.int64]  # of rows


def texts_beside(data: Any, name: str, layout: Layout, rows: Numbers, option: str) -> list[str]:
    """What these rows say in a column, or in an array of an `.npz` file."""
    if holds_arrays(data):
        return list(map(str, _array(data, name, rows)))
    return _table(data, name, layout, rows, option).texts(name)


def groups_beside(data: Any, name: str, layout: Layout, rows: Numbers, option: str) -> list[Any]:
    """The same with one spelling for each value, and None where there is none."""
    if holds_arrays(data):
        return [None if value != value else value for value in _array(data, name, rows).tolist()]
    table = _table(data, name, layout, rows, option)
    cells, first = table.values(name), dict[str, str]()
    spelt = {text: first.setdefault(identity(text), text) for text in cells.tally()}
    return [spelt.get(text) for text in table.texts(name)]


def clusters_of(data: Any, cluster: Any, layout: Layout, rows: Numbers) -> NDArray[Any]:
    """A code for each row, equal for those that belong together, such as the frames of one drive.

    `cluster` names a column or an array of the data, or has a value for each row.
    """
    if isinstance(cluster, str):
        cluster = np.array(groups_beside(data, cluster, layout, rows, "--cluster"), object)
    if (values := np.asarray(cluster)).shape != rows.shape:
        raise InputError(f"{len(rows)} rows need a cluster each, not {list(values.shape)}")
    codes: NDArray[np.intp] = pd.factorize(values)[0]
    for row in rows[codes < 0][:1]:
        raise InputError(f"the cluster of row {row} is missing")
    return codes


def _array(data: Any, name: str, rows: Numbers) -> Any:
    return Arrays(Path(data), also=name).column(name)[rows - 1]


def _table(data: Any, name: str, layout: Layout, rows: Numbers, option: str) -> Table:
    if not can_be_read_again(data):
        hint = "give a table or an .npz file that can be read twice"
        raise InputError(f'{option}: this data has no column "{name}" to read', hint)
    table = read_table(data, layout, blank=True)
    return table.take(table.rows.searchsorted(rows))
