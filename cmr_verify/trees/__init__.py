"""Decision trees as a selector: their stored form, readers for other libraries' models, and proofs.

This file imports no library, so that a rulebook without trees pays nothing for them.
"""

import re

TREES_KEY = "trees_sha256"  # In a rulebook's metadata: the hash of its trees' file.
SOURCE_KEY = "trees_from"  # And the library that fitted them, if they were imported.
EXTRA_HINT = 'in a clone: pip install ".[trees]"'


def library_of(data: bytes) -> str | None:
    """The library whose model files begin as this content does."""
    if re.match(rb"tree\r?\nversion=", data):
        return "LightGBM"
    return "XGBoost" if re.match(rb'(?s)\s*\{.{0,64}?(learner|Config)["{]', data) else None
