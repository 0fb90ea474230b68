"""The bytes and the text of a file, which may be compressed, open, or standard input."""

import bz2
import codecs
import gzip
import lzma
import math
import os
import sys
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from io import BytesIO, IncrementalNewlineDecoder
from itertools import chain
from pathlib import Path
from typing import IO, Any

import pyarrow as pa

from cmr_model.core import flags
from cmr_verify import InputError
from cmr_verify.toolkit import PathLike

LIMIT_MB = 1024
STANDARD_INPUT = "-"
_BLOCK = 1 << 21
_NOT_TEXT = {
    b"PK\x03\x04": ("a workbook or an archive", "name it .xlsx or .zip", "excel"),
    b"\xd0\xcf\x11\xe0": ("an old or encrypted workbook", "save it as .xlsx or CSV", None),
    b"PAR1\x15": ("Parquet", "name it .parquet", "parquet"),
    b"\x1f\x8b": ("compressed", "name it .gz, or unpack it", None),
}
_DAMAGE = (OSError, ValueError, EOFError, zlib.error, lzma.LZMAError, zipfile.BadZipFile)

File = PathLike | IO[Any]


@contextmanager
def _only_member(path: Path) -> Iterator[IO[bytes]]:
    with zipfile.ZipFile(path) as archive:
        files = [each for each in archive.infolist() if not each.is_dir()]
        files = [each for each in files if not each.filename.startswith("__MACOSX/")]
        if len(files) != 1 or files[0].flag_bits & 1:
            raise ValueError("an archive must hold one file, with no password")
        with archive.open(files[0]) as member:
            yield member


COMPRESSIONS: dict[str, Callable[[Path], Any]] = {
    ".gz": gzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
    ".zst": lambda path: pa.input_stream(path, compression="zstd"),
    ".zip": _only_member,
}


def too_large(name: str) -> InputError:
    """The refusal of a file that would have to be held whole."""
    return InputError(f"{name} is larger than the limit of {LIMIT_MB:,} MB", "split the file")


def seekable(source: File, name: str) -> Any:
    """A path or an open file, for a format that is not read from its start to its end."""
    is_path = isinstance(source, str | os.PathLike) and Path(source).is_file()
    if is_path and Path(str(source)).suffix.lower() not in COMPRESSIONS:
        return Path(str(source)).open("rb")
    return BytesIO(b"".join(_chunks(source, name, LIMIT_MB << 20)))


def read_blocks(source: File, name: str, encoding: str, whole: bool) -> Iterator[str]:
    """Whole lines, each ended by a line feed, without byte-order marks.

    The limit on size is on what is held: the `whole` file, or else one line.
    """
    try:
        "".encode(encoding)
        decoder = codecs.getincrementaldecoder(encoding)()
    except LookupError:
        raise InputError(f"there is no text encoding {encoding!r}") from None
    line_ends, rest, lines = IncrementalNewlineDecoder(None, translate=True), "", 0
    for data in chain(_chunks(source, name, LIMIT_MB << 20 if whole else math.inf), [b""]):
        if isinstance(data, bytes) and not (lines or rest):
            for kind, hint, form in (_NOT_TEXT[s] for s in _NOT_TEXT if data.startswith(s)):
                hint += f", or pass {flags.input_format(form)}" if form else ""
                raise InputError(f"{name} is {kind}, not text", hint)
        try:
            text = data if isinstance(data, str) else decoder.decode(data, not data)
        except UnicodeError as error:
            lines += getattr(error, "object", b"").count(b"\n", 0, getattr(error, "start", 0))
            raise InputError(
                f"{name}, line {lines + 1}: not {encoding} text",
                f"save it as UTF-8, or pass {flags.encoding}: Excel writes cp1252 or utf-16",
            ) from None
        if "\0" in text:
            raise InputError(
                f"{name} is not {encoding} text", f"if it is UTF-16, pass {flags.encoding}"
            )
        text = line_ends.decode(text.replace("\ufeff", ""), not data)
        lines += text.count("\n")
        if end := text.rfind("\n") + 1:
            yield rest + text[:end]
            rest, text = "", text[end:]
        if len(rest := rest + text) > LIMIT_MB << 20:
            raise InputError(f"{name}, line {lines + 1} is over the limit of {LIMIT_MB:,} MB")
    if rest:
        yield rest + "\n"


def _chunks(source: File, name: str, limit: float) -> Iterator[Any]:
    try:
        with ExitStack() as stack:
            file: Any = source
            if str(source) == STANDARD_INPUT:
                file = sys.stdin.buffer
            elif isinstance(source, str | os.PathLike):
                path = Path(source)
                if path.stat().st_size > limit:
                    raise too_large(name)
                unpacking = COMPRESSIONS.get(path.suffix.lower())
                file = stack.enter_context(unpacking(path) if unpacking else path.open("rb"))
            size = 0
            while data := file.read(_BLOCK):
                if (size := size + len(data)) > limit:
                    raise too_large(name)
                yield data
    except _DAMAGE as error:
        raise InputError(f"cannot read {name}: {getattr(error, 'strerror', '') or error}") from None
