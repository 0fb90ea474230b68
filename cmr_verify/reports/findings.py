"""Results one at a time, as plain text with a level and a place, for other tools to show."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from textwrap import dedent
from typing import NamedTuple

from cmr_verify.checking.results import Report, Result
from cmr_verify.errors import harmless
from cmr_verify.reports import outline
from cmr_verify.reports.text import details

_MEANINGS = {
    "violated": "is violated",
    "unknown": "is unknown: it was neither proved nor refuted",
    "vacuous": "is vacuous",
    "holds": "holds",
}


class Finding(NamedTuple):
    """A result that fails, at the level `error`, or passes with a `warning`."""

    level: str
    result: Result
    report: Report


def findings(reports: Sequence[Report]) -> Iterator[Finding]:
    """The results that need attention, the most urgent of each report first."""
    for report in reports:
        for result in outline.by_urgency(report):
            if not outline.passes(result, report):
                yield Finding("error", result, report)
            elif result.warnings:
                yield Finding("warning", result, report)


def title(result: Result) -> str:
    """`property apples_are_red is violated`."""
    return harmless(f"{result.kind} {outline.title(result)} {_MEANINGS[outline.standing(result)]}")


def evidence(result: Result, report: Report) -> str:
    """The lines that the text report has under a verdict."""
    return dedent("\n".join(details(result, report))).rstrip()


def scope_text(report: Report) -> str:
    """What the verdicts rest on, and what they do not show."""
    lines = [f"{label} {o.path} (sha256 {o.sha256})" for label, o in outline.origins(report)]
    lines += [
        f"Assuming {each.name} ({outline.place(each)}){unneeded}: {each.text}"
        for each, unneeded in outline.assumptions(report)
    ]
    return harmless("\n".join([*lines, *outline.conditions(report), *outline.limits(report)]))


def message(result: Result, report: Report) -> str:
    """All there is to say of a result, for a place where it stands alone."""
    return "\n\n".join(filter(None, [title(result), evidence(result, report), scope_text(report)]))


def repository_path(file: str) -> Path | None:
    """A file as code hosts name it: from the checkout's root, if it lies there. None for `-e`."""
    if not os.path.isfile(file):  # noqa: PTH113 (Path.is_file raises on a name that is too long)
        return None
    path, root = Path(file).resolve(), Path(os.environ.get("GITHUB_WORKSPACE", "")).resolve()
    return path.relative_to(root) if path.is_relative_to(root) else path
