"""A folder of images as a table: a row for each image, whose class is the folder that it is in.

The folders of the classes may lie in `train`, `validation` and `test`. Further columns, such as
concept labels, come from the CSV file beside the folder that has its name.
"""

import hashlib
import os
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from unicodedata import normalize

import numpy as np
import pandas as pd

from cmr_model.core import flags
from cmr_model.core.errors import note
from cmr_model.core.given_splits import PARTS
from cmr_model.data.layout import Layout
from cmr_model.data.sources import read_table
from cmr_model.data.table import Table, folded
from cmr_verify import InputError
from cmr_verify.toolkit import some_of

SPLIT = "split"
DIGEST = "cmr listing"  # in a frame's `attrs`: its hash, wherever the folder is
_SUFFIXES = ".avif .bmp .gif .jfif .jp2 .jpeg .jpg .pbm .pgm .png .ppm .tif .tiff .webp".split()  # noqa: SIM905
_CLUTTER = ("__MACOSX", "Thumbs.db", "desktop.ini")


def is_image(path: Path) -> bool:
    """Whether the `path` is named like an image."""
    return path.suffix.lower() in _SUFFIXES


def table_beside(folder: Path) -> Path:
    """Where the labels of this `folder` would be."""
    named = folder if folder.name not in ("", "..") else folder.resolve()
    return named.parent / f"{named.name}.csv"


def listing(folder: Path, image: str, target: str, encoding: str = "utf-8") -> pd.DataFrame:
    """The images in the order of their paths.

    Args:
        folder: Hidden files in it are passed over.
        image: The name of the column of their paths.
        target: That of their classes. An image that lies in the folder itself has none.
        encoding: That of the table beside the folder.
    """
    files = sorted(path.relative_to(folder) for path in _files(folder, frozenset()))
    if not (paths := list(filter(is_image, files))):
        raise InputError(
            f"{folder} holds no images", f"their names end in {some_of(_SUFFIXES, 20)}"
        )
    if others := [str(path) for path in files if not is_image(path)]:
        note(
            f"in {folder}, these are not named like images, and are not read: {some_of(others, 3)}"
        )
    frame, places = pd.DataFrame(), [path.parts[:-1] for path in paths]
    frame[image] = [path.as_posix() for path in paths]
    if all(place and place[0].lower() in PARTS for place in places):
        frame[SPLIT], places = [place[0] for place in places], [place[1:] for place in places]
    frame[target] = [place[0] if place else "" for place in places]
    if (beside := table_beside(folder)).is_file():
        _add_columns(frame, read_table(beside, Layout(encoding=encoding)), folder, image, target)
    content = frame.to_csv().encode(errors="backslashreplace")
    frame.attrs[DIGEST] = hashlib.sha256(content).hexdigest()
    frame[image] = [str(folder / path) for path in paths]
    return frame


def _files(folder: Path, above: frozenset[Path]) -> Iterator[Path]:
    """Links are followed, but not in a circle."""
    if (real := folder.resolve()) in above:
        return
    try:
        entries = list(os.scandir(folder))
    except OSError as error:
        raise InputError(f"cannot read {folder}: {error.strerror}") from None
    for entry in entries:
        if not entry.name.startswith(".") and entry.name not in _CLUTTER:
            yield from _files(Path(entry), above | {real}) if entry.is_dir() else [Path(entry)]


def _add_columns(frame: pd.DataFrame, table: Table, folder: Path, image: str, target: str) -> None:
    """The `table` has a row for some of the images, or else for some of the classes."""
    if key := table.find(image):
        rows = _rows_of_images(list(frame[image]), table, key, folder.resolve().name)
    elif key := table.find(target):
        rows = _rows_of_classes(list(frame[target]), table, key)
    else:
        raise InputError(
            f'{table.name} has no column "{image}" of images, nor "{target}" of classes',
            f"its columns are {some_of(table.columns)}; name one with {flags.image} or "
            f"{flags.target}",
        )
    for name in (name for name in table.columns if name != table.find(image)):
        cells = np.array([*table.texts(name), ""], object)[rows]
        if name == table.find(target):
            frame[target] = _classes(list(frame[target]), list(cells), table, name, rows)
        else:
            frame[name] = cells


def _rows_of_images(paths: list[str], table: Table, key: str, folder: str) -> list[int]:
    """For each image, the position of its row or else -1. A row gives the end of its path."""
    by_end = defaultdict(list)
    for at, path in enumerate(paths):
        parts = PurePosixPath(normalize("NFC", f"{folder}/{path}")).parts
        for start in range(len(parts)):
            by_end[parts[start:]].append(at)
    cells = (normalize("NFC", cell).replace("\\", "/") for cell in table.texts(key))
    matches = [by_end.get(PurePosixPath(cell).parts, []) for cell in cells]
    counts = np.array(list(map(len, matches)))
    hint = "write its path from the folder on, such as " + paths[0]
    if (counts == 0).any():
        raise table.fault(key, counts == 0, 'the folder has no image "{}"', hint)
    if (counts > 1).any():
        raise table.fault(key, counts > 1, 'the folder has several images "{}"', hint)
    _refuse_repeats([match[0] for match in matches], table, key)
    rows = {match[0]: row for row, match in enumerate(matches)}
    return [rows.get(at, -1) for at in range(len(paths))]


def _rows_of_classes(classes: list[str], table: Table, key: str) -> list[int]:
    """For each image, the position of its class's row or else -1."""
    names = [_plain(cell) for cell in table.texts(key)]
    _refuse_repeats(names, table, key)
    rows = {name: row for row, name in enumerate(names)}
    if lacking := [name for name in dict.fromkeys(classes) if name and _plain(name) not in rows]:
        note(f"{table.name} has no row for {some_of(lacking)}")
    return [rows.get(_plain(name), -1) for name in classes]


def _refuse_repeats(keys: list[int] | list[str], table: Table, key: str) -> None:
    if (repeated := pd.Series(keys).duplicated().to_numpy()).any():
        raise table.fault(key, repeated, '"{}" has an earlier row too', "keep one of the two")


def _classes(
    folders: list[str], stated: list[str], table: Table, name: str, rows: list[int]
) -> list[str]:
    """The folders' classes as the table spells them, or the table's where there is no folder."""
    spelling = {}
    for row, own, cell in zip(rows, folders, stated, strict=True):
        if own and cell and _plain(own) != _plain(cell):
            cause = f'the class is "{{}}", but the image lies in "{own}"'
            hint = f"correct one of the two, or train on the table itself, with {flags.image}"
            raise table.fault(name, np.arange(len(table)) == row, cause, hint)
        if own and cell:
            spelling[own] = cell
    return [spelling.get(own, own) or cell for own, cell in zip(folders, stated, strict=True)]


def _plain(name: str) -> str:
    return folded(normalize("NFC", name))
