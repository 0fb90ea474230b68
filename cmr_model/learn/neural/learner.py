"""The learner of models with a selector network. It holds the torch module, and decodes it."""

import hashlib
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from copy import deepcopy
from dataclasses import asdict, replace
from functools import partial
from typing import Any, Self

import numpy as np
import torch
from safetensors.torch import load, save
from torch import Tensor, nn

from cmr_model.core import flags
from cmr_model.core.arrays import Floats
from cmr_model.core.errors import Note, note
from cmr_model.core.problem import EncoderSpec
from cmr_model.core.progress import Epoch, Watch
from cmr_model.core.samples import Labelled, is_labelled
from cmr_model.core.settings import Settings
from cmr_model.core.vocabulary import Vocabulary
from cmr_model.encoders import probing
from cmr_model.encoders.builtin import build_encoder
from cmr_model.encoders.heads import Heads
from cmr_model.learn.neural import fitting, staged
from cmr_model.learn.neural.checkpoint import checkpoint_in
from cmr_model.learn.neural.cmr import CMR, Objective
from cmr_model.learn.neural.compiling import compile_state, decode, decode_selector
from cmr_model.learn.neural.examples import Examples
from cmr_model.learn.neural.loop import in_order
from cmr_model.learn.neural.ridge import Opinions
from cmr_model.learn.neural.selector import NO_EMBEDDING
from cmr_model.learn.neural.tuning import tune_selector
from cmr_model.model.parts import Learner, Parts, Stored
from cmr_model.model.perceivers import GivenConcepts, Perceiver, PredictedConcepts
from cmr_model.model.runs import require_own_encoder
from cmr_model.model.state import RuleState
from cmr_model.torch_state import pick_device, seeded, snapshot, strict_float32
from cmr_verify import InputError

_OWN_ENCODER = "user"
_TRIED = 16  # rows, on which a user's encoder is tried


class EncoderPerceiver(PredictedConcepts):
    """Concepts from a module's encoder. Inputs must have the `input_shape`, if that is known."""

    def __init__(self, module: CMR, input_shape: list[int] | None) -> None:
        super().__init__(module.vocabulary, module.concepts.shift.numpy(force=True).copy())
        self.module, self.input_shape = module, input_shape

    def encode(self, inputs: Any) -> tuple[Floats, Floats | None]:
        module, logits, embeddings = self.module, [], []
        if module.training or _is_training(module.encoder):
            module.eval()
        with torch.inference_mode(), strict_float32(module.device):
            for batch in self.batches(inputs):
                concepts, embedding = module.encode(batch)
                logits.append(concepts.numpy(force=True))
                if module.selector.from_embedding is not None:
                    if embedding is None:
                        raise InputError(*NO_EMBEDDING)
                    embeddings.append(embedding.numpy(force=True))
        return np.concatenate(logits), np.concatenate(embeddings) if embeddings else None

    def batches(self, data: Any) -> Iterator[Any]:
        """The inputs as the encoder takes them, on its device."""
        module, inputs = self.module, data.inputs if is_labelled(data) else data
        if isinstance(inputs, np.ndarray) and inputs.dtype in (np.uint8, np.float32):
            inputs = torch.from_numpy(inputs.copy())
        is_ready = isinstance(inputs, Tensor) and inputs.dtype in (torch.uint8, torch.float32)
        if is_ready and inputs.ndim:  # `Examples` take longer to make than one input to encode.
            self._require_fitting(inputs)
            return (each.to(module.device) for each in inputs.split(2 * module.settings.batch_size))
        examples = Examples.unlabelled(inputs, self.vocabulary)
        self._require_fitting(examples.inputs)
        return (batch.inputs for batch in in_order(examples, module.settings, module.device))

    def _as_labelled(self, data: Any) -> Examples:
        examples = Examples.of(data) if is_labelled(data) else Examples.from_dataset(data)
        self._require_fitting(examples.inputs)
        return examples

    def _require_fitting(self, inputs: Any) -> None:
        if not len(inputs):
            raise InputError("there are no examples")
        if isinstance(inputs, Tensor) and self.input_shape not in (None, list(inputs.shape[1:])):
            found = f"each input has shape {list(inputs.shape[1:])}"
            raise InputError(f"{found}, but the model was trained on {self.input_shape}")


class NetworkLearner(Learner):
    """Trains a `CMR` module by gradient.

    The module is open to the user, as for a loop of their own. So its parts are decoded again
    whenever any value behind them has changed, however that came about.
    """

    def __init__(self, module: CMR, spec: EncoderSpec | None = None) -> None:
        self.module, self.vocabulary, self.spec = module, module.vocabulary, spec
        self.input_shape: list[int] | None = None  # of a built-in encoder
        self._inputs_like: Any = None  # what a user's own encoder takes
        self._seeded = False
        self._opinions: tuple[Labelled, Opinions] | None = None  # of heads, on their training rows
        self._choice: staged.Choice | None = None
        self._decoded: tuple[object, Parts] | None = None

    @classmethod
    def built(
        cls, vocabulary: Vocabulary, encoder: nn.Module | EncoderSpec | None, settings: Settings
    ) -> Self:
        """With a new module, whose first weights depend on the seed alone."""
        settings.mistake_costs(vocabulary)
        with seeded(settings.seed):
            if isinstance(encoder, EncoderSpec):
                return cls(CMR(vocabulary, build_encoder(encoder), settings), encoder)
            return cls(CMR(vocabulary, encoder, settings))

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_decoded": None, "_opinions": None}

    @property
    def settings(self) -> Settings:  # type: ignore[override]
        return self.module.settings

    @property
    def device(self) -> str:
        return str(self.module.device)

    @property
    def parts(self) -> Parts:
        module, decoded = self.module, self._decoded
        sources = module.slots.guards.plan, module.encoder, self.input_shape, _values(module)
        if decoded is None or decoded[0] != sources:
            module.require_float32()
            state = decode(module)
            perceiver: Perceiver = GivenConcepts(self.vocabulary)
            if module.encoder is not None:
                perceiver = EncoderPerceiver(module, self.input_shape)
            parts = Parts(perceiver, state, decode_selector(module, state.rulebook))
            self._decoded = decoded = sources, parts
        return decoded[1]

    def take(self, state: RuleState) -> None:
        with seeded(self.settings.seed, self.module.slots.capacity):
            compile_state(self.module, state)

    def configure(self, settings: Settings) -> None:
        settings.mistake_costs(self.vocabulary)
        self.module.configure(settings)

    def set_threshold(self, concept: str, probability: float) -> None:
        if self.module.encoder is None:
            super().set_threshold(concept, probability)
        self.module.concepts.set_threshold(concept, probability)

    def saved(self) -> Callable[[], None]:
        module, encoder = self.module, self.module.encoder  # The user's own is restored in place.
        before, device = deepcopy(module, {id(encoder): encoder}), module.device
        weights = deepcopy(encoder.state_dict()) if encoder is not None else {}

        def restore() -> None:
            vars(module).update(vars(before))
            if encoder is not None:
                encoder.load_state_dict(weights)
            module.to(device).eval()

        return restore

    # Learning

    def fit(
        self, rows: Labelled, validation: Labelled | None, history: Sequence[Epoch], watch: Watch
    ) -> list[Epoch]:
        first = not (history or self._seeded)
        if not isinstance(self.module.encoder, Heads):
            return self._train(partial(fitting.fit, first=first), rows, validation, history, watch)
        examples, held_out = _examples(rows, validation)
        opinions = self._fit_heads(examples, held_out, first)
        self._opinions = rows, opinions
        self._choice = staged.fit_rules(self.module, opinions, examples, held_out)
        if first and (alike := list(staged.lookalikes(self.module, opinions, examples))):
            remedy = f"Describe them by more concepts, or train with {flags.selector('both')}"
            if self.settings.selector == "both":
                remedy = "The embedding decides among them, and no rule says why"
            note(f"the concepts cannot tell these classes apart: {'; '.join(alike)}. {remedy}")
        return [self.single_epoch(rows, validation, watch)]

    def _fit_heads(self, examples: Examples, held_out: Examples | None, first: bool) -> Opinions:
        fitting.prepare(self.module, examples)
        self._note_shape(examples)
        return staged.fit_perception(self.module, examples, held_out, first)

    def facts(self) -> dict[str, str]:
        """What a command says of how the model was fitted."""
        if not isinstance(self.module.encoder, Heads):
            return {}
        reads = (
            "concepts and the embedding" if self.settings.selector == "both" else "concepts alone"
        )
        if choice := self._choice:
            reads += (
                f": on {choice.rows}, concepts alone reach {choice.alone:.2%}, "
                f"and with the embedding {choice.both:.2%}"
            )
        return {"rules picked by": reads}

    def tune(
        self, rows: Labelled, validation: Labelled | None, history: Sequence[Epoch], watch: Watch
    ) -> list[Epoch]:
        return self._train(tune_selector, rows, validation, history, watch)

    def fit_concepts(
        self, rows: Labelled, validation: Labelled | None, history: Sequence[Epoch], watch: Watch
    ) -> list[Epoch]:
        """Train the encoder alone, for a model whose selector is another's."""
        if isinstance(self.module.encoder, Heads):
            examples, held_out = _examples(rows, validation)
            self._fit_heads(examples, held_out, not history)
            return [Epoch(fitting.concept_loss(self.module, examples), None)]
        return self._train(fitting.fit_concepts, rows, validation, history, watch)

    def move_to(self, device: str) -> None:
        """Decide on "cpu", "cuda" or "auto" from now on."""
        self.module.to(pick_device(device)).eval()

    def seed(self, rows: Labelled, validation: Labelled | None, history: Sequence[Epoch]) -> None:
        """All that comes before a user's own loop."""
        fitting.start(self.module, *_examples(rows, validation), not (history or self._seeded))
        self._seeded = True

    def prune(self, rows: Labelled, validation: Labelled | None) -> Epoch:
        """All that comes after a user's own loop. Returns the final losses."""
        examples, held_out = _examples(rows, validation)
        fitting.finish(self.module, examples, held_out)
        self._note_shape(examples)
        return fitting.losses(self.module, examples, held_out)

    def _train(
        self,
        learn: Callable[..., list[Epoch]],
        rows: Labelled,
        validation: Labelled | None,
        history: Sequence[Epoch],
        watch: Watch,
    ) -> list[Epoch]:
        module, on_step = self.module, watch.on_step
        examples, held_out = parts = _examples(rows, validation)
        if watch.on_epoch:
            on_step = fitting.each_epoch(module, held_out or examples, watch.on_epoch, on_step)
        self._require_rowwise(examples)
        facts = self.settings, self.vocabulary, history, parts, snapshot(module.slots).values()
        with checkpoint_in(watch.checkpoint_dir, *facts) as checkpoint:
            epochs = learn(module, examples, held_out, checkpoint=checkpoint, on_step=on_step)
        self._note_shape(examples)
        return epochs

    def _note_shape(self, examples: Examples) -> None:
        if self.spec and isinstance(examples.inputs, Tensor):
            self.input_shape = list(examples.inputs.shape[1:])
        if self._own_encoder is not None:
            self._require_rowwise(examples)
            with suppress(TypeError):
                self._inputs_like = probing.described(self._batch(examples, _TRIED))

    @property
    def _own_encoder(self) -> nn.Module | None:
        encoder = self.module.encoder
        return None if self.spec or isinstance(encoder, _Encoded) else encoder

    def _batch(self, examples: Examples, rows: int) -> Any:
        with seeded(0):  # A `Dataset` may augment its inputs at random.
            some = examples.take(range(min(rows, len(examples))))
            return next(EncoderPerceiver(self.module, None).batches(some))

    def _require_rowwise(self, examples: Examples) -> None:
        """A lazy encoder is left until its training has given it weights."""
        encoder = self._own_encoder
        if encoder is not None and not any(map(nn.parameter.is_lazy, encoder.parameters())):
            whole = self._batch(examples, _TRIED)
            for size in (2, 1):
                start = probing.first_rows(whole, size)
                probing.require_rowwise(encoder, whole, start, self.module.device)

    def probe(self) -> dict[str, Any]:
        if self._own_encoder is None:
            return {}
        if self._inputs_like is not None:
            with suppress(Exception):  # It is the user's code, on inputs that it has never had.
                if np.isfinite(np.hstack(found := self._probed())).all():
                    return {"probe": {"inputs": self._inputs_like, "outputs": found}}
        note(
            "the run cannot tell if your encoder's code changes: no input could be made up for "
            "it. Its inputs must be tensors or texts; an older run gets a probe in further training"
        )
        return {}

    def require_probe(self, manifest: Mapping[str, Any]) -> None:
        """Refuse an encoder that does not compute what the run's did."""
        if (probe := manifest.get("probe")) is None or self._own_encoder is None:
            return
        self._inputs_like, device = probe["inputs"], self.module.device
        if not probing.alike(probe["outputs"], self._probed()):
            raise InputError(
                "with the run's weights, this encoder does not compute what it did in training",
                "its code or its options have changed: restore them, or train again",
            )
        whole = probing.made_up(self._inputs_like, device)
        probing.require_rowwise(self._own_encoder, whole, probing.first_rows(whole, 2), device)

    def _probed(self) -> list[Any]:
        assert self._own_encoder is not None
        batch = probing.made_up(self._inputs_like, self.module.device)
        return probing.pinned(probing.outputs(self._own_encoder, batch, self.module.device))

    def accuracy_afresh(
        self,
        state: RuleState,
        settings: Settings,
        rows: Labelled,
        validation: Labelled | None,
        test: Labelled,
    ) -> float:
        """A model that was trained within guards has not learned what they settle, so lifting them
        shows nothing. Rules and a selector are trained afresh instead, on what its encoder gives.
        """
        perceiver = self.parts.perceiver
        if self._opinions and self._opinions[0] is rows:
            twin = NetworkLearner.built(self.vocabulary, self.module.encoder, settings)
            twin.module.to(self.module.device).concepts = self.module.concepts
            twin.take(state)
            staged.fit_rules(twin.module, self._opinions[1], *_examples(rows, validation))
            return twin.parts.accuracy(test)

        def encoded(part: Labelled) -> Examples:
            examples = Examples.of(part)
            if not isinstance(perceiver, EncoderPerceiver):
                return examples
            outputs = [each for each in perceiver.encode(examples) if each is not None]
            return replace(examples, inputs=torch.from_numpy(np.hstack(outputs)))

        encoder = _Encoded(len(self.vocabulary.concepts)) if perceiver.predicts else None
        twin = NetworkLearner.built(self.vocabulary, encoder, settings)
        twin.take(state)
        with warnings.catch_warnings(action="ignore", category=Note):
            twin.fit(encoded(rows), encoded(validation) if validation else None, (), Watch())
        return twin.parts.accuracy(encoded(test))

    # Storage

    def stored(self) -> Stored:
        objective = self.module.objective
        manifest = {
            "version": 2 if self.module.concepts.thresholds else self.parts.state.rulebook.version,
            "objective": {"beta": objective.beta, "label_noise": objective.label_noise},
        }
        return Stored(save(snapshot(self.module)), manifest)

    def reading(self) -> dict[str, Any]:
        own = None if self.module.encoder is None else _OWN_ENCODER
        entries = {
            "encoder": asdict(self.spec) if self.spec else own,
            "input_shape": self.input_shape,
        }
        if thresholds := self.module.concepts.thresholds:
            return {**entries, "thresholds": thresholds}
        return entries

    def restore(self, manifest: Mapping[str, Any], weights: bytes) -> None:
        """Take what `stored` and `reading` gave."""
        module, tensors = self.module, load(weights)
        module.objective = Objective(**manifest["objective"])
        self.input_shape = manifest["input_shape"]
        for concept, probability in manifest.get("thresholds", {}).items():
            self.set_threshold(concept, probability)
        with seeded(0):
            module.reserve(tensors["slots.ids"].shape[1])
        module.load_state_dict(tensors)

    def sha256(self, reading_sha256: str) -> str:
        """By value, since another release of safetensors may write other bytes."""
        digest = hashlib.sha256(reading_sha256.encode())
        for _, tensor in sorted(snapshot(self.module).items()):
            digest.update(tensor.flatten().view(torch.uint8).numpy().data)
        return digest.hexdigest()


def stored_encoder(
    manifest: Mapping[str, Any], own: nn.Module | None
) -> nn.Module | EncoderSpec | None:
    """The encoder of a run: a built-in one, none, or the instance that the user passes again."""
    stored = manifest["encoder"]
    require_own_encoder(stored == _OWN_ENCODER, own)
    return EncoderSpec(**stored) if isinstance(stored, dict) else own


class _Encoded(nn.Module):
    """Its inputs are the concept logits, with any embedding behind them."""

    def __init__(self, concepts: int) -> None:
        super().__init__()
        self.concepts = concepts

    def forward(self, inputs: Tensor) -> tuple[Tensor, Tensor]:
        return inputs[:, : self.concepts], inputs[:, self.concepts :]


def _examples(rows: Labelled, validation: Labelled | None) -> tuple[Examples, Examples | None]:
    return Examples.of(rows), None if validation is None else Examples.of(validation)


def _is_training(module: nn.Module | None) -> bool:
    """Whether any part of a module is in training mode. It is much quicker than `eval()`."""
    if module is None:
        return False
    return module.training or any(map(_is_training, module._modules.values()))


def _values(module: CMR) -> list[bytes]:
    """All tensors behind the step from concept logits to decisions, but for the guards' own."""
    tensors: list[Tensor | None] = [module.concepts.shift]
    ahead: list[nn.Module | None] = [module.memory, module.slots, module.selector]
    for part in ahead:
        if part is not None and part is not module.slots.guards:
            ahead += part._modules.values()
            tensors += [*part._parameters.values(), *part._buffers.values()]
    try:
        present = (each for each in tensors if each is not None and not nn.parameter.is_lazy(each))
        return [each.data.cpu().numpy().tobytes() for each in present]
    except TypeError:  # NumPy has no bfloat16.
        module.require_float32()
        raise
