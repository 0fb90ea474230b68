"""An input as a page shows it: a picture where it is one, and otherwise words."""

from base64 import b64encode
from io import BytesIO
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

_MOST_NUMBERS = 1000
_LARGEST = 192  # pixels of a side
_SMALLEST = 4


class Exhibit(NamedTuple):
    """An image or some words. The other field is empty."""

    source: str = ""  # of an image, as a data URL
    words: str = ""


def exhibit(shown: Any) -> Exhibit:
    """How to show a text, the path of an image, or an array."""
    if shown is None:
        return Exhibit()
    if isinstance(shown, str):
        return Exhibit(words=shown)
    if isinstance(shown, Path):
        try:
            return Exhibit(_source(shown))
        except (OSError, ValueError):
            return Exhibit(words=shown.name)
    values = np.asarray(shown.detach().cpu() if hasattr(shown, "detach") else shown)
    if (pixels := _pixels(values)) is not None:
        return Exhibit(_source(pixels))
    if values.size > _MOST_NUMBERS:
        return Exhibit(words=f"{values.size:,} numbers")
    return Exhibit(words=", ".join(f"{number:.4g}" for number in values.ravel().tolist()))


def _pixels(values: NDArray[Any]) -> NDArray[np.uint8] | None:
    """`[height, width, 3]`. The images of one input stand side by side."""
    if values.ndim >= 3 and values.shape[-1] in (1, 3):
        values = np.moveaxis(values, -1, -3)
    if values.ndim < 2 or min(values.shape[-2:]) < _SMALLEST:
        return None
    channels = 3 if values.ndim > 2 and values.shape[-3] == 3 else 1
    strip = np.concatenate(list(values.reshape(-1, channels, *values.shape[-2:])[:4]), 2)
    if values.dtype != np.uint8:
        low, high = min(strip.min(), 0), max(strip.max(), 1)
        strip = (strip.astype(float) - low) * 255 / (high - low)
    return np.moveaxis(strip.repeat(3 // channels, 0), 0, -1).round().astype(np.uint8)


def _source(image: Path | NDArray[np.uint8]) -> str:
    from PIL import Image, ImageOps

    with Image.open(image) if isinstance(image, Path) else Image.fromarray(image) as opened:
        small = ImageOps.exif_transpose(opened).convert("RGB")
    small.thumbnail((_LARGEST, _LARGEST))
    small.save(saved := BytesIO(), "PNG")
    return "data:image/png;base64," + b64encode(saved.getvalue()).decode()
