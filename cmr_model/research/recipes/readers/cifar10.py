"""CIFAR-10 (Krizhevsky, 2009): the whole set through torchvision, or a subset in one file."""

import tarfile
import zipfile
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torchvision.datasets import CIFAR10

from cmr_verify import InputError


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
