"""The learner of models whose selector is a classifier, and the file that it keeps."""

import json
import logging
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np
import safetensors.numpy

from cmr_model.core.progress import Epoch, Watch
from cmr_model.core.samples import Labelled, Samples
from cmr_model.core.settings import Settings
from cmr_model.core.vocabulary import Vocabulary
from cmr_model.data.columns import Score
from cmr_model.learn.classifiers.boosting import boosted
from cmr_model.learn.classifiers.importing import Imported
from cmr_model.model import runs
from cmr_model.model.classifiers import GivenScores, Trees
from cmr_model.model.parts import Learner, Parts, Stored
from cmr_model.model.perceivers import GivenConcepts, Perceiver
from cmr_model.model.rulebooks import with_tasks
from cmr_model.model.state import RuleState
from cmr_verify import InputError, Rule, Selector, Task
from cmr_verify.toolkit import Ensemble, Output, Tree, sha256

_FORMAT, _VERSION = "cmr-classifier", 1
_log = logging.getLogger(__name__)


def _empty_rules(names: Vocabulary, yes_wins_ties: bool = False) -> RuleState:
    """Each task has one rule that always says yes, and one that says no. The first wins a tie."""
    rules = Rule(1), Rule(2, never=True)
    tasks = (Task(name, rules if yes_wins_ties else rules[::-1]) for name in names.tasks)
    return RuleState(with_tasks(names.outline(), *tasks), dict.fromkeys(names.tasks, 2), False)


class _ClassifierLearner(Learner):
    """No rule is learned."""

    _state: RuleState
    _parts: Parts | None = None

    def take(self, state: RuleState) -> None:
        self._state, self._parts = state, None

    def tune(
        self, rows: Labelled, validation: Labelled | None, history: Sequence[Epoch], watch: Watch
    ) -> list[Epoch]:
        return [self.single_epoch(rows, validation, watch)]

    def narrow(self, names: Vocabulary) -> None:
        self.vocabulary = names
        self.take(self.parts.state.narrowed(names))

    def _stored(self, arrays: dict[str, Any], **more: Any) -> bytes:
        header = {"version": _VERSION, **self.parts.state.to_json(), **more}
        return safetensors.numpy.save(arrays, {_FORMAT: json.dumps(header)})

    def _restore(self, data: bytes) -> dict[str, Any]:
        """Take the rules from the file that `stored` gave, and give the rest of its header."""
        _, header = runs.read_weights(data, _FORMAT, _VERSION)
        self.take(RuleState.from_json(header, is_list=False))
        return header


class TreeLearner(_ClassifierLearner):
    """Fits boosted trees on concepts that are given, or keeps trees that were `imported`."""

    shows_relations = True

    def __init__(
        self, vocabulary: Vocabulary, settings: Settings, imported: Imported | None = None
    ) -> None:
        self.vocabulary, self.settings = vocabulary, settings
        self.keeps_relations = self.is_fitted_here = imported is None
        stump = Tree([()], [-1], [-1], [0.0])
        self._ensemble = Ensemble.of([stump], [Output(vocabulary.tasks[0])])
        self._tilt: list[float] = []
        if imported:
            self._ensemble = imported.ensemble
        self.take(_empty_rules(vocabulary, bool(imported and imported.yes_wins_ties)))

    @property
    def parts(self) -> Parts:
        if self._parts is None:
            read = self._state.rulebook.in_order(self._ensemble.inputs)
            rulebook = replace(self._state.rulebook, selector=Selector(tuple(read)))
            state, trees = self._state.having(rulebook), Trees(rulebook, self._ensemble, self._tilt)
            self._parts = Parts(GivenConcepts(self.vocabulary), state, trees)
        return self._parts

    def fit(
        self, rows: Labelled, validation: Labelled | None, history: Sequence[Epoch], watch: Watch
    ) -> list[Epoch]:
        if self.is_fitted_here:
            _log.info("fitting trees to %s rows", f"{len(rows):,}")
            self._boost(Samples.of(rows))
        return [self.single_epoch(rows, validation, watch)]

    def _boost(self, rows: Samples) -> None:
        names, settings, state = self.vocabulary, self.settings, self._state
        for task, labels in zip(names.tasks, rows.tasks.T, strict=True):
            if np.isnan(labels).all():
                raise InputError(f'there are no task labels to train on for "{task}"')
        units = [[task.name for task in unit] for unit in state.rulebook.units]
        given = rows.inputs == 1, rows.tasks, rows.weights
        hidden = names.hidden_names(settings.hide)
        found = boosted(names, units, *given, hidden, state.monotone, settings.seed)
        # A class whose mistakes cost more wins at lower odds, by the ratio of the costs.
        logs, tilt = np.log(settings.mistake_costs(names)), []
        for task, _ in found.outputs:
            at, (first, *rivals) = names.task(task), state.rulebook.unit_of[task]
            against = logs[1, names.task(first.name)] if rivals else logs[0, at]
            tilt.append(float(logs[1, at] - against))
        self._ensemble, self._tilt = replace(found, base=found.base + tilt), tilt
        self.take(state)

    def accuracy_afresh(
        self,
        state: RuleState,
        settings: Settings,
        rows: Labelled,
        validation: Labelled | None,
        test: Labelled,
    ) -> float:
        is_same = (state.monotone, settings.hide) == (self._state.monotone, self.settings.hide)
        if is_same or not self.is_fitted_here:
            return self.parts.unguarded().accuracy(test)
        twin = TreeLearner(self.vocabulary, settings)
        twin.take(state)
        twin._boost(Samples.of(rows))
        return twin.parts.accuracy(test)

    def stored(self) -> Stored:
        trees = sha256(self._ensemble.to_bytes())
        more = {"trees_sha256": trees, "tilt": self._tilt, "imported": not self.is_fitted_here}
        return Stored(self._stored({}, **more), {"version": runs.VERSION})

    def restored(self, data: bytes, trees: bytes) -> Self:
        """Take what `stored` gave, and the file of trees that it names."""
        header = self._restore(data)
        if sha256(trees) != header["trees_sha256"]:
            raise InputError("the run's file of trees is not the one that its weights name")
        self._ensemble, self._tilt = Ensemble.from_bytes(trees), header["tilt"]
        self.keeps_relations = self.is_fitted_here = not header["imported"]
        return self


class ScoreLearner(_ClassifierLearner):
    """The selector is the score `columns`. If concepts are predicted, `network` learns them."""

    is_fitted_here = False

    def __init__(
        self, vocabulary: Vocabulary, settings: Settings, columns: Sequence[Score], network: Any
    ) -> None:
        self.vocabulary, self.settings = vocabulary, settings
        self._columns, self.network = columns, network
        self.take(_empty_rules(vocabulary))

    @property
    def parts(self) -> Parts:
        seeing: Perceiver | None = self.network and self.network.parts.perceiver
        if self._parts is None or seeing not in (None, self._parts.perceiver):
            # The scores may rest on anything, so two inputs never count as looking the same.
            rulebook = replace(self._state.rulebook, selector=Selector("embedding"))
            perceiver, state = (
                seeing or GivenConcepts(self.vocabulary),
                self._state.having(rulebook),
            )
            self._parts = Parts(perceiver, state, GivenScores(rulebook, self._columns))
        return self._parts

    @property
    def device(self) -> str:
        return str(self.network.device) if self.network else "cpu"

    def configure(self, settings: Settings) -> None:
        super().configure(settings)
        if self.network:
            self.network.configure(replace(settings, selector="concepts"))

    def saved(self) -> Callable[[], None]:
        own, networks = super().saved(), self.network and self.network.saved()

        def restore() -> None:
            own()
            if networks:
                networks()

        return restore

    def fit(
        self, rows: Labelled, validation: Labelled | None, history: Sequence[Epoch], watch: Watch
    ) -> list[Epoch]:
        if self.network is None:
            return [self.single_epoch(rows, validation, watch)]
        return list(self.network.fit_concepts(rows, validation, history, watch))

    def accuracy_afresh(
        self,
        state: RuleState,
        settings: Settings,
        rows: Labelled,
        validation: Labelled | None,
        test: Labelled,
    ) -> float:
        return self.parts.unguarded().accuracy(test)

    def set_threshold(self, concept: str, probability: float) -> None:
        if self.network is None:
            super().set_threshold(concept, probability)
        self.network.set_threshold(concept, probability)

    def reading(self) -> dict[str, Any]:
        return dict(self.network.reading()) if self.network else super().reading()

    def probe(self) -> dict[str, Any]:
        return dict(self.network.probe()) if self.network else {}

    def sha256(self, reading_sha256: str) -> str:
        seeing = self.network.sha256(reading_sha256) if self.network else ""
        return sha256(self.parts.fingerprint + seeing)

    def stored(self) -> Stored:
        inner = self.network.stored() if self.network else Stored(safetensors.numpy.save({}))
        weights = self._stored(safetensors.numpy.load(inner.weights))
        return Stored(weights, {**inner.manifest, "version": runs.VERSION})

    def restored(self, manifest: Mapping[str, Any], data: bytes) -> Self:
        """Take what `stored` and `reading` gave."""
        self._restore(data)
        if self.network:
            self.network.restore(manifest, data)
        return self
