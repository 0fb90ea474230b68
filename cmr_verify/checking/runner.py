"""A whole check: every file's assumptions first, then every statement."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

from cmr_verify.checking.assumptions import assumes_behaviour, consistent_engine
from cmr_verify.checking.results import Assumption, CheckedFile, Report, Result
from cmr_verify.checking.verdicts import judge
from cmr_verify.deadline import Deadline
from cmr_verify.engines.base import Engine, Unknown
from cmr_verify.errors import some_of
from cmr_verify.language.properties import PropertyFile
from cmr_verify.rulebook.model import Rulebook


@dataclass(frozen=True, kw_only=True)
class Options:
    engine: str = "sat"
    timeout: float | None = None
    groups: bool = True
    strict: bool = False
    progress: Callable[[str], None] | None = None  # Told the name of each statement in turn.


def run_check(rulebook: Rulebook, files: Sequence[PropertyFile], options: Options) -> Report:
    """Check each file apart from the others."""
    theory = rulebook if options.groups else rulebook.without_groups()
    engines = [
        consistent_engine(options.engine, theory, file.assumptions, Deadline(options.timeout))
        for file in files
    ]
    results: list[Result] = []
    for file in files:
        results += _check_file(file, engines.pop(0), theory, options)
    return Report(
        rulebook=rulebook,
        engine=options.engine,
        groups=options.groups,
        strict=options.strict,
        files=tuple(checked for file in files for checked in _checked_files(file)),
        results=tuple(results),
    )


def _check_file(
    file: PropertyFile, engine: Engine | Unknown, theory: Rulebook, options: Options
) -> Iterator[Result]:
    assumed = [a.name for a in file.assumptions if assumes_behaviour(a.formula, theory)]
    warning = f"model behaviour was assumed, not proved: {some_of(assumed)}"
    for statement in file.checks:
        if options.progress:
            options.progress(statement.name)
        result = judge(statement, engine, Deadline(options.timeout))
        yield replace(result, warnings=(*result.warnings, warning)) if assumed else result


def _checked_files(file: PropertyFile) -> Iterator[CheckedFile]:
    stated = [Assumption(a.name, a.source.name, a.line, a.text) for a in file.assumptions]
    for origin in file.origins:
        own = (a for a in stated if origin is file.origins[0] or a.file == origin.path)
        yield CheckedFile(str(origin.path), origin.sha256, tuple(own))
