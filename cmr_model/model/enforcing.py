"""Training to a specification, for every kind of model.

Guards meet whatever it says of concepts and tasks, and the rules learn the rest. What it says of
the rules themselves takes a repair, which is judged by the training rows that it loses.

If guards or a repair cost a trained model accuracy, it trains on with them in place, and is then
checked and repaired again. The most accurate model that passed is kept, so the result is never one
that was trained after its last check.
"""

import logging
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from cmr_model.core import flags
from cmr_model.core.errors import RequirementError
from cmr_model.core.progress import Epoch, Watch
from cmr_model.core.samples import Labelled
from cmr_model.core.vocabulary import Vocabulary
from cmr_model.model.parts import Learner, Parts
from cmr_model.model.relations import Relations
from cmr_model.model.rulebooks import GUARD, with_last_resorts
from cmr_model.model.state import RuleState, literal_bans
from cmr_model.model.trends import with_monotone_guards
from cmr_verify import (
    Edit,
    Guard,
    InputError,
    NoRepairError,
    Report,
    Rulebook,
    UnknownError,
    UnmeetableError,
)
from cmr_verify.toolkit import Specification, column_of, some_of, special_codes

_MOST_RETRAININGS = 2
_GLANCE = 1000  # rows, which mostly show that no task is constant
_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Enforcement:
    """What it took to meet a specification, and what that cost.

    Attributes:
        edits: Those of any repair.
        accuracy_before: The accuracy without the specification.
        accuracy_after: The accuracy with it.
        report: The check that the model passes.
        measured_on: The rows behind both accuracies: "held-out", "validation" or "training".
        guards: Those that were added.
        hidden: The concepts and groups that it has the model hide.
        notes: The warnings that do not come from the check.
        examples: How many rows the accuracies rest on.
        probability_keeps: The statements about two inputs that are true of the estimated
            probability too.
    """

    edits: tuple[Edit, ...]
    accuracy_before: float
    accuracy_after: float
    report: Report
    measured_on: str = "held-out"
    guards: tuple[Guard, ...] = ()
    hidden: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()
    examples: int = 0
    probability_keeps: tuple[str, ...] = ()

    @property
    def accuracy_loss(self) -> float:
        """As a share of the examples: 0.01 is one point. It may be negative."""
        return round(self.accuracy_before - self.accuracy_after, 12)

    @property
    def warnings(self) -> list[str]:
        """What the user should know, although the model passes."""
        checked = (text for each in self.report.results for text in each.warnings)
        idle = (
            []
            if self.report.strict
            else [
                f"check and {flags.require} refuse a vacuous statement: if it is meant, write a -> "
                "b as !a | b"
            ]
        )
        return list(dict.fromkeys([*self.notes, *checked, *idle]))

    def require_within(self, limit: float | None) -> None:
        """Raise if more than this share of accuracy was lost."""
        if limit is not None and self.accuracy_loss > limit:
            steps = [*self.guards, *self.edits, *(f"hide {name}" for name in self.hidden)]
            raise RequirementError(
                f"the specification costs {100 * self.accuracy_loss:.2f} points of accuracy "
                f"({self.accuracy_before:.2%} to {self.accuracy_after:.2%}), "
                f"and the limit is {100 * limit:g}",
                f"it takes: {some_of(steps, 5)}",
            )


class _Guarded(NamedTuple):
    """What the specification's statements about one input have added to a model."""

    all: tuple[Guard, ...] = ()
    has_classes: bool = False
    warnings: tuple[str, ...] = ()


@dataclass
class Enforcer:
    """Brings one learner's model to pass a specification, with a free selector."""

    learner: Learner
    specification: Specification
    rows: Labelled
    validation: Labelled | None
    allow_dropping: bool
    timeout: float | None
    watch: Watch

    def run(
        self, history: Sequence[Epoch], test: Labelled | None
    ) -> tuple[Enforcement, list[Epoch]]:
        """What it took, and the new epochs. A model with no `history` is trained within guards.

        The `test` rows only measure the cost. The model is chosen without them.
        """
        measured, word = self._measured(test)
        learner, free, settings = self.learner, self._state, self.learner.settings
        self._history = list(history)
        guards, hidden, target = _Guarded(), tuple[str, ...](), None
        if history:
            before, target = learner.parts.accuracy(measured), self._tuning_accuracy()
        outline = learner.vocabulary.outline()
        relations = self._relations = Relations(
            self.specification.relations(free.rulebook), learner
        )
        relations.require_within_reach(is_trained=bool(history))
        if not history or self._needs_guards():
            hidden = self.specification.hidden(outline) if learner.is_fitted_here else ()
            guards = self._constrain(hidden)
            if not history or learner.keeps_relations:  # Only its learning can keep them.
                self._history += learner.fit(self.rows, self.validation, history, self.watch)
                target = None
        if not history and (guards.all or guards.has_classes or relations.all):
            _log.info("training without the requirements, to measure what they cost")
            shown = learner.vocabulary.hidden_names(hidden)
            bans = frozenset(ban for ban in free.bans if ban.concept not in shown)
            hide = tuple(sorted(learner.vocabulary.hidden_names(settings.hide) - shown))
            start = replace(free, bans=bans), replace(settings, hide=hide)
            before = learner.accuracy_afresh(*start, self.rows, self.validation, measured)
        elif not history:
            before = learner.parts.accuracy(measured)
        edits, report = self._repair_and_recover(target)
        kept = relations.kept_by_estimates()
        premises = self.specification.premises(outline)
        doubts = relations.notes(kept, premises.assumed)
        blanks = _blanks_passed_over(premises.passing_over_blanks(), learner.vocabulary, self.rows)
        constant = _constant_tasks(learner.parts, self.rows)
        done = Enforcement(
            edits,
            before,
            learner.parts.accuracy(measured),
            report,
            word,
            _guards_added(guards.all, free.rulebook, report.rulebook),
            hidden,
            (*guards.warnings, *doubts, *blanks, *constant),
            len(measured),
            tuple(name for name in kept if kept[name]),
        )
        return done, self._history[len(history) :]

    @property
    def _state(self) -> RuleState:
        return self.learner.parts.state

    def _measured(self, test: Labelled | None) -> tuple[Labelled, str]:
        if test:
            return test, "held-out"
        return (self.validation, "validation") if self.validation else (self.rows, "training")

    def _tuning_accuracy(self) -> float:
        return self.learner.parts.accuracy(self.validation or self.rows)

    def _check(self) -> Report:
        return self.specification.check_learned(self.learner.parts.rulebook, self.timeout).report

    def _needs_guards(self) -> bool:
        """A model that passes still does if its probabilities were not fitted to the relations."""
        report, learner = self._check(), self.learner
        if not learner.shows_relations:
            self._relations.require_repairable(report)
        return not report.ok or (learner.keeps_relations and not self._relations.are_heeded)

    def _constrain(self, hidden: Sequence[str]) -> _Guarded:
        """Give the learner the guards, and the bans and demands that stand for the relations."""
        learner, state, names = self.learner, self._state, self.learner.vocabulary
        skeleton, guards = self._guarded(state.skeleton())
        bans = []
        if learner.shows_relations:
            monotone = self._relations.demands
            skeleton = with_monotone_guards(skeleton, self._relations.trends)
            earlier = (each for each in state.monotone if each not in monotone)
            state = replace(state, monotone=(*monotone, *earlier))
            if state.is_list:
                bans += literal_bans(names.tasks, sorted(names.hidden_names(hidden)))
            hide = tuple(dict.fromkeys((*learner.settings.hide, *hidden)))
            learner.configure(replace(learner.settings, hide=hide))
        state = state.guarded(skeleton)
        for each in self._relations.all:
            if each.kind == "rules_ignore":
                bans += literal_bans(state.rulebook.needed(each.tasks), each.concepts)
        learner.take(state.forbidding(bans))
        return guards

    def _guarded(self, rulebook: Rulebook) -> tuple[Rulebook, _Guarded]:
        """The rulebook with guards that meet the specification whatever is learned."""
        defaults = by_frequency(self.learner.vocabulary, self.rows)
        try:
            guards = self.specification.guards(rulebook, defaults, self.timeout)
        except UnmeetableError as error:
            raise RequirementError(error.message, error.hint) from error
        marked = tuple(
            replace(each, metadata={**each.metadata, GUARD: each.kind}) if each.priority else each
            for each in guards.all
        )
        guarded = with_last_resorts(replace(guards, all=marked).added_to(rulebook))
        return guarded, _Guarded(guards.all, bool(guards.classes), guards.warnings)

    def _repair_and_recover(self, target: float | None) -> tuple[tuple[Edit, ...], Report]:
        """Repair, and train on while the accuracy is below the target: by default, today's."""
        repairable = self._state  # What a repair freezes is open to the next, unlike the user's.
        report = self._check()
        if report.ok and target is None:
            return (), report
        target = self._tuning_accuracy() if target is None else target
        edits, report = self._repair(repairable, report)
        reached = self._tuning_accuracy()
        for _ in range(_MOST_RETRAININGS):
            if reached >= target:
                break
            _log.info("that costs %.2f points: training on", 100 * (target - reached))
            restore, history = self.learner.saved(), self._history.copy()
            watch = Watch(on_step=self.watch.on_step)
            self._history += self.learner.fit(self.rows, self.validation, history, watch)
            try:
                more, passed = self._repair(repairable, self._check())
                accuracy = self._tuning_accuracy()
            except (RequirementError, UnknownError):
                accuracy = reached
            if accuracy <= reached:
                restore()
                self._history = history
                break
            edits, report, reached = edits + more, passed, accuracy
        return edits, report

    def _repair(self, repairable: RuleState, failed: Report) -> tuple[tuple[Edit, ...], Report]:
        """Leave the model passing, or raise. Returns the edits, and the check that it passes."""
        if failed.ok:
            return (), failed
        self._relations.require_repairable(failed)
        if not any(result.verdict == "violated" for result in failed.results):
            raise RequirementError.unproved(failed)
        _log.info("searching for a repair")
        # With labels for outputs, a row is lost only if the rules had it right.
        said, labels = self.learner.parts.decide(self.rows), np.asarray(self.rows.tasks)
        trace = replace(said, tasks=np.where(np.isnan(labels), said.tasks, labels == 1)).trace()
        limits = self.allow_dropping, self.timeout
        try:
            repair = self.specification.repair(failed.rulebook, trace, *limits, repairable.may_have)
        except NoRepairError as error:
            if widening := some_of(self._relations.widening()):
                clash = f"it may clash with the other statements once {widening} is met too"
                raise RequirementError.unproved(failed, clash) from None
            hint = f"{error.hint}. Frozen rules, and hidden or forbidden concepts, stay as they are"
            raise RequirementError(error.message, hint, failed) from None
        self.learner.take(self._state.taking(repair.rulebook))
        watch = Watch(on_step=self.watch.on_step)
        self._history += self.learner.tune(self.rows, self.validation, self._history, watch)
        if not (report := self._check()).ok:
            raise RequirementError.unproved(report)
        return repair.edits, report


def require_share(limit: float | None) -> None:
    """Refuse a limit on the loss of accuracy that could not be passed, or was meant in points."""
    if limit is not None and not 0 <= limit < 1:
        fact = f"the largest loss of accuracy must be from 0 up to, but not, 1, not {limit}"
        raise InputError(fact, "it is a share: 0.01 is one point")


def by_frequency(names: Vocabulary, rows: Labelled) -> list[str]:
    """The tasks, from the one with the most positive labels."""
    counts = np.nansum(np.asarray(rows.tasks), 0)
    return [names.tasks[column] for column in (-counts).argsort(stable=True)]


def _blanks_passed_over(
    statements: Mapping[str, Sequence[str]], names: Vocabulary, rows: Labelled
) -> Iterator[str]:
    """A note for each concept of a blank, given the `statements` that say nothing of it."""
    for flag, passing in statements.items():
        count, column = (
            int((np.asarray(rows.concepts)[:, names.concept(flag)] == 1).sum()),
            column_of(flag),
        )
        what = "blank or a special code" if special_codes(str(column), names.concepts) else "blank"
        yield (
            f'"{column}" can be {what}, as in {count:,} of {len(rows):,} training rows, '
            f"and that is not provided for in {some_of(passing)}: only != and ! are true of a "
            f"blank. Say what it brings about, with missing({column})"
        )


def _constant_tasks(parts: Parts, rows: Labelled) -> Iterator[str]:
    """A note for each task that has one value on all these rows, while its labels have both."""
    some = parts.decide(rows.take(np.arange(min(len(rows), _GLANCE)))).tasks
    if (some.any(0) != some.all(0)).all():
        return
    said, labels = parts.decide(rows), np.asarray(rows.tasks).T
    for name, values, label in zip(said.vocabulary.tasks, said.tasks.T, labels, strict=True):
        if values.all() == values.any() and (label == 0).any() and (label == 1).any():
            value = "true" if values[0] else "false"
            yield f'"{name}" is left constant: it is {value} on every training row'


def _guards_added(planned: Iterable[Guard], before: Rulebook, after: Rulebook) -> tuple[Guard, ...]:
    """Those of the planned guards that stayed, and any more that a statement came to need."""

    def key(guard: Guard) -> object:
        return guard.kind, guard.task, frozenset(guard.positive), frozenset(guard.negative)

    def guards(rulebook: Rulebook) -> Iterator[Guard]:
        for task in rulebook.tasks:
            for rule in (*task.vetoes, *(r for r in task.rules if r.priority and not r.never)):
                yield Guard(task.name, rule.positive, rule.negative, rule.metadata, rule.priority)

    saved = {key(guard): guard for guard in guards(after)}
    stayed = [guard for guard in planned if saved.pop(key(guard), None)]
    old = {key(guard) for guard in guards(before) if "property" in guard.metadata}
    return *stayed, *(g for k, g in saved.items() if "property" in g.metadata and k not in old)
