"""Rule interventions (the paper's section 4.2). Each checks first, then edits the slots."""

from collections.abc import Iterable
from dataclasses import replace
from numbers import Integral

import torch
from torch import Tensor

from cmr_model.learn.neural.cmr import CMR
from cmr_model.learn.neural.slots import FREE, Role, demanded
from cmr_model.model.rulebooks import BANNED, with_tasks
from cmr_verify import InputError, Rule
from cmr_verify.toolkit import some_of


def add_rule(model: CMR, task_name: str, rule: Rule, frozen: bool = True) -> int:
    """Add an expert's rule, selected wherever it fires until training finds exceptions.

    The rule gets the task's next id, which is returned.
    """
    task, roles = model.vocabulary.task(task_name), roles_of(model, task_name, rule)
    model.concepts.require_possible(demanded(roles)[None], "the rule cannot fire: its literals")
    slot = model.open_slot(task, rule.never)
    model.slots.expert[task, slot] = True
    model.write(task, slot, roles)
    model.selector.aim(task, slot, None if rule.never else roles)
    if frozen:
        model.slots.fixed[task, slot] = roles
    return int(model.slots.ids[task, slot])


def roles_of(model: CMR, task_name: str, rule: Rule) -> Tensor:
    """The role of each concept in the rule, if the task may have such a rule."""
    names = model.vocabulary
    task = names.task(task_name)
    roles = torch.full((len(names.concepts),), Role.IRRELEVANT)
    roles[[names.concept(name) for name in rule.positive]] = Role.POSITIVE
    roles[[names.concept(name) for name in rule.negative]] = Role.NEGATIVE
    for name in set(rule.positive) & set(rule.negative):
        raise InputError(f'"{name}" is both positive and negative in the rule')
    banned = model.slots.banned[task].cpu().gather(1, roles[:, None])[:, 0]
    if banned.any() and not rule.never:
        column = int(banned.nonzero()[0])
        role = Role(int(roles[column])).name.lower()
        raise InputError(
            f'"{names.concepts[column]}" may not be {role} in rules of "{task_name}"', BANNED
        )
    return roles


def freeze(model: CMR, task_name: str, rule_id: int, frozen: bool = True) -> None:
    """Keep a rule exactly as it is through training and pruning, or release it."""
    task, slot = _locate(model, task_name, rule_id)
    if not model.slots.free[task, slot]:
        if frozen:
            return
        raise InputError(f'rule {rule_id} of "{task_name}" has a priority, and is never trained')
    roles = model.roles()[task, slot]
    model.write(task, slot, roles)
    model.slots.fixed[task, slot] = roles if frozen else FREE


def remove(model: CMR, task_name: str, rule_id: int) -> None:
    """Make a rule unselectable. A task that is left with nothing to select gets a `never` rule."""
    task, slot = _locate(model, task_name, rule_id)
    model.slots.active[task, slot] = False
    _set_priority(model, task, slot, 0)
    slots = model.slots
    if not (slots.free[task].any() or any(task in each for each in slots.guards.class_sets)):
        allow_no(model, task)
    if _needs_never(model, task):
        _open_never(model, task, -1)


def allow_no(model: CMR, task: int) -> None:
    """See that the task has a `never` rule of priority 0."""
    slots = model.slots
    if (slots.free & slots.never)[task].any():
        return None
    for slot in (slots.active & slots.never)[task].nonzero()[:1, 0].tolist():
        return _set_priority(model, task, slot, 0)
    _open_never(model, task, 0)
    return None


def restore_choice(model: CMR) -> None:
    """After pruning: where only a veto still needs a `never` rule, bring one back for it alone."""
    for task, never in enumerate(model.slots.never):
        if _needs_never(model, task):
            slot = int(never.nonzero()[0])
            model.slots.active[task, slot] = True
            _set_priority(model, task, slot, -1)


def _needs_never(model: CMR, task: int) -> bool:
    plan, name = model.slots.guards.plan, model.vocabulary.tasks[task]
    guarded = plan is not None and bool(plan.task(name).vetoes or name in plan.class_of)
    return guarded and not (model.slots.active & model.slots.never)[task].any()


def _open_never(model: CMR, task: int, priority: int) -> None:
    slot = model.open_slot(task, never=True)
    model.selector.aim(task, slot, None)
    _set_priority(model, task, slot, priority)


def _set_priority(model: CMR, task: int, slot: int, priority: int) -> None:
    """Make a slot a `never` rule of that priority, or with 0 no guard at all."""
    if (plan := model.slots.guards.plan) is None:
        return
    own = plan.tasks[task]
    rules = [rule for rule in own.rules if rule.priority and rule.id != slot + 1]
    rules += [Rule(slot + 1, never=True, priority=priority)] * bool(priority)
    spare = Rule(model.slots.capacity + 1, never=True)
    model.slots.guards.take(with_tasks(plan, replace(own, rules=(*rules, spare))))


def forbid(
    model: CMR, name: str, roles: Iterable[Role], task_name: str | None, rule_id: int | None
) -> None:
    """Forbid roles to a concept or group: in one rule, in a task's rules, or in all rules.

    A literal that is forbidden leaves its rule, frozen or not. It never turns into its opposite.
    """
    slots = model.slots
    unwanted = torch.zeros_like(slots.banned[0])
    names, roles = model.vocabulary, set(roles)
    altogether = roles >= {Role.POSITIVE, Role.NEGATIVE}
    for role in roles:
        unwanted[names.expand(name, with_missing=altogether), role] = True
    forbidden, banned = slots.forbidden.clone(), slots.banned.clone()
    if rule_id is not None:
        if task_name is None:
            raise InputError("a rule id needs its task")
        forbidden[_locate(model, task_name, rule_id)] |= unwanted
    else:
        banned[slice(None) if task_name is None else model.vocabulary.task(task_name)] |= unwanted
    allowed = ~(forbidden | banned[:, None])
    if not allowed.any(-1).all():
        raise InputError(f'no role would be left for "{name}"')

    before = model.roles()
    lost = ~allowed.gather(-1, before[..., None])[..., 0]
    # The preferred role comes last, so among those allowed the highest index is the gentlest.
    after = torch.where(
        lost, (allowed * torch.arange(1, 4, device=model.device)).argmax(-1), before
    )
    slots.forbidden, slots.banned = forbidden, banned
    for task, slot in (lost.any(-1) & slots.live).nonzero().tolist():
        _rewrite(model, task, slot, after[task, slot])


def _rewrite(model: CMR, task: int, slot: int, roles: Tensor) -> None:
    model.write(task, slot, roles)
    if model.slots.frozen[task, slot]:
        model.slots.fixed[task, slot] = roles
    if len(model.selector.columns):  # or the selector would go on demanding the lost literal
        model.selector.aim(task, slot, roles)


def _locate(model: CMR, task_name: str, rule_id: object) -> tuple[int, int]:
    task = model.vocabulary.task(task_name)
    if not isinstance(rule_id, Integral):
        raise InputError(f"a rule's id is a whole number, not {rule_id!r}")
    ids = model.slots.ids[task]
    present = ids[model.slots.active[task]].tolist()
    if rule_id not in present:
        raise InputError(f'"{task_name}" has no rule {rule_id}', f"its rules: {some_of(present)}")
    return task, ids.tolist().index(rule_id)
