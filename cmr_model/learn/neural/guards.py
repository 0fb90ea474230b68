"""Guards as masks on the selector's logits, computed from the hard concepts.

Tasks are decided in stages, each after the tasks that its guards name. A stage is one class set, or
any number of tasks that are in none. Shapes: concepts `[B, C]`, per-slot values `[B, T, R]`.
"""

import math
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import pad

from cmr_model.model.deciding import Bodies, stages
from cmr_verify import InputError, Rule, Rulebook, Task

_LOWEST = torch.iinfo(torch.long).min


class Selection(NamedTuple):
    """What the guards and the selector's logits make of a batch."""

    slots: Tensor  # [B, T], the selected slot
    tasks: Tensor  # [B, T] bool: the selected rule fires
    fires: Tensor  # [B, T, R] bool, of the guards' rules too
    allowed: Tensor  # [B, T, R] bool; in a class set, the candidates
    settled: Tensor  # [B, T] bool: a veto, or a priority above 0, left no say to learned rules


@dataclass(frozen=True)
class _Stage:
    tasks: slice  # of `GuardMasks.order`
    bodies: slice  # of the vetoes and rules
    is_class_set: bool


class GuardMasks(nn.Module):
    """The vetoes, the class sets, and the rules whose priority is not 0. Each such rule has a slot.

    `plan` holds them as a rulebook. Its text is stored among the weights, if there is one, so a
    model without guards has the very weights that it had before there were any.
    """

    ranks: Tensor  # [T, R]: the priorities' order, with their signs
    order: Tensor  # [T], the tasks stage by stage
    weights: Tensor  # [G, C + T]: 1 for a positive literal, -1 for a negative one
    places: Tensor  # [G, 2]: the task's place in its stage, and the rule's id, or 0 for a veto

    def __init__(self, tasks: int) -> None:
        super().__init__()
        self.plan: Rulebook | None = None
        self.class_sets: list[list[int]] = []
        self._stages: list[_Stage] = []
        self.register_buffer("ranks", torch.zeros(tasks, 0, dtype=torch.long), persistent=False)
        for name in ("order", "weights", "places"):
            self.register_buffer(name, None, persistent=False)

    def take(self, rulebook: Rulebook | None) -> None:
        """Have the guards of this rulebook, whose names are the model's, in their order."""
        if rulebook is None or not rulebook.guarded:
            self.plan, self.class_sets, self._stages, self.ranks = None, [], [], self.ranks[:, :0]
            return
        tasks = tuple(map(_guards_of, rulebook.tasks))
        self.plan = Rulebook(rulebook.concepts, tasks, classes=rulebook.classes)
        self._compile(self.plan, self.ranks.device)

    def priority(self, capacity: int) -> Tensor:
        """`[T, R]`: numbers in the order of the slots' priorities, and of their signs."""
        return pad(self.ranks, (0, capacity - self.ranks.shape[1]))

    def select(
        self,
        concepts: Tensor,
        fires: Tensor,
        logits: Tensor,
        active: Tensor,
        never: Tensor,
        labels: Tensor | None = None,
    ) -> Selection:
        """Take the allowed rule with the highest logit. `fires` is of the rules of priority 0.

        In training, a guard that names a task reads its label, where that is known and allowed.
        """
        if self.plan is None:
            allowed = active.expand_as(fires)
            slots = _best(logits, allowed)
            tasks = _at(fires, slots)
            return Selection(slots, tasks, fires, allowed, torch.zeros_like(tasks))
        priority, concepts = self.priority(fires.shape[2]), concepts.float()
        values = pad(concepts, (0, len(active)))
        parts = []
        for stage in self._stages:
            own = self.order[stage.tasks]
            true = self._true(stage, values, (len(own), 1 + fires.shape[2]))
            vetoed, firing = true[..., 0], true[..., 1:] | fires[:, own]
            settle = _in_a_class_set if stage.is_class_set else _apart
            part = settle(firing, vetoed, logits[:, own], priority[own], active[own], never[own])
            decided = part.tasks if labels is None else _taught(part, labels[:, own], stage)
            values[:, concepts.shape[1] + own] = decided.float()
            parts.append(part)
        back = self.order.argsort()
        return Selection(*(torch.cat(field, 1)[:, back] for field in zip(*parts, strict=True)))

    def _true(self, stage: _Stage, values: Tensor, shape: tuple[int, int]) -> Tensor:
        """For each task of the stage: whether a veto is true, and then each guard's rule."""
        weights, places = self.weights[stage.bodies].float(), self.places[stage.bodies]
        met = values @ weights.T == weights.clamp_min(0).sum(1)
        counts = values.new_zeros(values.shape[0], math.prod(shape))
        counts.index_add_(1, places[:, 0] * shape[1] + places[:, 1], met.float())
        return torch.unflatten(counts, 1, shape) > 0

    def _compile(self, plan: Rulebook, device: torch.device) -> None:
        column = {task.name: at for at, task in enumerate(plan.tasks)}
        ranked = [(column[t.name], rule) for t in plan.tasks for rule in t.rules if rule.priority]
        levels = sorted({0, *(rule.priority for _, rule in ranked)})
        rank = {level: at - levels.index(0) for at, level in enumerate(levels)}
        ranks = torch.zeros(
            len(column), max((r.id for _, r in ranked), default=0), dtype=torch.long
        )
        for at, rule in ranked:
            ranks[at, rule.id - 1] = rank[rule.priority]
        order: list[int] = []
        bodies: list[tuple[int, int, Rule]] = []
        self._stages, self.class_sets = [], []
        for tasks, is_class_set in stages(plan):
            first = len(order), len(bodies)
            order += [column[task.name] for task in tasks]
            for place, task in enumerate(tasks):
                bodies += [(place, 0, veto) for veto in task.vetoes]
                bodies += [(place, rule.id, rule) for rule in task.rules if not rule.never]
            spans = slice(first[0], len(order)), slice(first[1], len(bodies))
            self._stages.append(_Stage(*spans, is_class_set))
            if is_class_set:
                self.class_sets.append(order[spans[0]])
        weights = torch.tensor(Bodies.of([rule for _, _, rule in bodies], plan.position).weights.T)
        self.ranks, self.weights = ranks.to(device), weights.to(device, torch.int8)
        self.order = torch.tensor(order, device=device)
        self.places = torch.tensor([body[:2] for body in bodies], device=device).long().view(-1, 2)

    def _save_to_state_dict(self, destination: dict[str, Any], prefix: str, *_: Any) -> None:
        if self.plan is not None:
            text = bytearray(self.plan.dumps().encode())
            destination[f"{prefix}plan"] = torch.frombuffer(text, dtype=torch.uint8)

    def _load_from_state_dict(self, state_dict: dict[str, Any], prefix: str, *_: Any) -> None:
        stored = state_dict.get(f"{prefix}plan")
        self.take(stored if stored is None else Rulebook.loads(bytes(stored.tolist()).decode()))

    def require_names(self, concepts: tuple[str, ...], tasks: tuple[str, ...]) -> None:
        """Refuse guards that were loaded into a model with other names."""
        if self.plan is not None and tuple(self.plan.position) != (*concepts, *tasks):
            raise InputError("the weights hold the guards of a model with other concepts or tasks")


def _guards_of(task: Task) -> Task:
    """With a `never` rule in place of all those of priority 0, to be a valid task."""
    kept = [rule for rule in task.rules if rule.priority]
    spare = Rule(1 + max((rule.id for rule in kept), default=0), never=True)
    return replace(task, rules=(*kept, spare))


def _apart(
    fires: Tensor, vetoed: Tensor, logits: Tensor, priority: Tensor, active: Tensor, never: Tensor
) -> Selection:
    highest = priority.where(fires, 0).amax(2, keepdim=True).clamp_min(0)
    allowed = (priority == highest) & torch.where(highest > 0, fires, active)
    allowed = torch.where(vetoed[..., None], active & never, allowed)
    slots = _best(logits, allowed)
    return Selection(slots, _at(fires, slots), fires, allowed, vetoed | (highest[..., 0] > 0))


def _in_a_class_set(
    fires: Tensor, vetoed: Tensor, logits: Tensor, priority: Tensor, active: Tensor, never: Tensor
) -> Selection:
    enabled = fires & ~vetoed[..., None]
    highest = priority.where(enabled, _LOWEST).amax((1, 2), keepdim=True)
    candidates = enabled & (priority == highest)
    winner = _best(logits.flatten(1), candidates.flatten(1))[:, None]
    classes, size = torch.arange(len(active), device=fires.device), active.shape[1]
    tasks = (winner // size == classes) & candidates.any(2)
    slots = torch.where(tasks, winner % size, _best(logits, (active & never).expand_as(fires)))
    return Selection(slots, tasks, fires, candidates, vetoed | (highest[..., 0] > 0))


def _taught(part: Selection, labels: Tensor, stage: _Stage) -> Tensor:
    """The labels, and the decisions where those are missing or ruled out."""
    if not stage.is_class_set:
        return torch.where(part.settled | labels.isnan(), part.tasks, labels == 1)
    possible = (labels == 1) & (~part.settled | part.allowed.any(2))
    return torch.where(possible.sum(1, keepdim=True) == 1, possible, part.tasks)


def _best(logits: Tensor, allowed: Tensor) -> Tensor:
    """The first allowed place with the highest logit. NaN is the lowest, and -inf no mask."""
    keys = logits.masked_fill(logits.isnan() | ~allowed, -math.inf)
    return (allowed & (keys == keys.amax(-1, keepdim=True))).byte().argmax(-1)


def _at(values: Tensor, slots: Tensor) -> Tensor:
    return values.gather(2, slots[..., None])[..., 0]
