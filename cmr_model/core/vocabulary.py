"""The names a model speaks in: its concepts, their groups and its tasks."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from functools import cached_property
from itertools import chain
from typing import Any, Self

import numpy as np

from cmr_model.core.arrays import Floats, Indices
from cmr_verify import Group, InputError, Rule, Rulebook, Task
from cmr_verify.toolkit import (
    Definition,
    did_you_mean,
    factors_of,
    missing_name,
    normal,
    read_threshold,
    some_of,
    special_codes,
    truth_table,
)


@dataclass(frozen=True)
class Vocabulary:
    """The names of a model's columns.

    Args:
        concepts: In the order of the concept labels and the encoder's logits.
        tasks: In the order of the task labels.
        groups: `cmr_verify.Group`s of concepts, which the model enforces.
        exclusive: Whether the tasks are the classes of one label.
        definitions: The expression of each derived number, which only a table's schema can give.
    """

    concepts: Sequence[str]
    tasks: Sequence[str]
    groups: Sequence[Group] = ()
    exclusive: bool = False
    definitions: Mapping[str, str] | None = field(default=None, hash=False)

    def __post_init__(self) -> None:
        for kind in ("concepts", "tasks"):
            object.__setattr__(self, kind, names_of(getattr(self, kind)))
        if not self.concepts or not self.tasks:
            raise InputError("a model needs at least one concept and one task")
        groups = (self.groups,) if isinstance(self.groups, Group) else self.groups
        object.__setattr__(self, "groups", groups)
        object.__setattr__(self, "exclusive", bool(self.exclusive))
        # Names that a rulebook would refuse must fail now, not after training.
        rulebook = self.outline()
        object.__setattr__(self, "concepts", tuple(rulebook.concepts))
        object.__setattr__(self, "tasks", tuple(task.name for task in rulebook.tasks))
        object.__setattr__(self, "groups", tuple(rulebook.groups))

    def outline(self) -> Rulebook:
        """A rulebook with these names, and an empty rule for each task."""
        tasks = tuple(Task(name, (Rule(1),)) for name in self.tasks)
        definitions = {n: Definition.parse(text) for n, text in (self.definitions or {}).items()}
        return Rulebook(tuple(self.concepts), tasks, tuple(self.groups), definitions=definitions)

    def to_json(self) -> dict[str, Any]:
        """As a manifest holds it. Stored hashes cover this, so a key at None is left out."""
        return asdict(self, dict_factory=lambda items: {k: v for k, v in items if v is not None})

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> Self:
        """Read what `to_json` gave."""
        return cls(**{**stored, "groups": [Group(**group) for group in stored["groups"]]})

    def concept(self, name: str) -> int:
        """The column of a concept."""
        return _position("concept", name, self._columns[0])

    def task(self, name: str) -> int:
        """The column of a task."""
        return _position("task", name, self._columns[1])

    @cached_property
    def _columns(self) -> list[dict[str, int]]:
        return [{name: at for at, name in enumerate(kind)} for kind in (self.concepts, self.tasks)]

    def expand(self, name: str, *, with_missing: bool = False) -> list[int]:
        """The columns of a concept, of a group, or of several with commas between them.

        `with_missing` adds a table's `NAME=missing`, which stands outside a group of thresholds,
        its special codes, and the numbers that are derived from a group.
        """
        name = normal(name)
        groups = {group.name: group.concepts for group in self.groups}
        if "," in name and name not in (*groups, *self.concepts):
            parts = (
                self.expand(part.strip(), with_missing=with_missing) for part in name.split(",")
            )
            return list(chain.from_iterable(parts))
        members = [name] if name in self.concepts else [*groups.get(name, [name])]
        declared = {group.name: group.missing for group in self.groups}
        if with_missing and (flag := declared.get(name) or missing_name(name)) in self.concepts:
            members.append(flag)
        if with_missing and name in groups:
            members += special_codes(name, self.concepts).values()
            members += self._derived_from({name})
        return [self.concept(member) for member in members]

    def _derived_from(self, columns: set[str]) -> list[str]:
        """The concepts of the numbers that read any of these columns."""
        texts = self.definitions or {}
        names = {
            name for name in texts if columns.intersection(Definition.parse(texts[name]).columns)
        }
        return [
            concept for group in self.groups if group.name in names for concept in group.concepts
        ]

    def missing_flags(self) -> dict[int, list[int]]:
        """The column of each `NAME=missing` that stands beside a group, and those of the group."""
        return {
            self.concept(flag): [self.concept(member) for member in group.concepts]
            for group in self.groups
            if (flag := group.missing or missing_name(group.name)) in self._columns[0]
            and flag not in group.concepts
        }

    @cached_property
    def outcomes(self) -> Sequence[tuple[Indices, Floats]]:
        """For each group, its columns and a row for each value that they may take together.

        The value with no true concept comes first, and so wins a tie.
        """
        outline, found = self.outline(), []
        for group in self.groups:
            (factor,) = factors_of(group.concepts[:1], outline)
            table = truth_table(factor)
            rows = table[np.argsort(table.any(1), stable=True)].astype(np.float32)
            found.append((np.array(list(map(self.concept, factor.members)), np.int64), rows))
        return found

    def hidden_names(self, names: Iterable[str]) -> set[str]:
        """The concepts to hide for these concepts and groups."""
        return {self.concepts[column] for column in self.hidden(names)}

    def hidden(self, names: Iterable[str]) -> set[int]:
        """The columns to hide for these concepts and groups."""
        columns = {column for name in names for column in self.expand(name, with_missing=True)}
        whole = {group.name for group in self.groups if self.concept(group.concepts[0]) in columns}
        columns.update(map(self.concept, self._derived_from(whole)))
        codes = (code for name in whole for code in special_codes(name, self.concepts).values())
        columns.update(map(self.concept, codes))
        for group in self.groups:
            if len({self.concept(member) in columns for member in group.concepts}) > 1:
                raise InputError(
                    f'part of the group "{group.name}" is hidden, and the rest would give it away',
                    "hide the whole group, by its name",
                )
        if len(columns) == len(self.concepts):
            raise InputError("every concept is hidden, so nothing is left to decide with")
        return columns


@dataclass(frozen=True)
class Targets(Vocabulary):
    """A vocabulary of tasks alone: nobody labels the concepts of a SENN."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "tasks", names_of(self.tasks))
        if not self.tasks or len(set(self.tasks)) < len(self.tasks):
            raise InputError("a model needs at least one task, and a name of its own for each")
        if self.exclusive and len(self.tasks) < 2:
            raise InputError("classes need to be two or more", "one yes/no task is not exclusive")


def names_of(given: Iterable[str]) -> tuple[str, ...]:
    """Names in order, from any collection of them, or from one alone."""
    return (given,) if isinstance(given, str) else tuple(given)


def _position(kind: str, name: str, names: Mapping[str, int]) -> int:
    name = normal(name)
    if name not in names:
        quantity = re.split("[<>=]", name)[0].strip()
        read = filter(None, map(read_threshold, names))
        cuts = some_of((cut.name(number) for number, cut in read if number == quantity), 50)
        hint = f"the model's cuts of {quantity} are {cuts}" if cuts else did_you_mean(name, names)
        raise InputError(f'the model has no {kind} "{name}"', hint)
    return names[name]
