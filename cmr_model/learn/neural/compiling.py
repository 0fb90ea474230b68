"""Between a `RuleState` and the slots that training works on: `compile_state`, and `decode`.

Nothing else edits a module's rules for a user. A rule's id is its slot counted from 1. Compiling
touches only the slots whose rule differs, so all others keep what they have learned.
"""

from dataclasses import replace
from itertools import compress
from typing import Any

import numpy as np
import torch
from torch import Tensor

from cmr_model.learn.neural.cmr import CMR
from cmr_model.learn.neural.slots import FREE, Role
from cmr_model.model.rulebooks import UNNUMBERED
from cmr_model.model.selectors import Layer, SelectorLayers
from cmr_model.model.state import ROLES, Ban, RuleState
from cmr_verify import InputError, Rule, Rulebook, Selector, Task

_MOST_NEW_SLOTS = 1000  # for a task


def decode(model: CMR) -> RuleState:
    """Every rule that the module's selector can pick, and nothing else."""
    names, slots = model.vocabulary, model.slots
    concepts, tasks = tuple(names.concepts), tuple(names.tasks)
    slots.guards.require_names(concepts, tasks)
    plan, roles = slots.guards.plan or names.outline(), model.roles().tolist()
    notes = {"uses": slots.uses, "expert": slots.expert, "frozen": slots.frozen}
    listed, never = {key: values.tolist() for key, values in notes.items()}, slots.never.tolist()

    def rule(task: int, slot: int) -> Rule:
        guard = plan.tasks[task].rule_by_id.get(slot + 1)
        if guard is not None and guard.priority:
            return guard
        metadata = {key: values[task][slot] for key, values in listed.items() if values[task][slot]}
        if never[task][slot]:
            return Rule(slot + 1, never=True, metadata=metadata)
        positive = compress(concepts, (role == Role.POSITIVE for role in roles[task][slot]))
        negative = compress(concepts, (role == Role.NEGATIVE for role in roles[task][slot]))
        return Rule(slot + 1, tuple(positive), tuple(negative), metadata=metadata)

    last_ids, decoded = {name: slots.used(at) for at, name in enumerate(tasks)}, []
    for at, name in enumerate(tasks):
        rules = tuple(rule(at, slot) for slot in slots.active[at].nonzero()[:, 0].tolist())
        stand_in = Rule(last_ids[name] + 1, never=True, metadata={UNNUMBERED: True})
        decoded.append(Task(name, rules or (stand_in,), plan.tasks[at].vetoes))
    rulebook = replace(
        names.outline(), tasks=tuple(decoded), selector=_inputs(model), classes=plan.classes
    )
    bans = [Ban(tasks[t], concepts[c], ROLES[r]) for t, c, r in slots.banned.nonzero().tolist()]
    for task, slot, column, role in slots.forbidden.nonzero().tolist():
        bans.append(Ban(tasks[task], concepts[column], ROLES[role], slot + 1))
    return RuleState(rulebook, last_ids, is_list=False, bans=frozenset(bans))


def _inputs(model: CMR) -> Selector | None:
    """What the selector reads. The format has no word for both, and None claims nothing."""
    columns = model.selector.columns.tolist()
    if model.selector.from_embedding is None:
        return Selector(tuple(model.vocabulary.concepts[column] for column in columns))
    return None if columns else Selector("embedding")


def decode_selector(model: CMR, rulebook: Rulebook) -> SelectorLayers:
    """A copy of the selector's weights, with a logit for each rule of the decoded rulebook."""
    selector, active = model.selector, model.slots.active

    def layer(weight: Tensor, bias: Tensor) -> Layer:
        return Layer(*(np.array(each.numpy(force=True), order="C") for each in (weight.T, bias)))

    def hidden(linear: Any) -> Layer | None:
        unused = linear is None or torch.nn.parameter.is_lazy(linear.weight)
        return None if unused else layer(linear.weight, linear.bias)

    output = layer(
        torch.cat([selector.output, selector.shortcut], 2)[active], selector.bias[active]
    )
    first = hidden(selector.from_concepts), hidden(selector.from_embedding)
    return SelectorLayers(rulebook, selector.columns.tolist(), *first, output)


@torch.no_grad()
def compile_state(model: CMR, state: RuleState) -> None:
    """Make the module decode to this state.

    A new or edited rule is selected wherever it fires, until training finds exceptions.
    """
    names, slots, before = model.vocabulary, model.slots, decode(model)
    for name, last in state.last_ids.items():
        if last > (highest := before.last_ids[name] + _MOST_NEW_SLOTS):
            raise InputError(f'rule {last} of "{name}": a new id can be at most {highest}')
    model.reserve(max(state.last_ids.values()))
    slots.banned[:], slots.forbidden[:] = False, False
    for name, concept, role, number in state.bans:
        at = names.task(name)
        barred = slots.banned[at] if number is None else slots.forbidden[at, number - 1]
        barred[names.concept(concept), ROLES.index(role)] = True
    for at, task in enumerate(state.rulebook.tasks):
        old, new = _real_rules(before.rulebook.tasks[at]), _real_rules(task)
        while slots.used(at) < state.last_ids[task.name]:  # Ids that it skips are spent.
            slots.open(at)
        slots.active[at] = False
        for rule in new.values():
            _put(model, at, rule, old.get(rule.id))
    slots.guards.take(state.rulebook)


def _real_rules(task: Task) -> dict[int, Rule]:
    return {rule.id: rule for rule in task.rules if UNNUMBERED not in rule.metadata}


def _put(model: CMR, task: int, rule: Rule, old: Rule | None) -> None:
    slots, slot = model.slots, rule.id - 1
    slots.active[task, slot] = True
    if rule == old:
        return
    roles = torch.full((len(model.vocabulary.concepts),), Role.IRRELEVANT)
    is_learned = not rule.priority  # The body of a guard is not in the memory.
    notes = rule.metadata if is_learned else {}
    if is_learned and not rule.never:
        roles[[model.vocabulary.concept(name) for name in rule.positive]] = Role.POSITIVE
        roles[[model.vocabulary.concept(name) for name in rule.negative]] = Role.NEGATIVE
        model.write(task, slot, roles)
    slots.never[task, slot], slots.uses[task, slot] = rule.never, notes.get("uses", 0)
    slots.expert[task, slot] = bool(notes.get("expert"))
    slots.fixed[task, slot] = roles if notes.get("frozen") else FREE
    # A selector that reads no concepts cannot be aimed any better at a rule that was edited.
    if old is None or (_aim(old) != _aim(rule) and len(model.selector.columns)):
        model.selector.aim(task, slot, roles if is_learned and not rule.never else None)


def _aim(rule: Rule) -> object:
    """Equal for two rules that the selector should favour on the same inputs."""
    return None if rule.never else (rule.literal_sets, rule.priority)
