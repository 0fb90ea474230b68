"""CelebA (Liu et al., 2015): three attributes of a face, from the other 37."""

from pathlib import Path
from typing import NamedTuple

import pandas as pd
import torch

from cmr_model.core.problem import Problem
from cmr_model.core.vocabulary import Vocabulary
from cmr_model.learn.neural.examples import Examples
from cmr_model.research.recipes.embedded import (
    RESNET_18,
    Part,
    damaged,
    embedded_problem,
    read_listing,
)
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


_TASKS = ["Black_Hair", "Male", "Wavy_Hair"]
_SETTINGS = {
    "selector": "both",
    "rules": 5,
    "beta": 30.0,
    "predicted_concepts": True,
    "batch_size": 1000,
    "epochs": 30,
}


def prepare(data_dir: Path, seed: int) -> Problem[Examples]:
    """The official parts in `data_dir/celeba`, through ResNet-18."""
    faces = load_celeba(data_dir / "celeba")
    concepts = [name for name in faces[0].attributes.columns if name not in _TASKS]
    if len(concepts) != 37:
        raise damaged(data_dir / "celeba", f"the attributes must include {', '.join(_TASKS)}")
    parts = [
        Part(
            paths, *(torch.tensor(labels[names].to_numpy().copy()) for names in (concepts, _TASKS))
        )
        for paths, labels in faces
    ]
    return embedded_problem(Vocabulary(concepts, _TASKS), RESNET_18, parts, _SETTINGS)
