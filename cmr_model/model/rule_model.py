"""A model whose every decision its rulebook allows. All kinds of them share this one class."""

from abc import abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, nullcontext
from dataclasses import asdict, replace
from functools import partial
from itertools import compress
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd

from cmr_model.assurance.calibration import Calibration
from cmr_model.core import evaluation
from cmr_model.core.errors import NoDecisionError, note
from cmr_model.core.labels import MODEL_LABELLED, label_facts
from cmr_model.core.predictions import Predictions
from cmr_model.core.progress import Epoch, EpochReport, Step, Watch
from cmr_model.core.samples import Labelled, Raw, Samples, as_array, is_labelled
from cmr_model.core.settings import Settings
from cmr_model.core.vocabulary import names_of
from cmr_model.data.layout import Layout
from cmr_model.data.schema import Schema
from cmr_model.data.sources import holds_arrays, is_source
from cmr_model.model import rulebooks, runs
from cmr_model.model.editing import Editable
from cmr_model.model.enforcing import Enforcement, Enforcer, require_share
from cmr_model.model.frames import decision_frame
from cmr_model.model.notebook import rules_html
from cmr_model.model.parts import Learner, Parts
from cmr_model.model.proofs import (
    DROPPING,
    Attempt,
    Proof,
    passed,
    require_arithmetic_kept,
    undefined_rows,
)
from cmr_model.model.reader import Needs, Reader
from cmr_model.model.reasons import Explainer, Reason
from cmr_model.model.state import RuleState
from cmr_verify import InputError, Report, Rulebook
from cmr_verify.toolkit import (
    Checked,
    PathLike,
    Paths,
    Specification,
    sha256,
    some_of,
)

STALE = "the model has changed since it was calibrated, so no decision is safe: calibrate it again"


class RuleModel(Editable):
    """A model that is made of `Parts`. Its kind lies in the learner that makes them.

    Attributes:
        learner: Makes the parts.
        specification: The property files that it was trained to, and is held to.
        enforcement: What `train` has just done to meet a specification.
        alternative: How a plain classifier compares, if `train` was asked for a `baseline`.
        training_record: JSON with what `train` found out, for the page of `assure`.
        calibration: The plausible concept values, if it has been calibrated.
        unlabelled: The concepts that its encoder was given no label of.
    """

    def __init__(self, learner: Learner) -> None:
        super().__init__(Reader(learner.vocabulary))
        self.learner = learner
        self.specification = None
        self.enforcement: Enforcement | None = None
        self.alternative: Any = None
        self.training_record: Mapping[str, Any] | None = None
        self.calibration: Calibration | None = None
        self.unlabelled: frozenset[str] = frozenset()
        self._required: tuple[Specification, float | None, str] | None = None
        self._is_changing = False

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
        return self.parts.state

    @property
    def rulebook(self) -> Rulebook:
        """The rules that the model decides with now, ready for `cmr_verify`."""
        self.require_trained()
        return self._bound_rulebook(self.parts, self.learner.stored().weights)

    # Deciding

    def predict(self, inputs: Any, set_concepts: Any = None) -> Predictions:
        """Decide on each input, or raise `InputError` if some row can get no decision.

        That is a row which cannot be read, or which lies outside the model's proof.

        Args:
            inputs: A table, an array, `Examples`, or a `Dataset` of inputs or of tuples.
            set_concepts: Overrides concepts: `{name: value}` for all rows, or an array
                `[rows, concepts]` with NaN where the prediction stands. The rest of a group
                takes its likeliest values that agree.
        """
        return self.attempt(inputs, set_concepts).whole()

    def decide(self, inputs: Any, set_concepts: Any = None) -> pd.DataFrame:
        """As `predict`, but a row that can get no decision is marked, rather than raised.

        Returns:
            A row for each input, with the columns of `cmr-model predict --format csv`. Where
            `error` gives a reason, the others but `row` are `pd.NA`, which is neither true nor
            false. It has the index of a pandas input, and otherwise counts from 0.
        """
        self.require_trained()
        rows, undecided = self.listed(inputs), dict[int, str]()
        if self.reader.schema is not None and is_source(inputs) and not holds_arrays(inputs):
            reading = rows, Layout(), self.needs(), self.device
            rows, _, undecided = self.reader.decidable(*reading, allow_empty=True)
        said = self.no_predictions()
        while len(rows) or not undecided:
            try:
                attempt = self.attempt(rows, set_concepts)
            except NoDecisionError as error:  # The encoder has given NaN.
                if not (is_labelled(rows) or hasattr(rows, "shape")):
                    raise
                rows, undecided = _without(rows, error.causes), undecided | error.causes
            else:
                said, undecided = attempt.given(), undecided | attempt.undecided
                break
        frame = decision_frame(said, undecided)
        return frame.set_axis(inputs.index) if isinstance(inputs, pd.DataFrame) else frame

    def attempt(self, inputs: Any, set_concepts: Any = None) -> Attempt:
        """What every route starts from. The arguments are those of `predict`."""
        self.require_trained()
        parts = self.parts  # Taken once, since another thread may edit the model.
        proof, rows = self._proof_of(parts), None
        needs = self._needs(parts, proof)
        if needs.concepts is not None and isinstance(inputs, dict | list | pd.DataFrame):
            rows = self.reader.records(inputs, needs.concepts)
        if rows is None:
            rows = self.reader.rows(self.listed(inputs), False, Layout(), needs, self.device)[0]
        raw = getattr(rows, "raw", None) or Raw()
        raw.require_read(needs.concepts)
        said = parts.decide(rows, set_concepts)
        undefined = undefined_rows(raw, parts.state.rulebook)
        if set_concepts is not None:
            require_arithmetic_kept(said.concepts, rows, parts.state.rulebook)
        if set_concepts is not None or parts.perceiver.predicts:  # The numbers did not decide.
            raw = replace(raw, numbers={})
        else:
            said = replace(said, cells={**raw.numbers, **raw.new_values})
        if proof is None:
            return Attempt(said, undefined)
        said = self._flagged(said, parts, proof, set_concepts is not None)
        refused = proof.outside(said, raw, needs.known_only) | undefined
        return Attempt(said, dict(sorted(refused.items())))

    def no_predictions(self) -> Predictions:
        """Those of no row at all, which still show what columns a table of decisions has."""
        said, proof = self.parts.nothing(), self.current_proof()
        safe = np.zeros(0, bool) if proof and self.calibration else None
        return replace(said, safe=safe, has_proof=proof is not None)

    def _flagged(self, said: Predictions, parts: Parts, proof: Proof, is_set: bool) -> Predictions:
        """With `safe`, if there is a calibration. It says nothing of concepts that are set."""
        safe = None if self.calibration is None else np.zeros(len(said), bool)
        if self.calibration is not None and not is_set:
            if self.is_calibrated():
                safe = self.calibration.safe(proof.requirements, said, parts.state.rulebook)
            else:
                note(STALE)
        return replace(said, safe=None if is_set else safe, has_proof=True)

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
        results = checked.report.results if (checked := self._enforced(parts)) else ()
        described = {each.name: each.description for each in results}
        make = partial(Explainer, parts.state.rulebook, names.exclusive, sorted(held), described)
        return parts.kept("explainer", (held, described), make)(said)

    def evaluate(self, examples: Any, set_concepts: Any = None) -> evaluation.Evaluation:
        """Score the decisions. A row outside the model's proof gets none, and counts as wrong.

        Args:
            examples: A labelled table, `Examples`, or a `Dataset` of `(input, concepts, tasks)`.
            set_concepts: As for `predict`.
        """
        rows, left_out = self.rows_to_score(examples)
        rows, given = self.labelled(rows), not self.parts.perceiver.predicts
        attempt = self.attempt(rows, set_concepts)
        found = evaluation.evaluate(attempt.said, rows, self.state.rulebook, given, attempt.decided)
        return replace(found, model_labelled=self.model_labelled).leaving_out(left_out)

    @property
    def model_labelled(self) -> tuple[str, ...]:
        """The concepts that it learned from an entailment model's labels, in part or wholly."""
        return tuple(self.provenance.get(MODEL_LABELLED, {}).get("concepts", ()))

    def labelled(self, data: Any) -> Any:
        """Labelled rows from a table, `Examples` or a `Dataset`, if they suit the model."""
        return self.parts.perceiver.labelled(self.rows_to_train_on(data))

    def needs(self) -> Needs:
        if not self.history or self.reader.schema is None or self.reader.schema.having("input"):
            return Needs()
        parts = self.parts
        return self._needs(parts, self._proof_of(parts))

    def _needs(self, parts: Parts, proof: Proof | None) -> Needs:
        def find() -> Needs:
            names = parts.concepts_read.union(proof.concepts if proof else ())
            schema = self.reader.schema
            whole = None if parts.perceiver.predicts else self.reader.whole_columns(names)
            if proof is None or whole is None or schema is None:
                return Needs(whole)
            return Needs(whole, proof.known_only(schema, whole))

        return parts.kept("needs", (self.reader, proof), find)

    def narrow(self, schema: Schema) -> None:
        """Forget the cuts of a plain table that this `schema` lacks. Nothing may read them."""
        preprocessing = {**self.preprocessing, "schema": schema.to_json()}
        self.reader = Reader(schema.vocabulary(), preprocessing, self.reader.classifier)
        self.learner.narrow(self.vocabulary)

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
        with self.changing():
            self._count_labels(rows := self.labelled(train))
            return self._train(self.learner.fit, rows, validation, watch, settings)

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
        with self.changing():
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
        self._configure(settings)
        self.history += learn(rows, held_out, self.history, watch)
        self._note_contradictions(rows)
        return self

    def _configure(self, changed: Mapping[str, Any]) -> None:
        settings = Settings.of({**asdict(self.settings), **changed})
        for name in ("selector", "hide", "width"):
            if getattr(settings, name) != getattr(self.settings, name):
                raise InputError(f"{name} shapes the model, so it cannot change once it is built")
        self._require_use_for(settings, changed)
        self.learner.configure(replace(settings, cost=self.reader.costs_by_task(settings.cost)))

    def _require_use_for(self, settings: Settings, given: Mapping[str, Any]) -> None:
        settings.require_use_for(given)

    def _training_sets(self, train: Any, validation: Any) -> tuple[Any, Any]:
        rows = self.labelled(train)
        if np.isnan(np.asarray(rows.tasks)).all():
            raise InputError("there are no task labels to train on")
        held_out = None if validation is None else self.labelled(validation)
        if self.parts.perceiver.predicts:
            self.seen = self.seen.adding(rows, held_out)
        return rows, held_out

    def _count_labels(self, rows: Labelled) -> None:
        """Before the encoder is trained on these rows."""
        if self.parts.perceiver.predicts:
            lacking = np.isnan(np.asarray(rows.concepts)).all(0)
            if rows.raw.model_labels is not None:
                lacking &= np.isnan(rows.raw.model_labels).all(0)
            names = frozenset(compress(self.vocabulary.concepts, lacking))
            self.unlabelled = self.unlabelled & names if self.history else names

    @contextmanager
    def changing(self) -> Iterator[None]:
        """Make several edits, or edits and training, one change.

        Only the model at the end must pass its specification. If it does not, or if anything
        fails, the model is left as it was.
        """
        was_changing, self._is_changing = self._is_changing, True
        try:
            with self._undone_on_failure():
                yield
                if not was_changing:
                    self._enforced(self.parts)
        finally:
            self._is_changing = was_changing

    def _take(self, state: RuleState) -> None:
        with self.changing() if self.specification else nullcontext():
            self.learner.take(state)

    @contextmanager
    def _undone_on_failure(self) -> Iterator[None]:
        """After Ctrl-C or a NaN loss, leave the model as it was rather than half trained."""
        restore, history = self.learner.saved(), self.history.copy()
        specification, unlabelled = self.specification, self.unlabelled
        try:
            yield
        except BaseException:
            restore()
            self.history, self.specification, self.unlabelled = history, specification, unlabelled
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
        properties: Paths | Specification,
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

        From then on the model is held to them, beside any that it enforced before.

        Args:
            properties: One property file, or several.
            train, validation, checkpoint_dir, on_step, on_epoch: As for `fit`.
            test: The rows to measure the cost on; without them `validation`, or else `train`.
            max_accuracy_loss: Raise `RequirementError` if it costs more; 0.01 is one point.
            allow_dropping: Whether a repair may drop rules.
            timeout: Seconds for the guards, for each statement and for a repair.
        """
        require_share(max_accuracy_loss)
        if not isinstance(properties, Specification):
            properties = Specification.read(properties)
        specification, before = properties.after(self.specification), self.state
        rows, held_out = self._training_sets(train, validation)
        test = None if test is None else self.labelled(test)
        watch = Watch(checkpoint_dir, on_step, on_epoch)
        limits = allow_dropping, timeout
        enforcer = Enforcer(self.learner, specification, rows, held_out, *limits, watch)
        with self.changing():
            if not self.history:
                self._count_labels(rows)
            if self.unlabelled:
                self._require_labelled(specification.premises(before.rulebook).named)
            specification.premises(before.rulebook).require_testable()
            done, epochs = enforcer.run(self.history, test)
            self.history, self.specification = self.history + epochs, specification
            is_assuming = any(file.assumptions for file in done.report.files)
            if is_assuming or self.vocabulary.definitions:  # Some rows get no decision.
                done = replace(done, accuracy_after=self._accuracy(test or held_out or rows))
            done.require_within(max_accuracy_loss)
        self._note_guards_on_banned(before)
        self._note_contradictions(rows)
        return done

    def _accuracy(self, rows: Labelled) -> float:
        said, checked = self.parts.decide(rows), self._enforced(self.parts)
        assert checked is not None
        refused = Proof([checked]).outside(said, Raw(), frozenset())
        decided = Attempt(said, refused | undefined_rows(rows.raw, self.state.rulebook)).decided
        return evaluation.accuracy(said.tasks, rows, self.vocabulary.exclusive, decided)

    def drop_specification(self) -> None:
        """No longer hold the model to what it enforced. The guards and the bans stay."""
        self.specification = None

    def require(
        self, properties: Paths, *, selector: str = "free", timeout: float | None = None
    ) -> Report:
        """Prove further property files of this model, or raise `RequirementError`.

        From then on a row outside their assumptions gets no decision, and if the model is changed
        it decides nothing until it has passed again. This replaces any earlier requirement, and
        is not saved with the run.

        Args:
            properties: One property file, or several.
            selector: "free" proves them of any selector, and "exact" of this model's own.
            timeout: Seconds for each statement.
        """
        self.require_trained()
        required = Specification.read(properties), timeout, selector
        report = self._checked(self.parts, *required).report
        self._required = required
        return report

    @property
    def proof(self) -> Report | None:
        """The check of what `require` asked for, or else of the specification, as it is now."""
        proof = self.current_proof()
        return proof.reports[-1] if proof else None

    def current_proof(self) -> Proof | None:
        """All the checks that the model is held to. Raises if one of them fails."""
        return self._proof_of(self.parts)

    def _proof_of(self, parts: Parts) -> Proof | None:
        def prove() -> Proof | None:
            required, checks = self._required, []
            if self.specification and self.specification.without(required[0] if required else None):
                checks.append(self._enforced(parts))
            if required:
                checks.append(self._checked(parts, *required))
            return Proof(list(filter(None, checks))) if checks else None

        return parts.kept("proof", (self.specification, self._required), prove)

    def _enforced(self, parts: Parts) -> Checked | None:
        """The check of the specification, unless there is none."""
        if (specification := self.specification) is None:
            return None

        def check() -> Checked:
            rulebook = self._bound_rulebook(parts, self.learner.stored().weights)
            return passed(specification.check_learned(rulebook), DROPPING)

        return parts.kept("enforced", specification, check)

    def _checked(
        self, parts: Parts, required: Specification, timeout: float | None, selector: str
    ) -> Checked:
        def check() -> Checked:
            rulebook = self._bound_rulebook(parts, self.learner.stored().weights)
            checked = required.check(rulebook, timeout, selector, parts.selector.file())
            self._require_labelled(checked.premises.named)
            checked.premises.require_testable()
            return passed(checked)

        return parts.kept("required", (required, timeout, selector), check)

    def _require_labelled(self, named: frozenset[str]) -> None:
        if lacking := self.state.rulebook.in_order(named & self.unlabelled):
            fact = f"a requirement names {some_of(lacking)}, of which training had no label"
            raise InputError(f"{fact}, so the model cannot see it", "label it in some rows")

    # Reporting

    def _repr_html_(self) -> str | None:
        """What a notebook shows of a trained model."""
        return rules_html(self.state.rulebook) if self.history else None

    def facts(self, folder: Path) -> dict[str, str]:
        able = sum(_rules_that_can_fire(self.state.rulebook).values())
        return {
            "rules that can fire": f"{able:,}",
            **label_facts(self.provenance),
            "rulebook": str(folder / runs.RULEBOOK),
        }

    @abstractmethod
    def _advice_for_a_mute_task(self) -> str:
        """What to do about a task for which no rule was learned."""

    def cautions(self) -> Iterator[str]:
        able = _rules_that_can_fire(self.state.rulebook)
        if mute := [task for task in able if not able[task]]:
            is_edited = len(self.provenance.get("commands", ())) > 1
            advice = (
                "Add one with `cmr-model edit --add`"
                if is_edited
                else self._advice_for_a_mute_task()
            )
            yield f"no rule can fire for {some_of(mute)}. {advice}"

    # Storage

    def save(self, folder: PathLike, *, overwrite: bool = False) -> None:
        """Write a run to the `folder`. One that is there is replaced only with `overwrite`.

        Under `torchrun`, process 0 writes.
        """
        self.require_trained()
        stored = self.learner.stored()
        rulebook = self._bound_rulebook(self.parts, stored.weights)
        manifest = {"settings": asdict(self.settings), **stored.manifest, **self.learner.reading()}
        held = self.learner.probe()
        if self.unlabelled:
            held["unlabelled"] = rulebook.in_order(self.unlabelled)
        if self._enforced(self.parts) and self.specification:
            held["specification"] = self.specification.to_json()
        if held:  # An earlier release would pass these over, so it must refuse the run.
            manifest |= {"version": runs.VERSION, **held}
        if self.training_record is not None:
            manifest["training"] = self.training_record
        contents: dict[str, str | bytes] = {runs.RULEBOOK: rulebook.dumps()}
        if selector := self.parts.selector.file():
            contents[self.parts.selector.file_name] = selector
        if self.calibration:
            contents[runs.CALIBRATION] = self.calibration.dumps()
        self._write(folder, overwrite, manifest, stored.weights, contents)

    def _bound_rulebook(self, parts: Parts, weights: bytes) -> Rulebook:
        """The rulebook, with the hashes that tie it to all else that decides."""
        hashes = {"weights_sha256": sha256(weights), **parts.rulebook.metadata}
        if self.specification:
            hashes[runs.SPECIFICATION_KEY] = self.specification.sha256
        hashes[runs.READING_KEY] = self._reading_sha256()
        return replace(parts.rulebook, metadata={**self.provenance, **hashes})

    def _reading_sha256(self) -> str:
        names = {"vocabulary": self.vocabulary.to_json(), "preprocessing": self.preprocessing}
        return runs.reading_sha256({**self.learner.reading(), **names})

    def _check_run(self, folder: PathLike, manifest: Mapping[str, Any]) -> None:
        """End the loading of a run, if the files that a proof is about are this model's."""
        own = self.state.rulebook
        runs.require_bound(Path(folder), manifest, own, self.parts.selector.file())
        self.calibration = runs.read_calibration(Path(folder), own)
        self.training_record = manifest.get("training")
        self.unlabelled = frozenset(manifest.get("unlabelled", ()))
        self.specification = runs.read_specification(Path(folder), manifest)
        self._enforced(self.parts)


def _without(rows: Any, numbers: Iterable[int]) -> Any:
    """Labelled rows or an array, less the rows of these numbers. The others keep theirs."""
    if not is_labelled(rows):
        unlabelled = np.empty((len(rows), 0), np.float32)
        rows = Samples(as_array("inputs", rows), unlabelled, unlabelled)
    return rows.take(np.flatnonzero(~np.isin(np.asarray(rows.rows), list(numbers))))


def _rules_that_can_fire(rulebook: Rulebook) -> dict[str, int]:
    return {
        task.name: sum(rulebooks.can_fire(rule, rulebook) for rule in task.rules)
        for task in rulebook.tasks
    }
