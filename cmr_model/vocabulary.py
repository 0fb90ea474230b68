"""The names a model speaks in: its concepts, their groups and its tasks."""

from collections.abc import Sequence
from dataclasses import dataclass

from cmr_verify import Group, InputError, Rule, Rulebook, Task
from cmr_verify.errors import did_you_mean
from cmr_verify.rulebook.model import normal


@dataclass(frozen=True)
class Vocabulary:
    """Concepts and tasks in column order. `exclusive` says the tasks are classes of one label."""

    concepts: Sequence[str]
    tasks: Sequence[str]
    groups: Sequence[Group] = ()
    exclusive: bool = False

    def __post_init__(self) -> None:
        if not self.concepts or not self.tasks:
            raise InputError("a model needs at least one concept and one task")
        # Names that a rulebook would refuse must fail now, not after training.
        tasks = tuple(Task(name, (Rule(1),)) for name in self.tasks)
        rulebook = Rulebook(tuple(self.concepts), tasks, tuple(self.groups))
        object.__setattr__(self, "concepts", tuple(rulebook.concepts))
        object.__setattr__(self, "tasks", tuple(task.name for task in rulebook.tasks))
        object.__setattr__(self, "groups", tuple(rulebook.groups))

    def concept(self, name: str) -> int:
        """The column of a concept."""
        return _position("concept", name, self.concepts)

    def task(self, name: str) -> int:
        """The column of a task."""
        return _position("task", name, self.tasks)

    def expand(self, name: str) -> list[int]:
        """The column of a concept, or the columns of a group."""
        name = normal(name)
        groups = {group.name: group.concepts for group in self.groups}
        members = [name] if name in self.concepts else groups.get(name, [name])
        return [self.concept(member) for member in members]


def _position(kind: str, name: str, names: Sequence[str]) -> int:
    name = normal(name)
    if name not in names:
        raise InputError(f'the model has no {kind} "{name}"', did_you_mean(name, names))
    return names.index(name)
