"""The model whose selector is a classifier, which decides wherever the guards leave a choice."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, NoReturn, Self

from cmr_model.core import flags
from cmr_model.core.errors import require_train_extra
from cmr_model.core.problem import Problem
from cmr_model.core.samples import Labelled
from cmr_model.core.settings import Settings
from cmr_model.core.vocabulary import Vocabulary
from cmr_model.data import own_classifier
from cmr_model.learn.classifiers.importing import Imported
from cmr_model.learn.classifiers.learner import ScoreLearner, TreeLearner
from cmr_model.model import runs
from cmr_model.model.classifiers import Trees
from cmr_model.model.reader import Reader
from cmr_model.model.rule_model import RuleModel
from cmr_verify import InputError
from cmr_verify.toolkit import TREES_FILE, PathLike, read_bytes


class ClassifierModel(RuleModel):
    """Each class has an empty rule. `train` and `CMRClassifier` make such models.

    Args:
        vocabulary: The names of the concepts, groups and tasks.
        **settings: Those fields of `Settings` that boosted trees have a use for: `hide`, `cost`
            and `seed`.
    """

    kind = "classifier"
    held_out_shares = (0.2, 0.0)

    def __init__(self, vocabulary: Vocabulary, **settings: Any) -> None:
        start = Settings(selector="trees", hide=settings.get("hide", ()))
        super().__init__(TreeLearner(vocabulary, start))
        self._configure(settings)

    @classmethod
    def for_problem(
        cls, problem: Problem[Any], imported: Imported | None = None, **settings: Any
    ) -> Self:
        """With the `imported` trees, or else the table's scores, or else trees to be fitted."""
        model = cls(problem.vocabulary, hide=settings.get("hide", ()))
        model.reader = Reader(problem.vocabulary, problem.preprocessing)
        model.tuned = problem.tuned
        if model.reader.schema and model.reader.schema.scores:
            model._read_scores(problem.encoder, Settings.of({**settings, "selector": "scores"}))
        elif problem.encoder is not None:
            fact = "trees take the concepts as given, and these are predicted"
            raise InputError(fact, f"fit them elsewhere, and pass their {flags.scores}")
        elif imported:
            model.learner = TreeLearner(problem.vocabulary, model.settings, imported)
        model._configure(settings)
        return model

    @classmethod
    def load(cls, folder: PathLike, own: Any = None, device: str = "cpu") -> Self:
        """The model in a run `folder`, with your `own` classifier or encoder if it has one."""
        with runs.opened(Path(folder), cls.kind) as (manifest, weights):
            model = cls(Vocabulary.from_json(manifest["vocabulary"]))
            model._restore(manifest)
            settings = Settings.of(manifest["settings"])
            if described := model.preprocessing.get(own_classifier.KEY):
                model.use(own_classifier.OwnClassifier.restored(own, described))
                own = None
            model.tuned, own = runs.tuned_encoder(Path(folder), manifest, own)
            if own is not None and manifest["encoder"] is None:
                raise InputError("the model has no classifier or encoder of the user's own")
            if settings.selector == "trees":
                trees = read_bytes(Path(folder, TREES_FILE))
                model.learner = TreeLearner(model.vocabulary, settings).restored(weights, trees)
            elif manifest["encoder"] is None:
                model._read_scores(None, settings).restored(manifest, weights)
            else:
                require_train_extra()
                from cmr_model.learn.neural.learner import stored_encoder

                learner = model._read_scores(stored_encoder(manifest, own), settings)
                learner.restored(manifest, weights).network.require_probe(manifest)
                learner.network.move_to(device)
        model._check_run(folder, manifest)
        return model

    def use(self, classifier: own_classifier.OwnClassifier) -> None:
        """From now on, have the `classifier` give the scores of each table."""
        preprocessing = {**self.preprocessing, own_classifier.KEY: classifier.description}
        self.reader = Reader(self.vocabulary, preprocessing, classifier)

    def _read_scores(self, encoder: Any, settings: Settings) -> ScoreLearner:
        assert self.reader.schema is not None
        network = None
        if encoder is not None:
            require_train_extra()
            from cmr_model.learn.neural.learner import NetworkLearner

            own = replace(settings, selector="concepts")
            network = NetworkLearner.built(self.vocabulary, encoder, own)
        self.learner = ScoreLearner(self.vocabulary, settings, self.reader.schema.scores, network)
        return self.learner

    def _require_use_for(self, settings: Settings, given: Mapping[str, Any]) -> None:
        settings.require_use_for(given, self.parts.perceiver.predicts)
        if not self.learner.is_fitted_here and (
            idle := {"hide", "cost"} & {k for k in given if given[k]}
        ):
            fact = (
                f"{flags.of_training(min(idle))} shapes how a classifier is fitted, and this one "
                "is fitted already"
            )
            raise InputError(fact, f"leave it out, or train with {flags.selector('trees')}")

    def add_label_classes(self, rows: Labelled, abstain: bool = False) -> None:
        """Every class always has a rule that fires, so none is needed as a default."""
        if abstain:
            raise InputError(
                f"{flags.abstain} is for where no rule fires, and a classifier always chooses"
            )
        schema, names = self.reader.schema, self.vocabulary
        for tasks in schema.class_sets if schema else [names.tasks] * names.exclusive:
            self.add_classes(None, tasks)

    def forbid(self, *_: Any, **__: Any) -> None:
        """Refused, since no rule reads a concept."""
        raise InputError(
            "a classifier decides here, and no rule", f"train it with {flags.hide} instead"
        )

    def _adding(self, *_: Any) -> NoReturn:
        fact = "a classifier decides here, and would pass over a plain rule"
        raise InputError(fact, f"add it as a guard, with {flags.must} or {flags.veto}")

    def save(self, folder: PathLike, *, overwrite: bool = False) -> None:
        if self.reader.classifier:
            self.reader.classifier.require_pinned()
        super().save(folder, overwrite=overwrite)

    def facts(self, folder: Path) -> dict[str, str]:
        selector = self.parts.selector
        trees = isinstance(selector, Trees) and f"{len(selector.ensemble.tree_outputs):,} trees"
        return {
            "decided by": trees or "a classifier's scores",
            "rulebook": str(folder / runs.RULEBOOK),
        }

    def _advice_for_a_mute_task(self) -> str:
        return "Its empty rule was removed"

    def cautions(self) -> Iterator[str]:
        yield from super().cautions()
        if self.held_out and not self.learner.is_fitted_here:
            yield "if the classifier was fitted on the held-out rows, their figures flatter it"
            if self.held_out.auc is not None and self.held_out.auc < 0.4:
                yield "the classifier ranks the rows backwards: is each score for the right class?"
