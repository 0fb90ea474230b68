"""The base install has no torch: say how to get it instead of failing on an import."""

from importlib.util import find_spec

from cmr_verify import InputError

_TABLES = ("sklearn", "pandas", "clevercsv", "filelock")
_NEEDED = ("torch", "torchvision", *_TABLES)


def require_tables_extra() -> None:
    """Refuse to go on without the packages that every kind of model needs."""
    try:
        _require("models need the tables or the train extra", "tables", _TABLES)
    except InputError as error:
        hint = f'{error.hint}, or for networks too: pip install ".[train]"'
        raise InputError(error.message, hint) from None


def require_train_extra() -> None:
    """Refuse to go on without the packages of the `train` extra."""
    _require("networks need the train extra", "train", _NEEDED)


def require_onnx_extra() -> None:
    """Refuse to go on without the packages that write and run ONNX."""
    _require("ONNX needs the tables or the train extra", "tables", ("onnx", "onnxruntime"))


def require_audit_extra(user: str, *packages: str) -> None:
    """Refuse to go on without those packages of the `audit` extra that `user` needs."""
    _require(f"{user} needs the audit extra", "audit", packages)


def _require(fact: str, extra: str, packages: tuple[str, ...]) -> None:
    if missing := [name for name in packages if find_spec(name) is None]:
        raise InputError(
            f"{fact}, and {', '.join(missing)} cannot be found",
            f'install it from a clone of the project: pip install ".[{extra}]"',
        )
