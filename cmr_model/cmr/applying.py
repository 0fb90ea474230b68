"""The way back from a rulebook to a model: afterwards it has those rules, and no others."""

import torch
from torch import Tensor

from cmr_model.cmr.edits import roles_of
from cmr_model.cmr.export import export
from cmr_model.cmr.model import CMR
from cmr_model.cmr.slots import Role
from cmr_verify import InputError, Rule, Rulebook
from cmr_verify.toolkit import some_of

_MOST_NEW_SLOTS = 1000  # a task: an id is a position in the memory


def apply(model: CMR, rulebook: Rulebook) -> list[tuple[str, int]]:
    """Check first, then edit the slots. Returns the task and id of each rule that changed.

    A new or edited rule is frozen, and selected wherever it fires until the selector is tuned.
    """
    present = export(model)
    _require_same_terms(rulebook, present)
    changes = [
        (task.name, rule, _roles(model, task.name, rule))
        for task in rulebook.tasks
        for rule in task.rules
        if _body(rule) != _body(present.task(task.name).rule_by_id.get(rule.id))
    ]
    removed = [
        (task.name, rule_id)
        for task in present.tasks
        for rule_id in task.rule_by_id
        if rule_id not in rulebook.task(task.name).rule_by_id
    ]
    for name, rule_id in removed:
        model.slots.active[model.vocabulary.task(name), rule_id - 1] = False
    model.reserve(max((rule.id for _, rule, _ in changes), default=0))
    for name, rule, roles in changes:
        _put(model, model.vocabulary.task(name), rule, roles)
    return [(name, rule.id) for name, rule, _ in changes] + removed


def _require_same_terms(rulebook: Rulebook, present: Rulebook) -> None:
    """A rulebook may claim less than the model enforces, but a proof of more would not carry."""
    hint = "edit or repair a copy of this run's rulebook.json"
    if strangers := sorted(rulebook.task_by_name.keys() ^ present.task_by_name.keys()):
        raise InputError(f"the rulebook and the model differ in tasks: {some_of(strangers)}", hint)
    if unknown := sorted(set(rulebook.concepts) - set(present.concepts)):
        raise InputError(f"the model has no concepts {some_of(unknown)}", hint)
    if extra := [group.name for group in rulebook.groups if group not in present.groups]:
        raise InputError(f"the model does not enforce the groups {some_of(extra)}", hint)
    if rulebook.selector not in (None, present.selector):
        hint = "what the selector reads is fixed in training: see --selector and --hide"
        raise InputError("the rulebook's selector.inputs are not those of the model", hint)


def _roles(model: CMR, task_name: str, rule: Rule) -> Tensor:
    task, slots = model.vocabulary.task(task_name), model.slots
    if rule.id > (highest := slots.used(task) + _MOST_NEW_SLOTS):
        raise InputError(f'rule {rule.id} of "{task_name}": a new id can be at most {highest}')
    roles = roles_of(model, task_name, rule)
    if rule.id <= slots.capacity and not rule.never:
        forbidden = slots.forbidden[task, rule.id - 1].cpu().gather(1, roles[:, None])[:, 0]
        for column in forbidden.nonzero()[:1, 0].tolist():
            name, role = model.vocabulary.concepts[column], Role(int(roles[column])).name.lower()
            raise InputError(f'"{name}" may not be {role} in rule {rule.id} of "{task_name}"')
    return roles


@torch.no_grad()
def _put(model: CMR, task: int, rule: Rule, roles: Tensor) -> None:
    slots, slot = model.slots, rule.id - 1
    while slots.used(task) < rule.id:  # ids that the rulebook skips are spent
        slots.active[task, slots.open(task)] = False
    new = not slots.active[task, slot]
    slots.active[task, slot], slots.never[task, slot] = True, rule.never
    slots.expert[task, slot] |= new
    slots.fixed[task, slot], slots.uses[task, slot] = roles, 0
    model.write(task, slot, roles)
    if new or len(model.selector.columns):  # one that reads no concepts cannot be aimed better
        model.selector.aim(task, slot, None if rule.never else roles)


def _body(rule: Rule | None) -> object:
    return rule and (rule.literal_sets, rule.never)
