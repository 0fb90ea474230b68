"""Selectors: a logit for each rule, among which the guards leave a choice.

Rules are counted through the rulebook, task after task. A selector also gives the scores, which
decide nothing and which no proof covers.
"""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import lru_cache
from typing import Any, NamedTuple, Self

import numpy as np

from cmr_model.core.arrays import Bools, Floats, Indices, softmax
from cmr_model.model.deciding import Bodies, Decided, met
from cmr_model.model.perceivers import NOT_FINITE, Perception
from cmr_model.model.rulebooks import ranking
from cmr_verify import InputError, Rule, Rulebook, Task
from cmr_verify.toolkit import HASH_KEY, SELECTOR_FILE, selector_bytes, sha256

Conjunction = tuple[int, ...]  # of columns of `[concepts, not concepts]`

_TINY = np.finfo(np.float32).tiny
_NOTHING = np.float32(-1e30)  # a logit with no chance
_TERMS = 2**18  # of a layer's sums, held at once


class Selector(ABC):
    """The part of a model that chooses among rules."""

    embedding_size = 0  # of the embedding that it reads
    score_count = 0  # the score columns that it reads
    file_name = SELECTOR_FILE

    @property
    @abstractmethod
    def reads(self) -> Collection[str]:
        """The concepts on which a logit or a score may depend."""

    def scored(self, seen: Perception) -> Perception:
        """With whatever it works out once, for both its logits and its scores."""
        return seen

    @abstractmethod
    def logits(self, seen: Perception) -> Floats | None:
        """`[rows, rules]`, or None if the priorities leave nothing to choose."""

    @abstractmethod
    def scores(
        self, seen: Perception, logits: Floats | None, decided: Decided
    ) -> tuple[Floats, Floats | None]:
        """A score for each row and task, and if it can tell, the chance that a row is right."""

    def file(self) -> bytes | None:
        """What `--selector exact` reads, if the verifier can see into this selector."""
        return None

    def bound(self, rulebook: Rulebook) -> Rulebook:
        """The rulebook with the hash of that file."""
        if (content := self.file()) is None:
            return rulebook
        return replace(rulebook, metadata={**rulebook.metadata, HASH_KEY: sha256(content)})


def chance_of_agreeing(estimates: Floats, tasks: Bools, units: Iterable[Any]) -> Floats:
    """That each row's labels are its decisions. A unit is the columns of a class set or a task."""
    right = np.ones(len(tasks))
    for columns in units:
        chances, said = estimates[:, columns], tasks[:, columns]
        if len(columns) == 1:
            right *= np.where(said, chances, 1 - chances)[:, 0]
        else:
            right *= (chances * said).sum(1)
    return right


# A rule list


class Odds(NamedTuple):
    """A logistic model of some concepts, and of which of some conjunctions is the first true one.

    It has its own copy of the rules, so it stays calibrated when the rulebook is edited.
    """

    concepts: tuple[int, ...]
    conjunctions: tuple[Conjunction, ...]
    weights: Floats  # [classes, concepts + conjunctions + 1]

    def probabilities(self, rows: Bools) -> Floats:
        """`[N, classes]`, for `[N, C]` concepts."""
        return softmax(self.weights[:, :-1] @ self.features(rows).T + self.weights[:, -1:]).T

    def features(self, rows: Bools) -> Bools:
        """What the weights apply to: the concepts, and a flag for the first true conjunction."""
        weights, needed = as_matrix(self.conjunctions, rows.shape[1])
        true = met(rows, weights, needed, _read_by(self.conjunctions, rows.shape[1]))
        first = true & (true.cumsum(1, np.int16) == 1)
        return np.concatenate([rows[:, list(self.concepts)], first], 1)

    def renumbered(self, columns: Sequence[int], width: int) -> Self:
        """For rows that keep only these rising columns of their `width`."""
        new = {old: at for at, old in enumerate([*columns, *(old + width for old in columns)])}
        concepts = tuple(new[at] for at in self.concepts)
        conjunctions = tuple(tuple(new[at] for at in each) for each in self.conjunctions)
        return self._replace(concepts=concepts, conjunctions=conjunctions)


@lru_cache(64)
def as_matrix(conjunctions: tuple[Conjunction, ...], width: int) -> tuple[Floats, Floats]:
    """A conjunction is true where a row of concepts, times its column, gives its count."""
    literals = np.zeros((2 * width, len(conjunctions)), np.float32)
    for at, conjunction in enumerate(conjunctions):
        literals[list(conjunction), at] = 1
    return literals[:width] - literals[width:], literals[:width].sum(0)


@lru_cache(64)
def _read_by(conjunctions: tuple[Conjunction, ...], width: int) -> Indices:
    return np.flatnonzero(as_matrix(conjunctions, width)[0].any(1))


class Priorities(Selector):
    """A rule list's priorities leave no choice. `odds` gives the scores of each unit's tasks."""

    def __init__(self, rulebook: Rulebook, odds: Mapping[tuple[str, ...], Odds]) -> None:
        self.odds, self.concepts = odds, rulebook.concepts
        self._columns = {name: at for at, name in enumerate(rulebook.task_by_name)}

    @property
    def reads(self) -> Collection[str]:
        return {self.concepts[at] for odds in self.odds.values() for at in odds.concepts}

    def logits(self, seen: Perception) -> None:
        return None

    def scores(
        self, seen: Perception, logits: Floats | None, decided: Decided
    ) -> tuple[Floats, Floats]:
        scores = np.zeros(decided.tasks.shape, np.float32)
        units = [[self._columns[name] for name in unit] for unit in self.odds]
        for columns, odds in zip(units, self.odds.values(), strict=True):
            # A task on its own has the classes no and yes.
            scores[:, columns] = odds.probabilities(seen.concepts)[:, -len(columns) :]
        return scores, chance_of_agreeing(scores, decided.tasks, units)


# A network


class Layer(NamedTuple):
    """A linear layer."""

    weight: Floats  # [inputs, outputs]
    bias: Floats

    def __call__(self, inputs: Floats) -> Floats:
        return inputs @ self.weight + self.bias

    def in_order(self, inputs: Floats) -> Floats:
        """The same as a running sum from the bias on, which has the same bits in any batch.

        A matrix product rounds by the size of the batch and a row's place in it. Two records that
        differ only in a hidden concept could then break a near tie differently, against a proof
        of independence.
        """
        step, parts = max(_TERMS // self.weight.size, 1), []
        for at in range(0, len(inputs), step):
            terms = inputs[at : at + step, :, None] * self.weight
            terms[:, 0] += self.bias
            # NumPy adds row by row, except along the innermost axis, which a lone column becomes.
            parts.append(terms.sum(1) if len(self.bias) > 1 else terms.cumsum(1)[:, -1])
        return np.concatenate(parts) if parts else self(inputs)


class _ClassSet(NamedTuple):
    """Classes whose learned rules all compete, with a default for where none of them fires."""

    tasks: Indices
    rules: Indices  # the learned ones
    owners: Floats  # [rules, tasks]: 1 where the rule is the task's
    default: Floats  # [tasks]: 1 for the default class, if there is one

    @classmethod
    def of(cls, unit: Sequence[Task], rulebook: Rulebook, owned: list[tuple[int, Rule]]) -> Self:
        tasks = np.array([rulebook.position[task.name] for task in unit]) - len(rulebook.concepts)
        own = [(at, *each) for at, each in enumerate(owned) if each[0] in tasks]
        learned = [(at, task) for at, task, rule in own if not (rule.priority or rule.never)]
        rules, owners = np.array(learned, np.int64).reshape(-1, 2).T
        resorts = ranking(unit).resorts
        default = [bool(resorts) and resorts[0].task == task.name for task in unit]
        owning = (owners[:, None] == tasks).astype(np.float32)
        return cls(tasks, rules, owning, np.array(default, np.float32))

    def scores(self, logits: Floats, log_firing: Floats) -> Floats:
        """`[rows, tasks]`: each rule gets a share by its odds, times the chance that it fires."""
        log_firing = log_firing[:, self.rules]
        none = np.prod(1 - np.exp(log_firing), 1, keepdims=True)
        keys = logits[:, self.rules] + log_firing
        odds = np.exp(keys - keys.max(1, keepdims=True, initial=_NOTHING))
        shares = odds @ self.owners / np.maximum(odds.sum(1, keepdims=True), _TINY)
        scores: Floats = (1 - none) * shares + none * self.default
        return scores


class SelectorLayers(Selector):
    """`output(relu(from_concepts(c) + from_embedding(e)), c)`, of the concepts `c` in `columns`."""

    def __init__(
        self,
        rulebook: Rulebook,
        columns: Sequence[int],
        from_concepts: Layer | None,
        from_embedding: Layer | None,
        output: Layer,
    ) -> None:
        self.rulebook, self.columns, self.output = rulebook, np.array(columns, np.int64), output
        self.from_concepts, self.from_embedding = from_concepts, from_embedding
        self.embedding_size = 0 if from_embedding is None else len(from_embedding.weight)
        owned = [(at, rule) for at, task in enumerate(rulebook.tasks) for rule in task.rules]
        in_a_set = [task.name in rulebook.class_of for task in rulebook.tasks]
        self._owners = np.array([at for at, _ in owned])
        self._firsts = np.searchsorted(self._owners, np.arange(len(rulebook.tasks)))
        self._learned = np.array([not (rule.priority or rule.never) for _, rule in owned])
        options = [not rule.priority or (rule.never and in_a_set[at]) for at, rule in owned]
        self._barred = np.where(options, np.float32(0), _NOTHING)
        self._class_sets = [
            _ClassSet.of(unit, rulebook, owned) for unit in rulebook.units if unit[1:]
        ]
        bodies = Bodies.of([rule for _, rule in owned], rulebook.position)
        signs = bodies.weights[: len(rulebook.concepts)]
        self._literals = np.vstack([signs > 0, signs < 0]).astype(np.float32)

    @property
    def reads(self) -> list[str]:
        return [self.rulebook.concepts[at] for at in self.columns]

    def logits(self, seen: Perception) -> Floats:
        visible = seen.concepts[:, self.columns].astype(np.float32)
        apply = Layer.in_order if self.from_embedding is None else Layer.__call__
        sums = []
        if self.from_concepts is not None:
            sums.append(apply(self.from_concepts, visible))
        if self.from_embedding is not None:
            assert seen.embedding is not None
            sums.append(self.from_embedding(seen.embedding))
        logits = apply(self.output, np.concatenate([np.maximum(sum(sums), 0), visible], 1))
        if not np.isfinite(logits).all():
            raise InputError(*NOT_FINITE)
        return logits

    def scores(
        self, seen: Perception, logits: Floats | None, decided: Decided
    ) -> tuple[Floats, None]:
        """The paper's eq. 9 over the learned rules, and the decision where a guard settles it.

        In a class set, the rules of all its tasks compete.
        """
        assert logits is not None
        literals = np.concatenate([seen.probabilities, 1 - seen.probabilities], 1)
        log_firing = np.log(np.maximum(literals, _TINY)) @ self._literals
        keys = logits + self._barred
        odds = np.exp(keys - np.maximum.reduceat(keys, self._firsts, 1)[:, self._owners])
        yes = np.add.reduceat(odds * np.exp(log_firing) * self._learned, self._firsts, 1)
        scores = yes / np.add.reduceat(odds, self._firsts, 1)
        for each in self._class_sets:
            scores[:, each.tasks] = each.scores(logits, log_firing)
        return np.where(decided.settled, decided.tasks, scores), None

    def file(self) -> bytes | None:
        if self.from_concepts is None or self.from_embedding is not None:
            return None
        hidden, shortcut = np.split(self.output.weight, [len(self.from_concepts.bias)])
        tensors = {
            "hidden.weight": self.from_concepts.weight.T,
            "hidden.bias": self.from_concepts.bias,
            "output.weight": hidden.T,
            "shortcut.weight": shortcut.T,
            "output.bias": self.output.bias,
        }
        rules = [(task.name, rule.id) for task in self.rulebook.tasks for rule in task.rules]
        arrays = {name: np.ascontiguousarray(each, np.float32) for name, each in tensors.items()}
        return selector_bytes(self.reads, rules, arrays)
