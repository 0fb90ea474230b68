"""One writer at a time for a folder. The lock dies with its process, so none is ever stale."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from cmr_verify import InputError

LOCK = ".cmr-lock"


@contextmanager
def exclusive(folder: Path) -> Iterator[None]:
    """Hold the folder, or refuse at once. A thread may hold it twice. It leaves nothing behind."""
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
