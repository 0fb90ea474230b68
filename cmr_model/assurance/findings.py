"""All that `assure` finds, apart from how it is shown."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

from cmr_model.assurance.rates import Rate
from cmr_model.assurance.record import Training
from cmr_model.assurance.reliability import Reliability
from cmr_model.assurance.robustness import Robustness, Verdicts
from cmr_model.core.arrays import Floats
from cmr_model.core.evaluation import Evaluation
from cmr_model.core.group_ratios import Ratios
from cmr_model.core.predictions import Predictions
from cmr_verify import Report, Result
from cmr_verify.toolkit import Factor, Measured, Worlds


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


@dataclass(frozen=True)
class Subject:
    """Which model was assured, and on which data."""

    name: str | None  # of its folder
    kind: str  # its `selector`, or "imported trees"
    perceives: bool  # whether it predicts its concepts, rather than being given them
    columns: tuple[str, ...]  # that it was given
    ignored: tuple[str, ...]
    hidden: tuple[str, ...]  # the given columns that it was kept from learning on
    commands: tuple[str, ...]  # that made the run
    data: str
    part: str | None  # "train", "test" or "recipe", if training was given this data as that
    may_have_served: bool  # whether it is unknown if the rows served in training


class ByGroup(NamedTuple):
    """How often the groups of a column get each decision, and how often they are labelled so."""

    column: str
    decisions: Ratios
    labels: Ratios | None


class Context(NamedTuple):
    """What stands around a statement."""

    assumptions: tuple[str, ...]  # the names of those of its file
    is_enforced: bool  # whether the run is held to it
    factors: tuple[Factor, ...]  # the concepts and groups that a property of one input reads


class Entry(NamedTuple):
    """All that was found of one statement. Only a property of one input has the last three."""

    proof: Result
    context: Context
    rate: Rate | None = None
    hazards: Result | None = None
    attacks: Verdicts | None = None


@dataclass(frozen=True, kw_only=True)
class Findings:
    """Each property of one input on labelled rows, beside its proof and its hazards.

    Attributes:
        results: The failure rate of each property, with its upper bound.
        confidence: The confidence at which each bound holds.
        max_failure_rate: The gate on those bounds, if one was given.
        nominal: Why the rows are not independent, where that is known.
        cluster: The column by which one row of each cluster was drawn, if any.
        flags: What the model's calibration makes of the rows, if it has one.
        robustness: What was proved near each input, if `epsilon` was given.
        thresholds: The concepts' thresholds, where they were set.
        warnings: What a reader of the figures must know.
        hashes: The SHA-256 of the weights, the rulebook, the properties and the data, by name.
        subject: Which model and which data it is about.
        training: How the rows were split, what the specification cost, and how a plain classifier
            did, as far as the run knows these of the model as it is now.
        reliability: For each task or class set, how often its estimates came true.
        groups: The rates of the decisions by each column of `by`.
        proof: The check of the properties on perceived concepts.
        hazards: The concept errors that can break each property, in the order of `results`.
        evaluation: The model's scores on the rows. None without task labels.
        predictions: The model's decisions on the rows.
        exhibits: The input of each example of a failure, by its row's number.
        measured: How many of the rows each rule decided, and how rightly.
        contexts: One for each result of the `proof`.
        truth, labels: What the rows' labels say of the concepts, and of the tasks.
    """

    results: tuple[Rate, ...]
    confidence: float
    max_failure_rate: float | None
    nominal: str | None
    cluster: str | None
    flags: Flags | None
    robustness: Robustness | None
    thresholds: Mapping[str, float]
    warnings: tuple[str, ...]
    hashes: Mapping[str, str]
    subject: Subject
    training: Training
    reliability: tuple[Reliability, ...] = field(repr=False)
    groups: tuple[ByGroup, ...] = field(repr=False)
    proof: Report = field(repr=False)
    hazards: Report = field(repr=False)
    evaluation: Evaluation | None = field(repr=False)
    predictions: Predictions = field(repr=False)
    exhibits: Mapping[int, Any] = field(repr=False)
    measured: Measured | None = field(repr=False)
    contexts: Sequence[Context] = field(repr=False)
    truth: Worlds = field(repr=False)
    labels: Floats = field(repr=False)

    @cached_property
    def entries(self) -> list[Entry]:
        """Each statement with its evidence, in the order of the files."""
        attacks = self.robustness.requirements if self.robustness else [None] * len(self.results)
        evidence = zip(self.results, self.hazards.results, attacks, strict=True)
        return [
            Entry(proof, context, *next(evidence))
            if proof.kind == "property" and proof.relation is None
            else Entry(proof, context)
            for proof, context in zip(self.proof.results, self.contexts, strict=True)
        ]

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


def _shortfall(rate: Rate, limit: float) -> str:
    suspect, rows = rate.failures + rate.open, rate.rows + rate.open
    fact = f"the bound {rate.upper_bound:.6g} on the failure rate of {rate.name} is above {limit:g}"
    if rate.failures > limit * rows:
        return f"{fact}, and so is the rate itself: {rate.failures:,} of {rows:,} rows fail"
    kind = "failing or open" if rate.open else "failing"
    what = f"{suspect:,} {kind}" if suspect else "no failure"
    return f"{fact}: with {what} it takes {rate.rows_needed} rows, and there are {rows}"
