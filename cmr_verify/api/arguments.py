"""What Python programs pass, as what the verifier works with."""

import os
from collections.abc import Iterable, Mapping
from numbers import Integral, Real
from typing import Any, cast

from cmr_verify.checking.runner import Options
from cmr_verify.deadline import Deadline
from cmr_verify.errors import InputError
from cmr_verify.files import PathLike
from cmr_verify.language.properties import PropertyFile, load_properties, parse_properties
from cmr_verify.rulebook.model import Rulebook
from cmr_verify.traces import Trace, parse_trace, read_trace

RulebookLike = Rulebook | PathLike
Properties = PathLike | PropertyFile | Iterable[PathLike | PropertyFile]
TraceLike = PathLike | Any  # Or a DataFrame with the columns of a trace.


def listed(items: Any, what: str) -> list[Any]:
    """The values of a list, an Index, a Series or the like. Anything else is one item."""
    if isinstance(items, Mapping) or getattr(items, "ndim", 1) != 1:
        raise InputError(f"expected {what}, not this {type(items).__name__}")
    several = isinstance(items, Iterable) and not isinstance(items, str | bytes)
    return list(items) if several else [items]


def path_of(value: object, what: str) -> PathLike:
    if not isinstance(value, str | os.PathLike):
        raise InputError(f"expected {what}, not a {type(value).__name__}")
    return value


def rulebook_of(rulebook: RulebookLike) -> Rulebook:
    if isinstance(rulebook, Rulebook):
        return rulebook
    return Rulebook.load(path_of(rulebook, "a Rulebook or its file"))


def files_of(
    properties: Iterable[Properties],
    text: str | None,
    rulebook: Rulebook,
    needs_checks: bool = True,
) -> list[PropertyFile]:
    """The property files, and then the text as one more."""
    files = [
        file
        if isinstance(file, PropertyFile)
        else load_properties(path_of(file, "a property file"), rulebook, needs_checks)
        for item in properties
        for file in listed(item, "property files")
    ]
    if text is not None:
        if not isinstance(text, str):
            hint = "join statements with line breaks, and pass files before any keyword"
            raise InputError(f"text must be a string, not a {type(text).__name__}", hint)
        files.append(parse_properties(text, rulebook))
    if needs_checks and not files:
        raise InputError("nothing to check", "pass property files, or text=")
    return files


def trace_of(rows: TraceLike | None, rulebook: Rulebook) -> Trace | None:
    """A DataFrame is read as the file that it would save, so its first row is line 2."""
    if rows is None or isinstance(rows, Trace):
        return rows
    if hasattr(rows, "columns") and hasattr(rows, "to_csv"):
        rows = cast(Any, rows)
        for at in rows.isna().all(axis=1).to_numpy().nonzero()[0][:1]:
            raise InputError(f"<DataFrame>:{at + 2}: the row is empty")
        return parse_trace(rows.to_csv(index=False).encode(), "<DataFrame>", rulebook)
    return read_trace(path_of(rows, "a trace file or a DataFrame"), rulebook)


def options_of(engine: str, timeout: Any, groups: Any, strict: Any, **more: Any) -> Options:
    """The options that all checks share, and any others."""
    return Options(
        engine=engine,
        timeout=seconds(timeout),
        groups=truth(groups, "groups"),
        strict=truth(strict, "strict"),
        **more,
    )


def seconds(timeout: Any) -> float | None:
    """A timeout, which may be a number of NumPy's."""
    return Deadline(float(timeout) if isinstance(timeout, Real) else timeout).seconds


def whole(number: Any) -> Any:
    """An integer of NumPy's as one of Python's."""
    return int(number) if isinstance(number, Integral) and number is not True else number


def truth(value: Any, what: str) -> bool:
    """True or False, also as NumPy's, or as 1 or 0. The word "false" would count as true."""
    plain = value.item() if getattr(value, "ndim", None) == 0 else value
    if not isinstance(plain, Real) or plain not in (0, 1):
        raise InputError(f"{what} must be True or False, not {value!r}")
    return bool(plain)
