"""Seeded splits that keep the share of each class.

A recipe's run finds its test rows again by the seed, so the draws may never change. They are those
of scikit-learn's `train_test_split`, whose import alone would add a second to every training.
"""

from itertools import product
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from cmr_model.core import flags
from cmr_model.core.arrays import Bools, Floats, Indices
from cmr_model.core.problem import Part
from cmr_verify import InputError


def split(
    examples: Part, fraction: float, seed: int, clusters: Indices | None = None
) -> tuple[Part, Part | None]:
    """The rest of the `examples`, and those that `held_out` draws, or None if it draws none."""
    return _divided(examples, held_out(examples.tasks, fraction, seed, clusters))


def split_twice(
    examples: Part,
    shares: tuple[float, float],
    seed: int,
    clusters: Indices | None,
    times: Floats | None = None,
) -> tuple[Part, Part | None, Part | None]:
    """For training, validation and testing: the `shares` of all for the last, and of the rest.

    With `times`, the parts follow each other in time, and nothing is drawn.
    """
    if times is not None:
        rest, test = _divided(examples, held := latest(times, shares[0]))
        return *_divided(rest, latest(times[~held], shares[1])), test
    held = held_out(examples.tasks, shares[0], seed, clusters)
    rest, test = _divided(examples, held)
    return *split(rest, shares[1], seed, None if clusters is None else clusters[~held]), test


def _divided(examples: Part, held: Bools) -> tuple[Part, Part | None]:
    if not held.any():
        return examples, None
    return examples.take(np.flatnonzero(~held)), examples.take(np.flatnonzero(held))


def latest(times: Floats, fraction: float) -> Bools:
    """About this share of the rows, all later than the others. Rows of one time stay together."""
    if not (size := _size(len(times), fraction)):
        return np.zeros(len(times), bool)
    different, counts = np.unique(times, return_counts=True)
    if len(different) < 2:
        raise InputError(
            f"{flags.time}: the rows to split are all of one time", "name another column"
        )
    later = len(times) - counts.cumsum()[:-1]
    held: Bools = times > different[abs(later - size).argmin()]
    return held


def _size(rows: int, fraction: float) -> int:
    if not 0 <= fraction < 1:
        raise InputError(f"a held-out fraction must be from 0 up to, but not, 1, not {fraction}")
    if (size := round(fraction * rows)) and size == rows:
        raise InputError(f"holding out {fraction:g} of {size} examples leaves none to train on")
    return size


def held_out(tasks: Any, fraction: float, seed: int, clusters: Indices | None = None) -> Bools:
    """Which rows to hold out.

    Args:
        tasks: The labels, `[rows, tasks]`. Each combination is a class, whose share is kept. A
            class with a single example is not held out.
        fraction: The share of the rows to hold out.
        seed: Fixes the draw.
        clusters: A code for each row. Rows with the same code stay on one side, and the fraction
            and the shares are then kept as well as that allows.
    """
    rows = len(tasks)
    if not (size := _size(rows, fraction)):
        return np.zeros(rows, bool)
    labels = pd.DataFrame(np.nan_to_num(np.asarray(tasks), nan=-1))
    classes = labels.groupby(list(labels)).ngroup().to_numpy(np.intp)
    random = np.random.RandomState(seed)
    if clusters is not None:
        return _whole_clusters(classes, clusters, size, random)
    counts = np.bincount(classes)
    pool = np.flatnonzero(counts[classes] > 1)
    if (counts > 1).sum() <= min(size, len(pool) - size):
        drawn = pool[_stratified(classes[pool], size, random)]
    else:
        drawn = random.permutation(rows)[:size]
    return np.isin(np.arange(rows), drawn)


def _whole_clusters(
    classes: Indices, clusters: Indices, size: int, random: np.random.RandomState
) -> Bools:
    """About `size` rows, in at least one cluster and never in all."""
    if np.shape(clusters) != classes.shape:
        raise InputError(f"{len(classes)} rows need a cluster each, not {list(np.shape(clusters))}")
    codes, different = pd.factorize(np.asarray(clusters), use_na_sentinel=False)
    if len(different) < 2:
        hint = f"name another column with {flags.cluster}, or pass {flags.cluster('none')}"
        raise InputError("all rows are in one cluster, so none can be held out", hint)
    shuffled = random.permutation(len(different))[codes]
    held = _filling(classes, shuffled, size)
    if held.sum() < 0.75 * size:  # The classes are too small to be shared out.
        held = _filling(np.zeros_like(classes), shuffled, size)
    if not held.any():
        held = shuffled == np.bincount(shuffled).argmin()
    return held


def _filling(classes: Indices, clusters: Indices, size: int) -> Bools:
    """Take each cluster in turn if it brings the classes nearer their quotas and empties none.

    In a first round each of its classes must gain, and in a second all of them together. The
    distance is chi-squared, so that a rare class counts as much as a common one.
    """
    counts = np.bincount(classes)
    quotas, left = (counts * size / len(classes)).tolist(), counts.tolist()
    wanted = quotas.copy()
    pairs, numbers = np.unique(clusters * len(counts) + classes, return_counts=True)
    owners, kinds = np.divmod(pairs, len(counts))
    contents = list(zip(kinds.tolist(), numbers.tolist(), strict=True))
    starts = np.searchsorted(owners, np.arange(owners[-1] + 2)).tolist()
    taken = np.zeros(len(starts) - 1, bool)
    for combine, cluster in product((min, sum), range(len(taken))):
        members = contents[starts[cluster] : starts[cluster + 1]]
        gains = [count * (2 * wanted[kind] - count) / quotas[kind] for kind, count in members]
        helps = not taken[cluster] and combine(gains) > 0
        if helps and all(count < left[kind] for kind, count in members):
            taken[cluster] = True
            for kind, count in members:
                wanted[kind] -= count
                left[kind] -= count
    return taken[clusters]


def _stratified(
    classes: NDArray[np.integer], size: int, random: np.random.RandomState
) -> NDArray[np.intp]:
    """The positions of `size` rows, drawn class by class."""
    counts = np.unique(classes, return_counts=True)[1]
    kept = _shares(counts, len(classes) - size, random)
    held = _shares(counts - kept, size, random)
    members = np.split(classes.argsort(stable=True), counts.cumsum()[:-1])
    parts = zip(members, kept, held, strict=True)
    return np.concatenate([rows[random.permutation(len(rows))][k : k + h] for rows, k, h in parts])


def _shares(
    counts: NDArray[np.intp], total: int, random: np.random.RandomState
) -> NDArray[np.intp]:
    """`total` dealt out in proportion: the largest remainders round up, and ties draw lots."""
    exact = counts / counts.sum() * total
    shares: NDArray[np.intp] = exact.astype(np.intp)
    remainders = exact - shares
    for remainder in np.unique(remainders)[::-1]:
        if not (left := total - shares.sum()):
            break
        tied = np.flatnonzero(remainders == remainder)
        shares[random.choice(tied, min(len(tied), left), replace=False)] += 1
    return shares
