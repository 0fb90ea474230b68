"""The rulebook of a model: every rule that its selector can pick, and nothing else."""

from collections.abc import Mapping
from itertools import compress
from typing import Any

from cmr_model.cmr.model import CMR
from cmr_model.cmr.slots import Role
from cmr_verify import InputError, Rule, Rulebook, Selector, Task


def export(model: CMR, metadata: Mapping[str, Any] | None = None) -> Rulebook:
    """Read the slots and roles that `CMR.forward` decides with."""
    concepts, slots, roles = tuple(model.vocabulary.concepts), model.slots, model.roles()
    frozen = slots.frozen

    def rule(task: int, slot: int) -> Rule:
        at = (task, slot)
        if slots.never[at]:
            return Rule(int(slots.ids[at]), never=True)
        positive, negative = (
            tuple(compress(concepts, (roles[at] == role).tolist()))
            for role in (Role.POSITIVE, Role.NEGATIVE)
        )
        notes = {"uses": int(slots.uses[at]), "expert": slots.expert[at], "frozen": frozen[at]}
        kept = {key: value if key == "uses" else True for key, value in notes.items() if value}
        return Rule(int(slots.ids[at]), positive, negative, metadata=kept)

    tasks = tuple(
        Task(name, tuple(rule(task, slot) for slot in slots.active[task].nonzero()[:, 0].tolist()))
        for task, name in enumerate(model.vocabulary.tasks)
    )
    return Rulebook(concepts, tasks, tuple(model.vocabulary.groups), _inputs(model), metadata or {})


def _inputs(model: CMR) -> Selector | None:
    """What the selector reads. The format has no word for both, and None claims nothing."""
    columns = model.selector.columns.tolist()
    if model.selector.from_embedding is None:
        return Selector(tuple(model.vocabulary.concepts[column] for column in columns))
    return None if columns else Selector("embedding")


def require_same(written: Rulebook, model: CMR, weights_sha256: str) -> None:
    """Refuse a rulebook that is not the model's: a proof about it would not cover the model."""
    if written.metadata.get("weights_sha256") != weights_sha256:
        raise InputError(f"{written.origin.path} was exported from other weights")
    if _logic(written) != _logic(export(model)):
        raise InputError(
            f"{written.origin.path} is not what the weights decode to",
            "restore it, and change rules with `cmr-model edit`, which changes the model too",
        )


def _logic(rulebook: Rulebook) -> object:
    rules = {
        (task.name, rule.id): (set(rule.positive), set(rule.negative), rule.never)
        for task in rulebook.tasks
        for rule in task.rules
    }
    return rulebook.concepts, rulebook.groups, rulebook.selector, rules
