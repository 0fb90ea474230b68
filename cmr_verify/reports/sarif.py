"""SARIF 2.1.0. Viewers show every result as an alert, so a plain `holds` is not among them."""

import json
from collections.abc import Sequence
from itertools import starmap
from typing import Any
from urllib.parse import quote

from cmr_verify._version import __version__
from cmr_verify.checking.results import Report, Result
from cmr_verify.files import sha256
from cmr_verify.reports import findings, outline
from cmr_verify.reports.document import report_document

_SCHEMA = "https://json.schemastore.org/sarif-2.1.0.json"
_RULES = {
    "violated": "A property has a counterexample, or a cover has an impossible instance",
    "unknown": "A statement was neither proved nor refuted",
    "vacuous": "A property holds only because its premise is impossible, or it mentions nothing",
    "qualified": "A statement holds, with a warning",
    "stopped": "The check gave no verdict",
}
# GitHub refuses a result without a location.
_WHOLE_PROJECT = [{"physicalLocation": {"artifactLocation": {"uri": "."}}}]


def render(reports: Sequence[Report]) -> str:
    """One run. Its `properties.reports` are the JSON reports, with every verdict."""
    return _log(
        invocations=[{"executionSuccessful": True, "exitCode": outline.exit_status(reports)}],
        results=[_result(*finding) for finding in findings.findings(reports)],
        properties={"reports": [report_document(report) for report in reports]},
    )


def render_error(stop: outline.Stop) -> str:
    """One result that says so. GitHub refuses a run without `results`, and none would be a pass."""
    notice = {"level": "error", "message": _message(f"{outline.NO_VERDICT}\n\n{stop.error}")}
    places = [*filter(None, [stop.place]), *((path, 1) for path in stop.rulebooks)]
    found = next(filter(None, starmap(_location, places)), _WHOLE_PROJECT)
    return _log(
        invocations=[{"executionSuccessful": False, "toolExecutionNotifications": [notice]}],
        results=[{"ruleId": "stopped", **notice, "locations": found}],
    )


def _log(**run: object) -> str:
    rules = [{"id": name, "shortDescription": {"text": text}} for name, text in _RULES.items()]
    tool = {"driver": {"name": "cmr-verify", "version": __version__, "rules": rules}}
    log = {"$schema": _SCHEMA, "version": "2.1.0", "runs": [{"tool": tool, **run}]}
    return json.dumps(log, indent=2) + "\n"


def _result(level: str, result: Result, report: Report) -> dict[str, Any]:
    standing, rulebook = outline.standing(result), _location(str(report.rulebook.origin.path), 1)
    place = _location(result.file, result.line)
    identity = [each["physicalLocation"]["artifactLocation"] for each in place + rulebook]
    return {
        "ruleId": "qualified" if standing == "holds" else standing,
        "level": level,
        "message": _message(findings.message(result, report)),
        "locations": place or rulebook or _WHOLE_PROJECT,
        "relatedLocations": rulebook,
        "partialFingerprints": {"statement/v1": sha256(json.dumps([identity, result.name]))},
    }


def _location(file: str, line: int) -> list[dict[str, Any]]:
    if (path := findings.repository_path(file)) is None:
        return []
    uri = path.as_uri() if path.is_absolute() else quote(path.as_posix(), errors="surrogateescape")
    return [{"physicalLocation": {"artifactLocation": {"uri": uri}, "region": {"startLine": line}}}]


def _message(text: str) -> dict[str, str]:
    """In a message, `{0}` would be a placeholder and `[a](b)` a link."""
    return {"text": text.replace("{", "{{").replace("}", "}}").replace("](", "]\\(")}
