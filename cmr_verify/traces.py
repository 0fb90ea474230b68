"""Traces: CSV files that record a model's concepts, selected rules and outputs, a row an input."""

import csv
import io
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache, cached_property
from itertools import compress
from math import isnan, nan

from cmr_verify.errors import InputError, did_you_mean, some_of
from cmr_verify.files import Origin, PathLike, decode, read_bytes, sha256, write_atomically
from cmr_verify.logic.formula import Formula
from cmr_verify.logic.scope import Scope
from cmr_verify.logic.tables import Inputs, pack
from cmr_verify.rulebook.model import Decision, Rulebook, normal

VERSION_COLUMN = "cmr-trace-v1"
LARGEST_FILE_MB = 256

_KINDS = ("concept", "rule", "task")
_WORDS = {"true": 1, "yes": 1, "false": 0, "no": 0}
_Column = tuple[str, str]  # Its kind, and the concept or task.


def write_trace(
    path: PathLike,
    rulebook: Rulebook,
    decisions: Iterable[Decision],
    numbers: Mapping[str, Sequence[float]] | None = None,
) -> None:
    """Write decisions that cover every task. The first column numbers them from 1.

    `numbers` gives raw numbers behind the concepts, with NaN where one is absent.
    """
    raw = {name: column for name, column in (numbers or {}).items() if name in rulebook.numbers}
    concepts, tasks = rulebook.concepts, list(rulebook.task_by_name)
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    # The prefixes also keep a spreadsheet from taking a name such as =1+1 for a formula.
    writer.writerow([
        VERSION_COLUMN,
        *(f"concept:{concept}" for concept in concepts),
        *(f"{kind}:{task}" for task in tasks for kind in ("rule", "task")),
        *(f"number:{name}" for name in raw),
    ])  # fmt: skip
    for number, decision in enumerate(decisions, 1):
        row = [number, *(int(concept in decision.concepts) for concept in concepts)]
        for task in tasks:
            row += [decision.selected[task], int(decision.tasks[task])]
        values = (float(column[number - 1]) for column in raw.values())
        writer.writerow([*row, *("" if isnan(value) else value for value in values)])
    write_atomically(path, text.getvalue())


@dataclass(frozen=True, eq=False)
class Trace:
    """Every concept of each row, and the selected rules and outputs of some tasks."""

    origin: Origin
    lines: Sequence[int]  # Where each row is in the file.
    concepts: Mapping[str, Sequence[int]]
    selected: Mapping[str, Sequence[int]]
    outputs: Mapping[str, Sequence[int]]
    numbers: Mapping[str, Sequence[float]] = field(default_factory=dict)  # NaN where not given.

    def __len__(self) -> int:
        return len(self.lines)

    @cached_property
    def rows(self) -> list[frozenset[str]]:
        """The true concepts of each row. Rows that are alike share a set."""
        true = cache(lambda values: frozenset(compress(self.concepts, values)))
        rows = zip(*self.concepts.values(), strict=True) if self.concepts else [()] * len(self)
        return list(map(true, rows))

    @cached_property
    def _tables(self) -> dict[str, int]:
        return {concept: pack(column) for concept, column in self.concepts.items()}

    def inputs(self, rulebook: Rulebook) -> Inputs:
        """The rows, one to a bit."""
        return Inputs(rulebook, self._tables, len(self))

    def records(self, scope: Scope) -> bool:
        """Whether it has the outputs and selections that are mentioned."""
        selections = {task for task, _ in scope.selections}
        return self.outputs.keys() >= scope.outputs and self.selected.keys() >= selections

    def chosen(self, atom: Formula) -> int:
        """The rows in which a task, or a `selected`, is true."""
        if atom.op == "name":
            return pack(self.outputs[atom.label])
        return pack(map(atom.label[1].__eq__, self.selected[atom.label[0]]))

    def decision(self, index: int, scope: Scope) -> Decision:
        """What one row records about the tasks in scope."""
        return Decision(
            self.rows[index],
            {y: column[index] for y, column in self.selected.items() if y in scope.tasks},
            {y: bool(column[index]) for y, column in self.outputs.items() if y in scope.tasks},
        )


def read_trace(path: PathLike, rulebook: Rulebook) -> Trace:
    """Read a trace of a model with this rulebook."""
    return parse_trace(read_bytes(path, LARGEST_FILE_MB), path, rulebook)


def parse_trace(data: bytes, path: PathLike, rulebook: Rulebook) -> Trace:
    """The same, given the file's content."""
    text = decode(data, path)
    header = next(filter(str.strip, io.StringIO(text, newline=None)), "")
    known = {*rulebook.position, *(f"{k}:{name}" for k in _KINDS for name in rulebook.position)}
    delimiter = max(",;\t", key=lambda d: sum(c.strip(' "\n') in known for c in header.split(d)))
    records = _records(text, delimiter, path)
    line, titles = next(records, (1, []))
    places = _columns(titles, rulebook, f"{path}:{line}")
    lines, cells = [], []
    for line, row in records:
        if len(row) <= max(places.values(), default=0) or any(map(str.strip, row[len(titles) :])):
            raise InputError(f"{path}:{line}: {len(row)} cells under a header of {len(titles)}")
        lines.append(line)
        cells.append(row)
    if not lines:
        raise InputError(f"{path} has no rows", "an empty trace shows nothing")
    found: dict[str, dict[str, Sequence[int]]] = {kind: {} for kind in _KINDS}
    numbers = {}
    for (kind, name), place in places.items():
        column = [row[place] for row in cells]
        if kind == "number":
            numbers[name] = [_raw(c, path, n) for c, n in zip(column, lines, strict=True)]
            continue
        meaning = {cell: _number(cell, kind) for cell in dict.fromkeys(column)}
        for cell in (cell for cell in meaning if meaning[cell] < 0):
            raise InputError(
                f"{path}:{lines[column.index(cell)]}: {cell[:40]!r} in column {titles[place]!r}",
                "a rule is given by its id" if kind == "rule" else "write hard values, 0 or 1",
            )
        found[kind][name] = list(map(meaning.__getitem__, column))
    concepts, selected, outputs = found.values()
    return Trace(Origin(str(path), sha256(data)), lines, concepts, selected, outputs, numbers)


def _records(text: str, delimiter: str, path: PathLike) -> Iterator[tuple[int, list[str]]]:
    reader = csv.reader(io.StringIO(text, newline=None), delimiter=delimiter, strict=True)
    try:
        yield from ((reader.line_num, row) for row in reader if any(map(str.strip, row)))
    except csv.Error as error:
        raise InputError(f"{path}:{reader.line_num}: not valid CSV ({error})") from None


def _columns(titles: list[str], rulebook: Rulebook, place: str) -> dict[_Column, int]:
    """Where each column is. Those that are none of ours, such as an id, are passed over."""
    columns: dict[_Column, int] = {}
    for index, title in enumerate(map(normal, titles)):
        if title.strip().startswith("cmr-trace-v") and title.strip() != VERSION_COLUMN:
            raise InputError(f"{place}: this release cannot read {title}", "upgrade cmr-verify")
        column = _column(title, rulebook) or _column(title.strip(), rulebook)
        if (
            column is None
            and (parts := title.strip().split(":", 1))[1:]
            and parts[0].strip().lower() in _KINDS
        ):
            raise InputError(
                f"{place}: the column {title!r} matches nothing in the rulebook",
                did_you_mean(parts[1], rulebook.position) or "is this a trace of another model?",
            )
        if column and columns.setdefault(column, index) != index:
            raise InputError(f"{place}: two columns give the {column[0]} {column[1]!r}")
    if missing := [c for c in rulebook.concepts if ("concept", c) not in columns]:
        raise InputError(
            f"{place}: no column for the concepts {some_of(map(repr, missing), 5)}",
            "the first line names the columns, each concept as concept:NAME or NAME",
        )
    return columns


def _column(title: str, rulebook: Rulebook) -> _Column | None:
    prefix, _, name = title.partition(":")
    kind = prefix.strip().lower()
    if kind == "number" and name.strip() in rulebook.numbers and title not in rulebook.position:
        return kind, name.strip()
    name = name if name in rulebook.position else name.strip()
    if kind in ("rule", "task") and name in rulebook.task_by_name:
        return kind, name
    for concept in [name, title] if kind == "concept" else [title]:
        if concept in rulebook.position and concept not in rulebook.task_by_name:
            return "concept", concept
    return None


def _raw(cell: str, path: PathLike, line: int) -> float:
    try:
        return float(cell) if cell.strip() else nan
    except ValueError:
        hint = "write it with a decimal point and no other mark, or leave the cell empty"
        raise InputError(f"{path}:{line}: {cell[:40]!r} is not a number", hint) from None


def _number(cell: str, kind: str) -> int:
    """A cell's value, or -1 if it has none of this kind."""
    text = cell.strip().lower()
    digits, _, fraction = text.replace(",", ".").partition(".")
    if not digits.isdecimal() or len(digits) > 18 or fraction.strip("0"):
        return -1 if kind == "rule" else _WORDS.get(text, -1)
    return int(digits) if kind == "rule" or int(digits) <= 1 else -1
