"""The formats of a report, by name. Each but text and JSON is a module, imported on use."""

import json
import re
from collections.abc import Sequence
from importlib import import_module

from cmr_verify.checking.results import Report
from cmr_verify.errors import CmrError, PropertyError, harmless
from cmr_verify.reports import outline
from cmr_verify.reports.document import VERSION, json_report, report_document
from cmr_verify.reports.text import Paint, text_report

FORMATS = ("text", "json", "junit", "sarif", "markdown", "html")

_OPENINGS = (
    rb"(holds   |VIOLATED|UNKNOWN |VACUOUS )  \S|STOPPED: ",
    rb'\{\s*"format": "cmr-(report|reports|error)"',
    rb'<\?xml[^>]*>\s*<testsuites name="cmr-verify"',
    rb'\{\s*"\$schema"[^]]*"name": "cmr-verify"',
    rb"## cmr-verify: (PASSED|FAILED|UNDECIDED|STOPPED)\s",
    rb'<!doctype html>.*<meta name="generator" content="cmr-verify ',
)


def render(form: str, reports: Sequence[Report], paint: Paint = lambda text, _: text) -> str:
    """The reports on one or more rulebooks, as one document."""
    status = outline.exit_status(reports)
    if form == "text":
        texts = [text_report(report, paint) for report in reports]
        overall = f"{outline.HEADLINES[status]} in all: {outline.totals(reports)}\n"
        return "\n".join([*texts, overall] if reports[1:] else texts)
    if form == "json" and not reports[1:]:
        return json_report(reports[0])
    if form == "json":
        return _json("cmr-reports", ok=status == 0, reports=list(map(report_document, reports)))
    return str(import_module(f"{__package__}.{form}").render(reports))


def render_error(form: str, error: str | CmrError, rulebooks: Sequence[str] = ()) -> str:
    """A document for a check that gave no verdict, which no reader takes for a pass."""
    place = (error.file, error.line) if isinstance(error, PropertyError) else None
    stop = outline.Stop(harmless(str(error)), list(dict.fromkeys(rulebooks)), place)
    if form == "text":
        return f"{outline.STOPPED}: {stop.error}\n{outline.NO_VERDICT}\n"
    if form == "json":
        return _json("cmr-error", ok=False, error=str(error))
    return str(import_module(f"{__package__}.{form}").render_error(stop))


def is_report(opening: bytes) -> bool:
    """Whether a file that begins so was written by `render` or `render_error`."""
    return any(re.match(pattern, opening, re.S) for pattern in _OPENINGS)


def _json(kind: str, **fields: object) -> str:
    return json.dumps({"format": kind, "version": VERSION, **fields}, indent=2) + "\n"
