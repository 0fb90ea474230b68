"""MNIST, read through torchvision from a folder that may be read-only."""

import zlib
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import torch
from torch import Tensor
from torchvision.datasets import MNIST
from torchvision.datasets.utils import extract_archive

from cmr_verify import InputError

_RAW = Path("MNIST", "raw")


class Digits(NamedTuple):
    """Images as `uint8 [..., 1, 28, 28]` and the digits they show as `int64 [...]`."""

    images: Tensor
    labels: Tensor


def load_mnist(data_dir: Path) -> tuple[Digits, Digits]:
    """The training and test digits in `data_dir/MNIST/raw`, downloaded there if they are absent."""
    archives = [data_dir / _RAW / name for name, _ in MNIST.resources]
    try:
        if not all(archive.is_file() for archive in archives):
            return _read(data_dir, download=True)
        with TemporaryDirectory() as scratch:  # torchvision reads only unpacked files
            (Path(scratch) / _RAW).mkdir(parents=True)
            for archive in archives:
                extract_archive(archive, Path(scratch) / _RAW)
            return _read(Path(scratch), download=False)
    except (OSError, EOFError, RuntimeError, ValueError, AssertionError, zlib.error) as error:
        raise InputError(
            f"cannot read or download MNIST in {data_dir}: {error}",
            f"put its four .gz files in {data_dir / _RAW}, or name a folder to download them to",
        ) from error


def digit_pairs(digits: Digits, seed: int) -> Digits:
    """Pair the images at random, each used once."""
    order = torch.randperm(len(digits.labels), generator=torch.Generator().manual_seed(seed))
    pairs = order[: len(order) // 2 * 2].view(-1, 2)
    return Digits(digits.images[pairs], digits.labels[pairs])


def _read(root: Path, download: bool) -> tuple[Digits, Digits]:
    train, test = (MNIST(root, train=part, download=download) for part in (True, False))
    return Digits(train.data[:, None], train.targets), Digits(test.data[:, None], test.targets)
