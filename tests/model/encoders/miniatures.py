"""Fixtures: small encoders with random weights, which need no network."""

import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image, ImageDraw

SPECIAL = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]"]


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("CMR_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def tiny_bert(tmp_path):
    """Saves a model in the Hugging Face layout, and returns its folder."""
    import transformers

    def save(seed=0):
        words = [*SPECIAL, "good", "bad", "food", "service", "and"]
        folder = tmp_path / "bert"
        folder.mkdir(exist_ok=True)
        (folder / "vocab.txt").write_text("\n".join(words))
        sizes = {"hidden_size": 16, "intermediate_size": 32, "vocab_size": len(words)}
        config = transformers.BertConfig(num_hidden_layers=2, num_attention_heads=2, **sizes)
        torch.manual_seed(seed)
        transformers.BertModel(config).save_pretrained(folder)
        return str(folder)

    return save


@pytest.fixture
def tiny_timm(monkeypatch):
    """Any timm model is built untrained and for small pictures; returns the name of one."""
    import timm

    def untrained(name, pretrained, create=timm.create_model, **options):
        return create(name, pretrained_cfg_overlay={"input_size": (3, 32, 32)}, **options)

    monkeypatch.setattr(timm, "create_model", untrained)
    return "timm/test_resnet"


COLOURS = {"red": (220, 30, 30), "green": (30, 200, 30), "blue": (30, 30, 220)}
FRUITS = {"apple": ("red", "yes"), "lime": ("green", "yes"), "bean": ("green", "no")}


def write_fruits(folder, each=12):
    """A folder for each fruit, of discs and bars. Returns their files, colours and roundness."""
    random, rows = np.random.default_rng(0), []
    for fruit, (colour, is_round) in FRUITS.items():
        (folder / fruit).mkdir(parents=True)
        for number in range(each):
            image = Image.fromarray(random.integers(235, 256, (24, 24, 3), np.uint8))
            draw = ImageDraw.Draw(image)
            if is_round == "yes":
                draw.ellipse((2, 2, 21, 21), COLOURS[colour])
            else:
                draw.rectangle((2, 10, 21, 13), COLOURS[colour])
            image.save(folder / fruit / f"{fruit}{number}.png")
            rows.append((f"{fruit}/{fruit}{number}.png", colour, is_round))
    return pd.DataFrame(rows, columns=["file", "colour", "round"])


def reviews(rows=80):
    """Only bad food with bad service makes a review negative. No two have the same words."""
    records = []
    for at in range(rows):
        food, service = ("good", "bad")[at % 2], ("good", "bad")[at // 2 % 2]
        text = f"{food} food and " * 3 + f"{service} " * 6 + "service" + " and" * (at // 4 % 5)
        verdict = "negative" if food == service == "bad" else "positive"
        records.append((text + " food" * (at // 20), food, service, verdict))
    return pd.DataFrame(records, columns=["review", "food", "service", "verdict"])
