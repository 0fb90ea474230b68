"""How a command ends: errors become messages and exit statuses, never tracebacks."""

import io
import os
import sys
from typing import NoReturn

import click

from cmr_verify.errors import InputError, InternalError, UnknownError, harmless

BAD_INPUT = 2
UNKNOWN = 3
FAULT = 4
INTERRUPTED = 130


def run(command: click.Command) -> NoReturn:
    """Run a command on the program's arguments, and exit with its status."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    sys.exit(status_of(command))


def status_of(command: click.Command, arguments: list[str] | None = None) -> int:
    """Run a command, and report any error on standard error."""
    try:
        status = command.main(arguments, standalone_mode=False)
    except click.ClickException as error:
        error.show()
        return BAD_INPUT
    except (click.Abort, KeyboardInterrupt):
        return _fail("interrupted", INTERRUPTED)
    except InputError as error:
        return _fail(f"error: {error}", BAD_INPUT)
    except UnknownError as error:
        return _fail(f"unknown: {error}", UNKNOWN)
    except Exception as error:
        if os.environ.get("CMR_VERIFY_TRACEBACK"):
            import traceback

            traceback.print_exc()
        fact = error if isinstance(error, InternalError) else repr(error)
        return _fail(
            f"internal fault: {fact}\nTrust no result of this run. "
            "To report it, run again with CMR_VERIFY_TRACEBACK=1.",
            FAULT,
        )
    return status if isinstance(status, int) else 0


def _fail(message: str, status: int) -> int:
    from cmr_verify.reports.github import inert

    click.echo(inert(harmless(message)), err=True)
    return status
