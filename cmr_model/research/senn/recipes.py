"""The paper's data sets, prepared as its appendix A.1 says. UCI sets are ordinary tables."""

import tarfile
import zipfile
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import one_hot
from torchvision.datasets import CIFAR10

from cmr_model.core.problem import Problem
from cmr_model.core.splits import split
from cmr_model.core.vocabulary import Targets
from cmr_model.data.choices import Choices
from cmr_model.data.features import load_problem
from cmr_model.learn.neural.examples import Examples, as_tensor
from cmr_model.research.recipes.mnist import load_mnist
from cmr_verify import InputError

TEST, VALIDATION = 0.1, 1 / 9  # of all rows, and of the rest: 80%, 10% and 10%
_MAJORITY = 0.8


class Photos(NamedTuple):
    """Images as `uint8 [n, 32, 32, 3]`, their classes as `int64 [n]`, and the classes' names."""

    images: Tensor
    labels: Tensor
    classes: list[str]


def load_cifar10(folder: Path) -> list[Photos]:
    """The training and test sets, downloaded if they are absent.

    The published files are pickles. torchvision opens them only if they have the published hashes.
    """
    try:
        parts = [CIFAR10(folder, train=train, download=True) for train in (True, False)]
    except (OSError, EOFError, RuntimeError, tarfile.TarError) as error:
        hint = f"put cifar-10-python.tar.gz in {folder}, or name a folder to download it to"
        raise InputError(f"cannot read or download CIFAR-10 in {folder}: {error}", hint) from error
    return [Photos(torch.from_numpy(p.data), torch.tensor(p.targets), p.classes) for p in parts]


def load_cifar10_subset(path: Path) -> list[Photos]:
    """The same from the arrays `x_train`, `y_train`, `x_test`, `y_test` and `class_names`."""
    try:
        with path.open("rb") as file, np.lib.npyio.NpzFile(file, allow_pickle=False) as arrays:
            classes = arrays["class_names"].astype(str).tolist()
            parts = [
                Photos(
                    torch.tensor(arrays[f"x_{p}"]), torch.tensor(arrays[f"y_{p}"]).long(), classes
                )
                for p in ("train", "test")
            ]
        for images, labels, _ in parts:
            known = torch.isin(labels, torch.arange(len(classes))).all()
            if labels.ndim != 1 or images.shape != (len(labels), 32, 32, 3) or not known:
                raise ValueError("each image must be [32, 32, 3], and have a class number")
    except (OSError, EOFError, KeyError, TypeError, ValueError, zipfile.BadZipFile) as error:
        hint = "it must hold the arrays x_train, y_train, x_test, y_test and class_names"
        raise InputError(f"cannot read {path}: {error}", hint) from None
    return parts


def prepare(name: str, data_dir: Path, seed: int) -> Problem[Examples]:
    """The named recipe, split by the seed."""
    if name not in RECIPES:
        raise InputError(f'"{name}" is not a recipe for a SENN', f"those are {', '.join(RECIPES)}")
    return RECIPES[name](data_dir, seed)


def consistent(examples: Examples) -> Examples:
    """Without the examples whose label differs from that of 80% of those with their input."""
    inputs = as_tensor("inputs", examples.inputs)

    def alike(rows: Tensor) -> Tensor:
        _, groups, sizes = rows.unique(dim=0, return_inverse=True, return_counts=True)
        counts: Tensor = sizes[groups].double()
        return counts

    identical, agreeing = alike(inputs), alike(torch.cat([inputs, examples.tasks], 1))
    outvoted = (identical - agreeing) / identical >= _MAJORITY
    return examples.take((~outvoted).nonzero()[:, 0])


def _compas(data_dir: Path, seed: int, filtered: bool) -> Problem[Examples]:
    path = data_dir / "compas" / "propublica_data_for_fairml.csv"
    if not path.is_file():
        raise InputError(f"there is no {path}", "it is ProPublica's COMPAS data, as FairML has it")
    problem = load_problem(path, Choices(targets=("score_factor",), positive="1")).map(Examples.of)
    rest, test = split(consistent(problem.train) if filtered else problem.train, TEST, seed)
    train, validation = split(rest, VALIDATION, seed)
    settings = {"scaling": "range", "penalty": 0.01, "epochs": 60, "learning_rate": 0.02}
    return replace(problem, train=train, validation=validation, test=test, settings=settings)


def _mnist(data_dir: Path, seed: int) -> Problem[Examples]:
    digits = [str(digit) for digit in range(10)]
    return _images(load_mnist(data_dir), digits, seed, epochs=5, shift=2)


def _cifar10(parts: Sequence[Photos], seed: int, **settings: Any) -> Problem[Examples]:
    shared = {"network": "vgg", "learning_rate": 1e-3, "mirror": True}
    return _images(parts, parts[0].classes, seed, **shared, **settings)


def _images(
    parts: Sequence[Any], classes: Sequence[str], seed: int, **settings: Any
) -> Problem[Examples]:
    rest, test = (
        Examples(part.images, torch.empty(len(part.labels), 0), one_hot(part.labels, len(classes)))
        for part in parts
    )
    train, validation = split(rest, 0.1, seed)
    return Problem(Targets((), classes, exclusive=True), train, validation, test, settings=settings)


RECIPES: dict[str, Callable[[Path, int], Problem[Examples]]] = {
    "mnist": _mnist,
    "compas": partial(_compas, filtered=True),
    "compas-unfiltered": partial(_compas, filtered=False),
    "cifar10": lambda folder, seed: _cifar10(
        load_cifar10(folder / "cifar10"), seed, epochs=30, shift=4
    ),
    "cifar10-subset": lambda folder, seed: _cifar10(
        load_cifar10_subset(folder / "cifar10" / "cifar10_subset.npz"), seed, epochs=8, shift=2
    ),
}
