"""The base install has no torch: say how to get it instead of failing on an import."""

from importlib.util import find_spec

from cmr_verify import InputError

_NEEDED = ("torch", "torchvision", "accelerate", "sklearn", "pandas", "clevercsv")


def require_train_extra() -> None:
    """Refuse to go on without the packages of the `train` extra."""
    if missing := [name for name in _NEEDED if find_spec(name) is None]:
        raise InputError(
            f"models need the train extra, and {', '.join(missing)} cannot be found",
            'install it from a clone of the project: pip install ".[train]"',
        )
