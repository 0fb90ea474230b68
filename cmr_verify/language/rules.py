"""Rules and whole rulebooks as text: `apple <- red & !square`."""

import json
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, cast

from cmr_verify.errors import RulebookError
from cmr_verify.language.parser import Parser
from cmr_verify.language.properties import VERSION, check_version
from cmr_verify.language.source import Source
from cmr_verify.language.syntax import Number
from cmr_verify.language.tokens import split_statements, tokenize
from cmr_verify.logic.printing import format_literal, format_name
from cmr_verify.rulebook.model import Group, GroupKind, Rule, Rulebook, Selector, Task

_RULE_HINT = "write a rule as apple <- red & !square, with true or false for an empty body"
_METADATA = re.compile(r"[ \t]*#:(.*)")


def shown_literals(rule: Rule, groups: Iterable[Group] = ()) -> list[tuple[str, bool]]:
    """A rule's literals, less the negations that follow from its others and the groups."""
    positive, negative = set(rule.positive), set(rule.negative)
    implied: set[str] = set()
    for group in groups:
        if group.kind == "ordered":
            implied.update([concept for concept in group.concepts if concept in negative][1:])
        elif not positive.isdisjoint(group.concepts):
            implied.update(group.concepts)
    return [(c, True) for c in rule.positive] + [
        (c, False) for c in rule.negative if c not in implied
    ]


def format_rule(task: str, rule: Rule, groups: Iterable[Group] = ()) -> str:
    """A rule as text, without the negations that the given groups imply."""
    body = " & ".join(format_literal(*literal) for literal in shown_literals(rule, groups))
    return f"{format_name(task)} <- {body or ('false' if rule.never else 'true')}"


def format_rulebook(rulebook: Rulebook, full: bool = False) -> str:
    """A rulebook as text. In full, `parse_rulebook` gives it back whole."""
    lines = []
    if full:
        lines.append(f"version {VERSION}{_metadata(rulebook.metadata)}")
        lines.append(f"concepts: [{_names(rulebook.concepts)}]")
    for group in rulebook.groups:
        lines.append(f"group {format_name(group.name)}: {group.kind} [{_names(group.concepts)}]")
    if rulebook.selector and full:
        inputs = rulebook.selector.inputs
        lines.append(f"selector: {inputs if inputs == 'embedding' else f'[{_names(inputs)}]'}")
    if rulebook.groups and not full:
        lines.append("# Negations that a group implies are left out; --full shows them.")
    for task in rulebook.tasks:
        lines.append("")
        for rule in task.rules:
            text = format_rule(task.name, rule, () if full else rulebook.groups)
            lines.append(f"[{rule.id}] {text}{_metadata(rule.metadata) if full else ''}")
    return "\n".join(lines).lstrip("\n") + "\n"


def _names(names: Iterable[str]) -> str:
    return ", ".join(map(format_name, names))


def _metadata(metadata: Mapping[str, Any]) -> str:
    return f"  #: {json.dumps(dict(metadata))}" if metadata else ""


def parse_rule(text: str) -> tuple[str, Rule]:
    """The task and the rule that a text gives. Its id is 1 unless the text begins `[ID]`."""
    source = Source("<rule>", text)
    return _RuleParser(source, tokenize(source)).rule({})


def parse_rulebook(text: str, name: str = "<rules>", imported: bool = False) -> Rulebook:
    """The rulebook that a text gives. Without a `concepts` line, they are those it uses.

    It is marked as `imported` unless it has a `version` line, which brings its own metadata.
    """
    source = Source(name, text)
    tasks: dict[str, list[Rule]] = {}
    groups: list[Group] = []
    head: dict[str, Any] = {}
    for tokens in split_statements(source):
        parser = _RuleParser(source, tokens)
        if any(token.kind == "<-" for token in tokens):
            task, rule = parser.rule(tasks)
            tasks.setdefault(task, []).append(rule)
        elif parser.accept("group"):
            groups.append(parser.group())
        else:
            key, value = parser.heading()
            if head.setdefault(key, value) is not value:
                raise source.error(tokens[0].at, "this line is repeated", "keep one of them")
    used = [c for group in groups for c in group.concepts]
    used += [c for rules in tasks.values() for rule in rules for c in rule.positive + rule.negative]
    head.setdefault("concepts", tuple(dict.fromkeys(used)))
    head.setdefault("metadata", {"imported": "text"} if imported else {})
    try:
        listed = tuple(Task(task, tuple(rules)) for task, rules in tasks.items())
        return Rulebook(tasks=listed, groups=tuple(groups), **head)
    except RulebookError as error:
        raise RulebookError(f"{name}: {error.message}", error.hint) from None


class _RuleParser(Parser):
    def rule(self, earlier: Mapping[str, Sequence[Rule]]) -> tuple[str, Rule]:
        rule_id = None
        if self.accept("["):
            rule_id = self._number("a rule id").value
            self.expect("]", "an id is written [3]")
        task = self._name()
        self.expect("<-", _RULE_HINT)
        literals: dict[str, bool] = {}
        never = self.accept("false")
        if not never and not self.accept("true"):
            self._literal(literals)
            while self.accept("&"):
                self._literal(literals)
        return task, Rule(
            id=len(earlier.get(task, ())) + 1 if rule_id is None else rule_id,
            positive=tuple(concept for concept, value in literals.items() if value),
            negative=tuple(concept for concept, value in literals.items() if not value),
            never=never,
            metadata=self._end("a rule is a conjunction; give each alternative its own rule"),
        )

    def group(self) -> Group:
        hint = "write group NAME: exactly_one [a, b]"
        name = self._name()
        self.expect(":", hint)
        group = Group(name, cast(GroupKind, self.expect("word", hint).text), self._list())
        self._end(hint)
        return group

    def heading(self) -> tuple[str, object]:
        key = self.token.text.lower()
        if key not in ("version", "concepts", "selector"):
            raise self.source.error(self.token.at, "expected a rule", _RULE_HINT)
        self.advance()
        if key == "version":
            check_version(self.source, self._number("a version"))
            return "metadata", self._end(f"write version {VERSION}")
        hint = f"write {key}: [a, b]"
        self.expect(":", hint)
        value: object
        if key == "selector" and self.token.text == "embedding":
            self.advance()
            value = Selector("embedding")
        else:
            value = Selector(self._list()) if key == "selector" else self._list()
        self._end(hint)
        return key, value

    def _literal(self, literals: dict[str, bool]) -> None:
        value = not self.accept("!")
        at, concept = self.token.at, self._name()
        if literals.setdefault(concept, value) != value:
            hint = "a rule that cannot fire is written with the body false"
            raise self.source.error(at, f"{format_name(concept)} is positive and negative", hint)

    def _name(self) -> str:
        if self.token.kind not in ("word", "string"):
            raise self.unexpected("a name", "a keyword, or a name of digits, goes in double quotes")
        word = self.word()
        if not word.plain:
            raise self.source.error(word.at, "expected one name", "escape * { and } with \\")
        return word.plain

    def _number(self, wanted: str) -> Number:
        number = self.term()
        if not isinstance(number, Number):
            raise self.source.error(number.at, f"expected {wanted}", "write it in digits")
        return number

    def _list(self) -> tuple[str, ...]:
        self.expect("[", "list names as [a, b]")
        names = []
        while not self.accept("]"):
            names.append(self._name())
            if self.token.kind != "]":
                self.expect(",", "list names as [a, b]")
        return tuple(names)

    def _end(self, hint: str) -> dict[str, Any]:
        """The metadata in a `#:` comment after the statement, which must end here."""
        end = self.expect("end", hint).at
        if not (match := _METADATA.match(self.source.text, end)):
            return {}
        try:
            if isinstance(metadata := json.loads(match[1]), dict):
                return metadata
        except (ValueError, RecursionError):
            pass
        hint = "#: is followed by a JSON object; a plain comment begins with # alone"
        raise self.source.error(match.start(1), "this metadata cannot be read", hint)
