"""Networks as modules from a list of texts or images to their embeddings."""

import json
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from PIL.Image import Image, Resampling
from torch import Tensor, nn

from cmr_model.core import flags
from cmr_model.core.embedding import OWN
from cmr_model.encoders.calling import run_encoder
from cmr_verify import InputError

_CLASS_TOKEN = re.compile(r"cls_?token|class_(token|embedding)")


class Backbone(nn.Module):
    """Python prepares the items as tensors, and a network embeds those.

    With a `blueprint`, which is JSON, `rebuilt` makes the same network again without its weights.
    """

    preprocessing: str  # what `prepared` does, in words
    network: Any

    def forward(self, items: Sequence[Any]) -> Tensor:
        device = next(self.parameters()).device
        return self.embedded(**{name: t.to(device) for name, t in self.prepared(items).items()})

    def prepared(self, items: Sequence[Any]) -> dict[str, Tensor]:
        """What the network takes for these texts or pictures."""
        raise NotImplementedError

    def embedded(self, **tensors: Tensor) -> Tensor:
        """A row for each item whose `tensors` these are."""
        raise NotImplementedError

    def blueprint(self) -> dict[str, Any]:
        """All of it but its weights."""
        raise NotImplementedError


class PythonTokenizer(NamedTuple):
    """A Hugging Face tokenizer that no file describes, and the most tokens to take of a text."""

    run: Any
    limit: int


class TextBackbone(Backbone):
    """A Hugging Face model's last hidden states, averaged over a text's tokens.

    Args:
        network: The model.
        tokenizer: One of the `tokenizers` library, which pads and cuts by itself, or else a
            `PythonTokenizer`.
    """

    def __init__(self, network: nn.Module, tokenizer: Any) -> None:
        super().__init__()
        self.network, self.tokenizer = network, tokenizer
        self.preprocessing = "tokenise it, cut it to length and pad it"

    def prepared(self, items: Sequence[str]) -> dict[str, Tensor]:
        if isinstance(self.tokenizer, PythonTokenizer):
            sizes = {"padding": True, "truncation": True, "max_length": self.tokenizer.limit}
            return dict(self.tokenizer.run(list(items), **sizes, return_tensors="pt"))
        encoded = self.tokenizer.encode_batch(list(items))
        fields = {"input_ids": "ids", "attention_mask": "attention_mask"}
        if any(self.tokenizer.encode("a").type_ids):  # Almost every model takes all to be 0.
            fields["token_type_ids"] = "type_ids"
        return {
            name: torch.tensor([getattr(each, field) for each in encoded], dtype=torch.long)
            for name, field in fields.items()
        }

    def tokenizer_file(self) -> str:
        """What `tokenizers.Tokenizer.from_str` reads."""
        if isinstance(self.tokenizer, PythonTokenizer):
            fact = (
                "this encoder's tokenizer is Python code, so it can be neither stored nor shipped"
            )
            raise InputError(fact, f"choose an {flags.encoder} that has a tokenizer.json")
        return str(self.tokenizer.to_str())

    def embedded(self, **tensors: Tensor) -> Tensor:
        states: Tensor = self.network(**tensors).last_hidden_state.float()
        present = tensors["attention_mask"][..., None]
        return (states * present).sum(1) / present.sum(1).clamp(min=1)

    def blueprint(self) -> dict[str, Any]:
        return {**described(self.network), "tokenizer": self.tokenizer_file()}


class Colours(NamedTuple):
    """A network takes `pixel * scale + offset`, with a number of each for each channel."""

    scale: Sequence[float]
    offset: Sequence[float]


class ImageBackbone(Backbone):
    """A vision network without its classifier. It takes `uint8 [batch, height, width, 3]`.

    Args:
        network: The network.
        origin: How to build it again.
        colours: How it wants its pixels.
        size: The whole picture is resized to a square of this many pixels a side.
        transform: With a `size` of 0, the library's own preprocessing resizes and crops instead.
    """

    scale: Tensor
    offset: Tensor

    def __init__(
        self,
        network: nn.Module,
        origin: Mapping[str, Any],
        colours: Colours,
        size: int,
        transform: Callable[[Image], Tensor] | None = None,
    ) -> None:
        super().__init__()
        self.network, self.origin, self.colours = network, origin, colours
        self.size, self.transform = size, transform
        for name, values in colours._asdict().items():
            self.register_buffer(name, torch.tensor(values).view(3, 1, 1), persistent=False)
        steps = f"resize all of it to {size} x {size} (bicubic)"
        if not size:
            steps = "resize and crop it as the encoder's library does, but do not normalise it"
        self.preprocessing = f"turn the image upright, make it RGB on white, and {steps}"
        # Where there is a class token, the pooler on top of it may be untrained.
        self.first_token = any(_CLASS_TOKEN.search(name) for name in network.state_dict())
        if size and hasattr(network, "set_input_size"):  # as timm's transformers have
            self.network.set_input_size(img_size=(size, size))

    def prepared(self, items: Sequence[Image]) -> dict[str, Tensor]:
        return {"pixels": torch.stack([self._pixels(image) for image in items])}

    def _pixels(self, image: Image) -> Tensor:
        if self.size or self.transform is None:
            resized = image.resize((self.size, self.size), Resampling.BICUBIC)
            return torch.from_numpy(np.array(resized))
        pixels = (self.transform(image) - self.offset.cpu()) / self.scale.cpu()
        return pixels.round().clamp(0, 255).byte().permute(1, 2, 0)

    def embedded(self, **tensors: Tensor) -> Tensor:
        output = self.network(self._normalised(tensors["pixels"]))
        return (output if isinstance(output, Tensor) else self._pooled(output)).flatten(1)

    def _normalised(self, pixels: Tensor) -> Tensor:
        return pixels.permute(0, 3, 1, 2).float() * self.scale + self.offset

    def _pooled(self, output: Any) -> Tensor:
        states: Tensor = output.last_hidden_state  # tokens, or a map of features
        pooled: Tensor | None = getattr(output, "pooler_output", None)
        if states.ndim == 3 and self.first_token:
            return states[:, 0]
        return states.mean(1 if states.ndim == 3 else (2, 3)) if pooled is None else pooled

    def blueprint(self) -> dict[str, Any]:
        return {**self.origin, "colours": self.colours._asdict(), "size": self.size}


class OwnText(TextBackbone):
    """The user's encoder, which gets a dict of `input_ids` and `attention_mask`."""

    def embedded(self, **tensors: Tensor) -> Tensor:
        return _side_by_side(*run_encoder(self.network, tensors))

    def blueprint(self) -> dict[str, Any]:
        return {"library": OWN, "tokenizer": self.tokenizer_file()}


class OwnImage(ImageBackbone):
    """The user's encoder, which gets `float32 [batch, 3, size, size]` from 0 to 1."""

    def embedded(self, **tensors: Tensor) -> Tensor:
        pixels = self._normalised(tensors["pixels"]).contiguous()
        return _side_by_side(*run_encoder(self.network, pixels))


def _side_by_side(logits: Tensor, embedding: Tensor | None) -> Tensor:
    return logits if embedding is None else torch.cat([logits, embedding.flatten(1)], 1)


def described(network: Any) -> dict[str, Any]:
    """How to build a Hugging Face `network` again, less its folder, which may be private."""
    config = json.loads(getattr(network, "whole_config", network.config).to_json_string(False))
    config.pop("_name_or_path", None)
    return {"library": "transformers", "config": config}
