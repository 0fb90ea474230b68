"""Pretrained encoders as a table sees them. Torch is loaded only when a column needs one."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from importlib import import_module
from pathlib import Path
from typing import Literal, Protocol

import numpy as np
from numpy.typing import NDArray

from cmr_model.core.errors import require_train_extra
from cmr_verify import InputError

Medium = Literal["text", "image"]

DEFAULTS: dict[Medium, str] = {
    "text": "sentence-transformers/all-MiniLM-L6-v2",
    "image": "timm/resnet18.a1_in1k",
}
DEVICE = ContextVar("device of pretrained encoders", default="auto")


@contextmanager
def on_device(name: str) -> Iterator[None]:
    """Where the pretrained encoders run that columns and recipes load meanwhile."""
    token = DEVICE.set(name)
    try:
        yield
    finally:
        DEVICE.reset(token)


class BadImage(InputError):
    """An image file that cannot be used."""

    def __init__(self, path: Path, message: str, hint: str | None = None) -> None:
        super().__init__(message, hint)
        self.path = path


class Embedder(Protocol):
    """See `encoders.pretrained.Pretrained`."""

    @property
    def probe(self) -> tuple[float, ...]: ...
    def require(self, probe: Sequence[float]) -> None: ...
    def embed(self, items: Sequence[str] | Sequence[Path]) -> NDArray[np.float32]: ...


def pretrained(medium: Medium, name: str) -> Embedder:
    """The encoder of that name."""
    require_train_extra()
    encoder: Embedder = import_module("cmr_model.encoders.pretrained").Pretrained(medium, name)
    return encoder
