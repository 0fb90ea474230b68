"""Rulebooks and the decisions made with them. A `Rulebook` that exists is valid."""

from __future__ import annotations

import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from collections.abc import Set as AbstractSet
from dataclasses import dataclass, field
from functools import cached_property
from itertools import pairwise
from typing import Any, Literal

from cmr_verify.errors import InputError, RulebookError, did_you_mean
from cmr_verify.files import Origin, PathLike, decode, read_bytes, sha256, write_atomically
from cmr_verify.rulebook.validation import validate

GroupKind = Literal["exactly_one", "at_most_one", "ordered"]
LARGEST_FILE_MB = 256
_IMPORTED = (
    "This rulebook was imported. A proof covers the model only if it decides on hard concepts, "
    "by one selected rule with crisp roles; test that with cmr-verify conform."
)


def normal(name: str) -> str:
    """The form in which names are compared."""
    if not isinstance(name, str):
        raise RulebookError(f"a name must be a string, not {name!r}")
    return unicodedata.normalize("NFC", name)


def _normal_names(names: Iterable[str]) -> tuple[str, ...]:
    if isinstance(names, str):
        raise RulebookError(f"expected a list of names, not the one string {names!r}")
    return tuple(map(normal, names))


def _settle(frozen: object, **fields: object) -> None:
    for name, value in fields.items():
        object.__setattr__(frozen, name, value)


@dataclass(frozen=True)
class Rule:
    """A conjunction of literals. With none it is true; a `never` rule is false."""

    id: int
    positive: tuple[str, ...] = ()
    negative: tuple[str, ...] = ()
    never: bool = False
    metadata: Mapping[str, Any] = field(default_factory=dict, hash=False)

    def __post_init__(self) -> None:
        _settle(
            self,
            positive=tuple(dict.fromkeys(_normal_names(self.positive))),
            negative=tuple(dict.fromkeys(_normal_names(self.negative))),
        )

    @cached_property
    def literal_sets(self) -> tuple[frozenset[str], frozenset[str]]:
        return frozenset(self.positive), frozenset(self.negative)

    def fires(self, true_concepts: AbstractSet[str]) -> bool:
        """Whether the body is true when these concepts are true and the rest are false."""
        return (
            not self.never
            and all(concept in true_concepts for concept in self.positive)
            and true_concepts.isdisjoint(self.negative)
        )


@dataclass(frozen=True)
class Task:
    """An output of the model, and the rules that the selector may pick for it."""

    name: str
    rules: tuple[Rule, ...]

    def __post_init__(self) -> None:
        _settle(self, name=normal(self.name), rules=tuple(self.rules))

    @cached_property
    def rule_by_id(self) -> Mapping[int, Rule]:
        return {rule.id: rule for rule in self.rules}

    @cached_property
    def concepts(self) -> frozenset[str]:
        """The concepts that its rules use."""
        return frozenset().union(*(rule.positive + rule.negative for rule in self.rules))


@dataclass(frozen=True)
class Group:
    """A constraint that the model's concept decoder enforces."""

    name: str
    kind: GroupKind
    concepts: tuple[str, ...]

    def __post_init__(self) -> None:
        _settle(self, name=normal(self.name), concepts=_normal_names(self.concepts))

    def admits(self, true_concepts: AbstractSet[str]) -> bool:
        """Whether an input with these true concepts meets the constraint."""
        values = [concept in true_concepts for concept in self.concepts]
        if self.kind == "ordered":
            return all(earlier or not later for earlier, later in pairwise(values))
        return sum(values) == 1 if self.kind == "exactly_one" else sum(values) <= 1


@dataclass(frozen=True)
class Selector:
    """What the selector reads: an embedding, or the listed hard concepts."""

    inputs: Literal["embedding"] | tuple[str, ...]

    def __post_init__(self) -> None:
        if self.inputs != "embedding":
            _settle(self, inputs=_normal_names(self.inputs))


@dataclass(frozen=True)
class Decision:
    """One step of a model: the true concepts and, for some tasks, the rule and the output."""

    concepts: frozenset[str]
    selected: Mapping[str, int]
    tasks: Mapping[str, bool]


@dataclass(frozen=True)
class Rulebook:
    """Everything that a model can decide with."""

    concepts: tuple[str, ...]
    tasks: tuple[Task, ...]
    groups: tuple[Group, ...] = ()
    selector: Selector | None = None
    metadata: Mapping[str, Any] = field(default_factory=dict, hash=False)

    def __post_init__(self) -> None:
        _settle(
            self,
            concepts=_normal_names(self.concepts),
            tasks=tuple(self.tasks),
            groups=tuple(self.groups),
        )
        validate(self)

    # Storage

    @staticmethod
    def load(path: PathLike) -> Rulebook:
        """Read a rulebook file."""
        data = read_bytes(path, LARGEST_FILE_MB)
        try:
            rulebook = Rulebook.loads(decode(data, path))
        except RulebookError as error:
            raise RulebookError(f"{path}: {error.message}", error.hint) from None
        _settle(rulebook, origin=Origin(str(path), sha256(data)))
        return rulebook

    @staticmethod
    def loads(text: str) -> Rulebook:
        """Read a rulebook from its JSON text."""
        from cmr_verify.rulebook.reading import read_rulebook

        return read_rulebook(text)

    @staticmethod
    def from_roles(
        roles: Any,
        concepts: Sequence[str],
        tasks: Sequence[str],
        layout: str = "cmr",
        groups: Sequence[Group] = (),
    ) -> Rulebook:
        """Import an array or tensor of role scores, in the order positive, negative, irrelevant.

        Its axes are [tasks, rules, concepts, 3] in the layout "cmr", and
        [batch, rules, concepts, tasks, 3] in "pyc".
        """
        from cmr_verify.rulebook.roles import from_roles

        return from_roles(roles, _normal_names(concepts), _normal_names(tasks), layout, groups)

    def dumps(self) -> str:
        """The JSON text: always the same for the same rulebook, one rule to a line."""
        from cmr_verify.rulebook.writing import write_rulebook

        return write_rulebook(self)

    def save(self, path: PathLike) -> None:
        """Write the JSON text, whole or not at all."""
        write_atomically(path, self.dumps())

    @cached_property
    def origin(self) -> Origin:
        """The file it was loaded from; otherwise no path, and the hash that `save` would give."""
        return Origin(None, sha256(self.dumps()))

    # Questions

    def task(self, name: str) -> Task:
        """The task of that name."""
        task = self.task_by_name.get(normal(name))
        if task is None:
            raise InputError(f'unknown task "{name}"', did_you_mean(name, self.task_by_name))
        return task

    def admits(self, true_concepts: AbstractSet[str]) -> bool:
        """Whether an input with these true concepts meets every group."""
        return all(group.admits(true_concepts) for group in self.groups)

    @property
    def caveat(self) -> str | None:
        """What a proof needs of a model whose rules were imported."""
        return _IMPORTED if "imported" in self.metadata else None

    def without_groups(self) -> Rulebook:
        """The rules alone, as in the paper."""
        return Rulebook(self.concepts, self.tasks, (), self.selector, self.metadata)

    # Indexes

    @cached_property
    def task_by_name(self) -> Mapping[str, Task]:
        return {task.name: task for task in self.tasks}

    @cached_property
    def position(self) -> Mapping[str, int]:
        """The place of each name in rulebook order: the concepts, then the tasks."""
        return {name: place for place, name in enumerate((*self.concepts, *self.task_by_name))}

    @cached_property
    def group_of(self) -> Mapping[str, Group]:
        """The group of each concept that has one."""
        return {concept: group for group in self.groups for concept in group.concepts}

    def in_order(self, names: Iterable[str]) -> list[str]:
        """Concepts or tasks, sorted as the rulebook lists them."""
        return sorted(names, key=self.position.__getitem__)
