"""`evaluate` passes a gate only on rows that it has scored."""

import json
from dataclasses import replace

import pytest
import torch

from cmr_model import load
from cmr_model.cli import cli
from cmr_verify.cli.running import status_of

HEADER = "sound,legs,pet\n"
ROWS = "purr,4,cat\nbark,4,dog\nnone,0,eel\n"
TOTAL = "Total,,\n"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("pets")
    (folder / "pets.csv").write_text(HEADER + ROWS * 30 + TOTAL)
    options = [
        "--target",
        "pet",
        "--selector=concepts",
        "--epochs=3",
        "--abstain",
        "--out",
        str(folder / "run"),
    ]
    assert status_of(cli, ["train", str(folder / "pets.csv"), *options]) == 0
    return folder


@pytest.fixture
def command(folder, capsys):
    def run(name, path, *options):
        capsys.readouterr()
        status = status_of(cli, [name, str(folder / "run"), str(path), "--format=json", *options])
        out, err = capsys.readouterr()
        return status, out and json.loads(out), err

    return run


def test_the_training_file_is_scored_without_the_rows_that_training_skipped(command, folder):
    status, report, _ = command("evaluate", folder / "pets.csv", "--held-out", "--min-accuracy=1")
    assert (status, report["examples"], report["unlabelled"]) == (0, 18, 0)
    status, report, err = command("evaluate", folder / "pets.csv")
    assert (status, report["examples"], report["unlabelled"]) == (0, 90, 1)
    assert "row 92" in err


@pytest.mark.parametrize("gate", ["--min-accuracy=1", "--min-recall=1"])
def test_unlabelled_rows_fail_a_gate_unless_they_are_allowed(command, write, gate):
    path = write(HEADER + ROWS + "purr,4,\n" * 9)
    status, report, _ = command("evaluate", path, gate)
    assert status == 1 and "missing in 9 of the rows" in report["failed"][0]
    status, report, _ = command("evaluate", path, gate, "--allow-missing-labels")
    assert (status, report["examples"], report["unlabelled"]) == (0, 3, 9)
    assert "missing in 9 of the rows" in report["warnings"][0]


def test_an_unknown_class_stops_evaluate_and_not_predict(command, write):
    path = write(HEADER + ROWS + "yip,4,fox\n" * 7)
    status, _, err = command("evaluate", path, "--min-accuracy=1")
    assert status == 2 and 'row 5, column "pet": "fox"' in err
    status, report, _ = command("predict", path)
    assert (status, len(report["decisions"])) == (0, 10)


def test_an_abstention_is_wrong_even_where_no_class_is_true(folder, write):
    model = load(folder / "run")
    with pytest.warns(UserWarning, match="yip"):
        examples = model.read(write(HEADER + "purr,4,cat\nyip,4,\n"))
    assert model.evaluate(examples).shortfalls(min_accuracy=1) != []
    evaluation = model.evaluate(replace(examples, tasks=torch.nan_to_num(examples.tasks)))
    assert (evaluation.no_class, evaluation.accuracy) == (1, 0.5)
    assert evaluation.rules_only_accuracy == 0.5
