"""A proof that is bound to a model, and the decisions about which it says nothing."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Protocol, Self

from cmr_model.assurance.requirements import Requirement, requirements_of
from cmr_model.core.errors import RequirementError
from cmr_model.core.predictions import Predictions
from cmr_model.core.samples import Raw
from cmr_verify import InputError, Report, Rulebook
from cmr_verify.toolkit import (
    Assumption,
    Network,
    Options,
    PathLike,
    PropertyFile,
    Scope,
    Statement,
    column_of,
    load_properties,
    real_selector,
    run_check,
    somewhere,
    unpacked,
)

Paths = PathLike | Iterable[PathLike]


def listed(properties: Paths) -> list[PathLike]:
    """One property file or several. None at all would be a check that cannot fail."""
    several = isinstance(properties, Iterable) and not isinstance(properties, str)
    paths = list(properties) if several else [properties]  # type: ignore[arg-type]
    if not paths or not all(isinstance(path, str | os.PathLike) for path in paths):
        raise InputError(f"expected one or more property files, not {properties!r}")
    return paths  # type: ignore[return-value]


class Provable(Protocol):
    """What a proof needs of a model."""

    @property
    def rulebook(self) -> Rulebook: ...
    def _selector_file(self) -> bytes | None: ...
    def _fingerprint(self) -> str: ...


@dataclass(frozen=True)
class Proof:
    """A strict check that a model has passed, and the state of the model that it is about."""

    paths: Sequence[PathLike]
    selector: str
    timeout: float | None
    files: Sequence[PropertyFile]
    report: Report
    state: str

    @classmethod
    def of(cls, model: Provable, properties: Paths, selector: str, timeout: float | None) -> Self:
        """Check the model's rulebook. Whatever is violated, vacuous or unknown is a failure."""
        paths, state, rulebook = listed(properties), model._fingerprint(), model.rulebook
        files = [load_properties(path, rulebook) for path in paths]
        weights = model._selector_file() if selector == "exact" else None
        network = Network(weights, rulebook) if weights else real_selector(rulebook, selector)
        report = run_check(rulebook, files, Options(strict=True, timeout=timeout, network=network))
        if not report.ok:
            raise RequirementError.unproved(report)
        absolute = [Path(path).absolute() for path in paths]
        return cls(absolute, selector, timeout, files, report, state)

    def current(self, model: Provable) -> Self:
        """This proof or, if the model has changed, the same files read and proved again."""
        if self.state == model._fingerprint():
            return self
        return self.of(model, self.paths, self.selector, self.timeout)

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
