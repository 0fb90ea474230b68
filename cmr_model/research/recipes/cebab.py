"""CEBaB: whether a restaurant review is positive, from what it says of four aspects."""

from pathlib import Path

import torch

from cmr_model.core.problem import Problem
from cmr_model.core.vocabulary import Vocabulary
from cmr_model.data.columns import Text
from cmr_model.encoders.finetuning import Tuning, fine_tune
from cmr_model.learn.neural.examples import Examples
from cmr_model.research.recipes._embedded import Part, embedded_problem, hold_out_a_fifth
from cmr_model.research.recipes.readers.cebab import ASPECTS, OPINIONS, load_cebab
from cmr_verify import Group

TUNING = Tuning("google-bert/bert-base-uncased")

_GROUPS = [
    Group(aspect, "exactly_one", tuple(f"{aspect}_{opinion}" for opinion in OPINIONS.values()))
    for aspect in ASPECTS
]
_VOCABULARY = Vocabulary(
    concepts=[concept for group in _GROUPS for concept in group.concepts],
    tasks=["negative", "positive"],
    groups=_GROUPS,
    exclusive=True,
)
# The concepts validate best within a few epochs, long before the selector is trained, so the last
# epoch is kept.
_SETTINGS = {
    "selector": "both",
    "rules": 15,
    "predicted_concepts": True,
    "epochs": 30,
    "restore_best": False,
}


def prepare(data_dir: Path, seed: int) -> Problem[Examples]:
    """`train_exclusive`, of which a fifth validates, and the test split.

    BERT is fine-tuned once, on the other four fifths, and serves every seed.
    """
    reviews, test = (_part(data_dir, split) for split in ("train_exclusive", "test"))
    train, validation = hold_out_a_fifth(reviews, TUNING.seed)
    encoder = fine_tune(train.items, torch.cat([train.concepts, train.tasks[:, 1:]], 1), TUNING)
    column = Text("text", "input", encoder)
    return embedded_problem(_VOCABULARY, column, [train, validation, test], _SETTINGS)


def _part(data_dir: Path, split: str) -> Part:
    texts, concepts, positive = load_cebab(data_dir, split)
    return Part(texts, concepts, torch.stack([1 - positive, positive], 1))
