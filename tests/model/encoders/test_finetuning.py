"""`--fine-tune`, and the user's own encoder on images and tokens."""

import gc
import pickle
import shutil

import numpy as np
import pytest
import torch
from torch import nn

import cmr_model
from cmr_model.api.revising import edit
from cmr_model.core.embedding import Tuned
from cmr_model.core.media import AUGMENTATIONS, Media
from cmr_model.encoders import backbones, stored
from cmr_model.encoders.augmenting import augmented
from cmr_model.learn.neural import finetuning
from cmr_verify import InputError
from tests.model.encoders.miniatures import reviews, write_fruits
from tests.model.encoders.test_pretrained import tiny_vision

__all__ = ["tiny_vision"]
CUDA = pytest.param(
    "cuda", marks=pytest.mark.skipif(not torch.cuda.is_available(), reason="no CUDA device")
)
LABELS = {"text": "review", "concepts": "food,service"}


@pytest.fixture
def fruit(tmp_path):
    write_fruits(tmp_path / "fruit").to_csv(tmp_path / "fruit.csv", index=False)
    return tmp_path / "fruit"


class Small(nn.Module):
    """Three concepts from pictures."""

    def __init__(self, scale=1):
        super().__init__()
        self.scale, self.given = scale, None
        self.layers = nn.Sequential(nn.AvgPool2d(4), nn.Flatten(), nn.Linear(48, 3))

    def forward(self, pixels):
        self.given = pixels
        return self.layers(pixels * self.scale)


class Words(nn.Module):
    """Four concepts from tokens, and an embedding."""

    def __init__(self, tokenizer):
        super().__init__()
        self.tokenizer, self.words, self.head = tokenizer, nn.Embedding(10, 8), nn.Linear(8, 4)

    def forward(self, tokens):
        summed = (self.words(tokens["input_ids"]) * tokens["attention_mask"][..., None]).sum(1)
        return self.head(summed), summed


@pytest.mark.slow
@pytest.mark.parametrize("device", ["cpu", CUDA])
def test_a_run_has_the_weights_and_needs_nothing_else(tiny_bert, cache, tmp_path, device):
    table, run, folder = reviews(), tmp_path / "run", tiny_bert()
    before = backbones.load_backbone("text", folder).network.state_dict()
    settings = {"fine_tune": True, "epochs": 3, "learning_rate": 3e-3, "device": device}
    model = cmr_model.train(table, "verdict", **LABELS, encoder=folder, **settings, out=run)
    after = model.tuned.loaded.backbone.network.state_dict()
    changed = [name for name in before if not torch.equal(before[name].cpu(), after[name].cpu())]
    assert {"embeddings.word_embeddings.weight", "encoder.layer.1.output.dense.weight"} < {*changed}
    assert len(model.provenance["fine_tuning"]["history"]) == 3 and model.held_out.accuracy == 1
    expected, pickled = model.predict(table).concept_probabilities, pickle.dumps(model)
    del model, after
    gc.collect()
    shutil.rmtree(folder), shutil.rmtree(cache)
    for again in (lambda: cmr_model.load(run), lambda: pickle.loads(pickled)):
        np.testing.assert_allclose(
            again().predict(table).concept_probabilities, expected, atol=1e-3
        )
    edit(run, veto="verdict == positive <- food == bad", out=tmp_path / "edited")
    assert (tmp_path / "edited" / "encoder.safetensors").is_file()
    (run / "encoder.safetensors").write_bytes(b"another")
    with pytest.raises(InputError, match="not the encoder that the run was trained with"):
        cmr_model.load(run)


@pytest.mark.slow
def test_an_interrupted_run_resumes_to_the_same_weights(fruit, tmp_path):
    def train(out, **more):
        torch.manual_seed(0)
        return cmr_model.train(fruit, encoder=Small(), image_size=16, epochs=3, out=out, **more)

    def interrupt(step):
        if step.finished and step.finished[0] == 2:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        train(tmp_path / "run", on_step=interrupt)
    with pytest.raises(InputError, match="other data or settings"):
        train(tmp_path / "run", resume=True, augment="flip")
    steps = []
    resumed = train(tmp_path / "run", resume=True, on_step=steps.append)
    assert [step.finished[0] for step in steps if step.finished] == [3]
    assert resumed.tuned.digest == train(tmp_path / "whole").tuned.digest
    assert not list((tmp_path / "run").glob("checkpoint*"))


def test_your_own_encoder_gets_the_images_and_is_pinned(fruit, tmp_path):
    own, run = Small(), tmp_path / "run"
    model = cmr_model.train(fruit, encoder=own, image_size=16, epochs=2, out=run)
    assert own.given.shape[1:] == (3, 16, 16) and 0.9 < own.given.max() <= 1
    assert cmr_model.load(run, Small()).evaluate(fruit) == model.evaluate(fruit)
    with pytest.raises(InputError, match="an encoder of the user's own"):
        cmr_model.load(run)
    with pytest.raises(InputError, match="no longer gives"):
        cmr_model.load(run, Small(scale=2))


@pytest.mark.slow
def test_your_own_encoder_gets_the_tokens(tiny_bert, tmp_path):
    import transformers

    own = Words(transformers.AutoTokenizer.from_pretrained(tiny_bert()))
    cmr_model.train(reviews(), "verdict", **LABELS, encoder=own, epochs=1, out=tmp_path / "run")
    assert cmr_model.load(tmp_path / "run", Words(None)).evaluate(reviews()).accuracy == 1


def test_an_encoder_that_mixes_the_rows_of_a_batch_is_refused(fruit):
    class Mixing(Small):
        def forward(self, pixels):
            return super().forward(pixels - pixels.mean(0))

    with pytest.raises(InputError, match="batch"):
        cmr_model.train(fruit, encoder=Mixing(), image_size=16, epochs=1)


@pytest.mark.slow
def test_held_out_rows_teach_the_encoder_nothing(fruit, tmp_path):
    def tuned():
        torch.manual_seed(0)
        return cmr_model.train(fruit, encoder=Small(), image_size=16, epochs=1)

    model, labels = tuned(), (tmp_path / "fruit.csv").read_text()
    tested = model.listed(fruit).file[[int(n) - 1 for n in model.source["test_rows"].split()]]
    for name in (path.rpartition("/")[2] for path in tested):
        labels = labels.replace(f"{name},green", f"{name},red")
    assert labels != (tmp_path / "fruit.csv").read_text()
    (tmp_path / "fruit.csv").write_text(labels)
    assert tuned().tuned.digest == model.tuned.digest


def test_what_is_wrong_is_refused_before_the_long_training(fruit, tiny_timm, prop, monkeypatch):
    monkeypatch.setattr(finetuning, "train", None)
    given = {"encoder": tiny_timm, "fine_tune": True}
    with pytest.raises(InputError, match="color"):
        cmr_model.train(fruit, **given, enforce=prop("property p: color == red -> label == apple"))
    with pytest.raises(InputError, match="pear"):
        cmr_model.train(fruit, **given, cost="pear=2")
    (fruit / "lime" / "lime5.png").write_bytes(b"broken")
    with pytest.raises(InputError, match=r"lime5\.png: not an image"):
        cmr_model.train(fruit, **given)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"augment": "flip"}, "--augment goes with --image and --fine-tune"),
        ({"image_size": 64}, "--image-size goes with --image"),
        ({"labeller": "x"}, "--labeller goes with --descriptions"),
        ({"fine_tune": True, "text": None}, "--fine-tune is for the texts or images"),
        ({"augment": "flip,blur"}, 'no change "blur"'),
    ],
)
def test_options_that_would_do_nothing_are_refused(options, cause):
    with pytest.raises(InputError, match=cause):
        cmr_model.train(reviews(), "verdict", **LABELS | options)


@pytest.mark.slow
@pytest.mark.parametrize("family", ["timm", "ViT", "CLIP"])
def test_a_stored_encoder_of_images_is_built_again(tiny_timm, tiny_vision, fruit, family):
    name = tiny_timm if family == "timm" else tiny_vision(family)[1]
    backbone = backbones.load_backbone("image", name, None)
    tuned = Tuned(stored.dumps(backbone), None)
    again = stored.encoder_of("image", name, tuned, backbone.size)
    torch.testing.assert_close(again.backbone(again.samples), backbone(again.samples))


def test_each_augmentation_does_only_its_own_and_none_mirrors_by_default():
    torch.manual_seed(0)
    picture = torch.randint(256, (1, 25, 25, 3), dtype=torch.uint8)

    def forms(*changes):
        return {each.round().byte().numpy().tobytes() for each in augmented(many, changes)}

    def exactly(*pictures):
        return {each.contiguous().numpy().tobytes() for each in pictures}

    many, turns = picture.expand(100, -1, -1, -1), [picture.rot90(k, (1, 2)) for k in range(4)]
    assert forms() == exactly(picture) and forms("turn") == exactly(*turns)
    assert forms("flip") == exactly(picture, picture.flip(2)) and len(forms("flip", "turn")) == 8
    assert all(len(forms(name)) > 1 for name in AUGMENTATIONS) and len(forms("shift")) <= 25
    assert not {"flip", "turn"} & {*Media().changes} and Media(augment=("none",)).changes == ()


@pytest.mark.slow
def test_your_own_folders_for_validation_and_testing(fruit, tmp_path):
    for name, each in (("valid", 2), ("test", 3)):
        write_fruits(tmp_path / name, each)
    parts = {"validation": tmp_path / "valid", "test": tmp_path / "test"}
    model = cmr_model.train(fruit, encoder=Small(), image_size=16, epochs=2, **parts)
    assert model.held_out.examples == 9 and model.provenance["concept_labels"]["round"] == 36
    assert all(loss is not None for _, loss in model.provenance["fine_tuning"]["history"])
