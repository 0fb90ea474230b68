"""Replacing several files of a folder as one.

The new files are first written to a stage, which is a hidden folder among them. Moving the *lead*
file out of it is the moment of change. Before it the stage counts for nothing. After it only
renames are left, which need no space, and whoever opens the folder next completes them.
"""

import json
import shutil
from collections.abc import Collection, Mapping
from contextlib import suppress
from pathlib import Path
from secrets import token_hex

from cmr_verify import InputError
from cmr_verify.toolkit import write_atomically

_PREFIX, _PLAN = ".cmr-stage-", "plan"


def replace(
    folder: Path, contents: Mapping[str, str | bytes], stale: Collection[str], lead: str
) -> None:
    """Write the `contents` by their names, and delete the `stale` files. The folder is locked."""
    stage = folder / f"{_PREFIX}{token_hex(8)}"
    plan = {"lead": lead, "files": list(contents), "stale": sorted(stale)}
    try:
        for name, content in contents.items():
            if (folder / name).is_dir():
                raise InputError(f"cannot write {folder / name}: it is a folder")
            write_atomically(stage / name, content, folder / name)
        write_atomically(stage / _PLAN, json.dumps(plan))
        (stage / lead).replace(folder / lead)
    except OSError as error:
        raise InputError(f"cannot write {folder / lead}: {error.strerror}") from None
    finally:
        tidy(folder)


def finish(folder: Path) -> None:
    """Complete a change that has begun. Several processes may do so at once."""
    for path in folder.glob(f"{_PREFIX}*/{_PLAN}"):
        stage = path.parent
        try:
            with suppress(FileNotFoundError):  # Another process was quicker.
                plan = json.loads(path.read_bytes())
                if not (stage / plan["lead"]).exists() and path.exists():
                    _carry_out(stage, plan["files"], plan["stale"])
        except (OSError, ValueError, KeyError, TypeError) as error:
            fact = f"the saving of {folder} was interrupted, and cannot be completed: {error}"
            raise InputError(fact, "open it once with the right to write to it") from None


def tidy(folder: Path) -> None:
    """Finish what has begun, and clear away what has not. The folder is locked."""
    finish(folder)
    for stage in folder.glob(f"{_PREFIX}*"):
        (stage / _PLAN).unlink(missing_ok=True)  # First, or a stage with no lead would count.
        shutil.rmtree(stage, ignore_errors=True)


def _carry_out(stage: Path, files: list[str], stale: list[str]) -> None:
    """A plan comes with a folder that may be a stranger's, so its names are taken as bare ones."""
    for name in (Path(each).name for each in stale):
        with suppress(FileNotFoundError):
            (stage.parent / name).replace(stage / name)
    for name in (Path(each).name for each in files):
        with suppress(FileNotFoundError):
            (stage / name).replace(stage.parent / name)
    (stage / _PLAN).unlink()
    shutil.rmtree(stage, ignore_errors=True)
