"""The paper's baselines, on the same encoder, data and schedule as CMR, with hard concepts.

CEM and DCR come from torch-explain; the bottleneck heads from scikit-learn and XGBoost.
"""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import torch
from common import schedule_of
from sklearn.linear_model import LogisticRegression
from sklearn.multiclass import OneVsRestClassifier
from sklearn.neural_network import MLPClassifier
from sklearn.tree import DecisionTreeClassifier
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy
from torch_explain.nn.concepts import ConceptEmbedding, ConceptReasoningLayer
from torch_explain.nn.semantics import ProductTNorm
from xgboost import XGBClassifier

from cmr_model.core.problem import Problem
from cmr_model.core.samples import Batch
from cmr_model.encoders.builtin import build_encoder
from cmr_model.learn.neural.concepts import ConceptDecoder
from cmr_model.learn.neural.examples import Examples
from cmr_model.learn.neural.loop import train
from cmr_model.torch_state import seeded

_WIDTH = 100
_CONCEPT_EMBEDDING = 30

Labelled = tuple[np.ndarray, np.ndarray]  # predicted concepts, true tasks


class Network(nn.Module):
    """The problem's encoder. `forward` gives concept logits and task probabilities, or None."""

    def __init__(self, problem: Problem) -> None:
        super().__init__()
        assert problem.encoder is not None
        self.encoder = build_encoder(problem.encoder)
        self.decoder = ConceptDecoder(problem.vocabulary)
        self.concepts, self.tasks = len(problem.vocabulary.concepts), len(problem.vocabulary.tasks)
        self.size = self.encoder.eval()(problem.train.inputs[:1])[1].shape[1]  # type: ignore[index]

    def loss(self, batch: Batch) -> Tensor:
        logits, chances = self(batch.inputs)
        total = torch.zeros(len(batch.tasks), device=batch.tasks.device)
        if logits is not None:
            total = total + self.decoder.loss(logits, batch.concepts)
        if chances is not None:
            total = total + binary_cross_entropy(chances, batch.tasks, reduction="none").sum(1)
        return total.mean()

    @torch.no_grad()
    def outputs(self, examples: Examples, which: int) -> Tensor:
        batches = examples.batches(torch.arange(len(examples)).split(256))
        return torch.cat([self(batch.inputs)[which] for batch in batches])


class Bottleneck(Network):
    """No gradient passes a hard concept, so one concept predictor serves every head."""

    def forward(self, inputs: Tensor) -> tuple[Tensor, None]:
        return self.encoder(inputs)[0], None

    def labelled(self, examples: Examples | None) -> Labelled:
        assert examples is not None
        return self.decoder(self.outputs(examples, 0)).numpy(), examples.tasks.int().numpy()


class BlackBox(Network):
    def __init__(self, problem: Problem) -> None:
        super().__init__(problem)
        self.head = _head(self.size, self.tasks)

    def forward(self, inputs: Tensor) -> tuple[None, Tensor]:
        return None, self.head(self.encoder(inputs)[1])


class CEM(Network):
    def __init__(self, problem: Problem) -> None:
        super().__init__(problem)
        self.embed = ConceptEmbedding(self.size, self.concepts, _CONCEPT_EMBEDDING)
        self.head = self.build_head()

    def build_head(self) -> nn.Module:
        return _head(self.concepts * _CONCEPT_EMBEDDING, self.tasks)

    def decide(self, embeddings: Tensor, concepts: Tensor) -> Any:
        return self.head(embeddings.flatten(1))

    def forward(self, inputs: Tensor) -> tuple[Tensor, Tensor]:
        features = self.encoder(inputs)[1]
        logits = self.embed(features)[1].logit(1e-6)
        # The library mixes by soft concepts; intervening with the hard ones makes the mix hard.
        hard = self.decoder(logits.detach())
        embeddings, _ = self.embed(features, range(self.concepts), hard)
        return logits, self.decide(embeddings, hard)


class DCR(CEM):
    def build_head(self) -> Any:
        return ConceptReasoningLayer(_CONCEPT_EMBEDDING, self.tasks, ProductTNorm(), temperature=10)

    def decide(self, embeddings: Tensor, concepts: Tensor) -> Any:
        return self.head(embeddings, concepts).clamp(1e-7, 1 - 1e-7)


def fitted(kind: Callable[[Problem], Any], problem: Problem, seed: int) -> Any:
    """A network trained on the problem's own schedule."""
    with seeded(seed):
        network = kind(problem)
    train(network, problem.train, problem.validation, schedule_of(problem, seed))
    return network


def network_accuracy(network: Network, examples: Examples) -> float:
    """Subset accuracy, in percent."""
    return accuracy((network.outputs(examples, 1) > 0.5).numpy(), examples.tasks.numpy())


def accuracy(decisions: np.ndarray, tasks: np.ndarray) -> float:
    """Subset accuracy, in percent."""
    return 100 * float((decisions.reshape(tasks.shape) == tasks).all(1).mean())


def best_tree(training: Labelled, validation: Labelled, seed: int) -> Any:
    """The decision tree of the depth that validates best."""
    depths = range(1, training[0].shape[1] + 1)
    trees = [DecisionTreeClassifier(max_depth=d, random_state=seed).fit(*training) for d in depths]
    return max(trees, key=lambda tree: accuracy(tree.predict(validation[0]), validation[1]))


def heads(training: Labelled, validation: Labelled, seed: int) -> Iterator[tuple[str, Any]]:
    """Each task predictor of a concept bottleneck, fitted."""
    yield "CBM + linear", OneVsRestClassifier(LogisticRegression()).fit(*training)
    yield "CBM + MLP", MLPClassifier((_WIDTH,) * 3, random_state=seed, tol=1e-3).fit(*training)
    yield "CBM + tree", best_tree(training, validation, seed)
    yield "CBM + XGBoost", XGBClassifier(random_state=seed).fit(*training)


def _head(inputs: int, tasks: int) -> nn.Module:
    hidden = [nn.Linear(inputs, _WIDTH), nn.ReLU(), nn.Linear(_WIDTH, _WIDTH), nn.ReLU()]
    return nn.Sequential(*hidden, nn.Linear(_WIDTH, tasks), nn.Sigmoid())
