import numpy as np
import pytest
import torch
from PIL import Image

from cmr_model.research.recipes.catalogue import prepare_recipe
from cmr_verify import InputError


@pytest.fixture
def official(tmp_path):
    """Ten tracks of each sign, of two frames. Red gives the class, and green the track."""

    def frame(path, colour):
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.new("RGB", (29, 41), colour).save(path)

    root = tmp_path / "gtsrb"
    for sign, track, number in np.ndindex(43, 10, 2):
        frame(root / f"GTSRB/Training/{sign:05}/{track:05}_{number:05}.ppm", (sign, track, 0))
    frame(root / "GTSRB/Final_Test/Images/00000.ppm", "red")
    (root / "GT-final_test.csv").write_text("Filename;Width;ClassId\n00000.ppm;29;14\n")
    return tmp_path


def test_the_official_layout_is_split_by_track(official):
    problem = prepare_recipe("gtsrb", official, 1)
    train, validation = (
        {tuple(pixel) for pixel in part.inputs[:, 0, 0].tolist()}
        for part in (problem.train, problem.validation)
    )
    assert (len(train), len(validation)) == (43 * 9, 43) and not train & validation
    assert torch.equal(problem.train.tasks.argmax(1), problem.train.inputs[:, 0, 0, 0].long())
    names = np.array([*problem.vocabulary.concepts, *problem.vocabulary.tasks])
    (true,) = torch.cat([problem.test.concepts, problem.test.tasks], 1).bool().numpy()
    assert list(names[true]) == ["shape=octagon", "colour=red", "content=word", "sign=stop"]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"y_test": [43]}, "a class from 0 to 42"),
        ({"x_train": np.zeros((1, 32, 32, 3))}, "must be uint8"),
        ({"track_train": [1, 2]}, "needs a track"),
        ({"track_train": np.array([None])}, "allow_pickle"),
    ],
)
def test_a_damaged_subset_is_refused(tmp_path, change, message):
    image = np.zeros((1, 32, 32, 3), np.uint8)
    whole = {"x_train": image, "x_test": image, "y_train": [0], "y_test": [0], "track_train": [0]}
    (tmp_path / "gtsrb").mkdir()
    np.savez(tmp_path / "gtsrb/gtsrb_subset.npz", **whole | change)
    with pytest.raises(InputError, match=message):
        prepare_recipe("gtsrb", tmp_path, 1)
