import json
from xml.etree import ElementTree

import pytest

from cmr_model.cli import cli
from cmr_model.core import errors
from cmr_verify.cli.running import status_of
from tests.model.senn.helpers import write_table

NAME = r"$\bad{$ <b>&amp;"
QUICK = ["--samples", 2, "--calls", 12]


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("audit")
    table = write_table(folder / "people.csv", NAME)
    train = ["train", table, "--model", "senn", "--target", "ok", "--epochs", 1, "--out", folder]
    assert status_of(cli, list(map(str, train))) == 0
    return folder, table


def test_the_gate_fails_just_below_the_worst_pair_and_never_says_holds(run, command):
    report = json.loads(command("audit", *run, *QUICK, "--format", "json").out)
    worst = max(method["worst"]["ratio"] for method in report["methods"])
    failed = command("audit", *run, *QUICK, "--max-lipschitz", 0.99 * worst, status=1).out
    passed = command("audit", *run, *QUICK, "--max-lipschitz", worst).out
    assert "VIOLATED" in failed and "not refuted" in passed
    assert "lower bounds, never proofs" in passed and "holds" not in passed


def test_a_gate_with_nothing_to_measure_is_unknown(run, command, tmp_path):
    command(
        "train", run[1], "--target", "ok", "--selector=concepts", "--epochs", 1, "--out", tmp_path
    )
    said = command("audit", tmp_path, run[1], "--max-lipschitz", 9, status=3).out
    assert "unknown   this model's inputs are its concepts" in said and ", by changing " in said


def test_names_stay_text_in_the_picture(run, command, tmp_path):
    command("audit", *run, *QUICK, "--held-out", "--picture", tmp_path / "worst.svg")
    assert NAME in ElementTree.parse(tmp_path / "worst.svg").getroot().itertext()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--max-lipschitz", "nan"], "0 or more"),
        (["--epsilon", "0"], "epsilon must be"),
        (["--samples", "0"], "samples must be"),
        (["--seed", "-1"], "from 0 to 4,294,967,295,"),
        (["--method", "lim"], 'did you mean "lime"'),
        (["--method", "concepts"], "not for a SENN"),
        (["--picture", "worst.csv"], "cannot draw"),
    ],
)
def test_bad_options_are_named(run, command, options, message):
    assert message in command("audit", *run, *options, status=2).err


def test_only_what_needs_the_extra_asks_for_it(run, command, monkeypatch, tmp_path):
    absent = ("captum", "bayes_opt", "matplotlib")
    monkeypatch.setattr(errors, "find_spec", lambda name: None if name in absent else name)
    command("audit", *run, *QUICK)
    for options in (["--method", "shap"], ["--black-box"], ["--picture", tmp_path / "a.png"]):
        assert 'pip install ".[audit]"' in command("audit", *run, *options, status=2).err
