"""Reads rules as text, a statement at a time, and keeps each as it was typed."""

import json
import re
from collections import Counter
from typing import Any, NamedTuple, cast

from cmr_verify.language.condition_parser import ConditionParser, Literal, split_body
from cmr_verify.language.list_parser import ListLine, ListParser, is_list_line
from cmr_verify.language.lists import add_lists
from cmr_verify.language.source import Source
from cmr_verify.language.syntax import Node, Number
from cmr_verify.language.tokens import COMPARISONS, split_statements, tokenize
from cmr_verify.language.typed import Condition, TypedRule
from cmr_verify.rulebook.model import ClassSet, Group, GroupKind, Rule, Selector

_VERSIONS = (1, 2, 3)  # Those of the rulebook that the text stands for.
_RULE_HINT = "write a rule as apple <- red & !square, with true or false for an empty body"
_METADATA = re.compile(r"[ \t]*#:(.*)")


class RuleText(NamedTuple):
    """The statements of a text. `head` has what its version, concepts and selector lines say."""

    source: Source
    rules: list[TypedRule]
    groups: list[Group]
    classes: list[ClassSet]
    head: dict[str, Any]
    numbers: dict[str, Node]  # The expression of each derived number.
    others: list[str]  # The concepts that an `other concepts` line keeps out of every group.


def parse_rule(text: str) -> TypedRule:
    """The one rule that a `text` gives. Its id is 1 unless the text begins `[ID]`."""
    source = Source("<rule>", text)
    return _RuleParser(source, tokenize(source)).rule(Counter())


def parse_rules(text: str, name: str) -> RuleText:
    """The statements of a `text`, which errors call by this `name`."""
    source = Source(name, text)
    found = RuleText(source, [], [], [], {}, {}, [])
    listed: list[ListLine] = []
    rules, vetoes = Counter[str](), Counter[str]()
    for tokens in split_statements(source):
        parser = _RuleParser(source, tokens)
        if is_list_line(tokens):
            listed.append(ListParser(source, tokens).line())
        elif any(token.kind == "<-" for token in tokens):
            is_veto = parser.peek().kind not in ("<-", "==") and parser.takes("veto")
            found.rules.append(parser.rule(vetoes if is_veto else rules)._replace(is_veto=is_veto))
        elif parser.accept("group"):
            found.groups.append(parser.group())
        elif parser.takes("number"):
            name, expression = parser.definition()
            if found.numbers.setdefault(name, expression) is not expression:
                raise source.error(tokens[0].at, "this number is defined twice", "keep one line")
        elif parser.takes("classes"):
            found.classes.append(parser.classes())
        elif parser.takes("other", "concepts"):
            found.others.extend(parser.others())
        else:
            for key, value in parser.heading().items():
                if key in found.head:
                    raise source.error(tokens[0].at, "this line is repeated", "keep one of them")
                found.head[key] = value
    if listed:
        add_lists(source, listed, found.rules, found.classes)
    return found


class _RuleParser(ConditionParser):
    def rule(self, counts: Counter[str]) -> TypedRule:
        """A rule, which is added to the `counts` of its task. That gives its id, by default."""
        at, rule_id = self.token.at, None
        if self.accept("["):
            rule_id = self._number("a rule id").value
            self.expect("]", "an id is written [3]")
        task, choice = self._head()
        self.expect("<-", _RULE_HINT)
        never = self.accept("false")
        body = [] if never or self.accept("true") else self._body()
        positive, negative, conditions = split_body(self.source, body)
        counts[task] += 1
        rule = Rule(
            id=counts[task] if rule_id is None else rule_id,
            positive=positive,
            negative=negative,
            never=never,
            priority=self._priority(),
            metadata=self._end("a rule is a conjunction; give each alternative its own rule"),
        )
        return TypedRule(self.source, at, task, rule, conditions, choice)

    def group(self) -> Group:
        hint = "write group NAME: exactly_one [a, b]"
        name = self.name()
        self.expect(":", hint)
        kind, concepts = cast(GroupKind, self.expect("word", hint).text), self._list()
        missing = self.name() if self.takes("missing") else None
        self._end(hint)
        return Group(name, kind, concepts, missing)

    def definition(self) -> tuple[str, Node]:
        name, hint = self.name(), "write number NAME = a / b"
        self.expect("=", hint)
        expression = self.arithmetic()
        self._end(hint)
        return name, expression

    def classes(self) -> ClassSet:
        hint = "write classes NAME: [a, b]"
        name = self.name()
        self.expect(":", hint)
        classes = ClassSet(name, self._list())
        self._end(hint)
        return classes

    def others(self) -> tuple[str, ...]:
        hint = "write other concepts: [a, b]"
        self.expect(":", hint)
        names = self._list()
        self._end(hint)
        return names

    def heading(self) -> dict[str, object]:
        key = self.token.text.lower()
        if key not in ("version", "concepts", "selector"):
            raise self.source.error(self.token.at, "expected a rule", _RULE_HINT)
        self.advance()
        if key == "version":
            version = self._number("a version")
            if version.value not in _VERSIONS:
                hint = "this release reads versions 1 to 3; for a newer one, upgrade cmr-verify"
                raise self.source.error(version.at, f"unknown version {version.value}", hint)
            return {"version": version, "metadata": self._end(f"write version {version.value}")}
        hint = f"write {key}: [a, b]"
        self.expect(":", hint)
        value: object
        if key == "selector" and self.token.text == "embedding":
            self.advance()
            value = Selector("embedding")
        else:
            value = Selector(self._list()) if key == "selector" else self._list()
        self._end(hint)
        return {key: value}

    def _priority(self) -> int:
        hint = "a rule may end with (priority 1)"
        if self.token.kind == "word" and self.token.text.lower() == "priority":
            raise self.unexpected("'('", hint)
        if not self.accept("("):
            return 0
        if not self.takes("priority"):
            raise self.unexpected("'priority'", hint)
        sign = -1 if self.accept("-") else 1
        priority = sign * self._number("a priority").value
        self.expect(")", hint)
        return priority

    def _head(self) -> tuple[str, str | None]:
        """The task and, if it is written `outcome == approve`, what it is a value of."""
        name = self.name()
        if self.accept("=="):
            return self.value_of(name), name
        if self.token.kind in COMPARISONS or self.token.kind in ("=", "in"):
            hint = 'a head is one task: approve, outcome == approve or "price>=50"'
            raise self.unexpected("'<-'", hint)
        return name, None

    def _body(self) -> list[Literal | Condition]:
        parts = [self.condition()]
        while self.accept("&"):
            parts.append(self.condition())
        return parts

    def _number(self, wanted: str) -> Number:
        number = self.term()
        if not isinstance(number, Number):
            raise self.source.error(number.at, f"expected {wanted}", "write it in digits")
        return number

    def _list(self) -> tuple[str, ...]:
        self.expect("[", "list names as [a, b]")
        names = []
        while not self.accept("]"):
            names.append(self.name())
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
