"""Checking a certificate, with no solver. Nothing in it is believed: clauses are derived anew,
proofs go to an independent checker, and witnesses are replayed.
"""

import json
from collections.abc import Iterator, Sequence
from itertools import chain
from pathlib import Path
from typing import Any

import dratify

from cmr_verify.checking.assumptions import assumes_behaviour
from cmr_verify.checking.questions import Question, questions
from cmr_verify.checking.results import Assumption
from cmr_verify.checking.verdicts import premise
from cmr_verify.encoding.plain import PlainCnf
from cmr_verify.errors import InputError
from cmr_verify.evidence.certificate import (
    ENCODINGS,
    FORMAT,
    MANIFEST,
    VERSIONS,
    proofs,
    refutation,
    restored,
    stem,
    subject,
)
from cmr_verify.evidence.results import Place, Validated, Validation
from cmr_verify.files import PathLike, read_text
from cmr_verify.language.properties import PropertyFile, Statement
from cmr_verify.logic.evaluate import conforms, evaluate
from cmr_verify.logic.formula import TRUE, Formula
from cmr_verify.rulebook.model import Rulebook

LARGEST_PROOF_MB = 1024


class _Invalid(Exception):
    """Why a statement is not certified."""


def validate(
    folder: PathLike, rulebook: Rulebook, files: Sequence[PropertyFile], groups: bool, strict: bool
) -> Validation:
    """Check that the certificate shows every statement of these files to hold."""
    expected = subject(rulebook, files, groups, strict)
    manifest = _manifest(Path(folder, MANIFEST))
    if changes := list(_changes(manifest, expected, rulebook, files)):
        return Validation(tuple(changes))
    theory = rulebook if groups else rulebook.without_groups()
    entries = iter(manifest["statements"])
    outcomes: list[Validated] = []
    vacuous: dict[Statement, Place] = {}
    for f, file in enumerate(files):
        for s, statement in enumerate(file.checks):
            entry, fault = next(entries, None), None
            try:
                if not isinstance(entry, dict) or "witnesses" not in entry:
                    raise _Invalid("it has no certificate")
                if (entry["name"], entry["verdict"]) != (statement.name, "holds"):
                    raise _Invalid("the manifest gives it another name or verdict")
                for q, question in enumerate(questions(statement, file.assumptions, theory)):
                    if statement.kind == "cover":
                        _check_cover(question, entry["witnesses"][q])
                        continue
                    if _is_vacuous(question, entry["witnesses"][q][0], strict):
                        vacuous[statement] = _place(statement)
                    _check_proofs(question, folder, stem(f, s, q), manifest)
            except (_Invalid, InputError) as error:
                fault = str(error)
            except (LookupError, TypeError, ValueError):
                fault = "its witnesses are damaged"
            outcomes.append(Validated(_place(statement), fault))
    extra = ("the manifest lists statements that the files do not have",) * bool(list(entries))
    assumed = {
        Assumption(*_place(each), each.text): assumes_behaviour(each.formula, rulebook)
        for file in files
        for each in (*file.assumptions, *(g for check in file.checks for g in check.given))
    }
    behavioural = tuple(filter(assumed.get, assumed))
    return Validation(extra, tuple(outcomes), tuple(vacuous.values()), tuple(assumed), behavioural)


def _place(statement: Statement) -> Place:
    return Place(statement.name, statement.source.name, statement.line)


def _manifest(path: Path) -> dict[str, Any]:
    try:
        manifest = json.loads(read_text(path))
    except (ValueError, RecursionError):
        manifest = None
    if not isinstance(manifest, dict) or manifest.get("format") != FORMAT:
        raise InputError(f"{path} is not a certificate's manifest")
    for key, known in (("version", VERSIONS), ("encoding", ENCODINGS)):
        if manifest.get(key) not in known:
            message = f"{path}: this release cannot read {key} {manifest.get(key)!r}"
            raise InputError(message, "upgrade cmr-verify")
    if manifest["version"] == 1:
        manifest["parts"] = {}
    shapes = {"files": list, "options": dict, "statements": list, "parts": dict}
    if not all(isinstance(manifest.get(key), shape) for key, shape in shapes.items()):
        raise InputError(f"{path} is damaged")
    return manifest


def _changes(
    manifest: dict[str, Any],
    expected: dict[str, Any],
    rulebook: Rulebook,
    files: Sequence[PropertyFile],
) -> Iterator[str]:
    if manifest.get("rulebook") != expected["rulebook"]:
        yield f"{rulebook.origin.path} is not the rulebook that was certified"
    elif manifest["encoding"] != expected["encoding"]:
        yield "its encoding is that of another kind of rulebook"
    if len(manifest["files"]) != len(files):
        yield f"it was made for {len(manifest['files'])} property files, not {len(files)}"
    for file, then, now in zip(files, manifest["files"], expected["files"], strict=False):
        if then != now:
            new = [o for o in file.origins if not isinstance(then, list) or o.sha256 not in then]
            for origin in new or file.origins[:1]:
                yield f"{origin.path} is not the property file that was certified"
    # Not so for --strict: the witnesses show what is vacuous, however the check was run.
    if manifest["options"].get("groups") is not expected["options"]["groups"]:
        yield "it was made with another setting of --no-groups"


def _check_cover(question: Question, witnesses: Any) -> None:
    for member, claim in enumerate(question.claims):
        if witnesses[member]["instance"] != member:
            raise _Invalid("its witnesses are out of order")
        _replay(question, claim, witnesses[member])


def _is_vacuous(question: Question, witness: Any, strict: bool) -> bool:
    """Replay the witness of the assumptions. Vacuous, unless it meets an instance's premise too."""
    member = witness["instance"]
    if member is None and strict:
        raise _Invalid("it is vacuous, which fails without --no-strict")
    _replay(question, TRUE if member is None else premise(question.claims[member]), witness)
    return member is None


def _replay(question: Question, goal: Formula, witness: Any) -> None:
    rulebook = question.rulebook
    decision = restored(witness, rulebook)
    formulas = (goal, *question.assumptions)
    if not conforms(rulebook, decision) or not all(
        evaluate(f, rulebook, decision) for f in formulas
    ):
        raise _Invalid("a witness does not replay")


def _check_proofs(
    question: Question, folder: PathLike, name: str, manifest: dict[str, Any]
) -> None:
    parts = manifest["parts"].get(name)
    if parts is not None and sorted(chain(*parts)) != list(range(len(question.claims))):
        raise _Invalid("its parts do not hold each instance once")
    for part, members in proofs(name, parts):
        _check_proof(refutation(question, members), Path(folder, part))


def _check_proof(cnf: PlainCnf, name: Path) -> None:
    clauses, proof = (read_text(f"{name}.{kind}", LARGEST_PROOF_MB) for kind in ("cnf", "drat"))
    if clauses.split() != cnf.dimacs().split():
        raise _Invalid(f"{name}.cnf does not hold the clauses of this statement")
    formula = dratify.CNF()
    for clause in cnf.clauses:
        formula.add_dimacs(clause)
    try:
        steps = dratify.parse_proof(proof)
        if steps[-1:] != [("a", ())]:
            raise _Invalid(f"{name}.drat is cut short")
        if any(literal >> 1 >= cnf.variables for _, clause in steps for literal in clause):
            raise _Invalid(f"{name}.drat uses a variable that the clauses do not have")
        # Our proofs need reverse unit propagation alone, the part of DRAT that is easiest to trust.
        outcome = dratify.check_proof(formula, steps, check_rat=False, engine="python")
    except ValueError as error:
        raise _Invalid(f"{name}.drat cannot be read: {error}") from None
    if not outcome.ok:
        raise _Invalid(f"{name}.drat is no proof: {outcome.reason}")
