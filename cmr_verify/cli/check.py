"""cmr-verify check"""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import click
from click.core import ParameterSource

from cmr_verify.checking.results import Report
from cmr_verify.checking.runner import run_check
from cmr_verify.cli import common, outputs
from cmr_verify.cli.config import Check, Loaded, find_config, read_config
from cmr_verify.cli.sections import Sectioned
from cmr_verify.engines import ENGINES
from cmr_verify.errors import UnknownError, some_of
from cmr_verify.evidence.results import Certificate
from cmr_verify.reports.formats import FORMATS
from cmr_verify.reports.outline import exit_status
from cmr_verify.selector import SELECTORS


class _Gate(Sectioned):
    """A command whose report files are voided even by a mistake in its options."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        try:
            return super().parse_args(ctx, list(args))
        except click.UsageError as error:
            lenient = click.Context(self, resilient_parsing=True, ignore_unknown_options=True)
            super().parse_args(lenient, args)
            named = [lenient.params.get(name) for name in ("form", "output", "extra")]
            rulebook = lenient.params.get("rulebook")
            outputs.record_failure(
                _outputs(*named), error, [rulebook] if isinstance(rulebook, str) else []
            )
            raise


_SECTIONS = {
    "Usual options": "-e --explain --counterexamples --data --timeout --config",
    "Reports": "--format --output --report --certificate",
    "What is proved, and how": "--selector --strict --no-groups --engine",
}


@click.command("check", cls=_Gate, sections=_SECTIONS)
@click.argument("rulebook", required=False, type=common.PATH)
@common.properties_argument
@common.formula_option
@click.option(
    "--engine",
    type=click.Choice(ENGINES),
    default="sat",
    show_default=True,
    help="The solver. With all, the three must agree.",
)
@click.option(
    "--selector",
    type=click.Choice(SELECTORS),
    default="free",
    show_default=True,
    help="Where the rules leave the model a choice: free proves it of every choice, and exact "
    "of the choices that its own trees or network make.",
)
@click.option(
    "--format",
    "form",
    type=click.Choice(FORMATS),
    default="text",
    show_default=True,
    help="The format of the main report.",
)
@common.output_option
@click.option(
    "--report",
    "extra",
    metavar="FORMAT=FILE",
    multiple=True,
    callback=outputs.parse_reports,
    help="Write a further report, such as html=report.html.",
)
@common.timeout_option
@common.groups_option
@common.strict_option
@click.option("--explain", is_flag=True, help="Say what each property that holds rests on.")
@click.option(
    "--counterexamples",
    metavar="N",
    type=click.IntRange(min=1),
    default=1,
    help="Show up to N for each statement, each with another cause.",
)
@click.option(
    "--data",
    metavar="TRACE",
    type=common.PATH,
    help="Count the rows that each violation touches, in a file from cmr-model predict --trace.",
)
@click.option(
    "--certificate",
    metavar="DIR",
    type=common.PATH,
    help="Write proofs that cmr-verify validate checks again.",
)
@click.option(
    "--config",
    metavar="FILE",
    type=common.PATH,
    help="Read the checks from this file, not from pyproject.toml.",
)
def command(
    form: str,
    output: str | None,
    extra: list[outputs.Output],
    certificate: str | None,
    **request: Any,
) -> int:
    """Check property files against a rulebook.

    Without RULEBOOK, run the checks that [tool.cmr-verify] names in pyproject.toml.

    Exit status: 0 everything holds, 1 something is violated or vacuous, 2 bad input, 3
    something is unknown or got no certificate, 4 an internal fault.
    """
    wanted = _outputs(form, output, extra)
    rulebooks = [request["rulebook"]] if request["rulebook"] else []
    try:
        outputs.withdraw(wanted, rulebooks)
        checks, sources = _checks(**request)
        rulebooks = [check.rulebook for check in checks]
        loaded = [check.load() for check in checks]
        outputs.require_apart(wanted, sources + [path for each in loaded for path in each.paths])
        outputs.require_outside(wanted, certificate)
        made = None if certificate is None else _certified(loaded, certificate)
        reports = [*map(_run, loaded)] if made is None else [made.report]
        outputs.publish(wanted, reports)
    except BaseException as error:
        outputs.record_failure(wanted, error, rulebooks)
        raise
    if made is not None and made.report.ok and made.uncertified:
        raise UnknownError(
            f"everything holds, but the certificate lacks {some_of(made.uncertified)}",
            "the report's warnings say why",
        )
    return exit_status(reports)


def _outputs(
    form: str | None, output: str | None, extra: list[outputs.Output] | None
) -> list[outputs.Output]:
    main = outputs.Output(form or "text", outputs.STANDARD_OUTPUT if output is None else output)
    return [main, *(extra or ())]


def _checks(
    rulebook: str | None,
    properties: tuple[str, ...],
    formulas: tuple[str, ...],
    config: str | None,
    **settings: Any,
) -> tuple[list[Check], list[str]]:
    """What to check, and the file that says so, if one does. Typed options override its own."""
    source = click.get_current_context().get_parameter_source
    typed = {k: value for k, value in settings.items() if source(k) is not ParameterSource.DEFAULT}
    if rulebook is not None:
        if config is not None:
            raise click.UsageError("Give RULEBOOK or --config, not both.")
        return [Check(rulebook, properties, typed, formulas)], []
    if formulas:
        raise click.UsageError("With -e, give RULEBOOK too.")
    path = find_config() if config is None else Path(config)
    return [replace(c, settings={**c.settings, **typed}) for c in read_config(path)], [str(path)]


def _run(loaded: Loaded) -> Report:
    with common.progress_line() as progress:
        return run_check(loaded.rulebook, loaded.files, replace(loaded.options, progress=progress))


def _certified(loaded: Sequence[Loaded], folder: str) -> Certificate:
    from cmr_verify.evidence.certifying import certify, check_folder

    only, *others = loaded
    if others:
        raise click.UsageError("A certificate is about one rulebook: give it, and its properties.")
    if only.options.network:
        raise click.UsageError("Certificates are for the free selector only.")
    check_folder(folder)
    return certify(folder, _run(only), only.files, only.options.timeout)
