"""A rulebook as matrices, decoded once. NumPy decides with them, and so does an exported graph.

Tasks are decided in stages, each after the tasks that its guards name. A stage is one class set, or
any number of tasks that are in none. Every rule gets a level, and of those at the highest level the
first with the highest logit is selected. The verifier's `choose` is the plain twin.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np

from cmr_model.core.arrays import Bools, Floats, Indices
from cmr_verify import Rule, Rulebook, Task

_VACANT = Rule(1, never=True)  # pads a task that has fewer rules or vetoes than another
_TINY = np.float32(1e-30)
_MANY = 100  # inputs
_CELLS = 2**21  # inputs times rules, in one step


class Bodies(NamedTuple):
    """Conjunctions, `[tasks, places]`. One is true where `values @ weights` reaches `needed`."""

    weights: Floats  # [names, tasks * places]: 1 for a positive literal, -1 for a negative one
    needed: Floats  # [tasks * places]
    read: Indices  # the names that have a weight

    @classmethod
    def of(cls, rules: Sequence[Rule], names: Mapping[str, int]) -> Self:
        weights = np.zeros((len(names), len(rules)), np.float32)
        for at, rule in enumerate(rules):
            true, false = rule.literal_sets
            weights[[names[name] for name in true], at] += 1
            weights[[names[name] for name in false], at] -= 1
        needed = [len(rule.literal_sets[0]) + rule.never for rule in rules]
        return cls(weights, np.array(needed, np.float32), np.flatnonzero(weights.any(1)))

    def true(self, values: Bools | Floats, tasks: int) -> Bools:
        """`[inputs, tasks, places]`."""
        true = met(values, *self)
        return true.reshape(len(values), tasks, len(self.needed) // tasks)


def met(values: Bools | Floats, weights: Floats, needed: Floats, read: Indices) -> Bools:
    """Where `values @ weights` is `needed`, given the rows of weights that are not all 0."""
    if len(values) < _MANY:
        return np.asarray(values @ weights == needed)
    # With the inputs along the innermost axis, whatever follows is several times quicker too.
    return np.asarray(needed == (weights[read].T @ values.T[read].astype(np.float32)).T)


@dataclass(frozen=True, eq=False)
class Stage:
    """Arrays are `[tasks, places]`, with a place for each rule."""

    is_class_set: bool
    unguarded: int  # in a class set, the level of priority 0
    rules: Bodies
    vetoes: Bodies | None
    ids: Indices
    numbers: Indices  # of the rules, counted through the rulebook: their columns of logits
    never: Bools
    firing: Floats  # a rule's level where it fires; below 0, it may not be selected
    idle: Floats  # where it does not
    vetoed: Floats  # where its task is vetoed

    def decide(self, values: Bools | Floats, logits: Floats | None) -> tuple[Any, ...]:
        """The fields of `Decided`, for its tasks."""
        count, (tasks, places) = len(values), self.ids.shape
        fires = self.rules.true(values, tasks)
        levels = np.where(fires, self.firing, self.idle)
        vetoed: Any = np.zeros((count, tasks), bool)
        if self.vetoes:
            vetoed = self.vetoes.true(values, tasks).any(2)
            levels = np.where(vetoed[..., None], self.vetoed, levels)
        keys = None if logits is None else np.fmax(logits[:, self.numbers], -np.inf)
        rows, own = np.arange(count)[:, None], np.arange(tasks)
        if not self.is_class_set:
            highest = levels.max(2, keepdims=True)
            picks = _best(allowed := levels == highest, keys)
            able, settled = (allowed & fires).any(2), vetoed | (highest[..., 0] > 0)
            return self.ids[own, picks], fires[rows, own, picks], able, settled
        highest = levels.max((1, 2), keepdims=True, initial=0)
        allowed = levels == highest
        flat = None if keys is None else keys.reshape(count, tasks * places)
        winner = _best(allowed.reshape(count, tasks * places), flat)
        task, place = np.divmod(winner[:, None], places)
        able = allowed.any(2)
        true = (task == own) & able
        picks = np.where(true, place, _best(self.never, keys))
        return self.ids[own, picks], true, able, vetoed | (highest[..., 0] > self.unguarded)


class Decided(NamedTuple):
    """`[inputs, tasks]` each."""

    selected: Indices  # ids
    tasks: Bools
    rules_only: Bools  # a rule fires that the guards allow
    settled: Bools  # by a veto, or by a priority above 0


class Decider:
    """A stage reads the concepts, and then the tasks of the stages before it."""

    def __init__(self, rulebook: Rulebook) -> None:
        names = {name: at for at, name in enumerate(rulebook.concepts)}
        keys = ((task.name, rule.id) for task in rulebook.tasks for rule in task.rules)
        numbers = {key: at for at, key in enumerate(keys)}
        self.stages: list[Stage] = []
        for tasks, is_class_set in stages(rulebook):
            self.stages.append(_stage(tasks, is_class_set, names, numbers))
            names |= {task.name: len(names) + at for at, task in enumerate(tasks)}
        self.order = np.array([names[task.name] for task in rulebook.tasks]) - len(
            rulebook.concepts
        )
        self._is_one_stage = len(self.stages) == 1 and bool((np.diff(self.order) == 1).all())
        widest = max(len(rulebook.concepts), *(stage.ids.size for stage in self.stages))
        self.step = max(_CELLS // widest, 1)  # inputs at a time

    def __call__(
        self,
        concepts: Bools | Floats,
        logits: Floats | None = None,
        tasks: Bools | Floats | None = None,
    ) -> Decided:
        """Decide on `[inputs, concepts]`.

        `logits` is `[inputs, rules]`, with NaN as the lowest; without any, the first rule wins. A
        guard that names a task reads `tasks` if they are given, and otherwise the decision.
        """
        if len(concepts) > self.step:
            spans = (slice(at, at + self.step) for at in range(0, len(concepts), self.step))
            found = (
                self(concepts[span], _part(logits, span), _part(tasks, span)) for span in spans
            )
            return Decided(*map(np.concatenate, zip(*found, strict=True)))
        values: Any = concepts
        given = None if tasks is None else tasks[:, self.order.argsort()]
        parts = [self.stages[0].decide(values, logits)]
        for stage in self.stages[1:]:
            said, done = parts[-1][1], values.shape[1] - concepts.shape[1]
            if given is not None:
                said = given[:, done : done + said.shape[1]]
            values = np.concatenate([values, said], 1)
            parts.append(stage.decide(values, logits))
        if self._is_one_stage:
            return Decided(*parts[0])
        return Decided(*(np.concatenate(f, 1)[:, self.order] for f in zip(*parts, strict=True)))


class Guarding:
    """What the guards alone leave open: the decider's answer if every task had a rule that fires.

    `musts` holds the rules, each with its task, that count as guards if their priority is above 0.
    """

    def __init__(self, rulebook: Rulebook, musts: Iterable[tuple[str, Rule]]) -> None:
        rules = {task.name: [Rule(1), Rule(2, never=True)] for task in rulebook.tasks}
        for name, rule in musts:
            if rule.priority > 0 and not rule.never:
                rules[name].append(replace(rule, id=len(rules[name]) + 1))
        tasks = (replace(task, rules=tuple(rules[task.name])) for task in rulebook.tasks)
        self.rulebook = replace(rulebook, tasks=tuple(tasks))
        self.decider = Decider(self.rulebook)
        self._has_guards = any(task.vetoes or task.rules[2:] for task in self.rulebook.tasks)
        columns = {name: at for at, name in enumerate(rulebook.task_by_name)}
        self._units = [[columns[task.name] for task in unit] for unit in rulebook.units]

    def __call__(
        self, concepts: Bools | Floats, tasks: Bools | Floats | None
    ) -> tuple[Bools, Bools]:
        """`[inputs, tasks]`: where a task may be true, and where a must makes it a candidate."""
        decided = self.decider(concepts, None, tasks)
        return decided.rules_only, decided.rules_only & decided.settled

    def probabilities(self, concepts: Bools, tasks: Bools, scores: Floats) -> Floats:
        """The scores, given that no guard is broken. What is left of a class set adds up to 1."""
        allowed, forced = self(concepts, tasks) if self._has_guards else (scores >= 0, scores < 0)
        found = np.where(forced, 1, scores * allowed).astype(np.float32)
        for unit in self._units:
            if len(unit) > 1:
                weights = np.maximum(scores[:, unit], _TINY) * allowed[:, unit]
                found[:, unit] = weights / np.maximum(weights.sum(1, keepdims=True), _TINY)
        return found

    def contradicted(self, concepts: Floats, labels: Floats) -> Bools:
        """The rows whose labels a guard rules out. One that needs a missing label does not act."""
        # A literal on a half is neither true nor false, so no body with it reaches its count.
        allowed, forced = self(np.nan_to_num(concepts, nan=0.5), np.nan_to_num(labels, nan=0.5))
        found: Bools = ((labels == 1) & ~allowed).any(1)
        for unit in self._units:
            found |= forced[:, unit].any(1) & ((labels[:, unit] == 0) | ~forced[:, unit]).all(1)
        return found


def _part(array: Any, span: slice) -> Any:
    return None if array is None else array[span]


def stages(rulebook: Rulebook) -> Iterator[tuple[list[Task], bool]]:
    """The tasks of each stage, and whether they are a class set."""
    depth: dict[str, int] = {}
    found: dict[tuple[int, str], list[Task]] = defaultdict(list)
    for unit in rulebook.units:
        named = (depth[name] for task in unit for name in task.concepts if name in depth)
        level = 1 + max(named, default=0)
        depth |= dict.fromkeys((task.name for task in unit), level)
        found[level, unit[0].name if len(unit) > 1 else ""] += unit
    return ((found[key], bool(key[1])) for key in sorted(found))


def _stage(
    tasks: list[Task], is_class_set: bool, names: dict[str, int], numbers: dict[Any, int]
) -> Stage:
    rules, vetoes = _padded([t.rules for t in tasks]), _padded([t.vetoes for t in tasks])
    shape = len(tasks), len(rules) // len(tasks)
    real = np.reshape([rule is not _VACANT for rule in rules], shape)
    never = np.reshape([rule.never for rule in rules], shape) & real
    ranks = {p: at for at, p in enumerate(sorted({0, *(rule.priority for rule in rules)}))}
    rank = np.reshape([ranks[rule.priority] for rule in rules], shape) - ranks[0]
    barred = np.full(shape, -1)
    if is_class_set:
        levels = rank + ranks[0], barred, barred
    else:
        levels = rank.clip(-1), np.where(real & (rank == 0), 0, -1), np.where(never, 0, -1)
    ids = np.reshape([rule.id for rule in rules], shape)
    columns = [
        [numbers.get((task.name, number), 0) for number in own]
        for task, own in zip(tasks, ids.tolist(), strict=True)
    ]
    return Stage(
        is_class_set,
        ranks[0],
        Bodies.of(rules, names),
        Bodies.of(vetoes, names) if vetoes else None,
        ids.astype(np.int64),
        np.array(columns, np.int64),
        never,
        *(level.astype(np.float32) for level in levels),
    )


def _padded(rules: Sequence[Sequence[Rule]]) -> list[Rule]:
    most = max(map(len, rules))
    return [rule for own in rules for rule in (*own, *[_VACANT] * (most - len(own)))]


def _best(allowed: Bools, keys: Floats | None) -> Indices:
    """The first allowed place with the highest key."""
    if keys is not None:
        keys = np.where(allowed, keys, -np.inf)
        allowed = allowed & (keys == keys.max(-1, keepdims=True))
    places: Indices = allowed.argmax(-1)
    return places
