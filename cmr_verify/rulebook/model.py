"""Rulebooks and the decisions made with them. A `Rulebook` that exists is valid."""

from __future__ import annotations

import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from collections.abc import Set as AbstractSet
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import pairwise
from pathlib import Path
from typing import Any, Literal

from cmr_verify.errors import InputError, RulebookError, did_you_mean
from cmr_verify.files import Origin, PathLike, decode, read_bytes, sha256, write_atomically
from cmr_verify.rulebook.definitions import Definition, Values
from cmr_verify.rulebook.numbers import Number, as_number, read_threshold
from cmr_verify.rulebook.validation import ordered_units, validate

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


def plain(value: Any) -> Any:
    """A scalar of NumPy or torch as Python's own. Anything else stays as it is."""
    return value.item() if getattr(value, "ndim", None) == 0 else value


def _settle(frozen: object, **fields: object) -> None:
    for name, value in fields.items():
        object.__setattr__(frozen, name, value)


@dataclass(frozen=True)
class Rule:
    """A conjunction of literals. With none it is true; a `never` rule is false.

    A veto is written as a rule too. It may name tasks, and so may a rule of priority above 0.
    """

    id: int
    positive: tuple[str, ...] = ()
    negative: tuple[str, ...] = ()
    never: bool = False
    metadata: Mapping[str, Any] = field(default_factory=dict, hash=False)
    priority: int = 0

    def __post_init__(self) -> None:
        _settle(
            self,
            positive=tuple(dict.fromkeys(_normal_names(self.positive))),
            negative=tuple(dict.fromkeys(_normal_names(self.negative))),
        )
        if (type(self.id), type(self.never), type(self.priority)) != (int, bool, int):
            _settle(self, id=plain(self.id), never=plain(self.never), priority=plain(self.priority))

    @cached_property
    def literal_sets(self) -> tuple[frozenset[str], frozenset[str]]:
        return frozenset(self.positive), frozenset(self.negative)

    def fires(self, true_concepts: AbstractSet[str]) -> bool:
        """Whether the body is true when these names are true and the rest are false."""
        return (
            not self.never
            and all(concept in true_concepts for concept in self.positive)
            and true_concepts.isdisjoint(self.negative)
        )


@dataclass(frozen=True)
class Task:
    """An output of the model, the rules that the selector may pick, and what forces it false."""

    name: str
    rules: tuple[Rule, ...]
    vetoes: tuple[Rule, ...] = ()

    def __post_init__(self) -> None:
        _settle(self, name=normal(self.name), rules=tuple(self.rules), vetoes=tuple(self.vetoes))

    @cached_property
    def rule_by_id(self) -> Mapping[int, Rule]:
        return {rule.id: rule for rule in self.rules}

    @cached_property
    def concepts(self) -> frozenset[str]:
        """The names that its rules and vetoes use. In guards, some may be tasks."""
        return frozenset().union(*(r.positive + r.negative for r in self.rules + self.vetoes))


Unit = tuple[Task, ...]  # What one choice decides: a class set's tasks, or a task on its own.


@dataclass(frozen=True)
class ClassSet:
    """Tasks of which at most one is true: the one whose enabled rule is selected."""

    name: str
    tasks: tuple[str, ...]

    def __post_init__(self) -> None:
        _settle(self, name=normal(self.name), tasks=_normal_names(self.tasks))


@dataclass(frozen=True)
class Group:
    """A constraint that the model's concept decoder enforces."""

    name: str
    kind: GroupKind
    concepts: tuple[str, ...]
    missing: str | None = None  # Of an ordered group: where this is true, all the others are false.

    def __post_init__(self) -> None:
        _settle(self, name=normal(self.name), concepts=_normal_names(self.concepts))
        if self.missing is not None:
            _settle(self, missing=normal(self.missing))

    @property
    def members(self) -> tuple[str, ...]:
        """Its concepts, and its `missing`."""
        return self.concepts if self.missing is None else (*self.concepts, self.missing)

    def admits(self, true_concepts: AbstractSet[str]) -> bool:
        """Whether an input with these true concepts meets the constraint."""
        values = [concept in true_concepts for concept in self.concepts]
        if self.kind == "ordered":
            present = self.missing not in true_concepts
            return all(earlier or not later for earlier, later in pairwise([present, *values]))
        return sum(values) == 1 if self.kind == "exactly_one" else sum(values) <= 1


@dataclass(frozen=True)
class Selector:
    """What the selector reads: an embedding, or the listed hard concepts."""

    inputs: Literal["embedding"] | tuple[str, ...]

    def __post_init__(self) -> None:
        if not (isinstance(self.inputs, str) and self.inputs == "embedding"):
            _settle(self, inputs=_normal_names(self.inputs))


@dataclass(frozen=True)
class Decision:
    """One step of a model: the true concepts and, for some tasks, the rule and the output.

    Where arithmetic is involved, `values` has those of its columns, which give these concepts.
    """

    concepts: frozenset[str]
    selected: Mapping[str, int]
    tasks: Mapping[str, bool]
    values: Values = field(default_factory=dict)

    @cached_property
    def true(self) -> frozenset[str]:
        """The true concepts and tasks, which is what a rule or a veto is evaluated on."""
        return self.concepts.union(task for task, value in self.tasks.items() if value)


@dataclass(frozen=True)
class Rulebook:
    """Everything that a model can decide with."""

    concepts: tuple[str, ...]
    tasks: tuple[Task, ...]
    groups: tuple[Group, ...] = ()
    selector: Selector | None = None
    metadata: Mapping[str, Any] = field(default_factory=dict, hash=False)
    classes: tuple[ClassSet, ...] = ()
    # Files that `save` writes beside it, by name: the trees that it was made with.
    companions: Mapping[str, bytes] = field(default_factory=dict, compare=False, repr=False)
    # Of the derived numbers, by the name of each one's group.
    definitions: Mapping[str, Definition] = field(default_factory=dict, hash=False)
    # In a question about two inputs: the numbers of the second, whose concepts are in no group.
    twins: tuple[Number, ...] = field(default=(), compare=False, repr=False)

    def __post_init__(self) -> None:
        _settle(
            self,
            concepts=_normal_names(self.concepts),
            tasks=tuple(self.tasks),
            groups=tuple(self.groups),
            classes=tuple(self.classes),
            definitions={
                normal(name): Definition.parse(normal(each)) if isinstance(each, str) else each
                for name, each in self.definitions.items()
            },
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
        text = self.dumps()
        for name, content in self.companions.items():
            write_atomically(Path(path).parent / name, content)
        write_atomically(path, text)

    @cached_property
    def origin(self) -> Origin:
        """The file it was loaded from; otherwise no path, and the hash that `save` would give."""
        return Origin(None, sha256(self.dumps()))

    def standing_for(self, other: Rulebook) -> Rulebook:
        """A copy that reports name as they would the `other`, of which it is a coarser view."""
        copy = replace(self)
        _settle(copy, origin=other.origin)
        return copy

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
        """The rules and guards alone, as in the paper."""
        return replace(self, groups=(), definitions={})

    @property
    def version(self) -> int:
        """The lowest version of the format that can hold it."""
        if self.definitions:
            return 3
        return 2 if self.guarded or any(group.missing for group in self.groups) else 1

    def needed(self, tasks: Iterable[str]) -> set[str]:
        """These tasks with their class sets and the tasks that their guards name, transitively."""
        found = list(dict.fromkeys(tasks))
        seen = set(found)
        for name in found:
            if name in self.guarded:
                linked = self.task_by_name.keys() & self.task_by_name[name].concepts
                linked.update(task.name for task in self.unit_of[name])
                found += linked - seen
                seen |= linked
        return seen

    def units_of(self, tasks: AbstractSet[str]) -> list[Unit]:
        """The units of tasks that need no others, each after those that it names."""
        if self.guarded.isdisjoint(tasks):
            return [(self.task_by_name[name],) for name in self.in_order(tasks)]
        places = sorted(self._place_of_unit[name] for name in tasks if name in self._place_of_unit)
        return [self.units[place] for place in places]

    # Comparisons

    @cached_property
    def numbers(self) -> Mapping[str, Number]:
        """The groups that may be compared with constants."""
        found = (as_number(g, self.concepts, self.definitions.get(g.name)) for g in self.groups)
        return {number.name: number for number in found if number}

    @cached_property
    def arithmetic(self) -> Mapping[str, Number]:
        """The derived numbers, and the columns that they read."""
        if not self.definitions:
            return {}
        numbers = {**self.numbers, **{twin.name: twin for twin in self.twins}}
        defined = (number.definition for number in numbers.values() if number.definition)
        read = {column for definition in defined for column in definition.columns}
        return {name: each for name, each in numbers.items() if each.definition or name in read}

    @cached_property
    def added(self) -> frozenset[str]:
        """The thresholds that `with_thresholds` added. No rule and no selector reads them."""
        return frozenset()

    def with_thresholds(self, names: Iterable[str]) -> Rulebook:
        """The rulebook in which comparisons between its cuts are formulas over concepts.

        A threshold of an expression, such as `a - 5 * b>0`, brings its derived number along.
        """
        new = sorted(set(names).difference(self.position))
        if not new:
            return self
        cuts = {name: dict(number.cuts) for name, number in self.numbers.items()}
        derived: dict[str, Definition] = {}
        for name in new:
            read = read_threshold(name)
            if read and read[0] not in cuts and (definition := self._expression(read[0])):
                cuts[read[0]], derived[read[0]] = {}, definition
            if read is None or read[0] not in cuts:
                raise InputError(
                    f"{name} is no cut of the rulebook, and without groups nothing ties it to one",
                    "compare at the cuts, as they are written, or check with the groups",
                )
            cuts[read[0]][name] = read[1]
        rising = {name: tuple(sorted(own, key=own.__getitem__)) for name, own in cuts.items()}
        groups = [replace(g, concepts=rising.get(g.name, g.concepts)) for g in self.groups]
        groups += [Group(name, "ordered", rising[name]) for name in derived]
        refined = replace(
            self,
            concepts=(*self.concepts, *new),
            groups=tuple(groups),
            definitions={**self.definitions, **derived},
        )
        _settle(refined, added=self.added.union(new))
        return refined

    def adopted(self) -> Rulebook:
        """The rulebook of a model that computes what `with_thresholds` has added."""
        computed = {name: replace(d, is_computed=True) for name, d in self.definitions.items()}
        return replace(self, definitions=computed)

    def _expression(self, text: str) -> Definition | None:
        try:
            definition = Definition.parse(text)
        except RulebookError:
            return None
        is_known = self.numbers.keys() >= set(definition.columns)
        return replace(definition, is_computed=False) if is_known else None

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
        """The group of each concept that has one, a group's `missing` included."""
        return {concept: group for group in self.groups for concept in group.members}

    @cached_property
    def class_of(self) -> Mapping[str, ClassSet]:
        """The class set of each task that has one."""
        return {task: classes for classes in self.classes for task in classes.tasks}

    @cached_property
    def guarded(self) -> frozenset[str]:
        """The tasks that have a veto, a priority or a class set."""
        own = (t.name for t in self.tasks if t.vetoes or any(rule.priority for rule in t.rules))
        return frozenset(self.class_of).union(own)

    @cached_property
    def has_classifier(self) -> bool:
        """Whether the selector alone chooses within the guards, since its rules are empty."""
        free = [r for task in self.tasks for r in task.rules if not (r.priority or r.never)]
        is_empty = not any(rule.positive or rule.negative for rule in free)
        return self.selector is not None and bool(free) and is_empty

    @cached_property
    def unit_of(self) -> Mapping[str, Unit]:
        """The tasks that are decided together with each, in rulebook order."""
        units: dict[str, Unit] = {task.name: (task,) for task in self.tasks}
        for classes in self.classes:
            unit = tuple(self.task_by_name[name] for name in self.in_order(classes.tasks))
            units |= dict.fromkeys(classes.tasks, unit)
        return units

    @cached_property
    def units(self) -> tuple[Unit, ...]:
        """Every unit, each after those whose tasks it names."""
        return ordered_units(self)

    @cached_property
    def _place_of_unit(self) -> Mapping[str, int]:
        """The index in `units`, by each unit's first task."""
        return {unit[0].name: place for place, unit in enumerate(self.units)}

    def in_order(self, names: Iterable[str]) -> list[str]:
        """Concepts or tasks, sorted as the rulebook lists them."""
        return sorted(names, key=self.position.__getitem__)
