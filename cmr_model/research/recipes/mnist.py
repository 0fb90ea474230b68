"""MNIST, read through torchvision from a folder that may be read-only, and its three recipes."""

import zlib
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import one_hot
from torchvision.datasets import MNIST
from torchvision.datasets.utils import extract_archive

from cmr_model.core.problem import EncoderSpec, Problem
from cmr_model.core.splits import split
from cmr_model.core.vocabulary import Vocabulary
from cmr_model.learn.neural.examples import Examples
from cmr_verify import Group, InputError

_RAW = Path("MNIST", "raw")


class Digits(NamedTuple):
    """Images as `uint8 [..., 1, 28, 28]` and the digits they show as `int64 [...]`."""

    images: Tensor
    labels: Tensor


def load_mnist(data_dir: Path) -> tuple[Digits, Digits]:
    """The training and test digits in `data_dir/MNIST/raw`, downloaded there if they are absent."""
    archives = [data_dir / _RAW / name for name, _ in MNIST.resources]
    try:
        if not all(archive.is_file() for archive in archives):
            return _read(data_dir, download=True)
        with TemporaryDirectory() as scratch:  # torchvision reads only unpacked files
            (Path(scratch) / _RAW).mkdir(parents=True)
            for archive in archives:
                extract_archive(archive, Path(scratch) / _RAW)
            return _read(Path(scratch), download=False)
    except (OSError, EOFError, RuntimeError, ValueError, AssertionError, zlib.error) as error:
        raise InputError(
            f"cannot read or download MNIST in {data_dir}: {error}",
            f"put its four .gz files in {data_dir / _RAW}, or name a folder to download them to",
        ) from error


def digit_pairs(digits: Digits, seed: int) -> Digits:
    """Pair the images at random, each used once."""
    order = torch.randperm(len(digits.labels), generator=torch.Generator().manual_seed(seed))
    pairs = order[: len(order) // 2 * 2].view(-1, 2)
    return Digits(digits.images[pairs], digits.labels[pairs])


def _read(root: Path, download: bool) -> tuple[Digits, Digits]:
    train, test = (MNIST(root, train=part, download=download) for part in (True, False))
    return Digits(train.data[:, None], train.targets), Digits(test.data[:, None], test.targets)


_PAIR_GROUPS = [Group(d, "exactly_one", tuple(f"{d}_{i}" for i in range(10))) for d in ("d0", "d1")]
_SUMS = Vocabulary(
    concepts=[concept for group in _PAIR_GROUPS for concept in group.concepts],
    tasks=[f"sum_{total}" for total in range(19)],
    groups=_PAIR_GROUPS,
    exclusive=True,
)


def addition(data_dir: Path, seed: int) -> Problem[Examples]:
    """MNIST+: the sum of two digits, with each image's digit as its concepts.

    30,000 training pairs, of which a tenth validate, and 5,000 test pairs.
    """
    pairs, test = (_sums(digit_pairs(digits, seed)) for digits in load_mnist(data_dir))
    train, validation = split(pairs, 0.1, seed)
    return Problem(
        _SUMS,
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


def _sums(pairs: Digits) -> Examples:
    concepts = one_hot(pairs.labels, 10).flatten(1)
    return Examples(pairs.images, concepts, one_hot(pairs.labels.sum(1), 19))


def incomplete_addition(data_dir: Path, seed: int) -> Problem[Examples]:
    """MNIST+*: the pairs of MNIST+, with no concepts for the digits 0 and 1.

    Only the embedding tells a 0 from a 1, so the selector reads it too.
    """
    whole = addition(data_dir, seed)
    concepts = [f"d{image}_{digit}" for image in range(2) for digit in range(2, 10)]
    return replace(
        keep(whole, concepts, whole.vocabulary.tasks),
        encoder=EncoderSpec("digits", {"images": 2, "concepts": 8}),
        settings={**whole.settings, "selector": "both", "epochs": 6},
    )


_COLOUR_GROUPS = [
    Group("digit", "exactly_one", tuple("0123456789")),
    Group("colour", "exactly_one", ("red", "green")),
]
_PARITY = Vocabulary(
    concepts=[concept for group in _COLOUR_GROUPS for concept in group.concepts],
    tasks=["even", "odd"],
    groups=_COLOUR_GROUPS,
    exclusive=True,
)


def coloured(data_dir: Path, seed: int) -> Problem[Examples]:
    """C-MNIST: whether a digit is even or odd. Its colour, red or green at random, plays no part.

    60,000 training digits, of which a tenth validate, and 10,000 test digits, in RGB.
    """
    generator = torch.Generator().manual_seed(seed)
    digits, test = (_painted(part, generator) for part in load_mnist(data_dir))
    train, validation = split(digits, 0.1, seed)
    return Problem(
        _PARITY,
        train,
        validation,
        test,
        EncoderSpec("digits", {"channels": 3, "concepts": 12}),
        settings={"epochs": 4, "learning_rate": 6e-3, "weight_decay": 0.05},
    )


def _painted(digits: Digits, generator: torch.Generator) -> Examples:
    channels = one_hot(torch.randint(2, digits.labels.shape, generator=generator), 3)
    images = digits.images * channels.to(torch.uint8)[..., None, None]
    concepts = torch.cat([one_hot(digits.labels, 10), channels[:, :2]], 1)
    return Examples(images[:, None], concepts, one_hot(digits.labels % 2, 2))


def keep(
    problem: Problem[Examples], concepts: Sequence[str], tasks: Sequence[str]
) -> Problem[Examples]:
    """Only these labels. The caller supplies an encoder with as many concept logits."""
    whole = problem.vocabulary
    groups = []
    for group in whole.groups:
        members = tuple(name for name in group.concepts if name in concepts)
        if members == group.concepts:
            groups.append(group)
        elif members:  # The one true concept may be among those that are gone.
            kind = "at_most_one" if group.kind == "exactly_one" else group.kind
            groups.append(Group(group.name, kind, members))
    columns, targets = [*map(whole.concept, concepts)], [*map(whole.task, tasks)]
    train, validation, test = (
        part and replace(part, concepts=part.concepts[:, columns], tasks=part.tasks[:, targets])
        for part in (problem.train, problem.validation, problem.test)
    )
    assert train is not None
    vocabulary = Vocabulary(concepts, tasks, groups, whole.exclusive and tasks == whole.tasks)
    return replace(problem, vocabulary=vocabulary, train=train, validation=validation, test=test)
