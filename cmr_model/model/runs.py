"""The run folder: a manifest, the weights it names by hash, and the files that go with them."""

import json
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import safetensors.numpy
from filelock import FileLock, Timeout
from safetensors import SafetensorError, safe_open

from cmr_model.assurance import calibration
from cmr_model.core import flags
from cmr_model.core.embedding import OWN, Tuned, on_device
from cmr_model.core.progress import is_main_process
from cmr_model.core.vocabulary import Vocabulary
from cmr_model.data.columns import Embedded
from cmr_model.data.schema import Schema
from cmr_model.model import staging
from cmr_model.model.rulebooks import logic
from cmr_verify import InputError, Rulebook, __version__
from cmr_verify.toolkit import (
    HASH_KEY,
    SELECTOR_FILE,
    TREES_FILE,
    Network,
    PathLike,
    Specification,
    read_bytes,
    read_text,
    sha256,
    weights_header,
)

FORMAT, VERSION = "cmr-run", 3  # A run is written in the oldest version that can hold it.
MANIFEST, WEIGHTS, RULEBOOK, SCHEMA = (
    "manifest.json",
    "model.safetensors",
    "rulebook.json",
    "schema.json",
)
PROTOTYPES, CALIBRATION = "prototypes.png", "calibration.json"
ENCODER, ENCODER_CHECKPOINT = "encoder.safetensors", "checkpoint.encoder"
CHECKPOINT, LOCK = "checkpoint.safetensors", ".cmr-lock"
READING_KEY, SPECIFICATION_KEY = "reading_sha256", "specification_sha256"  # in a rulebook
_FILES = (
    MANIFEST, WEIGHTS, RULEBOOK, SELECTOR_FILE, TREES_FILE, SCHEMA, PROTOTYPES, CALIBRATION,
    ENCODER,
)  # fmt: skip
_CHECKPOINTS = (CHECKPOINT, Path(CHECKPOINT).with_suffix(".concepts").name, ENCODER_CHECKPOINT)
_LARGEST_ENCODER = 20_000  # megabytes
_READING = ("vocabulary", "preprocessing", "encoder", "input_shape")


def reading_sha256(manifest: Mapping[str, Any]) -> str:
    """Stands for how inputs become concepts, and so for what the names in a proof mean."""
    keys = (*_READING, *{"thresholds"}.intersection(manifest))
    stored = json.loads(json.dumps({key: manifest[key] for key in keys}))
    return sha256(json.dumps(stored, sort_keys=True))


def checkpoints(folder: Path) -> list[Path]:
    """What an unfinished run has left in the folder."""
    return [folder / name for name in _CHECKPOINTS if (folder / name).exists()]


def checkpoint_version(folder: Path) -> int | None:
    """That of the folder's checkpoint. None if it has none, or a damaged one."""
    damaged = (SafetensorError, OSError, ValueError, LookupError, TypeError)  # refused on resuming
    for path in checkpoints(folder):
        with suppress(*damaged), safe_open(path, "np") as file:
            return int(json.loads(file.metadata()["header"])["version"])
    return None


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Keep other writers out, and clear away the drafts of any that was killed.

    Of the processes that `torchrun` starts, only the first writes.
    """
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is a file, not a folder")
    if not is_main_process():
        yield
        return
    with _exclusive(folder):
        staging.tidy(folder)
        for name in (*_FILES, *_CHECKPOINTS):
            for draft in folder.glob(f".{name}.[0-9]*.tmp"):
                draft.unlink(missing_ok=True)
        yield


def require_vacant(folder: Path, overwrite: bool = False) -> None:
    """Refuse a folder that already holds a run, unless asked to overwrite."""
    for name in _FILES:
        if (folder / name).exists() and not overwrite:
            raise InputError(
                f"{folder} already holds a run ({name})",
                f"name another folder, or pass {flags.overwrite}",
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
            hint = f"go on with it by adding {flags.resume}, or discard it with {flags.overwrite}"
            raise InputError(f"{folder} holds an interrupted run", hint)
        yield overwrite


def write_run(
    folder: Path,
    overwrite: bool,
    manifest: Mapping[str, Any],
    weights: bytes,
    files: Mapping[str, str | bytes],
) -> None:
    """Whatever goes wrong, the folder then holds its old run or the new one, whole."""
    if not is_main_process():
        return
    header = {"format": FORMAT, "version": 1, "tool": f"cmr-verify {__version__}"}
    whole = {**header, "weights_sha256": sha256(weights), **manifest}
    text = json.dumps(whole, indent=2, ensure_ascii=False) + "\n"
    contents: dict[str, str | bytes] = {**files, WEIGHTS: weights, MANIFEST: text}
    stale = {*_FILES, *_CHECKPOINTS} - {SCHEMA, *contents}
    with locked(folder):
        require_vacant(folder, overwrite)
        # The rulebook leads, so that the one which a check reads is that of the model which loads.
        staging.replace(folder, contents, stale, RULEBOOK if RULEBOOK in files else WEIGHTS)


def read_manifest(folder: Path) -> dict[str, Any]:
    """The manifest of a finished run."""
    staging.finish(folder)
    if not (folder / MANIFEST).is_file():
        hint = (
            f"its training did not finish; if it was interrupted, train again with {flags.resume}"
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


def read_weights(data: bytes, name: str, version: int) -> tuple[dict[str, Any], dict[str, Any]]:
    """The arrays of a safetensors file, and the JSON of that `name` in its header."""
    return safetensors.numpy.load(data), weights_header(data, name, version)


@contextmanager
def opened(folder: Path, kind: str) -> Iterator[tuple[dict[str, Any], bytes]]:
    """The manifest and weights of a run of this kind. Parts that do not fit are bad input."""
    manifest, weights = read_run(folder)
    if manifest.get("model") != kind:
        fact = f'{folder} holds a model of kind "{manifest.get("model")}", not "{kind}"'
        raise InputError(fact, "`cmr_model.load` takes a run of any kind")
    try:
        yield manifest, weights
    except (
        KeyError,
        TypeError,
        ValueError,
        AttributeError,
        RuntimeError,
        SafetensorError,
    ) as error:
        fact = "the weights, the manifest and the encoder do not fit together"
        raise InputError(f"{folder}: {fact}: {type(error).__name__}: {error}") from None


def tuned_encoder(folder: Path, manifest: Mapping[str, Any], own: Any) -> tuple[Tuned | None, Any]:
    """A run's fine-tuned encoder, if any, and the user's `own` unless it is for that."""
    stored = manifest["preprocessing"].get("schema")
    inputs = Schema.from_json(stored).having("input") if stored else ()
    column = next((each for each in inputs if isinstance(each, Embedded) and each.tuned), None)
    if column is None:
        return None, own
    require_own_encoder(column.encoder == OWN, own)
    tuned = Tuned(read_bytes(folder / ENCODER, megabytes=_LARGEST_ENCODER), own)
    if tuned.digest != column.tuned:
        raise InputError(f"{folder / ENCODER} is not the encoder that the run was trained with")
    if own is not None:  # This very instance must compute what the run's did.
        with on_device("cpu"):
            column.load(tuned)
    return Tuned.of(tuned.content, own), None


def require_own_encoder(is_wanted: bool, own: object) -> None:
    """Refuse the user's `own` encoder, or the lack of one, unless that is what the run wants."""
    if is_wanted and own is None:
        hint = f"pass a new instance of it, with {flags.encoder_from}"
        raise InputError("the model was trained with an encoder of the user's own", hint)
    if not is_wanted and own is not None:
        raise InputError("the model was not trained with an encoder of the user's own")


def require_bound(
    folder: Path, manifest: Mapping[str, Any], own: Rulebook, selector: bytes | None
) -> None:
    """Refuse a run whose rulebook or selector file is not the loaded model's own.

    A proof about either would not cover the model. Of a rulebook that names no selector weights,
    the verifier makes no exact proof.
    """
    written, reading = Rulebook.load(folder / RULEBOOK), reading_sha256(manifest)
    if written.metadata.get(READING_KEY, reading) != reading:
        fact = f"{folder / MANIFEST} no longer reads inputs as the rulebook means them"
        raise InputError(
            fact, f"restore it; to read a table another way, train again with {flags.schema}"
        )
    if written.metadata.get("weights_sha256") != manifest["weights_sha256"]:
        raise InputError(f"{written.origin.path} was exported from other weights")
    if logic(written) != logic(own):
        hint = "restore it, and put an edited copy into the model with `cmr-model apply`"
        raise InputError(f"{written.origin.path} is not what the weights decode to", hint)
    names = Vocabulary.from_json(manifest["vocabulary"])
    if (names.concepts, names.groups, names.tasks) != (
        own.concepts,
        own.groups,
        (*own.task_by_name,),
    ):
        raise InputError(f"{folder / MANIFEST} has other names than the rulebook")
    if HASH_KEY in written.metadata:
        network = Network.load(written)
        bound = replace(own, metadata={HASH_KEY: sha256(selector or b"")})
        if selector is None or _weights(network, own) != _weights(Network(selector, bound), own):
            raise InputError(f"{network.origin.path} is not the selector that the weights hold")


def _weights(network: Network, rulebook: Rulebook) -> list[Any]:
    """By value, since another release of safetensors may write other bytes."""
    rows = [network.rows[task.name][rule.id] for task in rulebook.tasks for rule in task.rules]
    arrays = network.w1, network.b1, network.w2[rows], network.shortcut[rows], network.b2[rows]
    return [array.tolist() for array in arrays]


def read_specification(folder: Path, manifest: Mapping[str, Any]) -> Specification | None:
    """What the run is held to, if that is what its rulebook names."""
    named = Rulebook.load(folder / RULEBOOK).metadata.get(SPECIFICATION_KEY)
    if named is None and "specification" not in manifest:
        return None
    with suppress(KeyError, TypeError):
        if (found := Specification.from_json(manifest["specification"])).sha256 == named:
            return found
    fact = f"the specification in {folder / MANIFEST} is not the one that the rulebook names"
    raise InputError(fact, "restore it; `cmr-model edit --drop-specification` takes it out")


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


@contextmanager
def _exclusive(folder: Path) -> Iterator[None]:
    """Hold the folder, or refuse at once. A thread may hold it twice.

    The lock leaves nothing behind, and dies with its process, so none is ever stale.
    """
    with ExitStack() as held:
        try:
            path = folder.resolve() / LOCK
            for parent in reversed(path.parents):
                if not parent.exists():
                    held.callback(_remove_if_empty, parent)
            lock = held.enter_context(FileLock(path, timeout=0, is_singleton=True))
        except Timeout:
            hint = "wait for it to end, or name another folder"
            raise InputError(f"another command is writing to {folder}", hint) from None
        except OSError as error:
            raise InputError(f"cannot write to {folder}: {error.strerror}") from None
        if lock.lock_counter == 1:
            # Before the release: filelock starts again if the file that it locked is gone.
            held.callback(_remove, path)
        yield


def _remove(path: Path) -> None:
    with suppress(OSError):
        path.unlink()


def _remove_if_empty(folder: Path) -> None:
    with suppress(OSError):
        folder.rmdir()
