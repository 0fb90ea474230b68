"""The rule selector: Linear and ReLU layers only, so that it can be verified.

    logits = output(relu(from_concepts(c) + from_embedding(e))) + shortcut(c)

How many literals of a rule fail is linear in the hard concepts, so the shortcut can be aimed at a
known rule. The selector then picks a seeded or an expert's rule where it fires from the first
step on, and the hidden layer has only the exceptions to learn.
"""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn.functional import linear, pad

from cmr_model.learn.neural.slots import Role
from cmr_verify import InputError

_MARGIN = 3.0  # the logit of an aimed rule where it fires; a `never` rule starts at 0
_OUT_OF_REACH = 29.0  # with the margin, half of what a false literal costs a rule that follows
NO_EMBEDDING = (
    "the selector is to read an embedding, but the encoder gives none",
    'select on "concepts", or let the encoder return (concept logits, embedding)',
)


class SelectorNetwork(nn.Module):
    """Gives a logit to every slot of every task, from some concepts, an embedding, or both."""

    columns: Tensor
    reach: Tensor  # [T], the largest size of a winning logit in training

    def __init__(
        self, tasks: int, capacity: int, columns: Sequence[int], embedding: bool, width: int
    ) -> None:
        super().__init__()
        self.register_buffer("columns", torch.tensor(columns, dtype=torch.long), persistent=False)
        self.register_buffer("reach", torch.zeros(tasks))
        self.from_concepts = nn.Linear(len(columns), width) if columns else None
        self.from_embedding: nn.Linear | None = nn.LazyLinear(width) if embedding else None
        self.output = nn.Parameter(_uniform(tasks, capacity, width))
        self.shortcut = nn.Parameter(torch.zeros(tasks, capacity, len(columns)))
        self.bias = nn.Parameter(torch.zeros(tasks, capacity))

    def forward(self, concepts: Tensor, embedding: Tensor | None) -> Tensor:
        """Logits `[batch, tasks, slots]`."""
        visible = concepts[:, self.columns]
        hidden = 0 if self.from_concepts is None else self.from_concepts(visible)
        if self.from_embedding is not None:
            if embedding is None:
                raise InputError(*NO_EMBEDDING)
            hidden = hidden + self.from_embedding(embedding)
        features = torch.cat([torch.relu(torch.as_tensor(hidden)), visible], 1)
        weight = torch.cat([self.output, self.shortcut], 2).flatten(0, 1)
        return linear(features, weight, self.bias.flatten()).view(-1, *self.bias.shape)

    @torch.no_grad()
    def decide(self, concepts: Tensor, embedding: Tensor | None) -> Tensor:
        """The logits of `forward`; from concepts alone, the same bits in whatever batch.

        They are those of `Layer.in_order`, with which a model decides.
        """
        if self.from_concepts is None or self.from_embedding is not None:
            return self.forward(concepts, embedding)
        visible = concepts[:, self.columns]
        hidden = _in_order(visible, self.from_concepts.weight, self.from_concepts.bias).relu()
        weight = torch.cat([self.output, self.shortcut], 2).flatten(0, 1)
        logits = _in_order(torch.cat([hidden, visible], 1), weight, self.bias.flatten())
        return logits.view(-1, *self.bias.shape)

    @torch.no_grad()
    def aim(self, task: int, slot: int, roles: Tensor | None, lead: float = 0.0) -> None:
        """Favour the slot over all learned ones where its rule fires, and nowhere else.

        Of aimed rules that fire together, that with the greatest `lead` is favoured.
        `roles` is None for a `never` rule, which gets the constant logit 0. A selector that reads
        no concepts cannot tell where a rule fires: the slot waits below the others for training.
        """
        for parameter in (self.output, self.shortcut, self.bias):
            parameter[task, slot] = 0
        if not len(self.columns):
            self.bias[task, slot] = -self.reach[task]
        elif roles is not None:
            margin = _MARGIN + self.reach[task] + lead
            visible = roles.to(self.columns.device)[self.columns]
            positive, negative = (visible == Role.POSITIVE), (visible == Role.NEGATIVE)
            self.shortcut[task, slot] = 2 * margin * (positive.float() - negative.float())
            self.bias[task, slot] = margin - 2 * margin * positive.sum()

    @torch.no_grad()
    def pass_on(self, size: int) -> None:
        """Read an embedding of this `size`, and pass its numbers through the hidden layer."""
        assert self.from_concepts is not None
        width, device = self.output.shape[2], self.output.device
        if width < 2 * size:
            raise InputError(f"the selector needs a width of {2 * size} to tell {size} tasks apart")
        self.from_embedding = nn.Linear(size, width, device=device)
        for weights in (*self.from_embedding.parameters(), *self.from_concepts.parameters()):
            weights.zero_()
        self.from_embedding.weight[: 2 * size] = torch.cat([torch.eye(size), -torch.eye(size)])

    @torch.no_grad()
    def follow(self, task: int, slot: int, roles: Tensor, offset: float) -> None:
        """After `pass_on`: where the rule fires, its logit is the task's number + `offset`."""
        self.aim(task, slot, roles, _OUT_OF_REACH)
        self.bias[task, slot] += offset - (_MARGIN + self.reach[task] + _OUT_OF_REACH)
        self.output[task, slot, task], self.output[task, slot, len(self.reach) + task] = 1, -1

    @torch.no_grad()
    def reset(self) -> None:
        """Forget everything, to escape a local optimum (the paper's appendix B)."""
        for layer in (self.from_concepts, self.from_embedding):
            if layer is not None:
                layer.reset_parameters()
        self.output.copy_(_uniform(*self.output.shape))
        for tensor in (self.shortcut, self.bias, self.reach):
            tensor.zero_()

    @torch.no_grad()
    def grow(self, extra: int) -> None:
        """Append slots to every task."""
        tasks, _, width = self.output.shape
        fresh = _uniform(tasks, extra, width).to(self.output)
        self.output = nn.Parameter(torch.cat([self.output, fresh], 1))
        self.shortcut = nn.Parameter(pad(self.shortcut, (0, 0, 0, extra)))
        self.bias = nn.Parameter(pad(self.bias, (0, extra)))


def _in_order(inputs: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    """`linear`, a term at a time. Each product and each sum is rounded once, as IEEE 754 says."""
    total = bias.repeat(inputs.shape[0], 1)
    for values, weights in zip(inputs.T[..., None], weight.T.contiguous(), strict=True):
        total += values * weights
    return total


def _uniform(*shape: int) -> Tensor:
    bound = 1 / math.sqrt(shape[-1])
    return torch.empty(shape).uniform_(-bound, bound)
