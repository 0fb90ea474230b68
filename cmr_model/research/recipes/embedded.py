"""What the recipes on a frozen, pretrained encoder share: reading label lists, and embedding."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from io import StringIO
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd
import torch
from torch import Tensor

from cmr_model.core.problem import Problem, mlp_for
from cmr_model.core.vocabulary import Vocabulary
from cmr_model.data.columns import Embedded, Image
from cmr_model.data.schema import Schema
from cmr_model.learn.neural.examples import Examples
from cmr_verify import InputError
from cmr_verify.toolkit import read_text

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


def read_listing(
    path: Path, kind: type[str | int | float], *, header: int | None = None, keyed: bool = True
) -> pd.DataFrame:
    """Values of one kind, indexed by each line's first field if the list is `keyed`."""
    text = StringIO(read_text(path))
    try:
        frame = pd.read_csv(
            text,
            sep=r"\s+",
            skiprows=header or 0,
            header=None if header is None else 0,
            index_col=0 if keyed else None,
        )
        if frame.empty or frame.isna().any(axis=None) or not frame.index.is_unique:
            raise ValueError("a line is short or repeated")
        return frame.astype(kind)
    except ValueError as error:
        raise damaged(path, str(error).strip()) from None


def damaged(path: Path, cause: str) -> InputError:
    """An error about a file that is not as its data set publishes it."""
    return InputError(f"{path} is not in the official layout: {cause}", "unpack the data set again")
