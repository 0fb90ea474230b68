"""Writing a certificate for the statements that hold."""

import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from pysat.solvers import Glucose4

from cmr_verify._version import __version__
from cmr_verify.checking.questions import Question, questions
from cmr_verify.checking.results import Report, Result
from cmr_verify.checking.verdicts import premise
from cmr_verify.deadline import Deadline
from cmr_verify.encoding.plain import PlainCnf
from cmr_verify.engines.sat import SatEngine
from cmr_verify.engines.solver import search
from cmr_verify.errors import InputError, InternalError, UnknownError
from cmr_verify.evidence.certificate import (
    FORMAT,
    MANIFEST,
    proofs,
    refutation,
    stem,
    stored,
    subject,
)
from cmr_verify.evidence.parts import split
from cmr_verify.evidence.results import Certificate
from cmr_verify.files import PathLike, read_bytes, write_atomically
from cmr_verify.language.properties import PropertyFile
from cmr_verify.logic.formula import TRUE, Formula

_OURS = re.compile(rf"\d+(-\d+){{2,3}}\.(cnf|drat)|{re.escape(MANIFEST)}")


def check_folder(folder: PathLike) -> None:
    """Refuse to write over anything but an earlier certificate."""
    path = Path(folder)
    manifest = path / MANIFEST
    foreign = manifest.exists() and f'"format": "{FORMAT}"'.encode() not in read_bytes(manifest)
    if foreign or path.is_file() or not all(_OURS.fullmatch(f.name) for f in path.glob("[!.]*")):
        raise InputError(f"{folder} holds something other than a certificate", "name a new folder")


def certify(
    folder: PathLike, report: Report, files: Sequence[PropertyFile], timeout: float | None
) -> Certificate:
    """Write the certificate. The report comes back with a warning where that failed."""
    check_folder(folder)
    written: dict[str, str] = {}
    in_parts: dict[str, list[list[int]]] = {}
    entries: list[dict[str, Any]] = []
    results: list[Result] = []
    for f, file in enumerate(files):
        for s, statement in enumerate(file.checks):
            result = report.results[len(results)]
            entry: dict[str, Any] = {"name": result.name, "verdict": result.verdict}
            if result.verdict == "holds" and not (result.vacuous and statement.relates_two_inputs):
                asked = list(questions(statement, file.assumptions, report.theory))
                deadline = Deadline(timeout)
                try:
                    witnesses = [_witnesses(q, result.kind, deadline) for q in asked]
                    for q, question in enumerate(asked if result.kind == "property" else ()):
                        name = stem(f, s, q)
                        if len(parts := split(question)) > 1:
                            in_parts[name] = parts
                        for part, members in proofs(name, in_parts.get(name)):
                            written |= _proof(refutation(question, members), part, deadline)
                    entry["witnesses"] = witnesses
                except (UnknownError, InputError) as error:
                    result = result.warned(f"no certificate was written: {error.message}")
            entries.append(entry)
            results.append(result)
    manifest = subject(report.rulebook, files, report.groups, report.strict)
    manifest |= {"tool": f"cmr-verify {__version__}", "statements": entries}
    if in_parts:
        manifest |= {"version": 2, "parts": in_parts}
    written[MANIFEST] = json.dumps(manifest, indent=1) + "\n"
    for name, text in written.items():
        write_atomically(Path(folder, name), text)
    for stale in Path(folder).iterdir():
        if _OURS.fullmatch(stale.name) and stale.name not in written:
            stale.unlink()
    uncertified = tuple(entry["name"] for entry in entries if "witnesses" not in entry)
    return Certificate(Path(folder), replace(report, results=tuple(results)), uncertified)


def _witnesses(question: Question, kind: str, deadline: Deadline) -> list[dict[str, Any]]:
    """For a cover, a model of each instance. For a property, one of the assumptions.

    If the property is not vacuous, that one also meets the premise of the instance that it names.
    """
    engine = SatEngine(question.rulebook, question.assumptions)
    found = []
    for member, goal in _wanted(question, kind):
        decision = engine.model([goal], deadline)
        if decision is not None:
            found.append({"instance": member, **stored(decision)})
            if kind == "property":
                break
    if len(found) != (len(question.claims) if kind == "cover" else 1):
        raise InternalError("a statement that holds lacks a witness")
    return found


def _wanted(question: Question, kind: str) -> Iterator[tuple[int | None, Formula]]:
    for member, claim in enumerate(question.claims):
        yield member, claim if kind == "cover" else premise(claim)
    if kind == "property":
        yield None, TRUE


def _proof(cnf: PlainCnf, name: str, deadline: Deadline) -> dict[str, str]:
    """The last clause says that some claim is false. Refuting its literals one at a time keeps it
    out of what is learned, and doing so from the end spares a checker from searching it each time.
    """
    with Glucose4(bootstrap_with=cnf.clauses, with_proof=True) as solver:
        for assumed in (*([each] for each in cnf.clauses[-1][:0:-1]), []):
            deadline.check()
            if search(solver, assumed, deadline):
                raise InternalError("a property that holds fails in the plain encoding")
        steps = [step for step in solver.get_proof() if step != "0"]
    return {f"{name}.cnf": cnf.dimacs(), f"{name}.drat": "\n".join([*steps, "0\n"])}
