"""The report as a JSON document."""

import json
from dataclasses import asdict, replace
from typing import Any

from cmr_verify._version import __version__
from cmr_verify.checking.results import CheckedFile, Counterexample, Hazard, Report, Result, Witness
from cmr_verify.logic.printing import format_formula
from cmr_verify.reports.hazards import hazard_text
from cmr_verify.reports.outline import guard_counts
from cmr_verify.rulebook.definitions import values_json
from cmr_verify.rulebook.guards import acting
from cmr_verify.rulebook.model import Rulebook

FORMAT = "cmr-report"
VERSION = 1
_LONGEST = 10_000  # Characters of an instance.


def json_report(report: Report) -> str:
    """The JSON text of a report."""
    return json.dumps(report_document(report), indent=2, ensure_ascii=True) + "\n"


def report_document(report: Report) -> dict[str, Any]:
    """A report as dictionaries and lists."""
    perceives = report.errors is not None
    return {
        "format": FORMAT,
        "version": VERSION,
        "ok": report.ok,
        "scope": {
            "tool": f"cmr-verify {__version__}",
            "engine": report.engine,
            "selector": report.selector,
            "selector_weights": report.network and asdict(report.network),
            "groups": report.groups,
            "guards": guard_counts(report.rulebook),
            "strict": report.strict,
            "rulebook": asdict(report.rulebook.origin),
            "files": [_file(file) for file in report.files],
            "data": report.data and asdict(report.data),
            "caveat": report.rulebook.caveat,
            **({"errors": report.errors, "left_out": list(report.left_out)} if perceives else {}),
        },
        "results": [
            _result(result, report.theory) | (_hazards(result, report.theory) if perceives else {})
            for result in report.results
        ],
        "unneeded": [asdict(assumption) for assumption in report.unneeded],
    }


def _file(file: CheckedFile) -> dict[str, Any]:
    return {
        "path": file.path,
        "sha256": file.sha256,
        "assumptions": [assumption.name for assumption in file.assumptions],
        "assumed": [asdict(assumption) for assumption in file.assumptions],
    }


def _result(result: Result, theory: Rulebook) -> dict[str, Any]:
    return {
        "name": result.name,
        "kind": result.kind,
        "file": result.file,
        "line": result.line,
        "verdict": result.verdict,
        "vacuous": result.vacuous,
        "instances": result.instances,
        "bindings": dict(result.bindings),
        "witness": _witness(result.witness, theory) if result.witness else None,
        "text": result.text,
        "description": result.description,
        "instance": None if result.instance is None else format_formula(result.instance, _LONGEST),
        "cause": result.cause,
        "reason": result.reason,
        "warnings": list(result.warnings),
        "counterexamples": [_counterexample(each, theory) for each in result.counterexamples],
        "explanation": result.explanation and asdict(result.explanation),
        "impact": result.impact and asdict(result.impact),
    }


def _hazards(result: Result, theory: Rulebook) -> dict[str, Any]:
    def listed(hazard: Hazard) -> dict[str, Any]:
        return {
            "text": hazard_text(hazard, theory),
            "errors": [
                {"name": e.name, "true": list(e.true), "perceived": list(e.perceived)}
                for e in hazard.errors
            ],
            "bindings": dict(hazard.bindings),
            "witness": _witness(hazard.witness, theory),
        }

    return {"hazards": list(map(listed, result.hazards))}


def _counterexample(example: Counterexample, theory: Rulebook) -> dict[str, Any]:
    return {
        "bindings": dict(example.bindings),
        "instance": format_formula(example.instance, _LONGEST),
        "witness": example.witness and _witness(example.witness, theory),
        "cause": example.cause,
    }


def _witness(witness: Witness, theory: Rulebook) -> dict[str, Any]:
    essential = {} if witness.essential is None else {"essential": dict(witness.essential)}
    decision = witness.decision
    if witness.perceived is not None:
        decision = replace(decision, concepts=frozenset(witness.perceived))
    acts = {
        task: acting(theory, task, decision) for task in witness.tasks if task in theory.guarded
    }
    guards = {
        task: {"kind": act.kind, "task": act.task, "id": act.rule.id}
        for task, act in acts.items()
        if act
    }
    return {
        "concepts": list(witness.concepts),
        **({} if witness.perceived is None else {"perceived": list(witness.perceived)}),
        "selected": dict(witness.selected),
        "tasks": dict(witness.tasks),
        **essential,
        **({"thresholds": dict(witness.thresholds)} if witness.thresholds else {}),
        **({"values": values_json(witness.values)} if witness.values else {}),
        **({"row": dict(witness.row)} if witness.row else {}),
        **({"guards": guards} if guards else {}),
        **({"other": _witness(witness.other, theory)} if witness.other else {}),
    }
