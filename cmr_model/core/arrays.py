"""The kinds of NumPy array that the package passes around."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Bools = NDArray[np.bool_]
Floats = NDArray[np.floating[Any]]
Indices = NDArray[np.integer[Any]]


def softmax(scores: Floats) -> Floats:
    """Probabilities from `[K, N]` logits; classes come first, since NumPy sums rows fastest."""
    odds = np.exp(scores - scores.max(0))
    shares: Floats = odds / odds.sum(0)
    return shares
