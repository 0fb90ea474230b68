"""How a command ends: errors become messages and exit statuses, never tracebacks."""

import errno
import io
import os
import sys
from contextlib import suppress
from typing import NoReturn

import click

from cmr_verify.errors import InputError, InternalError, UnknownError, harmless

BAD_INPUT = 2
UNKNOWN = 3
FAULT = 4
INTERRUPTED = 130

# A closed pipe, which Windows calls an invalid argument; a full disk; a stream that takes nothing.
_UNWRITABLE = {errno.EPIPE, errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EBADF}
_UNWRITABLE |= {errno.EINVAL} if sys.platform == "win32" else set()


def run(command: click.Command) -> NoReturn:
    """Run a command on the program's arguments, and exit with its status."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            # Windows would write a file or a pipe in the code page of the user's language.
            keeps_its_own = stream.isatty() or os.environ.get("PYTHONIOENCODING")
            encoding = stream.encoding if keeps_its_own else "utf-8"
            stream.reconfigure(encoding=encoding, errors="backslashreplace")
    status = status_of(command)
    for stream in filter(None, (sys.stdout, sys.stderr)):
        try:
            getattr(stream, "wrapped", stream).flush()
        except OSError:  # Python would try again as it exits, and end with a status of its own.
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
    sys.exit(status)


def status_of(command: click.Command, arguments: list[str] | None = None) -> int:
    """Run a command, and report any error on standard error."""
    try:
        status = _completed(command, arguments)
    except click.ClickException as error:
        with suppress(OSError):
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


def _completed(command: click.Command, arguments: list[str] | None) -> object:
    """What a command returns. Output that cannot be written is no verdict, and no fault of ours."""
    before = sys.stdout
    try:
        status = command.main(arguments, standalone_mode=False)
        if sys.stdout is not None:
            sys.stdout.flush()
    except SystemExit as stop:
        # On a closed pipe, rich exits with status 1, which here means "violated". So does click,
        # once it has wrapped the streams.
        if isinstance(stop.__context__, BrokenPipeError) or sys.stdout is not before:
            raise InputError(f"cannot write the output: {os.strerror(errno.EPIPE)}") from None
        raise
    except OSError as error:
        if error.errno not in _UNWRITABLE:
            raise
        target = error.filename or "the output"
        raise InputError(f"cannot write {target}: {error.strerror}") from None
    return status


def _fail(message: str, status: int) -> int:
    from cmr_verify.reports.github import inert

    with suppress(OSError):
        click.echo(inert(harmless(message)), err=True)
    return status
