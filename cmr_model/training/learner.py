"""What every kind of model shares: where its data came from, its checkpoints and its run folder."""

import hashlib
import json
import warnings
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any, ClassVar, Self

import torch
from safetensors.torch import load
from torch import Tensor

from cmr_model.core.problem import Problem
from cmr_model.core.progress import Epoch
from cmr_model.core.settings import Schedule
from cmr_model.core.vocabulary import Vocabulary
from cmr_model.runtime import runs
from cmr_model.tables.files import schema_text
from cmr_model.tables.table import Layout
from cmr_model.training.checkpoint import Checkpoint
from cmr_model.training.examples import Examples
from cmr_verify import InputError
from cmr_verify.toolkit import PathLike


class Learner(ABC):
    """A model with its record. `kind` names it in a manifest and on the command line."""

    kind: ClassVar[str]

    def __init__(self) -> None:
        self.preprocessing: Mapping[str, Any] = {}
        self.provenance: dict[str, Any] = {}  # JSON, kept in the manifest and any rulebook
        self.history: list[Epoch] = []
        self.source = {}

    @property
    def source(self) -> dict[str, Any]:
        """JSON: which data the command line trained on.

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

    @abstractmethod
    def fit(self, train: Examples, validation: Examples | None = None) -> Self:
        """Train, or go on training."""

    @abstractmethod
    def save(self, folder: PathLike, *, overwrite: bool = False) -> None:
        """Write the run folder. Under `torchrun`, process 0 does."""

    def read(self, path: PathLike) -> Examples:
        """The examples in a file of the kind that the model was trained on."""
        examples, notes = self._read(Path(path), None)
        for note in notes:
            warnings.warn(note, stacklevel=2)
        return examples

    @abstractmethod
    def _read(self, path: Path, layout: Layout | None) -> tuple[Examples, Iterable[str]]:
        """The examples of a file, and notes on them."""

    @staticmethod
    @abstractmethod
    def _recipe(name: str, data_dir: Path, seed: int) -> Problem[Examples]:
        """One of the built-in problems for this kind of model."""

    def _require_trained(self) -> None:
        if not self.history:
            raise InputError("the model is not trained yet", "call fit() first")

    def _checkpoint(
        self,
        folder: PathLike | None,
        settings: Schedule,
        parts: Iterable[Examples | None],
        state: Iterable[Tensor] = (),
    ) -> Checkpoint | None:
        """Its fingerprint is all that decides where training ends, short of lazy inputs."""
        if folder is None:
            return None
        settings = replace(settings, device="auto", workers=0)
        facts = json.dumps([asdict(settings), asdict(self.vocabulary), self.history])
        digest = hashlib.sha256(facts.encode())
        for tensor in (*state, *(value for part in parts if part for value in vars(part).values())):
            if isinstance(tensor, Tensor):
                digest.update(tensor.detach().cpu().flatten().view(torch.uint8).numpy().data)
        return Checkpoint(Path(folder, runs.CHECKPOINT), digest.hexdigest())

    def _write(
        self,
        folder: PathLike,
        overwrite: bool,
        description: Mapping[str, Any],
        weights: bytes,
        files: Mapping[str, str | bytes],
    ) -> None:
        if torch.distributed.is_initialized() and torch.distributed.get_rank():
            return
        runs.require_vacant(Path(folder), overwrite)
        manifest = {
            "model": self.kind,
            "provenance": self.provenance,
            **description,
            "vocabulary": asdict(self.vocabulary),
            "preprocessing": self.preprocessing,
            "source": self.source,
            "history": [epoch._asdict() for epoch in self.history],
        }
        if schema := schema_text(self.preprocessing):
            files = {**files, runs.SCHEMA: schema}
        runs.write_run(Path(folder), manifest, weights, files)

    def _restore(self, manifest: Mapping[str, Any]) -> None:
        self.preprocessing = dict(manifest["preprocessing"])
        self.provenance = dict(manifest["provenance"])
        self.history = [Epoch(**epoch) for epoch in manifest["history"]]
        self.source = dict(manifest["source"])

    @classmethod
    @contextmanager
    def _opened(cls, folder: PathLike) -> Iterator[tuple[dict[str, Any], dict[str, Tensor]]]:
        """A run of this kind, to build a model from. Parts that do not fit are bad input."""
        manifest, weights = runs.read_run(Path(folder))
        if (kind := manifest.get("model")) != cls.kind:
            hint = "a SENN has no rules: `cmr-model audit` measures its explanations"
            fact = f'{folder} holds a model of kind "{kind}", not "{cls.kind}"'
            raise InputError(fact, hint if kind == "senn" else None)
        try:
            yield manifest, load(weights)
        except (KeyError, TypeError, ValueError, AttributeError, RuntimeError) as error:
            fact = "the weights, the manifest and the encoder do not fit together"
            raise InputError(f"{folder}: {fact}: {type(error).__name__}: {error}") from None
