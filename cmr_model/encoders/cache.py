"""Embeddings kept between runs, each filed under a hash of its encoder and its input's content.

No path or date is part of a key, so an edited image or changed weights can never meet a stale
vector. SQLite makes writes atomic and safe between processes, and the vectors are plain float32.
"""

import os
import sqlite3
from collections.abc import Callable, Sequence
from contextlib import closing
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from cmr_verify import InputError

Vectors = NDArray[np.float32]

_FILE = "cmr-embeddings-v1.sqlite"  # Each version of the format has a file of its own.
_BATCH = 32


def cache_folder() -> Path:
    """`$CMR_CACHE`, or else `cmr-verify` in the user's cache folder."""
    shared = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    return Path(os.environ.get("CMR_CACHE") or shared / "cmr-verify")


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
    except (OSError, sqlite3.Error) as error:
        raise InputError(
            f"cannot use the embedding cache {path}: {error}",
            "delete that file, or set CMR_CACHE to a writable folder",
        ) from error
    return np.stack([np.frombuffer(found[key] or b"", "<f4") for key in keys])


def _find(store: sqlite3.Connection, key: str) -> bytes | None:
    row = store.execute("SELECT vector FROM vectors WHERE key = ?", (key,)).fetchone()
    return row[0] if row else None
