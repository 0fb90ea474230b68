"""Fingerprints of the inputs that a model has used, to know those rows when they come again.

A plain digest of a row can be undone by trying every likely row, so none is ever stored. A run
holds keyed digests, and the key stays in the user's state folder. Each record has a salt of its
own, so that two runs do not show which rows they share. Without the key, a record tells nothing.
"""

import os
import secrets
from base64 import b64decode, b64encode
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace
from hashlib import blake2b
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import Any, Self

import numpy as np
from filelock import FileLock
from numpy.typing import NDArray

from cmr_model.assurance.rates import lower_bound, upper_bound
from cmr_model.core.errors import note
from cmr_model.core.samples import Labelled
from cmr_verify import InputError

Digests = NDArray[np.uint64]
VERSION = 2
_NONE: Digests = np.empty(0, np.uint64)
_KEY_BYTES = 32
_RARE = 0.01  # Where no more of the rows repeat, an input stands for one row.
_SURE = 1 - 1e-6


def digests_of(rows: Labelled) -> Digests | None:
    """Each input's plain digest, by its value in float32. None for a `Dataset`, which may vary."""
    if not hasattr(rows.inputs, "shape"):
        return None
    inputs = rows.inputs
    digests = []
    for start in range(0, len(rows), 256):
        part = inputs[start : start + 256]
        values = np.asarray(part.cpu().float() if hasattr(part, "cpu") else part, "<f4")
        digests += [blake2b(row.tobytes(), digest_size=8).digest() for row in values + 0]  # no -0
    return np.frombuffer(b"".join(digests), "<u8")


def key_path() -> Path:
    """Where the user's key is. Whoever has it can test a run for any row."""
    # Unlike `Path.home`, this does not raise where there is no home folder.
    folder = os.environ.get("XDG_STATE_HOME") or os.path.expanduser("~/.local/state")  # noqa: PTH111
    return Path(folder, "cmr-verify", "rows.key")


@dataclass(frozen=True)
class Seal:
    """How a record's digests were keyed. It names the key, and does not hold it."""

    key_id: str
    salt: str

    @classmethod
    def of(cls, key: bytes, digests: Digests) -> Self:
        """The salt comes from the key and the rows, so saving twice gives the same file."""
        salt = blake2b(digests.tobytes(), key=key, person=b"salt", digest_size=16)
        return cls(_key_id(key), salt.hexdigest())

    def keyed(self, digests: Digests) -> Digests | None:
        """Plain digests as the record holds them. None if the user does not have its key."""
        key = _read_key()
        if key is None or _key_id(key) != self.key_id:
            return None
        own = blake2b(self.salt.encode(), key=key, person=b"record", digest_size=32).digest()
        content = digests.astype("<u8").tobytes()
        each = (content[at : at + 8] for at in range(0, len(content), 8))
        hashed = b"".join(blake2b(one, key=own, digest_size=8).digest() for one in each)
        return np.frombuffer(hashed, "<u8")


@dataclass(frozen=True, eq=False)
class Seen:
    """A record of the inputs that have served some purpose.

    Attributes:
        digests: One for each distinct input.
        has_all: Whether every input that served is among them.
        repeated: How many of `rows` equalled another, which shows how often chance does that.
        rows: The size of the largest set of rows that was added at once.
        seal: How the digests are keyed. None while they are plain, which they are only in memory.
    """

    digests: Digests = field(default_factory=lambda: _NONE)
    has_all: bool = True
    repeated: int = 0
    rows: int = 0
    seal: Seal | None = None

    @property
    def complete(self) -> bool:
        """Whether it can tell of every input if that served. It cannot without its key."""
        return self.has_all and self._as_held(_NONE) is not None

    def adding(self, *parts: Labelled | None) -> Self:
        """With these rows too. A record whose key is missing starts anew, as incomplete."""
        found = [digests_of(part) for part in parts if part is not None]
        new = np.concatenate([_NONE, *(each for each in found if each is not None)])
        held = self._as_held(new)
        if held is None:
            return replace(self, digests=_NONE, has_all=False, seal=None).adding(*parts)
        has_all = self.has_all and all(each is not None for each in found)
        record = replace(self, digests=np.union1d(self.digests, held), has_all=has_all)
        if len(new) <= self.rows:
            return record
        counts = np.unique(new, return_counts=True)[1]
        return replace(record, repeated=int(counts[counts > 1].sum()), rows=len(new))

    def matches(self, digests: Digests) -> NDArray[np.bool_]:
        """Which of these plain digests it has. Without its key, it knows none."""
        held = self._as_held(digests)
        return np.zeros(len(digests), bool) if held is None else np.isin(held, self.digests)

    @property
    def identifies(self) -> bool:
        """Whether a single match is taken for the same row."""
        return self.repeated <= _RARE * self.rows

    def is_beyond_chance(self, matches: int, rows: int) -> bool:
        """Whether fresh rows would hardly match so often."""
        return lower_bound(matches, rows, _SURE) > upper_bound(self.repeated, self.rows, _SURE)

    def to_json(self) -> dict[str, Any]:
        """As a file holds it: with keyed digests, or with none if no key can be kept."""
        record = self._sealed()
        return {
            "version": VERSION,
            "complete": record.has_all,
            "repeated": record.repeated,
            "rows": record.rows,
            "seal": record.seal and asdict(record.seal),
            "digests": b64encode(record.digests.astype("<u8").tobytes()).decode(),
        }

    @classmethod
    def from_json(cls, stored: Mapping[str, Any] | None) -> Self:
        """A run of the first release has no record, and one of version 1 has plain digests."""
        if stored is None:
            return cls(has_all=False)
        if stored["version"] not in (1, VERSION):
            raise InputError("the run's record of its rows is too new", "upgrade cmr-verify")
        seal = stored.get("seal")
        return cls(
            unpacked(stored["digests"]),
            bool(stored["complete"]),
            int(stored["repeated"]),
            int(stored["rows"]),
            Seal(str(seal["key_id"]), str(seal["salt"])) if seal else None,
        )

    def _as_held(self, digests: Digests) -> Digests | None:
        return digests if self.seal is None else self.seal.keyed(digests)

    def _sealed(self) -> Self:
        if self.seal or not len(self.digests):
            return self
        if key := _read_key() or _new_key():
            seal = Seal.of(key, self.digests)
            if (keyed := seal.keyed(self.digests)) is not None:
                return replace(self, digests=np.unique(keyed), seal=seal)
        note(
            f"cannot read or make the key {key_path()}, so the run will not know its rows again: "
            "set XDG_STATE_HOME to a writable folder, or delete a damaged key"
        )
        return replace(self, digests=_NONE, has_all=False)


def unpacked(text: str) -> Digests:
    """Digests from their base 64 in a file."""
    return np.frombuffer(b64decode(text, validate=True), "<u8")


def _key_id(key: bytes) -> str:
    return blake2b(key=key, person=b"name", digest_size=8).hexdigest()


def _read_key() -> bytes | None:
    try:
        key = key_path().read_bytes()
    except OSError:
        return None
    return key if len(key) == _KEY_BYTES else None


def _new_key() -> bytes | None:
    """A file that is there, even a damaged one, is never replaced: runs may depend on it."""
    path = key_path()
    if not path.is_absolute():  # With no home folder, the key would land among the user's files.
        return None
    with suppress(OSError):
        path.parent.mkdir(0o700, parents=True, exist_ok=True)
        with FileLock(path.with_suffix(".lock")):
            if not path.exists():
                with NamedTemporaryFile(dir=path.parent, delete=False) as draft:  # of mode 600
                    draft.write(secrets.token_bytes(_KEY_BYTES))
                    draft.flush()
                    os.fsync(draft.fileno())
                Path(draft.name).replace(path)
    return _read_key()
