"""A frozen, pretrained encoder as preprocessing: texts or image files to cached embeddings."""

import hashlib
import logging
from collections.abc import Sequence
from functools import cached_property
from io import BytesIO
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image, ImageOps, UnidentifiedImageError

from cmr_model.core.embedding import BadImage, Medium
from cmr_model.encoders.backbones import load_backbone
from cmr_model.encoders.cache import Vectors, cached_vectors
from cmr_verify import InputError
from cmr_verify.toolkit import read_bytes, sha256

_log = logging.getLogger(__name__)


class Pretrained:
    """Embeds texts, or images given by their paths, in float32."""

    def __init__(self, medium: Medium, name: str) -> None:
        self.medium, self.name = medium, name
        self._backbone = load_backbone(medium, name)

    def embed(self, items: Sequence[str] | Sequence[Path]) -> Vectors:
        """A row for each item. Only what the cache has not seen is computed."""
        contents = (_image_bytes(item) if isinstance(item, Path) else item for item in items)
        keys = [sha256(self._identity + sha256(content)) for content in contents]
        by_key: dict[str, Any] = dict(zip(keys, items, strict=True))
        # Texts of a length, side by side, need little padding.
        order = sorted(range(len(keys)), key=lambda i: len(str(items[i])))

        def compute(batch: list[str]) -> Vectors:
            chosen = [by_key[key] for key in batch]
            return self._run(chosen if self.medium == "text" else [*map(_open_image, chosen)])

        _log.info("embedding %s %ss with %s", f"{len(items):,}", self.medium, self.name)
        return cached_vectors([keys[i] for i in order], compute)[np.argsort(order)]

    @cached_property
    def probe(self) -> tuple[float, ...]:
        """A sample of the embedding of a fixed input: it changes if the encoder does."""
        text = "Quick, the 2 brown foxes: JUMP!"
        image = Image.linear_gradient("L").resize((300, 200)).convert("RGB")
        vector = self._run([text if self.medium == "text" else image])[0]
        return tuple(float(f"{part.sum():.4g}") for part in np.array_split(vector, 8))

    def require(self, probe: Sequence[float]) -> None:
        """Refuse to go on if this is not the encoder that gave `probe`, beyond rounding."""
        tolerance = 0.01 * max(map(abs, probe))
        if len(probe) != len(self.probe) or not np.allclose(self.probe, probe, atol=tolerance):
            raise InputError(
                f"the encoder {self.name} no longer gives the embeddings it gave in training",
                'restore the weights it had then, or delete the schema\'s "probe" and retrain',
            )

    @cached_property
    def _identity(self) -> str:
        digest = hashlib.sha256(f"{self.medium} {self.probe}".encode())
        for weights in self._backbone.state_dict().values():
            digest.update(weights.cpu().contiguous().numpy().tobytes())
        return digest.hexdigest()

    def _run(self, batch: Sequence[Any]) -> Vectors:
        try:
            with torch.inference_mode():
                vectors: Vectors = self._backbone(batch).float().cpu().numpy()
        except (AttributeError, TypeError, ValueError) as error:
            raise InputError(
                f"{self.name} cannot embed {self.medium}s: {error}", "choose another --encoder"
            ) from error
        return vectors


def _image_bytes(path: Path) -> bytes:
    try:
        return read_bytes(path)
    except InputError as error:
        raise BadImage(path, error.message, error.hint) from None


def _open_image(path: Path) -> Image.Image:
    """The picture as a viewer shows it: upright, and on white where it is transparent."""
    try:
        image = ImageOps.exif_transpose(Image.open(BytesIO(_image_bytes(path))))
        colours = image.convert("RGBA")
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
        cause = "not an image" if isinstance(error, UnidentifiedImageError) else error
        raise BadImage(path, f"cannot read {path}: {cause}") from None
    if image.mode.startswith(("I", "F")):
        hint = "scale it to 8 bits a channel, with the range that suits your data"
        raise BadImage(path, f"{path} has more than 8 bits a channel", hint)
    return Image.alpha_composite(Image.new("RGBA", image.size, "white"), colours).convert("RGB")
