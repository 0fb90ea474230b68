"""Markdown, for a pull request or a job summary. The user's text appears only as code."""

import re
from collections.abc import Iterator, Sequence

from cmr_verify._version import __version__
from cmr_verify.checking.results import Report, Result
from cmr_verify.errors import harmless
from cmr_verify.reports import findings, outline


def render(reports: Sequence[Report]) -> str:
    headline = outline.HEADLINES[outline.exit_status(reports)]
    blocks = [f"## cmr-verify: {headline}", f"{outline.totals(reports)}."]
    blocks += [
        block for report in sorted(reports, key=outline.urgency) for block in _blocks(report)
    ]
    return "\n\n".join([*blocks, f"Checked by cmr-verify {__version__}."]) + "\n"


def render_error(stop: outline.Stop) -> str:
    names = [f"Rulebook {_code(path)}" for path in stop.rulebooks]
    blocks = [f"## cmr-verify: {outline.STOPPED}", outline.NO_VERDICT, *names, _fenced(stop.error)]
    return "\n\n".join(blocks) + "\n"


def _blocks(report: Report) -> Iterator[str]:
    results = outline.by_urgency(report)
    yield f"### {_code(str(report.rulebook.origin.path))}"
    head = ["| Verdict | Statement | Place | Notes |", "| --- | --- | --- | --- |"]
    yield "\n".join([*head, *(_row(result, report) for result in results)])
    for result in results:
        if evidence := findings.evidence(result, report):
            yield f"#### {_code(outline.title(result))}: {outline.standing(result)}"
            yield _fenced(evidence)
    yield "#### Scope"
    scope = [*outline.conditions(report), *outline.limits(report)]
    scope += [
        f"Assuming {_code(each.name)} ({_code(f'{each.file}:{each.line}')}){unneeded}: "
        + _code(each.text)
        for each, unneeded in outline.assumptions(report)
    ]
    scope += [
        f"{label.capitalize()} {_code(str(origin.path))}, sha256 `{origin.sha256}`"
        for label, origin in outline.origins(report)
    ]
    yield "\n".join(f"- {line}" for line in scope)


def _row(result: Result, report: Report) -> str:
    verdict = outline.standing(result)
    cells = [
        verdict if outline.passes(result, report) else f"**{verdict.upper()}**",
        _code(outline.title(result)),
        _code(outline.place(result)),
        "; ".join(outline.notes(result, report) + ["**see its warning**"] * bool(result.warnings)),
    ]
    return "| " + " | ".join(cell.replace("|", "\\|") for cell in cells) + " |"


def _code(text: str) -> str:
    ticks, line = _ticks(text, 1), harmless(text).replace("\n", " ")
    padding = " " * (line != line.strip("` "))
    return f"{ticks}{padding}{line}{padding}{ticks}"


def _fenced(text: str) -> str:
    return f"{_ticks(text, 3)}text\n{text}\n{_ticks(text, 3)}"


def _ticks(text: str, least: int) -> str:
    """More backticks in a row than the text has."""
    return "`" * max([least, *(len(run) + 1 for run in re.findall("`+", text))])
