"""CEBaB (Abraham et al., 2022): whether a restaurant review is positive, from four aspects."""

import json
import math
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import nn
from torch.nn.functional import one_hot

from cmr_model.core.embedding import DEVICE, Tuned
from cmr_model.core.problem import Problem
from cmr_model.core.progress import Watch
from cmr_model.core.samples import Samples
from cmr_model.core.settings import Schedule
from cmr_model.core.vocabulary import Vocabulary
from cmr_model.data.columns import Text
from cmr_model.data.schema import Schema
from cmr_model.encoders.backbones import cache_folder, load_backbone
from cmr_model.learn.neural.examples import Examples
from cmr_model.learn.neural.finetuning import fine_tune
from cmr_model.research.recipes.embedded import Part, embedded_problem, hold_out_a_fifth
from cmr_verify import Group, InputError
from cmr_verify.toolkit import read_text, sha256

ASPECTS = ("food", "ambiance", "service", "noise")
OPINIONS = {"unknown": "unknown", "Negative": "bad", "Positive": "good"}


def load_cebab(data_dir: Path, split: str) -> Part:
    """The reviews in `data_dir/cebab/<split>.json`. The tasks are negative and positive."""
    path = data_dir / "cebab" / f"{split}.json"
    hint = f"unpack the JSON files of CEBaB v1.1 into {path.parent}"
    if not path.is_file():
        raise InputError(f"there is no {path}", hint)
    try:
        records = json.loads(read_text(path))
        if not records:
            raise ValueError("no reviews")
        return Part(
            [record["description"] for record in records],
            torch.tensor([_concepts(record) for record in records]),
            one_hot(torch.tensor([int(_stars(record) > 2) for record in records]), 2).float(),
        )
    except (ValueError, KeyError, TypeError) as error:
        raise InputError(f"{path} is not a CEBaB file: {error!r}", hint) from error


def _concepts(record: dict[str, Any]) -> list[float]:
    """An aspect that nobody annotated, or with no majority, is a missing label."""
    majorities = (record[f"{aspect}_aspect_majority"] for aspect in ASPECTS)
    return [
        float(majority == opinion) if majority in OPINIONS else math.nan
        for majority in majorities
        for opinion in OPINIONS
    ]


def _stars(record: dict[str, Any]) -> int:
    """The most voted rating; of equals, the first listed."""
    votes = record["review_label_distribution"]
    return int(max(votes, key=votes.get))


ENCODER = "google-bert/bert-base-uncased"
TUNING = Schedule(seed=0, epochs=4, batch_size=16, learning_rate=1e-4)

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


def prepare(data_dir: Path, seed: int, schema: Schema | None = None) -> Problem[Examples]:
    """`train_exclusive` in `data_dir`, of which a fifth validates, and the test split.

    BERT is fine-tuned once, on the other four fifths, and serves every `seed`. Given the `schema`
    of a trained model, its own encoder embeds the reviews instead.
    """
    reviews, test = (load_cebab(data_dir, split) for split in ("train_exclusive", "test"))
    parts = [*hold_out_a_fifth(reviews, TUNING.seed), test]
    if schema is not None:
        (column,) = (each for each in schema.columns if isinstance(each, Text))
        return embedded_problem(_VOCABULARY, column, parts, _SETTINGS)
    tuned = _fine_tuned(parts[0])
    column = Text("text", "input", ENCODER, tuned=tuned.digest)
    return replace(embedded_problem(_VOCABULARY, column, parts, _SETTINGS), tuned=tuned)


def _fine_tuned(reviews: Part) -> Tuned:
    """The upper half of the layers. Its last checkpoint stays in the cache, for the next seed."""
    backbone = load_backbone("text", ENCODER).requires_grad_(False)
    layers = next(part for part in backbone.modules() if isinstance(part, nn.ModuleList))
    layers[len(layers) // 2 :].requires_grad_(True)
    labels = reviews.concepts.numpy(), reviews.tasks.numpy()
    rows = Samples(np.arange(len(reviews.items))[:, None], *labels)
    facts = [ENCODER, repr(TUNING), reviews.items, *(each.tolist() for each in labels)]
    watch = Watch(cache_folder() / f"cmr-cebab-{sha256(json.dumps(facts))[:16]}")
    schedule = replace(TUNING, device=DEVICE.get())  # type: ignore[arg-type]
    return fine_tune(backbone, reviews.items, (rows, None), _VOCABULARY, schedule, (), watch)[0]
