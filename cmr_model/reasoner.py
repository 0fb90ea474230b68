"""The Reasoner: a model whose selector, and any encoder, are torch networks."""

from dataclasses import replace
from pathlib import Path
from typing import Any, Self

from torch import nn

from cmr_model.core import flags
from cmr_model.core.problem import HEADS, EncoderSpec, Problem
from cmr_model.core.settings import Settings
from cmr_model.core.vocabulary import Vocabulary
from cmr_model.learn.neural.cmr import CMR
from cmr_model.learn.neural.examples import Examples
from cmr_model.learn.neural.learner import NetworkLearner, stored_encoder
from cmr_model.model import runs
from cmr_model.model.reader import Data, Reader
from cmr_model.model.rule_model import RuleModel
from cmr_verify import InputError
from cmr_verify.toolkit import PathLike


class Reasoner(RuleModel):
    """An untrained Concept-based Memory Reasoner.

    Args:
        vocabulary: The names of the concepts, groups and tasks.
        encoder: Maps a batch of inputs to concept logits, or to those and an embedding. Without
            one, the inputs are the concepts.
        **settings: Fields of `Settings`.
    """

    kind = "cmr"
    learner: NetworkLearner

    def __init__(
        self,
        vocabulary: Vocabulary,
        encoder: nn.Module | EncoderSpec | None = None,
        **settings: Any,
    ) -> None:
        chosen = Settings.of(settings)
        if chosen.selector not in ("concepts", "embedding", "both", "auto"):
            raise InputError("a Reasoner has a selector network", "for other kinds, call train")
        if chosen.selector == "auto" and getattr(encoder, "name", None) != HEADS:
            raise InputError('the selector "auto" is for texts and images', "name what it reads")
        super().__init__(NetworkLearner.built(vocabulary, encoder, chosen))

    @classmethod
    def for_problem(cls, problem: Problem[Any], **settings: Any) -> Self:
        if settings.get("robust"):
            problem = replace(problem, **problem.robust)
        settings = {**problem.settings, **settings}
        cost = settings.pop("cost", ())  # Only the reader knows a table's names for its classes.
        model = cls(problem.vocabulary, problem.encoder, **settings)
        model.reader = Reader(problem.vocabulary, problem.preprocessing)
        model.tuned = problem.tuned
        model._configure({"cost": cost})
        return model

    @classmethod
    def of(cls, module: CMR) -> Self:
        """A model around a `module` that you built. It is shared, not copied."""
        model = cls(module.vocabulary)
        model.learner = NetworkLearner(module)
        return model

    @classmethod
    def load(cls, folder: PathLike, encoder: nn.Module | None = None, device: str = "cpu") -> Self:
        """Load a run, if its weights decode to its rulebook and hold its exported selector.

        Args:
            folder: The run.
            encoder: A new instance of your own encoder, if it has one. No code is stored.
            device: "cpu", "cuda" or "auto".
        """
        with runs.opened(Path(folder), cls.kind) as (manifest, weights):
            names = Vocabulary.from_json(manifest["vocabulary"])
            tuned, encoder = runs.tuned_encoder(Path(folder), manifest, encoder)
            model = cls(names, stored_encoder(manifest, encoder), **manifest["settings"])
            model.tuned = tuned
            model.learner.restore(manifest, weights)
            model._restore(manifest)
        model._check_run(folder, manifest)
        model.learner.require_probe(manifest)
        model.learner.move_to(device)
        return model

    @property
    def module(self) -> CMR:
        """The torch module. The model notices any change that you make to it."""
        return self.learner.module

    def read(self, path: Data, **layout: Any) -> Examples:
        return Examples.of(super().read(path, **layout))

    def seed(self, train: Any, validation: Any = None) -> CMR:
        """Do what `fit` does before its loop, and return the module for a loop of your own.

        This replaces parameters, so make the optimiser afterwards. End with `prune`. The
        arguments are those of `fit`.
        """
        rows = self._training_sets(train, validation)
        with self._undone_on_failure():
            self.learner.seed(*rows, self.history)
        return self.module.train()

    def prune(self, train: Any, validation: Any = None) -> Self:
        """Do what `fit` does after its loop. The model can then decide, be proved and be saved.

        In `history`, one entry with the final losses stands for your whole loop. The arguments
        are those of `fit`.
        """
        rows, held_out = self._training_sets(train, validation)
        with self.changing():
            self._count_labels(rows)
            self.history += [self.learner.prune(rows, held_out)]
        self._note_contradictions(rows)
        return self

    def _advice_for_a_mute_task(self) -> str:
        return (
            "If the data are too few or too noisy to support one, "
            f"{flags.label_noise(0)} covers every positive example all the same"
        )

    def facts(self, folder: Path) -> dict[str, str]:
        *first, last = super().facts(folder).items()
        return dict([*first, *self.learner.facts().items(), last])
