"""JSON text to a rulebook. Strict, since a misspelt key that was ignored would change a rule."""

import json
from collections import Counter
from typing import Any, TypeVar

from cmr_verify.errors import RulebookError, did_you_mean
from cmr_verify.rulebook.definitions import Definition
from cmr_verify.rulebook.model import ClassSet, Group, Rule, Rulebook, Selector, Task, normal

FORMAT = "cmr-rulebook"
VERSION = 3

T = TypeVar("T")
_KINDS: dict[type, str] = {dict: "an object", list: "a list", str: "a string"}
_SINCE = {"classes": 2, "missing": 2, "priority": 2, "vetoes": 2, "definitions": 3}  # By key.


class _Repeating(dict[str, Any]):
    """An object that has a key twice. That is an error everywhere but in metadata."""

    repeated: str


def read_rulebook(text: str) -> Rulebook:
    """The rulebook that a JSON text describes."""
    document = _parse(text)
    version = _version(document)
    top = _object(
        document,
        "the top level",
        version,
        required=("format", "version", "concepts", "tasks"),
        optional=("groups", "selector", "metadata", "classes", "definitions"),
    )
    tasks = _typed(top["tasks"], list, "tasks")
    groups = _typed(top.get("groups", []), list, "groups")
    classes = _typed(top.get("classes", []), list, "classes")
    return Rulebook(
        concepts=_names(top["concepts"], "concepts"),
        tasks=tuple(_task(task, f"tasks[{i}]", version) for i, task in enumerate(tasks)),
        groups=tuple(_group(group, f"groups[{i}]", version) for i, group in enumerate(groups)),
        selector=_selector(top["selector"]) if "selector" in top else None,
        metadata=_typed(top.get("metadata", {}), dict, "metadata"),
        classes=tuple(_class_set(each, f"classes[{i}]") for i, each in enumerate(classes)),
        definitions=_definitions(top.get("definitions", {})),
    )


def _parse(text: str) -> object:
    try:
        return json.loads(text, object_pairs_hook=_pairs)
    except json.JSONDecodeError as error:
        raise RulebookError(
            f"line {error.lineno}, column {error.colno}: not valid JSON ({error.msg})",
            "a rulebook is plain JSON: straight double quotes, no comments, no trailing commas",
        ) from None
    except (ValueError, RecursionError):
        raise RulebookError("the JSON is nested too deeply or has too long a number") from None


def _pairs(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    fields = dict(pairs)
    if len(fields) < len(pairs):
        fields = _Repeating(fields)
        fields.repeated = Counter(key for key, _ in pairs).most_common(1)[0][0]
    return fields


def _version(document: object) -> int:
    if not isinstance(document, dict) or document.get("format") != FORMAT:
        raise RulebookError("not a rulebook", f'a rulebook is an object with "format": "{FORMAT}"')
    version = document.get("version")
    if type(version) is not int or version < 1:
        raise RulebookError('"version" must be a positive integer', 'write "version": 1')
    if version > VERSION:
        raise RulebookError(
            f"version {version} is newer than this release reads ({VERSION})", "upgrade cmr-verify"
        )
    return version


def _task(value: object, place: str, version: int) -> Task:
    fields = _object(value, place, version, required=("name", "rules"), optional=("vetoes",))
    name = _typed(fields["name"], str, f"{place}.name")

    def listed(key: str, *own_keys: str) -> tuple[Rule, ...]:
        at, keys = (
            f"{place} ({name!r}).{key}",
            ("id", "positive", "negative", *own_keys, "metadata"),
        )
        return tuple(
            _rule(_object(rule, f"{at}[{i}]", version, optional=keys), i + 1, f"{at}[{i}]")
            for i, rule in enumerate(_typed(fields.get(key, []), list, at))
        )

    return Task(name, listed("rules", "never", "priority"), listed("vetoes"))


def _rule(fields: dict[str, Any], position: int, place: str) -> Rule:
    return Rule(
        id=fields.get("id", position),
        positive=_names(fields.get("positive", []), f"{place}.positive"),
        negative=_names(fields.get("negative", []), f"{place}.negative"),
        never=fields.get("never", False),
        metadata=_typed(fields.get("metadata", {}), dict, f"{place}.metadata"),
        priority=fields.get("priority", 0),
    )


def _group(value: object, place: str, version: int) -> Group:
    fields = _object(value, place, version, ("name", "kind", "concepts"), ("missing",))
    name = _typed(fields["name"], str, f"{place}.name")
    missing = _typed(fields["missing"], str, f"{place}.missing") if "missing" in fields else None
    return Group(name, fields["kind"], _names(fields["concepts"], f"{place}.concepts"), missing)


def _class_set(value: object, place: str) -> ClassSet:
    fields = _object(value, place, required=("name", "tasks"))
    name = _typed(fields["name"], str, f"{place}.name")
    return ClassSet(name, _names(fields["tasks"], f"{place}.tasks"))


def _definitions(value: object) -> dict[str, Definition]:
    texts = _typed(value, dict, "definitions")
    if isinstance(texts, _Repeating):
        raise RulebookError(f"definitions: the key {texts.repeated!r} is repeated")
    return {
        name: Definition.parse(normal(_typed(text, str, f"definitions.{name}")))
        for name, text in texts.items()
    }


def _selector(value: object) -> Selector:
    inputs = _object(value, "selector", required=("inputs",))["inputs"]
    if inputs == "embedding":
        return Selector("embedding")
    if not isinstance(inputs, list):
        raise RulebookError('selector.inputs must be "embedding" or a list of concepts')
    return Selector(_names(inputs, "selector.inputs"))


def _object(
    value: object,
    place: str,
    version: int = VERSION,
    required: tuple[str, ...] = (),
    optional: tuple[str, ...] = (),
) -> dict[str, Any]:
    fields = _typed(value, dict, place)
    if isinstance(fields, _Repeating):
        raise RulebookError(f"{place}: the key {fields.repeated!r} is repeated")
    known = required + optional
    for key in fields:
        if key not in known:
            hint = did_you_mean(key, known) or f"the keys here are {', '.join(known)}"
            raise RulebookError(f"{place}: unknown key {key!r}", hint)
        if version < (since := _SINCE.get(key, 1)):
            hint = f'write "version": {since}'
            raise RulebookError(f"{place}: unknown key {key!r} in version {version}", hint)
    for key in required:
        if key not in fields:
            raise RulebookError(f"{place}: the key {key!r} is missing")
    return fields


def _names(value: object, place: str) -> tuple[str, ...]:
    names = _typed(value, list, place)
    if set(map(type, names)) - {str}:
        for i, name in enumerate(names):
            _typed(name, str, f"{place}[{i}]")
    return tuple(names)


def _typed(value: object, kind: type[T], place: str) -> T:
    if not isinstance(value, kind):
        found = _KINDS.get(type(value)) or json.dumps(value)[:40]
        raise RulebookError(f"{place} must be {_KINDS[kind]}, not {found}")
    return value
