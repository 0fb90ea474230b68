"""Checking property files."""

from cmr_verify.api.arguments import (
    Properties,
    RulebookLike,
    TraceLike,
    files_of,
    rulebook_of,
    seconds,
    trace_of,
    truth,
    whole,
)
from cmr_verify.checking.results import Report
from cmr_verify.checking.runner import Options, run_check
from cmr_verify.selector import real_selector


def check(
    rulebook: RulebookLike,
    *properties: Properties,
    text: str | None = None,
    engine: str = "sat",
    timeout: float | None = None,
    groups: bool = True,
    strict: bool = False,
    selector: str = "free",
    explain: bool = False,
    counterexamples: int = 1,
    data: TraceLike | None = None,
) -> Report:
    """Check property files, or the `text` of one, as `cmr-verify check` does."""
    loaded = rulebook_of(rulebook)
    options = Options(
        engine=engine,
        timeout=seconds(timeout),
        groups=truth(groups, "groups"),
        strict=truth(strict, "strict"),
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
    strict: bool = False,
) -> Report:
    """Check with up to so many concepts or groups misperceived, as `cmr-verify hazards` does.

    Each violated result lists its minimal misperceptions as `hazards`.
    """
    from cmr_verify.perception.runner import find_hazards

    loaded = rulebook_of(rulebook)
    options = Options(
        engine=engine,
        timeout=seconds(timeout),
        groups=truth(groups, "groups"),
        strict=truth(strict, "strict"),
    )
    return find_hazards(loaded, files_of(properties, text, loaded), whole(errors), options)
