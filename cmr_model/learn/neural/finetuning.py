"""Training an encoder of texts or images end to end, on concept labels and class labels alike.

Two linear layers on top of it predict both. They are then dropped: the encoder is fixed from there
on, and the rest of the model is fitted to its embeddings as to those of any pretrained one.
"""

import hashlib
import logging
import math
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import fields, replace
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from cmr_model.core import flags
from cmr_model.core.embedding import Tuned
from cmr_model.core.progress import Epoch, Watch
from cmr_model.core.samples import Batch, Samples
from cmr_model.core.settings import Schedule
from cmr_model.core.vocabulary import Vocabulary
from cmr_model.encoders import probing, stored
from cmr_model.encoders.augmenting import augmented
from cmr_model.encoders.backbones import cache_folder
from cmr_model.encoders.heads import task_chances, task_loss
from cmr_model.encoders.pretrained import open_image
from cmr_model.encoders.wrappers import Backbone, ImageBackbone, OwnImage, OwnText
from cmr_model.learn.neural.checkpoint import checkpoint_in
from cmr_model.learn.neural.concepts import ConceptDecoder
from cmr_model.learn.neural.examples import Examples
from cmr_model.learn.neural.loop import join, train
from cmr_model.model.runs import ENCODER_CHECKPOINT
from cmr_model.torch_state import seeded, snapshot
from cmr_verify import InputError

_BATCH = 32
_TRIED = 16  # rows, on which a user's encoder is tried
_STEPS, _EPOCHS = 1500, (4, 20)  # by default about so many steps, in so many epochs
_RATE_OF_TRANSFORMERS, _RATE_OF_OWN, _LEAST_RATE_OF_HEADS = 5e-5, 1e-3, 2e-3
_STEP = 0.01  # of the size of a typical weight
_log = logging.getLogger(__name__)

Load = Callable[[Tensor], dict[str, Tensor]]  # from positions to what a backbone takes


def schedule_for(backbone: Backbone, rows: int, given: Mapping[str, Any]) -> Schedule:
    """The `given` settings, and for the rest what suits this `backbone` and so many `rows`."""
    names = {field.name for field in fields(Schedule)}
    usual = {"batch_size": _BATCH, "learning_rate": _rate_for(backbone)}
    schedule = Schedule.of(usual | {name: given[name] for name in names.intersection(given)})
    epochs = np.clip(math.ceil(_STEPS * schedule.batch_size / rows), *_EPOCHS)
    return replace(schedule, epochs=schedule.epochs or int(epochs))


def _rate_for(backbone: Backbone) -> float:
    """Adam's steps have the size of the rate, and one ResNet's weights are ten times another's."""
    parts = list(backbone.modules())
    if any(isinstance(p, nn.LayerNorm) or "Attention" in type(p).__name__ for p in parts):
        return _RATE_OF_TRANSFORMERS
    if isinstance(backbone, OwnImage | OwnText):  # It may not be pretrained.
        return _RATE_OF_OWN
    sizes = [float(each.detach().std()) for each in backbone.parameters() if each.ndim > 1]
    return float(f"{_STEP * np.median(sizes):.0e}")


def fine_tune(
    backbone: Backbone,
    items: Sequence[Any],
    parts: tuple[Samples, Samples | None],
    vocabulary: Vocabulary,
    schedule: Schedule,
    changes: Collection[str] = (),
    watch: Watch | None = None,
) -> tuple[Tuned, list[Epoch]]:
    """Train those weights of a backbone that require a gradient. Gives them, and the losses.

    Args:
        backbone: It is changed in place.
        items: Texts, or the paths of images.
        parts: The rows to train on, and any to pick the best epoch by. Their inputs are
            positions among the items.
        vocabulary: The names of their labels.
        schedule: How to train.
        changes: The augmentations of images.
        watch: Where to keep a checkpoint, and whom to tell of the progress.
    """
    watch, device = watch or Watch(), join(schedule).device
    backbone.blueprint()  # One that cannot be stored is refused before it is trained.
    rows, held_out = _examples(parts[0]), _examples(parts[1]) if parts[1] else None
    with _loader(backbone, items) as (load, digest):
        with seeded(schedule.seed):
            model = _Tuning(backbone, vocabulary, load, changes).to(device)
            model.start(rows)
        rate_of_heads = max(5 * schedule.learning_rate, _LEAST_RATE_OF_HEADS)
        given = torch.tensor(list(digest + repr(sorted(changes)).encode()))
        facts = schedule, vocabulary, (), (rows, held_out), [given, *snapshot(model).values()]
        with checkpoint_in(watch.checkpoint_dir, *facts, name=ENCODER_CHECKPOINT) as checkpoint:
            epochs = train(
                model,
                rows,
                held_out,
                schedule,
                criterion=model.brier_score,
                rates=dict.fromkeys(model.heads.parameters(), rate_of_heads),
                checkpoint=checkpoint,
                on_step=watch.on_step,
                phase=f"fine-tuning on {len(rows):,} rows",
            )
    return Tuned.of(stored.dumps(backbone), backbone.network if model.is_own else None), epochs


def _examples(part: Samples) -> Examples:
    """Each input is a position, and behind it the chances that stand in for missing labels."""
    chances = part.raw.model_labels
    chances = np.full_like(part.concepts, np.nan) if chances is None else chances
    inputs = np.column_stack([part.inputs, chances]).astype(np.float32)
    return Examples.of(Samples(inputs, part.concepts, part.tasks))


class _FromTensors(nn.Module):
    """A backbone that is called on a dict of what it has prepared."""

    def __init__(self, backbone: Backbone) -> None:
        super().__init__()
        self.backbone = backbone

    def forward(self, tensors: dict[str, Tensor]) -> Tensor:
        return self.backbone.embedded(**tensors)


class _Tuning(nn.Module):
    """A backbone with linear layers for the concepts and the tasks."""

    def __init__(
        self, backbone: Backbone, vocabulary: Vocabulary, load: Load, changes: Collection[str]
    ) -> None:
        super().__init__()
        self.backbone, self.decoder = backbone, ConceptDecoder(vocabulary)
        self.vocabulary, self.load, self.changes = vocabulary, load, changes
        self.heads = nn.LazyLinear(len(vocabulary.concepts) + len(vocabulary.tasks))
        self.is_own = isinstance(backbone, OwnImage | OwnText)
        if isinstance(backbone, ImageBackbone) and not self.is_own:
            backbone.to(memory_format=torch.channels_last)

    @torch.no_grad()
    def start(self, rows: Examples) -> None:
        """Give lazy layers their sizes. Heads that start at 0 send no noise into the backbone."""
        inputs = next(rows.batches([torch.arange(min(len(rows), _TRIED))])).inputs
        self.eval()(inputs := inputs.to(self.decoder.free.device))
        if self.is_own and self.heads.in_features < len(self.vocabulary.concepts):
            raise InputError(
                f"the encoder gives {self.heads.in_features} numbers for each input, "
                f"but there are {len(self.vocabulary.concepts)} concepts"
            )
        if self.is_own:
            whole = self._tensors(inputs)
            start = probing.first_rows(whole, 2)
            probing.require_rowwise(_FromTensors(self.backbone), whole, start, inputs.device)
        for weights in self.heads.parameters():
            weights.zero_()
        self.decoder.balance(rows.concepts, 0.5)

    def forward(self, inputs: Tensor) -> tuple[Tensor, Tensor]:
        """The logits of the concepts, and of the tasks."""
        tensors, count = self._tensors(inputs), len(self.vocabulary.concepts)
        if self.training and self.changes and "pixels" in tensors:
            tensors["pixels"] = augmented(tensors["pixels"], self.changes)
        embedding = self.backbone.embedded(**tensors)
        logits = self.heads(embedding).float()
        concepts = embedding[:, :count].float() if self.is_own else logits[:, :count]
        return concepts, logits[:, count:]

    def _tensors(self, inputs: Tensor) -> dict[str, Tensor]:
        loaded = self.load(inputs[:, 0].long().cpu())
        return {name: each.to(self.decoder.free.device) for name, each in loaded.items()}

    def loss(self, batch: Batch) -> Tensor:
        concepts, tasks = self(batch.inputs)
        with torch.autocast(concepts.device.type, enabled=False):
            loss = self.decoder.loss(concepts, batch.concepts)
            loss = loss + self.decoder.soft_loss(concepts, batch.inputs[:, 1:])
            return (loss + task_loss(tasks, batch.tasks, self.vocabulary.exclusive)).mean()

    def brier_score(self, batch: Batch) -> Tensor:
        concepts, tasks = self(batch.inputs)
        said = self.decoder.probabilities(concepts), task_chances(tasks, self.vocabulary.exclusive)
        errors = torch.cat(said, 1) - torch.cat([batch.concepts, batch.tasks], 1)
        return errors.square().nansum(1).mean()


@contextmanager
def _loader(backbone: Backbone, items: Sequence[Any]) -> Iterator[tuple[Load, bytes]]:
    """With a hash of what it gives. Images are decoded once, into a temporary file."""
    if not isinstance(backbone, ImageBackbone):
        digest = hashlib.sha256(repr(list(items)).encode()).digest()
        yield lambda at: backbone.prepared([items[i] for i in at.tolist()]), digest
        return

    def decoded(path: Path) -> bytes:
        return backbone.prepared([open_image(path)])["pixels"].numpy().tobytes()

    _log.info("reading %s images", f"{len(items):,}")
    content, folder = hashlib.sha256(), cache_folder()
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with TemporaryFile(dir=folder) as file, ThreadPoolExecutor(torch.get_num_threads()) as pool:
            for picture in pool.map(decoded, items):
                file.write(picture)
                content.update(picture)
            file.flush()
            shape = len(items), backbone.size, backbone.size, 3
            pixels = np.memmap(file, np.uint8, "r", shape=shape)
    except OSError as error:
        hint = f"set CMR_CACHE to a writable folder with room for them, or lower {flags.image_size}"
        raise InputError(f"cannot keep the decoded images in {folder}: {error}", hint) from error
    yield lambda at: {"pixels": torch.from_numpy(np.array(pixels[at.numpy()]))}, content.digest()
