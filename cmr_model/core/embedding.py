"""Pretrained encoders as a table sees them. Torch is loaded only when a column needs one."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import Literal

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
