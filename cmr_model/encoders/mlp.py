"""A small concept encoder for rows of numbers: a table's columns, or embeddings."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from cmr_verify import InputError


class MLP(nn.Module):
    """Standardises its inputs, and gives concept logits and the embedding they are read from."""

    center: Tensor
    scale: Tensor

    def __init__(
        self, center: Sequence[float], scale: Sequence[float], concepts: int, width: int = 128
    ) -> None:
        super().__init__()
        self.register_buffer("center", torch.tensor(center, dtype=torch.float32))
        self.register_buffer("scale", torch.tensor(scale, dtype=torch.float32))
        self.trunk = nn.Sequential(
            nn.Linear(len(center), width), nn.ReLU(), nn.Linear(width, width), nn.ReLU()
        )
        self.head = nn.Linear(width, concepts)

    def forward(self, inputs: Tensor) -> tuple[Tensor, Tensor]:
        rows = inputs.flatten(1)
        if rows.shape[1] != len(self.center):
            raise InputError(
                f"the model takes {len(self.center)} numbers a row, not {rows.shape[1]}"
            )
        embedding = self.trunk((rows - self.center) / self.scale)
        return self.head(embedding), embedding


build = MLP
