"""CUB: the species of a bird, from 112 attributes."""

from pathlib import Path

from torch.nn.functional import one_hot

from cmr_model.core.problem import Problem
from cmr_model.core.splits import split
from cmr_model.core.vocabulary import Vocabulary
from cmr_model.learn.neural.examples import Examples
from cmr_model.research.recipes._embedded import RESNET_18, Part, embedded_problem, hold_out_a_fifth
from cmr_model.research.recipes.readers.cub import Birds, load_birds, load_photographs
from cmr_verify import InputError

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
