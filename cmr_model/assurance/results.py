"""What `assure` gives back."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from importlib import import_module
from typing import Any

from cmr_model.assurance.rates import Rate
from cmr_model.assurance.robustness import Robustness
from cmr_model.core.evaluation import Evaluation
from cmr_model.core.predictions import Predictions
from cmr_verify import Report
from cmr_verify.toolkit import hazard_text, report_document

FORMAT, VERSION = "cmr-assurance", 1


@dataclass(frozen=True)
class Flags:
    """What a calibration makes of the rows, for all the properties together."""

    level: float
    calibration_rows: int
    groups: tuple[str, ...]  # and free concepts: those that the properties read
    guarantee: float  # the sum of their levels
    rows: int
    flagged: int
    failures: int  # rows that break some property
    caught: int  # of those, the flagged
    open_unflagged: int  # further rows that are called safe, and that may fail
    caught_by_property: tuple[int, ...]  # in the order of the results


@dataclass(frozen=True, kw_only=True)
class Assurance:
    """Each property of one input on labelled rows, beside its proof and its hazards."""

    results: tuple[Rate, ...]
    confidence: float
    max_failure_rate: float | None
    nominal: str | None  # why the rows are not independent, where that is known
    cluster: str | None
    flags: Flags | None
    robustness: Robustness | None  # with `epsilon`
    thresholds: Mapping[str, float]
    warnings: tuple[str, ...]
    hashes: Mapping[str, str]  # SHA-256, by what it is of
    proof: Report = field(repr=False)
    hazards: Report = field(repr=False)  # its results are in the order of `results`
    evaluation: Evaluation | None = field(repr=False)  # None without task labels
    predictions: Predictions = field(repr=False)
    exhibits: Mapping[int, Any] = field(repr=False)  # by its number, an example row's input

    @property
    def failed(self) -> list[str]:
        """The properties whose bound is above the limit."""
        limit = self.max_failure_rate
        return [_shortfall(r, limit) for r in self.results if limit and not r.upper_bound <= limit]

    @property
    def ok(self) -> bool:
        """Whether every gate passes."""
        return not self.failed

    def __bool__(self) -> bool:
        return self.ok  # So that `assert assure(...)` can fail.

    def to_json(self) -> dict[str, Any]:
        """As `--format json` prints it."""
        return {
            "format": FORMAT,
            "version": VERSION,
            "ok": self.ok,
            "failed": self.failed,
            "warnings": list(self.warnings),
            "examples": len(self.predictions),
            "confidence": self.confidence,
            "max_failure_rate": self.max_failure_rate,
            "nominal": self.nominal is not None,
            "cluster": self.cluster,
            "accuracy": self.evaluation and self.evaluation.accuracy,
            "thresholds": dict(self.thresholds),
            "results": [
                {
                    **_entry(rate),
                    "hazards": [hazard_text(each, self.hazards.theory) for each in found.hazards],
                }
                for rate, found in zip(self.results, self.hazards.results, strict=True)
            ],
            "flags": self.flags and asdict(self.flags),
            "robustness": self.robustness and self.robustness.to_json(),
            "hashes": dict(self.hashes),
            "proof": report_document(self.proof),
        }

    def to_html(self) -> str:
        """The page of `--report html=FILE`. It needs no network, and runs no script."""
        page: str = import_module("cmr_model.assurance.page").render(self)
        return page


def _entry(rate: Rate) -> dict[str, Any]:
    plain = {key: value for key, value in vars(rate).items() if key not in ("failing", "may_fail")}
    listed = {key: [each._asdict() for each in plain[key]] for key in ("blame", "examples")}
    return {**plain, **listed, "rate": rate.rate}


def _shortfall(rate: Rate, limit: float) -> str:
    counted, rows = rate.failures + rate.open, rate.rows + rate.open
    fact = f"the bound {rate.upper_bound:.6g} on the failure rate of {rate.name} is above {limit:g}"
    if rate.failures > limit * rows:
        return f"{fact}, and so is the rate itself: {rate.failures:,} of {rows:,} rows fail"
    what = f"{counted:,} failing{' or open' * bool(rate.open)}" if counted else "no failure"
    return f"{fact}: with {what} it takes {rate.rows_needed} rows, and there are {rows}"
