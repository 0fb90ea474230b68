"""A split that the data come with, as a word for each row."""

from collections.abc import Sequence

import numpy as np

from cmr_model.core import flags
from cmr_model.core.arrays import Indices
from cmr_model.core.errors import note
from cmr_model.core.problem import Part
from cmr_model.core.splits import split
from cmr_verify import InputError
from cmr_verify.toolkit import counted, some_of

TRAIN, VALIDATION, TEST = range(3)
PARTS = {
    **dict.fromkeys(["train", "training"], TRAIN),
    **dict.fromkeys(["validation", "valid", "val", "dev"], VALIDATION),
    **dict.fromkeys(["test", "testing"], TEST),
}


def split_as_given(
    examples: Part, words: Sequence[str], share: float, seed: int, clusters: Indices | None
) -> tuple[Part, Part | None, Part | None]:
    """The `examples` for training, validation and testing.

    Args:
        examples: All the rows.
        words: For each, one of `PARTS`.
        share: Of the training rows, that to draw for validation if no row is named for it. With 0
            the model has no use for any, and trains on those that are named for it too.
        seed, clusters: As for `held_out`.
    """
    if strange := [word for word in dict.fromkeys(words) if word.lower() not in PARTS]:
        found = some_of((f'"{word}"' for word in strange), 3)
        raise InputError(
            f"{flags.split}: the column holds {found}", "write train, validation or test"
        )
    parts = np.array([PARTS[word.lower()] for word in words])
    if not share:
        parts[parts == VALIDATION] = TRAIN
    if not (parts == TRAIN).any():
        raise InputError(f"{flags.split}: no row is for training")
    if clusters is not None and (
        shared := np.isin(clusters[parts == TEST], clusters[parts != TEST]).sum()
    ):
        note(
            f"{flags.split}: {counted(int(shared), 'test row')} had a copy or a row of the same "
            "source "
            "in training, which flatters the figures"
        )
    train, validation, test = (examples.take(np.flatnonzero(parts == each)) for each in range(3))
    if not len(validation):
        own = None if clusters is None else clusters[parts == TRAIN]
        return *split(train, share, seed, own), test or None
    return train, validation, test or None
