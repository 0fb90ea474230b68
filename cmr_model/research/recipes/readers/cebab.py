"""CEBaB (Abraham et al., 2022): restaurant reviews, with stars and four aspects."""

import json
import math
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import Tensor

from cmr_verify import InputError
from cmr_verify.toolkit import read_text

ASPECTS = ("food", "ambiance", "service", "noise")
OPINIONS = {"unknown": "unknown", "Negative": "bad", "Positive": "good"}


class Reviews(NamedTuple):
    """Texts, their `[n, aspects × opinions]` concepts, and whether each is positive."""

    texts: list[str]
    concepts: Tensor
    positive: Tensor


def load_cebab(data_dir: Path, split: str) -> Reviews:
    """Read `data_dir/cebab/<split>.json`."""
    path = data_dir / "cebab" / f"{split}.json"
    hint = f"unpack the JSON files of CEBaB v1.1 into {path.parent}"
    if not path.is_file():
        raise InputError(f"there is no {path}", hint)
    try:
        records = json.loads(read_text(path))
        if not records:
            raise ValueError("no reviews")
        return Reviews(
            [record["description"] for record in records],
            torch.tensor([_concepts(record) for record in records]),
            torch.tensor([float(_stars(record) > 2) for record in records]),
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
