"""From concept logits to hard concepts that keep their groups by construction.

The concepts are independent Bernoulli variables, conditioned on their group holding. A group then
has a short list of outcomes, and an outcome's score is the sum of the logits it makes true. For
`exactly_one` that is a softmax; `at_most_one` adds "none" at 0; `ordered` scores each prefix,
and its `missing` alone. Whatever is decoded is one of the outcomes, so neither an input nor an
intervention breaks a group.

`known` is `[batch, concepts]` with 0 or 1 where a value is given, and NaN elsewhere.
"""

import math
from collections.abc import Iterator

import torch
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits

from cmr_model.assurance.rates import require_chance
from cmr_model.core.arrays import Floats, Indices
from cmr_model.core.vocabulary import Vocabulary

_HEAVIEST = 50.0  # One wrong label must not outweigh a batch.


class _Outcomes(nn.Module):
    """One group: its columns, and the values they may take together."""

    columns: Tensor
    table: Tensor
    weights: Tensor  # of an example that is labelled with each outcome

    def __init__(self, columns: Indices, table: Floats) -> None:
        super().__init__()
        self.register_buffer("columns", torch.tensor(columns), persistent=False)
        self.register_buffer("table", torch.tensor(table), persistent=False)
        self.register_buffer("weights", torch.ones(len(table)), persistent=False)

    def possible(self, known: Tensor) -> Tensor:
        given = known[:, self.columns]
        clashes = (given == 0).float() @ self.table.T + (given == 1).float() @ (1 - self.table.T)
        return clashes == 0

    def scores(self, logits: Tensor, known: Tensor | None = None) -> Tensor:
        scores = logits[:, self.columns] @ self.table.T
        return scores if known is None else scores.masked_fill(~self.possible(known), -math.inf)


class ConceptDecoder(nn.Module):
    """Hard concepts, their probabilities and their loss. It has no parameters."""

    free: Tensor
    shift: Tensor  # [C]: the logit of each concept's threshold
    weights: Tensor  # [2, C]: of a free concept's false and true labels

    def __init__(self, vocabulary: Vocabulary) -> None:
        super().__init__()
        free = torch.ones(len(vocabulary.concepts), dtype=torch.bool)
        self.groups = nn.ModuleList()
        for columns, table in vocabulary.outcomes:
            self.groups.append(_Outcomes(columns, table))
            free[columns] = False
        self.register_buffer("free", free, persistent=False)
        self.register_buffer("shift", torch.zeros(len(free)), persistent=False)
        self.register_buffer("weights", torch.ones(2, len(free)), persistent=False)
        self.vocabulary, self.thresholds = vocabulary, dict[str, float]()

    def set_threshold(self, concept: str, probability: float) -> None:
        """Divide the odds of the outcomes that have the concept by those of this probability."""
        column = self.vocabulary.concept(concept)
        chance = require_chance("a threshold", probability)
        self.shift[column] = math.log(chance / (1 - chance))
        moved = {**self.thresholds, self.vocabulary.concepts[column]: chance}
        self.thresholds = {name: moved[name] for name in sorted(moved) if moved[name] != 0.5}

    def forward(self, logits: Tensor, known: Tensor | None = None) -> Tensor:
        """As 0.0 and 1.0: the likeliest concepts, by the thresholds, that agree with `known`."""
        logits = logits - self.shift
        concepts = (_overridden(logits, known) > 0).float()
        for group in self._groups():
            concepts[:, group.columns] = group.table[group.scores(logits, known).argmax(1)]
        return concepts

    def probabilities(self, logits: Tensor, known: Tensor | None = None) -> Tensor:
        """The chance of each concept, given what is known."""
        chances = _overridden(logits.sigmoid(), known).clone()
        for group in self._groups():
            chances[:, group.columns] = group.scores(logits, known).softmax(1) @ group.table
        return chances

    def balance(self, labels: Tensor, lift: float) -> None:
        """In the loss, weigh each rare value as if it had this part of an even share."""
        labels = labels.to(self.weights)
        self.weights = _lifted(torch.stack([(labels == y).sum(0) for y in (0, 1)]), lift)
        for group in self._groups():
            possible = group.possible(labels)
            group.weights = _lifted(possible[possible.sum(1) == 1].sum(0), lift)

    def loss(self, logits: Tensor, labels: Tensor) -> Tensor:
        """Each example's negative log-likelihood, with missing labels summed out."""
        terms = binary_cross_entropy_with_logits(logits, labels.nan_to_num(), reduction="none")
        terms = terms * torch.where(labels == 1, self.weights[1], self.weights[0])
        loss = (terms * (self.free & ~labels.isnan())).sum(1)
        for group in self._groups():
            everything, labelled = group.scores(logits), group.scores(logits, labels)
            weight = group.weights.where(group.possible(labels), math.inf).amin(1)
            loss = loss + weight * (everything.logsumexp(1) - labelled.logsumexp(1))
        return loss

    def soft_loss(self, logits: Tensor, chances: Tensor) -> Tensor:
        """As `loss`, expected under labels with these `chances`. NaN leaves out a whole group."""
        terms = binary_cross_entropy_with_logits(logits, chances.nan_to_num(), reduction="none")
        loss = (terms * (self.free & ~chances.isnan())).sum(1)
        for group in self._groups():
            own = chances[:, group.columns]
            expected = (logits[:, group.columns] * own.nan_to_num()).sum(1)
            loss = loss + (group.scores(logits).logsumexp(1) - expected) * ~own.isnan().any(1)
        return loss

    def _groups(self) -> Iterator[_Outcomes]:
        return iter(self.groups)  # type: ignore[arg-type]


def _lifted(counts: Tensor, lift: float) -> Tensor:
    """The weight of each value, from how many labels it has along the first dimension."""
    wanted = lift * counts.sum(0) / len(counts)
    return (wanted / counts.clamp_min(1)).clamp(1, _HEAVIEST).where(counts > 0, 1)


def _overridden(values: Tensor, known: Tensor | None) -> Tensor:
    return values if known is None else torch.where(known.isnan(), values, known)
