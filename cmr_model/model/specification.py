"""What property files ask of a model that is to pass them: cuts, hidden concepts and guards."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from cmr_model.core.errors import RequirementError
from cmr_model.core.vocabulary import Vocabulary
from cmr_model.model.proofs import Paths, listed
from cmr_model.model.rulebooks import GUARD, with_last_resorts
from cmr_verify import Report, Rule, Rulebook, UnmeetableError
from cmr_verify.toolkit import (
    Cut,
    Guards,
    Options,
    PropertyFile,
    Scope,
    Statement,
    build_guards,
    load_properties,
    operands,
    premise,
    read_text,
    read_threshold,
    run_check,
)

_QUOTED = re.compile(r'#.*|(\binclude\s*)?"((?:[^"\\\n]|\\.)*)"', re.IGNORECASE)
_RULES_TO_COME = 30  # a task: before training, a statement may name ids that no rule has yet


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
                refined = outline.with_thresholds(each.thresholds)
                for name in (
                    () if each.relates_two_inputs else Scope([each.formula], refined).direct
                ):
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
