"""What the recipes on a frozen, pretrained encoder share."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import torch
from torch import Tensor

from cmr_model.core.problem import Problem, mlp_for
from cmr_model.core.vocabulary import Vocabulary
from cmr_model.data.columns import Embedded, Image
from cmr_model.data.schema import Schema
from cmr_model.learn.neural.examples import Examples

RESNET_18 = Image("image", "input", "timm/resnet18.a1_in1k")


class Part(NamedTuple):
    """Texts or image files with their labels."""

    items: Sequence[Any]
    concepts: Tensor
    tasks: Tensor

    def take(self, indices: Tensor) -> "Part":
        """The examples at these positions."""
        return Part([self.items[i] for i in indices], self.concepts[indices], self.tasks[indices])


def embedded_problem(
    vocabulary: Vocabulary, column: Embedded, parts: Sequence[Part], settings: Mapping[str, Any]
) -> Problem[Examples]:
    """Embed the training, validation and test parts. The model reads tables with that column."""
    encoder = column.load()
    inputs = [torch.from_numpy(encoder.embed(part.items)) for part in parts]
    train, validation, test = (
        Examples(vectors, part.concepts, part.tasks)
        for vectors, part in zip(inputs, parts, strict=True)
    )
    schema = Schema((replace(column, probe=encoder.probe),))
    network = mlp_for(inputs[0], len(vocabulary.concepts))
    return Problem(
        vocabulary, train, validation, test, network, settings, {"schema": schema.to_json()}
    )


def hold_out_a_fifth(part: Part, seed: int) -> tuple[Part, Part]:
    """The rest, and a random fifth."""
    order = torch.randperm(len(part.items), generator=torch.Generator().manual_seed(seed))
    return part.take(order[len(order) // 5 :]), part.take(order[: len(order) // 5])
