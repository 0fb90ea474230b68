"""The paper's regularised likelihood (eq. 7 to 10) as matrix products in log space.

With hard concepts `c`, the chance that a rule fires is a product over concepts of either
`P + I` or `N + I`, so its logarithm is linear in `c`. One `[batch, concepts] x [concepts, rules]`
product replaces the batch x tasks x rules x concepts tensor of the literal formula.

Shapes: concepts `[B, C]`, labels `[B, T]`, role logits `[T, R, C, 3]`, per-rule values `[B, T, R]`.
"""

import math

import torch
from torch import Tensor
from torch.nn.functional import logsigmoid

from cmr_model.learn.neural.slots import Role

# Stands for log 0 where an infinity would turn gradients into NaN.
_IMPOSSIBLE = -1e4
_SURELY_IRRELEVANT = (-30.0, -30.0, 0.0)


def log_fires(concepts: Tensor, role_logits: Tensor) -> Tensor:
    """`log p(y = 1 | c, s)` for every example and rule."""
    positive, negative, irrelevant = role_logits.unbind(-1)
    # As log-odds, since 1 - P and 1 - N would round to 1 long before a rule is crisp.
    if_true = logsigmoid(torch.logaddexp(positive, irrelevant) - negative)
    if_false = logsigmoid(torch.logaddexp(negative, irrelevant) - positive)
    return sum_over_concepts(concepts, if_true, if_false)


def log_reconstructs(
    concepts: Tensor, role_logits: Tensor, weights: Tensor | None = None
) -> Tensor:
    """`log p_reg(r = c | s)`: how well each rule serves as a prototype of each example.

    `weights`, of shape `[C]`, scales the term of each concept.
    """
    positive, negative, irrelevant = role_logits.log_softmax(-1).unbind(-1)
    half = irrelevant - math.log(2)
    if_true, if_false = torch.logaddexp(positive, half), torch.logaddexp(negative, half)
    if weights is not None:
        if_true, if_false = if_true * weights, if_false * weights
    return sum_over_concepts(concepts, if_true, if_false)


def log_likelihood(
    concepts: Tensor,
    labels: Tensor,
    log_selection: Tensor,
    role_logits: Tensor,
    *,
    never: Tensor | None = None,
    beta: float = 1.0,
    prototypes: bool = True,
    concept_weights: Tensor | None = None,
    label_noise: float = 0.0,
) -> Tensor:
    """`log sum_s p(s | x) p(y | c, s)^beta p_reg(c | s)^y` for every example and task.

    `never`, of shape `[T, R]`, marks rules that are false whatever their roles. With probability
    `label_noise` a label is put down to chance instead of a rule. Without that outlet, one
    mislabelled positive is enough to widen a rule until it fires on everything. Without
    `prototypes`, the regulariser holds a rule to the literals it has but draws in no more.
    """
    positive = labels == 1
    if_yes = log_fires(concepts, role_logits)
    if never is not None:
        if_yes = if_yes.masked_fill(never, _IMPOSSIBLE)
    if_yes, if_no = beta * if_yes, beta * log1mexp(if_yes)
    if not prototypes:
        unused = role_logits.argmax(-1, keepdim=True) == Role.IRRELEVANT
        role_logits = role_logits.where(~unused, role_logits.new_tensor(_SURELY_IRRELEVANT))
    if_yes = if_yes + log_reconstructs(concepts, role_logits, concept_weights)
    explained = (log_selection + torch.where(positive[..., None], if_yes, if_no)).logsumexp(-1)
    if not label_noise:
        return explained
    bits = concepts.shape[1] if concept_weights is None else concept_weights.sum()
    chance = math.log(label_noise) - positive * math.log(2) * bits
    return torch.logaddexp(explained + math.log1p(-label_noise), chance)


def expected_firing(probabilities: Tensor, positive: Tensor, negative: Tensor) -> Tensor:
    """The product in eq. 9: the chance that each crisp rule fires on independent soft concepts."""
    tiny = torch.finfo(probabilities.dtype).tiny
    true, false = probabilities.clamp_min(tiny).log(), (1 - probabilities).clamp_min(tiny).log()
    return (_product(true, positive.to(true)) + _product(false, negative.to(true))).exp()


def sum_over_concepts(concepts: Tensor, if_true: Tensor, if_false: Tensor) -> Tensor:
    """For every example and rule, the sum of the terms that the concepts' values pick."""
    return _product(concepts, if_true) + _product(1 - concepts, if_false)


def log1mexp(x: Tensor) -> Tensor:
    """`log(1 - exp(x))` for `x <= 0`, finite at 0."""
    # The floor changes nothing in float32 and keeps exp() off its slow, subnormal path.
    return torch.log(-torch.expm1(x.clamp(-60.0, -1e-12)))


def _product(examples: Tensor, rules: Tensor) -> Tensor:
    return torch.unflatten(examples @ rules.flatten(0, 1).T, 1, rules.shape[:2])
