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
from cmr_verify.engines import make_engine
from cmr_verify.engines.base import Engine, Unknown
from cmr_verify.engines.solver import search
from cmr_verify.errors import InputError, InternalError, UnknownError
from cmr_verify.evidence.certificate import (
    FORMAT,
    MANIFEST,
    Members,
    claims_of,
    proofs,
    refutation,
    stem,
    stored,
    subject,
    with_lemmas,
)
from cmr_verify.evidence.parts import split
from cmr_verify.evidence.results import Certificate
from cmr_verify.files import PathLike, read_bytes, write_atomically
from cmr_verify.language.properties import PropertyFile
from cmr_verify.logic.arithmetic import Lemma
from cmr_verify.logic.examples import Example, tasks_in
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
    proved, found = _Proofs(), _Witnesses()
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
                    witnesses = [found.of(q, result.kind, deadline) for q in asked]
                    for q, question in enumerate(asked if result.kind == "property" else ()):
                        proved.add(question, stem(f, s, q), deadline)
                    entry["witnesses"] = witnesses
                except (UnknownError, InputError) as error:
                    result = result.warned(f"no certificate was written: {error.message}")
            entries.append(entry)
            results.append(result)
    manifest = subject(report.rulebook, files, report.groups, report.strict)
    manifest |= {"tool": f"cmr-verify {__version__}", "statements": entries}
    if proved.tasks or found.shared or found.has_values:
        decisions = [stored(example.decision) for example in found.shared]
        manifest |= {"version": 3, "parts": proved.parts}
        manifest |= {"excerpts": proved.tasks, "decisions": decisions}
        manifest |= {"version": 4, "lemmas": proved.lemmas} if found.has_values else {}
    elif proved.parts:
        manifest |= {"version": 2, "parts": proved.parts}
    written = proved.files | {MANIFEST: json.dumps(manifest, indent=1) + "\n"}
    for name, text in written.items():
        write_atomically(Path(folder, name), text)
    for stale in Path(folder).iterdir():
        if _OURS.fullmatch(stale.name) and stale.name not in written:
            stale.unlink()
    uncertified = tuple(entry["name"] for entry in entries if "witnesses" not in entry)
    return Certificate(Path(folder), replace(report, results=tuple(results)), uncertified)


class _Witnesses:
    """Finds witnesses. A large decision is stored once, for as many as it will serve."""

    def __init__(self) -> None:
        self.shared: dict[Example, int] = {}  # With the number that each is stored under.
        self.has_values = False
        self._engine: Engine | None = None

    def of(self, question: Question, kind: str, deadline: Deadline) -> list[dict[str, Any]]:
        """For a cover, a model of each instance. For a property, one of the assumptions.

        If the property is not vacuous, that one also meets the premise of the instance it names.
        """
        engine, assumptions = self._engine, tuple(question.assumptions)
        if not (
            engine and engine.rulebook is question.rulebook and engine.assumptions == assumptions
        ):
            engine = self._engine = make_engine("sat", question.rulebook, assumptions)
        self.has_values |= bool(question.rulebook.definitions)
        found = []
        for member, goal in _wanted(question, kind):
            if witness := self._meeting(goal, engine, deadline):
                found.append({"instance": member, **witness})
                if kind == "property":
                    break
        if len(found) != (len(question.claims) if kind == "cover" else 1):
            raise InternalError("a statement that holds lacks a witness")
        return found

    def _meeting(self, goal: Formula, engine: Engine, deadline: Deadline) -> dict[str, Any] | None:
        example = engine.examples.meeting(goal)
        if example is None:
            decision = engine.model([goal], deadline)
            if decision is None:
                return None
            example = engine.examples.keep(decision)
            if example is None:
                return stored(decision)
        return {"decision": self.shared.setdefault(example, len(self.shared))}


class _Proofs:
    """The files of the proofs, the parts of large questions, each excerpt's tasks, and lemmas."""

    def __init__(self) -> None:
        self.files: dict[str, str] = {}
        self.parts: dict[str, list[list[int]]] = {}
        self.tasks: dict[str, list[str]] = {}
        self.lemmas: dict[str, Sequence[Lemma]] = {}

    def add(self, question: Question, name: str, deadline: Deadline) -> None:
        """Prove a question that holds, of as little of the rulebook as will do."""
        if question.rulebook.definitions:
            self.lemmas[name] = _lemmas(question, deadline)
            question = with_lemmas(question, self.lemmas[name])
        if len(parts := split(question)) > 1:
            self.parts[name] = parts
        for part, members in proofs(name, self.parts.get(name)):
            for tasks in _excerpts(question, members):
                if files := _proof(refutation(question, members, tasks), part, deadline):
                    break
            else:
                raise InternalError("a property that holds fails in the plain encoding")
            self.files |= files
            if tasks is not None:
                self.tasks[part] = tasks


def _lemmas(question: Question, deadline: Deadline) -> Sequence[Lemma]:
    """What a proof needs of the arithmetic."""
    engine = make_engine("sat", question.rulebook, question.assumptions)
    if isinstance(answer := engine.first(question.claims.negated(), deadline), Unknown):
        raise UnknownError(*answer)
    return engine.lemmas


def _excerpts(question: Question, members: Members) -> Iterator[list[str] | None]:
    """The tasks of each excerpt to try, the smallest first. None stands for the whole rulebook."""
    rulebook = question.rulebook
    mentioned = tasks_in(rulebook, *question.assumptions, *claims_of(question, members))
    named = (name for task in mentioned for name in rulebook.task_by_name[task].concepts)
    if any(name in rulebook.task_by_name and name not in mentioned for name in named):
        yield rulebook.in_order(mentioned)
    if members is not None and any(group.kind == "ordered" for group in rulebook.groups):
        yield rulebook.in_order(rulebook.needed(mentioned)) or [rulebook.tasks[0].name]
    else:
        yield None


def _wanted(question: Question, kind: str) -> Iterator[tuple[int | None, Formula]]:
    for member, claim in enumerate(question.claims):
        yield member, claim if kind == "cover" else premise(claim)
    if kind == "property":
        yield None, TRUE


def _proof(cnf: PlainCnf, name: str, deadline: Deadline) -> dict[str, str] | None:
    """The files of a refutation, or None if the clauses have a model.

    The last clause says that some claim is false. Refuting its literals one at a time keeps it
    out of what is learned, and doing so from the end spares a checker from searching it each time.
    """
    with Glucose4(bootstrap_with=cnf.clauses, with_proof=True) as solver:
        for assumed in (*([each] for each in cnf.clauses[-1][:0:-1]), []):
            deadline.check()
            if search(solver, assumed, deadline):
                return None
        steps = [step for step in solver.get_proof() if step != "0"]
    return {f"{name}.cnf": cnf.dimacs(), f"{name}.drat": "\n".join([*steps, "0\n"])}
