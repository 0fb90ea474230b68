"""Property files: what they ask of a model that is to pass them, and the proof that one does."""

import os
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple, Self

from cmr_model.assurance.requirements import Requirement, requirements_of
from cmr_model.core.errors import RequirementError
from cmr_model.core.predictions import Predictions
from cmr_model.core.samples import Raw
from cmr_model.core.vocabulary import Vocabulary
from cmr_model.model.parts import Parts
from cmr_model.model.rulebooks import GUARD, with_last_resorts
from cmr_verify import InputError, Report, Rule, Rulebook, UnmeetableError
from cmr_verify.toolkit import (
    Assumption,
    Cut,
    Guards,
    Network,
    Options,
    PathLike,
    PropertyFile,
    Scope,
    Statement,
    build_guards,
    column_of,
    load_properties,
    operands,
    premise,
    read_text,
    read_threshold,
    real_selector,
    run_check,
    somewhere,
    unpacked,
)

_QUOTED = re.compile(r'#.*|(\binclude\s*)?"((?:[^"\\\n]|\\.)*)"', re.IGNORECASE)
_RULES_TO_COME = 30  # a task: before training, a statement may name ids that no rule has yet


Paths = PathLike | Iterable[PathLike]


def listed(properties: Paths) -> list[PathLike]:
    """One property file or several. None at all would be a check that cannot fail."""
    several = isinstance(properties, Iterable) and not isinstance(properties, str)
    paths = list(properties) if several else [properties]  # type: ignore[arg-type]
    if not paths or not all(isinstance(path, str | os.PathLike) for path in paths):
        raise InputError(f"expected one or more property files, not {properties!r}")
    return paths  # type: ignore[return-value]


class Relation(NamedTuple):
    """One instance of `independent`, `increasing`, `decreasing` or `rules_ignore`."""

    kind: str
    task: str
    concepts: list[str]
    statement: str


class Specification:
    """Property files. They are read anew for each rulebook, whose names they speak of."""

    def __init__(self, paths: Paths, timeout: float | None = None) -> None:
        self.paths, self.timeout = listed(paths), timeout

    def files(self, rulebook: Rulebook) -> list[PropertyFile]:
        """The files, read about this rulebook."""
        return [load_properties(path, rulebook) for path in self.paths]

    def check(self, rulebook: Rulebook) -> Report:
        """With a free selector. Only a premise about tasks may be left impossible, by learning."""
        files = self.files(rulebook)
        report = run_check(rulebook, files, Options(strict=True, timeout=self.timeout))
        checks = (each for file in files for each in file.checks)
        idle = [each for each, result in zip(checks, report.results, strict=True) if result.vacuous]
        if idle and all(_supposes_tasks(each, rulebook) for each in idle):
            return replace(report, strict=False)
        return report

    def cuts(self, names: Vocabulary) -> dict[str, set[Cut]]:
        """The thresholds that it uses of each number. Those of the vocabulary are provisional."""
        outline = _with_ids(names.outline())
        quoted = (name for path in self.paths for name in _quoted(Path(path), set()))
        outline = outline.with_thresholds(
            name for name in quoted if (read := read_threshold(name)) and read[0] in outline.numbers
        )
        outline, found = replace(outline), defaultdict(set)  # with those as its own cuts
        for file in self.files(outline):
            given = (part for each in file.checks for part in each.given)
            for each in (*file.assumptions, *file.checks, *given):
                if each.relates_two_inputs:
                    continue
                for name in Scope([each.formula], outline.with_thresholds(each.thresholds)).direct:
                    if (read := read_threshold(name)) and read[0] in outline.numbers:
                        found[read[0]].add(read[1])
        return dict(found)

    def relations(self, names: Vocabulary) -> list[Relation]:
        """What it says of pairs of inputs, which no guard can bring about."""
        return [
            Relation(formula.op, *operands(formula), each.name)
            for file in self.files(_with_ids(names.outline()))
            for each in file.checks
            if each.relates_two_inputs
            for formula in each.instances.formulas
        ]

    def hidden(self, names: Vocabulary) -> tuple[str, ...]:
        """The concepts, and the whole groups, of which some task is to be independent."""
        groups = names.outline().group_of
        relations = (each for each in self.relations(names) if each.kind == "independent")
        concepts = (name for each in relations for name in each.concepts)
        return tuple(dict.fromkeys(groups[n].name if n in groups else n for n in concepts))

    def guarded(self, rulebook: Rulebook, defaults: Sequence[str]) -> tuple[Rulebook, Guards]:
        """The rulebook with guards that meet it whatever is learned, and those guards.

        A class set that needs a default class takes the first of `defaults` that it has.
        """
        padded = _with_ids(rulebook)
        try:
            guards = build_guards(
                padded, self.files(padded), defaults=defaults, timeout=self.timeout
            )
        except UnmeetableError as error:
            raise RequirementError(error.message, error.hint) from error
        marked = tuple(
            replace(each, metadata={**each.metadata, GUARD: each.kind}) if each.priority else each
            for each in guards.all
        )
        return with_last_resorts(replace(guards, all=marked).added_to(rulebook)), guards


def _supposes_tasks(statement: Statement, rulebook: Rulebook) -> bool:
    refined = rulebook.with_thresholds(statement.thresholds)
    premises = map(premise, statement.instances.formulas)
    return not statement.relates_two_inputs and bool(Scope(list(premises), refined).outputs)


def _with_ids(rulebook: Rulebook) -> Rulebook:
    """With a `never` rule for each id that training may still give."""
    tasks = []
    for task in rulebook.tasks:
        ids = range(1, max(task.rule_by_id) + _RULES_TO_COME + 1)
        rules = tuple(task.rule_by_id.get(number, Rule(number, never=True)) for number in ids)
        tasks.append(replace(task, rules=rules))
    return replace(rulebook, tasks=tuple(tasks))


def _quoted(path: Path, seen: set[Path]) -> Iterator[str]:
    """The names in quotes. A file that names `"age>=18"` cannot be read until that is a cut."""
    if path.is_file() and path.resolve() not in seen:  # any other is refused when it is read
        seen.add(path.resolve())
        for include, name in _QUOTED.findall(read_text(path)):
            yield from _quoted(path.parent / name, seen) if include else [name]


@dataclass(frozen=True, eq=False)
class Proof:
    """A strict check that a model has passed, and the `fingerprint` of the parts that passed it."""

    specification: Specification
    selector: str
    files: Sequence[PropertyFile]
    report: Report
    fingerprint: str

    @classmethod
    def of(
        cls, specification: Specification, selector: str, parts: Parts, rulebook: Rulebook
    ) -> Self:
        """Check the parts' rulebook. Whatever is violated, vacuous or unknown is a failure."""
        files, timeout = specification.files(rulebook), specification.timeout
        weights = parts.selector.file() if selector == "exact" else None
        network = Network(weights, rulebook) if weights else real_selector(rulebook, selector)
        report = run_check(rulebook, files, Options(strict=True, timeout=timeout, network=network))
        if not report.ok:
            raise RequirementError.unproved(report)
        again = Specification([Path(path).absolute() for path in specification.paths], timeout)
        return cls(again, selector, files, report, parts.fingerprint)

    @cached_property
    def assumed_concepts(self) -> set[str]:
        """Those that it takes to tell whether the assumptions hold of a row."""
        rulebook, names = self.report.rulebook, set[str]()
        for each in (each for file in self.files for each in file.assumptions):
            names |= Scope([each.formula], rulebook.with_thresholds(each.thresholds)).direct
            names.update(*(rulebook.numbers[str(column_of(t))].cuts for t in each.thresholds))
        return names

    @cached_property
    def requirements(self) -> list[Requirement]:
        """The properties that one row can break."""
        return requirements_of(self.files, self.report.rulebook)

    def flag(self, predictions: Predictions, raw: Raw) -> Predictions:
        """The predictions, each with the assumptions that fail on it, or may.

        A comparison between two cuts takes the raw number where there is one.
        """
        failing, size = self._unseen(raw) if raw.unseen else {}, len(predictions)
        if assumptions := [each for file in self.files for each in file.assumptions]:
            trace = predictions.trace()
            for each in assumptions:
                inputs = trace.inputs(self.report.rulebook.with_thresholds(each.thresholds))
                rows = somewhere(~each.formula, inputs, trace.chosen, raw.numbers)
                failing[_assumption(each.name, each)] = unpacked(rows, size)
        failed: list[tuple[Assumption, ...]] = [()] * size
        for assumption, where in failing.items():
            for row in where.nonzero()[0].tolist():
                failed[row] += (assumption,)
        return replace(predictions, failed_assumptions=failed)

    @cached_property
    def columns(self) -> dict[str, Statement]:
        """The columns that the files name, each with the first statement that does."""
        rulebook = self.report.rulebook
        first: dict[str, Statement] = {}
        statements = (each for file in self.files for each in (*file.assumptions, *file.checks))
        for each in statements:
            for part in (each, *each.given):
                scope = Scope([part.formula], rulebook.with_thresholds(part.thresholds))
                for name in scope.direct:
                    group = rulebook.group_of.get(name)
                    first.setdefault(group.name if group else column_of(name) or name, each)
        return first

    def _unseen(self, raw: Raw) -> dict[Assumption, Any]:
        """A statement about a column takes for granted that its value is one that has a name."""
        return {
            _assumption(f"a known value of {column}", self.columns[column]): rows
            for column, rows in raw.unseen.items()
            if column in self.columns
        }


def _assumption(name: str, statement: Statement) -> Assumption:
    return Assumption(name, statement.source.name, statement.line, statement.text)
