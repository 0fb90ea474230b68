"""The built-in encoder for embeddings: linear layers for the tasks and for the concepts."""

import torch
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits

from cmr_verify import InputError


class Heads(nn.Module):
    """A linear classifier, and concept logits from the same inputs and from its opinion.

    What a class says of a concept is learned from few labels, and the class itself from all rows.
    The embedding that it gives a selector is the classifier's logits.

    Args:
        inputs, concepts, tasks: How many there are of each.
        exclusive: Whether the tasks are the classes of one label.
    """

    REACH = 30.0  # the largest size of a number in the embedding

    def __init__(self, inputs: int, concepts: int, tasks: int, exclusive: bool) -> None:
        super().__init__()
        self.exclusive = exclusive
        self.tasks = nn.Linear(inputs, tasks).requires_grad_(False)
        self.concepts = nn.Linear(inputs + tasks, concepts).requires_grad_(False)

    def forward(self, inputs: Tensor) -> tuple[Tensor, Tensor]:
        rows = inputs.flatten(1)
        if rows.shape[1] != self.tasks.in_features:
            fact = f"the model takes {self.tasks.in_features} numbers a row, not {rows.shape[1]}"
            raise InputError(fact)
        logits = self.tasks(rows)
        concepts = self.concepts(torch.cat([rows, task_chances(logits, self.exclusive)], 1))
        return concepts, self.embedding(logits)

    def embedding(self, logits: Tensor) -> Tensor:
        """From the classifier's `logits`: a log-probability of each class, or a task's log-odds."""
        scores = logits.log_softmax(1) if self.exclusive else logits
        return scores.clamp(-self.REACH, self.REACH)


def task_chances(logits: Tensor, exclusive: bool) -> Tensor:
    """Of each task, from `logits` of classes that are `exclusive`, or else of separate tasks."""
    return logits.softmax(1) if exclusive else logits.sigmoid()


def task_loss(logits: Tensor, labels: Tensor, exclusive: bool) -> Tensor:
    """Each row's negative log-likelihood of its `labels`. A missing label adds nothing."""
    if exclusive:
        return -(logits.log_softmax(1) * labels.nan_to_num()).sum(1)
    terms = binary_cross_entropy_with_logits(logits, labels.nan_to_num(), reduction="none")
    return (terms * ~labels.isnan()).sum(1)
