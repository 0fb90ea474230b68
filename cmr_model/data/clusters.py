"""Rows that must stay on one side of a split: copies of a row, and rows from one source.

A cluster code is a number for each row, equal for rows that belong together. None stands for
rows that are all independent.

Equal rows need not be copies. Where few rows are possible, independent ones coincide, and new
data will repeat them too, so holding out only unseen ones would misjudge a model. To tell the two
apart, divide the columns in two parts and count the pairs of rows that agree on both, on one, or
on neither. If the parts are independent, whatever holds within each,

    pairs that agree on both = (on the first alone) x (on the second alone) / (on neither).

So chance makes near misses along with repeats, and copying makes repeats alone. Rows are copies
only if there are far too many repeats under every division that is tried. Those divisions set
apart the columns in which a repeated row differs from its nearest neighbours, which keeps
correlated columns together, such as those of a one-hot code. Since coincidences among the usual
rows could hide copies of the others, the half with the rarest values is also tested alone.
"""

import hashlib
import math
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import reduce
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from cmr_model.core.arrays import Bools, Floats, Indices
from cmr_model.data.columns import Categorical, Column, Image, Numeric, Valued
from cmr_model.data.table import Table

EXCESS = 5  # times as many repeats as chance explains,
SIGNIFICANCE = 1e-3  # and at most this likely to be luck
COMMON = 0.05  # A row that is over this share of the data is a usual case, such as all zeros,
_FEW_COPIES = 5  # if it is there more often than this.
_PROBES, _NEIGHBOURS = 16, 3  # repeated rows, and neighbours of each, that give divisions
_ENOUGH_TO_HALVE = 200  # different rows
_BLOCK = 1 << 20  # cells that are worked on at once


def copies(inputs: Any) -> Indices | None:
    """Cluster codes that join the copies among `inputs`, an array `[rows, ...]` of numbers."""
    rows = np.asarray(inputs)
    rows = rows.reshape(len(rows), math.prod(rows.shape[1:]))
    if rows.dtype.kind == "f" or rows.itemsize > 4:  # As a model sees them, with one zero.
        rows = np.add(rows, 0, dtype=np.float32)
    possible = [_grid_size(column) for column in rows.T] if rows.shape[1] <= _PROBES else []
    return _copies(rows.view(f"u{rows.itemsize}"), possible)


def table_copies(table: Table, columns: Sequence[Column]) -> Indices | None:
    """Cluster codes that join the rows of `table` that are copies, judged by these `columns`.

    No picture is repeated by chance, so rows with the same one are always joined.
    """
    images = (column for column in columns if isinstance(column, Image))
    pictures = [sources(_contents(each.paths(table))) for each in images]
    cells, possible = np.zeros((len(table), len(columns)), np.uint32), []
    for at, column in enumerate(columns):
        values, count = _values(table, column)
        cells[:, at] = pd.factorize(values, use_na_sentinel=False)[0]
        possible.append(count)
    return reduce(joined, pictures, _copies(cells, possible))


def _contents(paths: Sequence[Path]) -> list[str | None]:
    """A digest of each file. One that cannot be read has none, and is refused when it is used."""
    digests: dict[Path, str] = {}
    for path in filter(Path.is_file, set(paths)):
        with suppress(OSError), path.open("rb") as file:
            digests[path] = hashlib.file_digest(file, "sha256").hexdigest()
    return list(map(digests.get, paths))


def sources(values: Any) -> Indices | None:
    """Cluster codes for equal `values`, one for each row. A row with no value is on its own."""
    codes, different = pd.factorize(np.asarray(values, object))
    missing = np.flatnonzero(codes < 0)
    codes[missing] = len(different) + np.arange(len(missing))
    return codes if len(different) + len(missing) < len(codes) else None


def joined(first: Indices | None, second: Indices | None) -> Indices | None:
    """Cluster codes that keep together whatever the `first` or the `second` codes do."""
    if first is None or second is None:
        return second if first is None else first
    from scipy.sparse import coo_array, csgraph  # Slow to import, and seldom needed.

    offset = first.max() + 1
    size = offset + second.max() + 1
    links = coo_array((np.ones(len(first)), (first, offset + second)), shape=(size, size))
    components: Indices = csgraph.connected_components(links, directed=False)[1]
    return components[first]


def _values(table: Table, column: Column) -> tuple[NDArray[Any], float]:
    """What each row means in a column, whatever its spelling, and how many values it can have."""
    if isinstance(column, Numeric):
        numbers = column.numbers(table).values
        return numbers, _grid_size(numbers)
    if isinstance(column, Categorical):
        return column.match(table), len(column.values)
    if isinstance(column, Valued):
        return column.read(table)[:, 0] + 2 * table.values(column.name).present, 2
    return table.columns[table.require(column.name)].codes, math.inf


def _grid_size(numbers: NDArray[Any]) -> float:
    """How many numbers there are in the range of these, if they come in equal steps."""
    rising = np.unique(numbers[np.isfinite(numbers)]).astype(float)
    if len(rising) < 2:
        return 1
    with np.errstate(over="ignore", invalid="ignore"):
        steps = (rising - rising[0]) / np.diff(rising).min()
        return float(steps[-1] + 1) if (abs(steps - steps.round()) < 0.1).all() else math.inf


def _copies(cells: NDArray[Any], possible: Sequence[float]) -> Indices | None:
    """`cells` are unsigned codes, and `possible` says how many values each column can have."""
    codes = pd.factorize(_hashes(cells, _keys(cells)))[0]
    counts = np.bincount(codes)
    suspect = (counts > 1) & (counts <= max(COMMON * len(cells), _FEW_COPIES))
    if not suspect.any():
        return None
    different = cells[np.unique(codes, return_index=True)[1]]
    # A column that alone tells the rows apart may decide the others, as a town does its region.
    for column, count in zip(different.T, possible, strict=False):
        explains = not _is_excess(_pairs(counts[suspect]), math.comb(len(cells), 2) / count)
        if explains and len(pd.unique(column)) == len(different):
            return None
    if not _beyond_chance(different, counts, suspect):
        rare = _rarer_half(different)
        suspect &= rare
        if not suspect.any() or not _beyond_chance(different[rare], counts[rare], suspect[rare]):
            return None
    return sources(np.where(suspect[codes], codes, np.nan))


def _beyond_chance(different: NDArray[Any], counts: Indices, suspect: Bools) -> bool:
    """Whether no division explains how often the `suspect` ones of these rows occur."""
    keys = _keys(different)
    hashes = _hashes(different, keys)
    repeats, equal, pairs = _pairs(counts[suspect]), _pairs(counts), math.comb(int(counts.sum()), 2)
    for part in _divisions(different, np.flatnonzero(suspect)):
        of_part = _hashes(different[:, part], keys[part])
        first = _agreeing(of_part, counts) - equal
        second = _agreeing(hashes - of_part, counts) - equal
        neither = pairs - equal - first - second
        if neither > 0 and not _is_excess(repeats, first * second / neither):
            return False
    return True


def _rarer_half(different: NDArray[Any]) -> Bools:
    """The rows whose values are the least common, or none where there are too few to judge."""
    log_frequency = np.zeros(len(different))
    for column in different.T:
        values = pd.factorize(column)[0]
        log_frequency += np.log(np.bincount(values))[values]
    return (log_frequency < np.median(log_frequency)) & (len(different) >= _ENOUGH_TO_HALVE)


def _keys(cells: NDArray[Any]) -> NDArray[np.uint64]:
    """A random multiplier for each column."""
    return np.frombuffer(np.random.default_rng(0).bytes(8 * cells.shape[1]), np.uint64)


def _hashes(cells: NDArray[Any], keys: NDArray[np.uint64]) -> NDArray[np.uint64]:
    """A hash of each row. It is a sum over the columns, so that of a part can be subtracted."""
    return np.concatenate([block.astype(np.uint64) @ keys for block in _blocks(cells)])


def _blocks(cells: NDArray[Any]) -> list[NDArray[Any]]:
    return np.array_split(cells, cells.size // _BLOCK + 1)


def _divisions(different: NDArray[Any], repeated: Indices) -> Iterator[list[int]]:
    """The sets of columns in which some repeated rows differ from their nearest neighbours."""
    tried = []
    for row in different[np.random.default_rng(0).permutation(repeated)[:_PROBES]]:
        distances = np.concatenate([(block != row).sum(1) for block in _blocks(different)])
        for neighbour in different[distances.argsort(stable=True)[1 : _NEIGHBOURS + 1]]:
            part = np.flatnonzero(neighbour != row).tolist()
            if part not in tried:
                tried.append(part)
                yield part


def _agreeing(hashes: NDArray[np.uint64], counts: Indices) -> float:
    """The pairs of rows with equal hashes, where each hash stands for so many rows."""
    return _pairs(np.bincount(pd.factorize(hashes)[0], counts))


def _pairs(sizes: Indices | Floats) -> float:
    return float((sizes * (sizes - 1) / 2).sum())


def _is_excess(seen: float, expected: float) -> bool:
    """Whether a count is far above its expectation, by Chernoff's bound on a Poisson tail."""
    if not expected > 0:
        return True
    log_tail = seen - expected - seen * math.log(seen / expected)
    return seen > EXCESS * expected and log_tail < math.log(SIGNIFICANCE)
