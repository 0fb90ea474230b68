"""Seeded splits that keep the share of each class."""

import numpy as np
from sklearn.model_selection import train_test_split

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
    _, classes, counts = np.unique(
        np.nan_to_num(np.asarray(examples.tasks), nan=-1),
        axis=0,
        return_inverse=True,
        return_counts=True,
    )
    classes = classes.ravel()
    everything = np.arange(len(examples))
    pool = everything[counts[classes] > 1]
    stratify = int((counts > 1).sum()) <= min(size, len(pool) - size)
    _, held_out = train_test_split(
        pool if stratify else everything,
        test_size=size,
        stratify=classes[pool] if stratify else None,
        random_state=seed,
    )
    return examples.take(np.setdiff1d(everything, held_out)), examples.take(np.sort(held_out))
