"""A whole check: first all that could make it a refusal, then every statement."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from typing import TYPE_CHECKING, NamedTuple

from cmr_verify.checking.assumptions import EngineMaker, assumes_behaviour, consistent_engine
from cmr_verify.checking.causes import further_counterexamples
from cmr_verify.checking.denominators import with_denominator_hint
from cmr_verify.checking.questions import Question, theory_for
from cmr_verify.checking.relations import judge_relation, require_comparable
from cmr_verify.checking.results import Assumption, CheckedFile, Report, Result
from cmr_verify.checking.verdicts import judge, result_of
from cmr_verify.deadline import Deadline
from cmr_verify.engines.base import Engine, Unknown
from cmr_verify.errors import InputError, UnknownError, some_of
from cmr_verify.language.properties import PropertyFile, Statement
from cmr_verify.rulebook.model import Rulebook
from cmr_verify.traces import Trace
from cmr_verify.trees import SOURCE_KEY

if TYPE_CHECKING:
    from cmr_verify.selector import RealSelector

_FOREIGN_ROWS = "recorded decisions break this where the rulebook cannot: run cmr-verify conform"


@dataclass(frozen=True, kw_only=True)
class Options:
    engine: str = "sat"
    timeout: float | None = None
    groups: bool = True
    strict: bool = False
    network: RealSelector | None = None  # The real selector, in place of the free one.
    explain: bool = False
    counterexamples: int = 1
    data: Trace | None = None
    progress: Callable[[str], None] | None = None  # Told the name of each statement in turn.

    def __post_init__(self) -> None:
        if type(self.counterexamples) is not int or self.counterexamples < 1:
            raise InputError("the number of counterexamples must be a positive integer")
        if self.network and (self.explain or self.data is not None):
            raise InputError("explanations and counts of rows are for the free selector only")


class _Job(NamedTuple):
    """A statement whose assumptions have been found consistent, unless its engine is unknown."""

    statement: Statement
    assumptions: Sequence[Statement]
    engine: Engine | Unknown
    warnings: Sequence[str]
    gaps: Sequence[str]  # What a property of two inputs fails to compare.


def run_check(rulebook: Rulebook, files: Sequence[PropertyFile], options: Options) -> Report:
    """Check each file apart from the others."""
    theory = rulebook if options.groups else rulebook.without_groups()
    make = EngineMaker(options.engine, options.network)
    jobs = [list(_jobs(file, theory, make, options.timeout)) for file in files]
    results: list[Result] = []
    needed: set[Assumption] = set()
    for file in files:
        own = [_run_with_hint(job, theory, make, options) for job in jobs.pop(0)]
        if options.network and SOURCE_KEY in rulebook.metadata:
            from cmr_verify.checking.examples import with_rows

            own = [with_rows(result, rulebook) for result in own]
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
        network=None if options.network is None else options.network.origin,
    )


def require_checkable(file: PropertyFile, theory: Rulebook) -> None:
    """Refuse what a check would refuse: contradictory assumptions, and nothing to compare."""
    list(_jobs(file, theory, EngineMaker(), None))


def _jobs(
    file: PropertyFile, theory: Rulebook, make: EngineMaker, timeout: float | None
) -> Iterator[_Job]:
    theory = theory_for(file.assumptions, theory)
    shared = consistent_engine(make, theory, file.assumptions, Deadline(timeout))
    trusted = [a.name for a in file.assumptions if assumes_behaviour(a.formula, theory)]
    for statement in file.checks:
        engine, deadline = shared, Deadline(timeout)
        if statement.given or not statement.thresholds <= theory.added:
            own = theory_for([statement], theory)
            engine = consistent_engine(make, own, [*file.assumptions, *statement.given], deadline)
        names = trusted + [g.name for g in statement.given if assumes_behaviour(g.formula, theory)]
        warnings = [f"model behaviour was assumed, not proved: {some_of(names)}"] if names else []
        warnings += file.warnings
        gaps = []
        if statement.relates_two_inputs:
            try:
                gaps = require_comparable(statement, file.assumptions, theory, make, deadline)
            except UnknownError as error:
                engine = Unknown(error.message, error.hint)
        yield _Job(statement, file.assumptions, engine, warnings, gaps)


def _run_with_hint(job: _Job, theory: Rulebook, make: EngineMaker, options: Options) -> Result:
    result = _run(job, make, options)
    if not (result.verdict == "violated" and result.witness and result.witness.values):
        return result

    def check(statement: Statement) -> Result:
        file = PropertyFile(assumptions=list(job.assumptions), checks=[statement])
        return _run(next(_jobs(file, theory, make, options.timeout)), make, plain)

    plain = Options(engine=options.engine, timeout=options.timeout, network=options.network)
    return with_denominator_hint(result, job.statement, theory, check)


def _run(job: _Job, make: EngineMaker, options: Options) -> Result:
    statement, assumptions, engine, warnings, gaps = job
    if options.progress:
        options.progress(statement.name)
    deadline = Deadline(options.timeout)
    if statement.relates_two_inputs and isinstance(engine, Engine):
        start = result_of(statement, "unknown")
        result = judge_relation(start, statement, assumptions, engine.rulebook, make, deadline)
        if gaps and result.verdict == "holds":
            result = replace(result, vacuous=True).warned(*(f"vacuous in part: {g}" for g in gaps))
    else:
        result = judge(statement, engine, deadline)
        if isinstance(engine, Engine):
            result = _with_evidence(result, job, engine, options)
    return result.warned(*warnings)


def _with_evidence(result: Result, job: _Job, engine: Engine, options: Options) -> Result:
    """Add what the options ask for. Running out of time for it leaves the verdict as it is."""
    statement, timeout = job.statement, options.timeout
    violated, is_property = result.verdict == "violated", result.kind == "property"
    try:
        if options.explain and is_property and result.verdict == "holds":
            from cmr_verify.checking.explanations import explain

            assumptions = [*job.assumptions, *statement.given]
            explanation = explain(statement, assumptions, engine, Deadline(timeout))
            result = replace(result, explanation=explanation)
        if options.data is not None and is_property:
            result = _with_rows(result, statement, engine, options.data, Deadline(timeout))
        if options.counterexamples > 1 and violated:
            more = further_counterexamples(result, statement.instances, engine, Deadline(timeout))
            for each in islice(more, min(options.counterexamples - 1, sys.maxsize)):
                result = replace(result, further=(*result.further, each))
    except UnknownError as error:
        return result.warned(f"the evidence is incomplete: {error.message}")
    return result


def _with_rows(
    result: Result, statement: Statement, engine: Engine, trace: Trace, deadline: Deadline
) -> Result:
    from cmr_verify.checking.impact import breaking_rows, impact

    question = Question(engine.rulebook, engine.assumptions, statement.instances.formulas)
    if result.verdict == "violated":
        counts = impact(question, trace, deadline)
        result, impossible = replace(result, impact=counts), (counts.actual or 0) > counts.possible
    else:
        impossible = result.verdict == "holds" and bool(breaking_rows(question, trace))
    return result.warned(_FOREIGN_ROWS) if impossible else result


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
        defined = (each for each in file.shorthands.all if each.file == origin.path)
        yield CheckedFile(str(origin.path), origin.sha256, tuple(own), tuple(defined))
