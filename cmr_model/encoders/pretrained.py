"""An encoder whose weights are fixed, as preprocessing: texts or image files to cached embeddings.

Each embedding is filed under a hash of its encoder and its input's content. No path or date is part
of a key, so an edited image or changed weights can never meet a stale vector. SQLite makes writes
atomic and safe between processes, and the vectors are plain float32.
"""

import hashlib
import logging
import re
import sqlite3
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from functools import cached_property
from io import BytesIO
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image, ImageFile, ImageOps, UnidentifiedImageError
from PIL.TiffImagePlugin import BITSPERSAMPLE, TiffImageFile

from cmr_model.core import flags
from cmr_model.core.embedding import ON_STEP, OWN, BadImage, Medium
from cmr_model.core.progress import Step
from cmr_model.encoders.backbones import cache_folder, load_backbone
from cmr_model.encoders.wrappers import Backbone, ImageBackbone
from cmr_model.torch_state import strict_float32
from cmr_verify import InputError
from cmr_verify.toolkit import read_bytes, sha256

Vectors = NDArray[np.float32]

_FILE = "cmr-embeddings-v1.sqlite"  # Each version of the format has a file of its own.
_BATCH = 32


def cached_vectors(keys: Sequence[str], compute: Callable[[list[str]], Vectors]) -> Vectors:
    """A vector for each key. New ones are computed in batches, in order, and stored at once."""
    path = cache_folder() / _FILE
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with closing(sqlite3.connect(path, timeout=60)) as store:
            store.execute("CREATE TABLE IF NOT EXISTS vectors (key TEXT PRIMARY KEY, vector BLOB)")
            found = {key: _find(store, key) for key in keys}
            new = [key for key, vector in found.items() if vector is None]
            for start in range(0, len(new), _BATCH):
                batch = new[start : start + _BATCH]
                blobs = [vector.astype("<f4").tobytes() for vector in compute(batch)]
                items = list(zip(batch, blobs, strict=True))
                with store:
                    store.executemany("INSERT OR REPLACE INTO vectors VALUES (?, ?)", items)
                found.update(items)
                if on_step := ON_STEP.get():
                    on_step(Step(start + len(batch), len(new)))
    except (OSError, sqlite3.Error) as error:
        raise InputError(
            f"cannot use the embedding cache {path}: {error}",
            "delete that file, or set CMR_CACHE to a writable folder",
        ) from error
    return np.stack([np.frombuffer(found[key] or b"", "<f4") for key in keys])


def _find(store: sqlite3.Connection, key: str) -> bytes | None:
    row = store.execute("SELECT vector FROM vectors WHERE key = ?", (key,)).fetchone()
    return row[0] if row else None


def image_bytes(path: Path) -> bytes:
    """The content of a file whose header says that it is an image of 8 bits a channel at most."""
    with _naming(path):
        content = read_bytes(path)
        deep = _is_deep(Image.open(BytesIO(content)))
    if deep:
        hint = "scale it to 8 bits a channel, with the range that suits your data"
        raise BadImage(path, f"{path} has more than 8 bits a channel", hint)
    return content


def open_image(path: Path) -> Image.Image:
    """The picture upright, and on white where it is transparent."""
    with _naming(path):
        colours = ImageOps.exif_transpose(Image.open(BytesIO(image_bytes(path)))).convert("RGBA")
    return Image.alpha_composite(Image.new("RGBA", colours.size, "white"), colours).convert("RGB")


def _is_deep(image: ImageFile.ImageFile) -> bool:
    """Pillow has no mode for deep colour. It keeps the high bytes, and only its decoder knows."""
    if isinstance(image, TiffImageFile):
        return bool(max(image.tag_v2.get(BITSPERSAMPLE, (1,))) > 8)
    for codec, _, _, arguments in image.tile:
        if codec.startswith("ppm") and isinstance(arguments, tuple):
            return bool(arguments[-1] > 255)  # the largest value
        if re.search(r";16[BLN]", str(arguments)):
            return True
    return image.mode.startswith(("I", "F"))


@contextmanager
def _naming(path: Path) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise BadImage(path, error.message, error.hint) from None
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
        cause = "not an image" if isinstance(error, UnidentifiedImageError) else error
        raise BadImage(path, f"cannot read {path}: {cause}") from None


_log = logging.getLogger(__name__)


class Pretrained:
    """Embeds texts, or images given by their paths, in float32.

    Args:
        medium: What it embeds.
        name: That of the pretrained network.
        backbone: The network, if it is loaded already.
    """

    def __init__(self, medium: Medium, name: str, backbone: Backbone | None = None) -> None:
        self.medium, self.name = medium, name
        self._title = "your encoder" if name == OWN else f"the encoder {name}"
        self.backbone = backbone or load_backbone(medium, name)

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

        _log.info("embedding %s %ss with %s", f"{len(items):,}", self.medium, self._title)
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
            hint = 'restore the weights it had then, or delete the schema\'s "probe" and retrain'
            raise InputError(
                f"{self._title} no longer gives the embeddings it gave in training",
                "restore its code and its options, or train again" if self.name == OWN else hint,
            )

    def _gives(self, probe: Sequence[float]) -> bool:
        tolerance = 0.01 * max(map(abs, probe))
        return len(probe) == len(self.probe) and np.allclose(self.probe, probe, atol=tolerance)

    @cached_property
    def _identity(self) -> str:
        digest = hashlib.sha256(f"{self.medium} {self.probe}".encode())
        if size := getattr(self.backbone, "size", 0):
            digest.update(f"at {size}".encode())
        for weights in self.backbone.state_dict().values():
            digest.update(weights.cpu().flatten().view(torch.uint8).numpy().tobytes())
        return digest.hexdigest()

    def _run(self, batch: Sequence[Any]) -> Vectors:
        try:
            with torch.inference_mode(), strict_float32(next(self.backbone.parameters()).device):
                vectors: Vectors = self.backbone(batch).float().cpu().numpy()
        except torch.OutOfMemoryError:
            raise
        except (AssertionError, AttributeError, RuntimeError, TypeError, ValueError) as error:
            hint = f"choose another {flags.encoder}" + f" or {flags.image_size}" * (
                self.medium == "image"
            )
            raise InputError(f"{self.name} cannot embed {self.medium}s: {error}", hint) from error
        return vectors
