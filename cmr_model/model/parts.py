"""A model is its parts, and a learner makes them.

input -> perceiver -> hard concepts -> the guards mask the selector -> rule -> decision
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, TypeVar

import numpy as np

from cmr_model.core.evaluation import accuracy
from cmr_model.core.predictions import Predictions
from cmr_model.core.progress import Epoch, Watch
from cmr_model.core.samples import Labelled
from cmr_model.core.settings import Settings
from cmr_model.core.vocabulary import Vocabulary
from cmr_model.model.perceivers import Perceiver, Perception
from cmr_model.model.selectors import Selector
from cmr_model.model.state import RuleState
from cmr_verify import InputError
from cmr_verify.toolkit import sha256

_Kept = TypeVar("_Kept")


@dataclass(frozen=True, eq=False)
class Parts:
    """All that decides, as it was at one moment. Any change to a model gives it new parts."""

    perceiver: Perceiver
    state: RuleState
    selector: Selector
    _kept: dict[str, tuple[object, Any]] = field(default_factory=dict, init=False)

    def decide(self, inputs: Any, set_concepts: Any = None) -> Predictions:
        """Decide on one row or a million, with no regard to any proof."""
        return self.conclude(self.perceiver.perceive(inputs, set_concepts))

    def conclude(self, seen: Perception) -> Predictions:
        """The decisions that follow from these concepts."""
        decider, pieces = self.state.decider, []
        for start in range(0, max(len(seen.rows), 1), decider.step):
            some = seen.part(slice(start, start + decider.step))
            logits = self.selector.logits(some)
            decided = decider(some.concepts, logits)
            scores = self.selector.scores(some, logits, decided)
            pieces.append((decided.selected, decided.tasks, decided.rules_only, *scores))
        *arrays, probability = (_joined(each) for each in zip(*pieces, strict=True))
        return Predictions(
            self.perceiver.vocabulary,
            seen.rows,
            seen.concepts,
            *arrays,
            concept_probabilities=seen.probabilities,
            probability=probability,
            within_guards=self.state.within_guards,
        )

    def nothing(self) -> Predictions:
        """The predictions of no row at all, which still show what columns there are."""
        concepts = np.zeros((0, len(self.perceiver.vocabulary.concepts)), np.float32)
        embedding = np.zeros((0, self.selector.embedding_size), np.float32)
        return self.conclude(Perception(np.zeros(0, np.int64), concepts > 0, concepts, embedding))

    def accuracy(self, rows: Labelled) -> float:
        """The share of the labelled rows that it decides rightly."""
        return accuracy(self.decide(rows).tasks, rows, self.perceiver.vocabulary.exclusive)

    def kept(self, name: str, key: object, make: Callable[[], _Kept]) -> _Kept:
        """What `make` gives, which is kept under this name for as long as the key stays equal."""
        known = self._kept.get(name)
        if known is None or known[0] != key:
            known = self._kept[name] = key, make()
        value: _Kept = known[1]
        return value

    def __reduce__(self) -> tuple[Any, ...]:
        return Parts, (self.perceiver, self.state, self.selector)

    @cached_property
    def concepts_read(self) -> frozenset[str]:
        """Those that the rules, the guards or the selector read."""
        rulebook = self.state.rulebook
        read = frozenset(self.selector.reads).union(*(task.concepts for task in rulebook.tasks))
        return read.intersection(rulebook.concepts)

    @cached_property
    def fingerprint(self) -> str:
        """Changes whenever the rules or the selector do."""
        return sha256(self.state.rulebook.dumps().encode() + (self.selector.file() or b""))


def _joined(arrays: Sequence[Any]) -> Any:
    return arrays[0] if len(arrays) == 1 or arrays[0] is None else np.concatenate(arrays)


@dataclass(frozen=True)
class Stored:
    """What a learner puts into a run folder: its weights, and its entries in the manifest."""

    weights: bytes
    manifest: Mapping[str, Any] = field(default_factory=dict)


class Learner(ABC):
    """Makes the parts of one kind of model, and keeps whatever it needs to go on learning.

    A model does all else alike for every kind: reading, deciding, editing, enforcing and saving.
    """

    vocabulary: Vocabulary
    settings: Settings

    @property
    @abstractmethod
    def parts(self) -> Parts:
        """The same object for as long as nothing changes."""

    @abstractmethod
    def take(self, state: RuleState) -> None:
        """Have these rules from now on."""

    @abstractmethod
    def configure(self, settings: Settings) -> None:
        """Learn with these settings from now on."""

    @abstractmethod
    def fit(
        self, rows: Labelled, validation: Labelled | None, history: Sequence[Epoch], watch: Watch
    ) -> list[Epoch]:
        """Learn rules around the guards, going on from any that it has. Returns the new epochs."""

    @abstractmethod
    def tune(
        self, rows: Labelled, validation: Labelled | None, history: Sequence[Epoch], watch: Watch
    ) -> list[Epoch]:
        """Fit the selector to the rules as they are."""

    @abstractmethod
    def accuracy_afresh(
        self,
        state: RuleState,
        settings: Settings,
        rows: Labelled,
        validation: Labelled | None,
        test: Labelled,
    ) -> float:
        """What a model with the same perceiver would reach on `test`, if trained from `state`."""

    @abstractmethod
    def saved(self) -> Callable[[], None]:
        """A function to call once, which puts the learner back as it is now."""

    @abstractmethod
    def stored(self) -> Stored:
        """Its share of a run folder."""

    def probe(self) -> dict[str, Any]:
        """The manifest's entries that pin any code of the user's, which a run cannot store."""
        return {}

    def reading(self) -> dict[str, Any]:
        """The manifest's entries on how inputs become concepts, beside the table's schema."""
        return {"encoder": None, "input_shape": None}

    def set_threshold(self, concept: str, probability: float) -> None:
        """Take a predicted concept for true above this probability."""
        raise InputError("this model is given its concepts, so they have no thresholds to move")

    def sha256(self, reading_sha256: str) -> str:
        """Changes whenever the step from inputs to decisions may have."""
        return self.parts.fingerprint

    @property
    def device(self) -> str:
        """Where it computes, and so where a pretrained encoder embeds its texts or images."""
        return "cpu"
