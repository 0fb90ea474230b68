"""What to check and how, as the command line or `[tool.cmr-verify]` gives it."""

import glob
import os
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from cmr_verify.checking.runner import Options
from cmr_verify.cli import common
from cmr_verify.engines import ENGINES
from cmr_verify.errors import InputError, did_you_mean
from cmr_verify.files import read_text
from cmr_verify.language.properties import PropertyFile
from cmr_verify.rulebook.model import Rulebook
from cmr_verify.selector import SELECTORS, real_selector
from cmr_verify.traces import read_trace

VERSION = 1
_TABLE = "[tool.cmr-verify]"
_HINT = f'under {_TABLE}, write rulebook = "rulebook.json" and properties = ["model.prop"]'


def _is_path(value: object) -> bool:
    return isinstance(value, str) and value != "" and "\0" not in value


def _is_list(value: object, of: Callable[[Any], bool]) -> bool:
    return isinstance(value, list) and value != [] and all(map(of, value))


_Kind = tuple[str, Callable[[Any], bool]]  # What a value must be, and the test of that.
_SWITCH: _Kind = "true or false", lambda value: type(value) is bool
_KEYS: dict[str, _Kind] = {
    "rulebook": ("a path", _is_path),
    "properties": ("a path or a list of them", lambda v: _is_path(v) or _is_list(v, _is_path)),
    "data": ("a path", _is_path),
    "engine": (f"one of {', '.join(ENGINES)}", ENGINES.__contains__),
    "selector": (f"one of {', '.join(SELECTORS)}", SELECTORS.__contains__),
    "timeout": ("a number of seconds", lambda value: type(value) in (int, float) and value >= 0),
    "counterexamples": ("a positive integer", lambda value: type(value) is int and value > 0),
    "groups": _SWITCH,
    "strict": _SWITCH,
    "explain": _SWITCH,
}


class Loaded(NamedTuple):
    """The arguments of `run_check`."""

    rulebook: Rulebook
    files: list[PropertyFile]
    options: Options

    @property
    def paths(self) -> list[str]:
        """Every file that was read."""
        parts = self.rulebook, self.options.data, self.options.network
        own = [str(part.origin.path) for part in parts if part is not None]
        return own + common.paths_of(self.files)


@dataclass(frozen=True)
class Check:
    """A rulebook, what to check against it, and the options that are not at their defaults."""

    rulebook: str
    properties: tuple[str, ...]
    settings: Mapping[str, Any] = field(default_factory=dict)
    formulas: tuple[str, ...] = ()

    def load(self) -> Loaded:
        """Read the files."""
        rulebook, settings = common.load_rulebook(self.rulebook), dict(self.settings)
        files = common.read_properties(rulebook, self.properties, self.formulas, required=True)
        if "data" in settings:
            settings["data"] = read_trace(settings["data"], rulebook)
        network = real_selector(rulebook, settings.pop("selector", "free"))
        settings.setdefault("strict", True)
        return Loaded(rulebook, files, Options(network=network, **settings))


def find_config() -> Path:
    """The nearest pyproject.toml with our table, from here up to the repository's root."""
    for folder in (Path.cwd(), *Path.cwd().parents):
        path = Path(os.path.relpath(folder / "pyproject.toml"))
        if path.is_file() and _table(path) is not None:
            return path
        if (folder / ".git").exists():
            break
    raise InputError(
        f"no rulebook was given, and no pyproject.toml has a {_TABLE} table",
        f"give RULEBOOK and PROPERTIES; or, {_HINT}",
    )


def read_config(path: Path) -> list[Check]:
    """The checks that a TOML file names. A misspelt key is an error: it might weaken the gate."""
    table = _table(path)
    if not isinstance(table, dict):
        raise InputError(f"{path} has no {_TABLE} table", _HINT)
    version, entries = table.pop("version", VERSION), table.pop("checks", [{}])
    if type(version) is not int or version != VERSION:
        hint = f"this release reads version {VERSION}; for a newer one, upgrade cmr-verify"
        raise InputError(f"{path}: {_TABLE} has the unknown version {version!r}", hint)
    if not _is_list(entries, lambda entry: isinstance(entry, dict)):
        hint = "begin each check with the line [[tool.cmr-verify.checks]]"
        raise InputError(f"{path}: checks must be a list of tables", hint)
    _validate(table, f"{path}: {_TABLE}")
    if "rulebook" in table and all("rulebook" in entry for entry in entries):
        hint = "give it a [[tool.cmr-verify.checks]] of its own"
        raise InputError(f"{path}: the rulebook of {_TABLE} would never be checked", hint)
    if "properties" in table and all("properties" in entry for entry in entries):
        hint = "a check's own list replaces them; add them to it"
        raise InputError(f"{path}: the properties of {_TABLE} would never be checked", hint)
    return [
        _check(table | entry, path.parent, f"{path}: {f'check {number}' if entry else _TABLE}")
        for number, entry in enumerate(entries, 1)
    ]


def _table(path: Path) -> object:
    import tomllib

    try:
        tools = tomllib.loads(read_text(path, megabytes=16)).get("tool")
    except (ValueError, RecursionError) as error:
        hint = "use straight quotes, and separate folders with /"
        raise InputError(f"{path} is not valid TOML: {error}", hint) from None
    tools = tools if isinstance(tools, dict) else {}
    for name in tools:
        if name != "cmr-verify" and re.match(r"(?i)cmr.?ver", name):
            raise InputError(f"{path}: [tool.{name}] would not be read", f"write {_TABLE}")
    return tools.get("cmr-verify")


def _validate(table: Mapping[str, Any], place: str) -> None:
    for key, value in table.items():
        if key not in _KEYS:
            hint = did_you_mean(key, [*_KEYS, "checks"]) or f"the keys are {', '.join(_KEYS)}"
            raise InputError(f"{place}: unknown key {key!r}", hint)
        wanted, fits = _KEYS[key]
        if not fits(value):
            raise InputError(f"{place}: {key} must be {wanted}, not {value!r}")


def _check(settings: dict[str, Any], folder: Path, place: str) -> Check:
    _validate(settings, place)
    for key in ("rulebook", "properties"):
        if key not in settings:
            raise InputError(f"{place} names no {key}", _HINT)
    if "data" in settings:
        settings["data"] = str(folder / settings["data"])
    patterns = settings.pop("properties")
    patterns = [patterns] if isinstance(patterns, str) else patterns
    files = dict.fromkeys(file for each in patterns for file in _matches(each, folder, place))
    return Check(str(folder / settings.pop("rulebook")), tuple(files), settings)


def _matches(pattern: str, folder: Path, place: str) -> Iterator[str]:
    if any("**" in part and part != "**" for part in pattern.split("/")):
        hint = "write it as a folder of its own, as in specs/**/*.prop"
        raise InputError(f"{place}: the ** in {pattern!r} would reach no folder", hint)
    starred = "*".join(map(glob.escape, pattern.split("*")))
    found = sorted(glob.glob(starred, root_dir=folder, recursive=True))  # noqa: PTH207
    if not found:
        hint = "paths are relative to that file; separate folders with /"
        raise InputError(f"{place}: no property file matches {pattern!r}", hint)
    return (str(folder / file) for file in found)
