import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image

from cmr_model import Reasoner, load
from cmr_model.api.rows import chosen_rows
from cmr_model.research.recipes import cebab
from cmr_model.research.recipes.catalogue import prepare_recipe
from cmr_model.research.recipes.cebab import load_cebab
from cmr_model.research.recipes.cub import ATTRIBUTES
from cmr_verify import InputError, check

PROPERTIES = Path(__file__).resolve().parents[3] / "properties"

CELEBA = """5_o_Clock_Shadow Arched_Eyebrows Attractive Bags_Under_Eyes Bald Bangs Big_Lips Big_Nose
Black_Hair Blond_Hair Blurry Brown_Hair Bushy_Eyebrows Chubby Double_Chin Eyeglasses Goatee
Gray_Hair Heavy_Makeup High_Cheekbones Male Mouth_Slightly_Open Mustache Narrow_Eyes No_Beard
Oval_Face Pale_Skin Pointy_Nose Receding_Hairline Rosy_Cheeks Sideburns Smiling Straight_Hair
Wavy_Hair Wearing_Earrings Wearing_Hat Wearing_Lipstick Wearing_Necklace Wearing_Necktie Young"""
COLOURS = ["red", "blue", "white"]


def lines(path, rows):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(" ".join(map(str, row)) + " \r\n" for row in rows))


def photograph(path, colour):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.new("RGB", (36, 44), colour).save(path)


def trained(name, data_dir, seed=1, **settings):
    problem = prepare_recipe(name, data_dir, seed)
    model = Reasoner.for_problem(problem, seed=seed, **settings)
    return problem, model.fit(problem.train, problem.validation)


def failing(model, name):
    report = check(model.rulebook, PROPERTIES / f"{name}.prop")
    return [result.name for result in report.results if result.verdict != "holds"]


@pytest.fixture
def celeba(tmp_path):
    """Three kinds of face, each of one colour and with one of the tasks."""
    kinds = [{"Black_Hair", "Young"}, {"Male", "Bald"}, {"Wavy_Hair", "Blond_Hair"}]
    names, folder = [f"{i + 1:06}.jpg" for i in range(24)], tmp_path / "celeba"
    rows = [
        [name, *(" 1" if attribute in kinds[i % 3] else "-1" for attribute in CELEBA.split())]
        for i, name in enumerate(names)
    ]
    lines(folder / "list_attr_celeba.txt", [[24], CELEBA.split(), *rows])
    parts = [0] * 15 + [1] * 3 + [2] * 6
    lines(folder / "list_eval_partition.txt", zip(names, parts, strict=True))
    for i, name in enumerate(names):
        photograph(folder / "img_align_celeba" / name, COLOURS[i % 3])
    return folder


@pytest.fixture
def cub(tmp_path):
    """Three species, each of one colour; every fourth photograph is for testing."""
    folder, ids = tmp_path / "CUB_200_2011", range(1, 37)
    species = ["001.Laysan_Albatross", "002.Rusty_Blackbird", "003.Cardinal"]
    names = {5: "has_bill_shape::hooked_seabird", 261: "has_primary_color::white"}
    lines(tmp_path / "attributes.txt", [(i, names.get(i, f"has::{i}")) for i in range(1, 313)])
    shares = np.full((3, 312), 49.9)
    shares[0, [4, 260]] = shares[1, 1] = shares[2, 6] = 50.0
    lines(folder / "attributes" / "class_attribute_labels_continuous.txt", shares)
    lines(folder / "classes.txt", enumerate(species, 1))
    lines(folder / "images.txt", [(i, f"{species[i % 3]}/{i}.jpg") for i in ids])
    lines(folder / "image_class_labels.txt", [(i, i % 3 + 1) for i in reversed(ids)])
    lines(folder / "train_test_split.txt", [(i, int(i % 4 > 0)) for i in ids])
    for i in ids:
        photograph(folder / "images" / species[i % 3] / f"{i}.jpg", COLOURS[i % 3])
    return folder


def test_celeba_from_its_official_layout(celeba, tiny_timm, tmp_path):
    problem, model = trained("celeba", tmp_path)
    assert [len(part) for part in (problem.train, problem.validation, problem.test)] == [15, 3, 6]
    assert problem.train.inputs.shape == (15, 512) and len(problem.vocabulary.concepts) == 37
    assert problem.test.tasks.tolist() == torch.eye(3).tolist() * 2
    assert model.evaluate(problem.test).accuracy == 1
    assert failing(model, "celeba") == []

    model.save(tmp_path / "run")
    model = Reasoner.load(tmp_path / "run")
    (celeba / "new.csv").write_text("image,Male\nimg_align_celeba/000002.jpg,yes\n")
    examples = model.read(celeba / "new.csv")
    np.testing.assert_array_equal(examples.tasks, [[np.nan, 1, np.nan]])
    assert model.predict(examples).tasks.tolist() == [[False, True, False]]


def test_cub_from_its_official_layout(cub, tiny_timm, tmp_path):
    problem, model = trained("cub", tmp_path)
    assert problem.vocabulary.tasks == ("Laysan_Albatross", "Rusty_Blackbird", "Cardinal")
    assert [len(part) for part in (problem.train, problem.validation, problem.test)] == [22, 5, 9]
    assert problem.test.tasks.argmax(1).tolist() == [1, 2, 0] * 3
    assert problem.test.concepts.sum(1).tolist() == [1, 1, 2] * 3
    assert model.evaluate(problem.test).accuracy == 1
    assert failing(model, "cub") == []


@pytest.mark.parametrize(
    ("recipe", "file", "old", "new", "message"),
    [
        ("celeba", "list_attr_celeba.txt", "000003.jpg -1", "000003.jpg", "short or repeated"),
        ("celeba", "list_attr_celeba.txt", "-1", "0", "each 1 or -1"),
        ("celeba", "list_attr_celeba.txt", "Male", "Man", "must include"),
        ("celeba", "list_eval_partition.txt", "000003", "000099", "every image needs a part"),
        ("cub", "image_class_labels.txt", "36 1", "36 4", "does not list"),
        ("cub", "image_class_labels.txt", "36 1", "36 one", "official layout"),
        ("cub", "train_test_split.txt", "36 0", "37 0", "list different images"),
        ("cub", "images.txt", "36.jpg", "99.jpg", "cannot read .*99.jpg"),
    ],
)
def test_a_damaged_data_set_is_refused(request, tiny_timm, recipe, file, old, new, message):
    folder = request.getfixturevalue(recipe)
    (folder / file).write_text((folder / file).read_text().replace(old, new))
    with pytest.raises(InputError, match=message):
        prepare_recipe(recipe, folder.parent, 1)


@pytest.mark.parametrize("recipe", ["cebab", "celeba", "cub"])
def test_an_absent_data_set_says_where_to_put_it(tmp_path, recipe):
    with pytest.raises(InputError, match=r"there is no .*\nhint: unpack"):
        prepare_recipe(recipe, tmp_path, 1)


def test_cebab_from_its_official_layout(tiny_bert, tmp_path, monkeypatch):
    def review(food, service):
        opinion = {"good": "Positive", "bad": "Negative"}
        return {
            "description": f"{food} food and {service} service" + " good" * (food == "good") * 3,
            "review_label_distribution": {"2": 2, "3": 3} if food == "good" else {"3": 1, "2": 4},
            "food_aspect_majority": opinion[food],
            "ambiance_aspect_majority": "unknown",
            "service_aspect_majority": "no majority",
            "noise_aspect_majority": "",
        }

    reviews = [review(food, service) for food in ("good", "bad") for service in ("good", "bad")]
    (tmp_path / "cebab").mkdir()
    (tmp_path / "cebab" / "train_exclusive.json").write_text(json.dumps(reviews * 10))
    (tmp_path / "cebab" / "test.json").write_text(json.dumps(reviews))
    monkeypatch.setattr(cebab, "ENCODER", tiny_bert())
    problem, model = trained("cebab", tmp_path)
    assert (len(problem.train), len(problem.validation)) == (32, 8)
    np.testing.assert_array_equal(problem.test.concepts[0], [0, 0, 1, 1, 0, 0] + [np.nan] * 6)
    assert problem.test.tasks.argmax(1).tolist() == [1, 1, 0, 0]
    assert model.evaluate(problem.test).accuracy == 1
    assert failing(model, "cebab") == []

    model.source = {"recipe": "cebab", "seed": 1}
    model.save(tmp_path / "run")
    shutil.rmtree(tmp_path / "bert")  # The run has the weights, and fine-tunes nothing again.
    again = chosen_rows(load(tmp_path / "run"), tmp_path, {}, False)[0]
    np.testing.assert_array_equal(again.inputs, problem.test.inputs)


def test_the_real_cebab_and_cub_labels(shared):
    reviews = load_cebab(shared / "data", "test")
    assert (len(reviews.items), reviews.concepts.shape) == (1689, (1689, 12))
    listed = (shared / "data/cub/koh_112_concepts.csv").read_text().splitlines()[1:]
    assert tuple(int(line.split(",")[1]) for line in listed) == ATTRIBUTES
    problem = prepare_recipe("cub", shared / "data", 1)
    assert list(problem.vocabulary.concepts) == [line.split(",", 2)[2] for line in listed]
    assert len(problem.train.concepts.unique(dim=0)) == len(problem.vocabulary.tasks) == 200
    assert "no photographs" in problem.notes[0]


@pytest.mark.slow
def test_cub_on_the_real_attributes(shared):
    problem, model = trained("cub", shared / "data")
    assert model.evaluate(problem.test).rules_only_accuracy == 1
    assert failing(model, "cub") == []


@pytest.mark.slow
def test_color_mnist_finds_the_ten_rules_and_ignores_colour(shared):
    problem, model = trained("color-mnist", shared / "data")
    lit = problem.test.inputs[:, 0].flatten(2).any(2).float()
    assert torch.equal(lit[:, :2], problem.test.concepts[:, 10:]) and not lit[:, 2].any()
    assert model.evaluate(problem.test).accuracy >= 0.992
    assert sorted(
        (task.name, rule.positive, sorted(rule.negative))
        for task in model.rulebook.tasks
        for rule in task.rules
        if not rule.never
    ) == [
        (parity, (digit,), sorted(set("0123456789") - {digit}))
        for parity, digits in (("even", "02468"), ("odd", "13579"))
        for digit in digits
    ]
    assert failing(model, "color_mnist") == []


@pytest.mark.slow
def test_mnist_add_incomplete_tells_0_from_1_without_their_concepts(shared):
    problem, model = trained("mnist-add-incomplete", shared / "data")
    assert [(group.kind, len(group.concepts)) for group in problem.vocabulary.groups] == [
        ("at_most_one", 8)
    ] * 2
    assert model.evaluate(problem.test).accuracy >= 0.975
    assert failing(model, "mnist_add_incomplete") == []
