"""The run folder: a manifest, the weights it names by hash, and the files that go with them."""

import json
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from safetensors import SafetensorError, safe_open

from cmr_model.assurance import calibration
from cmr_model.model.locking import exclusive
from cmr_verify import InputError, Rulebook, __version__
from cmr_verify.toolkit import SELECTOR_FILE, PathLike, read_text, sha256, write_atomically

FORMAT, VERSION = "cmr-run", 2  # version 1, unless its rulebook is not or it has thresholds
MANIFEST, WEIGHTS, RULEBOOK, SCHEMA = (
    "manifest.json",
    "model.safetensors",
    "rulebook.json",
    "schema.json",
)
PROTOTYPES, CALIBRATION = "prototypes.png", "calibration.json"
CHECKPOINT = "checkpoint.safetensors"
READING_KEY = "reading_sha256"  # in the rulebook's metadata
_FILES = (MANIFEST, WEIGHTS, RULEBOOK, SELECTOR_FILE, SCHEMA, PROTOTYPES, CALIBRATION)
_CHECKPOINTS = (CHECKPOINT, Path(CHECKPOINT).with_suffix(".concepts").name)
_READING = ("vocabulary", "preprocessing", "encoder", "input_shape")


def reading_sha256(manifest: Mapping[str, Any]) -> str:
    """Stands for how inputs become concepts, and so for what the names in a proof mean."""
    keys = (*_READING, *{"thresholds"}.intersection(manifest))
    stored = json.loads(json.dumps({key: manifest[key] for key in keys}))
    return sha256(json.dumps(stored, sort_keys=True))


def checkpoints(folder: Path) -> list[Path]:
    """What an unfinished run has left in the folder."""
    return [folder / name for name in _CHECKPOINTS if (folder / name).exists()]


def predates_guards(folder: Path) -> bool:
    """Whether an unfinished run is of the first release, which trained with no guard in place."""
    damaged = (SafetensorError, OSError, ValueError, LookupError, TypeError)  # refused on resuming
    for path in checkpoints(folder):
        with suppress(*damaged), safe_open(path, "np") as file:
            return bool(json.loads(file.metadata()["header"])["version"] == 1)
    return False


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Keep other writers out, and clear away the drafts of any that was killed.

    Of the processes that `torchrun` starts, only the first writes.
    """
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is a file, not a folder")
    if "WORLD_SIZE" in os.environ and os.environ.get("RANK", "0") != "0":
        yield
        return
    with exclusive(folder):
        for name in (*_FILES, *_CHECKPOINTS):
            for draft in folder.glob(f".{name}.[0-9]*.tmp"):
                draft.unlink(missing_ok=True)
        yield


def require_vacant(folder: Path, overwrite: bool = False) -> None:
    """Refuse a folder that already holds a run, unless asked to overwrite."""
    for name in () if overwrite else _FILES:
        if (folder / name).exists():
            raise InputError(
                f"{folder} already holds a run ({name})",
                "name another folder, or pass --overwrite (overwrite=True in Python)",
            )


@contextmanager
def claimed(folder: Path, overwrite: bool, resume: bool) -> Iterator[bool]:
    """Around all the work on a new run. Gives whether its save may replace files.

    A folder that holds a run, finished or not, is refused unless the flags say what to do.
    """
    with locked(folder):
        unfinished = checkpoints(folder)
        if unfinished and resume and not (folder / MANIFEST).exists():
            overwrite = True  # it may have been killed while it was being saved
        require_vacant(folder, overwrite)
        if unfinished and not (resume or overwrite):
            hint = "go on with it by adding --resume, or discard it with --overwrite"
            raise InputError(f"{folder} holds an interrupted run", hint)
        yield overwrite


def write_run(
    folder: Path, manifest: Mapping[str, Any], weights: bytes, files: Mapping[str, str | bytes]
) -> None:
    """Write the manifest last: a folder without one, or with an older one, does not load."""
    header = {"format": FORMAT, "version": 1, "tool": f"cmr-verify {__version__}"}
    whole = {**header, "weights_sha256": sha256(weights), **manifest}
    text = json.dumps(whole, indent=2, ensure_ascii=False) + "\n"
    contents: dict[str, str | bytes] = {WEIGHTS: weights, **files, MANIFEST: text}
    for name, content in contents.items():
        write_atomically(folder / name, content)
    optional = (RULEBOOK, SELECTOR_FILE, PROTOTYPES, CALIBRATION)
    stale = [folder / name for name in optional if name not in files]
    for path in stale + checkpoints(folder):  # no rulebook may outlive its model
        path.unlink(missing_ok=True)


def read_manifest(folder: Path) -> dict[str, Any]:
    """The manifest of a finished run."""
    if not (folder / MANIFEST).is_file():
        hint = (
            "its training did not finish; if it was interrupted, repeat the command with --resume"
        )
        raise InputError(f"{folder} holds no {MANIFEST}", hint if checkpoints(folder) else None)
    return read_header(read_text(folder / MANIFEST), folder / MANIFEST, FORMAT, VERSION)


def read_run(folder: Path) -> tuple[dict[str, Any], bytes]:
    """The manifest, and the weights if they are the ones it names."""
    manifest = read_manifest(folder)
    try:
        weights = (folder / WEIGHTS).read_bytes()
    except OSError as error:
        raise InputError(f"cannot read {folder / WEIGHTS}: {error.strerror}") from None
    if sha256(weights) != manifest.get("weights_sha256"):
        raise InputError(
            f"{folder / WEIGHTS} is not the file that {MANIFEST} names: it has changed"
        )
    return manifest, weights


def read_calibration(folder: Path, rulebook: Rulebook) -> calibration.Calibration | None:
    """The run's calibration, stale or not, if it has one."""
    if not (path := folder / CALIBRATION).exists():
        return None
    stored = read_header(read_text(path), path, calibration.FORMAT, calibration.VERSION)
    with suppress(KeyError, TypeError, ValueError, AttributeError):
        if (found := calibration.Calibration.from_json(stored)).suits(rulebook):
            return found
    raise InputError(f"{path} is damaged, or is another model's", "delete it, and calibrate again")


def read_header(text: str, path: PathLike, name: str, version: int) -> dict[str, Any]:
    """A JSON object of that format, at that version or an older one."""
    try:
        header = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is not valid JSON: {error}") from None
    if not isinstance(header, dict) or header.get("format") != name:
        raise InputError(f"{path} is not a {name} file")
    if header.get("version") not in range(1, version + 1):
        raise InputError(
            f"{path} has version {header.get('version')}, and this release reads up to {version}",
            "upgrade cmr-verify",
        )
    return header
