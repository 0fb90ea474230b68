"""`cmr_model.train`."""

import warnings
from collections.abc import Callable
from dataclasses import asdict, dataclass, fields, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from cmr_model.api.baseline import Alternative, Features, alternative
from cmr_model.api.embedded import Embedding, has_embedded_columns, with_folder_listed
from cmr_model.api.keywords import Keywords
from cmr_model.api.kinds import KINDS, Kind, kind_named
from cmr_model.api.problems import PlainTable, Source
from cmr_model.api.recording import record
from cmr_model.api.revising import Destination, Edits
from cmr_model.core import flags
from cmr_model.core.embedding import on_device, reporting_to
from cmr_model.core.errors import Note, RequirementError, note
from cmr_model.core.media import Media
from cmr_model.core.problem import Problem
from cmr_model.core.progress import EpochReport, Step, Watch, is_main_process
from cmr_model.core.settings import Settings
from cmr_model.core.vocabulary import names_of
from cmr_model.data.choices import Choices
from cmr_model.data.columns import Embedded
from cmr_model.data.layout import Layout
from cmr_model.model.enforcing import require_share
from cmr_model.model.old import version_1, version_2
from cmr_model.model.reader import Data, Reader
from cmr_model.model.rule_model import RuleModel
from cmr_model.model.runs import checkpoints
from cmr_verify import InputError, UnknownError
from cmr_verify.toolkit import PathLike, Specification

_OF_ENCODERS = ("predicted_concepts", "mixed_precision")


@dataclass(frozen=True)
class Requirements:
    """`--enforce` and its limits."""

    enforce: tuple[PathLike, ...] = ()
    max_accuracy_loss: float | None = None
    allow_dropping: bool = False
    timeout: float | None = 300

    def __post_init__(self) -> None:
        require_share(self.max_accuracy_loss)


def train(
    data: Data,
    target: Any = None,
    *,
    model: str = "cmr",
    abstain: bool = False,
    baseline: bool = False,
    on_step: Callable[[Step], None] | None = None,
    on_epoch: Callable[[EpochReport], None] | None = None,
    **options: Any,
) -> Any:
    """Split the data, train a model and score it, as `cmr-model train` does.

    One item may stand for a list of them. An option that does not apply is refused.

    Args:
        data: A table (a path, a DataFrame, records or an open file), an `.npz` file, a folder
            of images with a folder for each class, or with `data_dir` the name of a recipe.
        target: The column to predict, or several.
        model: "cmr" for a model with rules, or "senn".
        abstain: Name no class where no rule fires, rather than a default class.
        baseline: Also fit a plain classifier, as the command does. The model's `alternative` then
            compares the two.
        on_step: Gets a `Step`, for a progress display.
        on_epoch: Gets an `EpochReport` after each epoch.
        **options: The fields of `Settings` (or of `SennSettings`), and the keywords below.

    The columns of a table:
        positive: Predict this class alone. By default each class is a task.
        ignore: Columns to leave out.
        categorical: Columns whose numbers are categories.
        cut: The thresholds of numbers, such as `{"age": [18, ">64"]}`. By default they are chosen.
        special: Codes that are values of their own, such as `{"score": [-7, -8, -9]}`.
        open: Columns that take unseen categories even where a requirement names them.
        concepts: Columns of concept labels. The others are then the input to an encoder.
        text, image: Columns of texts, or of the paths of images.
        encoder: The name of the pretrained encoder for those, or a module of your own.
        schema: An earlier run's `schema.json`, to reuse its columns and names.

    Texts and images:
        fine_tune: Train the encoder end to end. `epochs` and its like are then for that training.
        augment: The random changes to training images, such as `["flip", "shift"]`, or "none".
        image_size: The side of the square that images are resized to. By default the encoder's.
        descriptions: A file with a sentence for each concept, by which a model labels the texts.
        labeller: The name of that entailment model.

    A classifier as the selector, beside `selector="trees"`:
        selector_from: The file of a LightGBM or XGBoost model, or a fitted classifier of trees.
        scores: Columns with the scores of a classifier that runs elsewhere.

    How a file was saved:
        delimiter, decimal, encoding: By default they are found out, and the encoding is UTF-8.
        input_format, sheet: "csv", "parquet", "excel" or "jsonl", and a workbook's sheet.
        quoting: "doubled", "backslash" or "none", for how a quote is written inside quotes.
        date_order, first_year: "dmy", "mdy" or "ymd", and the earliest year of two digits.
        header_row, skip_row: The row with the column names, and rows to leave out, from 1.
        columns: The names of the columns, for a file with no header.
        missing, not_missing: More spellings of a missing value, and ones that are real values.

    The split:
        data_dir: Where a recipe's data is, or goes. A recipe has its own split.
        cluster: The column or array that says which rows come from one source, which then stay
            together. By default it is an id that repeats; "none" says that there is none.
        split: The column or array that says "train", "validation" or "test" of each row.
        time: The column of dates or numbers by which the latest rows are held out.
        test, validation: Your own rows for these parts, as tables or `.npz` files.
        test_fraction: Of all rows, held out for the scores; 0.2 by default.
        validation_fraction: Of the rest, to pick the best epoch by; 0.1 by default for a network.

    Rules by hand:
        add, add_from: Expert rules such as `apple <- red` or `loan <- age >= 21`, and files with
            one a line. In a table, their constants become cuts, as do those of guards.
        add_tree: The depth of a decision tree whose rules are added.
        veto, must: Guards, written as rules.
        forbid: Concepts or groups to keep out of every rule.
        forbid_role: Pairs of a concept and a role that no rule may give it.
        threshold: Pairs of a predicted concept and the probability above which it is true.

    A specification:
        enforce: Property files that the model must pass, or else `RequirementError` is raised.
            The run keeps them, and is held to them from then on.
        max_accuracy_loss: Fail if they cost more; 0.01 is one point. By default there is no limit.
        allow_dropping: Whether a repair may drop rules; False by default.
        timeout: Seconds for the guards, for each statement and for a repair; 300 by default.

    The run:
        out: The folder to save it in. By default nothing is written.
        overwrite, resume: Replace a run that is there, or go on with an interrupted one.

    Returns:
        The model. Its `held_out` has the scores on the test rows, and its `enforcement` says what
        `enforce` took.
    """
    own = None if isinstance(options.get("encoder"), str) else options.pop("encoder", None)
    keywords, kind = Keywords({"target": target, **options}), kind_named(model)
    destination = Destination(**keywords.take(Destination))
    choices, layout = Choices(**keywords.take(Choices)), Layout(**keywords.take(Layout))
    if destination.resume and destination.out is not None:
        choices = version_2.choices_to_resume(choices, Path(destination.out))
    source = Source(data, choices=choices, layout=layout, **keywords.take(Source))
    if kind.settings is Settings:
        source = with_folder_listed(source, kind)
    media = keywords.take(Media)
    if any(media.values()) and not (kind.settings is Settings and has_embedded_columns(source)):
        fact = f"{flags.of_training(min(media))} is for the texts or images of a model with rules"
        raise InputError(fact, f"name their column with {flags.text} or {flags.image}")
    edited, required = keywords.take(Edits), keywords.take(Requirements)
    settings = keywords.left
    about_rules = {
        **edited,
        **required,
        "abstain": abstain,
        "encoder": own is not None,
        "on_epoch": on_epoch,
        "scores": choices.scores,
        "selector_from": source.selector_from is not None,
    }
    _require_suitable(kind, settings, [name for name, value in about_rules.items() if value])
    if required.get("enforce") == ():
        raise InputError("enforce names no property file", "to train without one, pass None")
    if required and not required.get("enforce"):
        raise InputError(
            f"{flags.max_accuracy_loss}, {flags.allow_dropping} and {flags.timeout} go with "
            f"{flags.enforce}"
        )
    if required:
        source = replace(source, specification=Specification.read(required["enforce"]))
    edits = Edits(**edited)
    source = replace(source, _typed=edits.typed_rules())
    if model in ("rules", "classifier"):
        settings.setdefault("selector", "rules" if model == "rules" else "trees")
    seed, requirements = kind.settings.of(settings).seed, Requirements(**required)

    with destination.claimed() as destination, on_device(settings.get("device", "auto")):
        job = _Job(source, own, settings, edits, requirements, abstain, destination, Media(**media))
        watching: dict[str, Any] = {"on_step": on_step}
        if kind.settings is not Settings:
            problem = source.problem(kind, seed)
            trained = job.untrained(kind, problem)
            trained.fit(problem.train, problem.validation, **job.with_checkpoints(watching))
        elif destination.resume and version_1.left_checkpoint(Path(destination.out or "")):
            trained, problem = job.resume_version_1(seed, {**watching, "on_epoch": on_epoch})
        else:
            watching["on_epoch"] = on_epoch
            trained, problem = job.train_rules(seed, watching, baseline)
        trained.source = source.describe(problem, seed)
        destination.finish(trained, problem.test)
    return trained


@dataclass(frozen=True)
class _Job:
    """What `train` was asked for."""

    source: Source
    encoder: Any  # the user's own
    settings: dict[str, Any]
    edits: Edits
    requirements: Requirements
    abstain: bool
    destination: Destination
    media: Media

    def train_rules(
        self, seed: int, watching: dict[str, Any], baseline: bool
    ) -> tuple[RuleModel, Problem[Any]]:
        """A model with rules, and the problem that it was trained on."""
        source, enforce, table = self.source, bool(self.requirements.enforce), None
        kind, given = self._kind(), dict[str, Any]()
        job, prepared, watching = self, None, self.with_checkpoints(watching)
        if has_embedded_columns(source):
            watch = Watch(watching["checkpoint_dir"], watching["on_step"])
            embedding = Embedding(source, self.media, self.encoder, self.settings)
            with reporting_to(watch.on_step):
                prepared = embedding.prepared(kind, seed, watch, partial(self._rehearse, kind))
            job = replace(self, encoder=None, settings=prepared.settings)
            problem = self._with_short_rules(prepared.problem)
        elif not source.is_plain or self.encoder is not None:
            problem = self._with_short_rules(source.problem(kind, seed))
        elif kind is KINDS["cmr"]:
            of_a_search = {k: v for k, v in self.settings.items() if k in ("seed", "cost")}
            problem = (table := source.plain(kind, seed)).for_network(of_a_search)
        else:
            problem = (table := source.plain(kind, seed)).problem(with_test=enforce)
            given = {"imported": table.imported} if table.imported else {}
        model = job.untrained(kind, problem, **given)
        if prepared:
            model.provenance = prepared.provenance
        if source.data_dir is None or enforce or self.abstain:
            model.add_label_classes(problem.train, self.abstain)
        self.edits.make(model, problem.train)
        if enforce:
            self._enforce(model, problem, watching)
        else:
            model.fit(problem.train, problem.validation, **watching)
        if table and kind is not KINDS["cmr"]:
            problem = replace(problem, test=table.settled(model))
        if baseline and problem.test and is_main_process():
            model.alternative = _alternative(model, problem, table, seed)
        record(model, source, problem, table, seed)
        return model, problem

    def _with_short_rules(self, problem: Problem[Any]) -> Problem[Any]:
        """Only a recipe, a random start or an earlier release's checkpoint has prototypes."""
        source, is_random = self.source, self.settings.get("start") == "random"
        if source.data_dir is not None or is_random or not source.choices.joins_rows:
            return problem
        return replace(problem, settings={"prototypes": False, **problem.settings})

    def _rehearse(self, kind: Kind, problem: Problem[Any]) -> None:
        """Refuse now the settings, edits and requirements that would be refused after training."""
        with warnings.catch_warnings(action="ignore", category=Note):
            model = replace(self, encoder=None).untrained(kind, problem)
            model.add_label_classes(problem.train, self.abstain)
            self.edits.make(model, problem.train)
            if specification := self.source.specification:
                specification.premises(model.state.rulebook).require_testable()

    def resume_version_1(
        self, seed: int, watching: dict[str, Any]
    ) -> tuple[RuleModel, Problem[Any]]:
        """Such a checkpoint is of a network with no class set, which got its guards afterwards."""
        problem, watching = self.source.problem(KINDS["cmr"], seed), self.with_checkpoints(watching)
        model = self.untrained(KINDS["cmr"], problem)
        self.edits.make(model, problem.train)
        model.fit(problem.train, problem.validation, **watching)
        if self.requirements.enforce:
            self._enforce(model, problem, watching)
        return model, problem

    def untrained(self, kind: Kind, problem: Problem[Any], **given: Any) -> Any:
        """A model of that kind, which hides what the specification wants it independent of."""
        settings, specification = dict(self.settings), self.source.specification
        if self.encoder is not None:
            problem = replace(problem, encoder=self.encoder, robust={})
        idle = [name for name in _OF_ENCODERS if settings.get(name) not in (None, False, "no")]
        if idle and problem.encoder is None and kind is KINDS["cmr"]:
            fact = (
                f"{flags.of_training(idle[0])} is for an encoder, and this table's columns are the "
                "concepts"
            )
            raise InputError(
                fact, f"leave it out, or name the concept labels with {flags.concepts}"
            )
        note(*problem.notes)
        if "hide" in settings:  # A column that was left out, as an id is, needs no hiding.
            schema = Reader(problem.vocabulary, problem.preprocessing).schema
            left_out = {column.name for column in schema.having("ignore")} if schema else set()
            settings["hide"] = [n for n in names_of(settings["hide"]) if n not in left_out]
        can_hide = specification and not (given or self.source.has_scores)
        if (
            specification
            and can_hide
            and (hidden := specification.hidden(problem.vocabulary.outline()))
        ):
            settings["hide"] = tuple(dict.fromkeys((*names_of(settings.get("hide", ())), *hidden)))
        return kind.model().for_problem(problem, **given, **settings)

    def with_checkpoints(self, watching: dict[str, Any]) -> dict[str, Any]:
        """The keywords for the training that starts now."""
        return {**watching, "checkpoint_dir": self.destination.checkpoint_dir()}

    def _kind(self) -> Kind:
        """A plain table gets a rule list, unless a selector or a network's checkpoint is given."""
        plain, out = self.source.is_plain and self.encoder is None, self.destination.out
        resumed = self.destination.resume and out is not None and checkpoints(Path(out))
        selector = self.settings.get("selector", "rules" if plain and not resumed else "concepts")
        given = {"scores": self.source.has_scores, "trees": self.source.selector_from is not None}
        if implied := [name for name in given if given[name]]:
            selector = self.settings.get("selector", implied[0])
            if implied != [selector]:
                raise InputError(
                    f"{flags.selector}, {flags.selector_from} and {flags.scores} each say what "
                    "decides: give one"
                )
        elif selector == "scores":
            raise InputError(
                "there are no scores to decide by", f"name their columns with {flags.scores}"
            )
        if selector in ("rules", "trees") and not plain:
            fact = (
                f"{flags.selector(selector)} is for a plain table, whose columns are the concepts"
            )
            raise InputError(
                fact,
                f"where they are predicted, use {flags.selector('concepts')} or {flags.scores}",
            )
        Settings(selector=selector).require_use_for(self.settings, has_encoder=not plain)
        kinds = {"rules": "rules", "trees": "classifier", "scores": "classifier"}
        return KINDS[kinds.get(selector, "cmr")]

    def _enforce(self, model: RuleModel, problem: Problem[Any], watching: dict[str, Any]) -> None:
        limits = {**asdict(self.requirements), **watching}
        del limits["enforce"]
        specification, parts = (
            self.source.specification,
            (problem.train, problem.validation, problem.test),
        )
        assert specification is not None
        try:
            model.enforcement = model.enforce(specification, *parts, **limits)
        except (RequirementError, UnknownError):
            if self.destination.out is not None and checkpoints(Path(self.destination.out)):
                note(
                    f"no model is saved. With another limit, {flags.resume} reuses the training so "
                    "far; "
                    f"with another file or other settings, pass {flags.overwrite}"
                )
            raise
        note(*model.enforcement.warnings)


def _alternative(
    model: RuleModel, problem: Problem[Any], table: PlainTable | None, seed: int
) -> Alternative | None:
    """None where the inputs are no rows of numbers, as raw images are not."""
    assert problem.test is not None
    if table:
        return alternative(
            model, table.features("train"), table.features("test"), problem.test, seed
        )
    if getattr(problem.train.inputs, "ndim", 0) != 2 or problem.train.inputs.dtype == np.uint8:
        return None
    schema, parts = model.reader.schema, (problem.train, problem.test)
    is_table = schema and not any(isinstance(each, Embedded) for each in schema.having("input"))
    kinds = [False] * problem.train.inputs.shape[1] if is_table else []
    train, test = (Features(np.asarray(p.inputs), np.asarray(p.tasks), (), kinds) for p in parts)
    return alternative(model, train, test, problem.test, seed)


def _require_suitable(kind: Kind, settings: dict[str, Any], about_rules: list[str]) -> None:
    """Refuse the options of another kind of model."""
    of_rules, of_senn = ({each.name for each in fields(KINDS[k].settings)} for k in ("cmr", "senn"))
    if kind.settings is Settings:
        if stray := sorted(settings.keys() & of_senn - of_rules):
            raise InputError(
                f"{flags.of_training(stray[0])} is only for a SENN", f"add {flags.model('senn')}"
            )
    elif stray := [*sorted(settings.keys() & of_rules - of_senn), *about_rules]:
        raise InputError(f"{flags.of_training(stray[0])} is not for {kind.title}: it has no rules")
