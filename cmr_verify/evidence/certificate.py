"""What a certificate is: a folder with a manifest, and clauses and a proof for each question."""

from collections.abc import Iterable, Sequence
from typing import Any

from cmr_verify.checking.questions import Question
from cmr_verify.encoding import plain, plain_guards
from cmr_verify.language.properties import PropertyFile
from cmr_verify.logic.arithmetic import Lemma, lemma_formula
from cmr_verify.logic.formula import Formula, names_in
from cmr_verify.rulebook.definitions import values_from_json, values_json
from cmr_verify.rulebook.excerpts import excerpt
from cmr_verify.rulebook.model import Decision, Rulebook

MANIFEST = "certificate.json"
FORMAT = "cmr-certificate"
# Version 2 may prove a question in parts. Version 3 may also prove one of an excerpt of the
# rulebook, and share decisions among witnesses. Version 4 has arithmetic: lemmas, and values in
# witnesses. The lowest that will do is written.
VERSIONS = (1, 2, 3, 4)
ENCODINGS = (plain.VERSION, plain_guards.VERSION)

Members = Sequence[int] | None  # Some instances of a question, or all of them.


def subject(
    rulebook: Rulebook, files: Sequence[PropertyFile], groups: bool, strict: bool
) -> dict[str, Any]:
    """What a certificate is about. Paths are left out, so that the files may move."""
    return {
        "format": FORMAT,
        "version": VERSIONS[0],
        "encoding": plain.VERSION if rulebook.version == 1 else plain_guards.VERSION,
        "rulebook": rulebook.origin.sha256,
        "files": [[origin.sha256 for origin in file.origins] for file in files],
        "options": {"groups": groups, "strict": strict},
    }


def stem(file: int, statement: int, question: int) -> str:
    """The name, less `.cnf` or `.drat`, of one question's files. The numbers count from 0."""
    return f"{file + 1}-{statement + 1}-{question + 1}"


def proofs(name: str, parts: Sequence[Sequence[int]] | None) -> list[tuple[str, Members]]:
    """The stem and the instances of each proof of the question with this stem."""
    if parts is None:
        return [(name, None)]
    return [(f"{name}-{number}", members) for number, members in enumerate(parts, 1)]


def encoding(rulebook: Rulebook) -> plain.PlainCnf:
    """No clauses yet, in the plain encoding for this rulebook's format."""
    return (plain.PlainCnf if rulebook.version == 1 else plain_guards.GuardedCnf)(rulebook)


def with_lemmas(question: Question, lemmas: Iterable[Lemma]) -> Question:
    """The question with lemmas among its assumptions. They are true of every real input."""
    return question._replace(assumptions=[*question.assumptions, *map(lemma_formula, lemmas)])


def claims_of(question: Question, members: Members) -> list[Formula]:
    """These instances of a question."""
    return list(question.claims) if members is None else [question.claims[m] for m in members]


def refutation(
    question: Question, members: Members = None, tasks: Sequence[str] | None = None
) -> plain.PlainCnf:
    """Clauses that have a model exactly when one of these claims can be false.

    With `tasks`, they are about the excerpt of those, and may have a model although none can.
    """
    claims, rulebook = claims_of(question, members), question.rulebook
    if tasks is not None:
        rulebook = excerpt(rulebook, tasks, names_in(*question.assumptions, *claims))
    cnf = encoding(rulebook)
    cnf.require_all(question.assumptions)
    cnf.require_one_false(claims)
    return cnf


def stored(decision: Decision) -> dict[str, Any]:
    """A witness as JSON. The outputs follow from the rest, so they are not stored."""
    values = {"values": values_json(decision.values)} if decision.values else {}
    return {"concepts": sorted(decision.concepts), "selected": dict(decision.selected), **values}


def restored(witness: Any, rulebook: Rulebook) -> Decision:
    """The decision of a stored witness. Raises `LookupError` or `TypeError` if it is none."""
    concepts, selected = frozenset(witness["concepts"]), dict(witness["selected"])
    if not concepts.issubset(rulebook.concepts):
        raise LookupError("a witness has an unknown concept")
    rules = {task: rulebook.task_by_name[task].rule_by_id[selected[task]] for task in selected}
    true = set(concepts)
    for unit in rulebook.units_of(rules.keys()):
        true.update([task.name for task in unit if rules[task.name].fires(true)])
    values = values_from_json(witness.get("values", {}))
    return Decision(concepts, selected, {task: task in true for task in rules}, values)
