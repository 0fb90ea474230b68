"""GTSRB: which of 43 traffic signs a photograph shows. Its concepts do not determine that."""

import math
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from cmr_model.core.problem import EncoderSpec, Problem
from cmr_model.core.vocabulary import Vocabulary
from cmr_model.learn.neural.examples import Examples
from cmr_model.research.recipes.readers.gtsrb import SIGNS, Photos, load_gtsrb
from cmr_verify import Group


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
