"""Where the reports of a check go. No file is left to show the verdict of an earlier run."""

import os
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import click

from cmr_verify.checking.results import Report
from cmr_verify.cli import common
from cmr_verify.errors import CmrError, InputError
from cmr_verify.files import write_atomically
from cmr_verify.reports import formats, github
from cmr_verify.rulebook.model import Rulebook

STANDARD_OUTPUT = "-"


class Output(NamedTuple):
    form: str
    path: str


def parse_reports(context: click.Context, _: click.Parameter, typed: Iterable[str]) -> list[Output]:
    """The values of `--report FORMAT=FILE`."""
    outputs = []
    for form, _equals, path in (each.partition("=") for each in typed):
        if form in formats.FORMATS and path:
            outputs.append(Output(form, os.path.expanduser(path)))  # noqa: PTH111 (shells keep =~)
        elif not context.resilient_parsing:
            raise click.BadParameter(f"write {'|'.join(formats.FORMATS)}=FILE.")
    return outputs


def require_apart(outputs: Sequence[Output], inputs: Sequence[str]) -> None:
    """Refuse outputs that would replace an input or each other."""
    taken = set()
    for _, path in outputs:
        common.protect(path, inputs)
        if _is_rulebook(path):
            raise InputError(f"the output {path} is a rulebook", "write to another file")
        if (real := os.path.realpath(path)) in taken:
            where = "standard output" if path == STANDARD_OUTPUT else path
            raise InputError(f"two reports would go to {where}", "give each its own file")
        taken.add(real)


def require_outside(outputs: Sequence[Output], certificate: str | None) -> None:
    """Refuse a report in a certificate's folder, where it could replace a part of it."""
    for _, path in outputs if certificate is not None else ():
        if (
            path != STANDARD_OUTPUT
            and Path(path).resolve().parent == Path(str(certificate)).resolve()
        ):
            raise InputError(f"{path} is in the certificate's folder", "write the report elsewhere")


def publish(outputs: Sequence[Output], reports: Sequence[Report]) -> None:
    """Write every report, and under GitHub Actions the annotations."""
    printed = [form for form, path in outputs if path == STANDARD_OUTPUT]
    for form, path in outputs:
        if path != STANDARD_OUTPUT:
            write_atomically(path, formats.render(form, reports))
    for form in printed:
        common.emit(github.inert(formats.render(form, reports, common.paint), form))
    for annotation in github.annotations(reports) if github.is_running() else ():
        click.echo(annotation, err=printed not in ([], ["text"]))


def withdraw(outputs: Iterable[Output], rulebooks: Sequence[str]) -> None:
    """Void earlier reports before a check begins, in case it is killed."""
    earlier = [each for each in outputs if _holds_report(each.path)]
    _void(earlier, "the check did not finish", rulebooks)


def record_failure(
    outputs: Iterable[Output], error: BaseException, rulebooks: Sequence[str]
) -> None:
    """Say in each file why there is no verdict.

    A file that is no report is left alone: it may be an input that was never reached.
    """
    ours = [o for o in outputs if not os.path.lexists(o.path) or _holds_report(o.path)]
    if isinstance(error, click.ClickException):
        error = InputError(error.format_message())
    if not isinstance(error, CmrError):
        _void(ours, f"the check did not finish: {error!r}", rulebooks)
        return
    _void(ours, error, rulebooks)
    if github.is_running():
        click.echo(github.error_annotation(error), err=True)


def _void(outputs: Iterable[Output], reason: str | CmrError, rulebooks: Sequence[str]) -> None:
    for form, path in outputs:
        with suppress(InputError):  # The first error is the one to tell.
            if path != STANDARD_OUTPUT:
                write_atomically(path, formats.render_error(form, reason, rulebooks))


def _holds_report(path: str) -> bool:
    with suppress(OSError):
        if Path(path).is_file():
            with Path(path).open("rb") as file:
                return formats.is_report(file.read(1024))
    return False


def _is_rulebook(path: str) -> bool:
    with suppress(InputError):
        return Path(path).is_file() and not _holds_report(path) and bool(Rulebook.load(path))
    return False
