"""A whole check: every file's assumptions first, then every statement."""

import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice

from cmr_verify.checking.assumptions import assumes_behaviour, consistent_engine
from cmr_verify.checking.causes import further_counterexamples
from cmr_verify.checking.questions import questions
from cmr_verify.checking.results import Assumption, CheckedFile, Report, Result
from cmr_verify.checking.verdicts import judge
from cmr_verify.deadline import Deadline
from cmr_verify.engines.base import Engine, Unknown
from cmr_verify.errors import InputError, UnknownError, some_of
from cmr_verify.language.properties import PropertyFile, Statement
from cmr_verify.rulebook.model import Rulebook
from cmr_verify.traces import Trace


@dataclass(frozen=True, kw_only=True)
class Options:
    engine: str = "sat"
    timeout: float | None = None
    groups: bool = True
    strict: bool = False
    explain: bool = False
    counterexamples: int = 1
    data: Trace | None = None
    progress: Callable[[str], None] | None = None  # Told the name of each statement in turn.

    def __post_init__(self) -> None:
        if type(self.counterexamples) is not int or self.counterexamples < 1:
            raise InputError("the number of counterexamples must be a positive integer")


def run_check(rulebook: Rulebook, files: Sequence[PropertyFile], options: Options) -> Report:
    """Check each file apart from the others."""
    theory = rulebook if options.groups else rulebook.without_groups()
    engines = [
        consistent_engine(options.engine, theory, file.assumptions, Deadline(options.timeout))
        for file in files
    ]
    results: list[Result] = []
    needed: set[Assumption] = set()
    for file in files:
        own = list(_check_file(file, engines.pop(0), options))
        needed.update(_needed(file, own) if options.explain else ())
        results += own
    checked = tuple(each for file in files for each in _checked_files(file))
    stated = dict.fromkeys(assumption for file in checked for assumption in file.assumptions)
    return Report(
        rulebook=rulebook,
        engine=options.engine,
        groups=options.groups,
        strict=options.strict,
        files=checked,
        results=tuple(results),
        unneeded=tuple(a for a in stated if options.explain and a not in needed),
        data=None if options.data is None else options.data.origin,
    )


def _check_file(file: PropertyFile, engine: Engine | Unknown, options: Options) -> Iterator[Result]:
    assumed = []
    if isinstance(engine, Engine):
        assumed = [
            a.name for a in file.assumptions if assumes_behaviour(a.formula, engine.rulebook)
        ]
    for statement in file.checks:
        if options.progress:
            options.progress(statement.name)
        result = judge(statement, engine, Deadline(options.timeout))
        if isinstance(engine, Engine):
            result = _with_evidence(result, statement, file.assumptions, engine, options)
        if assumed:
            result = result.warned(f"model behaviour was assumed, not proved: {some_of(assumed)}")
        yield result


def _with_evidence(
    result: Result,
    statement: Statement,
    assumptions: Sequence[Statement],
    engine: Engine,
    options: Options,
) -> Result:
    """Add what the options ask for. Running out of time for it leaves the verdict as it is."""
    violated, is_property = result.verdict == "violated", result.kind == "property"
    try:
        if options.explain and is_property and result.verdict == "holds":
            from cmr_verify.checking.explanations import explain

            explanation = explain(
                statement, assumptions, engine.rulebook, Deadline(options.timeout)
            )
            result = replace(result, explanation=explanation)
        if options.data is not None and is_property and violated:
            from cmr_verify.checking.impact import impact

            (question,) = questions(statement, assumptions, engine.rulebook)
            result = replace(
                result, impact=impact(question, options.data, Deadline(options.timeout))
            )
        if options.counterexamples > 1 and violated:
            deadline = Deadline(options.timeout)
            more = further_counterexamples(result, statement.instances, engine, deadline)
            for each in islice(more, min(options.counterexamples - 1, sys.maxsize)):
                result = replace(result, further=(*result.further, each))
    except UnknownError as error:
        return result.warned(f"the evidence is incomplete: {error.message}")
    return result


def _needed(file: PropertyFile, results: Sequence[Result]) -> Iterator[Assumption]:
    """The assumptions that a proof needs. One without an explanation may need them all."""
    proofs = [r.explanation for r in results if r.kind == "property" and r.verdict != "violated"]
    for assumption in map(_written, file.assumptions):
        if any(proof is None or assumption.name in proof.assumptions for proof in proofs):
            yield assumption


def _written(assumption: Statement) -> Assumption:
    return Assumption(assumption.name, assumption.source.name, assumption.line, assumption.text)


def _checked_files(file: PropertyFile) -> Iterator[CheckedFile]:
    stated = list(map(_written, file.assumptions))
    for origin in file.origins:
        own = (a for a in stated if origin is file.origins[0] or a.file == origin.path)
        yield CheckedFile(str(origin.path), origin.sha256, tuple(own))
