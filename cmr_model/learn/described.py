"""From an entailment model's scores to the chances that stand in for missing concept labels.

A value's logit is a multiple of its sentence's score, plus a bias, plus a term for the row's class.
Without real labels that is the score itself. Real labels move the three, the more the more there
are, and a row that has a real label keeps it.
"""

import numpy as np

from cmr_model.core.arrays import Floats

_SHARPNESS = 3.0  # What is learned from hesitant labels is more hesitant still.
_PRIOR = 1.0  # the penalty on the square of each move


def chances_of(scores: Floats, labels: Floats, tasks: Floats) -> Floats:
    """`[rows, concepts]` for the concepts of one column, and NaN where a row has a real label.

    Args:
        scores: `[rows, concepts]`, the log-odds of each sentence. It is 0 for a value with none,
            which thus wins where every sentence is more likely false than true.
        labels: `[rows, concepts]`, the real labels, with NaN where there is none.
        tasks: `[rows, tasks]`, likewise.
    """
    from scipy.optimize import minimize  # Every command would wait for these.
    from scipy.special import log_softmax, softmax

    if is_single := scores.shape[1] == 1:  # true or false
        scores, labels = np.hstack([scores, 0 * scores]), np.hstack([labels, 1 - labels])
    known, values = ~np.isnan(labels[:, 0]), scores.shape[1]
    beside = np.column_stack([np.nan_to_num(tasks), np.ones(len(tasks))])

    def logits(moves: Floats) -> Floats:
        return np.asarray(scores * np.exp(moves[0]) + beside @ moves[1:].reshape(-1, values))

    def loss(moves: Floats) -> tuple[float, Floats]:
        logs = log_softmax(logits(moves)[known], 1)
        errors = np.exp(logs) - labels[known]
        of_factor = (errors * scores[known]).sum() * np.exp(moves[0])
        slope = np.append(of_factor, beside[known].T @ errors) + _PRIOR * moves
        return _PRIOR * moves @ moves / 2 - (logs * labels[known]).sum(), slope

    moves = np.zeros(1 + beside.shape[1] * values)
    if known.any():
        moves = minimize(loss, moves, jac=True, method="L-BFGS-B").x
    sharp = softmax(_SHARPNESS * logits(moves), 1)
    chances = np.where(known[:, None], np.nan, sharp).astype(np.float32)
    return chances[:, :1] if is_single else chances
