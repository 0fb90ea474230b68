"""Pretrained networks by name, and the same networks again from what a run stores.

No code from a model's repository is ever run.
"""

import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from copy import deepcopy
from pathlib import Path
from textwrap import shorten
from typing import Any

from PIL.Image import Image, new
from torch import Tensor, nn

from cmr_model.core.embedding import DEFAULTS, DEVICE, OWN, Medium
from cmr_model.encoders.wrappers import (
    Backbone,
    Colours,
    ImageBackbone,
    OwnImage,
    OwnText,
    PythonTokenizer,
    TextBackbone,
    described,
)
from cmr_model.torch_state import manually_seeded, pick_device
from cmr_verify import InputError

MAX_TOKENS = 512
_OWN_SIZE = 224
NO_CODE = {"trust_remote_code": False}


def cache_folder() -> Path:
    """`$CMR_CACHE`, or else `cmr-verify` in the user's cache folder."""
    shared = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    return Path(os.environ.get("CMR_CACHE") or shared / "cmr-verify")


def load_backbone(medium: Medium, name: str, size: int | None = 0) -> Backbone:
    """A pretrained network, on the device that was asked for.

    Args:
        medium: What it embeds.
        name: `torchvision/NAME`, `timm/NAME`, a Hugging Face name or folder, or `cache:FOLDER`.
        size: As for `ImageBackbone`. None is the size that the network was trained at.
    """
    folder = name.removeprefix("cache:")
    source = name if folder == name else str(cache_folder() / folder)
    library, _, model = name.partition("/")
    device = pick_device(DEVICE.get())
    with loading(f"the {medium} encoder {source}", DEFAULTS[medium]):
        if medium == "text":
            return _hugging_face_texts(source).to(device).eval()
        if library in ("torchvision", "timm"):
            network, transform = (_timm if library == "timm" else _torchvision)(model, True)
            origin = {"library": library, "name": model}
        else:
            network, transform = _hugging_face_images(source)
            origin = described(network)
        black, white = (transform(new("RGB", (64, 64), each)) for each in ("black", "white"))
        colours = Colours(((white - black)[:, 0, 0] / 255).tolist(), black[:, 0, 0].tolist())
        size = black.shape[-1] if size is None else size
        return ImageBackbone(network, origin, colours, size, transform).to(device).eval()


def own_backbone(medium: Medium, network: nn.Module, size: int | None) -> Backbone:
    """Around the user's `network`, whose `tokenizer` is by default that of the default encoder."""
    if medium == "image":
        return OwnImage(
            network, {"library": OWN}, Colours([1 / 255] * 3, [0.0] * 3), size or _OWN_SIZE
        )
    with loading("a tokenizer for your encoder", DEFAULTS[medium]), hugging_face() as transformers:
        tokenizer = getattr(network, "tokenizer", None)
        if tokenizer is None:
            tokenizer = transformers.AutoTokenizer.from_pretrained(DEFAULTS[medium], **NO_CODE)
        return OwnText(network, _standalone(tokenizer))


def rebuilt(blueprint: Mapping[str, Any], own: nn.Module | None) -> Backbone:
    """The untrained network of a `blueprint`, or else the user's `own`. Nothing is downloaded."""
    library = blueprint["library"]
    with loading("the run's encoder"):
        if library == OWN:
            assert own is not None
            network = own
        elif library == "transformers":
            with hugging_face() as transformers:
                config = transformers.AutoConfig.for_model(**blueprint["config"])
                network = _encoder_of(transformers.AutoModel.from_config(config, **NO_CODE).float())
        else:
            # timm would fetch or open whatever a name with a prefix points to.
            if ":" in blueprint["name"]:
                raise ValueError(f"{blueprint['name']} is no name of an architecture")
            network = (_timm if library == "timm" else _torchvision)(blueprint["name"], False)[0]
        if "tokenizer" in blueprint:
            from tokenizers import Tokenizer

            tokenizer = Tokenizer.from_str(blueprint["tokenizer"])
            return (OwnText if library == OWN else TextBackbone)(network, tokenizer)
        kind, colours = OwnImage if library == OWN else ImageBackbone, blueprint["colours"]
        return kind(network, blueprint, Colours(**colours), blueprint["size"])


@contextmanager
def loading(what: str, example: str | None = None) -> Iterator[None]:
    """Around the loading of a network. `what` names it in errors, beside an `example` that works.

    Layers that a checkpoint lacks start at random: the same each time, and at no cost to the
    caller's random state.
    """
    try:
        with manually_seeded(0):
            yield
    except ImportError as error:
        raise InputError(
            f"{what} needs a library that is not installed: {error}",
            'install it from a clone of the project: pip install ".[encoders]"',
        ) from error
    except Exception as error:  # Three libraries and their HTTP clients share no base class.
        hint = example and f"check the network and the name; one that works is {example}"
        raise InputError(f"cannot load {what}: {shorten(str(error), 240)}", hint) from error


_Vision = tuple[nn.Module, Callable[[Image], Tensor]]  # with its library's preprocessing


def _torchvision(name: str, pretrained: bool) -> _Vision:
    from torchvision import models

    weights = models.get_model_weights(name).DEFAULT
    network = models.get_model(name, weights=weights if pretrained else None)
    *_, classifier = (n for n, layer in network.named_modules() if isinstance(layer, nn.Linear))
    network.set_submodule(classifier, nn.Identity())
    return network, weights.transforms()


def _timm(name: str, pretrained: bool) -> _Vision:
    import timm

    network = timm.create_model(name, pretrained=pretrained, num_classes=0)
    return network, timm.data.create_transform(**timm.data.resolve_model_data_config(network))


def _hugging_face_images(name: str) -> _Vision:
    with hugging_face() as transformers:
        processor = transformers.AutoImageProcessor.from_pretrained(name, **NO_CODE)
        network = _hugging_face_model(transformers, name, "vision_model")
    return network, lambda image: processor(image, return_tensors="pt")["pixel_values"][0]


def _hugging_face_texts(name: str) -> TextBackbone:
    with hugging_face() as transformers:
        tokenizer = transformers.AutoTokenizer.from_pretrained(name, **NO_CODE)
        network = _hugging_face_model(transformers, name, "text_model")
    return TextBackbone(_encoder_of(network), _standalone(tokenizer))


def _encoder_of(network: Any) -> Any:
    if not network.config.is_encoder_decoder:
        return network
    encoder = network.get_encoder()
    encoder.whole_config = network.config  # Its own no longer says that it is half of a model.
    return encoder


def _standalone(tokenizer: Any) -> Any:
    """The core of a Hugging Face tokenizer, set to pad and to cut: one file then says it all."""
    if len(tokenizer) <= len(tokenizer.all_special_tokens):
        raise ValueError("it has no tokenizer files, so every word would be unknown")
    limit = min(tokenizer.model_max_length, MAX_TOKENS)
    if not hasattr(tokenizer, "backend_tokenizer"):
        tokenizer.pad_token = tokenizer.pad_token or tokenizer.eos_token
        return PythonTokenizer(tokenizer, limit)
    core = deepcopy(tokenizer.backend_tokenizer)
    pad = tokenizer.pad_token or tokenizer.eos_token
    side = tokenizer.padding_side
    core.enable_padding(direction=side, pad_id=core.token_to_id(pad), pad_token=pad)
    core.enable_truncation(limit, direction=tokenizer.truncation_side)
    return core


def _hugging_face_model(transformers: Any, name: str, tower: str) -> Any:
    """Of a model for both texts and images, such as CLIP, that tower alone."""
    network = transformers.AutoModel.from_pretrained(name, weights_only=True, **NO_CODE).float()
    both = hasattr(network, "text_model") and hasattr(network, "vision_model")
    return getattr(network, tower) if both else network


@contextmanager
def hugging_face() -> Iterator[Any]:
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
