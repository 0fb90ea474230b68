"""An assurance in words. The page uses the same sentences."""

from collections.abc import Iterator
from decimal import ROUND_CEILING, Context, Decimal

from cmr_model.assurance.rates import Rate
from cmr_model.assurance.results import Assurance, Flags
from cmr_model.assurance.robustness import Robustness
from cmr_verify import Result
from cmr_verify.toolkit import counted, hazard_text, some_of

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
    return said + f" {flags.open_unflagged:,} open rows are called safe." * bool(
        flags.open_unflagged
    )


def reach(near: Robustness) -> str:
    """What the verdicts near an input are about."""
    said = (
        f"Proved: for every input within {near.epsilon:g} of the row's own in each coordinate "
        f"({near.units}), however float32 rounds. Broken: the model was run on such an input, "
        "and failed. It says nothing of other rows, or of a larger change."
    )
    free = " The selector reads the input too, so a proof must cover every choice of rule."
    return said + free * (near.selector == "free")


def lines(assurance: Assurance) -> Iterator[str]:
    """What the command prints."""
    theory = assurance.hazards.theory
    found = zip(assurance.results, proofs(assurance), assurance.hazards.results, strict=True)
    for rate, proof, hazards in found:
        yield f"{rate.name}  ({rate.file}:{rate.line}; on perceived concepts, {standing(proof)})"
        observed = f" ({percent(rate.rate)})" * bool(rate.rows)
        if rate.rows + rate.open + rate.outside == len(assurance.predictions):
            observed += ": all rows, as no premise narrows them"
        yield f"  failures  {rate.failures:,} of {counted(rate.rows, 'row')}{observed}"
        if rate.open:
            rows = some_of(rate.open_examples)
            yield f"  open      {rate.open:,} more, whose labels do not settle it, such as {rows}"
        if rate.outside:
            yield f"  outside   {counted(rate.outside, 'row')} on which an assumption is false"
        yield f"  bound     {ceiling(rate.upper_bound)}{' (nominal)' * bool(assurance.nominal)}"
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
