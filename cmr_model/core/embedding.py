"""Pretrained encoders as a table sees them. Torch is loaded only when a column needs one."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import Any, ClassVar, Literal
from weakref import WeakValueDictionary

from cmr_model.core.progress import Step
from cmr_verify import InputError
from cmr_verify.toolkit import sha256

Medium = Literal["text", "image"]

DEFAULTS: dict[Medium, str] = {
    "text": "sentence-transformers/all-MiniLM-L6-v2",
    "image": "timm/resnet18.a1_in1k",
}
LABELLER = "MoritzLaurer/deberta-v3-xsmall-zeroshot-v1.1-all-33"
OWN = "own"  # in place of the name of an encoder, for a module of the user's
DEVICE = ContextVar("device of pretrained encoders", default="auto")
ON_STEP = ContextVar[Callable[[Step], None] | None]("progress of those", default=None)


@contextmanager
def on_device(name: str) -> Iterator[None]:
    """Where the pretrained encoders run that columns and recipes load meanwhile."""
    token = DEVICE.set(name)
    try:
        yield
    finally:
        DEVICE.reset(token)


@contextmanager
def reporting_to(on_step: Callable[[Step], None] | None) -> Iterator[None]:
    """Whom pretrained networks tell of their progress meanwhile."""
    token = ON_STEP.set(on_step)
    try:
        yield
    finally:
        ON_STEP.reset(token)


class BadImage(InputError):
    """An image file that cannot be used."""

    def __init__(self, path: Path, message: str, hint: str | None = None) -> None:
        super().__init__(message, hint)
        self.path = path


class Tuned:
    """The weights of a fine-tuned encoder, as the file that a run stores.

    A column of a schema names them by their hash, and finds them here for as long as a model, or
    anything else, holds this object.

    Attributes:
        content: The file.
        digest: Its hash.
        own: The instance that takes the weights, if the encoder is the user's.
        loaded: The encoder, once it has been built.
    """

    _held: ClassVar["WeakValueDictionary[str, Tuned]"] = WeakValueDictionary()

    def __init__(self, content: bytes, own: Any) -> None:
        self.content, self.digest, self.own = content, sha256(content), own
        self.loaded: Any = None

    @classmethod
    def of(cls, content: bytes, own: Any = None) -> "Tuned":
        """The one object for this `content`. `own` counts only if there is none yet."""
        new = cls(content, own)
        return cls._held.setdefault(new.digest, new)

    @classmethod
    def named(cls, digest: str) -> "Tuned":
        """The weights that have this `digest`."""
        if (found := cls._held.get(digest)) is None:
            fact = "this schema names a fine-tuned encoder, whose weights are in its run"
            raise InputError(fact, "load that run")
        return found

    def __reduce__(self) -> tuple[Any, ...]:
        return Tuned.of, (self.content, self.own)
