"""C-MNIST: whether a digit is even or odd. Its colour, red or green at random, plays no part."""

from pathlib import Path

import torch
from torch.nn.functional import one_hot

from cmr_model.core.problem import EncoderSpec, Problem
from cmr_model.core.splits import split
from cmr_model.core.vocabulary import Vocabulary
from cmr_model.learn.neural.examples import Examples
from cmr_model.research.recipes.readers.mnist import Digits, load_mnist
from cmr_verify import Group

_GROUPS = [
    Group("digit", "exactly_one", tuple("0123456789")),
    Group("colour", "exactly_one", ("red", "green")),
]
_VOCABULARY = Vocabulary(
    concepts=[concept for group in _GROUPS for concept in group.concepts],
    tasks=["even", "odd"],
    groups=_GROUPS,
    exclusive=True,
)


def prepare(data_dir: Path, seed: int) -> Problem[Examples]:
    """60,000 training digits, of which a tenth validate, and 10,000 test digits, in RGB."""
    generator = torch.Generator().manual_seed(seed)
    digits, test = (_examples(part, generator) for part in load_mnist(data_dir))
    train, validation = split(digits, 0.1, seed)
    return Problem(
        _VOCABULARY,
        train,
        validation,
        test,
        EncoderSpec("digits", {"channels": 3, "concepts": 12}),
        settings={"epochs": 4, "learning_rate": 6e-3, "weight_decay": 0.05},
    )


def _examples(digits: Digits, generator: torch.Generator) -> Examples:
    channels = one_hot(torch.randint(2, digits.labels.shape, generator=generator), 3)
    images = digits.images * channels.to(torch.uint8)[..., None, None]
    concepts = torch.cat([one_hot(digits.labels, 10), channels[:, :2]], 1)
    return Examples(images[:, None], concepts, one_hot(digits.labels % 2, 2))
