"""The encoded rulebook: an embedding for each rule slot, and the decoder they share."""

import torch
from torch import Tensor, nn
from torch.nn.functional import linear


class RuleMemory(nn.Module):
    """Decodes rule embeddings to role logits `[tasks, slots, concepts, 3]`."""

    prior: Tensor

    def __init__(self, tasks: int, capacity: int, concepts: int, width: int) -> None:
        super().__init__()
        self.embeddings = nn.Parameter(torch.randn(tasks, capacity, width))
        self.decoder = nn.Sequential(
            nn.Linear(width, width), nn.ReLU(), nn.Linear(width, concepts * 3)
        )
        # Added to the decoder's output: the way to move one rule without moving the others.
        self.register_buffer("prior", torch.zeros(tasks, capacity, concepts, 3))

    def forward(self) -> Tensor:
        """The role logits of every slot."""
        logits: Tensor = self.decoder(self.embeddings).view_as(self.prior)
        return logits + self.prior

    @torch.no_grad()
    def exact(self) -> Tensor:
        """The role logits in float64 on the CPU, so that every device decodes the same rules."""
        embeddings, prior, *layers = (
            tensor.cpu().double()
            for tensor in (self.embeddings, self.prior, *self.decoder.parameters())
        )
        hidden = linear(embeddings, *layers[:2]).relu()
        return linear(hidden, *layers[2:]).view_as(prior) + prior

    @torch.no_grad()
    def steer(self, task: int, slot: int, logits: Tensor) -> None:
        """Make one slot decode to these logits. Training goes on from there."""
        decoded = self.decoder(self.embeddings[task, slot]).view(-1, 3)
        self.prior[task, slot] = logits.to(decoded) - decoded

    @torch.no_grad()
    def grow(self, extra: int) -> None:
        """Append randomly initialised slots to every task."""
        tasks, _, width = self.embeddings.shape
        fresh = torch.randn(tasks, extra, width).to(self.embeddings)
        self.embeddings = nn.Parameter(torch.cat([self.embeddings, fresh], 1))
        self.prior = nn.functional.pad(self.prior, (0, 0, 0, 0, 0, extra))
