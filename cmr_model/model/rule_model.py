"""What every model with a rulebook offers: decisions, a proof that is bound to them, and edits."""

from abc import abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import lru_cache, partial
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd

from cmr_model.assurance.calibration import Calibration
from cmr_model.assurance.robustness import NO_ENCODER, Robustness
from cmr_model.core import evaluation
from cmr_model.core.errors import note
from cmr_model.core.predictions import Predictions
from cmr_model.core.progress import Step
from cmr_model.core.samples import Labelled, Raw
from cmr_model.core.vocabulary import names_of
from cmr_model.data import files
from cmr_model.data.lookup import RecordReader
from cmr_model.data.schema import Schema
from cmr_model.model import rulebooks, runs
from cmr_model.model.base import Model, with_left_out
from cmr_model.model.enforcement import Enforcement, by_frequency
from cmr_model.model.proofs import Paths, Proof
from cmr_model.model.reasons import Explainer, Reason
from cmr_verify import InputError, Report, Rule, Rulebook
from cmr_verify.toolkit import PathLike, PropertyFile, Scope, column_of, parse_rule, some_of

STALE = "the model has changed since it was calibrated, so no decision is safe: calibrate it again"
_NO_RAW = Raw()


class RuleModel(Model):
    """A model whose every decision its rulebook allows."""

    def __init__(self) -> None:
        super().__init__()
        self.enforcement: Enforcement | None = None  # as `train` has just done it
        self.calibration: Calibration | None = None
        self._proof: Proof | None = None

    @property
    @abstractmethod
    def rulebook(self) -> Rulebook:
        """The rules that the model decides with now, ready for `cmr_verify`."""

    @property
    def _rules(self) -> Rulebook:
        """The same without its metadata, which may be quicker, and needs no training."""
        return self.rulebook

    # Deciding

    def predict(self, inputs: Any, set_concepts: Any = None) -> Predictions:
        """Decide on a table, an array, `Examples`, or a `Dataset` of inputs or of tuples.

        `set_concepts` overrides predicted concepts: `{name: value}` for all rows, or an array
        `[rows, concepts]` with NaN where the prediction stands. The rest of a group follows suit.
        """
        self._require_trained()
        rules = self._proof and self._rules
        proof = self._current_proof()
        rows = self._records(inputs) or self._rows(inputs, labelled=False)[0]
        raw = getattr(rows, "raw", _NO_RAW)
        self._require_read(raw)
        predictions = self._decide(rows, set_concepts)
        if not proof:
            return predictions
        if self._rules is not rules:  # Another thread has edited the model since that proof.
            return self.predict(rows, set_concepts)
        if set_concepts is not None or not self._concepts_given:  # the numbers did not decide
            raw = Raw({}, raw.unseen, raw.unread)
        predictions = proof.flag(predictions, raw)
        if self.calibration is None or set_concepts is not None:
            return predictions
        if not self._is_calibrated():
            note(STALE)
            return replace(predictions, safe=np.zeros(len(predictions), bool))
        safe = self.calibration.safe(proof.requirements, predictions, proof.report.rulebook)
        return replace(predictions, safe=safe & predictions.proved)

    def explain(self, inputs: Any, *, fixed: Iterable[str] = ()) -> list[tuple[Reason, ...]]:
        """For each row, a reason for each task or class set. `inputs` may be `Predictions`.

        No change that it proposes is to a hidden or a `fixed` concept, group or column.
        """
        said = inputs if isinstance(inputs, Predictions) else self.predict(inputs)
        if said.vocabulary != self.vocabulary:
            raise InputError("these are the predictions of a model with other concepts or tasks")
        return self._explainer(names_of(fixed))(said)

    def _explainer(self, fixed: tuple[str, ...]) -> Explainer:
        rules, names, settings = self._rules, self.vocabulary, self.settings

        def make(held: tuple[str, ...]) -> Explainer:
            hidden = (names.concepts[at] for at in names.hidden(getattr(settings, "hide", ())))
            return Explainer(rules, names.exclusive, [*held, *hidden])

        return self._kept("explainers", lambda: lru_cache(8)(make), rules, settings)(fixed)

    def evaluate(self, examples: Any, set_concepts: Any = None) -> evaluation.Evaluation:
        """Score the decisions on a labelled table, or on examples."""
        rows, left_out = self._rows(examples, labelled=True, scoring=True)
        rows = self._labelled(rows)
        predictions, given = self.predict(rows, set_concepts), self._concepts_given
        return with_left_out(evaluation.evaluate(predictions, rows, self._rules, given), left_out)

    def _needed(self) -> set[str] | None:
        if not (self._concepts_given and "schema" in self.preprocessing and self.history):
            return None
        rules, proof = self._rules, self._current_proof()
        find = partial(self._find_needed, rules, proof)
        return self._kept("needed", find, rules, proof, self.preprocessing, self.history[-1])

    def _records(self, inputs: Any) -> Any:
        """Native rows, if these are a few clean records of a plain table."""
        if not isinstance(inputs, dict | list | pd.DataFrame) or (needed := self._needed()) is None:
            return None
        schema = self.preprocessing["schema"]
        reader = self._kept(
            "records", lambda: RecordReader(Schema.from_json(schema), needed), needed
        )
        samples = reader.read(inputs)
        return samples and self._native(samples)

    def _find_needed(self, rules: Rulebook, proof: Proof | None) -> set[str] | None:
        names = set(self._selector_reads).union(*(task.concepts for task in rules.tasks))
        if proof:
            for each in (each for file in proof.files for each in file.assumptions):
                names |= Scope([each.formula], rules.with_thresholds(each.thresholds)).direct
                names.update(*(rules.numbers[str(column_of(t))].cuts for t in each.thresholds))
        return files.whole_columns(self.preprocessing, names)

    @property
    def _selector_reads(self) -> Iterable[str]:
        """The concepts on which the choice of a rule, or a score, may depend."""
        selector = self._rules.selector
        listed = selector is not None and not isinstance(selector.inputs, str)
        return selector.inputs if selector and listed else self.vocabulary.concepts

    def _require_read(self, raw: Raw) -> None:
        """Rows that were read before an edit or a requirement may lack what it needs."""
        if unread := [name for name, rows in raw.unread.items() if rows.any()]:
            needed = self._needed()
            if lacking := [name for name in unread if needed is None or name in needed]:
                fact = f"these rows were read without {some_of(lacking, 3)}, which is needed now"
                raise InputError(fact, "read them again, with that column")

    @abstractmethod
    def _decide(self, inputs: Any, set_concepts: Any = None) -> Predictions:
        """`predict` on an array or on native rows, with no regard to a proof."""

    @abstractmethod
    def _labelled(self, data: Any) -> Any:
        """Native rows, once their inputs and labels are known to suit the model."""

    @property
    def _concepts_given(self) -> bool:
        """Whether the inputs are the concepts."""
        return True

    @property
    def thresholds(self) -> Mapping[str, float]:
        """Those that `set_threshold` has moved from a half."""
        return {}

    def set_threshold(self, concept: str, probability: float) -> None:
        """Take a concept for true above this probability. In a group, its odds are weighed so."""
        raise InputError("this model is given its concepts, so they have no thresholds to move")

    def _within(
        self,
        epsilon: float,
        rows: Any,
        files: Sequence[PropertyFile],
        timeout: float | None,
        queries: Path | None,
    ) -> Robustness:
        """Prove or break the requirements near each row, and write the `queries` if asked."""
        raise InputError(*NO_ENCODER)

    def _networks(self, rows: Any) -> Any:
        """Its `shipping.networks.Networks`, if it has any. `rows` show what inputs are like."""
        return None

    def _is_calibrated(self) -> bool:
        """Whether it has a calibration that was made of the model as it is now."""
        return self.calibration is not None and self.calibration.state == self._state_sha256()

    def _state_sha256(self) -> str:
        """Changes whenever the step from inputs to decisions may have."""
        return self._fingerprint()

    # Specifications

    def require(
        self, properties: Paths, *, selector: str = "free", timeout: float | None = None
    ) -> Report:
        """Prove property files of this model, or raise `RequirementError`.

        From then on predictions say where an assumption fails, and if the model is changed it
        decides nothing until it has passed again. This replaces any earlier requirement.
        """
        self._proof = Proof.of(self, properties, selector, timeout)
        return self._proof.report

    @property
    def proof(self) -> Report | None:
        """The check that `require` asked for, of the model as it is now."""
        proof = self._current_proof()
        return proof.report if proof else None

    def _current_proof(self) -> Proof | None:
        if self._proof:
            self._proof = self._proof.current(self)
        return self._proof

    @abstractmethod
    def _fingerprint(self) -> str:
        """Changes whenever the step from concepts to decisions may have."""

    def _selector_file(self) -> bytes | None:
        """The selector's weights, where it has some and reads only concepts."""
        return None

    @abstractmethod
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
    ) -> Enforcement:
        """End with a trained model that passes, or raise and leave it as it was.

        The cost is measured on `test`, or else on `validation`, or else on `train`.
        """

    # Interventions

    @abstractmethod
    def apply(self, rulebook: Rulebook | PathLike) -> list[tuple[str, int]]:
        """Take exactly these rules, and return the task and id of each that changed."""

    def veto(self, text: str) -> int:
        """Make a task false wherever a body is true: `go <- pedestrian`. Returns the veto's id."""
        task, veto = self._guard(text)
        self._take(rulebooks.with_veto(old := self._rules, task, veto))
        self._note_barred(old)
        return self._rules.task(task).vetoes[-1].id

    def must(self, text: str) -> int:
        """Make a task true wherever a body is and no veto: `stop <- red`. Returns the rule's id."""
        task, rule = self._guard(text)
        self._take(rulebooks.with_must(old := self._rules, task, rule))
        self._note_barred(old)
        return max(rule.id for rule in self._rules.task(task).rules if not rule.never)

    def add_classes(self, default: str | None, tasks: Iterable[str] | None = None) -> None:
        """Let exactly one of the tasks, by default all, be true: `default` where no rule fires.

        With None for it, the model abstains there.
        """
        names = names_of(self.vocabulary.tasks if tasks is None else tasks)
        columns = set(map(column_of, names))
        title = (columns.pop() if len(columns) == 1 else None) or "classes"
        while any(each.name == title for each in self._rules.classes):
            title += "'"
        self._take(rulebooks.with_classes(self._rules, title, names, default))

    def _add_label_classes(self, examples: Labelled, abstain: bool = False) -> None:
        """The classes of each label form a class set, whose default is the commonest."""
        names, stored = self.vocabulary, self.preprocessing.get("schema")
        sets = Schema.from_json(stored).class_sets if stored else [names.tasks] * names.exclusive
        if abstain and not sets:
            raise InputError("--abstain is for the classes of one target, and these tasks are not")
        for tasks in sets:
            default = next(task for task in by_frequency(names, examples) if task in tasks)
            self.add_classes(None if abstain else default, tasks)

    def _guard(self, text: str) -> tuple[str, Rule]:
        task, rule = parse_rule(text)
        self.vocabulary.task(task)
        for name in set(rule.positive + rule.negative).difference(self.vocabulary.tasks):
            self.vocabulary.concept(name)
        if rule.priority < 0:
            raise InputError("a rule of priority below 0 is added by `apply`, with its class set")
        if not rulebooks.can_fire(rule, self._rules):
            raise InputError(f"the guard {text} is true of no input, and would do nothing")
        unit = self._rules.unit_of[self._rules.task(task).name]
        sources = (r.metadata.get("property") for t in unit for r in t.rules if r.priority > 0)
        if enforced := dict.fromkeys(filter(None, sources)):
            note(f"this guard may overrule those for {some_of(enforced, 3)}: check again")
        return task, rule

    @abstractmethod
    def _take(self, rulebook: Rulebook) -> None:
        """Have `_rules` with guards added, trained or not. New rules may get other ids."""

    def _note_barred(self, old: Rulebook) -> None:
        """A guard may read what rules may not, since a specification can demand it."""
        rulebook, found = self._rules, set[str]()
        for task in rulebook.tasks:
            musts = (rule for rule in task.rules if rule.priority and self._is_policy(rule))
            read = {
                name for each in (*task.vetoes, *musts) for name in each.positive + each.negative
            }
            if new := read - old.task(task.name).concepts:
                free = zip(rulebook.concepts, self._unrestricted(task.name), strict=True)
                found.update(name for name, usable in free if name in new and not usable)
        if found:
            note(f"a guard reads {some_of(rulebook.in_order(found))}, which is hidden or forbidden")

    def _is_policy(self, rule: Rule) -> bool:
        """Whether a rule of priority above 0 was given, and not learned."""
        return True

    def _contradicted(self, examples: Labelled) -> list[int]:
        """The numbers of the rows whose labels a guard rules out."""
        found = rulebooks.contradicted(
            self._rules, examples.concepts, examples.tasks, self._is_policy
        )
        rows: list[int] = np.asarray(examples.rows)[found].tolist()
        return rows

    def _note_contradictions(self, examples: Labelled) -> None:
        if rows := self._contradicted(examples):
            note(
                f"the guards rule out the labels of {len(rows):,} of {len(examples):,} training "
                f"rows, where the data contradict the policy: {some_of(rows, 5)}"
            )

    @abstractmethod
    def tune_selector(
        self,
        train: Any,
        validation: Any = None,
        *,
        checkpoint_dir: PathLike | None = None,
        on_step: Callable[[Step], None] | None = None,
        **settings: Any,
    ) -> Self:
        """As `fit`, but the concepts and the rules stay exactly as they are."""

    @abstractmethod
    def add_rule(self, text: str, *, frozen: bool = True) -> int:
        """Add a rule such as `apple <- red & !square`, and return its id."""

    @abstractmethod
    def add_tree(
        self, tree: Any, task: str, *, positive: Any = 1, frozen: bool = True
    ) -> list[int]:
        """Add a rule for each `positive` leaf of a scikit-learn tree fitted on the concepts."""

    @abstractmethod
    def freeze(self, task: str, rule: int, *, frozen: bool = True) -> None:
        """Keep a rule as it is through further training, or release it."""

    @abstractmethod
    def remove(self, task: str, rule: int) -> None:
        """Take a rule out of the model. Its id is not used again."""

    @abstractmethod
    def forbid(
        self,
        concept: str,
        roles: str | Iterable[str] = ("positive", "negative"),
        *,
        task: str | None = None,
        rule: int | None = None,
    ) -> None:
        """Forbid roles to a concept or group: in all rules, those of a `task`, or one `rule`."""

    @abstractmethod
    def _unrestricted(self, task: str) -> Iterable[bool]:
        """For each concept, whether new rules of the task may give it any role."""

    @property
    def _selects_added_rules(self) -> bool:
        """Whether an added rule takes effect with no further training."""
        return True

    # Reporting

    def _facts(self, folder: Path) -> dict[str, str]:
        able = sum(_able(self._rules).values())
        return {"rules that can fire": f"{able:,}", "rulebook": str(folder / runs.RULEBOOK)}

    def _cautions(self) -> Iterator[str]:
        if mute := [task for task, able in _able(self._rules).items() if not able]:
            yield f"no rule can fire for {some_of(mute)}. {self._advice_for_a_mute_task}"

    @property
    def _advice_for_a_mute_task(self) -> str:
        return "Add one with `cmr-model edit --add`"

    # Storage

    @staticmethod
    def _stored_rulebook(folder: PathLike, manifest: Any) -> Rulebook:
        """A run's rulebook, if its manifest still reads inputs as the rulebook means them."""
        written = Rulebook.load(Path(folder, runs.RULEBOOK))
        reading = runs.reading_sha256(manifest)
        if written.metadata.get(runs.READING_KEY, reading) != reading:
            raise InputError(
                f"{Path(folder, runs.MANIFEST)} no longer reads inputs as the rulebook means them",
                "restore it; to read a table another way, train again with --schema",
            )
        return written


def _able(rulebook: Rulebook) -> dict[str, int]:
    """For each task, how many of its rules are true of some input that meets the groups."""
    return {
        task.name: sum(rulebooks.can_fire(rule, rulebook) for rule in task.rules)
        for task in rulebook.tasks
    }
