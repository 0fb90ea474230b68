"""MNIST+*: the sum of two digits, with no concepts for the digits 0 and 1."""

from dataclasses import replace
from pathlib import Path

from cmr_model.core.problem import EncoderSpec, Problem
from cmr_model.learn.neural.examples import Examples
from cmr_model.research.recipes import mnist_add
from cmr_model.research.recipes._subsets import keep


def prepare(data_dir: Path, seed: int) -> Problem[Examples]:
    """The pairs of MNIST+. Only the embedding tells a 0 from a 1, so the selector reads it too."""
    whole = mnist_add.prepare(data_dir, seed)
    concepts = [f"d{image}_{digit}" for image in range(2) for digit in range(2, 10)]
    return replace(
        keep(whole, concepts, whole.vocabulary.tasks),
        encoder=EncoderSpec("digits", {"images": 2, "concepts": 8}),
        settings={**whole.settings, "selector": "both", "epochs": 6},
    )
