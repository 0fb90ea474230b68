"""Training to a specification: check, repair, and train on from the repaired rules.

A repair is judged by the training rows that it loses, and is put into the model at once. If that
costs accuracy, the whole model trains on with the repaired rules frozen, so that the others can
make up for them; they may then break a property, and are repaired in turn. The most accurate
model that passed is kept, so the result is never one that was trained after its last check.
"""

import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from cmr_model.cmr import fitting
from cmr_model.cmr.applying import apply
from cmr_model.cmr.export import export
from cmr_model.cmr.model import CMR
from cmr_model.cmr.slots import Role
from cmr_model.cmr.tuning import tune_selector
from cmr_model.core.errors import RequirementError
from cmr_model.core.evaluation import accuracy
from cmr_model.core.predictions import Predictions
from cmr_model.core.progress import Epoch, Step
from cmr_model.runtime.enforcement import Enforcement, require_share
from cmr_model.training.examples import Examples
from cmr_model.training.loop import seeded
from cmr_verify import Edit, NoRepairError, Repair, Report, UnknownError
from cmr_verify.toolkit import (
    Options,
    PathLike,
    find_repair,
    load_properties,
    operands,
    run_check,
    some_of,
)

_ROUNDS = 3
_log = logging.getLogger(__name__)


def require_readable(model: CMR, paths: Sequence[PathLike]) -> None:
    """Find mistakes in property files before training, when only experts' rules have ids."""
    outline = model.vocabulary.outline(rules=int(model.slots.ids.max()) + 3)
    for path in paths:
        load_properties(path, outline)


def _require_repairable(report: Report) -> None:
    """A free selector may pick apart for two inputs, so all rules would have to be made alike."""
    for result in report.results:
        relation = result.instance
        if relation is not None and relation.op in ("independent", "increasing", "decreasing"):
            task, _ = operands(relation)
            if len(report.rulebook.task(task).rules) > 1:
                fact = f"{result.name} depends on the selector, which no repair of rules can steer"
                hint = "train with --hide for those concepts, or enforce rules_ignore"
                raise RequirementError(fact, hint, report)


@dataclass
class Enforcer:
    """Brings one trained model to pass some property files, with a free selector."""

    model: CMR
    predict: Callable[[Examples], Predictions]
    paths: Sequence[PathLike]
    examples: Examples
    validation: Examples | None
    allow_dropping: bool
    timeout: float | None
    on_step: Callable[[Step], None] | None

    def __post_init__(self) -> None:
        # Taken now: the rules that a repair freezes are open to a later one, unlike the user's.
        self._allowed = self.model.slots.allowed().cpu().numpy()

    def run(self, test: Examples | None, limit: float | None) -> tuple[Enforcement, list[Epoch]]:
        """The `test` examples only measure the cost. The model is chosen without them."""
        require_share(limit)
        measured = test or self.validation or self.examples
        which = "held-out" if test else "validation" if self.validation else "training"
        before = self._accuracy(measured)
        edits, history = self._alternate()
        if not (report := self._check()).ok:
            raise RequirementError.unproved(report)
        done = Enforcement(edits, before, self._accuracy(measured), report, which)
        if limit is not None and done.accuracy_loss > limit:
            raise RequirementError(
                f"the specification costs {100 * done.accuracy_loss:.2f} points of accuracy "
                f"({before:.2%} to {done.accuracy_after:.2%}), and the limit is {100 * limit:g}",
                f"it takes these edits: {some_of(edits, 5)}",
            )
        return done, history

    def _alternate(self) -> tuple[tuple[Edit, ...], list[Epoch]]:
        tuning = self.validation or self.examples
        target = self._accuracy(tuning)
        edits, history = self._repair()
        reached = self._accuracy(tuning)
        for _ in range(_ROUNDS - 1):
            if reached >= target:
                break
            _log.info("the repair costs %.2f points: training on", 100 * (target - reached))
            restore = fitting.saved(self.model)
            trained = fitting.fit(
                self.model, self.examples, self.validation, False, on_step=self.on_step
            )
            try:
                more, tuned = self._repair()
            except (RequirementError, UnknownError):
                restore()
                break
            if (now := self._accuracy(tuning)) <= reached:
                restore()
                break
            edits, history, reached = edits + more, history + trained + tuned, now
        return edits, history

    def _repair(self) -> tuple[tuple[Edit, ...], list[Epoch]]:
        """Leave the model passing, or raise."""
        report = self._check()
        if report.ok:
            return (), []
        if all(result.verdict != "violated" for result in report.results):
            raise RequirementError.unproved(report)
        _require_repairable(report)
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
        files = [load_properties(path, rulebook) for path in self.paths]
        try:
            return find_repair(
                rulebook, files, trace, self.allow_dropping, self.timeout, allowed=self._may_have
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
        rulebook = export(self.model)
        files = [load_properties(path, rulebook) for path in self.paths]
        return run_check(rulebook, files, Options(strict=True, timeout=self.timeout))

    def _accuracy(self, examples: Examples) -> float:
        return accuracy(self.predict(examples).tasks, examples, self.model.vocabulary.exclusive)
