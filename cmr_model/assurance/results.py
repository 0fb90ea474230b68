"""What `assure` gives back, as data, as text and as a page. The page's template is page.html."""

from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass, field
from decimal import ROUND_CEILING, Context, Decimal
from importlib.resources import files
from typing import Any

from cmr_model.assurance.pictures import exhibit
from cmr_model.assurance.rates import Rate
from cmr_model.assurance.robustness import Robustness
from cmr_model.core.evaluation import Evaluation
from cmr_model.core.predictions import Predictions
from cmr_verify import Report, Result, __version__
from cmr_verify.toolkit import (
    counted,
    harmless,
    hazard_text,
    page_date,
    page_style,
    report_document,
    some_of,
)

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
        proof: The check of the properties on perceived concepts.
        hazards: The concept errors that can break each property, in the order of `results`.
        evaluation: The model's scores on the rows. None without task labels.
        predictions: The model's decisions on the rows.
        exhibits: The input of each example of a failure, by its row's number.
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
    proof: Report = field(repr=False)
    hazards: Report = field(repr=False)
    evaluation: Evaluation | None = field(repr=False)
    predictions: Predictions = field(repr=False)
    exhibits: Mapping[int, Any] = field(repr=False)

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
        return _page(self)


def _entry(rate: Rate) -> dict[str, Any]:
    plain = {key: value for key, value in vars(rate).items() if key not in ("failing", "may_fail")}
    listed = {key: [each._asdict() for each in plain[key]] for key in ("blame", "examples")}
    return {**plain, **listed, "rate": rate.rate}


def _shortfall(rate: Rate, limit: float) -> str:
    suspect, rows = rate.failures + rate.open, rate.rows + rate.open
    fact = f"the bound {rate.upper_bound:.6g} on the failure rate of {rate.name} is above {limit:g}"
    if rate.failures > limit * rows:
        return f"{fact}, and so is the rate itself: {rate.failures:,} of {rows:,} rows fail"
    kind = "failing or open" if rate.open else "failing"
    what = f"{suspect:,} {kind}" if suspect else "no failure"
    return f"{fact}: with {what} it takes {rate.rows_needed} rows, and there are {rows}"


_PROOFS = {"holds": "proved", "violated": "NOT proved: violated", "unknown": "NOT proved: unknown"}
_MOST = 5


def percent(share: float | None) -> str:
    """An observed share."""
    return "undefined" if share is None else f"{share:.2%}"


def ceiling(share: float) -> str:
    """A bound, rounded up."""
    return f"{Context(3, ROUND_CEILING).multiply(Decimal(str(share)), 100).normalize():f}%"


def stated(share: float) -> str:
    """A confidence, a level or a limit, with every digit."""
    return f"{(Decimal(str(share)) * 100).normalize():f}%"


def standing(result: Result) -> str:
    """What the check says of a statement."""
    return "vacuous" if result.vacuous else _PROOFS[result.verdict]


def proofs(assurance: Assurance) -> list[Result]:
    """The check's result for each rate."""
    found = {(each.file, each.line, each.name): each for each in assurance.proof.results}
    return [found[rate.file, rate.line, rate.name] for rate in assurance.results]


def blame(rate: Rate) -> str:
    """The commonest errors behind its failures."""
    return some_of((f"{error} ({count:,})" for error, count in rate.blame), _MOST)


def unguarded(rate: Rate) -> str:
    """The failures of the model without its guards, if it has any guard."""
    if rate.unguarded_rows is None:
        return ""
    return f"{rate.unguarded_failures:,} of {counted(rate.unguarded_rows, 'row')}"


def meaning(assurance: Assurance) -> str:
    """What the bounds say."""
    said = (
        f"Each bound holds with {stated(assurance.confidence)} confidence for its property alone, "
        "if the rows are independent, rightly labelled and drawn like those to come. "
        "It is about the rows on which some premise is true. Open rows count as failures."
    )
    if assurance.cluster:
        said += (
            f" One row was drawn from each {assurance.cluster}, so each of those weighs the same."
        )
    if assurance.nominal:
        said += f" Here the bounds are only NOMINAL, and may be too low: {assurance.nominal}."
    return said


def guarantee(flags: Flags) -> str:
    """What `safe` promises."""
    return (
        f"The chance that a row fails and is called safe is at most {ceiling(flags.guarantee)}: "
        f"the level {stated(flags.level)} for each concept or group read ({len(flags.groups):,}). "
        "That is over all rows, not over the safe ones or those with a true premise, and on "
        "average over calibrations on independent rows drawn like those to come."
    )


def catch(flags: Flags) -> str:
    """What the flags did on these rows."""
    said = (
        f"{flags.flagged:,} of {counted(flags.rows, 'row')} are flagged "
        f"({percent(flags.flagged / flags.rows)}), among them {flags.caught:,} of the "
        f"{flags.failures:,} that fail."
    )
    if flags.open_unflagged:
        said += f" {flags.open_unflagged:,} open rows are called safe."
    return said


def reach(near: Robustness) -> str:
    """What the verdicts near an input are about."""
    said = (
        f"Proved: for every input within {near.epsilon:g} of the row's own in each coordinate "
        f"({near.units}), however float32 rounds. Broken: the model was run on such an input, "
        "and failed. It says nothing of other rows, or of a larger change."
    )
    if near.selector == "free":
        said += " The selector reads the input too, so a proof must cover every choice of rule."
    return said


def lines(assurance: Assurance) -> Iterator[str]:
    """What the command prints."""
    theory = assurance.hazards.theory
    found = zip(assurance.results, proofs(assurance), assurance.hazards.results, strict=True)
    for rate, proof, hazards in found:
        yield f"{rate.name}  ({rate.file}:{rate.line}; on perceived concepts, {standing(proof)})"
        observed = f" ({percent(rate.rate)})" if rate.rows else ""
        if rate.rows + rate.open + rate.outside == len(assurance.predictions):
            observed += ": all rows, as no premise narrows them"
        yield f"  failures  {rate.failures:,} of {counted(rate.rows, 'row')}{observed}"
        if rate.unguarded_rows is not None:
            yield f"  unguarded {unguarded(rate)} would fail without the guards"
        if rate.open:
            rows = some_of(rate.open_examples)
            yield f"  open      {rate.open:,} more, whose labels do not settle it, such as {rows}"
        if rate.outside:
            yield f"  outside   {counted(rate.outside, 'row')} on which an assumption is false"
        yield f"  bound     {ceiling(rate.upper_bound)}{' (nominal)' if assurance.nominal else ''}"
        if rate.failures:
            yield f"  blame     {blame(rate)}"
            yield f"  examples  rows {some_of(each.row for each in rate.examples)}"
        if hazards.hazards:
            yield f"  hazards   {some_of((hazard_text(h, theory) for h in hazards.hazards), 3)}"
        yield ""
    accuracy = (
        f", accuracy {percent(assurance.evaluation.accuracy)}" if assurance.evaluation else ""
    )
    yield f"{counted(len(assurance.predictions), 'row')}{accuracy}. {meaning(assurance)}"
    if assurance.flags:
        yield from ("", catch(assurance.flags), guarantee(assurance.flags))
    if near := assurance.robustness:
        yield f"\nWithin {near.epsilon:g}:"
        for each in (*near.requirements, near.decision):
            share = f" ({percent(each.proved / each.rows)})" if each.rows else ""
            yield (
                f"  {each.name}: proved on {each.proved:,} of {counted(each.rows, 'row')}{share}, "
                f"broken on {each.broken:,}, unknown on {each.unknown:,}"
            )
        yield reach(near)


START = "<!DOCTYPE html>\n<!-- cmr-assurance -->"


def _page(assurance: Assurance) -> str:
    """Users' text is escaped, and pictures are part of the file."""
    from jinja2 import Environment, StrictUndefined

    sentences = percent, ceiling, stated, standing, proofs, blame, meaning, guarantee, catch, reach
    environment = Environment(
        autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    template = environment.from_string((files(__package__) / "page.html").read_text("utf-8"))
    theory = assurance.hazards.theory
    page = template.render(
        found=assurance,
        text={each.__name__: each for each in (*sentences, unguarded)},
        counted=counted,
        some_of=some_of,
        exhibit=exhibit,
        hazards=lambda result: [hazard_text(each, theory) for each in result.hazards],
        style=page_style(),
        date=page_date(),
        version=__version__,
    )
    return f"{START}\n{harmless(page).encode('ascii', 'xmlcharrefreplace').decode()}\n"
