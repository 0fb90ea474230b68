"""Property files, read whole: includes followed, names resolved, quantifiers expanded."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import NamedTuple

from cmr_verify.errors import InputError, PropertyError
from cmr_verify.files import Origin, PathLike, decode, read_bytes, sha256
from cmr_verify.language.cursor import DEEPEST
from cmr_verify.language.expansion import (
    Instances,
    expand,
    expand_instances,
    expand_number,
    is_forall,
)
from cmr_verify.language.parser import Parser
from cmr_verify.language.sets import Sets
from cmr_verify.language.shorthands import Shorthand, Shorthands
from cmr_verify.language.source import Source
from cmr_verify.language.syntax import Constant, Declaration, Listing, Node, Number, Word
from cmr_verify.language.tokens import Token, split_statements, tokenize
from cmr_verify.language.vocabulary import Names
from cmr_verify.logic.family import Family
from cmr_verify.logic.formula import RELATIONS, Formula, conjunction
from cmr_verify.logic.printing import format_formula
from cmr_verify.rulebook.model import Rulebook
from cmr_verify.rulebook.names import format_name

VERSION = 1
LARGEST_FILE_MB = 16

_COMMENT_OR_SPACE = re.compile(r'("(?:[^"\\]++|\\.)*+")|(?:\s\s|[^\S ]| ?#.*)(?:\s|#.*)*+')


@dataclass(frozen=True, eq=False)
class Statement:
    """A property, a cover or an assumption."""

    kind: str
    name: str
    description: str
    instances: Instances
    source: Source
    at: int
    end: int
    body_at: int
    given: tuple[Statement, ...] = ()  # An assumption of its own, if it has one.
    thresholds: frozenset[str] = frozenset()  # That its comparisons add to the rulebook's cuts.
    shorthands: tuple[Shorthand, ...] = ()  # That it uses.

    @cached_property
    def relates_two_inputs(self) -> bool:
        return self.instances.formulas.columns[0][0].op in RELATIONS

    @property
    def text(self) -> str:
        """Its formula as it was written, on one line and without comments."""
        return _on_one_line(self.source.text[self.body_at : self.end])

    @property
    def line(self) -> int:
        return self.source.line(self.at)

    @cached_property
    def formula(self) -> Formula:
        """All its instances together."""
        return conjunction(self.instances.formulas)


@dataclass
class PropertyFile:
    """A file with all that it includes. Its own origin comes first."""

    origins: list[Origin] = field(default_factory=list)
    assumptions: list[Statement] = field(default_factory=list)
    checks: list[Statement] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    blanks_named: set[str] = field(default_factory=set)  # Columns whose blank it speaks of.
    shorthands: Shorthands = field(default_factory=Shorthands)


class Capture(NamedTuple):
    """A property file and all that it includes, as plain data that JSON can hold.

    A name is the path by which an include reaches a file from the first file's folder.
    """

    main: str  # The name of the first file.
    texts: Mapping[str, str]  # By name. In UTF-8, each is the very bytes of its file.
    repeats: Sequence[str] = ()  # The names that lead to a file which was already read.


def capture_properties(path: PathLike) -> Capture:
    """Read a property file and its includes, so that `load_captured` needs no disk.

    Args:
        path: The property file. Only its includes are parsed, so no rulebook is needed.
    """
    disk, home = _Disk(), Path(path).parent
    texts: dict[str, str] = {}
    repeats: set[str] = set()

    def keep(name: Path, source: Source, data: bytes, depth: int) -> None:
        texts[name.as_posix()] = data.decode()
        for tokens in split_statements(source):
            if tokens[0].kind != "include":
                continue
            word = Parser(source, tokens, {}).declaration().body
            assert isinstance(word, Word)
            included = name.parent / str(word.plain)
            if disk.has_read(home / included):
                repeats.add(included.as_posix())
            else:
                content = _included(disk, home / included, source, word.at, depth)
                keep(included, *content, depth + 1)

    main = Path(Path(path).name)
    keep(main, *disk.open(Path(path)), 0)
    return Capture(main.name, texts, sorted(repeats.difference(texts)))


def load_captured(
    capture: Capture, rulebook: Rulebook | Names, needs_checks: bool = True
) -> PropertyFile:
    """What `load_properties` gave in the first file's folder, when the capture was made.

    Args:
        capture: From `capture_properties`.
        rulebook: The rulebook whose names the file speaks of, or what looks them up.
        needs_checks: Whether to refuse a file that has no property and no cover.
    """
    names = rulebook if isinstance(rulebook, Names) else Names(rulebook)
    return _load(Path(capture.main), _Captured(capture), names, needs_checks)


def load_properties(path: PathLike, rulebook: Rulebook, needs_checks: bool = True) -> PropertyFile:
    """Read a property file about a rulebook."""
    return _load(Path(path), _Disk(), Names(rulebook), needs_checks)


def _load(path: Path, files: _Files, names: Names, needs_checks: bool) -> PropertyFile:
    reader = _Reader(names, files)
    source = reader.read(*files.open(path), path.parent)
    return reader.finish(source) if needs_checks else reader.file


def parse_properties(text: str, rulebook: Rulebook, name: str = "<text>") -> PropertyFile:
    """Read the text of a property file. It includes relative to the current folder."""
    reader = _Reader(Names(rulebook), _Disk())
    return reader.finish(reader.read(Source(name, text), text, Path()))


def parse_formula(text: str, vocabulary: Names) -> Formula:
    """Read one formula. Leading `forall`s must leave an instance, as in a statement."""
    source = Source("<formula>", text)
    parser = Parser(source, tokenize(source), vocabulary.rulebook.position)
    body = parser.formula()
    parser.finish()
    if is_forall(body):
        return conjunction(expand_instances(body, source, vocabulary).formulas)
    return expand(body, source, vocabulary)


def as_assumption(
    formula: Formula, name: str, thresholds: frozenset[str] = frozenset()
) -> Statement:
    """A formula from Python as a statement, so that errors can show it."""
    source = Source("<assume>", format_formula(formula, limit=200))
    place = source, 0, len(source.text), 0
    return Statement("assume", name, "", Instances(Family.of([formula])), *place, (), thresholds)


def check_version(source: Source, number: Number) -> None:
    """Refuse a text that declares a version which this release does not read."""
    if number.value != VERSION:
        hint = f"this release reads version {VERSION}; for a newer one, upgrade cmr-verify"
        raise source.error(number.at, f"unknown version {number.value}", hint)


class _Disk:
    """Property files on disk. Two paths may lead to one file."""

    def __init__(self) -> None:
        self._read: set[str] = set()

    def has_read(self, path: Path) -> bool:
        return "\0" not in str(path) and os.path.realpath(path) in self._read

    def open(self, path: Path) -> tuple[Source, bytes]:
        data = read_bytes(path, LARGEST_FILE_MB)
        self._read.add(os.path.realpath(path))
        return Source(str(path), decode(data, path)), data


class _Captured:
    """The files of a capture."""

    def __init__(self, capture: Capture) -> None:
        self._texts = capture.texts
        self._read = set(capture.repeats)

    def has_read(self, path: Path) -> bool:
        return path.as_posix() in self._read

    def open(self, path: Path) -> tuple[Source, bytes]:
        name = path.as_posix()
        if name not in self._texts:
            raise InputError(f"{name} is not among the stored files", "the stored copy is damaged")
        self._read.add(name)
        data = self._texts[name].encode(errors="surrogatepass")
        return Source(name, decode(data, name)), data


_Files = _Disk | _Captured


def _included(
    files: _Files, path: Path, source: Source, at: int, depth: int
) -> tuple[Source, bytes]:
    """Open a file for the include at this place, which is itself `depth` includes deep."""
    if depth == DEEPEST:
        hint = "include the files side by side"
        raise source.error(at, f"includes nested deeper than the limit of {DEEPEST}", hint)
    try:
        return files.open(path)
    except InputError as error:
        hint = error.hint or "the path is relative to this file; separate folders with /"
        raise source.error(at, error.message, hint) from None


class _Reader:
    def __init__(self, vocabulary: Names, files: _Files) -> None:
        self.vocabulary = vocabulary
        self.files = files
        self.file = PropertyFile(blanks_named=vocabulary.blanks_named)
        self.named: dict[str, Statement] = {}
        self.depth = 0

    def read(self, source: Source, content: bytes | str, folder: Path) -> Source:
        self.file.origins.append(Origin(source.name, sha256(content)))
        end = 0
        for tokens in split_statements(source):
            declaration = Parser(source, tokens, self.vocabulary.rulebook.position).declaration()
            body = declaration.body
            if declaration.kind == "version" and isinstance(body, Number):
                check_version(source, body)
            elif declaration.kind == "include" and isinstance(body, Word):
                self._include(source, body.at, folder / str(body.plain))
            elif declaration.kind == "let" and declaration.name:
                self._let(source, declaration.name, expand(body, source, self.vocabulary))
                self._remember(source, declaration.name, tokens, declaration.end)
            elif declaration.kind == "number" and declaration.name:
                self._number(source, declaration.name, body)
                self._remember(source, declaration.name, tokens, declaration.end)
            elif declaration.kind == "values" and declaration.name and isinstance(body, Listing):
                self._values(source, declaration.name, body)
            else:
                description = _description(source, end, declaration.at)
                self._statement(source, declaration, description, tokens)
            end = declaration.end
        self.file.warnings += source.warnings
        return source

    def finish(self, source: Source) -> PropertyFile:
        if not self.file.checks:
            hint = "add a property or a cover; assume and let check nothing"
            hint += ", and each file or -e is checked apart" * bool(self.file.assumptions)
            raise source.error(0, "this file has nothing to check", hint)
        return self.file

    def _include(self, source: Source, at: int, path: Path) -> None:
        if self.files.has_read(path):
            return
        included = _included(self.files, path, source, at, self.depth)
        self.depth += 1
        self.read(*included, path.parent)
        self.depth -= 1

    def _let(self, source: Source, name: Word, formula: Formula) -> None:
        terms = Sets(source, self.vocabulary)
        terms.look_up(name.at, self.vocabulary.define, _text(source, name), formula)

    def _number(self, source: Source, name: Word, body: Node) -> None:
        expression, define = (
            expand_number(body, source, self.vocabulary),
            self.vocabulary.define_number,
        )
        Sets(source, self.vocabulary).look_up(name.at, define, _text(source, name), expression)

    def _remember(self, source: Source, name: Word, tokens: list[Token], end: int) -> None:
        body = tokens[3:]  # After `let NAME =`.
        text = _on_one_line(source.text[body[0].at : end])
        written = Shorthand(_text(source, name), text, source.name, source.line(name.at))
        self.file.shorthands.define(written, body)

    def _values(self, source: Source, name: Word, listing: Listing) -> None:
        terms = Sets(source, self.vocabulary)
        for item in listing.items:
            value = item.text if isinstance(item, Constant) else str(terms.value(item)(()))
            terms.look_up(item.at, self.vocabulary.declare_value, _text(source, name), value)

    def _added(self, instances: Instances) -> frozenset[str]:
        return self.vocabulary.thresholds(chain(*instances.formulas.columns))

    def _statement(
        self, source: Source, declaration: Declaration, description: str, tokens: list[Token]
    ) -> None:
        at, end, kind, word, body, clause = declaration
        name = _text(source, word) if word else f"line {source.line(at)}"
        given: tuple[Statement, ...] = ()
        if clause:
            restricted = expand_instances(clause.body, source, self.vocabulary)
            title = f"the given of {name}"
            place = (source, clause.at, clause.end, clause.body.at)
            given = (
                Statement("assume", title, "", restricted, *place, (), self._added(restricted)),
            )
        instances = expand_instances(body, source, self.vocabulary, may_relate=kind == "property")
        start = clause.at if clause else body.at
        added = self._added(instances)
        used = self.file.shorthands.used_by(tokens[2:] if word else tokens)
        statement = Statement(
            kind, name, description, instances, source, at, end, start, given, added, used
        )
        first = self.named.setdefault(name, statement)
        if first is not statement and (word or first.source is source):
            raise _repeated(source, word.at if word else at, first)
        (self.file.assumptions if kind == "assume" else self.file.checks).append(statement)


def _on_one_line(text: str) -> str:
    return _COMMENT_OR_SPACE.sub(lambda m: m[1] or " ", text) if "\n" in text else text


def _text(source: Source, word: Word) -> str:
    if not word.plain or not word.plain.strip():
        hint = "a name is not empty; write \\* \\{ and \\} for those characters"
        raise source.error(word.at, "this cannot be a name", hint)
    return word.plain


def _repeated(source: Source, at: int, first: Statement) -> PropertyError:
    return source.error(
        at,
        f"the statement name {format_name(first.name)} is repeated",
        f"it is first used at {first.source.name}:{first.line}",
    )


def _description(source: Source, after: int, before: int) -> str:
    """The `##` lines between two statements."""
    lines = map(str.strip, source.text[after:before].split("\n")[1 if after else 0 :])
    return " ".join(filter(None, (s.lstrip("#").strip() for s in lines if s.startswith("##"))))
