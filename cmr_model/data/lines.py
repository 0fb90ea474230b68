"""A file as lines of clean text, a block at a time."""

import codecs
import gzip
import math
import os
import re
import zlib
from collections.abc import Iterator
from contextlib import ExitStack
from io import IncrementalNewlineDecoder
from itertools import chain
from pathlib import Path
from typing import IO, Any
from unicodedata import normalize

from cmr_verify import InputError
from cmr_verify.toolkit import PathLike

LIMIT_MB = 1024
_BLOCK = 1 << 20
_NOT_TEXT = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0", b"PAR1", b"\x1f\x8b")
_THROUGH_LAST_LINE = re.compile(".*\n", re.DOTALL)


def read_blocks(
    source: PathLike | IO[Any], name: str, encoding: str, whole: bool = True
) -> Iterator[str]:
    """Whole lines in NFC, each ended by a line feed, without byte-order marks.

    The limit on size is on what is held: the `whole` file, or else one line.
    """
    try:
        "".encode(encoding)
        decoder = codecs.getincrementaldecoder(encoding)()
    except LookupError:
        raise InputError(f"there is no text encoding {encoding!r}") from None
    line_ends, rest, lines = IncrementalNewlineDecoder(None, translate=True), "", 0
    for data in chain(_chunks(source, name, LIMIT_MB << 20 if whole else math.inf), [b""]):
        try:
            text = data if isinstance(data, str) else decoder.decode(data, not data)
        except UnicodeError as error:
            lines += getattr(error, "object", b"").count(b"\n", 0, getattr(error, "start", 0))
            raise InputError(
                f"{name}, line {lines + 1}: not {encoding} text",
                "save it as UTF-8, or pass --encoding: Excel writes cp1252 or utf-16",
            ) from None
        if "\0" in text:
            raise InputError(f"{name} is not {encoding} text", "if it is UTF-16, pass --encoding")
        text = line_ends.decode(text.replace("\ufeff", ""), not data)
        lines += text.count("\n")
        if ended := _THROUGH_LAST_LINE.match(text):
            yield normalize("NFC", rest + ended[0])
            rest, text = "", text[ended.end() :]
        if len(rest := rest + text) > LIMIT_MB << 20:
            raise InputError(f"{name}, line {lines + 1} is over the limit of {LIMIT_MB:,} MB")
    if rest:
        yield normalize("NFC", rest + "\n")


def _chunks(source: PathLike | IO[Any], name: str, limit: float) -> Iterator[bytes | str]:
    too_large = InputError(f"{name} is larger than the limit of {LIMIT_MB:,} MB", "split the file")
    try:
        with ExitStack() as stack:
            file: Any = source
            if isinstance(source, str | os.PathLike):
                file = stack.enter_context(Path(source).open("rb"))
                if os.fstat(file.fileno()).st_size > limit:
                    raise too_large
                if Path(source).suffix.lower() == ".gz":
                    file = stack.enter_context(gzip.open(file))
            size = 0
            while data := file.read(_BLOCK):
                if not size and isinstance(data, bytes) and data.startswith(_NOT_TEXT):
                    cause = f"{name} is a workbook or an archive, not text"
                    raise InputError(cause, "save the table as CSV")
                if (size := size + len(data)) > limit:
                    raise too_large
                yield data
    except (OSError, ValueError, EOFError, zlib.error) as error:
        raise InputError(f"cannot read {name}: {getattr(error, 'strerror', '') or error}") from None
