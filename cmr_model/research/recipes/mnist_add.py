"""MNIST+: the sum of two handwritten digits, with each image's digit as its concepts."""

from pathlib import Path

from torch.nn.functional import one_hot

from cmr_model.core.problem import EncoderSpec, Problem
from cmr_model.core.splits import split
from cmr_model.core.vocabulary import Vocabulary
from cmr_model.learn.neural.examples import Examples
from cmr_model.research.recipes.readers.mnist import Digits, digit_pairs, load_mnist
from cmr_verify import Group

_GROUPS = [Group(d, "exactly_one", tuple(f"{d}_{i}" for i in range(10))) for d in ("d0", "d1")]
_VOCABULARY = Vocabulary(
    concepts=[concept for group in _GROUPS for concept in group.concepts],
    tasks=[f"sum_{total}" for total in range(19)],
    groups=_GROUPS,
    exclusive=True,
)


def prepare(data_dir: Path, seed: int) -> Problem[Examples]:
    """30,000 training pairs, of which a tenth validate, and 5,000 test pairs."""
    pairs, test = (_examples(digit_pairs(digits, seed)) for digits in load_mnist(data_dir))
    train, validation = split(pairs, 0.1, seed)
    return Problem(
        _VOCABULARY,
        train,
        validation,
        test,
        EncoderSpec("digits", {"images": 2}),
        settings={"epochs": 7, "learning_rate": 6e-3, "weight_decay": 0.05},
        robust={
            "encoder": EncoderSpec("digits", {"images": 2, "shallow": True}),
            "settings": {"epochs": 14, "learning_rate": 5e-3, "weight_decay": 0.05},
        },
    )


def _examples(pairs: Digits) -> Examples:
    concepts = one_hot(pairs.labels, 10).flatten(1)
    return Examples(pairs.images, concepts, one_hot(pairs.labels.sum(1), 19))
