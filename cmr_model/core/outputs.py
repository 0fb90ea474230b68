"""An output replaces only an earlier file of its own kind."""

from pathlib import Path

from cmr_verify import InputError
from cmr_verify.toolkit import Flag


def require_replaceable(
    path: Path, mark: str, option: Flag | str, kind: str, within: int = 0
) -> None:
    """A file of that kind starts with `mark`, or has it `within` so many bytes of its start."""
    if path.is_dir():
        raise InputError(f"{option} names a file, and {path} is a folder")
    if not path.is_file() or not path.stat().st_size:
        return
    try:
        with path.open("rb") as file:
            start = file.read(len(mark) + within)
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    if mark.encode() not in start:
        raise InputError(f"{option} would overwrite {path}, which is no {kind}", "name a new file")
