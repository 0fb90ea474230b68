"""The Python API: a CMR that can be fitted, asked, edited, saved and loaded."""

import hashlib
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from typing import Any, Self, cast

import numpy as np
import torch
from safetensors.torch import load, save
from torch import Tensor, nn
from torch.utils.data import Dataset

from cmr_model.assurance.robustness import Robustness
from cmr_model.core.extra import require_onnx_extra
from cmr_model.core.predictions import Predictions
from cmr_model.core.problem import EncoderSpec, Problem
from cmr_model.core.progress import Epoch, EpochReport, Step
from cmr_model.core.settings import Settings
from cmr_model.core.vocabulary import Vocabulary
from cmr_model.data.columns import Embedded
from cmr_model.data.files import input_columns
from cmr_model.encoders.builtin import build_encoder
from cmr_model.learn.neural import applying, edits, fitting, monitoring
from cmr_model.learn.neural.checks import require_inputs, require_labels
from cmr_model.learn.neural.cmr import CMR, Objective
from cmr_model.learn.neural.enforcing import Enforcer
from cmr_model.learn.neural.examples import Examples
from cmr_model.learn.neural.export import export, export_selector, require_same
from cmr_model.learn.neural.frozen import Frozen
from cmr_model.learn.neural.learner import Learner
from cmr_model.learn.neural.loop import in_order
from cmr_model.learn.neural.overriding import overrides
from cmr_model.learn.neural.slots import Role
from cmr_model.learn.neural.tuning import tune_selector
from cmr_model.model import runs
from cmr_model.model.base import Data
from cmr_model.model.costs import mistake_costs, named_by_task
from cmr_model.model.enforcement import Enforcement, require_share
from cmr_model.model.proofs import Paths
from cmr_model.model.rule_model import RuleModel
from cmr_model.model.specification import Specification
from cmr_model.model.trees import tree_rules
from cmr_model.research.recipes.catalogue import prepare_recipe
from cmr_model.robustness.proving import Prover
from cmr_model.rule_list import RuleListModel
from cmr_model.torch_state import pick_device, seeded, snapshot, strict_float32
from cmr_verify import InputError, Rulebook
from cmr_verify.toolkit import HASH_KEY, SELECTOR_FILE, PathLike, PropertyFile, parse_rule, sha256

Labelled = Examples | Dataset[Any] | Data
_OWN_ENCODER = "user"
_FEW = 4  # inputs, up to which NumPy is the quicker


class Reasoner(RuleModel, Learner):
    """A Concept-based Memory Reasoner, with all that is needed to deploy it.

    `encoder` maps a batch of inputs to concept logits, or to those and an embedding; without one
    the inputs are the concepts. Keywords are fields of `Settings`.
    """

    kind = "cmr"
    module: CMR
    _recipe = staticmethod(prepare_recipe)

    def __init__(
        self,
        vocabulary: Vocabulary,
        encoder: nn.Module | EncoderSpec | None = None,
        **settings: Any,
    ) -> None:
        super().__init__()
        chosen = Settings.of(settings)
        if chosen.selector == "rules":
            raise InputError("a Reasoner has a selector network", "use RuleListModel")
        mistake_costs(chosen.cost, vocabulary)
        self._spec = encoder if isinstance(encoder, EncoderSpec) else None
        self._input_shape: list[int] | None = None
        self._seeded = False
        with seeded(chosen.seed):
            built = build_encoder(encoder) if isinstance(encoder, EncoderSpec) else encoder
            self.module = CMR(vocabulary, built, chosen)

    @classmethod
    def for_problem(cls, problem: Problem[Any], **settings: Any) -> Self:
        """An untrained model for a recipe or a file. Keywords override the problem's settings."""
        if settings.get("robust"):
            problem = replace(problem, **problem.robust)
        settings = _with_named_costs({**problem.settings, **settings}, problem.preprocessing)
        reasoner = cls(problem.vocabulary, problem.encoder, **settings)
        reasoner.preprocessing = problem.preprocessing
        return reasoner

    @classmethod
    def of(cls, module: CMR) -> Self:
        """Around a module that you built. It is shared, not copied: see `seed` and `prune`."""
        reasoner = cls(module.vocabulary)
        reasoner.module = module
        return reasoner

    @property
    def vocabulary(self) -> Vocabulary:
        """The names of the concepts, groups and tasks."""
        return self.module.vocabulary

    @property
    def settings(self) -> Settings:
        """How it is built and trained."""
        return self.module.settings

    @property
    def _frozen(self) -> Frozen:
        frozen = self._cache.get("frozen")
        if frozen is None or not frozen.is_of(self.module):
            frozen = self._cache["frozen"] = Frozen(self.module)
        return frozen

    @property
    def _rules(self) -> Rulebook:
        return self._frozen.rules

    @property
    def rulebook(self) -> Rulebook:
        """The rules that the model decides with now, ready for `cmr_verify`."""
        return self._export(self._weights())

    # Training and use

    def fit(
        self,
        train: Labelled,
        validation: Labelled | None = None,
        *,
        checkpoint_dir: PathLike | None = None,
        on_step: Callable[[Step], None] | None = None,
        on_epoch: Callable[[EpochReport], None] | None = None,
        **settings: Any,
    ) -> Self:
        """Train, or go on training. A `Dataset` holds items `(input, concepts, tasks)`.

        With `checkpoint_dir`, an interrupted call resumes when it is repeated. Keywords change
        settings from now on, except those that shape the network.
        """
        learn = partial(fitting.fit, first=not (self.history or self._seeded))
        return self._train(learn, train, validation, checkpoint_dir, on_step, on_epoch, settings)

    def tune_selector(
        self,
        train: Labelled,
        validation: Labelled | None = None,
        *,
        checkpoint_dir: PathLike | None = None,
        on_step: Callable[[Step], None] | None = None,
        on_epoch: Callable[[EpochReport], None] | None = None,
        **settings: Any,
    ) -> Self:
        """As `fit`, but the encoder and the rules stay exactly as they are."""
        self._require_trained()
        learn = tune_selector
        return self._train(learn, train, validation, checkpoint_dir, on_step, on_epoch, settings)

    def seed(self, train: Labelled, validation: Labelled | None = None) -> CMR:
        """Do what `fit` does before its loop, and return the module for a loop of your own.

        This replaces parameters, so make the optimiser afterwards. End with `prune`.
        """
        parts = self._training_sets(train, validation)
        with fitting.undone_on_failure(self.module):
            fitting.start(self.module, *parts, first=not (self.history or self._seeded))
        self._seeded = True
        return self.module.train()

    def prune(self, train: Labelled, validation: Labelled | None = None) -> Self:
        """Do what `fit` does after its loop. The model can then decide, be proved and be saved.

        In `history`, one entry with the final losses stands for your whole loop.
        """
        model = self.module
        examples, held_out = self._training_sets(train, validation)
        with fitting.undone_on_failure(model):
            fitting.finish(model, examples, held_out)
            self.history += [monitoring.losses(model, examples, held_out)]
        self._note_data(examples)
        return self

    def _train(
        self,
        learn: Callable[..., list[Epoch]],
        train: Labelled,
        validation: Labelled | None,
        checkpoint_dir: PathLike | None,
        on_step: Callable[[Step], None] | None,
        on_epoch: Callable[[EpochReport], None] | None,
        settings: Mapping[str, Any],
    ) -> Self:
        model = self.module
        examples, held_out = parts = self._training_sets(train, validation)
        if on_epoch:
            on_step = monitoring.each_epoch(model, held_out or examples, on_epoch, on_step)
        with fitting.undone_on_failure(model):
            settings = _with_named_costs(settings, self.preprocessing)
            model.configure(Settings.of({**asdict(model.settings), **settings}))
            slots = snapshot(model.slots).values()
            with self._checkpoint(checkpoint_dir, model.settings, parts, slots) as checkpoint:
                self.history += learn(model, *parts, checkpoint=checkpoint, on_step=on_step)
        self._note_data(examples)
        return self

    def _note_data(self, examples: Examples) -> None:
        self._note_contradictions(examples)
        if self._spec and isinstance(examples.inputs, Tensor):
            self._input_shape = list(examples.inputs.shape[1:])

    def _decide(self, inputs: Any, set_concepts: Any = None) -> Predictions:
        model, frozen, examples = self.module, self._frozen, inputs
        if model.training or _is_training(model.encoder):
            model.eval()
        if set_concepts is None and (few := self._few(inputs)) is not None:
            with torch.inference_mode(), strict_float32(few.device):
                logits, embedding = model.encode(few)
            if embedding is not None or frozen.tail.from_embedding is None:
                beside = None if embedding is None else embedding.numpy()
                *arrays, chances = frozen.tail(logits.numpy(), beside)
                rows = (
                    inputs.rows.numpy() if isinstance(inputs, Examples) else np.r_[: len(few)] + 1
                )
                return Predictions(self.vocabulary, rows, *arrays, concept_probabilities=chances)
        if not isinstance(inputs, Examples):
            examples = Examples.unlabelled(inputs, self.vocabulary)
        require_inputs(model, examples, self._input_shape)
        given = replace(examples, concepts=overrides(model, set_concepts, examples))
        parts = []
        for batch in in_order(given, model.settings, model.device):
            out = model.observe(batch.inputs, batch.concepts, roles=frozen.roles)[0]
            ids = model.slots.ids.gather(1, out.slots.T).T
            columns = (
                out.concepts,
                ids,
                out.tasks,
                (out.fires & (out.logits > -np.inf)).any(-1),
                out.scores,
                out.probabilities,
            )
            parts.append([column.cpu().numpy() for column in columns])
        *arrays, chances = map(np.concatenate, zip(*parts, strict=True))
        rows = examples.rows.numpy()
        return Predictions(self.vocabulary, rows, *arrays, concept_probabilities=chances)

    def _few(self, inputs: Any) -> Tensor | None:
        """The inputs, if they are a few on the CPU and there is nothing to say of them."""
        model = self.module
        if isinstance(inputs, Examples):
            if model.encoder is None:
                require_inputs(model, inputs, self._input_shape)
            inputs = inputs.inputs
        elif model.encoder is None:
            return None
        elif isinstance(inputs, np.ndarray) and inputs.dtype in (np.uint8, np.float32):
            inputs = (
                torch.from_numpy(inputs.copy()) if inputs.ndim and len(inputs) <= _FEW else None
            )
        if not (isinstance(inputs, Tensor) and inputs.dtype in (torch.uint8, torch.float32)):
            return None
        fits = inputs.ndim > 1 and self._input_shape in (None, list(inputs.shape[1:]))
        on_cpu = inputs.is_cpu and model.slots.ids.is_cpu
        return inputs if fits and on_cpu and 0 < len(inputs) <= _FEW else None

    @property
    def _concepts_given(self) -> bool:
        return self.module.encoder is None

    @property
    def thresholds(self) -> Mapping[str, float]:
        """Those that `set_threshold` has moved from a half."""
        return dict(self.module.concepts.thresholds)

    def set_threshold(self, concept: str, probability: float) -> None:
        """Take a concept for true above this probability. In a group, its odds are weighed so."""
        if self._concepts_given:
            super().set_threshold(concept, probability)
        self.module.concepts.set_threshold(concept, probability)

    def _within(
        self,
        epsilon: float,
        rows: Examples,
        files: Sequence[PropertyFile],
        timeout: float | None,
        queries: Path | None,
    ) -> Robustness:
        if any(isinstance(column, Embedded) for column in input_columns(self.preprocessing)):
            fact = "cannot bound a pretrained encoder of texts or images"
            raise InputError(fact, "to perturb its embeddings, train on those, as an .npz file")
        prover = Prover(self.module, self._rules, rows, files, epsilon, timeout)
        if queries is None:
            return prover.run()
        require_onnx_extra()
        from cmr_model.robustness import queries as exporting

        exporting.require_empty(queries)
        exporting.export(prover, found := prover.run(), queries)
        return found

    def _networks(self, rows: Any) -> Any:
        from cmr_model.exports import encoders as tracing  # It needs onnx.

        return tracing.networks(self.module.eval(), self._frozen.tail, rows, self._input_shape)

    def _state_sha256(self) -> str:
        """By value, since another release of safetensors may write other bytes."""
        digest = hashlib.sha256(runs.reading_sha256(self._reading()).encode())
        for _, tensor in sorted(snapshot(self.module).items()):
            digest.update(tensor.flatten().view(torch.uint8).numpy().data)
        return digest.hexdigest()

    # Specifications

    def _fingerprint(self) -> str:
        return self._frozen.fingerprint

    def _selector_file(self) -> bytes | None:
        return export_selector(self.module)

    def enforce(
        self,
        properties: Paths,
        train: Labelled,
        validation: Labelled | None = None,
        test: Labelled | None = None,
        *,
        max_accuracy_loss: float | None = None,
        allow_dropping: bool = False,
        timeout: float | None = 300,
        checkpoint_dir: PathLike | None = None,
        on_step: Callable[[Step], None] | None = None,
        on_epoch: Callable[[EpochReport], None] | None = None,
    ) -> Enforcement:
        """End with a trained model that passes, or raise and leave it as it was.

        An untrained model is trained within the guards. The cost is measured on `test`, or else
        on `validation`, or else on `train`.
        """
        require_share(max_accuracy_loss)
        specification, history = Specification(properties, timeout), self.history.copy()
        parts = self._training_sets(train, validation)
        measured = None if test is None else self._labelled(test)
        fit = partial(
            self.fit, *parts, checkpoint_dir=checkpoint_dir, on_step=on_step, on_epoch=on_epoch
        )
        enforcer = Enforcer(
            self.module, self._decide, specification, *parts, allow_dropping, on_step
        )
        old = self._rules
        try:
            with fitting.undone_on_failure(self.module):
                outcome, epochs = enforcer.run(measured, None if history else fit)
                outcome.within(max_accuracy_loss)
        except BaseException:
            self.history = history
            raise
        self.history += epochs
        self._note_barred(old)
        if history:
            self._note_contradictions(parts[0])
        return outcome

    # Interventions

    def apply(self, rulebook: Rulebook | PathLike) -> list[tuple[str, int]]:
        """Take exactly these rules, and return the task and id of each that changed.

        Follow it with `tune_selector`.
        """
        self._require_trained()
        edited = rulebook if isinstance(rulebook, Rulebook) else Rulebook.load(rulebook)
        old = self._rules
        with seeded(self.module.settings.seed, self.module.slots.capacity):
            changed = applying.apply(self.module, edited)
        self._note_barred(old)
        return changed

    def _take(self, rulebook: Rulebook) -> None:
        with seeded(self.module.settings.seed, self.module.slots.capacity):
            applying.extend(self.module, rulebook)

    def add_rule(self, text: str, *, frozen: bool = True) -> int:
        """Add a rule such as `apple <- red & !square`, and return its id."""
        task, rule = parse_rule(text)
        if rule.priority:
            return self.must(text)
        with seeded(self.module.settings.seed, self.module.slots.capacity):
            return edits.add_rule(self.module, task, rule, frozen)

    def add_tree(
        self, tree: Any, task: str, *, positive: Any = 1, frozen: bool = True
    ) -> list[int]:
        """Add a rule for each `positive` leaf of a scikit-learn tree fitted on the concepts."""
        rules = list(tree_rules(tree, self.vocabulary.concepts, positive))
        for rule in rules:
            edits.roles_of(self.module, task, rule)  # refuse the whole tree or none of it
        with seeded(self.module.settings.seed, self.module.slots.capacity):
            return [edits.add_rule(self.module, task, rule, frozen) for rule in rules]

    def freeze(self, task: str, rule: int, *, frozen: bool = True) -> None:
        """Keep a rule as it is through further training, or release it."""
        edits.freeze(self.module, task, rule, frozen)

    def remove(self, task: str, rule: int) -> None:
        """Take a rule out of the model. Its id is not used again."""
        with seeded(self.module.settings.seed, self.module.slots.capacity):
            edits.remove(self.module, task, rule)

    def forbid(
        self,
        concept: str,
        roles: str | Iterable[str] = ("positive", "negative"),
        *,
        task: str | None = None,
        rule: int | None = None,
    ) -> None:
        """Forbid roles to a concept or group: in all rules, those of a `task`, or one `rule`."""
        names = [roles] if isinstance(roles, str) else roles
        edits.forbid(self.module, concept, [Role.named(name) for name in names], task, rule)

    def _unrestricted(self, task: str) -> list[bool]:
        return (~self.module.slots.banned[self.vocabulary.task(task)].any(1)).tolist()

    @property
    def _selects_added_rules(self) -> bool:
        return self.settings.selector != "embedding"

    # Reporting

    def _facts(self, folder: Path) -> dict[str, str]:
        *first, last = super()._facts(folder).items()
        return dict([*first, ("beta", f"{self.module.objective.beta:g}"), last])

    @property
    def _advice_for_a_mute_task(self) -> str:
        if len(self.provenance.get("commands", ())) > 1:
            return super()._advice_for_a_mute_task
        return (
            "If the data are too few or too noisy to support one, "
            "--label-noise 0 covers every positive example all the same"
        )

    # Storage

    def save(self, folder: PathLike, *, overwrite: bool = False) -> None:
        """Write the run folder. Under `torchrun`, process 0 does."""
        model, weights = self.module, self._weights()
        rulebook = self._export(weights)
        manifest = {
            "version": runs.VERSION if self.thresholds else rulebook.version,
            "settings": asdict(model.settings),
            "objective": {"beta": model.objective.beta, "label_noise": model.objective.label_noise},
            **self._reading(),
        }
        files: dict[str, str | bytes] = {runs.RULEBOOK: rulebook.dumps()}
        if selector := export_selector(model):
            files[SELECTOR_FILE] = selector
        if self.calibration:
            files[runs.CALIBRATION] = self.calibration.dumps()
        self._write(folder, overwrite, manifest, weights, files)

    @classmethod
    def load(cls, folder: PathLike, encoder: nn.Module | None = None, device: str = "cpu") -> Self:
        """Load a run, if its weights decode to its rulebook and hold its exported selector.

        No code is stored, so a model with your own encoder needs a new instance as `encoder`.
        """
        if runs.read_manifest(Path(folder)).get("model") == RuleListModel.kind:
            return cast(Self, RuleListModel.load(folder, encoder))  # It has the same methods.
        with cls._opened(folder) as (manifest, weights):
            state = load(weights)
            reasoner = cls._described(manifest, encoder)
            with seeded(0):
                reasoner.module.reserve(state["slots.ids"].shape[1])
            reasoner.module.load_state_dict(state)
        require_same(
            cls._stored_rulebook(folder, manifest), reasoner.module, manifest["weights_sha256"]
        )
        reasoner.calibration = runs.read_calibration(Path(folder), reasoner._rules)
        reasoner.module.to(pick_device(device)).eval()
        return reasoner

    @classmethod
    def _load(cls, folder: PathLike, encoder: Any, device: str) -> Self:
        return cls.load(folder, encoder, device)

    @classmethod
    def _described(cls, manifest: Mapping[str, Any], encoder: nn.Module | None) -> Self:
        stored = manifest["encoder"]
        if stored == _OWN_ENCODER and encoder is None:
            hint = "pass a new instance of it: --encoder-from module:function, or load(encoder=...)"
            raise InputError("the model was trained with an encoder of the user's own", hint)
        if stored != _OWN_ENCODER and encoder is not None:
            raise InputError("the model was not trained with an encoder of the user's own")
        reasoner = cls(
            Vocabulary.from_json(manifest["vocabulary"]),
            EncoderSpec(**stored) if isinstance(stored, dict) else encoder,
            **manifest["settings"],
        )
        reasoner.module.objective = Objective(**manifest["objective"])
        reasoner._input_shape = manifest["input_shape"]
        for concept, probability in manifest.get("thresholds", {}).items():
            reasoner.set_threshold(concept, probability)
        reasoner._restore(manifest)
        return reasoner

    def _weights(self) -> bytes:
        self._require_trained()
        return save(snapshot(self.module))

    def _reading(self) -> dict[str, Any]:
        own = None if self.module.encoder is None else _OWN_ENCODER
        return {
            "encoder": asdict(self._spec) if self._spec else own,
            "input_shape": self._input_shape,
            "vocabulary": self.vocabulary.to_json(),
            "preprocessing": self.preprocessing,
            **({"thresholds": self.thresholds} if self.thresholds else {}),
        }

    def _export(self, weights: bytes) -> Rulebook:
        files = {"weights_sha256": weights, HASH_KEY: export_selector(self.module)}
        hashes = {key: sha256(content) for key, content in files.items() if content}
        hashes[runs.READING_KEY] = runs.reading_sha256(self._reading())
        return export(self.module, {**self.provenance, **hashes})

    def _training_sets(
        self, train: Labelled, validation: Labelled | None
    ) -> tuple[Examples, Examples | None]:
        examples = self._labelled(train)
        if examples.tasks.isnan().all():
            raise InputError("there are no task labels to train on")
        held_out = None if validation is None else self._labelled(validation)
        if not self._concepts_given:
            self._seen = self._seen.adding(examples, held_out)
        return examples, held_out

    def _labelled(self, data: Labelled) -> Examples:
        data, _ = self._rows(data, labelled=True)
        if not isinstance(data, Examples):
            data = Examples.from_dataset(data)
        require_inputs(self.module, data, self._input_shape)
        require_labels(self.module, data)
        return data


def _is_training(module: nn.Module | None) -> bool:
    """Much quicker than `eval()`."""
    return module is not None and (
        module.training or any(map(_is_training, module._modules.values()))
    )


def _with_named_costs(settings: Mapping[str, Any], preprocessing: Any) -> dict[str, Any]:
    if "cost" not in settings:
        return dict(settings)
    return {**settings, "cost": named_by_task(Settings(cost=settings["cost"]).cost, preprocessing)}
