"""CelebA (Liu et al., 2015): aligned photographs of faces, with 40 attributes each."""

from pathlib import Path
from typing import NamedTuple

import pandas as pd

from cmr_model.research.recipes.readers.listings import damaged, read_listing
from cmr_verify import InputError


class Faces(NamedTuple):
    """Image files, and their attributes as named columns of truth values."""

    paths: list[Path]
    attributes: pd.DataFrame


def load_celeba(folder: Path) -> list[Faces]:
    """The official training, validation and test parts, which share no person."""
    images = folder / "img_align_celeba"
    if not images.is_dir():
        raise InputError(
            f"there is no {images}",
            f"unpack CelebA's img_align_celeba.zip into {folder}, "
            "beside list_attr_celeba.txt and list_eval_partition.txt",
        )
    attributes = read_listing(folder / "list_attr_celeba.txt", int, header=1)
    part_of = read_listing(folder / "list_eval_partition.txt", int)[1].reindex(attributes.index)
    if attributes.shape[1] != 40 or not attributes.isin([-1, 1]).all(axis=None):
        raise damaged(folder, "every image needs 40 attributes, each 1 or -1")
    if set(part_of) != {0, 1, 2}:
        raise damaged(folder, "every image needs a part, and each of 0, 1 and 2 an image")
    parts = (attributes[part_of == part] for part in range(3))
    return [Faces([images / str(name) for name in part.index], part == 1) for part in parts]
