"""Checking property files."""

from cmr_verify.api.arguments import (
    Properties,
    RulebookLike,
    TraceLike,
    files_of,
    options_of,
    rulebook_of,
    trace_of,
    truth,
    whole,
)
from cmr_verify.checking.results import Report
from cmr_verify.checking.runner import run_check
from cmr_verify.selector import real_selector


def check(
    rulebook: RulebookLike,
    *properties: Properties,
    text: str | None = None,
    engine: str = "sat",
    timeout: float | None = None,
    groups: bool = True,
    strict: bool = True,
    selector: str = "free",
    explain: bool = False,
    counterexamples: int = 1,
    data: TraceLike | None = None,
) -> Report:
    """Check property files, or the `text` of one, as `cmr-verify check` does.

    Args:
        rulebook: A `Rulebook`, or the path of its file.
        properties: Paths of property files, or lists of them. Each is read apart.
        text: The content of one more property file.
        engine: "sat", "smt", "naive", or "all", with which the three must agree.
        timeout: Seconds for each statement, after which its verdict is unknown.
        groups: Whether inputs meet the rulebook's groups. False leaves the rules alone.
        strict: Whether a vacuous property fails.
        selector: "free" for any choice of rules, or "exact" for the stored selector's own.
        explain: Whether to say what each property that holds rests on.
        counterexamples: How many to give for each statement, each with another cause.
        data: A trace, as a file or a DataFrame, on which to count what violations touch.
    """
    loaded = rulebook_of(rulebook)
    options = options_of(
        engine,
        timeout,
        groups,
        strict,
        network=real_selector(loaded, selector),
        explain=truth(explain, "explain"),
        counterexamples=whole(counterexamples),
        data=trace_of(data, loaded),
    )
    return run_check(loaded, files_of(properties, text, loaded), options)


def hazards(
    rulebook: RulebookLike,
    *properties: Properties,
    text: str | None = None,
    errors: int = 1,
    engine: str = "sat",
    timeout: float | None = None,
    groups: bool = True,
    strict: bool = True,
) -> Report:
    """Check with up to so many concepts or groups misperceived, as `cmr-verify hazards` does.

    Each violated result lists its minimal misperceptions as `hazards`.

    Args:
        rulebook: A `Rulebook`, or the path of its file.
        properties: Paths of property files, or lists of them. Each is read apart.
        text: The content of one more property file.
        errors: How many free concepts or groups may be misperceived at once.
        engine: "sat", "smt", "naive", or "all", with which the three must agree.
        timeout: Seconds for each statement, after which its verdict is unknown.
        groups: Whether inputs meet the rulebook's groups. False leaves the rules alone.
        strict: Whether a vacuous property fails.
    """
    from cmr_verify.perception.runner import find_hazards

    loaded = rulebook_of(rulebook)
    options = options_of(engine, timeout, groups, strict)
    return find_hazards(loaded, files_of(properties, text, loaded), whole(errors), options)
