"""Multinomial logistic regression with a ridge."""

import numpy as np

from cmr_model.core.arrays import Bools, Floats, softmax

_STEPS = 100


def fit_logistic(features: Bools | Floats, counts: Floats, ridge: Floats) -> Floats:
    """`[K, F + 1]` weights, the last a bias, for `[N, F]` features and `[K, N]` class weights.

    Accelerated descent under Böhning's bound on the curvature, which needs one inverse in all.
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


def logistic(weights: Floats, features: Bools | Floats) -> Floats:
    """`[K, N]` probabilities."""
    return softmax(weights[:, :-1] @ features.T + weights[:, -1:])
