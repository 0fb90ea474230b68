"""Concepts from descriptions. A model that looks for words stands in for the entailment model."""

import json

import numpy as np
import pytest
import torch

import cmr_model
from cmr_model.core.embedding import LABELLER
from cmr_model.core.errors import Note
from cmr_model.data.descriptions import Descriptions
from cmr_model.encoders import entailment as entailing
from cmr_model.learn.described import chances_of
from cmr_verify import InputError
from tests.model.encoders.miniatures import reviews
from tests.model.encoders.test_pretrained import on_the_hub

DESCRIBED = """
[food]
good = "good food"
bad = "bad food"
[service]
good = "good service"
bad = ""
"""


@pytest.fixture
def options(tiny_bert, tmp_path, monkeypatch):
    def by_words(name, texts, sentences):
        return np.array([[4.0 if s in text else -4.0 for s in sentences] for text in texts])

    monkeypatch.setattr(entailing, "entailment", by_words)
    (tmp_path / "concepts.toml").write_text(DESCRIBED)
    return {"text": "review", "encoder": tiny_bert(), "descriptions": tmp_path / "concepts.toml"}


@pytest.mark.slow
def test_without_any_label_every_report_says_so_and_assure_takes_none_for_true(
    options, command, prop, tmp_path
):
    table, run = reviews(), tmp_path / "run"
    table[["review", "verdict"]].to_csv(bare := tmp_path / "bare.csv", index=False)
    given = [word for name, value in options.items() for word in (f"--{name}", value)]
    required = prop("property p: food == bad & service == bad -> verdict == negative")
    said = command(
        "train", bare, "--target", "verdict", *given, "--enforce", required, "--out", run
    )
    assert "real concept labels  0 for each" in said.out and "concept accuracy" not in said.out
    assert "model-labelled       58 for each of food, service" in said.out
    unmeasured = "model-labelled in training, and their accuracy is unmeasured"
    assert unmeasured in said.err and unmeasured in command("evaluate", run, bare).err
    one = command("predict", run, "--text", table.review[3])
    assert unmeasured in one.err and "verdict=negative" in one.out
    assert "no truth" in command("assure", run, bare, status=2).err
    metadata = json.loads((run / "rulebook.json").read_text())["metadata"]
    assert metadata["model_labelled"]["sentences"]["food=bad"] == "bad food"

    model = cmr_model.load(run)
    scores = model.evaluate(table)
    assert scores.concept_accuracy > 0.85 and "real labels alone" in str(scores.warnings())
    partly = model.evaluate(table.drop(columns="service")).warnings()
    assert "that of service is unmeasured" in str(partly)


@pytest.mark.slow
def test_real_labels_take_precedence_and_are_counted(options):
    table = reviews()
    table.loc[30:, "food"], table["service"] = (
        None,
        table.service.map({"good": "bad", "bad": "good"}),
    )
    with pytest.warns(Note, match="concepts of food were model-labelled"):
        model = cmr_model.train(table, "verdict", **options)
    counts, guessed = model.provenance["concept_labels"], model.provenance["model_labelled"]["rows"]
    assert counts["service"] == counts["food"] + guessed["food"] == 58 and "service" not in guessed
    assert model.evaluate(table).concept_accuracy > 0.9  # by the labels, against the sentence


def test_real_labels_calibrate_a_model_that_says_yes_too_seldom():
    random = np.random.default_rng(0)
    truth = random.random((400, 1)) < 0.5
    scores, tasks = 4 * truth - 5 + random.normal(0, 0.5, (400, 1)), np.ones((400, 1))
    labels = np.where(np.arange(400)[:, None] < 40, truth, np.nan)
    alone, helped = (chances_of(scores, each, tasks) for each in (labels * np.nan, labels))
    assert np.isnan(helped[:40]).all() and ((alone > 0.5) == truth).mean() < 0.6
    assert ((helped > 0.5) == truth)[40:].mean() > 0.95


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("food: The food was bad.", "not valid TOML"),
        ("# nothing", "describes no concept"),
        ("urgent = 1", "something other than a sentence"),
        ('urgent = " "', "has no sentence"),
        ('[food]\nbad = "It was bad."', "only one value"),
    ],
)
def test_a_file_that_describes_nothing_is_refused(tmp_path, text, cause):
    (tmp_path / "c.toml").write_text(text)
    with pytest.raises(InputError, match=cause):
        Descriptions.read(tmp_path / "c.toml")


def test_a_label_that_is_not_described_and_images_are_refused(options):
    table = reviews(8)
    with pytest.raises(InputError, match="images need real labels"):
        cmr_model.train(table, "verdict", image="review", descriptions=options["descriptions"])
    table.loc[2, "food"] = "fine"
    with pytest.raises(InputError, match=r'row 3.*"fine" is not in the descriptions'):
        cmr_model.train(table, "verdict", **options)


@pytest.mark.slow
def test_scores_are_the_models_log_odds_in_any_order_and_are_cached(tiny_bert, monkeypatch):
    import transformers

    folder, names = tiny_bert(), {0: "neutral", 1: "ENTAILMENT", 2: "contradiction"}
    with pytest.raises(InputError, match='no class "entailment"'):
        entailing.entailment(folder, ["good"], ["bad"])
    config = transformers.BertConfig.from_pretrained(folder, id2label=names, initializer_range=1.0)
    network = transformers.BertForSequenceClassification(config).eval()
    network.save_pretrained(folder)
    texts, sentences = ["good food and service", "bad", "good food and service"], ["food", "good"]
    found = entailing.entailment(folder, texts, sentences)
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    for (row, column), odds in np.ndenumerate(found):
        logits = network(**tokenizer(texts[row], sentences[column], return_tensors="pt")).logits
        assert odds == pytest.approx(torch.logit(logits.softmax(1))[0, 1].item(), abs=1e-2)
    monkeypatch.setattr(type(network), "forward", None)
    np.testing.assert_array_equal(entailing.entailment(folder, texts[1:], sentences), found[1:])


@pytest.mark.slow
def test_the_default_labeller():
    on_the_hub(LABELLER)
    texts = ["The soup was cold and bland.", "Best steak that I have had in years!"]
    found = entailing.entailment(LABELLER, texts, ["The food was bad.", "The food was good."])
    assert (found > 0).tolist() == [[True, False], [False, True]]
