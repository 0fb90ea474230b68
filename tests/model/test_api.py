"""Python does what the commands do, with the arguments that people really pass."""

# ruff: noqa: F811

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import train_test_split

import cmr_model
from cmr_model import Examples, SelfExplainer, Vocabulary, load
from cmr_model.api.kinds import KINDS
from cmr_model.api.rows import read_held_out
from cmr_model.core.evaluation import score
from cmr_model.core.samples import Samples
from cmr_model.core.splits import split
from cmr_model.research.senn.recipes import RECIPES
from cmr_verify import InputError
from tests.model.test_commands import run, table  # noqa: F401
from tests.model.toys import fruit, rules_of, trained


def test_train_gives_the_run_of_the_command(run, table, tmp_path):
    model = cmr_model.train(
        table, target="kind", positive="apple", selector="concepts", epochs=3, out=tmp_path
    )
    assert (model.held_out.examples, model.held_out.accuracy) == (80, 1)
    assert rules_of(load(tmp_path)) == rules_of(load(run))
    assert load(tmp_path).source == load(run).source
    assert model.evaluate(table).accuracy == 1 and len(model.predict(table)) == 400


@pytest.mark.filterwarnings("ignore:.*give the target away")
def test_one_item_stands_for_a_list_and_cuts_may_be_a_dictionary(tmp_path):
    path = tmp_path / "ages.csv"
    path.write_text("id,age,old\n" + "".join(f"{a},{a},{int(a >= 45)}\n" for a in range(30, 70)))
    model = cmr_model.train(path, "old", ignore="id", cut={"age": [45]})
    assert model.vocabulary.concepts == ("age>=45",)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"epoks": 3}, 'did you mean "epochs"'),
        ({"model": "tree"}, "the kinds: cmr"),
        ({"resume": True}, "go with out"),
        ({"timeout": 3}, "go with --enforce"),
    ],
)
def test_a_bad_keyword_is_named(table, options, message):
    with pytest.raises(InputError, match=message):
        cmr_model.train(table, "kind", **options)


def test_the_table_of_kinds_lists_the_recipes_of_a_senn():
    assert list(KINDS["senn"].recipes) == list(RECIPES)


def test_a_table_is_read_with_torch_absent(table):
    code = f"""
from importlib.machinery import PathFinder
find = PathFinder.find_spec
PathFinder.find_spec = lambda name, *rest: None if name == "torch" else find(name, *rest)
import cmr_model, cmr_model.cli
from cmr_model import Evaluation, Predictions, Vocabulary, load, train
from cmr_model.data.files import load_problem
from cmr_model.data.choices import Choices
print(len(load_problem({str(table)!r}, Choices(("kind",))).train))
try:
    cmr_model.Reasoner
except Exception as error:
    print(error)
"""
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert result.stdout.startswith("400\nnetworks need the train extra"), result.stderr


def test_threads_predict_at_once_and_leave_the_model_whole():
    model, data = trained(), fruit(20)
    before = model.rulebook
    with ThreadPoolExecutor(4) as pool:
        said = list(pool.map(lambda _: model.predict(data).tasks, range(200)))
    assert all(np.array_equal(tasks, data.tasks) for tasks in said) and model.rulebook == before


def test_pandas_objects_are_read_by_position():
    names = Vocabulary(pd.Index(["hot", "pale"]), "sick")
    assert (names.concepts, names.tasks) == (("hot", "pale"), ("sick",))
    assert SelfExplainer([2], "sick", features=pd.Index(["a", "b"])).vocabulary.tasks == ("sick",)
    sick = pd.Series([True, None, False], index=[2, 0, 1], dtype="boolean")
    rows = pd.Series([7, 8, 9], index=[1, 2, 0])
    examples = Examples(torch.eye(3), pd.Series([1, 0, 0], index=[2, 1, 0]), sick, rows)
    np.testing.assert_array_equal(examples.tasks[:, 0], [1, np.nan, 0])
    assert examples.concepts[:, 0].tolist() == [1, 0, 0]
    assert examples.take(pd.Series([2, 0], index=[1, 0])).rows.tolist() == [9, 7]
    assert examples.take(rows > 7).rows.tolist() == [8, 9]


@pytest.mark.parametrize("seed", range(12))
def test_splits_and_scores_are_those_of_scikit_learn(seed):
    random = np.random.default_rng(seed)
    classes = random.permutation(np.repeat(range(4), random.choice([10, 10, 25, 33], 4)))
    size, tasks = len(classes), np.eye(4)[classes][:, ::-1]
    samples = Samples(np.zeros((size, 1)), np.zeros((size, 0)), tasks, np.arange(size))
    for share, stratify in ((0.2, classes), (0.03, None)):
        options = {"test_size": round(share * size), "stratify": stratify, "random_state": seed}
        expected = train_test_split(samples.rows, **options)[1]
        assert split(samples, share, seed)[1].rows.tolist() == sorted(expected)
    scores = random.integers(0, 5, tasks.shape).astype(np.float32)
    auc = score("abcd", scores > 2, scores, samples).auc
    assert auc == pytest.approx(roc_auc_score(tasks, scores))


def test_a_data_frame_finds_its_held_out_rows_again(table):
    frame = pd.read_csv(table)
    model = cmr_model.train(frame, "kind", positive="apple")
    assert len(read_held_out(model, frame.copy(), {})[1]) == model.held_out.examples == 80
    assert read_held_out(model, frame[::-1], {})[1] is None
