import json

import numpy as np
import pytest

from cmr_model import load
from cmr_model.cli import cli
from cmr_verify.cli import cli as verifier
from cmr_verify.cli.running import status_of
from tests.model.senn.helpers import stripes, write_table

TRAIN = ["--model", "senn", "--target", "ok", "--epochs", "2"]


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("senn")
    table = write_table(folder / "people.csv")
    assert status_of(cli, ["train", str(table), *TRAIN, "--out", str(folder / "run")]) == 0
    return folder / "run", table


def test_a_table_keeps_its_numbers_and_is_split_80_10_10(run, command):
    names = ["age", "income", "income=missing", "colour=blue", "colour=red", "member", "(constant)"]
    assert list(load(run[0]).concepts) == names
    assert {p.name for p in run[0].iterdir()} == {
        "manifest.json",
        "model.safetensors",
        "schema.json",
    }
    report = json.loads(command("evaluate", *run, "--held-out", "--format", "json").out)
    assert report["examples"] == 12
    assert "ok=yes: " in command("evaluate", *run, "--min-accuracy", 1, status=1).out


def test_predict_gives_the_relevances_behind_each_decision(run, command):
    report = json.loads(command("predict", *run, "--format", "json").out)
    first = report["decisions"][0]
    logits = {task: np.dot(theta, first["values"]) for task, theta in first["relevances"].items()}
    assert first["class"] == max(logits, key=logits.get)
    assert first["scores"]["ok=yes"] == pytest.approx(1 / (1 + np.exp(-2 * logits["ok=yes"])))
    lines = command("predict", *run).out.splitlines()
    assert lines[0].startswith(f"row 2: {first['class']} (probability")
    shown = sum(float(line.rsplit("= ")[1]) for line in lines[2:9])
    assert shown == pytest.approx(logits[first["class"]], abs=0.005)


def test_its_own_schema_gives_the_same_model(run, command, tmp_path):
    command("train", run[1], *TRAIN, "--schema", run[0] / "schema.json", "--out", tmp_path)
    weights = [(folder / "model.safetensors").read_bytes() for folder in (run[0], tmp_path)]
    assert weights[0] == weights[1]


def test_images_need_no_concepts_and_replace_a_rulebook(command, tmp_path):
    (images, labels), data, out = stripes(), tmp_path / "images.npz", tmp_path / "run"
    np.savez(data, x=images, y=np.where(labels[:, 0], "upper", "lower"))
    out.mkdir()
    (out / "rulebook.json").write_text("of an earlier model")
    command("train", data, "--model", "senn", "--epochs", 1, "--out", out, "--overwrite")
    assert not (out / "rulebook.json").exists()
    assert "concept 10: highest on" in command("predict", out, data).out


def test_what_needs_rules_is_refused(run, command, tmp_path, capsys):
    train = ["train", run[1], "--out", tmp_path / "new"]
    for arguments, message in [
        ([*train, *TRAIN, "--rules", 2], "--rules is not for a SENN"),
        ([*train, *TRAIN, "--forbid", "age"], "--forbid is not for a SENN"),
        ([*train, *TRAIN, "--concepts", "member"], "not for a SENN"),
        ([*train, "--target", "ok", "--penalty", 0], "--penalty is only for a SENN"),
        (["train", "mnist", "--out", tmp_path / "new"], "add --model senn"),
        (["predict", *run, "--trace", tmp_path / "trace.csv"], "--trace is not for a SENN"),
        (["evaluate", *run, "--set", "member", "true"], "--set is not for a SENN"),
        (["edit", run[0], "--forbid", "age", "--out", tmp_path / "new"], "cmr-model audit"),
    ]:
        assert message in command(*arguments, status=2).err
    assert not list(tmp_path.iterdir())
    assert status_of(verifier, ["check", str(run[0]), "-e", "true"]) == 2
    assert "audit" in capsys.readouterr().err
