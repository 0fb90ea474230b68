"""A rulebook to JSON text, one rule to a line, so that a retrained rulebook diffs well."""

import json
from collections.abc import Iterable

from cmr_verify.errors import RulebookError
from cmr_verify.rulebook.model import Rule, Rulebook, Task
from cmr_verify.rulebook.reading import FORMAT, VERSION


def write_rulebook(rulebook: Rulebook) -> str:
    """The text that `read_rulebook` turns back into this rulebook."""
    fields = {"format": _json(FORMAT), "version": _json(VERSION)}
    fields["concepts"] = _json(rulebook.concepts)
    if rulebook.groups:
        groups = ({"name": g.name, "kind": g.kind, "concepts": g.concepts} for g in rulebook.groups)
        fields["groups"] = _list(map(_json, groups), "  ")
    if rulebook.selector:
        fields["selector"] = _json({"inputs": rulebook.selector.inputs})
    fields["tasks"] = _list(map(_task, rulebook.tasks), "  ")
    fields["metadata"] = _json(dict(rulebook.metadata))
    return "{\n" + ",\n".join(f'  "{key}": {text}' for key, text in fields.items()) + "\n}\n"


def _task(task: Task) -> str:
    return f'{{"name": {_json(task.name)}, "rules": {_list(map(_rule, task.rules), "    ")}}}'


def _rule(rule: Rule) -> str:
    fields = {
        "id": rule.id,
        "positive": rule.positive,
        "negative": rule.negative,
        "never": rule.never,
        "metadata": dict(rule.metadata),
    }
    return _json({key: value for key, value in fields.items() if value})


def _list(items: Iterable[str], indent: str) -> str:
    return "[\n" + ",\n".join(f"{indent}  {item}" for item in items) + f"\n{indent}]"


def _json(value: object) -> str:
    try:
        return json.dumps(value, ensure_ascii=False)
    except (TypeError, ValueError) as error:
        raise RulebookError(f"the metadata cannot be written as JSON: {error}") from None
