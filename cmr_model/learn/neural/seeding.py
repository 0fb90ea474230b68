"""Where training starts: the first rules, and an objective that suits the data.

All of it comes from the training labels. The selector is a full classifier, so from a random start
it can reach a high accuracy with rules that mean nothing; from a cover of the positives it need
not, and gradient training goes on from there.
"""

import math
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from cmr_model.core.arrays import Bools
from cmr_model.core.vocabulary import Vocabulary
from cmr_model.learn.neural.cmr import CMR, Objective
from cmr_model.learn.neural.compiling import decode
from cmr_model.learn.neural.slots import Role
from cmr_model.learn.search.conjunctions import Conjunction
from cmr_model.learn.search.covering import TaskRows, cover, shared_literals
from cmr_model.learn.search.learning import Learning
from cmr_model.learn.search.rows import merged
from cmr_model.learn.search.search import MOST_RULES

_MOST_RULES = 30  # a task, unless the user sets a number
_LARGEST_BETA = 1000.0

Leads = dict[tuple[int, Conjunction], int]  # by how many places a task's rule is above the last


def seed(model: CMR, concepts: Tensor, labels: Tensor) -> None:
    """Fill the `model`'s memory beside any expert rules, and choose what its settings leave open.

    `concepts` are `[N, C]` zeros and ones. `labels` are `[N, T]`, with NaN where there is none.
    """
    settings = model.settings
    weigh(model, concepts, labels)
    # A selector that sees more than the concepts can mend an impure rule, but not a missing one.
    lenient = settings.selector == "concepts" and settings.start == "cover"
    everything = not lenient if settings.label_noise is None else not settings.label_noise
    tasks = labels.T.numpy()
    distinct, counts = merged(concepts.bool().numpy(), np.concatenate([tasks == 1, tasks == 0]))
    positives, negatives = np.split(counts.astype(float), 2)
    rows = [TaskRows(distinct, *weights) for weights in zip(positives, negatives, strict=True)]
    roles, live = model.roles().cpu(), model.slots.live.cpu()
    given = [
        [conjunction_of(rule) for rule in roles[task, live[task]]] for task in range(len(rows))
    ]

    def search(targets: list[TaskRows]) -> list[list[Conjunction]]:
        untaken = (r.where(~r.satisfying(*rules)) for r, rules in zip(targets, given, strict=True))
        return [_cover(model, task, left, everything) for task, left in enumerate(untaken)]

    # The search for a list compares classes, which only a class set lets a selector do.
    comparable = not model.vocabulary.exclusive or bool(model.slots.guards.class_sets)
    is_list = not everything and len(rows) <= MOST_RULES and comparable
    seeds = [] if is_list and not model.prototypes else search(rows)
    leads: Leads = {}
    if is_list and (not seeds or any(map(_mistakes, rows, given, seeds))):
        seeds, leads = _listed(model, concepts, labels, rows)
    elif model.vocabulary.exclusive and not everything and (agreed := _agreed(rows, given, seeds)):
        seeds = search(agreed)

    exceptions = (
        _rarest_exception(r, rule) for r, new in zip(rows, seeds, strict=True) for rule in new
    )
    rarest, mistakes = min(exceptions, default=1.0), sum(map(_mistakes, rows, given, seeds))
    noise = 0.0 if everything else min(mistakes / int((~labels.isnan()).sum()), 0.25)
    model.objective = replace(
        model.objective,
        beta=settings.beta or _beta_that_respects(rarest),
        label_noise=settings.label_noise or noise,
    )
    _fill(model, seeds, leads)


def reseed(model: CMR, concepts: Tensor, labels: Tensor, decided_by: Tensor) -> None:
    """Prepare a trained `model` to go on, with `concepts` and `labels` as in `seed`.

    `decided_by`, `[N, T]`, is the slot behind each yes.

    Trained rules are too crisp to have a gradient, so they are softened. A prototype that has lost
    examples to an added rule becomes the prototype of those it keeps.
    """
    weigh(model, concepts, labels)
    roles, allowed = model.roles().cpu(), model.slots.allowed().cpu()
    for task, slot in model.slots.live.nonzero().tolist():
        rule = roles[task, slot]
        kept = concepts[(decided_by[:, task] == slot) & (labels[:, task] == 1)]
        for role, value in ((Role.POSITIVE, 1), (Role.NEGATIVE, 0)):
            if model.prototypes and len(kept):
                rule[(kept == value).all(0) & allowed[task, slot, :, role]] = role
        model.write(task, slot, rule)


def left_to_learn(model: CMR, concepts: Tensor, labels: Tensor) -> Tensor:
    """The `labels` of rows with these `concepts`, with NaN where a guard settles the task."""
    if model.slots.guards.plan is None:
        return labels
    settled, roles = [], model.roles()
    for rows, known in zip(concepts.split(4096), labels.split(4096), strict=True):
        fires = model.fires(rows := rows.to(model.device), roles)
        chosen = model.slots.select(rows, fires, fires.float(), known.to(model.device))
        settled.append(chosen.settled.cpu())
    return labels.masked_fill(torch.cat(settled), math.nan)


def banned(model: CMR) -> Bools:
    """`[T, 2C]`: the literals that each task's rules may not have."""
    return model.slots.banned[..., : Role.IRRELEVANT].mT.flatten(1).cpu().numpy()


def _mistakes(rows: TaskRows, *rules: list[Conjunction]) -> float:
    fires = rows.satisfying(*(rule for some in rules for rule in some))
    return float(np.where(fires, rows.negatives, rows.positives).sum())


def _listed(
    model: CMR, concepts: Tensor, labels: Tensor, rows: list[TaskRows]
) -> tuple[list[list[Conjunction]], Leads]:
    """The rules of the list that `--selector rules` finds, and in a class set their order."""
    assert model.objective.class_weights is not None
    names, settings = model.vocabulary, model.settings
    barred = banned(model)
    learning = Learning(
        names,
        concepts.bool().numpy(),
        labels.numpy(),
        np.ones(len(labels)),
        model.objective.class_weights.numpy(),
        barred,
        sorted(names.hidden(settings.hide)),
        most=settings.rules,
        seed=settings.seed,
    )
    found = list(learning.seeds(decode(model).rulebook))
    seeds: list[list[Conjunction]] = [[] for _ in rows]
    leads: Leads = {}
    for place, (task, rule) in enumerate(found):
        covered = rows[task].where(rows[task].satisfying(rule))
        if model.prototypes and covered.positives.any():
            rule = shared_literals(covered, ~barred[task])
        if rule not in seeds[task] and len(seeds[task]) != settings.rules:
            seeds[task].append(rule)
            if any(task in classes for classes in model.slots.guards.class_sets):
                leads[task, rule] = len(found) - place
    return seeds, leads


def _cover(model: CMR, task: int, rows: TaskRows, everything: bool) -> list[Conjunction]:
    assert model.objective.class_weights is not None
    weights = model.objective.class_weights[:, task]
    # Balance by lightening the common class, so that no evidence is counted twice.
    negative, positive = (weights / weights.max()).tolist()
    rows = TaskRows(rows.concepts, rows.positives * positive, rows.negatives * negative)
    usable = ~banned(model)[task]
    most = _MOST_RULES if model.settings.rules is None else model.settings.rules
    rules = cover(rows, usable, plain_literals(model.vocabulary), most, everything)
    if not model.prototypes:
        return rules
    return [shared_literals(rows.where(rows.satisfying(rule)), usable) for rule in rules]


def _agreed(rows: list[TaskRows], *rulebooks: list[list[Conjunction]]) -> list[TaskRows] | None:
    """The rows with one class each, if classes covered apart overlap or leave gaps.

    Either would be an abstention. The commonest class becomes the default, and gives way to the
    most precise rule of another class that fires.
    """
    claims = np.zeros((len(rows), len(rows[0].concepts)))
    for rulebook in rulebooks:
        for claim, of_task, rules in zip(claims, rows, rulebook, strict=True):
            for rule in rules:
                np.maximum(claim, of_task.satisfying(rule) * of_task.precision(rule), out=claim)
    if ((claims > 0).sum(0) == 1).all():
        return None
    counts = np.stack([of_task.positives for of_task in rows])
    claims[counts.sum(1).argmax()] = 1e-9
    classes = claims.argmax(0)
    sizes = counts.sum(0)
    return [
        TaskRows(of_task.concepts, sizes * (classes == task), sizes * (classes != task))
        for task, of_task in enumerate(rows)
    ]


def _fill(model: CMR, seeds: list[list[Conjunction]], leads: Leads) -> None:
    settings, needed = model.settings, max(map(len, seeds))
    if settings.start == "random":
        model.open_slots(2 * needed + 2 if settings.rules is None else settings.rules)
        return
    model.reserve(int(model.slots.ids.max()) + needed + 1)
    for task, rules in enumerate(seeds):
        for rule in rules:
            slot, roles = model.open_slot(task), roles_of(rule, len(model.vocabulary.concepts))
            model.write(task, slot, roles)
            model.selector.aim(task, slot, roles, leads.get((task, rule), 0))


def weigh(model: CMR, concepts: Tensor, labels: Tensor) -> None:
    """Set the `model`'s weights from how common the `concepts` and the `labels` are."""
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
    weights = shares.clamp(least, 1 - least) / shares
    if not model.settings.cost:
        return weights
    costs = torch.from_numpy(model.settings.mistake_costs(model.vocabulary)).float()
    if model.vocabulary.exclusive:  # A task's negative rows are the other classes' positive ones.
        dear = costs[1] * counts[1]
        costs[0] = (dear.sum() - dear) / (counts[1].sum() - counts[1])
    weights = costs * (weights if model.settings.balance == "full" else 1)
    return weights / (weights * shares).sum(0)


def plain_literals(names: Vocabulary) -> Bools:
    """All but negated categories; with no categories declared, any concept may be one.

    "Not yellow" may fit the data as well as "red or green", but it also fires on an unseen blue.
    """
    categories = {c for group in names.groups if group.kind != "ordered" for c in group.concepts}
    negatable = [bool(names.groups) and concept not in categories for concept in names.concepts]
    return np.array([True] * len(negatable) + negatable)


def _rarest_exception(rows: TaskRows, rule: Conjunction) -> float:
    """Of a rule's positives, the smallest share that one more literal would shut out."""
    rows = rows.where(rows.satisfying(rule))
    failing = np.hstack([~rows.concepts, rows.concepts])
    shut_out = rows.positives @ failing / max(rows.positives.sum(), 1)
    return float(shut_out[shut_out > 0].min(initial=1))


def _beta_that_respects(rarest: float) -> float:
    """The smallest beta at which the regulariser would shut out no positive that a seed covers.

    At the optimum of eq. 10 a rule takes a literal that fails on a share f of its positives if
    f < 1 / (3 beta + 4). This leaves a factor of two to spare.
    """
    return round(min(max((2 / rarest - 4) / 3, 1.0), _LARGEST_BETA), 1)


def roles_of(rule: Conjunction, concepts: int) -> Tensor:
    """The `Role` of each of so many `concepts` in a `rule`."""
    roles = torch.full((concepts,), Role.IRRELEVANT)
    for literal in rule:
        roles[literal % concepts] = Role.POSITIVE if literal < concepts else Role.NEGATIVE
    return roles


def conjunction_of(roles: Tensor) -> Conjunction:
    """The rule whose concepts have these `roles`."""
    return tuple(
        torch.cat([roles == Role.POSITIVE, roles == Role.NEGATIVE]).nonzero()[:, 0].tolist()
    )
