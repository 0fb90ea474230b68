"""Reading users' files within a limit, and writing files whole or not at all."""

import hashlib
import json
import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any, BinaryIO

from cmr_verify.errors import InputError

PathLike = str | os.PathLike[str]
MEGABYTE = 1 << 20


@dataclass(frozen=True)
class Origin:
    """Where a text came from, and the hash of the very bytes that were read."""

    path: str | None
    sha256: str


def sha256(content: bytes | str) -> str:
    """The hash of a file's content, in hexadecimal."""
    data = content.encode(errors="surrogatepass") if isinstance(content, str) else content
    return hashlib.sha256(data).hexdigest()


def read_bytes(path: PathLike, megabytes: int = 256) -> bytes:
    """The content of a file, which may be a pipe, of at most that size."""
    limit = megabytes * MEGABYTE
    try:
        with Path(path).open("rb") as file:
            if os.fstat(file.fileno()).st_size <= limit:
                chunks = list(islice(iter(lambda: file.read(MEGABYTE), b""), megabytes + 1))
                if len(chunks) <= megabytes:
                    return b"".join(chunks)
    except (OSError, ValueError) as error:
        raise InputError(f"cannot read {path}: {getattr(error, 'strerror', error)}") from None
    raise InputError(f"{path} is larger than the limit of {megabytes} MB", "split the file")


def decode(data: bytes, path: PathLike) -> str:
    """UTF-8 as text, without a byte-order mark."""
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise InputError(f"{path}:{line}: not UTF-8 text", "save the file as UTF-8") from None


def read_text(path: PathLike, megabytes: int = 256) -> str:
    """The text of a UTF-8 file of at most that size."""
    return decode(read_bytes(path, megabytes), path)


def weights_header(data: bytes, name: str, newest: int) -> dict[str, Any]:
    """The JSON that a safetensors file keeps under this `name`, up to the `newest` version.

    It takes bytes, so that it reads what was hashed. The library can read metadata only by path.
    """
    length = int.from_bytes(data[:8], "little")
    header: dict[str, Any] = json.loads(json.loads(data[8 : 8 + length])["__metadata__"][name])
    if header["version"] not in range(1, newest + 1):
        fact = f"this release cannot read version {header['version']!r} of {name}"
        raise InputError(fact, "upgrade cmr-verify")
    return header


def write_atomically(path: PathLike, content: str | bytes, meant: PathLike | None = None) -> None:
    """Write a file, and its folder if need be. A reader sees the old content or the new.

    A file that is replaced keeps its mode. Through a link, it is the link's target that is written.
    `meant` is the file that this one is to replace later: it gives the mode, and a message's name.
    """
    with replacing(path, meant) as file:
        file.write(
            content.encode(errors="backslashreplace") if isinstance(content, str) else content
        )


@contextmanager
def replacing(path: PathLike, meant: PathLike | None = None) -> Iterator[BinaryIO]:
    """As `write_atomically`, for content that comes a part at a time. An error leaves no trace."""
    try:
        if Path(path).exists() and not Path(path).is_file():  # A device or a pipe.
            with Path(path).open("wb") as device:
                yield device
            return
        target = Path(path).resolve()
        target.parent.mkdir(parents=True, exist_ok=True)
        draft = target.with_name(f".{target.name}.{os.getpid()}.tmp")
        try:
            with draft.open("wb") as file:
                if (old := Path(meant or target)).exists():
                    _give_access_of(old, draft)  # First, so that no one else can read the draft.
                yield file
                file.flush()
                os.fsync(file.fileno())
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise InputError(f"cannot write {meant or path}: {error.strerror}") from None


def _give_access_of(old: Path, new: Path) -> None:
    """The same mode, and where this user may set them, the same group and owner."""
    was = old.stat()
    if hasattr(os, "chown"):
        with suppress(OSError):
            os.chown(new, -1, was.st_gid)
            os.chown(new, was.st_uid, -1)
    if stat.S_IMODE(new.stat().st_mode) != stat.S_IMODE(was.st_mode):
        new.chmod(stat.S_IMODE(was.st_mode))
