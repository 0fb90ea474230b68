"""Images as people keep them, and splits that data come with."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest

import cmr_model
from cmr_model.core.errors import Note
from cmr_model.core.given_splits import split_as_given
from cmr_model.core.samples import Samples
from cmr_model.data.folders import DIGEST, listing
from cmr_verify import InputError
from tests.model.encoders.miniatures import write_fruits


def touch(folder, *names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).touch()
    return folder


@pytest.fixture
def pets(tmp_path):
    return touch(tmp_path / "pets", "cat/1.JPG", "cat/old/2.png", "dog/1.JPG", "dog/rex.webp")


def columns(folder, *names):
    frame = listing(folder, "file", "label")
    return [list(frame[name]) for name in names]


def test_what_a_computer_leaves_in_a_folder_is_no_image(pets):
    touch(pets, "cat/._1.JPG", ".git/a.png", "__MACOSX/cat/1.JPG", "dog/Thumbs.db", "dog/notes.txt")
    (pets / "dog" / "again").symlink_to(pets)
    with pytest.warns(Note, match=r"not read: dog.notes\.txt$"):
        assert columns(pets, "label") == [["cat", "cat", "dog", "dog"]]


def test_folders_may_name_the_split(tmp_path):
    folder = touch(tmp_path / "pets", "train/cat/1.png", "Val/dog/2.png", "test/cat/3.png")
    assert columns(folder, "split", "label") == [["Val", "test", "train"], ["dog", "cat", "cat"]]


@pytest.mark.parametrize("cell", ["dog/rex.webp", "pets/dog/rex.webp", "rex.webp", "dog\\rex.webp"])
def test_the_table_beside_it_labels_some_images(pets, cell):
    pets.with_suffix(".csv").write_text(f"File;Label;furry\n{cell};Dog;yes\n")
    labels, furry = columns(pets, "label", "furry")
    assert (labels, furry) == (["cat", "cat", "Dog", "Dog"], ["", "", "", "yes"])


def test_or_whole_classes(pets):
    pets.with_suffix(".csv").write_text("label,barks\ndog,yes\nfish,no\n")
    with pytest.warns(Note, match="no row for cat"):
        assert columns(pets, "barks") == [["", "", "yes", "yes"]]


@pytest.mark.parametrize(
    ("table", "cause"),
    [
        ("file,furry\ngone.png,1\n", 'row 2.*no image "gone.png"'),
        ("file,furry\n1.JPG,1\n", 'several images "1.JPG"'),
        ("file,furry\n2.png,1\ncat/old/2.png,0\n", "row 3.*an earlier row"),
        ("file,label\n2.png,dog\n", 'the class is "dog", but the image lies in "cat"'),
        ("name,furry\n2.png,1\n", 'no column "file" of images, nor "label"'),
    ],
)
def test_a_table_that_does_not_fit_the_folder_is_refused(pets, table, cause):
    pets.with_suffix(".csv").write_text(table)
    with pytest.raises(InputError, match=cause):
        listing(pets, "file", "label")


def test_a_folder_is_known_again_wherever_it_is(pets, tmp_path):
    moved = shutil.copytree(pets, tmp_path / "elsewhere")
    digest = listing(pets, "file", "label").attrs[DIGEST]
    assert listing(moved, "file", "label").attrs[DIGEST] == digest
    assert listing(touch(moved, "dog/new.png"), "file", "label").attrs[DIGEST] != digest


def test_from_a_folder_to_decisions_on_an_image_or_a_folder(command, tiny_timm, tmp_path):
    folder, run = tmp_path / "fruit", tmp_path / "run"
    write_fruits(folder)[::2].to_csv(tmp_path / "fruit.csv", index=False)
    said = command("train", folder, "--encoder", tiny_timm, "--out", run).out
    assert "accuracy             100.00%" in said and "for each of colour, round" in said
    assert "label=bean" in command("predict", run, folder / "bean" / "bean3.png").out
    lines = command("predict", run, folder / "lime", "--format", "csv").out.splitlines()
    assert len(lines) == 13 and all(f"{folder / 'lime'}" in line for line in lines[1:])
    assert "examples             7\n" in command("evaluate", run, folder, "--held-out").out
    assert "--text is for" in command("predict", run, "--text", "a lime", status=2).err


@pytest.mark.slow
def test_classes_alone_give_a_model_that_says_so(tiny_timm, tmp_path):
    write_fruits(tmp_path / "fruit", 6)
    with pytest.warns(Note, match="no concept labels.*fruit.csv"):
        model = cmr_model.train(tmp_path / "fruit", encoder=tiny_timm)
    assert model.vocabulary.groups[0].name == "looks_like" and model.held_out.accuracy == 1
    with pytest.raises(InputError, match="fewer than two classes"):
        cmr_model.train(tmp_path / "fruit" / "lime", encoder=tiny_timm)


def test_a_given_split_is_kept_and_validation_rows_are_drawn_by_cluster():
    rows = Samples(np.zeros((24, 1)), np.zeros((24, 1)), np.arange(24) % 2)
    words, clusters = ["train"] * 20 + ["Test"] * 4, np.arange(24) // 4
    train, validation, test = split_as_given(rows, words, 0.2, 1, clusters)
    assert test.rows.tolist() == [21, 22, 23, 24] and len(train) == 16
    assert len(set(clusters[validation.rows - 1])) == 1
    with pytest.warns(Note, match="4 test rows had a copy or a row of the same source"):
        split_as_given(rows, words, 0.2, 1, clusters % 5)
    with pytest.raises(InputError, match='the column holds "tset"'):
        split_as_given(rows, [*words[1:], "tset"], 0.2, 1, None)


def test_a_plain_table_takes_its_split_too(tmp_path):
    parts = ["train"] * 20 + ["dev"] * 4 + ["test"] * 6
    table = pd.DataFrame({"a": [0, 1] * 15, "part": parts, "y": ["no", "yes"] * 15})
    table.to_csv(tmp_path / "t.csv", index=False)
    model = cmr_model.train(tmp_path / "t.csv", "y", split="part")
    assert model.source["test_rows"] == "26 27 28 29 30 31" and model.vocabulary.concepts == ("a",)


@pytest.mark.filterwarnings("ignore::cmr_model.core.errors.Note")
def test_a_copy_of_a_picture_never_counts_as_a_new_one(tmp_path, tiny_timm, command, prop):
    labels = write_fruits(folder := tmp_path / "fruits", each=8)
    table = labels.assign(label=labels["file"].str.partition("/")[0])
    for name in table["file"]:
        shutil.copy(folder / name, folder / f"{name}.png")
    table = pd.concat([table, table.assign(file=table["file"] + ".png")], ignore_index=True)
    table.to_csv(data := folder / "all.csv", index=False)
    options = {"image": "file", "concepts": "colour,round", "encoder": tiny_timm}
    model = cmr_model.train(data, "label", **options, out=(run := tmp_path / "run"))
    held = [int(row) - 2 for row in model.source["test_rows"].split()]
    assert held and {(at + 24) % 48 for at in held} == set(held)

    table[::-1].to_csv(other := folder / "other.csv", index=False)
    found = cmr_model.assure(model, other, prop('"label=apple" | !"label=apple"'))
    assert len(found.predictions) == len(held) // 2
    gated = command("evaluate", run, other, "--min-accuracy", "0", "--format", "json").out
    assert json.loads(gated)["examples"] == len(held)
    assert "served in training" in command("evaluate", run, other).err
