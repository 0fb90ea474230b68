"""Models of images and texts as ONNX files, and the `safe` flag."""

import json
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
import torch
from torch import nn

import cmr_model
from cmr_model import Examples, Reasoner, Vocabulary
from cmr_model.assurance.calibration import Calibration
from cmr_model.core.errors import Note
from cmr_model.exports import encoders, flags
from cmr_model.exports.graph import Graph, described
from cmr_verify import Group
from tests.model.encoders.miniatures import cache, reviews, tiny_bert, tiny_timm, write_fruits

__all__ = ["cache", "tiny_bert", "tiny_timm"]
EXAMPLES = Path(__file__).parents[3] / "examples"
_WITHOUT_TORCH = """
import runpy, sys
sys.modules.update(torch=None, transformers=None, cmr_model=None, cmr_verify=None)
sys.argv.pop(0)
runpy.run_path(sys.argv[0], run_name="__main__")
"""


def classified(example, *arguments):
    command = [sys.executable, "-c", _WITHOUT_TORCH, EXAMPLES / example / "classify.py", *arguments]
    lines = subprocess.run(command, capture_output=True, text=True, check=True).stdout.splitlines()
    return [line.split(maxsplit=1)[1] for line in lines]


def expected(model, data):
    said, names = model.predict(data), np.array(model.vocabulary.tasks)
    pairs = zip(said.tasks, said.safe, strict=True)
    return [names[tasks][0] + " NOT SAFE" * (not safe) for tasks, safe in pairs]


@pytest.mark.slow
def test_an_image_file_is_decided_without_torch(tiny_timm, prop, tmp_path):
    folder, file = tmp_path / "fruit", tmp_path / "fruit.onnx"
    write_fruits(folder, 30).to_csv(tmp_path / "fruit.csv", index=False)
    required = prop("property p: colour == red -> label == apple")
    settings = {"fine_tune": True, "image_size": 16, "epochs": 2}
    model = cmr_model.train(folder, encoder=tiny_timm, enforce=required, **settings)
    cmr_model.calibrate(model, folder, level=0.3)
    shipment = cmr_model.export(model, file, data=folder)
    assert shipment.ok and shipment.inputs == {"file:pixels": "uint8 [batch, 16, 16, 3]"}
    found, wanted = classified("cells", file, *model.listed(folder).file), expected(model, folder)
    assert len(set(wanted)) > 3 and np.not_equal(found, wanted).sum() <= len(shipment.near_ties)


@pytest.mark.slow
@pytest.mark.parametrize("fine_tune", [False, True])
def test_a_text_file_is_decided_without_torch(tiny_bert, prop, tmp_path, fine_tune):
    table, file = reviews(), tmp_path / "reviews.onnx"
    columns = {"text": "review", "concepts": "food,service", "encoder": tiny_bert()}
    required = prop("property p: food == good -> verdict == positive")
    model = cmr_model.train(table, "verdict", **columns, enforce=required, fine_tune=fine_tune)
    cmr_model.calibrate(model, table, level=0.05)
    assert cmr_model.export(model, file, data=table).ok
    texts = [*table.review[:4], "bad food " * 600 + "good service"]  # The last is too long.
    for at, text in enumerate(texts):
        (tmp_path / f"{at}.txt").write_text(text + "\n")
    found = classified("reviews", file, *sorted(tmp_path.glob("?.txt")))
    assert found == expected(model, {"review": texts})
    tokenizer = tmp_path / "reviews.tokenizer.json"
    assert json.loads(tokenizer.read_text())["truncation"]["max_length"] == 512
    assert cmr_model.export(model, file).ok and cmr_model.check_export(model, file).ok
    tokenizer.write_text(tokenizer.read_text().replace("512", "128"))
    assert "is not the run's tokenizer" in cmr_model.check_export(model, file).faults[0]


@pytest.mark.slow
def test_an_encoder_with_several_tensors_exports(tiny_bert, tmp_path):
    import transformers

    class Bert(nn.Module):
        def __init__(self):
            super().__init__()
            self.bert, self.head = transformers.AutoModel.from_pretrained(folder), nn.Linear(16, 1)

        def forward(self, tokens):
            return self.head(self.bert(**tokens).last_hidden_state[:, 0])

    class Texts(torch.utils.data.Dataset):
        def __len__(self):
            return len(table)

        def __getitem__(self, at):
            return {name: each[at] for name, each in tokens.items()}

    folder, table, file = tiny_bert(), reviews(16), tmp_path / "bert.onnx"
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    tokens = tokenizer(list(table.review), padding=True, return_tensors="pt")
    rows = Examples(Texts(), *[(table.food == "good").to_numpy(float)] * 2)
    model = Reasoner(Vocabulary(["tasty"], ["y"]), Bert(), epochs=2).fit(rows)
    shipment = cmr_model.export(model, file, data=rows)
    assert shipment.ok and shipment.rows == 16
    assert set(shipment.inputs) == {f"inputs:{name}" for name in tokens}
    shorter = {f"inputs:{name}": each[:2, :5].numpy() for name, each in tokens.items()}
    assert onnxruntime.InferenceSession(file).run(["tasks"], shorter)[0].shape == (2, 1)


SIZES, COLOURS = ("size>=1", "size>=3"), ("colour=red", "colour=green", "colour=blue")
NAMES = Vocabulary(
    [*SIZES, *COLOURS, "a", "b", "c"],
    ["y", "z"],
    [Group("size", "ordered", SIZES), Group("colour", "exactly_one", COLOURS)],
)


@pytest.fixture
def unsure(monkeypatch):
    """A model whose inputs are its concept logits, and rows on which those are often wrong."""
    graph = Graph()
    graph("Identity", graph.input("inputs", np.float32, 8), name="logits")
    identity = graph.model([described("logits", np.float32, 8)])
    monkeypatch.setattr(encoders, "encoder_graph", lambda *_: identity)  # Tracing takes seconds.
    random = np.random.default_rng(0)
    sizes, colours = np.tri(3, 2, -1), np.eye(3)
    drawn = [each[random.integers(3, size=400)] for each in (sizes, colours)]
    concepts = np.hstack([*drawn, random.random((400, 3)) < 0.5])
    logits = 3 * (2 * concepts - 1) + random.normal(0, 2, concepts.shape)
    rows = Examples(logits, concepts, concepts[:, [5, 2]])

    def calibrated(properties):
        model = Reasoner(NAMES, nn.Identity(), epochs=1)
        model.enforce(properties, rows)
        said = model.parts.decide(rows)
        model.calibration = Calibration.of(model.rulebook, said, rows, 0.03, model.sha256())
        return model, rows.inputs.numpy()

    return calibrated


@pytest.mark.parametrize(
    ("text", "marks"),
    [
        ("property p: a & !b -> y\nproperty q: z -> colour != blue | size >= 3", False),
        ("assume s: !(b & c)\nproperty p: (a ^ b) & colour == red -> y & !z", True),
        ("property p: size >= 2 & at_least(2, [a, b, c]) -> y | z", False),
    ],
)
def test_the_files_flag_is_the_models(unsure, prop, tmp_path, text, marks):
    model, inputs = unsure(prop(text))
    file, attempt = tmp_path / "m.onnx", model.attempt(inputs)
    assert cmr_model.export(model, file, data=inputs, mark_undecided=marks).ok
    (safe,) = onnxruntime.InferenceSession(file).run(["safe"], {"inputs": inputs})
    near = model.calibration.borderline(
        model.current_proof().requirements, attempt.said, model.rulebook
    )
    assert 0.1 < safe.mean() < 0.97 and near.mean() < 0.05
    np.testing.assert_array_equal(safe[~near], (attempt.said.safe & attempt.decided)[~near])


@pytest.mark.slow
def test_a_flag_that_is_not_the_runs_is_found_or_left_out(unsure, prop, tmp_path, monkeypatch):
    (model, inputs), file = unsure(prop("property p: a ^ b -> y")), tmp_path / "m.onnx"
    cmr_model.export(model, file, data=inputs)
    floors = model.calibration.floors
    lower = {**floors, "a": tuple(each._replace(probability=0.0) for each in floors["a"])}
    model.calibration = replace(model.calibration, floors=lower)
    assert "its safe flag" in cmr_model.check_export(model, file).faults[0]
    monkeypatch.setattr(flags, "MOST_COMBINATIONS", 3)
    with pytest.warns(Note, match='no output "safe": p ties together'):
        assert cmr_model.export(model, file, data=inputs).ok
    model.set_threshold("a", 0.7)
    with pytest.warns(Note, match="changed since it was calibrated"):
        assert cmr_model.export(model, file, data=inputs).ok
    assert "safe" not in [each.name for each in onnxruntime.InferenceSession(file).get_outputs()]
