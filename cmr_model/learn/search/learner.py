"""The learner of rule lists, and the file that it keeps."""

import json
import logging
from collections.abc import Sequence
from dataclasses import replace
from typing import Self

import numpy as np
import safetensors.numpy

from cmr_model.core.arrays import Bools, Floats
from cmr_model.core.progress import Epoch, Step, Watch
from cmr_model.core.samples import Labelled, Samples
from cmr_model.core.settings import Settings
from cmr_model.core.vocabulary import Vocabulary
from cmr_model.learn.search.learning import Learning
from cmr_model.model import runs
from cmr_model.model.measuring import measure
from cmr_model.model.parts import Learner, Parts, Stored
from cmr_model.model.perceivers import GivenConcepts
from cmr_model.model.rulebooks import with_tasks
from cmr_model.model.selectors import Odds, Priorities
from cmr_model.model.state import LITERAL_ROLES, RuleState, literal_bans
from cmr_verify import InputError
from cmr_verify.toolkit import MEASURED

_FORMAT, _VERSION = "cmr-rule-list", 2  # version 1, unless a ban is for a single rule
_STEPS = 100
_log = logging.getLogger(__name__)


class ListLearner(Learner):
    """Searches for a rule list on concepts that are given."""

    keeps_relations = shows_relations = True

    def __init__(self, vocabulary: Vocabulary, settings: Settings) -> None:
        self.vocabulary, self.settings = vocabulary, settings
        hidden = literal_bans(vocabulary.tasks, sorted(vocabulary.hidden_names(settings.hide)))
        self._perceiver = GivenConcepts(vocabulary)
        self._odds: dict[tuple[str, ...], Odds] = {}
        self.take(RuleState.empty_list(vocabulary).forbidding(hidden))

    @property
    def parts(self) -> Parts:
        return self._parts

    def take(self, state: RuleState) -> None:
        self._parts = Parts(self._perceiver, state, Priorities(state.rulebook, self._odds))

    # Learning

    def fit(
        self, rows: Labelled, validation: Labelled | None, history: Sequence[Epoch], watch: Watch
    ) -> list[Epoch]:
        _log.info("searching %s rows for rules", f"{len(rows):,}")
        state, learning = self.parts.state, self._learning(rows, watch)
        state = state.having(learning.learned(state.rulebook, state.last_ids)).conformed()
        self._odds = learning.odds
        self.take(_with_uses(state, learning.concepts, np.asarray(rows.tasks)))
        return [self.single_epoch(rows, validation, watch)]

    def tune(
        self, rows: Labelled, validation: Labelled | None, history: Sequence[Epoch], watch: Watch
    ) -> list[Epoch]:
        learning = self._learning(rows, watch)
        learning.calibrate(self.parts.state.rulebook)
        self._odds = learning.odds
        self.take(self.parts.state)
        return [self.single_epoch(rows, validation, watch)]

    def accuracy_afresh(
        self,
        state: RuleState,
        settings: Settings,
        rows: Labelled,
        validation: Labelled | None,
        test: Labelled,
    ) -> float:
        twin = ListLearner(self.vocabulary, settings)
        twin.take(state)
        twin.fit(rows, None, (), Watch())
        return twin.parts.accuracy(test)

    def _learning(self, rows: Labelled, watch: Watch) -> Learning:
        names, settings, state, samples = (
            self.vocabulary,
            self.settings,
            self.parts.state,
            Samples.of(rows),
        )
        for task, labels in zip(names.tasks, samples.tasks.T, strict=True):
            if np.isnan(labels).all():
                raise InputError(f'there are no task labels to train on for "{task}"')
        weights = np.ones(len(samples)) if samples.weights is None else samples.weights
        banned = np.zeros((len(names.tasks), len(LITERAL_ROLES), len(names.concepts)), bool)
        for task, concept, role, rule in state.bans:
            if rule is None and role in LITERAL_ROLES:
                banned[names.task(task), LITERAL_ROLES.index(role), names.concept(concept)] = True

        def progress(share: float) -> None:
            if watch.on_step:
                watch.on_step(Step(int(share * _STEPS), _STEPS))

        return Learning(
            names,
            samples.inputs == 1,
            samples.tasks,
            weights,
            settings.mistake_costs(names) * _balance(settings, samples.tasks, weights, names),
            banned.reshape(len(banned), -1),
            hidden=sorted(names.hidden(settings.hide)),
            monotone=state.monotone,
            # The search cannot keep a literal from one rule alone, so it leaves that rule be.
            pinned={(ban.task, ban.rule) for ban in state.bans if ban.rule is not None},
            most=settings.rules,
            growing=state.growing,
            seed=settings.seed,
            progress=progress,
        )

    def narrow(self, names: Vocabulary) -> None:
        columns = [self.vocabulary.concept(name) for name in names.concepts]
        width = len(self.vocabulary.concepts)
        self.vocabulary, self._perceiver = names, GivenConcepts(names)
        self._odds = {unit: odds.renumbered(columns, width) for unit, odds in self._odds.items()}
        self.take(self.parts.state.narrowed(names))

    # Storage

    def stored(self) -> Stored:
        """A safetensors file: the weights of the probabilities, and the rest in its header."""
        state = self.parts.state
        rules, last_ids, *rest = state.to_json().items()
        odds = [(unit, odds.concepts, odds.conjunctions) for unit, odds in self._odds.items()]
        version = _VERSION if any(ban.rule for ban in state.bans) else 1
        # In this order, since the hash of an earlier release's file must come out the same.
        header = dict([("version", version), rules, last_ids, ("odds", odds), *rest])
        weights = {f"odds.{at}": odds.weights for at, odds in enumerate(self._odds.values())}
        return Stored(
            safetensors.numpy.save(weights, {_FORMAT: json.dumps(header)}), {"version": 2}
        )

    def restored(self, data: bytes) -> Self:
        """Take the rules and the probabilities from the file that `stored` gave."""
        weights, header = runs.read_weights(data, _FORMAT, _VERSION)
        self._odds = {
            tuple(unit): Odds(tuple(concepts), tuple(map(tuple, rules)), weights[f"odds.{at}"])
            for at, (unit, concepts, rules) in enumerate(header["odds"])
        }
        self.take(RuleState.from_json(header, is_list=True))
        return self


def _with_uses(state: RuleState, concepts: Bools, labels: Floats) -> RuleState:
    """With metadata that say how many of these rows each rule decides, and how many rightly."""
    tasks, said = [], state.decider(concepts)
    for task, ids in zip(state.rulebook.tasks, said.selected.T, strict=True):
        rules = []
        for rule in task.rules:
            uses = {**rule.metadata, "uses": int((ids == rule.id).sum())}
            rules.append(replace(rule, metadata={} if rule.never else uses))
        tasks.append(replace(task, rules=tuple(rules)))
    state = state.having(with_tasks(state.rulebook, *tasks))
    book = state.rulebook
    measured = measure(book, concepts, said.tasks, said.selected, labels, "training rows")
    metadata = {**book.metadata, MEASURED: measured.to_json(book)}
    return replace(state, rulebook=replace(book, metadata=metadata))


def _balance(settings: Settings, labels: Floats, weights: Floats, names: Vocabulary) -> Floats:
    """`[2, T]`: "auto" lifts a rare class to half of an even share, and "full" to all of it."""
    counts = np.stack([weights @ (labels == y) for y in (0, 1)]).clip(1e-9)
    shares, even = counts / counts.sum(0), 1 / (len(names.tasks) if names.exclusive else 2)
    if settings.balance == "full":
        return np.asarray(even / shares)
    least = even / 2 if settings.balance == "auto" else 0
    return np.asarray(shares.clip(least, 1 - least) / shares)
