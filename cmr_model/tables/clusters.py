"""Which rows belong together, such as the frames of one drive or the visits of one patient."""

import os
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from cmr_model.tables.arrays import Arrays
from cmr_model.tables.sources import holds_arrays, is_source, read_table
from cmr_model.tables.table import Layout
from cmr_model.tables.values import identity
from cmr_verify import InputError


def clusters_of(data: Any, cluster: Any, layout: Layout, rows: NDArray[np.int64]) -> NDArray[Any]:
    """A code for each of the rows with these numbers.

    `cluster` names a column or an array of the data, or has a value for each row.
    """
    if not isinstance(cluster, str):
        values = np.asarray(cluster)
    elif holds_arrays(data):
        values = Arrays(Path(data), also=cluster).column(cluster)[rows - 1]
    elif can_be_read_again(data):
        table = read_table(data, layout, blank=True)
        table = table.take(np.isin(table.rows, rows))
        if (absent := ~table.values(cluster).present).any():
            raise table.fault(cluster, absent, "the cluster is missing", None)
        values = np.array(list(map(identity, table.texts(cluster))), object)
    else:
        hint = "give a table or an .npz file; in Python, cluster= also takes a value for each row"
        raise InputError(f'--cluster: this data has no column "{cluster}" to read', hint)
    if values.shape != rows.shape:
        raise InputError(f"{len(rows)} rows need a cluster each, not {list(values.shape)}")
    codes: NDArray[np.intp] = pd.factorize(values)[0]
    for row in rows[codes < 0][:1]:
        raise InputError(f"the cluster of row {row} is missing")
    return codes


def can_be_read_again(data: Any) -> bool:
    """Whether it names its columns, and is no pipe and no open file."""
    if isinstance(data, str | os.PathLike):
        return Path(data).is_file()
    return is_source(data) and not hasattr(data, "read")
