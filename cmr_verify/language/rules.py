"""Rules and whole rulebooks as text: `apple <- red & !square`."""

import json
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, cast

from cmr_verify.errors import RulebookError, harmless
from cmr_verify.language.parser import Parser
from cmr_verify.language.source import Source
from cmr_verify.language.syntax import Number
from cmr_verify.language.tokens import COMPARISONS, split_statements, tokenize
from cmr_verify.logic.printing import format_literal
from cmr_verify.rulebook.model import ClassSet, Group, GroupKind, Rule, Rulebook, Selector, Task
from cmr_verify.rulebook.names import format_name

_VERSIONS = (1, 2)  # Those of the rulebook that the text stands for.
_RULE_HINT = "write a rule as apple <- red & !square, with true or false for an empty body"
_METADATA = re.compile(r"[ \t]*#:(.*)")


def shown_literals(rule: Rule, groups: Iterable[Group] = ()) -> list[tuple[str, bool]]:
    """A rule's literals, less the negations that follow from its others and the groups."""
    positive, negative = rule.literal_sets
    implied: set[str] = set()
    for group in groups if negative else ():
        if group.kind == "ordered" and group.missing not in positive:
            implied.update([concept for concept in group.concepts if concept in negative][1:])
            if group.missing and not positive.isdisjoint(group.concepts):
                implied.add(group.missing)
        elif not positive.isdisjoint(group.members):
            implied.update(group.concepts)
    return [(c, True) for c in rule.positive] + [
        (c, False) for c in rule.negative if c not in implied
    ]


def format_rule(
    task: str, rule: Rule, groups: Iterable[Group] = (), most: int | None = None
) -> str:
    """A rule as text, without the negations that the given groups imply.

    Literals beyond the `most` are only counted.
    """
    literals = shown_literals(rule, groups)
    pieces = [format_literal(*literal) for literal in literals[:most]]
    if more := len(literals) - len(pieces):
        pieces.append(f"{more} more")
    body = " & ".join(pieces) or ("false" if rule.never else "true")
    return f"{format_name(task)} <- {body}" + f" (priority {rule.priority})" * bool(rule.priority)


def format_veto(
    task: str, veto: Rule, groups: Iterable[Group] = (), most: int | None = None
) -> str:
    """A veto as text, with its id."""
    return f"veto [{veto.id}] {format_rule(task, veto, groups, most)}"


def source_of(rule: Rule) -> str | None:
    """The name of the property for which a guard was made, on one line."""
    name = rule.metadata.get("property")
    return " ".join(harmless(name).split()) if isinstance(name, str) else None


def format_rulebook(rulebook: Rulebook, full: bool = False) -> str:
    """A rulebook as text. In full, `parse_rulebook` gives it back whole."""
    lines = list(_head(rulebook, full))
    groups = () if full else rulebook.groups

    def remark(rule: Rule) -> str:
        if full:
            return _metadata(rule.metadata)
        return f"  # for {name}" if (name := source_of(rule)) else ""

    for task in rulebook.tasks:
        lines.append("")
        lines += [format_veto(task.name, veto, groups) + remark(veto) for veto in task.vetoes]
        lines += [f"[{r.id}] {format_rule(task.name, r, groups)}{remark(r)}" for r in task.rules]
    return "\n".join(lines).lstrip("\n") + "\n"


def _head(rulebook: Rulebook, full: bool) -> Iterator[str]:
    if full:
        yield f"version {rulebook.version}{_metadata(rulebook.metadata)}"
        yield f"concepts: [{_names(rulebook.concepts)}]"
    for group in rulebook.groups:
        missing = f" missing {format_name(group.missing)}" if group.missing else ""
        yield f"group {format_name(group.name)}: {group.kind} [{_names(group.concepts)}]{missing}"
    for classes in rulebook.classes:
        yield f"classes {format_name(classes.name)}: [{_names(classes.tasks)}]"
    if rulebook.selector and full:
        inputs = rulebook.selector.inputs
        yield f"selector: {inputs if inputs == 'embedding' else f'[{_names(inputs)}]'}"
    if rulebook.groups and not full:
        yield "# Negations that a group implies are left out; --full shows them."
    if any(task.vetoes for task in rulebook.tasks) and not full:
        yield "# While a veto's body is true, its task is false."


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

    A text with a `version` line is taken as it stands, with its own metadata. Any other is marked
    as `imported`, and gets the `never` rules that its guards need.
    """
    source = Source(name, text)
    rules: dict[str, list[Rule]] = {}
    vetoes: dict[str, list[Rule]] = {}
    groups: list[Group] = []
    classes: list[ClassSet] = []
    head: dict[str, Any] = {}
    for tokens in split_statements(source):
        parser = _RuleParser(source, tokens)
        if any(token.kind == "<-" for token in tokens):
            listed = vetoes if parser.peek().kind != "<-" and parser.takes("veto") else rules
            task, rule = parser.rule(listed)
            rules.setdefault(task, [])
            listed.setdefault(task, []).append(rule)
        elif parser.accept("group"):
            groups.append(parser.group())
        elif parser.takes("classes"):
            classes.append(parser.classes())
        else:
            for key, value in parser.heading().items():
                if key in head:
                    raise source.error(tokens[0].at, "this line is repeated", "keep one of them")
                head[key] = value
    bodies = (rule for each in (*rules.values(), *vetoes.values()) for rule in each)
    used = [c for group in groups for c in group.members]
    used += [c for rule in bodies for c in rule.positive + rule.negative if c not in rules]
    head.setdefault("concepts", tuple(dict.fromkeys(used)))
    head.setdefault("metadata", {"imported": "text"} if imported else {})
    if (version := head.pop("version", None)) is None:
        members = {task for each in classes for task in each.tasks}
        for task, own in rules.items():
            own += _way_to_say_no(own, task in vetoes, task in members)
    try:
        tasks = tuple(Task(y, tuple(own), tuple(vetoes.get(y, ()))) for y, own in rules.items())
        rulebook = Rulebook(tasks=tasks, groups=tuple(groups), classes=tuple(classes), **head)
    except RulebookError as error:
        raise RulebookError(f"{name}: {error.message}", error.hint) from None
    if version and version.value < rulebook.version:
        raise source.error(version.at, "version 1 has no guards and no missing", "write version 2")
    return rulebook


def _way_to_say_no(rules: Sequence[Rule], has_veto: bool, is_class: bool) -> list[Rule]:
    """The `never` rule that a task lacks, if any. It leaves the selector no new choice."""
    number = max((rule.id for rule in rules), default=0) + 1
    if not is_class and all(rule.priority for rule in rules):
        return [Rule(number, never=True)]
    if (has_veto or is_class) and not any(rule.never for rule in rules):
        return [Rule(number, never=True, priority=-1)]
    return []


class _RuleParser(Parser):
    def takes(self, word: str) -> bool:
        """Take a word that is special only here, and so may be a name elsewhere."""
        return self.token.text.lower() == word and self.accept("word")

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
            priority=self._priority(),
            metadata=self._end("a rule is a conjunction; give each alternative its own rule"),
        )

    def group(self) -> Group:
        hint = "write group NAME: exactly_one [a, b]"
        name = self._name()
        self.expect(":", hint)
        kind, concepts = cast(GroupKind, self.expect("word", hint).text), self._list()
        missing = self._name() if self.takes("missing") else None
        self._end(hint)
        return Group(name, kind, concepts, missing)

    def classes(self) -> ClassSet:
        hint = "write classes NAME: [a, b]"
        name = self._name()
        self.expect(":", hint)
        classes = ClassSet(name, self._list())
        self._end(hint)
        return classes

    def heading(self) -> dict[str, object]:
        key = self.token.text.lower()
        if key not in ("version", "concepts", "selector"):
            raise self.source.error(self.token.at, "expected a rule", _RULE_HINT)
        self.advance()
        if key == "version":
            version = self._number("a version")
            if version.value not in _VERSIONS:
                hint = "this release reads versions 1 and 2; for a newer one, upgrade cmr-verify"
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

    def _literal(self, literals: dict[str, bool]) -> None:
        value = not self.accept("!")
        at, concept = self.token.at, self._name()
        if self.token.kind in COMPARISONS:
            hint = 'write "job=paid", "age>=18" or !"age>=18"; --enforce takes any comparison'
            raise self.source.error(at, "a rule names concepts, and cannot compare", hint)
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
