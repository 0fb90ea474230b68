"""The way back from a rulebook to a model: afterwards it has those rules and guards alone."""

from dataclasses import replace

import torch
from torch import Tensor

from cmr_model.learn.neural.cmr import CMR
from cmr_model.learn.neural.edits import roles_of
from cmr_model.learn.neural.export import export
from cmr_model.learn.neural.slots import FREE, Role
from cmr_model.model.rulebooks import BANNED, body, changes, require_same_terms, with_tasks
from cmr_verify import InputError, Rule, Rulebook

_MOST_NEW_SLOTS = 1000  # a task: an id is a position in the memory


def apply(model: CMR, rulebook: Rulebook, by_hand: bool = True) -> list[tuple[str, int]]:
    """Check first, then edit the slots. Returns the task and id of each rule or veto that changed.

    A new or edited rule is frozen, and selected wherever it fires until the selector is tuned.
    """
    present, names, slots = export(model), model.vocabulary, model.slots
    require_same_terms(rulebook, present)
    ordered = tuple(map(rulebook.task, names.tasks))
    whole = replace(present, tasks=ordered, classes=rulebook.classes)
    edited = [
        (task, rule, _roles(model, task, rule))
        for task, (new, old) in enumerate(zip(whole.tasks, present.tasks, strict=True))
        for rule in new.rules
        if body(rule) != body(old.rule_by_id.get(rule.id)) or not _is_active(model, task, rule.id)
    ]
    for task, new in enumerate(whole.tasks):
        kept = torch.tensor(list(new.rule_by_id)).to(model.device)
        slots.active[task] &= torch.isin(slots.ids[task], kept)
    model.reserve(max((rule.id for _, rule, _ in edited), default=0))
    for task, rule, roles in edited:
        _put(model, task, rule, roles, by_hand or not rule.never)
    slots.guards.take(whole)
    return changes(present, whole)


def extend(model: CMR, rulebook: Rulebook) -> None:
    """Apply the model's own rulebook with guards added. No new rule gets an id that is spent."""
    tasks = []
    for at, task in enumerate(map(rulebook.task, model.vocabulary.tasks)):
        known = [rule for rule in task.rules if _is_active(model, at, rule.id)]
        new = enumerate((r for r in task.rules if r not in known), model.slots.used(at) + 1)
        tasks.append(replace(task, rules=(*known, *(replace(r, id=number) for number, r in new))))
    apply(model, with_tasks(rulebook, *tasks), by_hand=False)


def _is_active(model: CMR, task: int, rule_id: int) -> bool:
    return rule_id <= model.slots.capacity and bool(model.slots.active[task, rule_id - 1])


def _roles(model: CMR, task: int, rule: Rule) -> Tensor | None:
    """None for a rule with a priority, whose body is not in the memory."""
    task_name, slots = model.vocabulary.tasks[task], model.slots
    if rule.id > (highest := slots.used(task) + _MOST_NEW_SLOTS):
        raise InputError(f'rule {rule.id} of "{task_name}": a new id can be at most {highest}')
    if rule.priority:
        return None
    roles = roles_of(model, task_name, rule)
    if rule.id <= slots.capacity and not rule.never:
        forbidden = slots.forbidden[task, rule.id - 1].cpu().gather(1, roles[:, None])[:, 0]
        for column in forbidden.nonzero()[:1, 0].tolist():
            name, role = model.vocabulary.concepts[column], Role(int(roles[column])).name.lower()
            raise InputError(
                f'"{name}" may not be {role} in rule {rule.id} of "{task_name}"', BANNED
            )
    return roles


@torch.no_grad()
def _put(model: CMR, task: int, rule: Rule, roles: Tensor | None, keep: bool) -> None:
    """With `keep`, neither training nor pruning may touch the rule."""
    slots, slot = model.slots, rule.id - 1
    while slots.used(task) < rule.id:  # ids that the rulebook skips are spent
        slots.active[task, slots.open(task)] = False
    new = not slots.active[task, slot]
    slots.active[task, slot], slots.never[task, slot] = True, rule.never
    slots.fixed[task, slot], slots.uses[task, slot] = FREE, 0
    if roles is not None and keep:
        slots.expert[task, slot] |= new
        slots.fixed[task, slot] = roles
        model.write(task, slot, roles)
    if new or len(model.selector.columns):  # one that reads no concepts cannot be aimed better
        model.selector.aim(task, slot, None if rule.never else roles)
