"""A rulebook to JSON text, one rule to a line, so that a retrained rulebook diffs well."""

import json
from collections.abc import Iterable

from cmr_verify.errors import RulebookError
from cmr_verify.rulebook.model import Group, Rule, Rulebook, Task
from cmr_verify.rulebook.reading import FORMAT


def write_rulebook(rulebook: Rulebook) -> str:
    """The text that `read_rulebook` turns back into this rulebook."""
    fields = {"format": _json(FORMAT), "version": _json(rulebook.version)}
    fields["concepts"] = _json(rulebook.concepts)
    if rulebook.groups:
        fields["groups"] = _list(map(_group, rulebook.groups), "  ")
    if rulebook.definitions:
        fields["definitions"] = _json({name: str(d) for name, d in rulebook.definitions.items()})
    if rulebook.classes:
        classes = ({"name": each.name, "tasks": each.tasks} for each in rulebook.classes)
        fields["classes"] = _list(map(_json, classes), "  ")
    if rulebook.selector:
        fields["selector"] = _json({"inputs": rulebook.selector.inputs})
    fields["tasks"] = _list(map(_task, rulebook.tasks), "  ")
    fields["metadata"] = _json(dict(rulebook.metadata))
    return "{\n" + ",\n".join(f'  "{key}": {text}' for key, text in fields.items()) + "\n}\n"


def _group(group: Group) -> str:
    fields = {"name": group.name, "kind": group.kind, "concepts": group.concepts}
    return _json(fields | ({"missing": group.missing} if group.missing else {}))


def _task(task: Task) -> str:
    lists = {"vetoes": task.vetoes, "rules": task.rules}
    texts = (
        f'"{key}": {_list(map(_rule, rules), "    ")}' for key, rules in lists.items() if rules
    )
    return f'{{"name": {_json(task.name)}, {", ".join(texts)}}}'


def _rule(rule: Rule) -> str:
    fields = {
        "id": rule.id,
        "positive": rule.positive,
        "negative": rule.negative,
        "never": rule.never,
        "priority": rule.priority,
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
