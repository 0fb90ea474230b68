"""The commands' options as keywords: each goes to the dataclass that has a field of its name."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import MISSING, fields
from typing import Any, get_args, get_origin

from cmr_model.core import flags
from cmr_model.data.layout import Layout
from cmr_verify import InputError
from cmr_verify.toolkit import some_of

_FIELDS = {keyword: field for field, keyword in flags.KEYWORDS.items()}


class Keywords:
    """Those that were given, and are not yet taken. None stands for an option left out."""

    def __init__(self, given: Mapping[str, Any]) -> None:
        self.left = {_FIELDS.get(key, key): v for key, v in given.items() if v is not None}
        target = self.left.get("targets", ())
        if hasattr(target, "iloc") and len(set(map(str, target))) < len(target):
            hint = 'put the labels in the table: train(frame.assign(label=labels), "label")'
            raise InputError("target is the name of a column, not its values", hint)

    def take(self, owner: type) -> dict[str, Any]:
        """The values for the fields of a dataclass, in the types that a command would give."""
        return {
            field.name: _typed(self.left.pop(field.name), field.type, field.default)
            for field in fields(owner)
            if field.name in self.left and not field.name.startswith("_")
        }


def layout_of(given: Mapping[str, Any]) -> dict[str, Any]:
    """Keywords that all say how a file was saved."""
    keywords = Keywords(given)
    layout = keywords.take(Layout)
    if keywords.left:
        raise InputError(f"there is no option {some_of(keywords.left)}")
    return layout


def _typed(value: Any, kind: Any, default: Any) -> Any:
    """One item may stand for a list of it, and a number for the name of a column or a class."""
    if get_origin(kind) is not tuple:
        return str(value) if kind in (str, str | None) and default is not MISSING else value
    item = get_args(kind)[0]
    if isinstance(value, Mapping):  # cut={"age": [18, 65]}
        if item is not str:
            return tuple(value.items())
        return tuple(f"{key}={','.join(map(str, _listed(value[key])))}" for key in value)
    items = _listed(value)
    if get_origin(item) is tuple and items and isinstance(items[0], str):
        items = (items,)
    return tuple(map(str, items)) if item is str else items


def _listed(value: Any) -> tuple[Any, ...]:
    alone = isinstance(value, str | os.PathLike) or not isinstance(value, Iterable)
    return (value,) if alone else tuple(value)
