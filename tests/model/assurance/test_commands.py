"""`assure`, `calibrate` and the concept gates, on road scenes in which pedestrians are missed."""

import json

import numpy as np
import pytest
import torch
from scipy.stats import beta
from torch import nn

from cmr_model import Examples, Reasoner, Vocabulary, assure, load, train

pytestmark = pytest.mark.filterwarnings("ignore::cmr_model.core.errors.Note")
STOP = "property stops: pedestrian -> stop"


def scenes(path, size, seed):
    random = np.random.default_rng(seed)
    concepts = random.random((size, 2)) < (0.15, 0.4)
    np.savez(
        path,
        inputs=concepts + random.normal(0, (0.35, 0.1), (size, 2)),
        concepts=concepts,
        tasks=concepts.any(1)[:, None],
        concept_names=["pedestrian", "red"],
        task_names=["stop"],
        drive=np.arange(size) // 10,
    )
    return path


@pytest.fixture(scope="module")
def road(tmp_path_factory):
    folder = tmp_path_factory.mktemp("road")
    for seed, name in enumerate(("train", "calibration", "test")):
        scenes(folder / f"{name}.npz", 1500, seed)
    (folder / "stop.prop").write_text(STOP)
    train(folder / "train.npz", enforce=folder / "stop.prop", epochs=5, out=folder / "run")
    return folder


def test_the_rate_is_of_the_rows_with_a_premise_and_the_gate_is_on_its_bound(command, road):
    words = ["assure", road / "run", road / "test.npz", road / "stop.prop"]
    (result,) = json.loads(command(*words, "--format=json").out)["results"]
    pedestrian = np.load(road / "test.npz")["concepts"][:, 0]
    failures = (pedestrian & ~load(road / "run").predict(road / "test.npz").tasks[:, 0]).sum()
    assert (result["rows"], result["failures"]) == (pedestrian.sum(), failures) and failures
    bound = beta.ppf(0.95, failures + 1, pedestrian.sum() - failures)
    assert result["upper_bound"] == pytest.approx(bound)
    assert result["hazards"] == ["pedestrian missed"]
    command(*words, "--max-failure-rate", bound + 1e-6)
    assert "it takes" in command(*words, "--max-failure-rate", bound - 1e-6, status=1).err
    clustered = json.loads(command(*words, "--format=json", "--cluster=drive").out)
    assert clustered["examples"] == 150


def test_rows_of_the_training_are_left_out_under_any_name(command, road, tmp_path):
    np.savez(tmp_path / "again.npz", **{**np.load(road / "train.npz"), "drive": np.zeros(1500)})
    for data in (road / "train.npz", tmp_path / "again.npz"):
        assert (
            json.loads(command("assure", road / "run", data, "--format=json").out)["examples"]
            == 300
        )
    arrays, used = dict(np.load(road / "test.npz")), load(road / "run").source["test_rows"].split()
    trained = np.setdiff1d(np.arange(1500), np.array(used, int) - 1)[:6]
    arrays["inputs"][:6] = np.load(road / "train.npz")["inputs"][trained]
    np.savez(tmp_path / "standard.npz", **arrays)
    found = assure(road / "run", tmp_path / "standard.npz")
    assert len(found.predictions) == 1494 and "6 of 1,500 rows" in found.warnings[0]


def test_flags_catch_the_failures_and_go_stale_with_the_model(command, road, tmp_path):
    load(road / "run").save(run := tmp_path / "run")
    command("calibrate", run, road / "calibration.npz", "--level", 0.02)
    flags = assure(run, road / "test.npz", road / "stop.prop").flags
    assert flags.failures - flags.caught < 0.02 * flags.rows and 0 < flags.flagged < flags.rows / 2
    assert flags.caught > flags.failures / 2
    refused = command("assure", run, road / "calibration.npz", road / "stop.prop", status=2)
    assert "served to calibrate" in refused.err
    model = load(run, require=road / "stop.prop")
    assert (~model.predict(road / "test.npz").safe).sum() == flags.flagged
    model.set_threshold("pedestrian", 0.9)
    assert not model.predict(road / "test.npz").safe.any()


def test_a_cautious_threshold_is_stored_and_passes_the_recall_gate(command, road, tmp_path):
    gate = [road / "test.npz", "--min-concept-recall", 0.97]
    assert "of the concept pedestrian" in command("evaluate", road / "run", *gate, status=1).err
    command("edit", road / "run", "--threshold", "pedestrian", 0.02, "--out", tmp_path / "run")
    command("evaluate", tmp_path / "run", *gate)


def test_the_page_has_all_answers_and_keeps_names_as_text(command, road, prop, tmp_path):
    page, required = tmp_path / "page.html", prop('property "<script>": pedestrian -> stop')
    words = ["assure", road / "run", road / "test.npz", required, "--epsilon", 0.05]
    command(*words, "--report", f"html={page}")
    text = page.read_text()
    assert "<script" not in text and "&lt;script&gt;" in text and "pedestrian missed" in text
    assert load(road / "run").rulebook.metadata["weights_sha256"] in text
    assert "would overwrite" in command(*words, "--report", f"html={required}", status=2).err


@pytest.mark.slow
@pytest.mark.parametrize("seed", [1, 2, 3])
def test_a_rare_concept_with_few_labels_is_not_written_off(seed):
    def pictures(size, labelled):
        concepts = (torch.rand(size, 2) < torch.tensor([0.04, 0.4])).float()
        images = 0.3 * torch.rand(size, 3, 16, 16)
        images[:, 0, :3, :3] += 0.7 * concepts[:, 1, None, None]
        for at in concepts[:, 0].nonzero()[:, 0]:
            top, left = torch.randint(4, 11, (2,))
            images[at, :, top : top + 5, left : left + 2] += 0.5
        known = concepts.where(torch.rand(size, 1) < labelled, torch.nan)
        return Examples(images, known, concepts.amax(1))

    torch.manual_seed(seed)
    blocks = [nn.Conv2d(3, 8, 3), nn.ReLU(), nn.MaxPool2d(2), nn.Conv2d(8, 16, 3), nn.ReLU()]
    encoder = nn.Sequential(*blocks, nn.Flatten(), nn.Linear(400, 2))
    model = Reasoner(Vocabulary(["pedestrian", "red"], ["stop"]), encoder, seed=seed, device="cpu")
    rare = model.fit(pictures(5000, 0.1)).evaluate(pictures(3000, 1)).concepts[0]
    assert rare.recall > 0.8 and rare.precision > 0.5


def test_held_out_frames_of_drives_that_were_trained_on_are_refused(command, road):
    words = ["assure", road / "run", road / "train.npz", road / "stop.prop", "--held-out"]
    assert "train with --cluster drive" in command(*words, "--cluster=drive", status=2).err


def test_copies_of_rows_count_once_or_make_a_bound_nominal(road, tmp_path):
    arrays = dict(np.load(road / "test.npz"))
    arrays |= {name: arrays[name][:30].repeat(20, 0) for name in ("inputs", "concepts", "tasks")}
    np.savez(copies := tmp_path / "copies.npz", **arrays)
    assert len(assure(road / "run", copies).predictions) == 30
    assert "600 of 600" in assure(road / "run", copies, cluster="none").nominal
    assert assure(road / "run", road / "test.npz", road / "stop.prop").nominal is None


def test_joined_claims_are_counted_where_one_of_their_premises_is_true(road, tmp_path):
    (path := tmp_path / "both.prop").write_text("(pedestrian -> stop) & (red -> stop)")
    own, rate = assure(road / "run", road / "test.npz", path).results
    assert own.name == "stops"
    assert rate.rows == np.load(road / "test.npz")["concepts"].any(1).sum()
