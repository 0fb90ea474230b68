"""What every model has, with rules or without: a reader, a record of its training, a run folder."""

import os
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, ClassVar, Self

import pandas as pd

from cmr_model.assurance.fingerprints import Seen
from cmr_model.core.embedding import Tuned
from cmr_model.core.evaluation import Scores
from cmr_model.core.problem import Problem
from cmr_model.core.progress import Epoch
from cmr_model.core.settings import Schedule
from cmr_model.core.vocabulary import Vocabulary
from cmr_model.data import folders
from cmr_model.data.columns import Image
from cmr_model.data.layout import Layout
from cmr_model.data.sources import is_other_folder
from cmr_model.model import runs
from cmr_model.model.reader import Data, Needs, Reader
from cmr_verify import InputError
from cmr_verify.toolkit import PathLike


class Model(ABC):
    """A model of any kind.

    Attributes:
        kind: Names the kind in a manifest, and in `api.kinds`.
        held_out_shares: By default, the share of all rows for testing, and of the rest for
            validation.
        reader: Reads data as the training data were read.
        provenance: JSON that is kept in the manifest and in any rulebook.
        history: The losses of each epoch so far.
        held_out: The scores that `train`, `edit` or `apply` has just measured.
        seen: The inputs that an encoder was trained or selected on.
        tuned: The weights of the encoder of its texts or images, if that was fine-tuned.
    """

    kind: ClassVar[str]
    held_out_shares: ClassVar[tuple[float, float]] = (0.2, 0.1)

    def __init__(self, reader: Reader) -> None:
        self.reader = reader
        self.provenance: dict[str, Any] = {}
        self.history: list[Epoch] = []
        self.held_out: Scores | None = None
        self.seen = Seen()
        self.tuned: Tuned | None = None
        self.source = {}

    @classmethod
    @abstractmethod
    def for_problem(cls, problem: Problem[Any], **settings: Any) -> Self:
        """An untrained model for a recipe or a file. Keywords override the problem's settings."""

    @property
    def vocabulary(self) -> Vocabulary:
        """The names of the tasks, and of any labelled concepts and their groups."""
        return self.reader.vocabulary

    @property
    def preprocessing(self) -> Mapping[str, Any]:
        """JSON that says how a file becomes inputs."""
        return self.reader.preprocessing

    @property
    @abstractmethod
    def settings(self) -> Schedule:
        """How it is built and trained."""

    @property
    @abstractmethod
    def device(self) -> str:
        """Where it computes."""

    @property
    def source(self) -> dict[str, Any]:
        """JSON that says which data `train` trained on.

        Any training after it was set may have seen the held-out rows, so they are then forgotten.
        """
        if len(self.history) > self._epochs_described and "test_rows" in self._source:
            self.source = {**self._source, "test_rows": ""}
        return self._source

    @source.setter
    def source(self, description: dict[str, Any]) -> None:
        self._source, self._epochs_described = description, len(self.history)

    @abstractmethod
    def predict(self, inputs: Any) -> Any:
        """Decide on a table, an array or examples."""

    @abstractmethod
    def evaluate(self, examples: Any) -> Scores:
        """Score the decisions on a labelled table, or on examples."""

    @abstractmethod
    def save(self, folder: PathLike, *, overwrite: bool = False) -> None:
        """Write the run folder."""

    @abstractmethod
    def facts(self, folder: Path) -> dict[str, str]:
        """What a command says of the model, once it is saved in that folder."""

    def cautions(self) -> Iterable[str]:
        """What the user should know of the model after its training, whatever its scores."""
        return ()

    def require_trained(self) -> None:
        """Refuse a model that has not been trained."""
        if not self.history:
            hint = "call fit(), or after your own loop prune()"
            raise InputError("the model is not trained yet", hint)

    # Data

    def read(self, path: Data, **layout: Any) -> Any:
        """The examples in data of the kind that the model was trained on. Absent labels are NaN.

        Args:
            path: A table, or the path of an `.npz` file.
            **layout: How a file was saved, as the commands' options say it.
        """
        return self.reader.read(
            self.listed(path, layout), Layout(**layout), self.needs(), self.device
        )

    def listed(self, data: Any, layout: Mapping[str, Any] | None = None) -> Any:
        """For a model of images, an image or a folder as a table. Other `data` pass through.

        The `layout` may name the encoding of the table beside a folder.
        """
        schema = self.reader.schema
        if schema is None or not isinstance(data, str | os.PathLike):
            return data
        images = [column.name for column in schema.having("input") if isinstance(column, Image)]
        if len(images) == 1 and is_other_folder(data) and "recipe" not in self.source:
            target, encoding = schema.having("target")[0].name, Layout(**layout or {}).encoding
            return folders.listing(Path(data), images[0], target, encoding)
        if len(images) == 1 and folders.is_image(Path(data)):
            return pd.DataFrame({images[0]: [str(data)]})
        return data

    def needs(self) -> Needs:
        """What its decisions ask of a plain table."""
        return Needs()

    def rows_to_decide(self, data: Any, layout: Layout | None = None) -> Any:
        """The rows of a table or a file, without their targets. Arrays pass through."""
        data = self.listed(data)
        return self.reader.rows(data, False, layout or Layout(), self.needs(), self.device)[0]

    def rows_to_score(self, data: Any, layout: Layout | None = None) -> tuple[Any, int]:
        """The rows that have a target, and the number of those that have none."""
        data = self.listed(data)
        return self.reader.rows(data, True, layout or Layout(), self.needs(), self.device)

    def rows_to_train_on(self, data: Any, layout: Layout | None = None) -> Any:
        """The rows that have a target, with all their columns."""
        data = self.listed(data)
        return self.reader.rows(data, True, layout or Layout(), Needs(), self.device)[0]

    # Storage

    def _write(
        self,
        folder: PathLike,
        overwrite: bool,
        description: Mapping[str, Any],
        weights: bytes,
        files: Mapping[str, str | bytes],
    ) -> None:
        manifest = {
            "model": self.kind,
            "provenance": self.provenance,
            **description,
            "vocabulary": self.vocabulary.to_json(),
            "preprocessing": self.preprocessing,
            "source": self.source,
            "history": [epoch._asdict() for epoch in self.history],
        }
        if len(self.seen.digests):
            manifest["seen"] = self.seen.to_json()
        if self.reader.schema is not None:
            files = {**files, runs.SCHEMA: self.reader.schema.dumps()}
        if self.tuned is not None:
            files, manifest["version"] = {**files, runs.ENCODER: self.tuned.content}, runs.VERSION
        runs.write_run(Path(folder), overwrite, manifest, weights, files)

    def _restore(self, manifest: Mapping[str, Any]) -> None:
        self.reader = Reader(self.vocabulary, dict(manifest["preprocessing"]))
        self.provenance = dict(manifest["provenance"])
        self.history = [Epoch(**epoch) for epoch in manifest["history"]]
        self.source = dict(manifest["source"])
        self.seen = Seen.from_json(manifest.get("seen"))
