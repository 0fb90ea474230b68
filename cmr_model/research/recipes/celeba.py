"""CelebA: three attributes of a face, from the other 37."""

from pathlib import Path

import torch

from cmr_model.core.problem import Problem
from cmr_model.core.vocabulary import Vocabulary
from cmr_model.learn.neural.examples import Examples
from cmr_model.research.recipes._embedded import RESNET_18, Part, embedded_problem
from cmr_model.research.recipes.readers.celeba import load_celeba
from cmr_model.research.recipes.readers.listings import damaged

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
