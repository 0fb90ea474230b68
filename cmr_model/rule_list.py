"""The rule list: a model whose rules alone decide. It is found by a search, and needs no torch."""

from pathlib import Path
from typing import Any, Self

from cmr_model.core import flags
from cmr_model.core.errors import require_train_extra
from cmr_model.core.problem import Problem
from cmr_model.core.settings import Settings
from cmr_model.core.vocabulary import Vocabulary
from cmr_model.learn.search.learner import ListLearner
from cmr_model.model import runs
from cmr_model.model.reader import Reader
from cmr_model.model.rule_model import RuleModel
from cmr_verify import InputError
from cmr_verify.toolkit import PathLike


class RuleListModel(RuleModel):
    """Every rule has a priority, and the highest that fires decides. The inputs are the concepts.

    Args:
        vocabulary: The names of the concepts, groups and tasks.
        **settings: Those fields of `Settings` that a search has a use for: `rules`, `hide`,
            `cost`, `balance` and `seed`.
    """

    kind = "rules"
    held_out_shares = (0.2, 0.0)
    learner: ListLearner

    def __init__(self, vocabulary: Vocabulary, **settings: Any) -> None:
        start = Settings(selector="rules", balance="none", hide=settings.get("hide", ()))
        super().__init__(ListLearner(vocabulary, start))
        self._configure(settings)

    @classmethod
    def for_problem(cls, problem: Problem[Any], **settings: Any) -> Self:
        if problem.encoder is not None:
            fact = f"{flags.selector('rules')} takes the concepts as given, and these are predicted"
            raise InputError(
                fact, f"use {flags.selector('concepts')}; {flags.enforce} still adds guards to it"
            )
        model = cls(problem.vocabulary, hide=settings.get("hide", ()))
        model.reader = Reader(problem.vocabulary, problem.preprocessing)
        model._configure({**problem.settings, **settings})
        return model

    @classmethod
    def load(cls, folder: PathLike) -> Self:
        """The rule list in a run `folder`, if its rulebook is the one that it was saved with."""
        with runs.opened(Path(folder), cls.kind) as (manifest, weights):
            model = cls(Vocabulary.from_json(manifest["vocabulary"]))
            model.learner.restored(weights).configure(Settings.of(manifest["settings"]))
            model._restore(manifest)
        model._check_run(folder, manifest)
        return model

    def as_network(self) -> Any:
        """A copy as a `Reasoner` that makes the same decisions, for code that needs torch."""
        require_train_extra()
        from cmr_model.reasoner import Reasoner

        network = Reasoner(self.vocabulary, seed=self.settings.seed)
        network.reader, network.history = self.reader, list(self.history)
        network.apply(self.state.rulebook)
        return network

    def _advice_for_a_mute_task(self) -> str:
        return (
            f"To make missing it dearer, train with {flags.cost('CLASS=WEIGHT')} or "
            f"{flags.balance('full')}"
        )

    @property
    def module(self) -> Any:
        """The `CMR` module of such a copy."""
        return self.as_network().module
