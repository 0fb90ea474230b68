"""A model whose every decision its rulebook allows. All kinds of them share this one class."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd

from cmr_model.assurance.calibration import Calibration
from cmr_model.core import evaluation
from cmr_model.core.errors import note
from cmr_model.core.predictions import Predictions
from cmr_model.core.progress import Epoch, EpochReport, Step, Watch
from cmr_model.core.samples import Labelled, Raw
from cmr_model.core.settings import Settings
from cmr_model.core.vocabulary import names_of
from cmr_model.data import files
from cmr_model.model import rulebooks, runs
from cmr_model.model.base import Model
from cmr_model.model.enforcing import Enforcement, Enforcer, by_frequency, require_share
from cmr_model.model.parts import Learner, Parts
from cmr_model.model.reader import Reader
from cmr_model.model.reasons import Explainer, Reason
from cmr_model.model.specification import Paths, Proof, Specification
from cmr_model.model.state import LITERAL_ROLES, ROLES, Ban, RuleState
from cmr_verify import InputError, Report, Rule, Rulebook
from cmr_verify.toolkit import (
    HASH_KEY,
    SELECTOR_FILE,
    PathLike,
    column_of,
    parse_rule,
    sha256,
    some_of,
)

STALE = "the model has changed since it was calibrated, so no decision is safe: calibrate it again"


class RuleModel(Model):
    """A model that is made of `Parts`. Its kind lies in the learner that makes them.

    Attributes:
        learner: Makes the parts.
        enforcement: What `train` has just done to meet a specification.
        calibration: The plausible concept values, if it has been calibrated.
    """

    _advice_for_a_mute_task: ClassVar[str]

    def __init__(self, learner: Learner) -> None:
        super().__init__(Reader(learner.vocabulary))
        self.learner = learner
        self.enforcement: Enforcement | None = None
        self.calibration: Calibration | None = None
        self._proof: Proof | None = None

    @property
    def settings(self) -> Settings:
        return self.learner.settings

    @property
    def device(self) -> str:
        return self.learner.device

    @property
    def parts(self) -> Parts:
        """The perceiver, the rules and the selector, as they are now."""
        return self.learner.parts

    @property
    def state(self) -> RuleState:
        """The rules as they are now, with their bans. It needs no training."""
        return self.parts.state

    @property
    def rulebook(self) -> Rulebook:
        """The rules that the model decides with now, ready for `cmr_verify`."""
        self.require_trained()
        return self._bound_rulebook(self.learner.stored().weights)

    # Deciding

    def predict(self, inputs: Any, set_concepts: Any = None) -> Predictions:
        """Decide on each input.

        Args:
            inputs: A table, an array, `Examples`, or a `Dataset` of inputs or of tuples.
            set_concepts: Overrides concepts: `{name: value}` for all rows, or an array
                `[rows, concepts]` with NaN where the prediction stands. The rest of a group
                takes its likeliest values that agree.
        """
        self.require_trained()
        parts = self.parts  # Taken once, since another thread may edit the model.
        proof, rows = self._proof_of(parts), None
        needed = self._needed(parts, proof)
        if needed is not None and isinstance(inputs, dict | list | pd.DataFrame):
            rows = self.reader.records(inputs, needed)
        if rows is None:
            rows = self.rows_to_decide(inputs)
        raw = getattr(rows, "raw", None) or Raw()
        raw.require_read(needed)
        predictions = parts.decide(rows, set_concepts)
        if proof is None:
            return predictions
        if set_concepts is not None or parts.perceiver.predicts:  # The numbers did not decide.
            raw = replace(raw, numbers={})
        predictions = proof.flag(predictions, raw)
        if self.calibration is None or set_concepts is not None:
            return predictions
        if not self.is_calibrated():
            note(STALE)
            return replace(predictions, safe=np.zeros(len(predictions), bool))
        safe = self.calibration.safe(proof.requirements, predictions, proof.report.rulebook)
        return replace(predictions, safe=safe & predictions.proved)

    def explain(self, inputs: Any, *, fixed: Iterable[str] = ()) -> list[tuple[Reason, ...]]:
        """For each row, a reason for each task or class set.

        Args:
            inputs: What `predict` takes, or the `Predictions` that it gave.
            fixed: Concepts, groups or columns to propose no change to. Hidden ones never get any.
        """
        said = inputs if isinstance(inputs, Predictions) else self.predict(inputs)
        names = self.vocabulary
        if said.vocabulary != names:
            raise InputError("these are the predictions of a model with other concepts or tasks")
        parts, held = self.parts, {*names_of(fixed), *names.hidden_names(self.settings.hide)}
        make = partial(Explainer, parts.state.rulebook, names.exclusive, sorted(held))
        return parts.kept("explainer", held, make)(said)

    def evaluate(self, examples: Any, set_concepts: Any = None) -> evaluation.Evaluation:
        """Score the decisions.

        Args:
            examples: A labelled table, `Examples`, or a `Dataset` of `(input, concepts, tasks)`.
            set_concepts: As for `predict`.
        """
        rows, left_out = self.rows_to_score(examples)
        rows, given = self.labelled(rows), not self.parts.perceiver.predicts
        predictions = self.predict(rows, set_concepts)
        return evaluation.evaluate(predictions, rows, self.state.rulebook, given).leaving_out(
            left_out
        )

    def labelled(self, data: Any) -> Any:
        """Labelled rows from a table, `Examples` or a `Dataset`, if they suit the model."""
        return self.parts.perceiver.labelled(self.rows_to_train_on(data))

    def needed_concepts(self) -> frozenset[str] | None:
        if not self.history:
            return None
        parts = self.parts
        return self._needed(parts, self._proof_of(parts))

    def _needed(self, parts: Parts, proof: Proof | None) -> frozenset[str] | None:
        if parts.perceiver.predicts or self.reader.schema is None:
            return None

        def find() -> frozenset[str] | None:
            names = parts.concepts_read.union(proof.assumed_concepts if proof else ())
            whole = files.whole_columns(self.preprocessing, names)
            return None if whole is None else frozenset(whole)

        return parts.kept("needed", (self.reader, proof), find)

    # Thresholds and calibration

    @property
    def thresholds(self) -> Mapping[str, float]:
        """Those that `set_threshold` has moved from a half."""
        return dict(self.learner.reading().get("thresholds", {}))

    def set_threshold(self, concept: str, probability: float) -> None:
        """Take a predicted `concept` for true above this `probability`.

        In a group, the odds of the values that have the concept are weighed so.
        """
        self.learner.set_threshold(concept, probability)

    def sha256(self) -> str:
        """Changes whenever the step from inputs to decisions may have."""
        return self.learner.sha256(self._reading_sha256())

    def is_calibrated(self) -> bool:
        """Whether it has a calibration that was made of the model as it is now."""
        return self.calibration is not None and self.calibration.state == self.sha256()

    # Training

    def fit(
        self,
        train: Any,
        validation: Any = None,
        *,
        checkpoint_dir: PathLike | None = None,
        on_step: Callable[[Step], None] | None = None,
        on_epoch: Callable[[EpochReport], None] | None = None,
        **settings: Any,
    ) -> Self:
        """Train, or go on training. If that fails or is interrupted, the model stays as it was.

        Args:
            train: A labelled table, `Examples`, or a `Dataset` of `(input, concepts, tasks)`.
            validation: The same, to pick the best epoch by. Without it, the last is kept.
            checkpoint_dir: Where a network keeps checkpoints, so that an interrupted call
                resumes when it is repeated. A rule list's search is too short to need any.
            on_step: Gets a `Step`, for a progress display.
            on_epoch: Gets an `EpochReport` after each epoch. A search counts as one.
            **settings: Fields of `Settings` to change from now on, except those that shape the
                model: `selector`, `hide` and `width`.
        """
        watch = Watch(checkpoint_dir, on_step, on_epoch)
        return self._train(self.learner.fit, train, validation, watch, settings)

    def tune_selector(
        self,
        train: Any,
        validation: Any = None,
        *,
        checkpoint_dir: PathLike | None = None,
        on_step: Callable[[Step], None] | None = None,
        on_epoch: Callable[[EpochReport], None] | None = None,
        **settings: Any,
    ) -> Self:
        """As `fit`, with its arguments, but the encoder and the rules stay exactly as they are.

        A rule list has no selector, and fits its probabilities.
        """
        self.require_trained()
        watch = Watch(checkpoint_dir, on_step, on_epoch)
        return self._train(self.learner.tune, train, validation, watch, settings)

    def _train(
        self,
        learn: Callable[..., list[Epoch]],
        train: Any,
        validation: Any,
        watch: Watch,
        settings: Mapping[str, Any],
    ) -> Self:
        rows, held_out = self._training_sets(train, validation)
        with self._undone_on_failure():
            self._configure(settings)
            self.history += learn(rows, held_out, self.history, watch)
        self._note_contradictions(rows)
        return self

    def _configure(self, changed: Mapping[str, Any]) -> None:
        settings = Settings.of({**asdict(self.settings), **changed})
        for name in ("selector", "hide", "width"):
            if getattr(settings, name) != getattr(self.settings, name):
                raise InputError(f"{name} shapes the model, so it cannot change once it is built")
        settings.require_use_for(changed)
        self.learner.configure(replace(settings, cost=self.reader.costs_by_task(settings.cost)))

    def _training_sets(self, train: Any, validation: Any) -> tuple[Any, Any]:
        rows = self.labelled(train)
        if np.isnan(np.asarray(rows.tasks)).all():
            raise InputError("there are no task labels to train on")
        held_out = None if validation is None else self.labelled(validation)
        if self.parts.perceiver.predicts:
            self.seen = self.seen.adding(rows, held_out)
        return rows, held_out

    @contextmanager
    def _undone_on_failure(self) -> Iterator[None]:
        """After Ctrl-C or a NaN loss, leave the model as it was rather than half trained."""
        restore, history = self.learner.saved(), self.history.copy()
        try:
            yield
        except BaseException:
            restore()
            self.history = history
            raise

    def _note_contradictions(self, rows: Labelled) -> None:
        found = self.state.guarding.contradicted(np.asarray(rows.concepts), np.asarray(rows.tasks))
        if numbers := np.asarray(rows.rows)[found].tolist():
            note(
                f"the guards rule out the labels of {len(numbers):,} of {len(rows):,} training "
                f"rows, where the data contradict the policy: {some_of(numbers, 5)}"
            )

    # Specifications

    def enforce(
        self,
        properties: Paths,
        train: Any,
        validation: Any = None,
        test: Any = None,
        *,
        max_accuracy_loss: float | None = None,
        allow_dropping: bool = False,
        timeout: float | None = 300,
        checkpoint_dir: PathLike | None = None,
        on_step: Callable[[Step], None] | None = None,
        on_epoch: Callable[[EpochReport], None] | None = None,
    ) -> Enforcement:
        """End with a trained model that passes property files, or raise and leave it as it was.

        Args:
            properties: One property file, or several.
            train, validation, checkpoint_dir, on_step, on_epoch: As for `fit`.
            test: The rows to measure the cost on; without them `validation`, or else `train`.
            max_accuracy_loss: Raise `RequirementError` if it costs more; 0.01 is one point.
            allow_dropping: Whether a repair may drop rules.
            timeout: Seconds for the guards, for each statement and for a repair.
        """
        require_share(max_accuracy_loss)
        specification, before = Specification(properties, timeout), self.state
        rows, held_out = self._training_sets(train, validation)
        test = None if test is None else self.labelled(test)
        watch = Watch(checkpoint_dir, on_step, on_epoch)
        enforcer = Enforcer(self.learner, specification, rows, held_out, allow_dropping, watch)
        with self._undone_on_failure():
            done, epochs = enforcer.run(self.history, test)
            done.require_within(max_accuracy_loss)
        self.history += epochs
        self._note_guards_on_banned(before)
        self._note_contradictions(rows)
        return done

    def require(
        self, properties: Paths, *, selector: str = "free", timeout: float | None = None
    ) -> Report:
        """Prove property files of this model, or raise `RequirementError`.

        From then on predictions say where an assumption fails, and if the model is changed it
        decides nothing until it has passed again. This replaces any earlier requirement.

        Args:
            properties: One property file, or several.
            selector: "free" proves them of any selector, and "exact" of this model's own.
            timeout: Seconds for each statement.
        """
        specification = Specification(properties, timeout)
        self._proof = Proof.of(specification, selector, self.parts, self.rulebook)
        return self._proof.report

    @property
    def proof(self) -> Report | None:
        """The check that `require` asked for, of the model as it is now."""
        proof = self.current_proof()
        return proof.report if proof else None

    def current_proof(self) -> Proof | None:
        """The same, with the files that it is about."""
        return self._proof_of(self.parts)

    def _proof_of(self, parts: Parts) -> Proof | None:
        proof = self._proof
        if proof is not None and proof.fingerprint != parts.fingerprint:
            rulebook = replace(parts.state.rulebook, metadata=self.rulebook.metadata)
            self._proof = proof = Proof.of(proof.specification, proof.selector, parts, rulebook)
        return proof

    # Editing rules

    def apply(self, rulebook: Rulebook | PathLike) -> list[tuple[str, int]]:
        """Take exactly the rules and guards of a `rulebook`, or of its file.

        New and edited rules are frozen. Follow it with `tune_selector`. A rule list ranks rules
        that leave a choice in the order of the rulebook.

        Returns:
            The task and id of each rule or veto that changed.
        """
        self.require_trained()
        edited = rulebook if isinstance(rulebook, Rulebook) else Rulebook.load(rulebook)
        before = self.state
        self._edit(before.taking(edited))
        if rulebooks.changes(edited, self.state.rulebook):
            note("rules that left a choice now have priorities of their own, in their order")
        return rulebooks.changes(before.rulebook, edited)

    def add_rule(self, text: str, *, frozen: bool = True) -> int:
        """Add an expert's rule, which is selected wherever it fires, and return its id.

        Args:
            text: A rule such as `apple <- red & !square`.
            frozen: Whether training must leave it as it is.
        """
        task, rule = parse_rule(text)
        return self.must(text) if rule.priority else self._add(task, [rule], frozen)[0]

    def add_tree(
        self, tree: Any, task: str, *, positive: Any = 1, frozen: bool = True
    ) -> list[int]:
        """Add a rule for each path of a decision tree to a positive leaf, and return their ids.

        Args:
            tree: A scikit-learn `DecisionTreeClassifier` that was fitted on the concepts.
            task: The task that gets the rules.
            positive: The tree's class that stands for the task.
            frozen: Whether training must leave them as they are.
        """
        rules = rulebooks.tree_rules(tree, self.vocabulary.concepts, positive)
        return self._add(task, rules, frozen)

    def veto(self, text: str) -> int:
        """Make a task false wherever a body is true: `go <- pedestrian`. Returns the veto's id."""
        task, veto = self._guard(text)
        self._edit(self.state.guarded(rulebooks.with_veto(self.state.skeleton(), task, veto)))
        return self.state.rulebook.task(task).vetoes[-1].id

    def must(self, text: str) -> int:
        """Make a task true wherever a body is and no veto: `stop <- red`. Returns the rule's id."""
        task, rule = self._guard(text)
        self._edit(self.state.guarded(rulebooks.with_must(self.state.skeleton(), task, rule)))
        return self.state.last_ids[task]

    def add_classes(self, default: str | None, tasks: Iterable[str] | None = None) -> None:
        """Make tasks the classes of one choice, so that exactly one of them is true.

        Args:
            default: The class where no rule fires. With None, the model abstains there.
            tasks: The classes; by default all tasks.
        """
        names, skeleton = (
            names_of(self.vocabulary.tasks if tasks is None else tasks),
            self.state.skeleton(),
        )
        columns = set(map(column_of, names))
        title = (columns.pop() if len(columns) == 1 else None) or "classes"
        while any(each.name == title for each in skeleton.classes):
            title += "'"
        self._edit(self.state.guarded(rulebooks.with_classes(skeleton, title, names, default)))

    def add_label_classes(self, rows: Labelled, abstain: bool = False) -> None:
        """Make a class set of each label's classes. Its default is the commonest in the rows."""
        names, schema = self.vocabulary, self.reader.schema
        if schema is not None:
            sets = [tuple(tasks) for tasks in schema.class_sets]
        else:
            sets = [tuple(names.tasks)] if names.exclusive else []
        if abstain and not sets:
            raise InputError("--abstain is for the classes of one target, and these tasks are not")
        for tasks in sets:
            default = next(task for task in by_frequency(names, rows) if task in tasks)
            self.add_classes(None if abstain else default, tasks)

    def freeze(self, task: str, rule: int, *, frozen: bool = True) -> None:
        """Keep the `task`'s rule of that id as it is in training; if not `frozen`, release it."""
        self._edit(self.state.freezing(self._task(task), rule, frozen))

    def remove(self, task: str, rule: int) -> None:
        """Take out the `task`'s rule of that id. The id is not used again."""
        self._edit(self.state.removing(self._task(task), rule))

    def forbid(
        self,
        concept: str,
        roles: str | Iterable[str] = LITERAL_ROLES,
        *,
        task: str | None = None,
        rule: int | None = None,
    ) -> None:
        """Forbid roles to a concept, now and in training. A forbidden literal leaves its rule.

        Args:
            concept: A concept or a group, or several with commas between them.
            roles: Any of "positive", "negative" and "irrelevant".
            task: Forbid them only in this task's rules.
            rule: Forbid them only in the task's rule of this id.
        """
        names, unwanted = self.vocabulary, {str(role).lower() for role in names_of(roles)}
        if not unwanted or not unwanted.issubset(ROLES):
            fact = f"{roles!r} is no role, nor a list of some"
            raise InputError(fact, f"the roles: {', '.join(ROLES)}")
        if rule is not None and task is None:
            raise InputError("a rule id needs its task")
        columns = names.expand(concept, with_missing=unwanted.issuperset(LITERAL_ROLES))
        bans = [
            Ban(name, names.concepts[column], role, rule)
            for name in (names.tasks if task is None else [self._task(task)])
            for column in columns
            for role in unwanted
        ]
        self._edit(self.state.forbidding(bans))

    def _edit(self, state: RuleState) -> None:
        before = self.state
        self.learner.take(state)
        self._note_guards_on_banned(before)

    def _task(self, name: str) -> str:
        return self.vocabulary.tasks[self.vocabulary.task(name)]

    def _add(self, task: str, rules: Iterable[Rule], frozen: bool) -> list[int]:
        state, task, ids = self.state, self._task(task), []
        for rule in rules:
            for name in rule.positive + rule.negative:
                self.vocabulary.concept(name)
            state = state.adding(task, rule, frozen)
            ids.append(state.last_ids[task])
        self._edit(state)
        return ids

    def _guard(self, text: str) -> tuple[str, Rule]:
        task, rule = parse_rule(text)
        task, rulebook = self._task(task), self.state.rulebook
        for name in set(rule.positive + rule.negative).difference(self.vocabulary.tasks):
            self.vocabulary.concept(name)
        if rule.priority < 0:
            raise InputError("a rule of priority below 0 is added by `apply`, with its class set")
        if not rulebooks.can_fire(rule, rulebook):
            raise InputError(f"the guard {text} is true of no input, and would do nothing")
        rivals = (rule for each in rulebook.unit_of[task] for rule in each.rules)
        sources = (rule.metadata.get("property") for rule in rivals if rule.priority > 0)
        if enforced := dict.fromkeys(filter(None, sources)):
            note(f"this guard may overrule those for {some_of(enforced, 3)}: check again")
        return task, rule

    def _note_guards_on_banned(self, before: RuleState) -> None:
        """A guard may read what rules may not, since a specification can demand it."""
        state, found = self.state, set[str]()
        for task in state.rulebook.tasks:
            guards = (*task.vetoes, *filter(state.is_guard, task.rules))
            read = {name for guard in guards for name in guard.positive + guard.negative}
            if new := read - before.rulebook.task(task.name).concepts:
                found |= new & state.banned_concepts(task.name)
        if found:
            names = some_of(state.rulebook.in_order(found))
            note(f"a guard reads {names}, which is hidden or forbidden")

    # Reporting

    def facts(self, folder: Path) -> dict[str, str]:
        able = sum(_rules_that_can_fire(self.state.rulebook).values())
        return {"rules that can fire": f"{able:,}", "rulebook": str(folder / runs.RULEBOOK)}

    def cautions(self) -> Iterator[str]:
        able = _rules_that_can_fire(self.state.rulebook)
        if mute := [task for task in able if not able[task]]:
            is_edited = len(self.provenance.get("commands", ())) > 1
            advice = (
                "Add one with `cmr-model edit --add`" if is_edited else self._advice_for_a_mute_task
            )
            yield f"no rule can fire for {some_of(mute)}. {advice}"

    # Storage

    def save(self, folder: PathLike, *, overwrite: bool = False) -> None:
        """Write a run to the `folder`. One that is there is replaced only with `overwrite`.

        Under `torchrun`, process 0 writes.
        """
        self.require_trained()
        stored = self.learner.stored()
        rulebook = self._bound_rulebook(stored.weights)
        manifest = {"settings": asdict(self.settings), **stored.manifest, **self.learner.reading()}
        contents: dict[str, str | bytes] = {runs.RULEBOOK: rulebook.dumps()}
        if selector := self.parts.selector.file():
            contents[SELECTOR_FILE] = selector
        if self.calibration:
            contents[runs.CALIBRATION] = self.calibration.dumps()
        self._write(folder, overwrite, manifest, stored.weights, contents)

    def _bound_rulebook(self, weights: bytes) -> Rulebook:
        """The rulebook, with the hashes that tie it to all else that decides."""
        hashes = {"weights_sha256": sha256(weights)}
        if selector := self.parts.selector.file():
            hashes[HASH_KEY] = sha256(selector)
        hashes[runs.READING_KEY] = self._reading_sha256()
        return replace(self.state.rulebook, metadata={**self.provenance, **hashes})

    def _reading_sha256(self) -> str:
        names = {"vocabulary": self.vocabulary.to_json(), "preprocessing": self.preprocessing}
        return runs.reading_sha256({**self.learner.reading(), **names})

    def _check_run(self, folder: PathLike, manifest: Mapping[str, Any]) -> None:
        """End the loading of a run, if the files that a proof is about are this model's."""
        own = self.state.rulebook
        runs.require_bound(Path(folder), manifest, own, self.parts.selector.file())
        self.calibration = runs.read_calibration(Path(folder), own)


def _rules_that_can_fire(rulebook: Rulebook) -> dict[str, int]:
    return {
        task.name: sum(rulebooks.can_fire(rule, rulebook) for rule in task.rules)
        for task in rulebook.tasks
    }
