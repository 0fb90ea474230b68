"""Other libraries' tree models as rulebooks. treelite reads the trees, and nothing is unpickled.

The module for each library adds what treelite leaves out, such as the names of features and
categories, and refuses the models that it would not read exactly.
"""

import os
from collections.abc import Mapping, Sequence
from importlib.util import find_spec
from typing import Any

from cmr_verify.errors import InputError
from cmr_verify.files import read_bytes
from cmr_verify.trees import EXTRA_HINT, library_of
from cmr_verify.trees.readers import lightgbm, sklearn, xgboost
from cmr_verify.trees.readers.conversion import TreeModel, convert
from cmr_verify.trees.readers.foreign import Foreign

_SAVE_HINT = "save a LightGBM model with save_model, or an XGBoost model as .json or .ubj"


def read_model(
    model: Any,
    target: str,
    *,
    positive: object = None,
    classes: Sequence[object] | None = None,
    categories: Mapping[str, Sequence[object]] | None = None,
    rounds: int | None = None,
    name: str = "the model",
) -> TreeModel:
    """A classifier's features, classes, trees and rulebook.

    `model` may also be the bytes of a file, which messages call `name`. The other parameters are
    those of `cmr_verify.import_trees`.
    """
    if not isinstance(target, str) or not target:
        raise InputError(f"the target must be a name, not {target!r}")
    if rounds is not None and (type(rounds) is not int or rounds < 1):
        raise InputError(f"rounds must be a positive integer, not {rounds!r}")
    if not find_spec("treelite"):
        raise InputError("reading a model of trees needs treelite", EXTRA_HINT)
    if isinstance(model, str | os.PathLike):
        model, name = read_bytes(model), os.fspath(model)
    try:
        foreign = (
            _from_file(model, rounds) if isinstance(model, bytes) else _from_object(model, rounds)
        )
        return convert(foreign, target, positive, classes, categories)
    except InputError as error:
        raise InputError(f"{name}: {error.message}", error.hint) from None


def _from_file(data: bytes, rounds: int | None) -> Foreign:
    library = library_of(data)
    if library is None and data.startswith(b"\x80"):
        raise InputError("this looks like a pickle, which is never opened", _SAVE_HINT)
    if library is None:
        raise InputError("this is no model file of LightGBM or XGBoost", _SAVE_HINT)
    read = lightgbm.from_file if library == "LightGBM" else xgboost.from_file
    try:
        return read(data, rounds)
    except (ArithmeticError, AttributeError, LookupError, RecursionError, TypeError, ValueError):
        raise InputError(f"this {library} file is damaged", "save the model again") from None


def _from_object(model: Any, rounds: int | None) -> Foreign:
    """By the module of its own class, since a subclass may predict in another way."""
    readers = {
        "lightgbm": lightgbm.from_object,
        "xgboost": xgboost.from_object,
        "sklearn": sklearn.from_object,
    }
    library = type(model).__module__.partition(".")[0]
    if library not in readers:
        hint = "pass a model of LightGBM, XGBoost or scikit-learn, or the path of its file"
        raise InputError(f"cannot read a {type(model).__name__}", hint)
    return readers[library](model, rounds)
