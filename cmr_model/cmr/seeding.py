"""Where training starts: the first rules, and an objective that suits the data.

All of it comes from the training labels. The selector is a full classifier, so from a random start
it can reach a high accuracy with rules that mean nothing; from a cover of the positives it need
not, and gradient training goes on from there.
"""

from dataclasses import replace

import torch
from torch import Tensor

from cmr_model.cmr.covering import Conjunction, Rows, cover, shared_literals
from cmr_model.cmr.model import CMR, Objective
from cmr_model.cmr.slots import Role
from cmr_model.vocabulary import Vocabulary

_MOST_RULES = 30  # a task, unless the user sets a number
_LARGEST_BETA = 1000.0


def seed(model: CMR, concepts: Tensor, labels: Tensor) -> None:
    """Fill the memory beside any expert rules, and choose what the settings leave open."""
    settings = model.settings
    weigh(model, concepts, labels)
    assert model.objective.class_weights is not None
    # A selector that sees more than the concepts can mend an impure rule, but not a missing one.
    lenient = settings.selector == "concepts" and settings.start == "cover"
    everything = not lenient if settings.label_noise is None else not settings.label_noise
    most = _MOST_RULES if settings.rules is None else settings.rules
    distinct, row_of = concepts.unique(dim=0, return_inverse=True)
    literals = torch.cat([distinct, 1 - distinct], 1)
    roles, live = model.roles().cpu(), model.slots.live.cpu()
    plain = _plain_literals(model.vocabulary)

    seeds: list[list[Conjunction]] = []
    rarest, mistakes = 1.0, 0.0
    for task, weights in enumerate(model.objective.class_weights.T):
        no, yes = (row_of.bincount((labels[:, task] == y).float(), len(distinct)) for y in (0, 1))
        counted = Rows(literals, yes, no)
        # Balance by lightening the common class, so that no evidence is counted twice.
        light = weights / weights.max()
        usable = ~model.slots.banned[task, :, : Role.IRRELEVANT].T.flatten().cpu()
        taken = torch.zeros(len(distinct), dtype=torch.bool)
        for given in roles[task, live[task]]:
            taken |= counted.satisfying(_conjunction(given))
        rows = Rows(literals, yes * light[1], no * light[0]).where(~taken)
        seeds.append([])
        for rule in cover(rows, usable, plain, most, everything):
            if model.prototypes:
                rule = shared_literals(rows.where(rows.satisfying(rule)), usable)
            seeds[-1].append(rule)
            inside = counted.satisfying(rule)
            rarest = min(rarest, _rarest_exception(counted.where(inside)))
            taken |= inside
        mistakes += float(no[taken].sum() + yes[~taken].sum())

    noise = 0.0 if everything else min(mistakes / int((~labels.isnan()).sum()), 0.25)
    model.objective = replace(
        model.objective,
        beta=settings.beta or _beta_that_respects(rarest),
        label_noise=settings.label_noise or noise,
    )
    needed = max(map(len, seeds))
    if settings.start == "random":
        model.open_slots(2 * needed + 2 if settings.rules is None else settings.rules)
        return
    model.reserve(int(model.slots.ids.max()) + needed + 1)
    for task, rules in enumerate(seeds):
        for rule in rules:
            slot, written = model.open_slot(task), _roles(rule, concepts.shape[1])
            model.write(task, slot, written)
            model.selector.aim(task, slot, written)


def weigh(model: CMR, concepts: Tensor, labels: Tensor) -> None:
    """Set the weights of the classes and of the concepts from how common they are."""
    inverse = None
    if model.settings.inverse_frequency:
        inverse = 1 / concepts.sum(0).clamp_min(1)
        inverse = inverse / inverse.mean()
    beta, noise = model.objective.beta, model.objective.label_noise
    model.objective = Objective(beta, noise, _class_weights(model, labels), inverse)


def _class_weights(model: CMR, labels: Tensor) -> Tensor:
    """`[2, T]`, averaging 1 over a task's examples.

    "auto" lifts a rare class to half of an even share, so that it is not written off as noise.
    """
    counts = torch.stack([(labels == y).sum(0) for y in (0, 1)]).clamp_min(1)
    shares = counts / counts.sum(0)
    classes = labels.shape[1] if model.vocabulary.exclusive else 2
    least = {"none": 0.0, "auto": 0.5 / max(classes, 2), "full": 0.5}[model.settings.balance]
    return shares.clamp(least, 1 - least) / shares


def _plain_literals(names: Vocabulary) -> Tensor:
    """All but negated categories; with no categories declared, any concept may be one.

    "Not yellow" may fit the data as well as "red or green", but it also fires on an unseen blue.
    """
    categories = {c for group in names.groups if group.kind != "ordered" for c in group.concepts}
    negatable = [bool(names.groups) and concept not in categories for concept in names.concepts]
    return torch.tensor([True] * len(negatable) + negatable)


def _rarest_exception(rows: Rows) -> float:
    """Of a rule's positives, the smallest share that one more literal would shut out."""
    shut_out = rows.positives @ (1 - rows.literals) / rows.positives.sum()
    return float(shut_out.masked_fill(shut_out == 0, 1).min())


def _beta_that_respects(rarest: float) -> float:
    """The smallest beta at which the regulariser would shut out no positive that a seed covers.

    At the optimum of eq. 10 a rule takes a literal that fails on a share f of its positives if
    f < 1 / (3 beta + 4). This leaves a factor of two to spare.
    """
    return round(min(max((2 / rarest - 4) / 3, 1.0), _LARGEST_BETA), 1)


def _roles(rule: Conjunction, concepts: int) -> Tensor:
    roles = torch.full((concepts,), Role.IRRELEVANT)
    for literal in rule:
        roles[literal % concepts] = Role.POSITIVE if literal < concepts else Role.NEGATIVE
    return roles


def _conjunction(roles: Tensor) -> Conjunction:
    return tuple(
        torch.cat([roles == Role.POSITIVE, roles == Role.NEGATIVE]).nonzero()[:, 0].tolist()
    )
