"""The report for a terminal."""

from collections.abc import Callable, Iterable, Iterator

from cmr_verify.checking.results import Report, Result
from cmr_verify.errors import harmless, some_of
from cmr_verify.reports import outline
from cmr_verify.reports.counterexamples import counterexample_fields
from cmr_verify.reports.hazards import hazard_lines
from cmr_verify.reports.words import counted

Paint = Callable[[str, str], str]  # Gives a text a colour.

_COLOURS = {"holds": "green", "PASSED": "green", "violated": "red", "FAILED": "red"}


def text_report(report: Report, paint: Paint = lambda text, _: text) -> str:
    """Each verdict with its evidence, then the totals and the scope of the proof."""
    width = min(40, max(len(outline.title(result)) for result in report.results))
    lines = []
    for result in report.results:
        standing, notes = outline.standing(result), outline.notes(result, report)
        verdict = "holds" if outline.passes(result, report) else standing.upper()
        colour = _COLOURS.get(standing, "yellow")
        place = outline.place(result) + (f" ({'; '.join(notes)})" if notes else "")
        title = harmless(f"{outline.title(result).ljust(width)}  {place}")
        lines.append(f"{paint(verdict.ljust(8), colour)}  {title}")
        lines += details(result, report)
    if lines[-1]:
        lines.append("")
    return "\n".join([*lines, *_summary(report, paint)]) + "\n"


def field(label: str, lines: Iterable[str]) -> Iterator[str]:
    """Lines under a verdict, the first with a label."""
    for line in lines:
        yield f"    {label.ljust(10)}{harmless(line)}"
        label = ""


def details(result: Result, report: Report) -> Iterator[str]:
    """The lines under a result's verdict."""
    yield from field("about", [result.description] if result.description else [])
    if result.verdict != "holds":
        text = result.text
        yield from field(result.kind, [text if len(text) <= 300 else text[:300] + "..."])
    for number, example in enumerate(result.counterexamples, 1):
        if result.further:
            yield f"  counterexample {number}"
        for label, lines in counterexample_fields(example, report):
            yield from field(label, lines)
    yield from field("hazards", hazard_lines(result.hazards, report.theory))
    for label, lines in outline.remarks(result):
        yield from field(label, lines)
    if result.verdict != "holds":
        yield ""


def _summary(report: Report, paint: Paint) -> Iterator[str]:
    word = outline.HEADLINES[report.exit_status]
    yield f"{paint(word, _COLOURS.get(word, 'yellow'))}: {outline.totals([report])}"
    origin = report.rulebook.origin
    groups = counted(len(report.rulebook.groups), "group") if report.groups else "groups ignored"
    selector = f"{report.selector} selector"
    if guards := outline.guards_text(report.rulebook):
        idle = outline.freedom(report.rulebook) == "idle"
        selector = f"{guards}, {'the rules alone decide' if idle else selector + ' within them'}"
    yield harmless(
        f"Rulebook {origin.path or 'in memory'} (sha256 {origin.sha256[:12]}), "
        f"{groups}, {selector}, engine {report.engine}."
    )
    for each, unneeded in outline.assumptions(report):
        yield harmless(f"Assuming {each.name} ({outline.place(each)}){unneeded}.")
    if report.left_out:
        yield harmless(f"Left out, as covers or about two inputs: {some_of(report.left_out)}.")
    yield from outline.limits(report)
