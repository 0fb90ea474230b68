"""Questions about a rulebook as a whole."""

from collections.abc import Iterable

from cmr_verify.analysis.results import CODES, Diff, Lint, Simplification
from cmr_verify.api.arguments import RulebookLike, listed, rulebook_of, seconds, truth
from cmr_verify.deadline import Deadline
from cmr_verify.errors import InputError
from cmr_verify.rulebook.model import Rulebook


def lint(
    rulebook: RulebookLike,
    *,
    ignore: str | Iterable[str] = (),
    groups: bool = True,
    timeout: float | None = None,
) -> Lint:
    """Find useless rules, gaps and overlaps of classes, and tasks of which nothing can be proved.

    Raises `UnknownError` when time runs out.

    Args:
        rulebook: A `Rulebook`, or the path of its file.
        ignore: The codes of the kinds of finding to leave out.
        groups: Whether inputs meet the rulebook's groups. False leaves the rules alone.
        timeout: Seconds for the whole call.
    """
    from cmr_verify.analysis.lint import lint
    from cmr_verify.reports.conditions import with_input

    ignored = listed(ignore, "kinds of finding")
    for code in ignored:
        if not isinstance(code, str) or code not in CODES:
            raise InputError(f"no finding is called {code!r}", f"the kinds are {', '.join(CODES)}")
    theory = _theory(rulebook, groups)
    found = lint(theory, Deadline(seconds(timeout)), ignored)
    return Lint(tuple(with_input(finding, theory) for finding in found))


def diff(
    old: RulebookLike, new: RulebookLike, *, groups: bool = True, timeout: float | None = None
) -> Diff:
    """Compare two rulebooks by the decisions that they allow.

    Raises `UnknownError` when time runs out.

    Args:
        old: The earlier `Rulebook`, or the path of its file.
        new: The later one.
        groups: Whether inputs meet the rulebook's groups. False leaves the rules alone.
        timeout: Seconds for the whole call.
    """
    from cmr_verify.analysis.diff import compare

    return compare(_theory(old, groups), _theory(new, groups), Deadline(seconds(timeout)))


def simplify(
    rulebook: RulebookLike,
    tasks: str | Iterable[str] | None = None,
    *,
    groups: bool = True,
    timeout: float | None = 10,
) -> Simplification:
    """Short formulas for where tasks can be true and where they must be. Needs pyeda.

    Args:
        rulebook: A `Rulebook`, or the path of its file.
        tasks: The names of the tasks to simplify. By default, all.
        groups: Whether inputs meet the rulebook's groups. False leaves the rules alone.
        timeout: Seconds for each formula.
    """
    from cmr_verify.analysis.simplify import simplify

    theory = _theory(rulebook, groups)
    chosen = theory.tasks if tasks is None else [*map(theory.task, listed(tasks, "task names"))]
    return Simplification(tuple(simplify(theory, chosen, seconds(timeout))))


def _theory(rulebook: RulebookLike, groups: bool) -> Rulebook:
    loaded = rulebook_of(rulebook)
    return loaded if truth(groups, "groups") else loaded.without_groups()
