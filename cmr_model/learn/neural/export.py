"""What the verifier is told of a model: every rule that its selector can pick, and nothing else,
and the selector itself where that reads only concepts.
"""

from collections.abc import Mapping
from itertools import compress
from typing import Any

import numpy as np
from numpy.typing import NDArray
from safetensors.torch import save

from cmr_model.learn.neural.cmr import CMR
from cmr_model.learn.neural.slots import Role
from cmr_model.model.rulebooks import logic
from cmr_model.torch_state import snapshot
from cmr_verify import InputError, Rule, Rulebook, Selector, Task
from cmr_verify.toolkit import HASH_KEY, Network, selector_bytes, sha256


def export(model: CMR, metadata: Mapping[str, Any] | None = None) -> Rulebook:
    """Read the slots and roles that `CMR.forward` decides with."""
    concepts, slots, roles = tuple(model.vocabulary.concepts), model.slots, model.roles()
    frozen, names = slots.frozen, tuple(model.vocabulary.tasks)
    slots.guards.require_names(concepts, names)
    plan = slots.guards.plan or model.vocabulary.outline()

    def rule(task: int, slot: int) -> Rule:
        at = (task, slot)
        if (guard := plan.tasks[task].rule_by_id.get(slot + 1)) and guard.priority:
            return guard
        if slots.never[at]:
            return Rule(int(slots.ids[at]), never=True)
        positive, negative = (
            tuple(compress(concepts, (roles[at] == role).tolist()))
            for role in (Role.POSITIVE, Role.NEGATIVE)
        )
        notes = {"uses": int(slots.uses[at]), "expert": slots.expert[at], "frozen": frozen[at]}
        kept = {key: value if key == "uses" else True for key, value in notes.items() if value}
        return Rule(int(slots.ids[at]), positive, negative, metadata=kept)

    def rules(task: int) -> tuple[Rule, ...]:
        """Before training a task may have none, and so says no."""
        found = tuple(rule(task, slot) for slot in slots.active[task].nonzero()[:, 0].tolist())
        return found or (Rule(slots.used(task) + 1, never=True),)

    tasks = tuple(Task(name, rules(at), plan.tasks[at].vetoes) for at, name in enumerate(names))
    groups = tuple(model.vocabulary.groups)
    return Rulebook(concepts, tasks, groups, _inputs(model), metadata or {}, plan.classes)


def export_selector(model: CMR) -> bytes | None:
    """The file of the selector, with a logit for each rule; None if it reads an embedding."""
    inputs = [model.vocabulary.concepts[column] for column in model.selector.columns.tolist()]
    tensors = _tensors(model)
    return selector_bytes(inputs, _rules(model), tensors) if tensors else None


def fingerprint(model: CMR) -> str:
    """Changes whenever the step from concepts to decisions may have."""
    parts = (model.memory, model.slots, model.selector)
    return sha256(b"".join(save(snapshot(part)) for part in parts))


def _rules(model: CMR) -> list[tuple[str, int]]:
    tasks, slots = model.vocabulary.tasks, model.slots
    return [(tasks[t], int(slots.ids[t, slot])) for t, slot in slots.active.nonzero().tolist()]


def _tensors(model: CMR) -> dict[str, NDArray[np.float32]]:
    model.require_float32()
    selector, active = model.selector, model.slots.active
    if selector.from_concepts is None or selector.from_embedding is not None:
        return {}
    tensors = {
        "hidden.weight": selector.from_concepts.weight,
        "hidden.bias": selector.from_concepts.bias,
        "output.weight": selector.output[active],
        "shortcut.weight": selector.shortcut[active],
        "output.bias": selector.bias[active],
    }
    return {name: tensor.detach().cpu().numpy() for name, tensor in tensors.items()}


def _inputs(model: CMR) -> Selector | None:
    """What the selector reads. The format has no word for both, and None claims nothing."""
    columns = model.selector.columns.tolist()
    if model.selector.from_embedding is None:
        return Selector(tuple(model.vocabulary.concepts[column] for column in columns))
    return None if columns else Selector("embedding")


def require_same(written: Rulebook, model: CMR, weights_sha256: str) -> None:
    """Refuse a rulebook, or a selector beside it, that is not the model's.

    A proof about either would not cover the model. Of a rulebook that names no selector weights,
    the verifier makes no exact proof.
    """
    if written.metadata.get("weights_sha256") != weights_sha256:
        raise InputError(f"{written.origin.path} was exported from other weights")
    if logic(written) != logic(export(model)):
        raise InputError(
            f"{written.origin.path} is not what the weights decode to",
            "restore it, and put an edited copy into the model with `cmr-model apply`",
        )
    if HASH_KEY in written.metadata and not _is_selector_of(
        network := Network.load(written), model
    ):
        raise InputError(f"{network.origin.path} is not the selector that the weights hold")


def _is_selector_of(network: Network, model: CMR) -> bool:
    """By value, since another release of safetensors may write other bytes."""
    rows = [network.rows[task][rule_id] for task, rule_id in _rules(model)]
    found = network.w1, network.b1, network.w2[rows], network.shortcut[rows], network.b2[rows]
    return all(np.array_equal(*pair) for pair in zip(found, _tensors(model).values(), strict=True))
