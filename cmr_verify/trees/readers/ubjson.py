"""Universal Binary JSON, as far as XGBoost writes it. Bad input raises `ValueError`.

No maintained library will do. treelite 4.8 drops the names of features and refuses named
categories, bjdata 0.6 reads arrays in the wrong byte order, XGBoost 3.2 can crash on a file that
is cut short, and py-ubjson has no wheels and no release since 2020.
"""

from io import BytesIO
from typing import Any

import numpy as np

_NUMBERS = {
    b"i": ">i1",
    b"U": ">u1",
    b"I": ">i2",
    b"l": ">i4",
    b"L": ">i8",
    b"d": ">f4",
    b"D": ">f8",
}
_CONSTANTS = {b"Z": None, b"T": True, b"F": False}


def decode(data: bytes) -> Any:
    """The value in some bytes, as `json.loads` would give it."""
    stream = BytesIO(data)

    def take(count: int) -> bytes:
        if not 0 <= count <= len(data) - stream.tell():
            raise ValueError("the data ends early")
        return stream.read(count)

    def skip(mark: bytes) -> bool:
        return data.startswith(mark, stream.tell()) and bool(take(1))

    def numbers(mark: bytes, count: int) -> list[Any]:
        if mark not in _NUMBERS:
            raise ValueError(f"unknown mark {mark!r}")
        dtype = np.dtype(_NUMBERS[mark])
        return list(np.frombuffer(take(count * dtype.itemsize), dtype).tolist())

    def length() -> int:
        return int(numbers(take(1), 1)[0])

    def array() -> list[Any]:
        kind = take(1) if skip(b"$") else None
        if skip(b"#"):
            return numbers(kind, length()) if kind else [value() for _ in range(length())]
        items = []
        while not skip(b"]"):
            items.append(value())
        return items

    def value() -> Any:
        mark = take(1)
        if mark == b"{":
            fields = {}
            while not skip(b"}"):
                key = take(length()).decode()
                fields[key] = value()
            return fields
        if mark == b"[":
            return array()
        if mark == b"S":
            return take(length()).decode()
        return _CONSTANTS[mark] if mark in _CONSTANTS else numbers(mark, 1)[0]

    return value()
