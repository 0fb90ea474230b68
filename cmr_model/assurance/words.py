"""Figures and sentences that the command and the page both use."""

from decimal import ROUND_CEILING, ROUND_FLOOR, Context, Decimal

from cmr_model.assurance.findings import Findings, Flags
from cmr_model.assurance.robustness import Robustness
from cmr_verify.toolkit import counted, percent_text


def percent(share: float | None) -> str:
    """An observed share."""
    return "undefined" if share is None else percent_text(share, 2)


def ceiling(share: float) -> str:
    """A bound, rounded up."""
    return f"{Context(3, ROUND_CEILING).multiply(Decimal(str(share)), 100).normalize():f}%"


def stated(share: float) -> str:
    """A confidence, a level or a limit, with every digit."""
    return f"{(Decimal(str(share)) * 100).normalize():f}%"


def points(share: float) -> str:
    """A difference of two shares, in points of a percent. Only none is 0."""
    return "under 0.01 points" if 0 < share < 0.00005 else f"{100 * share:.2f} points"


def span(low: float, high: float) -> str:
    """An interval from `low` to `high`, rounded outwards."""
    start = Context(3, ROUND_FLOOR).multiply(Decimal(str(low)), 100).normalize()
    return f"{start:f}% to {ceiling(high)}"


def meaning(assurance: Findings) -> str:
    """What the bounds say."""
    said = (
        f"Each bound holds with {stated(assurance.confidence)} confidence for its property alone, "
        "if the rows are independent, rightly labelled and drawn like those to come. "
        "It is about the rows on which some premise is true."
    )
    if any(rate.open for rate in assurance.results):
        said += " It counts as a failure each row that cannot be judged."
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
        said += f" {flags.open_unflagged:,} rows that cannot be judged are called safe."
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
