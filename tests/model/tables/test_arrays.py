import numpy as np
import pytest

from cmr_model import Reasoner
from cmr_model.data import files
from cmr_model.data.choices import Choices
from cmr_verify import InputError
from tests.model.toys import tensors

load_examples, load_problem = tensors(files.load_examples), tensors(files.load_problem)

INPUTS = np.arange(6.0).reshape(3, 2)
CONCEPTS = np.array([[1, 0], [np.nan, 1], [0, 0]])
ARRAYS = {"inputs": INPUTS, "concepts": CONCEPTS, "tasks": np.array([0, 1, 1])}


@pytest.fixture
def save(tmp_path):
    def npz(**arrays):
        np.savez(tmp_path / "data.npz", **arrays)
        return tmp_path / "data.npz"

    return npz


@pytest.mark.parametrize(
    ("arrays", "names", "labels"),
    [
        ({}, ["task_0"], [[0], [1], [1]]),
        ({"tasks": [True, False, True], "task_names": ["ok"]}, ["ok"], [[1], [0], [1]]),
        ({"task_names": ["no", "yes"]}, ["no", "yes"], [[1, 0], [0, 1], [0, 1]]),
        ({"tasks": ["dog", "cat", "cat"]}, ["cat", "dog"], [[0, 1], [1, 0], [1, 0]]),
        ({"tasks": [2, 0, 1]}, ["task_0", "task_1", "task_2"], np.eye(3)[[2, 0, 1]].tolist()),
    ],
)
def test_tasks_may_be_flags_class_numbers_or_class_names(save, arrays, names, labels):
    problem = load_problem(save(**ARRAYS | arrays))
    assert (list(problem.vocabulary.tasks), problem.train.tasks.tolist()) == (names, labels)
    assert problem.vocabulary.exclusive == (len(names) > 1)
    np.testing.assert_array_equal(problem.train.concepts, CONCEPTS)


def test_labels_are_matched_to_a_model_by_name(save):
    problem = load_problem(save(X=INPUTS, C=CONCEPTS, y=list("aba"), concept_names=["p", "q"]))
    path = save(embeddings=INPUTS[:1], concepts=[[1]], concept_names=["q"], tasks=["b"])
    examples, _ = load_examples(path, {}, problem.vocabulary)
    np.testing.assert_array_equal(examples.concepts, [[np.nan, 1]])
    assert examples.tasks.tolist() == [[0, 1]]
    assert load_examples(save(inputs=INPUTS), {}, problem.vocabulary)[0].tasks.isnan().all()
    with pytest.raises(InputError, match="the model has no task c"):
        load_examples(save(inputs=INPUTS, tasks=list("abc")), {}, problem.vocabulary)


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"inputs": INPUTS[:, 0]}, r"inputs must be \[examples, features\]"),
        ({"inputs": np.where(INPUTS == 3, np.nan, 0)}, r"inputs\[1, 1\] is nan"),
        ({"inputs": [["a"]] * 3}, "must hold numbers"),
        ({"concepts": CONCEPTS[:2]}, r"concepts must be \[3, concepts\]"),
        ({"concepts": CONCEPTS - 1}, r"concepts\[0, 1\] is -1"),
        ({"concept_names": ["one"]}, "2 columns for 1 names"),
        ({"tasks": [0, 2, -1]}, r"tasks\[2\] is not a class"),
        ({"tasks": [0, 1, 1e12]}, r"tasks\[2\] is not a class"),
        ({"x": INPUTS}, "both"),
        ({"concept_names": np.array(["a", None])}, "never of objects"),
    ],
)
def test_arrays_that_do_not_fit_are_refused(save, arrays, message):
    with pytest.raises(InputError, match=message):
        load_problem(save(**ARRAYS | arrays))


def test_other_files_and_table_options_are_refused(save, write):
    with pytest.raises(InputError, match='no array "inputs", only features'):
        load_problem(save(features=INPUTS))
    with pytest.raises(InputError, match="no columns"):
        load_problem(save(**ARRAYS), Choices(("y",)))
    with pytest.raises(InputError, match="cannot read"):
        load_problem(write("a,b\n", "text.npz"))


def test_a_model_trains_on_embeddings_with_half_their_concept_labels(save, tmp_path):
    random = np.random.default_rng(0)
    concepts = random.integers(2, size=(300, 3))
    inputs = concepts @ random.normal(size=(3, 8)) + random.normal(0, 0.05, (300, 8))
    labels = np.where(random.random((300, 3)) < 0.5, np.nan, concepts)
    path = save(inputs=inputs, concepts=labels, tasks=concepts[:, 0] > concepts[:, 2])
    problem = load_problem(path)
    Reasoner.for_problem(problem, epochs=15).fit(problem.train).save(tmp_path / "run")
    model = Reasoner.load(tmp_path / "run")
    assert (model.predict(model.read(path)).concepts == concepts).all()
    (rule,) = (rule for rule in model.rulebook.tasks[0].rules if not rule.never)
    assert (rule.positive, rule.negative) == (("concept_0",), ("concept_2",))
