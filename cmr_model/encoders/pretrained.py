"""A frozen, pretrained encoder as preprocessing: texts or image files to cached embeddings."""

import hashlib
import logging
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image

from cmr_model.core.embedding import Medium
from cmr_model.encoders.backbones import ImageBackbone, load_backbone
from cmr_model.encoders.cache import Vectors, cached_vectors
from cmr_model.encoders.images import image_bytes, open_image
from cmr_verify import InputError
from cmr_verify.toolkit import sha256

_log = logging.getLogger(__name__)


class Pretrained:
    """Embeds texts, or images given by their paths, in float32."""

    def __init__(self, medium: Medium, name: str) -> None:
        self.medium, self.name = medium, name
        self.backbone = load_backbone(medium, name)

    def embed(self, items: Sequence[str] | Sequence[Path]) -> Vectors:
        """A row for each item. Only what the cache has not seen is computed."""
        contents = (image_bytes(item) if isinstance(item, Path) else item for item in items)
        keys = [sha256(self._identity + sha256(content)) for content in contents]
        by_key: dict[str, Any] = dict(zip(keys, items, strict=True))
        # Texts of a length, side by side, need little padding.
        order = sorted(range(len(keys)), key=lambda i: len(str(items[i])))

        def compute(batch: list[str]) -> Vectors:
            chosen = [by_key[key] for key in batch]
            return self._run(chosen if self.medium == "text" else [*map(open_image, chosen)])

        _log.info("embedding %s %ss with %s", f"{len(items):,}", self.medium, self.name)
        return cached_vectors([keys[i] for i in order], compute)[np.argsort(order)]

    def prepared(self, items: Sequence[str] | Sequence[Path]) -> dict[str, torch.Tensor]:
        """What the network takes for these."""
        return self.backbone.prepared([open_image(i) if isinstance(i, Path) else i for i in items])

    @property
    def samples(self) -> list[Any]:
        """Fixed items for the backbone. The texts differ in length."""
        if self.medium == "text":
            return ["Quick, the 2 brown foxes: JUMP!", "Quick", "the brown"]
        return [Image.linear_gradient("L").resize((300, 200)).convert("RGB")] * 3

    @cached_property
    def probe(self) -> tuple[float, ...]:
        """A sample of the embedding of a fixed input: it changes if the encoder does."""
        vector = self._run(self.samples[:1])[0]
        return tuple(float(f"{part.sum():.4g}") for part in np.array_split(vector, 8))

    def require(self, probe: Sequence[float]) -> None:
        """Refuse to go on if this is not the encoder that gave `probe`, beyond rounding."""
        if not self._gives(probe) and isinstance(self.backbone, ImageBackbone):
            # The first release read the first token even where it is only a patch.
            self.backbone.first_token = True
            del self.probe
            vars(self).pop("_identity", None)
        if not self._gives(probe):
            raise InputError(
                f"the encoder {self.name} no longer gives the embeddings it gave in training",
                'restore the weights it had then, or delete the schema\'s "probe" and retrain',
            )

    def _gives(self, probe: Sequence[float]) -> bool:
        tolerance = 0.01 * max(map(abs, probe))
        return len(probe) == len(self.probe) and np.allclose(self.probe, probe, atol=tolerance)

    @cached_property
    def _identity(self) -> str:
        digest = hashlib.sha256(f"{self.medium} {self.probe}".encode())
        for weights in self.backbone.state_dict().values():
            digest.update(weights.cpu().contiguous().numpy().tobytes())
        return digest.hexdigest()

    def _run(self, batch: Sequence[Any]) -> Vectors:
        try:
            with torch.inference_mode():
                vectors: Vectors = self.backbone(batch).float().cpu().numpy()
        except (AttributeError, TypeError, ValueError) as error:
            raise InputError(
                f"{self.name} cannot embed {self.medium}s: {error}", "choose another --encoder"
            ) from error
        return vectors
