"""Property files as a model keeps them, and what they ask of a model that is to pass them."""

import json
import os
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple, Self

from cmr_verify.checking.results import Report
from cmr_verify.checking.runner import Options, run_check
from cmr_verify.checking.verdicts import premise
from cmr_verify.errors import InputError
from cmr_verify.files import PathLike, sha256
from cmr_verify.guarding.results import Guards
from cmr_verify.guarding.synthesis import build_guards
from cmr_verify.language.properties import (
    Capture,
    PropertyFile,
    Statement,
    capture_properties,
    load_captured,
)
from cmr_verify.logic.pairs import group_of_item, operands
from cmr_verify.logic.scope import Scope
from cmr_verify.perception.runner import find_hazards
from cmr_verify.repairing.results import Repair
from cmr_verify.repairing.search import find_repair
from cmr_verify.repairing.sketch import Allowed
from cmr_verify.rulebook.model import Rule, Rulebook
from cmr_verify.rulebook.numbers import Cut, read_threshold, words_in
from cmr_verify.selector import real_selector
from cmr_verify.selector.network import Network
from cmr_verify.specifying.needs import Lacking, Provisional
from cmr_verify.specifying.premises import Premises
from cmr_verify.specifying.relations import Relation, relations_of
from cmr_verify.traces import Trace
from cmr_verify.trees import TREES_KEY

FORMAT, VERSION = "cmr-specification", 1
_QUOTED = re.compile(r'#.*|"((?:[^"\\\n]|\\.)*)"')
_RULES_TO_COME = 30  # a task: before training, a statement may name ids that no rule has yet

Paths = PathLike | Iterable[PathLike]


class Checked(NamedTuple):
    """A check of a specification, and what it takes for granted of a row."""

    report: Report
    premises: Premises


@dataclass(frozen=True, eq=False)
class Specification:
    """The texts of property files and their includes. It needs no disk once it is made.

    The texts are read anew for each rulebook, whose names they speak of.

    Attributes:
        captures: The files.
        folders: Where each was found. Messages name it, and it is not stored.
    """

    captures: tuple[Capture, ...]
    folders: tuple[Path, ...]
    _passed: list[Report] = field(default_factory=list, init=False, repr=False)  # The latest.

    @classmethod
    def read(cls, properties: Paths) -> Self:
        """One property file or several. None at all would be a check that cannot fail."""
        several = isinstance(properties, Iterable) and not isinstance(properties, str)
        paths: list[Any] = list(properties) if several else [properties]  # type: ignore[arg-type]
        if not paths or not all(isinstance(path, str | os.PathLike) for path in paths):
            raise InputError(f"expected one or more property files, not {properties!r}")
        return cls(tuple(map(capture_properties, paths)), tuple(Path(p).parent for p in paths))

    def to_json(self) -> dict[str, Any]:
        """As a run stores it."""
        files = [each._asdict() for each in self.captures]
        return {"format": FORMAT, "version": VERSION, "files": files}

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> Self:
        """Read what `to_json` gave."""
        if stored["version"] != VERSION:
            raise InputError("the run's specification is of a newer version", "upgrade cmr-verify")
        captures = tuple(Capture(**each) for each in stored["files"])
        return cls(captures, (Path(),) * len(captures))

    @property
    def sha256(self) -> str:
        """Stands for all that is stored."""
        return sha256(json.dumps(self.to_json(), sort_keys=True))

    @property
    def names(self) -> list[str]:
        """Those of the files, without their folders and includes."""
        return [each.main for each in self.captures]

    @property
    def quoted(self) -> set[str]:
        """All that the files have in quotes, which they cannot be read without."""
        texts = (text for each in self.captures for text in each.texts.values())
        return {name for text in texts for name in _QUOTED.findall(text)}

    @property
    def words(self) -> set[str]:
        """Every name and value that the files spell out, and the column of each quoted concept."""
        texts = (text for each in self.captures for text in each.texts.values())
        bare = {word for text in texts for word in re.findall(r"\w+", _QUOTED.sub(" ", text))}
        return bare.union(*map(words_in, self.quoted))

    def without(self, other: Self | None) -> Self | None:
        """The files that the other does not have, or None if it has them all."""
        known = () if other is None else other.captures
        kept = [at for at, each in enumerate(self.captures) if each not in known]
        captures = tuple(self.captures[at] for at in kept)
        return type(self)(captures, tuple(self.folders[at] for at in kept)) if kept else None

    def after(self, earlier: Self | None) -> Self:
        """These files, and before them those of an earlier specification."""
        if earlier is None or (rest := earlier.without(self)) is None:
            return self
        return type(self)(rest.captures + self.captures, rest.folders + self.folders)

    def files(self, rulebook: Rulebook) -> list[PropertyFile]:
        """The files, read about this rulebook."""
        placed = map(_placed, self.captures, self.folders)
        return [load_captured(each, rulebook) for each in placed]

    # Checking

    def check(
        self,
        rulebook: Rulebook,
        timeout: float | None = None,
        selector: str = "free",
        selector_file: bytes | None = None,
    ) -> Checked:
        """A strict check.

        Args:
            rulebook: What to check.
            timeout: Seconds for each statement.
            selector: "free" or "exact". What the free selector leaves unproved is put to the
                rulebook's trees, if it has any.
            selector_file: The content of the file that the rulebook names, if it has one.
        """
        files, has_trees = self.files(rulebook), TREES_KEY in rulebook.metadata
        weights = selector_file if selector == "exact" and not has_trees else None
        network = Network(weights, rulebook) if weights else real_selector(rulebook, selector)
        report = run_check(rulebook, files, Options(strict=True, timeout=timeout, network=network))
        if has_trees and selector == "free" and not report.ok:
            return self.check(rulebook, timeout, "exact")
        return Checked(report, Premises(files, rulebook))

    def check_learned(self, rulebook: Rulebook, timeout: float | None = None) -> Checked:
        """With a free selector. Learning may have left a premise about tasks impossible."""
        for report in self._passed:
            if _decides_alike(report.rulebook, rulebook):
                premises = Premises(self.files(rulebook), rulebook)
                return Checked(replace(report, rulebook=rulebook), premises)
        report, premises = self.check(rulebook, timeout)
        checks = (each for file in premises.files for each in file.checks)
        idle = [each for each, result in zip(checks, report.results, strict=True) if result.vacuous]
        if idle and all(_supposes_tasks(each, rulebook) for each in idle):
            report = replace(report, strict=False)
        self._passed[:] = [report] * report.ok
        return Checked(report, premises)

    def hazards(self, rulebook: Rulebook, timeout: float | None = None) -> Report:
        """The single misperceptions that can break each property."""
        options = Options(strict=True, timeout=timeout)
        return find_hazards(rulebook, self.files(rulebook), 1, options)

    # What training must know

    def lacking(self, outline: Rulebook) -> Lacking:
        """The derived numbers, blanks and categories that it names, and the `outline` lacks."""
        found, outline = Lacking(), self._readable(outline)
        for capture in map(_placed, self.captures, self.folders):
            load_captured(capture, names := Provisional(outline, found))
            names.finish()
        return found

    def cuts(self, outline: Rulebook) -> dict[str, set[Cut]]:
        """The thresholds that it uses of each number. Those of the `outline` are provisional."""
        named, outline = self._quoted_cuts(outline), self._readable(outline)
        for file in self.files(outline):
            given = (part for each in file.checks for part in each.given)
            for each in (*file.assumptions, *file.checks, *given):
                if not each.relates_two_inputs:
                    named |= Scope([each.formula], outline.with_thresholds(each.thresholds)).direct
                    continue
                items = (operands(formula)[1] for formula in each.instances.formulas)
                named.update(each.thresholds, *(names for names in items if not names[1:]))
        found = defaultdict(set)
        for number, cut in filter(None, map(read_threshold, named)):
            if number in outline.numbers:
                found[number].add(cut)
        return dict(found)

    def _quoted_cuts(self, outline: Rulebook) -> set[str]:
        return {
            n for n in self.quoted if (read := read_threshold(n)) and read[0] in outline.numbers
        }

    def _readable(self, outline: Rulebook) -> Rulebook:
        """A file that names "age>=18" cannot be read until that is a cut."""
        return _with_ids(outline).with_thresholds(self._quoted_cuts(outline)).adopted()

    def relations(self, rulebook: Rulebook, with_derived: bool = True) -> list[Relation]:
        """What it says of pairs of inputs, which no guard can bring about.

        To find which way derived numbers move takes a solver, so that is left out on request.
        """
        padded = _with_ids(rulebook)
        return [
            relation
            for file in self.files(padded)
            for each in file.checks
            if each.relates_two_inputs
            for relation in relations_of(each, file.assumptions, padded, with_derived)
        ]

    def hidden(self, outline: Rulebook) -> tuple[str, ...]:
        """The concepts, and the whole groups, of which some task is to be independent."""
        checks = (each for file in self.files(_with_ids(outline)) for each in file.checks)
        formulas = (
            f for each in checks if each.relates_two_inputs for f in each.instances.formulas
        )
        items = (
            name for each in formulas if each.op == "independent" for name in operands(each)[1]
        )
        groups = ((name, group_of_item(name, outline)) for name in items)
        return tuple(dict.fromkeys(group.name if group else name for name, group in groups))

    def premises(self, outline: Rulebook) -> Premises:
        """What a proof will take for granted, whatever rules are learned."""
        padded = _with_ids(outline)
        return Premises(self.files(padded), padded)

    def guards(self, rulebook: Rulebook, defaults: Sequence[str], timeout: float | None) -> Guards:
        """Guards that meet it whatever is learned beside them.

        A class set that needs a default class takes the first of `defaults` that it has.
        """
        padded = _with_ids(rulebook)
        return build_guards(padded, self.files(padded), defaults=defaults, timeout=timeout)

    def repair(
        self,
        rulebook: Rulebook,
        trace: Trace,
        allow_dropping: bool,
        timeout: float | None,
        may_have: Allowed,
    ) -> Repair:
        """The edits that meet it, and change the fewest decisions of the `trace`."""
        return find_repair(rulebook, self.files(rulebook), trace, allow_dropping, timeout, may_have)


def _decides_alike(one: Rulebook, other: Rulebook) -> bool:
    """Whether they are the same, and have the same trees, whatever their other metadata."""
    is_same = replace(one, metadata={}) == replace(other, metadata={})
    return is_same and one.metadata.get(TREES_KEY) == other.metadata.get(TREES_KEY)


def _placed(capture: Capture, folder: Path) -> Capture:
    """With the names that the files have from the current folder."""

    def placed(name: str) -> str:
        return (folder / name).as_posix()

    texts = {placed(name): text for name, text in capture.texts.items()}
    return Capture(placed(capture.main), texts, list(map(placed, capture.repeats)))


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
