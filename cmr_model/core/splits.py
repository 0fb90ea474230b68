"""Seeded splits that keep the share of each class.

A recipe's run finds its test rows again by the seed, so the draws may never change. They are those
of scikit-learn's `train_test_split`, whose import alone would add a second to every training.
"""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from cmr_model.core.problem import Part
from cmr_verify import InputError


def split(examples: Part, fraction: float, seed: int) -> tuple[Part, Part | None]:
    """The rest, and a held-out `fraction` of the examples, or None if that comes to nothing.

    Each combination of task labels is a class. One with a single example stays in the rest.
    """
    if not 0 <= fraction < 1:
        raise InputError(f"a held-out fraction must be from 0 up to, but not, 1, not {fraction}")
    size = round(fraction * len(examples))
    if not size:
        return examples, None
    if size == len(examples):
        raise InputError(f"holding out {fraction:g} of {size} examples leaves none to train on")
    labels = pd.DataFrame(np.nan_to_num(np.asarray(examples.tasks), nan=-1))
    classes = labels.groupby(list(labels)).ngroup().to_numpy(np.intp)
    counts = np.bincount(classes)
    pool = np.flatnonzero(counts[classes] > 1)
    stratify = int((counts > 1).sum()) <= min(size, len(pool) - size)
    random = np.random.RandomState(seed)
    if stratify:
        held_out = pool[_stratified(classes[pool], size, random)]
    else:
        held_out = random.permutation(len(examples))[:size]
    held = np.isin(np.arange(len(examples)), held_out)
    return examples.take(np.flatnonzero(~held)), examples.take(np.flatnonzero(held))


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
