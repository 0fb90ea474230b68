import sqlite3
import struct
import zlib
from contextlib import closing

import numpy as np
import pytest
import torch
from PIL import Image

from cmr_model import Reasoner, train
from cmr_model.core.embedding import on_device
from cmr_model.data import files
from cmr_model.data.choices import Choices
from cmr_model.encoders import backbones
from cmr_model.encoders.pretrained import Pretrained, open_image
from cmr_verify import InputError
from tests.model.toys import tensors

load_examples, load_problem = tensors(files.load_examples), tensors(files.load_problem)

TEXTS = ["good food and good service", "bad food", "good", "bad food"]


@pytest.fixture
def seen(monkeypatch):
    """Every item that reaches a network."""
    items, run = [], Pretrained._run
    monkeypatch.setattr(Pretrained, "_run", lambda s, batch: items.extend(batch) or run(s, batch))
    return items


def picture(path, colour, size=(40, 30), mode="RGB"):
    Image.new(mode, size, colour).save(path)
    return path


def test_an_embedding_depends_on_neither_order_nor_padding(tiny_bert, monkeypatch, tmp_path):
    together = Pretrained("text", tiny_bert()).embed(TEXTS)
    monkeypatch.setenv("CMR_CACHE", str(tmp_path / "empty"))
    encoder = Pretrained("text", tiny_bert())
    np.testing.assert_allclose(together, [encoder.embed([text])[0] for text in TEXTS], atol=1e-5)
    assert not np.allclose(together[0], together[1], atol=1e-2)
    assert np.isfinite(encoder.embed(["", "good " * 1000])).all()


def test_only_new_texts_are_computed(tiny_bert, seen):
    first = Pretrained("text", tiny_bert()).embed(TEXTS)
    second = Pretrained("text", tiny_bert()).embed(["food", *TEXTS])
    assert sorted(text for text in seen if "fox" not in text) == sorted({"food", *TEXTS})
    np.testing.assert_array_equal(first, second[1:])


def test_changed_weights_meet_no_stale_vector_and_are_refused_by_a_model(tiny_bert, tmp_path):
    path = tmp_path / "reviews.csv"
    path.write_text("text,good,y\ngood food,1,a\nbad food,0,b\n")
    choices = Choices(("y",), concepts=("good",), text=("text",), encoder=tiny_bert())
    problem = load_problem(path, choices)
    again, _ = load_examples(path, problem.preprocessing, problem.vocabulary)
    assert torch.equal(again.inputs, problem.train.inputs)

    assert tiny_bert(seed=1) == choices.encoder
    assert not torch.allclose(load_problem(path, choices).train.inputs, again.inputs, atol=1e-2)
    with pytest.raises(InputError, match="no longer gives the embeddings"):
        load_examples(path, problem.preprocessing, problem.vocabulary)


def test_a_damaged_cache_is_named(tiny_bert, cache):
    encoder = Pretrained("text", tiny_bert())
    encoder.embed(TEXTS)
    (file,) = cache.iterdir()
    with closing(sqlite3.connect(file)) as store:
        assert "food" not in "".join(store.iterdump())
    file.write_bytes(b"not a database" * 100)
    with pytest.raises(InputError, match=f"{file.name}.*\n.*delete that file"):
        encoder.embed(TEXTS)


def test_an_encoder_folder_is_found_from_anywhere(tiny_bert, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    folder = tiny_bert()
    assert Choices(encoder="bert").encoder == folder


def test_what_is_no_encoder_is_refused(tiny_bert, tmp_path):
    folder = tiny_bert()
    (tmp_path / "bert" / "vocab.txt").unlink()
    with pytest.raises(InputError, match="cannot load the text encoder"):
        Pretrained("text", folder)
    with pytest.raises(InputError, match="cannot load the text encoder"):
        Pretrained("text", str(tmp_path))
    with pytest.raises(InputError, match=r"cannot load the image encoder.*resnet0"):
        Pretrained("image", "torchvision/resnet0")


def test_torchvision_gives_the_features_under_its_classifier(monkeypatch, tmp_path):
    from torchvision import models

    network = models.resnet18().eval()
    monkeypatch.setattr(models.WeightsEnum, "get_state_dict", lambda *_, **__: network.state_dict())
    path = picture(tmp_path / "red.png", "red")
    (features,) = Pretrained("image", "torchvision/resnet18").embed([path])
    pixels = models.ResNet18_Weights.DEFAULT.transforms()(Image.open(path))
    torch.testing.assert_close(network.fc(torch.tensor(features)), network(pixels[None])[0])


def test_images_are_embedded_as_a_viewer_shows_them(tiny_timm, tmp_path):
    upright = Image.linear_gradient("L").resize((32, 48))
    upright.save(tmp_path / "upright.png")
    exif = Image.Exif()
    exif[0x0112] = 6  # To be turned clockwise.
    upright.transpose(Image.Transpose.ROTATE_90).save(tmp_path / "turned.png", exif=exif)
    picture(tmp_path / "white.png", "white")
    picture(tmp_path / "clear.png", (0, 0, 0, 0), mode="RGBA")
    paths = [tmp_path / f"{name}.png" for name in ("upright", "turned", "white", "clear")]
    encoder = Pretrained("image", tiny_timm)
    vectors = encoder.embed(paths)
    np.testing.assert_allclose(vectors[::2], vectors[1::2], atol=1e-5)
    assert not np.allclose(vectors[0], vectors[2], atol=1e-3)

    picture(paths[0], "white")
    np.testing.assert_array_equal(encoder.embed(paths[:1])[0], vectors[2])


@pytest.mark.parametrize(
    ("cell", "cause"),
    [
        ("gone.png", "No such file"),
        ("", "no image is named"),
        ("list.csv", "not an image"),
        ("deep.png", "more than 8 bits"),
        ("cut.png", "truncated"),
    ],
)
def test_a_bad_image_is_named_by_its_row(tiny_timm, tmp_path, cell, cause):
    (tmp_path / "in").mkdir()
    (tmp_path / "cut.png").write_bytes(picture(tmp_path / "in" / "a.png", "red").read_bytes()[:60])
    picture(tmp_path / "deep.png", 4000, mode="I;16")
    (tmp_path / "list.csv").write_text(f"file,red,y\nin\\a.png,1,a\n{cell},0,b\n")
    choices = Choices(("y",), concepts=("red",), image=("file",), encoder=tiny_timm)
    with pytest.raises(InputError, match=f'row 3, column "file".*{cause}'):
        load_problem(tmp_path / "list.csv", choices)


def deep_png(colour_type, channels):
    def chunk(data):
        return struct.pack(">I", len(data) - 4) + data + struct.pack(">I", zlib.crc32(data))

    header = b"IHDR" + struct.pack(">IIBBBBB", 1, 1, 16, colour_type, 0, 0, 0)
    pixels = b"IDAT" + zlib.compress(b"\0" + struct.pack(">H", 4000) * channels)
    return b"\x89PNG\r\n\x1a\n" + b"".join(map(chunk, (header, pixels, b"IEND")))


def deep_tiff():
    tags = {256: 1, 257: 1, 258: 16, 262: 2, 273: 8, 277: 3, 279: 6}
    entries = b"".join(struct.pack("<HHII", tag, 3, 1, value) for tag, value in tags.items())
    return b"II*\0" + struct.pack("<I4H", 14, 4000, 4000, 4000, len(tags)) + entries + bytes(4)


@pytest.mark.parametrize(
    "content",
    [deep_png(2, 3), deep_png(4, 2), deep_png(6, 4), deep_tiff(), b"P6 1 1 65535 " + bytes(6)],
    ids=["RGB", "LA", "RGBA", "TIFF", "PPM"],
)
def test_deep_colour_is_refused_rather_than_read_nearly_black(tmp_path, content):
    (tmp_path / "deep").write_bytes(content)
    with pytest.raises(InputError, match="more than 8 bits"):
        open_image(tmp_path / "deep")


@pytest.mark.parametrize("mode", ["1", "L", "RGB"])
@pytest.mark.parametrize("suffix", ["png", "tiff", "ppm", "bmp", "gif", "jpg", "webp"])
def test_ordinary_pictures_are_not(tmp_path, suffix, mode):
    path = picture(tmp_path / f"white.{suffix}", "white", mode=mode)
    assert min(open_image(path).getpixel((0, 0))) > 250


@pytest.fixture
def tiny_vision(tmp_path):
    """Saves a Hugging Face image model of a family, and returns it with its folder."""
    import transformers

    def save(family):
        sizes = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1}
        sizes |= {"num_attention_heads": 1}
        vision = {**sizes, "image_size": 16, "patch_size": 4}
        both = {"vision_config": vision, "text_config": sizes}
        swin = {"image_size": 16, "embed_dim": 8, "depths": [1], "num_heads": [1], "window_size": 2}
        options = {"ViT": vision, "Swin": swin, "CLIP": both, "Siglip": both}[family]
        torch.manual_seed(0)
        config = getattr(transformers, f"{family}Config")(**options)
        network = transformers.AutoModel.from_config(config).eval()
        network.save_pretrained(tmp_path / family)
        processor = transformers.ViTImageProcessor(size={"height": 16, "width": 16})
        processor.save_pretrained(tmp_path / family)
        return getattr(network, "vision_model", network), str(tmp_path / family)

    return save


@pytest.mark.parametrize("family", ["ViT", "CLIP", "Swin", "Siglip"])
def test_an_embedding_is_of_the_whole_picture(tiny_vision, tmp_path, family):
    network, folder = tiny_vision(family)
    pixels = torch.randint(256, (16, 16, 3), dtype=torch.uint8)
    Image.fromarray(pixels.numpy()).save(tmp_path / "noise.png")
    output = network(pixels.permute(2, 0, 1)[None] / 127.5 - 1)
    whole = output.last_hidden_state[:, 0] if family in ("ViT", "CLIP") else output.pooler_output
    found = Pretrained("image", folder).embed([tmp_path / "noise.png"])
    np.testing.assert_allclose(found, whole.detach(), atol=1e-4)


def test_a_run_that_was_trained_on_the_first_patch_still_gets_it(tiny_vision):
    _, folder = tiny_vision("Swin")
    then, now = Pretrained("image", folder), Pretrained("image", folder)
    then.backbone.first_token = True
    assert now.probe != then.probe
    now.require(then.probe)
    assert now.probe == then.probe


def test_an_encoder_runs_on_the_device_that_is_asked_for(tiny_bert, monkeypatch):
    folder = tiny_bert()
    with on_device("meta"):
        assert next(Pretrained("text", folder).backbone.parameters()).is_meta
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    with on_device("cuda"), pytest.raises(InputError, match="no CUDA device"):
        Pretrained("text", folder)


def test_the_models_device_is_its_encoders(tiny_bert, tmp_path, monkeypatch):
    asked = []
    monkeypatch.setattr(backbones, "pick_device", lambda name: asked.append(name) or "cpu")
    path = tmp_path / "reviews.csv"
    path.write_text("text,good,y\n" + "good food,1,a\nbad food,0,b\n" * 5)
    columns = {"concepts": "good", "text": "text", "encoder": tiny_bert()}
    model = train(path, "y", **columns, device="cpu", epochs=1)
    assert set(asked) == {"cpu"}
    model.module.to("meta")
    model.read(path)
    assert asked[-1] == "meta"


def on_the_hub(name):
    from huggingface_hub import hf_hub_download

    try:
        hf_hub_download(name, "config.json")
    except Exception as error:
        pytest.skip(f"{name} cannot be downloaded: {type(error).__name__}")


def accuracy_on_new_rows(tmp_path, rows, choices):
    """Train on two rows in three; reload; score the third."""
    for name, kept in (("old.csv", rows[::3] + rows[1::3]), ("new.csv", rows[2::3])):
        (tmp_path / name).write_text("x,c,y\n" + "".join(f"{x},{c},{c}\n" for x, c in kept))
    problem = load_problem(tmp_path / "old.csv", choices)
    Reasoner.for_problem(problem, epochs=30).fit(problem.train).save(tmp_path / "run")
    model = Reasoner.load(tmp_path / "run")
    return model.evaluate(model.read(tmp_path / "new.csv")).accuracy


@pytest.mark.slow
def test_texts_through_the_default_encoder(tmp_path):
    on_the_hub("sentence-transformers/all-MiniLM-L6-v2")
    topics = ["soup steak salad pasta bread", "bus train tram taxi ferry"]
    verdicts = ["good", "late", "cheap", "awful"]
    rows = [(f"the {w} was {v}", c) for c in (0, 1) for w in topics[c].split() for v in verdicts]
    assert accuracy_on_new_rows(tmp_path, rows, Choices(("y",), concepts=("c",), text=("x",))) > 0.9


@pytest.mark.slow
@pytest.mark.parametrize("encoder", ["timm/resnet18.a1_in1k", "facebook/dinov2-small"])
def test_images_through_real_encoders(tmp_path, encoder):
    on_the_hub(encoder)
    rows = [(f"{i}.png", i % 2) for i in range(24)]
    for i, (name, red) in enumerate(rows):
        picture(tmp_path / name, (200 + i, i, 0) if red else (0, i, 200 + i))
    choices = Choices(("y",), concepts=("c",), image=("x",), encoder=encoder)
    assert accuracy_on_new_rows(tmp_path, rows, choices) > 0.9
