"""What every kind of model offers, and shares: its data, its record and its run folder."""

import operator
import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any, ClassVar, Self, TypeVar

from safetensors import SafetensorError

from cmr_model.assurance.fingerprints import Seen
from cmr_model.core.embedding import on_device
from cmr_model.core.errors import note
from cmr_model.core.evaluation import Scores
from cmr_model.core.problem import Problem
from cmr_model.core.progress import Epoch
from cmr_model.core.samples import Raw, Samples
from cmr_model.core.settings import Schedule
from cmr_model.core.vocabulary import Vocabulary
from cmr_model.data import files
from cmr_model.data.choices import Choices
from cmr_model.data.sources import holds_arrays, is_source
from cmr_model.data.table import Layout
from cmr_model.model import runs
from cmr_verify import InputError
from cmr_verify.toolkit import PathLike

Data = Any
"""A table (a path, a DataFrame, records or an open file), or the path of an `.npz` file."""

_Kept = TypeVar("_Kept")
_Scores = TypeVar("_Scores", bound=Scores)


class Model(ABC):
    """A model with its record. `kind` names it in a manifest and in `api.kinds`."""

    kind: ClassVar[str]
    _held_out_shares: ClassVar[tuple[float, float]] = (0.2, 0.1)  # of all rows, and of the rest

    def __init__(self) -> None:
        self.preprocessing: Mapping[str, Any] = {}
        self.provenance: dict[str, Any] = {}  # JSON, kept in the manifest and any rulebook
        self.history: list[Epoch] = []
        self.held_out: Scores | None = None  # as `train`, `edit` or `apply` has just measured
        self.source = {}
        self._seen = Seen()  # the inputs that an encoder was trained or selected on
        self._cache: dict[str, Any] = {}  # of what is worked out from the rest

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_cache": {}}

    def _kept(self, name: str, make: Callable[[], _Kept], *sources: object) -> _Kept:
        """What `make` gives, for as long as the sources are the very same objects."""
        known = self._cache.get(name)
        if known is None or not all(map(operator.is_, known[1], sources)):
            known = self._cache[name] = make(), sources
        value: _Kept = known[0]
        return value

    @property
    def source(self) -> dict[str, Any]:
        """JSON: which data `train` trained on.

        Any training after it was set may have seen the held-out rows, so they are then forgotten.
        """
        if len(self.history) > self._epochs_described and "test_rows" in self._source:
            self.source = {**self._source, "test_rows": ""}
        return self._source

    @source.setter
    def source(self, description: dict[str, Any]) -> None:
        self._source, self._epochs_described = description, len(self.history)

    @property
    @abstractmethod
    def vocabulary(self) -> Vocabulary:
        """The names of the tasks, and of any labelled concepts."""

    @property
    @abstractmethod
    def settings(self) -> Schedule:
        """How it is trained."""

    # Making one

    @classmethod
    @abstractmethod
    def for_problem(cls, problem: Problem[Any], **settings: Any) -> Self:
        """An untrained model for a recipe or a file. Keywords override the problem's settings."""

    @staticmethod
    def _problem(
        data: Data, choices: Choices, layout: Layout, schema: PathLike | None, more_cuts: Any, /
    ) -> Problem[Samples]:
        """A user's data as this kind of model takes it: see `tables.files.load_problem`."""
        return files.load_problem(data, choices, layout, schema, more_cuts)

    @staticmethod
    @abstractmethod
    def _recipe(name: str, data_dir: Path, seed: int) -> Problem[Any]:
        """One of the built-in problems for this kind of model."""

    @abstractmethod
    def fit(
        self,
        train: Any,
        validation: Any = None,
        *,
        checkpoint_dir: PathLike | None = None,
        on_step: Any = None,
    ) -> Self:
        """Train, or go on training."""

    def _require_trained(self) -> None:
        if not self.history:
            raise InputError(
                "the model is not trained yet", "call fit(), or after your own loop prune()"
            )

    # Using it

    @abstractmethod
    def predict(self, inputs: Any) -> Any:
        """Decide on a table, an array or examples."""

    @abstractmethod
    def evaluate(self, examples: Any) -> Scores:
        """Score the decisions on a labelled table, or on examples."""

    @abstractmethod
    def _facts(self, folder: Path) -> dict[str, str]:
        """What a command says of the model, once it is saved there."""

    def _cautions(self) -> Iterable[str]:
        """What the user should know of the model after its training, whatever its scores."""
        return ()

    # Data

    @property
    def _device(self) -> str:
        """Where the model is, and so where a pretrained encoder embeds its texts or images."""
        return "cpu"

    def read(self, path: Data, **layout: Any) -> Any:
        """The examples in data of the kind that the model was trained on. Absent labels are NaN.

        Keywords say how a file was saved, as the commands' options do.
        """
        with on_device(self._device):
            samples, notes = self._read(path, Layout(**layout))
        note(*notes)
        return self._native(samples)

    def _read(self, data: Data, layout: Layout) -> tuple[Samples, Iterable[str]]:
        return files.load_examples(
            data, self.preprocessing, self.vocabulary, layout, self._needed()
        )

    def _needed(self) -> set[str] | None:
        """The concepts of a plain table's columns that decisions rest on. None stands for all."""
        return None

    @staticmethod
    def _native(samples: Samples) -> Any:
        """Rows in the form that the model computes with."""
        return samples

    def _rows(
        self, data: Any, labelled: bool, layout: Layout | None = None, *, scoring: bool = False
    ) -> tuple[Any, int]:
        """Data read as in training, and the number of rows left out. The rest is passed through.

        If `labelled`, a table's rows with no target are left out; if not, its targets are not read.
        Labelled rows need all their columns, unless they are just for `scoring`.
        """
        raw = getattr(data, "raw", None)
        if isinstance(raw, Raw) and raw.read_as not in (None, tuple(self.vocabulary.concepts)):
            raise InputError(
                "these rows were read by a model with other concepts, such as other cuts",
                "pass the table itself",
            )
        if isinstance(data, Samples):
            return self._native(data), 0
        if isinstance(data, str | os.PathLike):
            if Path(data).is_dir():
                raise InputError(f"{data} is a folder, and the model was not trained by a recipe")
            if holds_arrays(data):
                return self.read(data), 0
        elif not ("schema" in self.preprocessing and is_source(data)):
            return data, 0
        reading, left_out = (data, self.preprocessing, self.vocabulary, layout or Layout()), 0
        needed = self._needed() if scoring or not labelled else None
        with on_device(self._device):
            if labelled:
                samples, notes, left_out = files.load_to_score(*reading, needed)
            else:
                samples, notes, _ = files.load_decidable(*reading, needed, lenient=False)
        note(*notes)
        return self._native(samples), left_out

    # Storage

    @abstractmethod
    def save(self, folder: PathLike, *, overwrite: bool = False) -> None:
        """Write the run folder. Under `torchrun`, process 0 does."""

    @classmethod
    @abstractmethod
    def _load(cls, folder: PathLike, encoder: Any, device: str) -> Self:
        """What `cmr_model.load` gives for a run of this kind."""

    @staticmethod
    def _is_main_process() -> bool:
        return True

    def _write(
        self,
        folder: PathLike,
        overwrite: bool,
        description: Mapping[str, Any],
        weights: bytes,
        others: Mapping[str, str | bytes],
    ) -> None:
        if not self._is_main_process():
            return
        manifest = {
            "model": self.kind,
            "provenance": self.provenance,
            **description,
            "vocabulary": self.vocabulary.to_json(),
            "preprocessing": self.preprocessing,
            "source": self.source,
            "history": [epoch._asdict() for epoch in self.history],
            **({"seen": self._seen.to_json()} if len(self._seen.digests) else {}),
        }
        if schema := files.schema_text(self.preprocessing):
            others = {**others, runs.SCHEMA: schema}
        with runs.locked(Path(folder)):
            runs.require_vacant(Path(folder), overwrite)
            runs.write_run(Path(folder), manifest, weights, others)

    def _restore(self, manifest: Mapping[str, Any]) -> None:
        self.preprocessing = dict(manifest["preprocessing"])
        self.provenance = dict(manifest["provenance"])
        self.history = [Epoch(**epoch) for epoch in manifest["history"]]
        self.source = dict(manifest["source"])
        self._seen = Seen.from_json(manifest.get("seen"))

    @classmethod
    @contextmanager
    def _opened(cls, folder: PathLike) -> Iterator[tuple[dict[str, Any], bytes]]:
        """A run of this kind, to build a model from. Parts that do not fit are bad input."""
        manifest, weights = runs.read_run(Path(folder))
        if (kind := manifest.get("model")) != cls.kind:
            fact = f'{folder} holds a model of kind "{kind}", not "{cls.kind}"'
            raise InputError(fact, "`cmr_model.load` takes a run of any kind")
        try:
            yield manifest, weights
        except (
            KeyError,
            TypeError,
            ValueError,
            AttributeError,
            RuntimeError,
            SafetensorError,
        ) as error:
            fact = "the weights, the manifest and the encoder do not fit together"
            raise InputError(f"{folder}: {fact}: {type(error).__name__}: {error}") from None


def with_left_out(scores: _Scores, rows: int) -> _Scores:
    """Count the rows that were not read, for want of a target, as unlabelled."""
    return replace(scores, unlabelled=scores.unlabelled + rows)
