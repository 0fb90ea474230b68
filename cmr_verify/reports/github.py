"""Workflow commands, which GitHub Actions reads from a job's output and shows on the code."""

import os
import re
from collections.abc import Iterator, Sequence

from cmr_verify.checking.results import Report
from cmr_verify.errors import CmrError, PropertyError, harmless
from cmr_verify.reports import findings

# The runner obeys `::` at the start of a line, and the older `##[` anywhere in it.
_COMMAND = re.compile(r"(?m)^[^\S\n]*::|##(?=\[)")
_SPELLINGS = {"json": "\\u{:04x}", "sarif": "\\u{:04x}", "junit": "&#{};", "html": "&#{};"}


def is_running() -> bool:
    """Whether this process is a step of a workflow."""
    return os.environ.get("GITHUB_ACTIONS") == "true"


def inert(text: str, form: str = "text") -> str:
    """Output in which the runner finds no command. Only text and Markdown gain a backslash."""
    spelling = _SPELLINGS.get(form, "\\{:c}")

    def respell(match: re.Match[str]) -> str:
        return match[0][:-1] + spelling.format(ord(match[0][-1]))

    return _COMMAND.sub(respell, text) if is_running() else text


def annotations(reports: Sequence[Report]) -> Iterator[str]:
    """A command for each result that needs attention, on its statement's line."""
    for level, result, report in findings.findings(reports):
        text = findings.message(result, report)
        yield _command(level, findings.title(result), text, result.file, result.line)


def error_annotation(error: CmrError) -> str:
    """A command for an error, on its line if it has one."""
    file, line = (error.file, error.line) if isinstance(error, PropertyError) else ("", 0)
    return _command("error", "cmr-verify stopped", harmless(str(error)), file, line)


def _command(level: str, title: str, text: str, file: str, line: int) -> str:
    path = findings.repository_path(file)
    settings = ({"file": path.as_posix(), "line": str(line)} if path else {}) | {"title": title}
    listed = ",".join(f"{key}={_escaped(value, ':,')}" for key, value in settings.items())
    return f"::{level} {listed}::{_escaped(text)}"


def _escaped(text: str, also: str = "") -> str:
    return re.sub(f"[%\r\n{also}]", lambda match: f"%{ord(match[0]):02X}", text)
