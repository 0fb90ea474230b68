"""The whitespace-separated lists in which image data sets publish their labels."""

from io import StringIO
from pathlib import Path

import pandas as pd

from cmr_verify import InputError
from cmr_verify.toolkit import read_text


def read_listing(
    path: Path, kind: type[str | int | float], *, header: int | None = None, keyed: bool = True
) -> pd.DataFrame:
    """Values of one kind, indexed by each line's first field if the list is `keyed`."""
    text = StringIO(read_text(path))
    try:
        frame = pd.read_csv(
            text,
            sep=r"\s+",
            skiprows=header or 0,
            header=None if header is None else 0,
            index_col=0 if keyed else None,
        )
        if frame.empty or frame.isna().any(axis=None) or not frame.index.is_unique:
            raise ValueError("a line is short or repeated")
        return frame.astype(kind)
    except ValueError as error:
        raise damaged(path, str(error).strip()) from None


def damaged(path: Path, cause: str) -> InputError:
    """An error about a file that is not as its data set publishes it."""
    return InputError(f"{path} is not in the official layout: {cause}", "unpack the data set again")
