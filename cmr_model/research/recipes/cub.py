"""CUB-200-2011 (Wah et al., 2011): the species of a bird, from 112 attributes."""

from pathlib import Path
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import one_hot

from cmr_model.core.problem import Problem
from cmr_model.core.splits import split
from cmr_model.core.vocabulary import Vocabulary
from cmr_model.learn.neural.examples import Examples
from cmr_model.research.recipes.embedded import (
    RESNET_18,
    Part,
    damaged,
    embedded_problem,
    hold_out_a_fifth,
    read_listing,
)
from cmr_verify import InputError

# The usual 112 of the 312 attributes, as chosen by Koh et al. (2020).
ATTRIBUTES = (
    2, 5, 7, 8, 11, 15, 16, 21, 22, 24, 26, 30, 31, 36, 37, 39, 41, 45, 46, 51, 52, 54, 55, 57,
    58, 60, 64, 65, 70, 71, 73, 76, 81, 85, 91, 92, 94, 100, 102, 107, 111, 112, 117, 118, 120,
    126, 127, 132, 133, 135, 146, 150, 152, 153, 154, 158, 159, 164, 165, 169, 173, 179, 180,
    182, 184, 188, 189, 194, 195, 197, 199, 203, 204, 209, 210, 212, 213, 214, 219, 221, 222,
    226, 236, 237, 239, 240, 241, 243, 244, 245, 250, 254, 255, 260, 261, 263, 269, 275, 278,
    284, 290, 293, 294, 295, 299, 300, 305, 306, 309, 310, 311, 312,
)  # fmt: skip
_SHARES = "class_attribute_labels_continuous.txt"


class Birds(NamedTuple):
    """The labels. A bird has an attribute if most annotations of its species give it."""

    attribute_names: list[str]
    species_names: list[str]
    attributes: Tensor  # [species, attributes]
    species: Tensor  # [images], from 0


class Photographs(NamedTuple):
    """The image files, in the order of `Birds.species`, and the official split."""

    paths: list[Path]
    is_training: Tensor


def load_birds(folder: Path) -> Birds:
    """Read the labels from `CUB_200_2011`, or from a folder that holds just their four files."""
    names = read_listing(_find(folder, "attributes.txt"), str)[1]
    classes = read_listing(folder / "classes.txt", str)[1].sort_index()
    shares = read_listing(_find(folder, _SHARES), float, keyed=False)
    species = read_listing(folder / "image_class_labels.txt", int)[1].sort_index()
    if shares.shape != (len(classes), len(names)) or not set(ATTRIBUTES) <= set(names.index):
        raise damaged(folder, "it needs 312 attributes, and a share of each for every species")
    if not species.between(1, len(classes)).all():
        raise damaged(folder, "an image is of a species that classes.txt does not list")
    return Birds(
        names[list(ATTRIBUTES)].tolist(),
        [name.split(".", 1)[-1] for name in classes],
        torch.tensor(shares.to_numpy()[:, [number - 1 for number in ATTRIBUTES]] >= 50),
        torch.tensor(species.to_numpy() - 1),
    )


def load_photographs(folder: Path) -> Photographs:
    """Read the list of images in `CUB_200_2011`."""
    lists = ("images.txt", "train_test_split.txt", "image_class_labels.txt")
    files, split, species = (read_listing(folder / name, str)[1].sort_index() for name in lists)
    if not (files.index.equals(split.index) and files.index.equals(species.index)):
        raise damaged(folder, f"{', '.join(lists)} list different images")
    paths = [folder / "images" / file for file in files]
    return Photographs(paths, torch.tensor((split == "1").tolist()))


def _find(folder: Path, name: str) -> Path:
    """The archive has one attribute file beside `CUB_200_2011` and the rest in `attributes`."""
    places = [folder / name, folder / "attributes" / name, folder.parent / name]
    return next((place for place in places if place.is_file()), places[0])


_SPECIES = 10  # the tasks of the paper; the other species are negative examples
_SETTINGS = {
    "selector": "both",
    "rules": 3,
    "beta": 3.0,
    "predicted_concepts": True,
    "balance": "full",
    "epochs": 50,
}


def prepare(data_dir: Path, seed: int) -> Problem[Examples]:
    """The photographs in `data_dir/CUB_200_2011`, or else the labels alone in `data_dir/cub`."""
    if (folder := data_dir / "CUB_200_2011").is_dir():
        return _from_photographs(folder, seed)
    if (data_dir / "cub").is_dir():
        return _from_attributes(load_birds(data_dir / "cub"), seed)
    raise InputError(f"there is no {folder}", f"unpack CUB_200_2011.tgz into {data_dir}")


def _from_photographs(folder: Path, seed: int) -> Problem[Examples]:
    birds, (paths, is_training) = load_birds(folder), load_photographs(folder)
    tasks = one_hot(birds.species, len(birds.species_names))[:, :_SPECIES]
    everything = Part(paths, birds.attributes[birds.species], tasks)
    official, test = (everything.take(at.nonzero()[:, 0]) for at in (is_training, ~is_training))
    vocabulary = Vocabulary(birds.attribute_names, birds.species_names[:_SPECIES])
    parts = [*hold_out_a_fifth(official, seed), test]
    return embedded_problem(vocabulary, RESNET_18, parts, _SETTINGS)


def _from_attributes(birds: Birds, seed: int) -> Problem[Examples]:
    concepts = birds.attributes[birds.species].float()
    examples = Examples(concepts, concepts, one_hot(birds.species, len(birds.species_names)))
    rest, test = split(examples, 0.2, seed)
    train, validation = split(rest, 0.1, seed)
    note = (
        "there are no photographs, so each bird is given as its species' attributes. Held-out "
        "birds repeat training birds: accuracy shows that the rules fit, not that they generalise"
    )
    vocabulary = Vocabulary(birds.attribute_names, birds.species_names, exclusive=True)
    settings = {"prototypes": True, "epochs": 3}  # A rule describes its species in full.
    return Problem(vocabulary, train, validation, test, settings=settings, notes=(note,))
