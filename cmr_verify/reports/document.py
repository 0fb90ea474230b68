"""The report as a JSON document."""

import json
from dataclasses import asdict
from typing import Any

from cmr_verify._version import __version__
from cmr_verify.checking.results import CheckedFile, Report, Result, Witness
from cmr_verify.logic.printing import format_formula

FORMAT = "cmr-report"
VERSION = 1


def json_report(report: Report) -> str:
    """The JSON text of a report."""
    return json.dumps(report_document(report), indent=2, ensure_ascii=True) + "\n"


def report_document(report: Report) -> dict[str, Any]:
    """A report as dictionaries and lists."""
    return {
        "format": FORMAT,
        "version": VERSION,
        "ok": report.ok,
        "scope": {
            "tool": f"cmr-verify {__version__}",
            "engine": report.engine,
            "selector": "free",
            "groups": report.groups,
            "strict": report.strict,
            "rulebook": asdict(report.rulebook.origin),
            "files": [_file(file) for file in report.files],
        },
        "results": [_result(result) for result in report.results],
    }


def _file(file: CheckedFile) -> dict[str, Any]:
    return {
        "path": file.path,
        "sha256": file.sha256,
        "assumptions": [assumption.name for assumption in file.assumptions],
        "assumed": [asdict(assumption) for assumption in file.assumptions],
    }


def _result(result: Result) -> dict[str, Any]:
    return {
        "name": result.name,
        "kind": result.kind,
        "file": result.file,
        "line": result.line,
        "verdict": result.verdict,
        "vacuous": result.vacuous,
        "instances": result.instances,
        "bindings": dict(result.bindings),
        "witness": _witness(result.witness) if result.witness else None,
        "text": result.text,
        "description": result.description,
        "instance": None if result.instance is None else format_formula(result.instance, 10_000),
        "cause": result.cause,
        "reason": result.reason,
        "warnings": list(result.warnings),
    }


def _witness(witness: Witness) -> dict[str, Any]:
    essential = {} if witness.essential is None else {"essential": dict(witness.essential)}
    return {
        "concepts": list(witness.concepts),
        "selected": dict(witness.selected),
        "tasks": dict(witness.tasks),
        **essential,
    }
