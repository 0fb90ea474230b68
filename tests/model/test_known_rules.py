"""Real data whose true rules are known: MNIST+ and three tables."""

import gzip
import struct
from itertools import product
from pathlib import Path

import pytest
from torchvision.datasets import MNIST

from cmr_model import load
from cmr_model.cli import cli
from cmr_model.research.recipes.catalogue import prepare_recipe
from cmr_model.research.recipes.mnist import digit_pairs, load_mnist
from cmr_verify import InputError, Rulebook, check
from cmr_verify.cli.running import status_of
from tests.model.toys import obeys_its_theory

ROOT = Path(__file__).resolve().parents[2]
DIGITS = [f"d{image}_{digit}" for image in range(2) for digit in range(10)]


@pytest.fixture(autouse=True)
def offline(monkeypatch):
    def download(self):
        raise RuntimeError("no network")

    monkeypatch.setattr(MNIST, "download", download)


def write_mnist(raw, pack=gzip.compress, suffix=".gz"):
    raw.mkdir(parents=True)
    for part, count in [("train", 7), ("t10k", 4)]:
        pixels = b"".join(bytes([label]) * 784 for label in range(count))
        images = struct.pack(">4i", 2051, count, 28, 28) + pixels
        labels = struct.pack(">2i", 2049, count) + bytes(range(count))
        (raw / f"{part}-images-idx3-ubyte{suffix}").write_bytes(pack(images))
        (raw / f"{part}-labels-idx1-ubyte{suffix}").write_bytes(pack(labels))


def test_packed_mnist_is_read_without_writing_to_its_folder(tmp_path):
    write_mnist(tmp_path / "MNIST/raw")
    train, test = load_mnist(tmp_path)
    assert train.images.shape == (7, 1, 28, 28) and test.labels.tolist() == [0, 1, 2, 3]
    assert len(list(tmp_path.rglob("*-ubyte*"))) == 4
    pairs = digit_pairs(train, seed=1)
    assert pairs.labels.unique().numel() == 6 and (pairs.images[..., 0, 0, 0] == pairs.labels).all()


def test_absent_mnist_is_downloaded(tmp_path, monkeypatch):
    monkeypatch.setattr(MNIST, "_check_exists", lambda self: Path(self.raw_folder).exists())
    with pytest.raises(InputError, match=r"cannot read or download MNIST.*no network"):
        load_mnist(tmp_path)
    fetch = lambda self: self._check_exists() or write_mnist(Path(self.raw_folder), bytes, "")  # noqa: E731
    monkeypatch.setattr(MNIST, "download", fetch)
    assert len(load_mnist(tmp_path)[0].labels) == 7


@pytest.mark.parametrize(
    "spoil", [bytes, lambda data: gzip.compress(data)[:-9], lambda data: gzip.compress(data[:-1])]
)
def test_damaged_mnist_is_bad_input(tmp_path, spoil):
    write_mnist(tmp_path / "MNIST/raw", spoil)
    with pytest.raises(InputError, match="cannot read"):
        load_mnist(tmp_path)


def assert_the_100_true_rules(rulebook):
    found = [
        (task.name, set(rule.positive), set(rule.negative))
        for task in rulebook.tasks
        for rule in task.rules
        if not rule.never
    ]
    assert list(rulebook.concepts) == DIGITS and len(found) == 100
    for a, b in product(range(10), repeat=2):
        pair = {f"d0_{a}", f"d1_{b}"}
        assert (f"sum_{a + b}", pair, set(DIGITS) - pair) in found


def test_the_shipped_rulebook_has_the_true_rules_and_its_command():
    rulebook = Rulebook.load(ROOT / "examples/mnist_add/rulebook.json")
    assert_the_100_true_rules(rulebook)
    assert rulebook.metadata["commands"][0].startswith("cmr-model train mnist-add")


@pytest.mark.slow
@pytest.mark.parametrize("seed", [1, 2, 3])
def test_mnist_add(shared, tmp_path, seed):
    options = ["--data-dir", str(shared / "data"), "--seed", str(seed), "--out", str(tmp_path)]
    assert status_of(cli, ["train", "mnist-add", *options]) == 0
    model, problem = load(tmp_path), prepare_recipe("mnist-add", shared / "data", seed)
    test = problem.test
    assert (len(problem.train), len(problem.validation), len(test)) == (27_000, 3_000, 5_000)
    assert model.evaluate(test).accuracy >= 0.985
    assert model.evaluate(test, set_concepts=test.concepts).accuracy == 1
    assert obeys_its_theory(model, test)
    rulebook = Rulebook.load(tmp_path / "rulebook.json")
    assert_the_100_true_rules(rulebook)
    for checked in (rulebook, rulebook.without_groups()):
        assert check(checked, ROOT / "properties/mnist_add.prop").ok


@pytest.mark.parametrize("seed", [1, *(pytest.param(s, marks=pytest.mark.slow) for s in (2, 3))])
@pytest.mark.parametrize(
    ("name", "positive", "most"),
    [("tic-tac-toe", "positive", 8), ("monks-1-test", "1", 4), ("mushroom", "p", 8)],
)
def test_tables_with_default_settings(shared, tmp_path, name, positive, most, seed):
    table = str(shared / f"data/uci/{name}.csv")
    options = ["--target", "class", "--positive", positive, "--seed", str(seed)]
    assert status_of(cli, ["train", table, *options, "--out", str(tmp_path)]) == 0
    model = load(tmp_path)
    examples, held_out = model.read(table), set(map(int, model.source["test_rows"].split()))
    test = examples.take([i for i, row in enumerate(examples.rows.tolist()) if row in held_out])
    evaluation = model.evaluate(test)
    assert len(test) == round(len(examples) / 5)
    assert min(evaluation.accuracy, evaluation.rules_only_accuracy) >= 0.995
    assert sum(not rule.never for rule in model.rulebook.tasks[0].rules) <= most
    assert obeys_its_theory(model, examples)
    if name == "tic-tac-toe":
        assert check(tmp_path / "rulebook.json", ROOT / "properties/tic_tac_toe.prop").ok
