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
from cmr_model.core.progress import Epoch, EpochReport, Watch
from cmr_model.core.samples import Labelled, is_labelled
from cmr_model.core.settings import Settings
from cmr_model.core.vocabulary import Vocabulary
from cmr_model.model.perceivers import Perceiver, Perception
from cmr_model.model.selectors import Selector
from cmr_model.model.state import RuleState
from cmr_verify import InputError, Rulebook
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
        return self.conclude(self.perceive(inputs, set_concepts))

    def perceive(self, inputs: Any, set_concepts: Any = None) -> Perception:
        """All that the selector and the rules get to see."""
        seen = self.perceiver.perceive(inputs, set_concepts)
        given = inputs.raw.scores if is_labelled(inputs) else None
        return self.selector.scored(seen._replace(scores=given))

    def unguarded(self) -> "Parts":
        """As they would be without their vetoes and musts."""
        return Parts(self.perceiver, self.state.unguarded, self.selector)

    def conclude(self, seen: Perception) -> Predictions:
        """The decisions that follow from these concepts."""
        decider, pieces = self.state.decider, []
        for start in range(0, max(len(seen.rows), 1), decider.step):
            some = seen.part(slice(start, start + decider.step))
            logits = self.selector.logits(some)
            decided = decider(some.concepts, logits)
            scores = self.selector.scores(some, logits, decided)
            overruled = None
            if self.state.rulebook.has_classifier:
                overruled = self.state.unguarded.decider(some.concepts, logits).tasks
                overruled = overruled != decided.tasks
            pieces.append((decided.selected, decided.tasks, decided.rules_only, *scores, overruled))
        *arrays, probability, overruled = (_joined(each) for each in zip(*pieces, strict=True))
        return Predictions(
            self.perceiver.vocabulary,
            seen.rows,
            seen.concepts,
            *arrays,
            concept_probabilities=seen.probabilities,
            probability=probability,
            overruled=overruled,
            within_guards=self.state.within_guards,
        )

    def nothing(self) -> Predictions:
        """The predictions of no row at all, which still show what columns there are."""
        concepts = np.zeros((0, len(self.perceiver.vocabulary.concepts)), np.float32)
        embedding = np.zeros((0, self.selector.embedding_size), np.float32)
        read = concepts > 0, concepts, embedding, np.zeros((0, self.selector.score_count))
        return self.conclude(self.selector.scored(Perception(np.zeros(0, np.int64), *read)))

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
    def rulebook(self) -> Rulebook:
        """The rules, bound to the selector if the verifier can see into it."""
        return self.selector.bound(self.state.rulebook)

    @cached_property
    def concepts_read(self) -> frozenset[str]:
        """Those that the rules, the guards, the selector or arithmetic read."""
        rulebook = self.state.rulebook
        read = frozenset(self.selector.reads).union(*(task.concepts for task in rulebook.tasks))
        # A proof takes for granted that every derived number is computed, and is not 0 over 0.
        computed = (next(iter(rulebook.numbers[name].cuts)) for name in rulebook.arithmetic)
        return read.intersection(rulebook.concepts).union(computed)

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
    is_fitted_here = True  # whether it fits the selector, or was given it
    keeps_relations = False  # whether it learns so that `increasing` and its like are true
    shows_relations = False  # whether the verifier can tell if they are

    @property
    @abstractmethod
    def parts(self) -> Parts:
        """The same object for as long as nothing changes."""

    @abstractmethod
    def take(self, state: RuleState) -> None:
        """Have these rules from now on."""

    def configure(self, settings: Settings) -> None:
        """Learn with these settings from now on."""
        settings.mistake_costs(self.vocabulary)  # Raises if a cost names no task.
        self.settings = settings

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

    def saved(self) -> Callable[[], None]:
        """A function to call once, which puts the learner back as it is now.

        A learner that changes an attribute in place, such as a network, must also copy that.
        """
        before = dict(vars(self))
        return lambda: vars(self).update(before)

    @abstractmethod
    def stored(self) -> Stored:
        """Its share of a run folder."""

    def single_epoch(self, rows: Labelled, validation: Labelled | None, watch: Watch) -> Epoch:
        """Learning that has no epochs counts as one, whose loss is the share of errors."""
        loss = 1 - self.parts.accuracy(rows)
        held_out = 1 - self.parts.accuracy(validation) if validation else None
        if watch.on_epoch:
            reported = loss if held_out is None else held_out
            watch.on_epoch(EpochReport(1, loss, 0.0, reported, 1 - reported))
        return Epoch(loss, held_out)

    def narrow(self, names: Vocabulary) -> None:
        """Take a vocabulary that lacks some given concepts, which nothing reads."""
        raise NotImplementedError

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
