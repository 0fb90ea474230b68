"""GTSRB (Stallkamp et al., 2011): German traffic signs, through torchvision or from one file.

`gtsrb.csv` gives each class a name, a shape, a colour and a content. These are model-labelled, and
no part of the benchmark.
"""

import csv
import zipfile
from importlib.resources import files
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL.Image import Resampling
from torchvision.datasets import GTSRB

from cmr_verify import InputError

SIGNS = list(csv.DictReader(files(__package__).joinpath("gtsrb.csv").read_text().splitlines()))
_SIDE = 32


class Photos(NamedTuple):
    """Images as `uint8 [n, 32, 32, 3]`, and their rows in `SIGNS`."""

    images: NDArray[np.uint8]
    classes: NDArray[np.int64]


def load_gtsrb(data_dir: Path) -> tuple[Photos, NDArray[np.generic], Photos]:
    """The training frames, their tracks, and the test frames. A track shows one physical sign.

    They come from `gtsrb/gtsrb_subset.npz` if it is there, and are otherwise downloaded if absent.
    """
    subset = data_dir / "gtsrb" / "gtsrb_subset.npz"
    try:
        train, tracks, test = _subset(subset) if subset.is_file() else _whole(data_dir)
        for images, classes in (train, test):
            if images.shape != (len(classes), _SIDE, _SIDE, 3) or images.dtype != np.uint8:
                raise ValueError("each image must be uint8 [32, 32, 3]")
            if classes.ndim != 1 or not np.isin(classes, range(len(SIGNS))).all():
                raise ValueError(f"each image needs a class from 0 to {len(SIGNS) - 1}")
        if tracks.shape != train.classes.shape:
            raise ValueError("each training image needs a track")
    except (
        OSError, EOFError, KeyError, RuntimeError, TypeError, ValueError, zipfile.BadZipFile
    ) as error:  # fmt: skip
        hint = f"restore the files in {subset.parent}, or name a folder to download them to"
        raise InputError(f"cannot read or download GTSRB in {data_dir}: {error}", hint) from error
    return train, tracks, test


def _subset(path: Path) -> tuple[Photos, NDArray[np.generic], Photos]:
    with path.open("rb") as file, np.lib.npyio.NpzFile(file, allow_pickle=False) as arrays:
        train, test = (
            Photos(arrays[f"x_{part}"], arrays[f"y_{part}"].astype(np.int64))
            for part in ("train", "test")
        )
        return train, arrays["track_train"], test


def _whole(data_dir: Path) -> tuple[Photos, NDArray[np.generic], Photos]:
    train, test = (_resized(GTSRB(data_dir, part, download=True)) for part in ("train", "test"))
    # A frame is CLASS/TRACK_FRAME.ppm, and torchvision takes them in sorted order.
    frames = sorted((data_dir / "gtsrb" / "GTSRB" / "Training").glob("*/*.ppm"))
    return train, np.array([f"{f.parent.name}/{f.name.split('_')[0]}" for f in frames]), test


def _resized(frames: GTSRB) -> Photos:
    small = [(np.asarray(i.resize((_SIDE, _SIDE), Resampling.BICUBIC)), y) for i, y in frames]
    images, classes = zip(*small, strict=True)
    return Photos(np.stack(images), np.array(classes, np.int64))
