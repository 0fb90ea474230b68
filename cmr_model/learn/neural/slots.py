"""The table of rule slots, which lies over whatever the rule decoder says.

The likelihood, the decision and the export all read roles through it, and pruning and
`compiling` edit it. A slot is used once: its id is its position counted from 1, so ids
survive every edit, and the first of two tied slots has the lower id.
"""

import math
from enum import IntEnum

import torch
from torch import Tensor, nn
from torch.nn.functional import one_hot

from cmr_model.learn.neural.guards import GuardMasks, Selection

FREE = -1
"""In `Slots.fixed`, a role that is still learned."""

_RULED_OUT = -30.0  # a log-probability that is nothing in float32, yet finite


class Role(IntEnum):
    """What a concept does in a rule, in the order of the last axis of role logits."""

    POSITIVE = 0
    NEGATIVE = 1
    IRRELEVANT = 2


class Slots(nn.Module):
    """For each task and slot: is there a rule, can it be selected, and which roles may it have."""

    ids: Tensor  # [T, R], 0 while the slot is vacant
    active: Tensor  # [T, R], the selector may pick it
    never: Tensor  # [T, R], the rule is false
    expert: Tensor  # [T, R], a user wrote it
    uses: Tensor  # [T, R], positive examples it decided when last trained
    fixed: Tensor  # [T, R, C], a Role or FREE
    forbidden: Tensor  # [T, R, C, 3]
    banned: Tensor  # [T, C, 3], forbidden in all rules of the task, present and future

    def __init__(self, tasks: int, capacity: int, concepts: int) -> None:
        super().__init__()
        shape = (tasks, capacity)
        for number in ("ids", "uses"):
            self.register_buffer(number, torch.zeros(shape, dtype=torch.long))
        for flag in ("active", "never", "expert"):
            self.register_buffer(flag, torch.zeros(shape, dtype=torch.bool))
        self.register_buffer("fixed", torch.full((*shape, concepts), FREE, dtype=torch.int8))
        self.register_buffer("forbidden", torch.zeros(*shape, concepts, 3, dtype=torch.bool))
        self.register_buffer("banned", torch.zeros(tasks, concepts, 3, dtype=torch.bool))
        self.guards = GuardMasks(tasks)

    @property
    def capacity(self) -> int:
        """Slots a task."""
        return self.ids.shape[1]

    @property
    def live(self) -> Tensor:
        """`[T, R]`: the rules in the memory, which are neither `never` nor guards."""
        return self.free & ~self.never

    @property
    def free(self) -> Tensor:
        """`[T, R]`: the rules of priority 0, among which the selector chooses if no guard acts."""
        return self.active & (self.guards.priority(self.capacity) == 0)

    def select(
        self, concepts: Tensor, fires: Tensor, logits: Tensor, labels: Tensor | None = None
    ) -> Selection:
        """The rule that each task takes: see `GuardMasks.select`."""
        fires = fires & self.live
        return self.guards.select(concepts, fires, logits.detach(), self.active, self.never, labels)

    @property
    def frozen(self) -> Tensor:
        """`[T, R]`: rules that training leaves alone."""
        return (self.fixed != FREE).all(-1)

    def used(self, task: int) -> int:
        """How many slots of the task have ever held a rule."""
        return int((self.ids[task] > 0).sum())

    def open(self, task: int, never: bool = False) -> int:
        """Activate the task's next vacant slot, which must exist."""
        slot = self.used(task)
        self.ids[task, slot] = slot + 1
        self.active[task, slot] = True
        self.never[task, slot] = never
        return slot

    def grow(self, extra: int) -> None:
        """Append vacant slots to every task."""
        vacant = Slots(len(self.ids), extra, self.fixed.shape[2]).to(self.ids.device)
        for name in ("ids", "active", "never", "expert", "uses", "fixed", "forbidden"):
            setattr(self, name, torch.cat([getattr(self, name), getattr(vacant, name)], 1))

    def allowed(self) -> Tensor:
        """`[T, R, C, 3]`: the roles that each concept may take in each rule."""
        pinned = one_hot(self.fixed.clamp_min(0).long(), 3).bool()
        free = ~(self.forbidden | self.banned[:, None])
        return torch.where((self.fixed == FREE)[..., None], free, pinned)

    def constrain(self, role_logits: Tensor) -> Tensor:
        """Log-probabilities of the roles, with all the mass on allowed ones."""
        excluded = ~self.allowed().to(role_logits.device)
        log_roles = role_logits.masked_fill(excluded, -math.inf).log_softmax(-1)
        return log_roles.masked_fill(excluded, _RULED_OUT)
