"""A SENN's decisions with what they are the sum of, and the examples that show its concepts."""

from dataclasses import dataclass
from io import BytesIO
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from torch import Tensor
from torchvision.utils import save_image

from cmr_model.core.vocabulary import Vocabulary

PROTOTYPES = 8  # for each end of each concept


@dataclass(frozen=True)
class Explanations:
    """Arrays with a row for each input. A task's logit is the sum of its `contributions`."""

    vocabulary: Vocabulary
    names: tuple[str, ...]  # of the concepts
    rows: NDArray[np.int64]  # each input's number in its source
    concepts: NDArray[np.float32]  # [rows, concepts], h
    relevances: NDArray[np.float32]  # [rows, tasks, concepts], θ
    scores: NDArray[np.float32]  # [rows, tasks], probabilities

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def contributions(self) -> NDArray[np.float32]:
        """`[rows, tasks, concepts]`: θ times h."""
        return self.relevances * self.concepts[:, None]

    @property
    def tasks(self) -> NDArray[np.bool_]:
        """The decisions: the likeliest class, or each task that is likelier than not."""
        if not self.vocabulary.exclusive:
            return self.scores > 0.5
        classes = np.eye(len(self.vocabulary.tasks), dtype=np.bool_)
        return np.asarray(classes[self.scores.argmax(1)])

    def classes(self) -> list[str | None]:
        """Each row's one true task, or None where none or several are true."""
        names = self.vocabulary.tasks
        return [names[row.argmax()] if row.sum() == 1 else None for row in self.tasks]


class Prototypes(NamedTuple):
    """The training examples on which each concept is highest, and those on which it is lowest."""

    rows: Tensor  # [concepts, 2, examples]
    images: Tensor  # [concepts, 2, examples, channels, height, width]

    def png(self) -> bytes:
        """A line for each concept: the highest on the left, a gap, the lowest on the right."""
        concepts, _, count, *shape = self.images.shape
        images = self.images.float()
        images = (images - images.min()) / (images.max() - images.min()).clamp_min(1e-12)
        grid = images.new_ones(concepts, 2 * count + 1, *shape)
        grid[:, :count], grid[:, count + 1 :] = images.unbind(1)
        file = BytesIO()
        save_image(grid.flatten(0, 1), file, format="png", nrow=2 * count + 1, pad_value=1)
        return file.getvalue()
