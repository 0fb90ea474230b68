"""Training on embeddings, stage by stage: the heads, then short rules, then the selector.

The rules are found on the concepts that the heads predict for rows which they were not fitted to,
so they allow for the encoder's errors. The selector is written down rather than trained. On
concepts alone, it prefers the most precise rule that fires. With the embedding, it prefers the
rules of the class that the heads' classifier favours, and each class has rules for all its rows.
"""

import logging
import math
from collections.abc import Callable, Iterator
from copy import deepcopy
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from cmr_model.encoders.heads import Heads
from cmr_model.learn.neural import seeding
from cmr_model.learn.neural.agreement import Agreement
from cmr_model.learn.neural.cmr import CMR
from cmr_model.learn.neural.compiling import compile_state, decode
from cmr_model.learn.neural.examples import Examples
from cmr_model.learn.neural.guards import Selection
from cmr_model.learn.neural.pruning import Seen, prune
from cmr_model.learn.neural.ridge import Opinions, fit_heads
from cmr_model.learn.neural.slots import Role
from cmr_model.learn.search.conjunctions import Conjunction
from cmr_model.learn.search.covering import TaskRows, short_cover
from cmr_model.learn.search.rows import merged
from cmr_model.torch_state import seeded
from cmr_verify.toolkit import some_of

_SHORT, _LONG = 4, 12  # literals
_MOST_RULES = 30  # a task, unless the user sets a number
_WORTH = 0.005  # the accuracy that a less plain model must gain
_TOWARDS_EVEN, _RAREST = 0.5, 0.05
_LEAD = 0.01  # in logits: it orders the rules of one class, and hardly touches the classes' order
_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Choice:
    """Why the selector reads what it does.

    Attributes:
        rows: In words, those that it was chosen on.
        alone, both: The accuracy on them with concepts alone, and with the embedding too.
    """

    rows: str
    alone: float
    both: float


class _Rows(NamedTuple):
    """What the rules and the selector get to see of some rows, and their task labels."""

    concepts: Tensor
    embedding: Tensor
    labels: Tensor


def fit_perception(
    model: CMR, examples: Examples, validation: Examples | None, first: bool
) -> Opinions:
    """Fit the heads. After the `first` time, they keep their opinion where a label is missing."""
    assert isinstance(model.encoder, Heads)
    _log.info("fitting the concepts and a classifier to the embeddings")
    chances = torch.full_like(examples.concepts, math.nan)
    if examples.raw.model_labels is not None:
        chances = torch.from_numpy(examples.raw.model_labels)
    elif not first:
        logits = _encoded(model, examples).concepts
        chances = (
            model.concepts.probabilities(logits).cpu().where(examples.concepts.isnan(), chances)
        )
    agreement = Agreement(decode(model).rulebook, model.device)
    with seeded(model.settings.seed):
        opinions = fit_heads(
            model.encoder, model.concepts, examples, validation, chances, agreement
        )
    if examples.raw.model_labels is None or model.settings.balance == "none":
        return opinions
    lift = _lift(model, chances, examples.concepts)
    model.encoder.concepts.bias.add_(lift)
    return opinions._replace(concepts=opinions.concepts + lift)


def _lift(model: CMR, chances: Tensor, labels: Tensor) -> Tensor:
    """Logits that move each model-labelled column towards an even share of its values.

    What is learned from noisy labels leans to the commonest value, and misses the others.
    """
    shares = labels.where(chances.isnan(), chances).nanmean(0).clamp(_RAREST, 1 - _RAREST)
    logs = torch.where(model.concepts.free.cpu(), shares.logit(), shares.log())
    is_guessed = ~chances.isnan().all(0)
    return (-_TOWARDS_EVEN * logs).where(is_guessed, 0).to(model.device)


def fit_rules(
    model: CMR, opinions: Opinions, examples: Examples, validation: Examples | None
) -> Choice | None:
    """Replace the learned rules, and set the selector. If it is "auto", choose what it reads."""
    _log.info("searching the predicted concepts for rules")
    parts = [_rows(model, opinions, examples)]
    if validation and not validation.tasks.isnan().all():
        parts.append(_rows(model, _encoded(model, validation), validation))
    seeding.weigh(model, parts[0].concepts.cpu(), examples.tasks)

    def tried(embeds: bool, longest: int) -> tuple[CMR, np.ndarray]:
        trial = deepcopy(model, {id(model.encoder): model.encoder})
        with seeded(model.settings.seed), torch.no_grad():
            _learn(trial, parts, embeds, longest)
            return trial, np.array([_accuracy(trial, part) for part in parts])

    wanted, choice = model.settings.selector, None
    best, reached = tried(wanted == "both", _SHORT)
    if wanted == "auto":
        other, ceiling = tried(True, _SHORT)
    if wanted == "concepts" or (wanted == "auto" and (ceiling - reached).max() > _WORTH):
        longer, further = tried(False, _LONG)
        if (further - reached).min() > _WORTH:
            best, reached = longer, further
    if wanted == "auto":
        # The validation rows speak first. They may be few, so the training rows have a say too.
        at = int(max(np.flatnonzero(ceiling - reached > _WORTH), default=len(parts) - 1))
        kind = "validation rows" if at else "training rows, each held out in turn"
        choice = Choice(f"{len(parts[at].labels):,} {kind}", reached[at], ceiling[at])
        best = other if choice.both - choice.alone > _WORTH else best
    vars(model).update(vars(best))
    return choice


def lookalikes(model: CMR, opinions: Opinions, examples: Examples) -> Iterator[str]:
    """Each set of classes that the concepts cannot tell apart, in words.

    That is where most rows of one class have concepts with which another is at least as common.
    """
    from scipy.sparse.csgraph import connected_components

    known = examples.concepts.to(model.device)
    concepts = model.concepts(opinions.concepts, known).bool().cpu().numpy()
    for classes in model.slots.guards.class_sets:
        counts = merged(concepts, (examples.tasks[:, classes] == 1).T.numpy())[1]
        shares = [(counts >= own) @ own / max(own.sum(), 1) for own in counts]
        count, sets = connected_components(np.array(shares, float) > 0.5, directed=False)
        for members in (np.flatnonzero(sets == each) for each in range(count)):
            if len(members) > 1:
                yield some_of((model.vocabulary.tasks[classes[k]] for k in members), 12)


@torch.no_grad()
def _encoded(model: CMR, examples: Examples) -> Opinions:
    assert isinstance(examples.inputs, Tensor)
    logits, embedding = model.encode(examples.inputs.to(model.device))
    assert embedding is not None
    return Opinions(logits, embedding)


def _rows(model: CMR, opinions: Opinions, examples: Examples) -> _Rows:
    labels = examples.tasks.to(model.device)
    return _Rows(model.concepts(opinions.concepts), opinions.embedding, labels)


def _selected(model: CMR, rows: _Rows) -> Iterator[tuple[Tensor, Selection, Tensor]]:
    """A batch at a time: the selector's logits, the decisions, and the labels."""
    roles = model.roles()
    for concepts, embedding, labels in zip(*(each.split(1024) for each in rows), strict=True):
        logits = model.selector(concepts, embedding)
        yield logits, model.slots.select(concepts, model.fires(concepts, roles), logits), labels


def _accuracy(model: CMR, rows: _Rows) -> float:
    tasks = torch.cat([chosen.tasks for _, chosen, _ in _selected(model, rows)])
    missing = rows.labels.isnan()
    return float(((tasks == rows.labels) | missing).all(1)[~missing.all(1)].double().mean())


def _learn(model: CMR, parts: list[_Rows], embeds: bool, longest: int) -> None:
    """Rules of at most `longest` literals from the first part, and a selector among them."""
    slots, width = model.slots, len(model.vocabulary.concepts)
    model.settings = replace(model.settings, selector="both" if embeds else "concepts")
    replaced = slots.live & ~(slots.expert | slots.frozen | slots.forbidden.flatten(2).any(2))
    roles = model.roles().cpu()
    earlier = {
        (task, seeding.conjunction_of(roles[task, slot])): slot
        for task, slot in replaced.nonzero().tolist()
    }
    slots.active &= ~replaced
    targets, staying = _targets(model, parts[0]), slots.live.cpu()
    for task, rows in enumerate(targets):
        kept = [seeding.conjunction_of(rule) for rule in roles[task, staying[task]]]
        left = rows.where(~rows.satisfying(*kept))
        for rule in _rules(model, task, left, embeds, longest):
            slot = earlier.get((task, rule))
            if slot is None:
                slot = model.open_slot(task)
                model.write(task, slot, seeding.roles_of(rule, width))
            slots.active[task, slot] = True
    compile_state(model, decode(model).free_to_say_no())
    _aim(model, lambda task, rule: targets[task].precision(rule), embeds)
    seen = [Seen.of(*batch) for part in parts for batch in _selected(model, part)]
    prune(model, *map(torch.cat, zip(*seen, strict=True)))


def _targets(model: CMR, rows: _Rows) -> list[TaskRows]:
    """Each task's rows, less those that a guard settles, and weighted as the settings say."""
    assert model.objective.class_weights is not None
    concepts = rows.concepts.cpu()
    labels = seeding.left_to_learn(model, concepts, rows.labels.cpu()).T.numpy()
    distinct, counts = merged(concepts.bool().numpy(), np.concatenate([labels == 1, labels == 0]))
    weights = model.objective.class_weights / model.objective.class_weights.amax(0)
    weighted = counts.astype(float) * weights.flip(0).flatten()[:, None].numpy()
    return [TaskRows(distinct, *sides) for sides in zip(*np.split(weighted, 2), strict=True)]


def _rules(model: CMR, task: int, rows: TaskRows, embeds: bool, longest: int) -> list[Conjunction]:
    most = _MOST_RULES if model.settings.rules is None else model.settings.rules
    literals = ~seeding.banned(model)[task], seeding.plain_literals(model.vocabulary)
    return short_cover(rows, *literals, most, embeds, longest)


def _aim(model: CMR, precision: Callable[[int, Conjunction], float], embeds: bool) -> None:
    """Write the selector. An expert's rule leads wherever it fires."""
    selector, slots, roles = model.selector, model.slots, model.roles().cpu()
    tasks = len(model.vocabulary.tasks)
    for weights in (*selector.parameters(), selector.reach):
        if not nn.parameter.is_lazy(weights):
            weights.zero_()
    if embeds:
        selector.pass_on(tasks)
    for task, slot in slots.live.nonzero().tolist():
        rule = roles[task, slot]
        lead = precision(task, seeding.conjunction_of(rule))
        if slots.expert[task, slot]:
            selector.aim(task, slot, rule, Heads.REACH)
        elif not embeds:
            selector.aim(task, slot, rule, lead)
        else:
            unspecific = not (rule != Role.IRRELEVANT).any()
            selector.follow(task, slot, rule, _offset(model, task) + _LEAD * (lead - unspecific))
    guards = slots.active & ~slots.free & ~slots.never
    for task, slot in guards.nonzero().tolist() if embeds else ():  # for where they leave a choice
        anything = torch.full_like(roles[task, slot], Role.IRRELEVANT)
        selector.follow(task, slot, anything, _offset(model, task))


def _offset(model: CMR, task: int) -> float:
    """Added to the classifier's logit: a class's weight, or for a lone task that against a no."""
    assert model.objective.class_weights is not None
    negative, positive = model.objective.class_weights[:, task].log().tolist()
    in_a_set = any(task in classes for classes in model.slots.guards.class_sets)
    is_logarithm = model.vocabulary.exclusive  # of a probability, and not of odds
    return float(positive - negative * (not in_a_set) + math.log(2) * is_logarithm)
