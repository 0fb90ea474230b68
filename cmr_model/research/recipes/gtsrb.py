"""GTSRB (Stallkamp et al., 2011): which of 43 German traffic signs a photograph shows.

`gtsrb.csv` gives each class a name, a shape, a colour and a content. These are model-labelled, are
no part of the benchmark, and do not determine the class.
"""

import csv
import math
import zipfile
from importlib.resources import files
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL.Image import Resampling
from torchvision.datasets import GTSRB

from cmr_model.core.problem import EncoderSpec, Problem
from cmr_model.core.vocabulary import Vocabulary
from cmr_model.learn.neural.examples import Examples
from cmr_verify import Group, InputError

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


def _names(column: str) -> tuple[str, ...]:
    return tuple(dict.fromkeys(f"{column}={sign[column]}" for sign in SIGNS))


_GROUPS = [Group(name, "exactly_one", _names(name)) for name in ("shape", "colour", "content")]
_VOCABULARY = Vocabulary(
    concepts=[concept for group in _GROUPS for concept in group.concepts],
    tasks=_names("sign"),
    groups=_GROUPS,
    exclusive=True,
)
_SETTINGS = {
    "selector": "both",
    "batch_size": 64,
    "learning_rate": 6e-3,
    "weight_decay": 0.05,
    "restore_best": False,
}
_IMAGES_SEEN = 165_000  # in all epochs together


def prepare(data_dir: Path, seed: int) -> Problem[Examples]:
    """The official split. A tenth of each sign's training tracks validate."""
    frames, tracks, test = load_gtsrb(data_dir)
    held_out = _a_tenth(tracks, frames.classes, seed)
    train, validation = (_examples(frames).take(np.flatnonzero(at)) for at in (~held_out, held_out))
    return Problem(
        _VOCABULARY,
        train,
        validation or None,
        _examples(test),
        EncoderSpec("signs", {"concepts": len(_VOCABULARY.concepts)}),
        settings={**_SETTINGS, "epochs": min(math.ceil(_IMAGES_SEEN / len(train)), 20)},
    )


def _a_tenth(
    tracks: NDArray[np.generic], classes: NDArray[np.int64], seed: int
) -> NDArray[np.bool_]:
    """Whole tracks, since the frames of one are nearly the same picture."""
    random = np.random.default_rng(seed)
    of_signs = (np.unique(tracks[classes == sign]) for sign in np.unique(classes))
    chosen = [random.permutation(each)[: round(len(each) / 10)] for each in of_signs]
    return np.isin(tracks, np.concatenate(chosen))


def _examples(photos: Photos) -> Examples:
    true = [{f"{column}={value}" for column, value in sign.items()} for sign in SIGNS]
    concepts, tasks = (
        np.array([[name in facts for name in names] for facts in true])[photos.classes]
        for names in (_VOCABULARY.concepts, _VOCABULARY.tasks)
    )
    return Examples(photos.images, concepts, tasks)  # type: ignore[arg-type]
