"""The report for a terminal."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator

from cmr_verify.checking.results import Report, Result
from cmr_verify.errors import harmless
from cmr_verify.reports.counterexamples import counterexample_fields
from cmr_verify.reports.words import (
    counted,
    explanation_text,
    impact_text,
)

Paint = Callable[[str, str], str]  # Gives a text a colour.

_COLOURS = {"holds": "green", "violated": "red", "unknown": "yellow"}


def text_report(report: Report, paint: Paint = lambda text, _: text) -> str:
    """Each verdict with its evidence, then the totals and the scope of the proof."""
    width = min(40, max(len(result.name) for result in report.results))
    lines = []
    for result in report.results:
        verdict = result.verdict if result.verdict == "holds" else result.verdict.upper()
        colour = "yellow" if result.vacuous else _COLOURS[result.verdict]
        notes = [counted(result.instances, "instance")] if result.instances > 1 else []
        if result.kind == "cover":
            notes.append("cover: the rules allow it" if result.verdict == "holds" else "cover")
        place = f"{result.file}:{result.line}" + (f" ({'; '.join(notes)})" if notes else "")
        title = harmless(f"{result.name.ljust(width)}  {place}")
        lines.append(f"{paint(verdict.ljust(8), colour)}  {title}")
        lines += _details(result, report)
    if lines[-1]:
        lines.append("")
    return "\n".join([*lines, *_summary(report, paint)]) + "\n"


def field(label: str, lines: Iterable[str]) -> Iterator[str]:
    """Lines under a verdict, the first with a label."""
    for line in lines:
        yield f"    {label.ljust(10)}{harmless(line)}"
        label = ""


def _details(result: Result, report: Report) -> Iterator[str]:
    yield from field("about", [result.description] if result.description else [])
    if result.verdict != "holds":
        text = result.text
        yield from field(result.kind, [text if len(text) <= 300 else text[:300] + "..."])
    for number, example in enumerate(result.counterexamples, 1):
        if result.further:
            yield f"  counterexample {number}"
        for label, lines in counterexample_fields(example, report):
            yield from field(label, lines)
    if result.impact:
        yield from field("data", impact_text(result.impact))
    if result.explanation:
        yield from field("needs", explanation_text(result.explanation))
    yield from field("reason", [result.reason] if result.reason else [])
    for warning in result.warnings:
        yield from field("warning", [warning])
    if result.verdict != "holds":
        yield ""


def _summary(report: Report, paint: Paint) -> Iterator[str]:
    totals = Counter(result.verdict for result in report.results)
    said = [f"{totals['holds']} {'holds' if totals['holds'] == 1 else 'hold'}"]
    if vacuous := sum(result.vacuous for result in report.results):
        said[0] += f" ({vacuous} vacuous{', which --strict fails' if report.strict else ''})"
    said += [
        f"{totals[verdict]} {verdict}" for verdict in ("violated", "unknown") if totals[verdict]
    ]
    word, colour = {0: ("PASSED", "green"), 1: ("FAILED", "red"), 3: ("UNDECIDED", "yellow")}[
        report.exit_status
    ]
    yield f"{paint(word, colour)}: {', '.join(said)}"
    origin = report.rulebook.origin
    groups = counted(len(report.rulebook.groups), "group") if report.groups else "groups ignored"
    yield harmless(
        f"Rulebook {origin.path or 'in memory'} (sha256 {origin.sha256[:12]}), "
        f"{groups}, {report.selector} selector, engine {report.engine}."
    )
    for assumption in dict.fromkeys(a for file in report.files for a in file.assumptions):
        unneeded = ", which no property that holds needs" if assumption in report.unneeded else ""
        yield harmless(
            f"Assuming {assumption.name} ({assumption.file}:{assumption.line}){unneeded}."
        )
    if report.rulebook.caveat:
        yield report.rulebook.caveat
    yield "Verdicts are about the step from concepts to decisions, not the prediction of concepts."
    if any(result.kind == "cover" for result in report.results):
        yield "A cover shows what the rules allow, not that the network ever does it."
