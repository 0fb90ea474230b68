"""The Python API: a SENN that can be fitted, asked, saved and loaded."""

from collections.abc import Callable, Sequence
from copy import deepcopy
from dataclasses import asdict
from pathlib import Path
from typing import Any, Self

import torch
from safetensors.torch import load, save
from torch import Tensor

from cmr_model.core.evaluation import Scores, score
from cmr_model.core.problem import Problem
from cmr_model.core.progress import Step
from cmr_model.core.samples import Batch, Samples
from cmr_model.core.vocabulary import Targets, names_of
from cmr_model.data.features import feature_names
from cmr_model.learn.neural import loop
from cmr_model.learn.neural.checkpoint import checkpoint_in
from cmr_model.learn.neural.examples import Examples, as_tensor
from cmr_model.model import runs
from cmr_model.model.base import Model
from cmr_model.model.reader import Data, Reader
from cmr_model.research.senn import recipes
from cmr_model.research.senn.model import PROTOTYPES, SENN, Explanations, Outputs, Prototypes
from cmr_model.research.senn.settings import SennSettings
from cmr_model.torch_state import pick_device, seeded, snapshot
from cmr_verify import InputError
from cmr_verify.toolkit import PathLike


class SelfExplainer(Model):
    """A self-explaining neural network, with all that is needed to deploy it.

    Args:
        shape: That of one input: a row of numbers, or an image.
        tasks: The names of the outputs.
        exclusive: Whether the tasks are the classes of one label.
        features: The names of a row's numbers.
        **settings: Fields of `SennSettings`.
    """

    kind = "senn"
    module: SENN
    held_out_shares = (recipes.TEST, recipes.VALIDATION)

    def __init__(
        self,
        shape: Sequence[int],
        tasks: Sequence[str],
        *,
        exclusive: bool = False,
        features: Sequence[str] | None = None,
        **settings: Any,
    ) -> None:
        super().__init__(Reader(Targets((), tasks, exclusive=exclusive)))
        chosen = SennSettings.of(settings)
        features = None if features is None else names_of(features)
        if features is not None and [len(features)] != list(shape):
            raise InputError(f"{len(features)} features cannot name inputs of shape {list(shape)}")
        self._features = None if features is None else list(features)
        self.prototypes: Prototypes | None = None
        with seeded(chosen.seed):
            self.module = SENN(shape, len(self.vocabulary.tasks), exclusive, chosen)

    @classmethod
    def for_problem(cls, problem: Problem[Any], **settings: Any) -> Self:
        """An untrained model for a recipe or a file. Keywords override the problem's settings."""
        model = cls(
            as_tensor("inputs", problem.train.inputs).shape[1:],
            problem.vocabulary.tasks,
            exclusive=problem.vocabulary.exclusive,
            features=feature_names(problem.preprocessing),
            **{**problem.settings, **settings},
        )
        model.reader = Reader(model.vocabulary, problem.preprocessing)
        return model

    @property
    def settings(self) -> SennSettings:
        """How it is built and trained."""
        return self.module.settings

    @property
    def device(self) -> str:
        return str(self.module.device)

    def read(self, path: Data, **layout: Any) -> Examples:
        return Examples.of(super().read(path, **layout))

    @property
    def concepts(self) -> tuple[str, ...]:
        """What h is made of: a row's numbers and a constant, or the learned concepts."""
        if self.module.decoder is not None:
            return tuple(f"concept {n + 1}" for n in range(self.module.settings.learned_concepts))
        numbered = [f"feature {n + 1}" for n in range(self.module.scaler.shape[0])]
        return (*(self._features or numbered), "(constant)")

    def labelled(self, inputs: Any, tasks: Any) -> Examples:
        """Examples from arrays. `tasks` has a column of 0, 1 or NaN for each task."""
        return Examples(inputs, torch.empty(len(inputs), 0), tasks)

    def fit(
        self,
        train: Examples | Data,
        validation: Examples | Data | None = None,
        *,
        checkpoint_dir: PathLike | None = None,
        on_step: Callable[[Step], None] | None = None,
    ) -> Self:
        """Train, or go on training. The arguments are those of `Reasoner.fit`."""
        train, validation = (_examples(self.rows_to_train_on(part)) for part in (train, validation))
        for part in filter(None, (train, validation)):
            self._require_labels(part)
        inputs = self.inputs_of(train)
        if train.tasks.isnan().all():
            raise InputError("there are no task labels to train on")
        model = deepcopy(self.module)  # a failure leaves the model as it was
        if not self.history:
            model.scaler.fit(inputs, model.settings.scaling)

        def criterion(batch: Batch) -> Tensor:
            with seeded(0):  # the same random signs in every epoch
                return model.loss(batch)

        parts = (train, validation)
        with checkpoint_in(
            checkpoint_dir, model.settings, self.vocabulary, self.history, parts
        ) as checkpoint:
            self.history += loop.train(
                model,
                *parts,
                model.settings,
                criterion=criterion,
                checkpoint=checkpoint,
                on_step=on_step,
            )
        self.module = model
        if model.decoder is not None:
            values, count = self._outputs(train).concepts.T, min(PROTOTYPES, len(train))
            at = torch.stack([side.topk(count).indices for side in (values, -values)], 1)
            self.prototypes = Prototypes(train.rows[at], model.scaler.arranged(inputs)[at])
        return self

    def predict(self, inputs: Any) -> Explanations:
        """Decide on a table, an array or `Examples`, with the relevances behind each decision."""
        self.require_trained()
        inputs = _examples(self.rows_to_decide(inputs))
        if not isinstance(inputs, Examples):
            inputs = Examples.unlabelled(inputs, self.vocabulary)
        logits, relevances, concepts = self._outputs(inputs)
        if odd := inputs.rows[~logits.isfinite().all(1)].tolist():
            raise InputError(f"row {odd[0]} gives NaN or infinite logits", "look for huge inputs")
        arrays = (inputs.rows, concepts, relevances, self.module.probabilities(logits))
        return Explanations(self.vocabulary, self.concepts, *(array.numpy() for array in arrays))

    def evaluate(self, examples: Examples | Data) -> Scores:
        """Score the decisions on a labelled table, or on examples."""
        rows, left_out = self.rows_to_score(examples)
        examples = _examples(rows)
        self._require_labels(examples)
        said = self.predict(examples)
        return score(self.vocabulary.tasks, said.tasks, said.scores, examples).leaving_out(left_out)

    def save(self, folder: PathLike, *, overwrite: bool = False) -> None:
        """Write the weights and the manifest. Of the prototypes, it keeps only the row numbers."""
        self.require_trained()
        state = snapshot(self.module)
        if self.prototypes:
            state["prototypes.rows"] = self.prototypes.rows.cpu().contiguous()
        description = {
            "settings": asdict(self.module.settings),
            "input_shape": self.module.scaler.given,
            "features": self._features,
        }
        self._write(folder, overwrite, description, save(state), {})

    @classmethod
    def load(cls, folder: PathLike, device: str = "cpu") -> Self:
        """Load the run in a `folder` onto a `device`: "cpu", "cuda" or "auto"."""
        with runs.opened(Path(folder), cls.kind) as (manifest, weights):
            state = load(weights)
            model = cls(
                manifest["input_shape"],
                manifest["vocabulary"]["tasks"],
                exclusive=manifest["vocabulary"]["exclusive"],
                features=manifest["features"],
                **manifest["settings"],
            )
            if model.module.decoder is not None:
                images = state.pop("prototypes.images", None)  # An older run has them.
                model.prototypes = Prototypes(state.pop("prototypes.rows"), images)
            model.module.load_state_dict(state)
            model._restore(manifest)
        model.module.to(pick_device(device)).eval()
        return model

    def facts(self, folder: Path) -> dict[str, str]:
        return {"penalty": f"{self.settings.penalty:g}"}

    def prototype_picture(self) -> bytes:
        """A PNG file with a line of training images for each concept, from highest to lowest."""
        if self.prototypes is None:
            raise InputError("only a SENN that was trained on images has prototypes")
        return self.prototypes.png()

    @torch.no_grad()
    def _outputs(self, examples: Examples) -> Outputs:
        model = self.module.eval()
        batches = self.inputs_of(examples).split(2 * model.settings.batch_size)
        parts = [model(model.scaler(batch.to(model.device))) for batch in batches]
        return Outputs(*(torch.cat(column).cpu() for column in zip(*parts, strict=True)))

    def inputs_of(self, examples: Examples) -> Tensor:
        """The examples' inputs, if they are one array of the right shape."""
        inputs, shape = examples.inputs, list(self.module.scaler.given)
        if not isinstance(inputs, Tensor):
            raise InputError("a SENN takes its inputs as one array, not as a Dataset")
        if not len(inputs):
            raise InputError("there are no examples")
        if (found := list(inputs.shape[1:])) != shape:
            raise InputError(f"each input has shape {found}, but the model takes {shape}")
        return inputs if inputs.dtype == torch.uint8 else inputs.float()

    def _require_labels(self, examples: Examples) -> None:
        self.inputs_of(examples)
        found, named = examples.tasks.shape[1], len(self.vocabulary.tasks)
        if found != named:
            raise InputError(f"the examples have {found} tasks, but the model has {named}")
        several = examples.rows[examples.tasks.nansum(1) > 1].tolist()
        if self.vocabulary.exclusive and several:
            raise InputError(f"row {several[0]} has several classes, and the tasks are exclusive")


def _examples(rows: Any) -> Any:
    return Examples.of(rows) if isinstance(rows, Samples) else rows
