"""Texts and images on their way to a problem: listed, split, labelled, fine-tuned and embedded.

Whatever learns here sees the training rows, and the validation rows only to choose an epoch.
"""

from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass, fields, replace
from pathlib import Path
from typing import Any

import numpy as np

from cmr_model.api.kinds import Kind
from cmr_model.api.problems import Source
from cmr_model.core import flags
from cmr_model.core.embedding import LABELLER, OWN, Tuned
from cmr_model.core.errors import note, require_train_extra
from cmr_model.core.labels import COUNTS, MODEL_LABELLED
from cmr_model.core.media import Media
from cmr_model.core.problem import HEADS, EncoderSpec, Problem, mlp_for
from cmr_model.core.progress import Watch
from cmr_model.core.samples import Raw, Samples
from cmr_model.core.settings import OF_GRADIENTS, OF_SELECTOR_NETWORKS, Schedule, Settings
from cmr_model.data import folders
from cmr_model.data.choices import expand_names
from cmr_model.data.columns import Embedded, Image, Text, Valued
from cmr_model.data.descriptions import Descriptions
from cmr_model.data.encoding import labelled
from cmr_model.data.files import read_training
from cmr_model.data.schema import Schema
from cmr_model.data.sources import is_other_folder, read_table
from cmr_model.data.table import Table
from cmr_model.data.training import TrainingTable
from cmr_model.learn.described import chances_of
from cmr_verify import InputError
from cmr_verify.toolkit import some_of

LOOKS_LIKE = "looks_like"


def with_folder_listed(source: Source, kind: Kind) -> Source:
    """Where the `source` is a folder of images, and no recipe of this `kind`, its listing."""
    data, choices = source.data, source.choices
    if not is_other_folder(data) or source.data_dir is not None or str(data) in kind.recipes:
        return source
    if choices.text or len(choices.image) > 1 or len(choices.targets) > 1:
        fact = f"{data} is a folder, which has one image and one class in each row"
        raise InputError(fact, "for anything else, train on a table")
    (image,), (target,) = choices.image or ("file",), choices.targets or ("label",)
    frame = folders.listing(Path(data), image, target, source.layout.encoding)
    if frame[target].replace("", None).nunique() < 2:
        raise InputError(f"{data} has fewer than two classes", "give each class a folder in it")
    table = read_table(frame)
    held_out = source.test, source.validation, source.test_fraction, choices.time
    is_open = all(each is None for each in held_out)
    split = source.split or (table.find(folders.SPLIT) if is_open else None)
    others = [image, target, folders.SPLIT, split, choices.cluster, choices.time, *choices.scores]
    taken = {*expand_names(table, choices.ignore), *map(table.find, filter(None, others))}
    concepts = choices.concepts or tuple(name for name in table.columns if name not in taken)
    if not concepts:
        frame[LOOKS_LIKE], concepts = frame[target], (LOOKS_LIKE,)
        note(
            f'there are no concept labels, so the only concept is the class, "{LOOKS_LIKE}", '
            f"and the rules explain nothing. Put labels in {folders.table_beside(Path(data))}"
        )
    ignore = (*choices.ignore, *filter(table.find, [folders.SPLIT]))
    choices = replace(choices, image=(image,), targets=(target,), concepts=concepts, ignore=ignore)
    own: dict[str, Any] = {
        name: folders.listing(Path(part), image, target, source.layout.encoding)
        for name, part in source.own_parts().items()
        if is_other_folder(part)
    }
    return replace(source, data=frame, choices=choices, split=split, **own)


def has_embedded_columns(source: Source) -> bool:
    """Whether the `source` is a table with texts or images.

    An earlier release's checkpoint of one goes on as it began, like that of any other table.
    """
    if source.data_dir is not None or not source.choices.joins_rows:
        return False
    saved = Schema.load(source.schema).having("input") if source.schema else []
    return bool(source.choices.text or source.choices.image) or any(
        isinstance(column, Embedded) for column in saved
    )


@dataclass(frozen=True)
class Prepared:
    """A problem on embeddings, and what its model must know of how they came about.

    Attributes:
        problem: With its splits.
        settings: The user's, less those that went to the fine-tuning.
        provenance: For the run's record.
    """

    problem: Problem[Samples]
    settings: dict[str, Any]
    provenance: dict[str, Any]


@dataclass(frozen=True)
class Embedding:
    """What `train` was asked for, of a table with texts or images.

    Attributes:
        source: The table.
        media: The options about its encoder.
        own: The user's encoder, if there is one. It is always trained.
        settings: Those that were given.
    """

    source: Source
    media: Media
    own: Any
    settings: Mapping[str, Any]

    def prepared(
        self, kind: Kind, seed: int, watch: Watch, rehearse: Callable[[Problem[Samples]], None]
    ) -> Prepared:
        """The problem for this `kind` of model, split by the `seed`.

        `rehearse` gets one without inputs before any slow step, to find what else is wrong.
        `watch` follows those steps.
        """
        require_train_extra()
        described = self.media.descriptions
        descriptions = None if described is None else Descriptions.read(described)
        data = self._read(descriptions)
        self._require_suitable(columns := _embedded(data))
        whole = _labels(data.table, data.schema)
        parts = {n: whole.take(at) for n, at in self.source.positions(data, kind, seed).items()}
        given = self.source.own_parts().items()
        data, beside = data.beside(
            {n: read_table(t, self.source.layout_of_parts) for n, t in given}
        )
        names, stored = data.schema.vocabulary(), {"schema": data.schema.to_json()}
        stand_in = mlp_for(whole.inputs, len(names.concepts))
        bare = Problem(names, parts["train"], encoder=stand_in, preprocessing=stored)
        rehearse(self._with_heads(bare))
        provenance: dict[str, Any] = {COUNTS: _counts(data, parts["train"])}
        if descriptions:
            parts["train"], provenance[MODEL_LABELLED] = self._label(
                data, parts["train"], descriptions
            )
        settings, tuned = dict(self.settings), None
        if self._is_tuned:
            column, tuned, provenance["fine_tuning"] = self._tune(data, parts, beside, watch)
            columns = [column]
            for name in {field.name for field in fields(Schedule)} - {"seed", "device"}:
                settings.pop(name, None)
        elif not self._as_in_the_paper and (idle := [n for n in OF_GRADIENTS if n in settings]):
            note(
                f"{flags.of_training(idle[0])} has no effect on a frozen encoder: it is for "
                f"{flags.fine_tune}"
            )
        problem = _with_columns(data, list(map(self._sized, columns))).problem()
        embedded: dict[str, Any] = {
            n: _with_inputs(part, problem.train) for n, part in parts.items()
        }
        embedded |= {name: self.source.examples(table, problem) for name, table in beside.items()}
        problem = self._with_heads(replace(problem, **embedded, tuned=tuned))
        return Prepared(problem, settings, provenance)

    @property
    def _is_tuned(self) -> bool:
        return self.media.fine_tune or self.own is not None

    @property
    def _as_in_the_paper(self) -> list[str]:
        """The settings that ask for encoder, rules and selector to be trained together."""
        given = [name for name in OF_SELECTOR_NETWORKS if self.settings.get(name) is not None]
        return given + ["selector embedding"] * (self.settings.get("selector") == "embedding")

    def _read(self, descriptions: Descriptions | None) -> TrainingTable:
        source, choices = self.source, self.source.choices_with_words()
        table = read_table(source.data, source.layout)
        if descriptions:
            table = descriptions.completed(table)
            columns = tuple(descriptions.label_columns(table))
            concepts = (*choices.concepts, *(column.name for column in columns))
            choices = replace(choices, concepts=concepts, _described=columns)
        data = read_training(table, choices, source.layout, source.schema)
        if source.specification or source._typed:
            data = data.keeping(source.cuts(data.schema.vocabulary()))
        # A saved schema gives the columns and their names. Its run keeps the weights.
        afresh = [replace(c, tuned="", probe=()) for c in _embedded(data) if c.tuned]
        return _with_columns(data, afresh)

    def _require_suitable(self, columns: list[Embedded]) -> None:
        media, kinds = self.media, [column.kind for column in columns]
        if self._is_tuned and len(columns) > 1:
            tuning = flags.fine_tune if self.own is None else flags.encoder_from
            names = some_of(column.name for column in columns)
            raise InputError(f"{tuning} is for one column of texts or images, and not for {names}")
        if self.own is None and any(column.encoder == OWN for column in columns):
            raise InputError(
                "the schema is of a run with your own encoder", f"add {flags.encoder_from}"
            )
        if media.augment and not (self._is_tuned and kinds == ["image"]):
            raise InputError(f"{flags.augment} goes with {flags.image} and {flags.fine_tune}")
        if media.image_size and "image" not in kinds:
            raise InputError(f"{flags.image_size} goes with {flags.image}")
        if media.descriptions is not None and kinds.count("text") != 1:
            raise InputError(
                f"{flags.descriptions} needs one column of texts", "images need real labels"
            )
        if media.descriptions is not None and self._as_in_the_paper:
            name, _, value = self._as_in_the_paper[0].partition(" ")
            option = flags.selector(value) if value else flags.of_training(name)
            raise InputError(
                f"{option} trains on real concept labels, and not on {flags.descriptions}"
            )

    def _with_heads(self, problem: Problem[Samples]) -> Problem[Samples]:
        """A statement about two inputs, like a hidden concept, needs a selector on concepts."""
        if self._as_in_the_paper:
            return problem
        names, specification = problem.vocabulary, self.source.specification
        sizes = {"concepts": len(names.concepts), "tasks": len(names.tasks)}
        options = {"inputs": problem.train.inputs.shape[1], **sizes, "exclusive": names.exclusive}
        is_bound = self.settings.get("hide") or (
            specification and specification.relations(names.outline())
        )
        settings = {
            "selector": "concepts" if is_bound else "auto",
            "predicted_concepts": True,
            "width": max(Settings.width, 2 * len(names.tasks)),
        }
        return replace(problem, encoder=EncoderSpec(HEADS, options), settings=settings)

    def _label(
        self, data: TrainingTable, rows: Samples, descriptions: Descriptions
    ) -> tuple[Samples, dict[str, Any]]:
        """The `rows` with a model's labels where they lack real ones, and a record of that."""
        from cmr_model.encoders.entailment import entailment

        (text,) = (column for column in _embedded(data) if isinstance(column, Text))
        names, labeller = data.schema.vocabulary(), self.media.labeller or LABELLER
        by_column = {
            column.name: sentences
            for column in data.schema.labels("concept")
            if (sentences := descriptions.sentences(data.table, column))
        }
        said = {name: each[name] for each in by_column.values() for name in each if each[name]}
        texts = text.items(data.table.take(rows.inputs[:, 0]))
        scores = np.zeros_like(rows.concepts)
        found = entailment(labeller, texts, list(said.values()))
        scores[:, list(map(names.concept, said))] = found
        chances, guessed = np.full_like(scores, np.nan), {}
        for name, sentences in by_column.items():
            at = list(map(names.concept, sentences))
            chances[:, at] = chances_of(scores[:, at], rows.concepts[:, at], rows.tasks)
            if count := int((~np.isnan(chances[:, at[0]])).sum()):
                guessed[name] = count
        record = {
            "by": Path(labeller).name if Path(labeller).is_dir() else labeller,
            "rows": guessed,
            "concepts": [concept for name in guessed for concept in by_column[name]],
            "sentences": said,
        }
        return replace(rows, raw=Raw(model_labels=chances)), record

    def _tune(
        self, data: TrainingTable, parts: dict[str, Samples], beside: dict[str, Table], watch: Watch
    ) -> tuple[Embedded, Tuned, dict[str, Any]]:
        """The test rows' images are read too, so that a bad one is found before the training."""
        from cmr_model.encoders.backbones import load_backbone, own_backbone
        from cmr_model.learn.neural.finetuning import fine_tune, schedule_for

        (column,), validation = _embedded(data), parts.get("validation")
        items = column.items(data.table)
        for name, table in beside.items():
            if name == "validation":
                validation = _labels(table, data.schema, len(items))
            items += column.items(table)
        size = self.media.image_size or getattr(column, "size", 0) or None
        if self.own is None:
            backbone = load_backbone(column.kind, column.encoder, size)
        else:
            backbone, column = (
                own_backbone(column.kind, self.own, size),
                replace(column, encoder=OWN),
            )
        schedule = schedule_for(backbone, len(parts["train"]), self.settings)
        changes = self.media.changes if isinstance(column, Image) else ()
        given = items, (parts["train"], validation), data.schema.vocabulary(), schedule, changes
        with column.naming_rows(data.table):
            tuned, epochs = fine_tune(backbone, *given, watch)
        if isinstance(column, Image):
            column = replace(column, size=backbone.size)  # type: ignore[arg-type]
        record = {**asdict(schedule), "augment": changes, "history": epochs}
        return replace(column, tuned=tuned.digest, probe=()), tuned, record

    def _sized(self, column: Embedded) -> Embedded:
        """A new column of images gets the size that was asked for, or else its encoder's."""
        wanted = self.media.image_size
        if not isinstance(column, Image) or column.tuned:
            return column
        if column.probe and wanted in (None, column.size):
            return column
        from cmr_model.encoders.backbones import load_backbone

        size = wanted or load_backbone("image", column.encoder, None).size
        return replace(column, size=size, probe=())  # type: ignore[arg-type]


def _embedded(data: TrainingTable) -> list[Embedded]:
    return [column for column in data.schema.having("input") if isinstance(column, Embedded)]


def _with_columns(data: TrainingTable, changed: list[Embedded]) -> TrainingTable:
    by_name = {column.name: column for column in changed}
    columns = tuple(by_name.get(column.name, column) for column in data.schema.columns)
    return replace(data, schema=replace(data.schema, columns=columns))


def _labels(table: Table, schema: Schema, first: int = 0) -> Samples:
    """The labels in a table. Each row's input is its position, counted from `first`."""

    def of(column: Valued) -> Any:
        if table.find(column.name):
            return labelled(table, column).values
        return np.full((len(table), len(column.concepts)), np.nan)

    labels = (np.hstack([of(c) for c in schema.labels(role)]) for role in ("concept", "target"))
    return Samples(first + np.arange(len(table))[:, None], next(labels), next(labels))


def _with_inputs(part: Samples, whole: Samples) -> Samples:
    """The rows of the `whole` at the positions that the `part` has for inputs."""
    rows = whole.take(part.inputs[:, 0])
    return replace(rows, raw=replace(rows.raw, model_labels=part.raw.model_labels))


def _counts(data: TrainingTable, rows: Samples) -> dict[str, int]:
    """By its name, how many of the `rows` have a real label in each column of concepts."""
    names, known = data.schema.vocabulary(), (~np.isnan(rows.concepts)).sum(0)
    columns = data.schema.labels("concept")
    return {column.name: int(known[names.concept(column.names[0])]) for column in columns}
