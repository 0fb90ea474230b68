"""Training to a specification.

Guards meet whatever it says of concepts and tasks, and the rules learn the rest. What it says of
the rules themselves takes a repair, which is judged by the training rows that it loses.

If guards or a repair cost a trained model accuracy, it trains on with them in place, and is then
checked and repaired again. The most accurate model that passed is kept, so the result is never one
that was trained after its last check.
"""

import logging
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from cmr_model.core.errors import RequirementError
from cmr_model.core.evaluation import accuracy
from cmr_model.core.predictions import Predictions
from cmr_model.core.progress import Epoch, Step
from cmr_model.learn.neural import edits, fitting
from cmr_model.learn.neural.applying import apply, extend
from cmr_model.learn.neural.baseline import Baseline
from cmr_model.learn.neural.cmr import CMR
from cmr_model.learn.neural.examples import Examples
from cmr_model.learn.neural.export import export
from cmr_model.learn.neural.slots import Role
from cmr_model.learn.neural.tuning import tune_selector
from cmr_model.model.enforcement import Enforcement, by_frequency, constant_tasks, measuring
from cmr_model.model.specification import Specification
from cmr_model.torch_state import seeded
from cmr_verify import Edit, NoRepairError, Repair, Report, UnknownError
from cmr_verify.toolkit import Guards, find_repair, operands

_ROUNDS = 3
_MONOTONE = (
    "a neural selector may choose otherwise at any threshold, and no guard compares two inputs: "
    "train a rule list on a table, with --selector rules"
)
_STEERING = {
    "independent": "train with --hide for those concepts, or enforce rules_ignore; "
    "no other requirement may name them",
    "increasing": _MONOTONE,
    "decreasing": _MONOTONE,
}
_log = logging.getLogger(__name__)


@dataclass
class Enforcer:
    """Brings one model to pass a specification, with a free selector."""

    model: CMR
    predict: Callable[[Examples], Predictions]
    specification: Specification
    examples: Examples
    validation: Examples | None
    allow_dropping: bool
    on_step: Callable[[Step], None] | None

    def run(
        self, test: Examples | None, first_fit: Callable[[], object] | None
    ) -> tuple[Enforcement, list[Epoch]]:
        """`first_fit` trains a model that is not trained yet.

        The `test` examples only measure the cost. The model is chosen without them.
        """
        measured, which = measuring(self.examples, self.validation, test)
        guards, target = Guards(), None
        hidden: tuple[str, ...] = ()
        if first_fit:
            hidden = self.specification.hidden(self.model.vocabulary)
            guards, before = self._train_within_guards(first_fit, hidden, measured)
        else:
            before, target = self._accuracy(measured), self._tuning_accuracy()
            if not (report := self._check()).ok:
                _require_steerable(report)
                guards = self._guard()
        # Taken now: the rules that a repair freezes are open to a later one, unlike the user's.
        self._allowed = self.model.slots.allowed().cpu().numpy()
        made, history = self._alternate(self._tuning_accuracy() if target is None else target)
        if not (report := self._check()).ok:
            raise RequirementError.unproved(report)
        notes = (*guards.warnings, *constant_tasks(self.predict(self.examples), self.examples))
        after = self._accuracy(measured)
        return Enforcement(made, before, after, report, which, guards.all, hidden, notes), history

    def _train_within_guards(
        self, fit: Callable[[], object], hidden: tuple[str, ...], measured: Examples
    ) -> tuple[Guards, float]:
        """The guards, and the accuracy without the specification."""
        model, names = self.model, self.model.vocabulary
        relations = self.specification.relations(names)
        seen = not names.hidden(hidden) <= names.hidden(model.settings.hide)
        for each in relations:
            if each.kind in _STEERING and (seen or each.kind != "independent"):
                fact = f"{each.statement} depends on the selector, which cannot be held to it"
                raise RequirementError(fact, _STEERING[each.kind])
        baseline = Baseline(model, export(model), hidden)
        guards = self._guard()
        for each in (each for each in relations if each.kind == "rules_ignore"):
            for task in export(model).needed([each.task]):
                for name in each.concepts:
                    edits.forbid(model, name, (Role.POSITIVE, Role.NEGATIVE), task, None)
        fit()
        if guards.all or guards.classes or relations:
            return guards, baseline.accuracy(self.examples, self.validation, measured)
        return guards, self._accuracy(measured)

    def _guard(self) -> Guards:
        defaults = by_frequency(self.model.vocabulary, self.examples)
        rulebook, guards = self.specification.guarded(export(self.model), defaults)
        with seeded(self.model.settings.seed, self.model.slots.capacity):
            extend(self.model, rulebook)
        return guards

    def _alternate(self, target: float) -> tuple[tuple[Edit, ...], list[Epoch]]:
        made, history = self._repair()
        reached = self._tuning_accuracy()
        for _ in range(_ROUNDS - 1):
            if reached >= target:
                break
            _log.info("that costs %.2f points: training on", 100 * (target - reached))
            restore = fitting.saved(self.model)
            trained = fitting.fit(
                self.model, self.examples, self.validation, False, on_step=self.on_step
            )
            try:
                more, tuned = self._repair()
            except (RequirementError, UnknownError):
                restore()
                break
            if (now := self._tuning_accuracy()) <= reached:
                restore()
                break
            made, history, reached = made + more, history + trained + tuned, now
        return made, history

    def _repair(self) -> tuple[tuple[Edit, ...], list[Epoch]]:
        """Leave the model passing, or raise."""
        report = self._check()
        if report.ok:
            return (), []
        if all(result.verdict != "violated" for result in report.results):
            raise RequirementError.unproved(report)
        _require_steerable(report)
        _log.info("searching for a repair")
        repair = self._cheapest(report)
        with seeded(self.model.settings.seed, self.model.slots.capacity):
            apply(self.model, repair.rulebook)
        if not (report := self._check()).ok:
            raise RequirementError.unproved(report)
        tuned = tune_selector(self.model, self.examples, self.validation, on_step=self.on_step)
        return repair.edits, tuned

    def _cheapest(self, failed: Report) -> Repair:
        rulebook, predictions = failed.rulebook, self.predict(self.examples)
        # With labels for outputs, a row is lost only if the rules had it right.
        labels = self.examples.tasks.numpy()
        truth = np.where(np.isnan(labels), predictions.tasks, labels == 1)
        trace = replace(predictions, tasks=truth).trace()
        files, timeout = self.specification.files(rulebook), self.specification.timeout
        try:
            return find_repair(
                rulebook, files, trace, self.allow_dropping, timeout, allowed=self._may_have
            )
        except NoRepairError as error:
            hint = f"{error.hint}. Frozen rules, and hidden or forbidden concepts, stay as they are"
            raise RequirementError(error.message, hint, failed) from None

    def _may_have(self, task: str, rule_id: int, concept: str, role: str) -> bool:
        names = self.model.vocabulary
        return bool(
            self._allowed[names.task(task), rule_id - 1, names.concept(concept), Role.named(role)]
        )

    def _check(self) -> Report:
        return self.specification.check(export(self.model))

    def _accuracy(self, examples: Examples) -> float:
        return accuracy(self.predict(examples).tasks, examples, self.model.vocabulary.exclusive)

    def _tuning_accuracy(self) -> float:
        return self._accuracy(self.validation or self.examples)


def _require_steerable(report: Report) -> None:
    """A free selector may pick apart for two inputs, so all rules would have to be made alike."""
    for result in report.results:
        relation = result.instance
        if relation is not None and relation.op in _STEERING:
            task, _ = operands(relation)
            if len(report.rulebook.task(task).rules) > 1:
                fact = f"{result.name} depends on the selector, which cannot be held to it"
                raise RequirementError(fact, _STEERING[relation.op], report)
