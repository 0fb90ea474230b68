"""Smoother labels, and more rows, for the search to learn from.

A few noisy rows say little about which of two rules is better. Boosted trees and a linear
model are fitted to the training rows, and their mean opinion labels those rows and mixtures of
neighbouring ones. The models are then thrown away. They are written in NumPy because importing
scikit-learn alone would add over half to the time of training on a small table.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from cmr_model.core.arrays import Bools, Floats, Indices, softmax
from cmr_model.learn.search.rows import TrainingRows, merged

_ROWS = 8000  # real and made together
_COPIES = 80  # rows for each real one, at most
_TRUST = 6  # the teacher's opinion of a row counts as so many labels
_NEIGHBOURS = 20
_COMPARED = 1000  # rows among which neighbours are sought
_JITTER = 0.12  # of a number, as a share of its cuts
_LINEAR = 0.35  # the linear model's share in the opinion
_TREES = 150
_DEPTH = 4
_RATE = 0.15
_SAMPLE = 2500  # rows that a tree's splits are chosen on
_MOST_FEATURES = 1000  # numbers and categories that the models read
_STEPS = 100  # of logistic regression, at most


class Column(NamedTuple):
    """Concepts that vary together. The first `cuts` of them are a number's, and rising."""

    concepts: tuple[int, ...]
    cuts: int = 0


def teach(
    concepts: Bools, counts: Floats, columns: Sequence[Column], random: np.random.Generator
) -> TrainingRows:
    """The rows and mixtures of them, labelled by the teacher.

    Args:
        concepts: `[N, C]` distinct rows.
        counts: `[K, N]`, the weight of each class on each row.
        columns: The concepts that the teacher may read.
        random: The source of random choices.
    """
    real, sizes = len(concepts), counts.sum(0)
    origins = np.resize(np.arange(real), max(min(_ROWS // real, _COPIES), 1) * real)
    if len(origins) > real:
        concepts = np.concatenate([concepts, _mixtures(concepts, origins[real:], columns, random)])
    columns = _screened(concepts[:real], counts, columns)
    read = [concept for column in columns for concept in column.concepts]
    relevance = np.zeros(concepts.shape[1])
    opinion, relevance[read] = _boosted(concepts[:, read], counts, random)
    if real < _ROWS:
        opinion = (1 - _LINEAR) * opinion + _LINEAR * _linear(concepts, counts, columns)
    # The more often a row was seen, the more its own labels count.
    taught = _TRUST / (_TRUST + sizes)
    smoothed = opinion * (sizes * taught * real / len(origins))[origins]
    smoothed[:, :real] += (1 - taught) * counts
    return TrainingRows(*merged(concepts, smoothed), relevance)


def _screened(concepts: Bools, counts: Floats, columns: Sequence[Column]) -> Sequence[Column]:
    """Of too many numbers and categories, those with the greatest chi-square against the classes.

    Logistic regression takes memory with the square of their number, and time with its cube.
    """
    features = [Column(each.concepts[: each.cuts], each.cuts) for each in columns if each.cuts]
    features += [Column((concept,)) for each in columns for concept in each.concepts[each.cuts :]]
    if len(features) <= _MOST_FEATURES:
        return columns
    totals = counts.sum(1, keepdims=True, dtype=float)
    observed = np.array([counts[:, true].sum(1) for true in concepts.T], float).T
    shares = observed.sum(0) / totals.sum()
    variances = (totals * shares * (1 - shares)).clip(1e-6)
    scores = ((observed - totals * shares) ** 2 / variances).sum(0)
    features.sort(key=lambda feature: -scores[list(feature.concepts)].max())
    return features[:_MOST_FEATURES]


def _mixtures(
    concepts: Bools, origins: Indices, columns: Sequence[Column], random: np.random.Generator
) -> Bools:
    """Rows that take each column from a real row or from one near it, with numbers nudged."""
    scale = np.zeros(concepts.shape[1], np.float32)
    for column in columns:
        scale[list(column.concepts)] = 2 / max(column.cuts, 2)
    others = random.permutation(len(concepts))[:_COMPARED]
    scaled = concepts[others] * scale
    distances = concepts @ (scale - 2 * scaled).T + scaled.sum(1)  # Of concepts that differ.
    near = min(_NEIGHBOURS, len(others) // 8 + 1)
    nearest = np.argpartition(distances, near - 1)[:, :near]
    partners = others[nearest[origins, random.integers(near, size=len(origins))]]
    made = concepts.T.take(origins, 1)
    for column in columns:
        at = list(column.concepts)
        donors = np.where(random.random(len(origins)) < 0.5, partners, origins)
        made[at] = concepts.T[at].take(donors, 1)
        if column.cuts:
            cuts, absent = at[: column.cuts], made[at[column.cuts :]].any(0)
            nudge = random.normal(0, _JITTER * column.cuts, len(origins)).round()
            made[cuts] = (made[cuts].sum(0) + nudge > np.arange(column.cuts)[:, None]) & ~absent
    return made.T


def _boosted(concepts: Bools, counts: Floats, random: np.random.Generator) -> tuple[Floats, Floats]:
    """Gradient boosting of trees with one split to a level; and what each concept gained it."""
    (classes, real), width = counts.shape, concepts.shape[1]
    by_concept = np.ascontiguousarray(concepts.T).view(np.uint8)
    sizes, relevance = counts.sum(0), np.full(width, 1e-9)
    scores = np.log(counts.sum(1, keepdims=True) + 0.5).repeat(len(concepts), 1)
    for _ in range(_TREES):
        shares = softmax(scores[:, :real])
        slopes, curves = counts - shares * sizes, shares * (1 - shares) * sizes
        # The splits serve one class, and the leaves serve them all.
        rows = random.permutation(real)[: min(_SAMPLE, real * 2 // 3 + 1)]
        tried = random.permutation(width)[: max(width // 3, 24)]
        block = by_concept[tried].take(rows, 1).astype(np.float32)
        uncertainty = curves.sum(1, dtype=float) + 1e-9
        k = random.choice(classes, p=uncertainty / uncertainty.sum())
        parts = np.stack([slopes[k, rows], curves[k, rows]])[:, None]
        leaves = np.zeros(len(concepts), np.uint8)
        for level in range(_DEPTH):
            nodes = parts * (leaves[rows] == np.arange(2**level)[:, None])
            right = (nodes.reshape(-1, len(rows)) @ block.T).reshape(2, 2**level, -1)
            whole = nodes.sum(2, keepdims=True)
            left = whole - right
            gains = (right[0] ** 2 / (right[1] + 1) + left[0] ** 2 / (left[1] + 1)).sum(0)
            best = int(gains.argmax())
            relevance[tried[best]] += max(gains[best] - (whole[0] ** 2 / (whole[1] + 1)).sum(), 0)
            leaves = 2 * leaves + by_concept[tried[best]]
        members = (leaves[:real] == np.arange(2**_DEPTH)[:, None]).astype(np.float32).T
        steps = (slopes @ members) / (curves @ members + 2)
        scores += (_RATE * (1 - 1 / classes) * steps).take(leaves, 1)
    return softmax(scores), relevance


def _linear(concepts: Bools, counts: Floats, columns: Sequence[Column]) -> Floats:
    """Logistic regression on the categories, and on how many of its cuts each number reaches."""
    real, features = counts.shape[1], []
    for column in columns:
        if column.cuts:
            levels = concepts[:, column.concepts[: column.cuts]].sum(1, dtype=np.float32)
            features.append(levels / max(levels[:real].std(), 0.5))
        features.extend(concepts[:, column.concepts[column.cuts :]].T)
    design = np.array(features, np.float32).T
    weights = fit_logistic(design[:real], counts, np.ones(len(features)))
    return softmax(weights[:, :-1] @ design.T + weights[:, -1:])


def fit_logistic(features: Bools | Floats, counts: Floats, ridge: Floats) -> Floats:
    """Multinomial logistic regression: `[K, F + 1]` weights, of which the last is a bias.

    Accelerated descent under Böhning's bound on the curvature, which needs one inverse in all.

    Args:
        features: `[N, F]` rows.
        counts: `[K, N]`, the weight of each class on each row.
        ridge: `[F]`, the penalty on the square of each feature's weights.
    """
    design = np.column_stack([features, np.ones(len(features), bool)]).astype(np.float32)
    counts = counts.astype(np.float32)
    sizes, ridge = counts.sum(0), np.append(ridge, 1e-2)
    scaled = design * np.sqrt(sizes)[:, None]
    inverse = np.linalg.inv((scaled.T @ scaled).astype(float) / 2 + np.diag(ridge))
    weights = ahead = np.zeros((len(counts), design.shape[1]))
    for step in range(_STEPS):
        errors = softmax(ahead.astype(np.float32) @ design.T) * sizes - counts
        slope = errors @ design + ridge * ahead
        move = slope @ inverse
        before, weights = weights, ahead - move
        ahead = weights + step / (step + 3) * (weights - before)
        if (move * slope).sum() < 1e-7 * sizes.sum():
            break
    return weights


def fit_signed_logistic(
    features: Bools, counts: Floats, ridge: Floats, may_fall: Bools, may_rise: Bools
) -> Floats:
    """As `fit_logistic`. The masks say which signs each class's first weights may have."""
    from scipy.optimize import Bounds, minimize

    distinct, counts = merged(features, counts)
    design = np.column_stack([distinct, np.ones(len(distinct))])
    sizes, ridge, shape = counts.sum(0), np.append(ridge, 1e-2), (len(counts), design.shape[1])

    def loss(flat: Floats) -> tuple[float, Floats]:
        weights = flat.reshape(shape)
        chances = softmax(weights @ design.T)
        value = (ridge * weights**2).sum() / 2 - (counts * np.log(chances.clip(1e-300))).sum()
        return value, ((chances * sizes - counts) @ design + ridge * weights).ravel()

    low, high = np.full(shape, -np.inf), np.full(shape, np.inf)
    low[:, : may_fall.shape[1]][~may_fall] = 0
    high[:, : may_rise.shape[1]][~may_rise] = 0
    bounds, options = Bounds(low.ravel(), high.ravel()), {"maxiter": _STEPS, "ftol": 1e-6}
    found = minimize(loss, np.zeros(low.size), jac=True, bounds=bounds, options=options)
    weights: Floats = found.x.reshape(shape)
    return weights
