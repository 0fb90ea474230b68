"""Certificates, and the conformance of recorded decisions."""

from cmr_verify.api.arguments import (
    Properties,
    RulebookLike,
    TraceLike,
    files_of,
    options_of,
    path_of,
    rulebook_of,
    trace_of,
    truth,
)
from cmr_verify.checking.runner import run_check
from cmr_verify.errors import InputError
from cmr_verify.evidence.results import Certificate, Conformance, Validation
from cmr_verify.files import PathLike


def certify(
    folder: PathLike,
    rulebook: RulebookLike,
    *properties: Properties,
    text: str | None = None,
    engine: str = "sat",
    timeout: float | None = None,
    groups: bool = True,
    strict: bool = True,
) -> Certificate:
    """Check, and write proofs of what holds into a folder, as `check --certificate` does.

    Args:
        folder: Where to write. It is new, empty, or an earlier certificate.
        rulebook: A `Rulebook`, or the path of its file.
        properties: Paths of property files, or lists of them. Each is read apart.
        text: The content of one more property file.
        engine: "sat", "smt", "naive", or "all", with which the three must agree.
        timeout: Seconds for each statement, after which its verdict is unknown.
        groups: Whether inputs meet the rulebook's groups. False leaves the rules alone.
        strict: Whether a vacuous property fails.
    """
    from cmr_verify.evidence import certifying

    certifying.check_folder(path_of(folder, "the certificate's folder"))
    loaded = rulebook_of(rulebook)
    files = files_of(properties, text, loaded)
    options = options_of(engine, timeout, groups, strict)
    return certifying.certify(folder, run_check(loaded, files, options), files, options.timeout)


def validate(
    folder: PathLike,
    rulebook: RulebookLike,
    *properties: Properties,
    text: str | None = None,
    groups: bool = True,
    strict: bool = True,
) -> Validation:
    """Check a certificate without a solver, given the inputs that it was made for.

    Args:
        folder: The certificate's folder.
        rulebook: A `Rulebook`, or the path of its file.
        properties: Paths of property files, or lists of them. Each is read apart.
        text: The content of one more property file.
        groups: The setting with which the certificate was made.
        strict: Whether a vacuous property fails.
    """
    from cmr_verify.evidence import validating

    folder, loaded = path_of(folder, "the certificate's folder"), rulebook_of(rulebook)
    files = files_of(properties, text, loaded)
    return validating.validate(
        folder, loaded, files, truth(groups, "groups"), truth(strict, "strict")
    )


def conform(
    rulebook: RulebookLike,
    trace: TraceLike,
    *properties: Properties,
    text: str | None = None,
    groups: bool = True,
) -> Conformance:
    """Test recorded decisions against the theory, and any assumptions and properties.

    Args:
        rulebook: A `Rulebook`, or the path of its file.
        trace: The recorded decisions, as a file or a DataFrame.
        properties: Paths of property files, or lists of them. Each is read apart.
        text: The content of one more property file.
        groups: Whether inputs meet the rulebook's groups. False leaves the rules alone.
    """
    from cmr_verify.evidence.conformance import conformance

    loaded = rulebook_of(rulebook)
    files = files_of(properties, text, loaded, needs_checks=False)
    if (rows := trace_of(trace, loaded)) is None:
        raise InputError("expected a trace file or a DataFrame, not None")
    return conformance(loaded, rows, files, truth(groups, "groups"))
