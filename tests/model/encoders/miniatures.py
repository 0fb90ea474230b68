"""Fixtures: small encoders with random weights, which need no network."""

import pytest
import torch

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
