"""Checking a certificate, with no solver. Nothing in it is believed: clauses are derived anew,
proofs go to an independent checker, lemmas are checked in fractions, and witnesses are replayed.
"""

import json
from collections.abc import Iterator, Sequence
from itertools import chain
from pathlib import Path
from typing import Any

import dratify

from cmr_verify import flags
from cmr_verify.checking.assumptions import assumes_behaviour
from cmr_verify.checking.questions import Question, questions
from cmr_verify.checking.results import Assumption
from cmr_verify.checking.verdicts import is_about_nothing, premise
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
    with_lemmas,
)
from cmr_verify.evidence.results import Place, Validated, Validation
from cmr_verify.files import PathLike, read_text
from cmr_verify.language.properties import PropertyFile, Statement
from cmr_verify.logic.arithmetic import has_real_values, is_lemma
from cmr_verify.logic.evaluate import conforms, evaluate
from cmr_verify.logic.examples import tasks_in
from cmr_verify.logic.formula import TRUE, Formula
from cmr_verify.rulebook.model import Decision, Rulebook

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
    witnesses = _Witnesses(manifest["decisions"])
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
                        witnesses.check_cover(question, entry["witnesses"][q])
                        continue
                    idle = not statement.relates_two_inputs and is_about_nothing(question.claims)
                    if not witnesses.meets_a_premise(question, entry["witnesses"][q][0]) or idle:
                        if strict:
                            raise _Invalid(f"it is vacuous, which fails without {flags.no_strict}")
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
        number = manifest.get(key)
        if type(number) is not int or number < 1:
            raise InputError(f'{path} is damaged: its "{key}" is no positive integer')
        if number not in known:
            message = f"{path}: this release cannot read {key} {number}"
            raise InputError(message, "upgrade cmr-verify")
    if manifest["version"] == 1:
        manifest["parts"] = {}
    if manifest["version"] < 3:
        manifest |= {"excerpts": {}, "decisions": []}
    if manifest["version"] < 4:
        manifest["lemmas"] = {}
    shapes = {"files": list, "options": dict, "statements": list}
    shapes |= {"parts": dict, "excerpts": dict, "decisions": list, "lemmas": dict}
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
        yield f"it was made with another setting of {flags.no_groups}"


class _Witnesses:
    """Replays witnesses. One may hold its decision, or give the number of a shared one."""

    def __init__(self, shared: list[Any]) -> None:
        self._shared = shared
        self._last: tuple[Any, Rulebook, Decision] | None = None

    def check_cover(self, question: Question, witnesses: Any) -> None:
        for member, claim in enumerate(question.claims):
            if witnesses[member]["instance"] != member:
                raise _Invalid("its witnesses are out of order")
            self._replay(question, claim, witnesses[member])

    def meets_a_premise(self, question: Question, witness: Any) -> bool:
        """Replay the witness of the assumptions, and of a premise if it names an instance."""
        member = witness["instance"]
        goal = TRUE if member is None else premise(question.claims[member])
        self._replay(question, goal, witness)
        return member is not None

    def _replay(self, question: Question, goal: Formula, witness: Any) -> None:
        written = self._shared[witness["decision"]] if "decision" in witness else witness
        rulebook = question.rulebook
        decision = self._conforming(written, rulebook)
        formulas = goal, *question.assumptions
        # A rule that names a task would read an undecided one as false.
        if not tasks_in(rulebook, *formulas) <= decision.tasks.keys():
            raise _Invalid("a witness leaves a task undecided")
        if not all(evaluate(f, rulebook, decision) for f in formulas):
            raise _Invalid("a witness does not replay")

    def _conforming(self, written: Any, rulebook: Rulebook) -> Decision:
        """A shared decision is large, and is held to the rulebook once for a run of witnesses."""
        if self._last and self._last[0] is written and self._last[1] is rulebook:
            return self._last[2]
        decision = restored(written, rulebook)
        if not (conforms(rulebook, decision) and has_real_values(rulebook, decision)):
            raise _Invalid("a witness does not replay")
        self._last = written, rulebook, decision
        return decision


def _check_proofs(
    question: Question, folder: PathLike, name: str, manifest: dict[str, Any]
) -> None:
    lemmas = [tuple((c, value) for c, value in each) for each in manifest["lemmas"].get(name, ())]
    known = {c for number in question.rulebook.arithmetic.values() for c in number.members}
    for number, lemma in enumerate(lemmas, 1):
        is_readable = all(c in known and isinstance(value, bool) for c, value in lemma)
        if not (is_readable and is_lemma(question.rulebook, lemma)):
            raise _Invalid(f"its lemma {number} does not follow from the arithmetic")
    question, parts = with_lemmas(question, lemmas), manifest["parts"].get(name)
    if parts is not None and sorted(chain(*parts)) != list(range(len(question.claims))):
        raise _Invalid("its parts do not hold each instance once")
    for part, members in proofs(name, parts):
        tasks = manifest["excerpts"].get(part)  # Whichever they are, what holds of them is sound.
        _check_proof(refutation(question, members, tasks), Path(folder, part))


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
