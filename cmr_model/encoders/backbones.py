"""Pretrained networks, by name, as modules from a list of texts or images to their embeddings.

No code from a model's repository is ever run.
"""

import os
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from textwrap import shorten
from typing import Any

import torch
from PIL.Image import Image
from torch import Tensor, nn

from cmr_model.core.embedding import DEFAULTS, DEVICE, Medium
from cmr_model.torch_state import manually_seeded, pick_device
from cmr_verify import InputError

MAX_TOKENS = 512
_CLASS_TOKEN = re.compile(r"cls_?token|class_(token|embedding)")
_NO_CODE = {"trust_remote_code": False}


def cache_folder() -> Path:
    """`$CMR_CACHE`, or else `cmr-verify` in the user's cache folder."""
    shared = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    return Path(os.environ.get("CMR_CACHE") or shared / "cmr-verify")


class Backbone(nn.Module):
    """Python prepares the items as tensors, and a network embeds those."""

    preprocessing: str  # what `prepared` does, in words

    def forward(self, items: Sequence[Any]) -> Tensor:
        device = next(self.parameters()).device
        return self.embedded(**{name: t.to(device) for name, t in self.prepared(items).items()})

    def prepared(self, items: Sequence[Any]) -> dict[str, Tensor]:
        raise NotImplementedError

    def embedded(self, **tensors: Tensor) -> Tensor:
        raise NotImplementedError


class TextBackbone(Backbone):
    """A Hugging Face model's last hidden states, averaged over a text's tokens."""

    def __init__(self, name: str) -> None:
        super().__init__()
        with _transformers() as transformers:
            self.tokenizer = transformers.AutoTokenizer.from_pretrained(name, **_NO_CODE)
            network = _hugging_face_model(transformers, name, "text_model")
        self.network = network.get_encoder() if network.config.is_encoder_decoder else network
        if len(self.tokenizer) <= len(self.tokenizer.all_special_tokens):
            raise ValueError("it has no tokenizer files, so every word would be unknown")
        if self.tokenizer.pad_token is None:
            self.tokenizer.pad_token = self.tokenizer.eos_token
        self.limit = min(self.tokenizer.model_max_length, MAX_TOKENS)
        self.preprocessing = f"its tokenizer, with padding, and cut at {self.limit} tokens"

    def prepared(self, items: Sequence[str]) -> dict[str, Tensor]:
        sizes = {"padding": True, "truncation": True, "max_length": self.limit}
        return dict(self.tokenizer(list(items), **sizes, return_tensors="pt"))

    def embedded(self, **tensors: Tensor) -> Tensor:
        states: Tensor = self.network(**tensors).last_hidden_state.float()
        present = tensors["attention_mask"][..., None]
        return (states * present).sum(1) / present.sum(1).clamp(min=1)


class ImageBackbone(Backbone):
    """A vision network without its classifier, behind the preprocessing it was trained with."""

    def __init__(
        self, network: nn.Module, transform: Callable[[Image], Tensor], words: str = ""
    ) -> None:
        super().__init__()
        steps = words or " ".join(repr(transform).split())
        self.preprocessing = f"turn the image upright, make it RGB on white, and apply {steps}"
        self.network, self.transform = network, transform
        # Where there is a class token, the pooler on top of it may be untrained.
        self.first_token = any(_CLASS_TOKEN.search(name) for name in network.state_dict())

    def prepared(self, items: Sequence[Image]) -> dict[str, Tensor]:
        return {"pixels": torch.stack([self.transform(image) for image in items])}

    def embedded(self, **tensors: Tensor) -> Tensor:
        output = self.network(tensors["pixels"])
        return (output if isinstance(output, Tensor) else self._pooled(output)).flatten(1)

    def _pooled(self, output: Any) -> Tensor:
        states: Tensor = output.last_hidden_state  # tokens, or a map of features
        pooled: Tensor | None = getattr(output, "pooler_output", None)
        if states.ndim == 3 and self.first_token:
            return states[:, 0]
        return states.mean(1 if states.ndim == 3 else (2, 3)) if pooled is None else pooled


def load_backbone(medium: Medium, name: str) -> Backbone:
    """`torchvision/NAME`, `timm/NAME`, a Hugging Face name or folder, or `cache:FOLDER`."""
    folder = name.removeprefix("cache:")
    source = name if folder == name else str(cache_folder() / folder)
    library, _, model = name.partition("/")
    device = pick_device(DEVICE.get())
    try:
        # Layers that a checkpoint lacks start at random: the same each time, and at no cost to
        # the caller's random state.
        with manually_seeded(0):
            if medium == "text":
                backbone: Backbone = TextBackbone(source)
            elif library == "torchvision":
                backbone = _torchvision(model)
            else:
                backbone = _timm(model) if library == "timm" else _hugging_face_images(source)
    except ImportError as error:
        raise InputError(
            f"the encoder {name} needs a library that is not installed: {error}",
            'install it from a clone of the project: pip install ".[encoders]"',
        ) from error
    except Exception as error:  # Three libraries and their HTTP clients share no base class.
        cause = shorten(str(error), 240)
        raise InputError(
            f"cannot load the {medium} encoder {source}: {cause}",
            f"check the network and the name; one that works is {DEFAULTS[medium]}",
        ) from error
    return backbone.to(device).eval()


def _torchvision(name: str) -> ImageBackbone:
    from torchvision import models

    weights = models.get_model_weights(name).DEFAULT
    network = models.get_model(name, weights=weights)
    *_, classifier = (n for n, layer in network.named_modules() if isinstance(layer, nn.Linear))
    network.set_submodule(classifier, nn.Identity())
    return ImageBackbone(network, weights.transforms())


def _timm(name: str) -> ImageBackbone:
    import timm

    network = timm.create_model(name, pretrained=True, num_classes=0)
    settings = timm.data.resolve_model_data_config(network)
    return ImageBackbone(network, timm.data.create_transform(**settings))


def _hugging_face_images(name: str) -> ImageBackbone:
    with _transformers() as transformers:
        processor = transformers.AutoImageProcessor.from_pretrained(name, **_NO_CODE)
        network = _hugging_face_model(transformers, name, "vision_model")
    return ImageBackbone(
        network,
        lambda image: processor(image, return_tensors="pt")["pixel_values"][0],
        "its AutoImageProcessor",
    )


def _hugging_face_model(transformers: Any, name: str, tower: str) -> Any:
    """Of a model for both texts and images, such as CLIP, that tower alone."""
    network = transformers.AutoModel.from_pretrained(name, weights_only=True, **_NO_CODE).float()
    both = hasattr(network, "text_model") and hasattr(network, "vision_model")
    return getattr(network, tower) if both else network


@contextmanager
def _transformers() -> Iterator[Any]:
    """The library, without progress bars or its report on a checkpoint's unused head."""
    import transformers

    logging = transformers.logging
    verbosity, bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        yield transformers
    finally:
        logging.set_verbosity(verbosity)
        if bars:
            logging.enable_progress_bar()
