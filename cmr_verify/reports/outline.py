"""What every report that is meant to be read says, apart from how it is laid out."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from cmr_verify import flags
from cmr_verify.checking.results import Assumption, Report, Result
from cmr_verify.files import Origin
from cmr_verify.reports.counterexamples import Field
from cmr_verify.reports.words import counted, explanation_text, impact_text
from cmr_verify.rulebook.model import Rulebook, Unit

HEADLINES = {0: "PASSED", 1: "FAILED", 3: "UNDECIDED"}  # By exit status.
STOPPED = "STOPPED"
NO_VERDICT = "There is no verdict. This file replaces any earlier report."

_LONGEST = 60  # Characters of a statement that stand for its name.
_URGENCY = ("violated", "unknown", "vacuous", "holds")
_SELECTORS = {
    "free": "A property holds only if it holds whichever rule the model picks (the free selector).",
    "guarded": "A property holds only if it holds whichever rule the guards let the model pick "
    "(the free selector).",
    "idle": "The model has no choice among its rules: the rules alone decide.",
    "exact": "The model's own weights or trees pick the rules, and are hashed here "
    "(the exact selector).",
}
_CONCEPTS_AS_GIVEN = (
    "Verdicts are about the step from concepts to decisions, not the prediction of concepts."
)
_COVERS = {
    "free": "A cover shows what the rules allow, not that the model ever does it.",
    "exact": "A cover shows that the model does it on some concept values, "
    "not that a real input has them.",
}


class Stop(NamedTuple):
    """Why a check gave no verdict, on which rulebooks, and the file and line at fault."""

    error: str
    rulebooks: Sequence[str]
    place: tuple[str, int] | None


def exit_status(reports: Iterable[Report]) -> int:
    """The status of several checks together: a failure outweighs an unknown."""
    return min({report.exit_status for report in reports} - {0}, default=0)


def standing(result: Result) -> str:
    """The verdict, or `vacuous`."""
    return "vacuous" if result.vacuous else result.verdict


def is_unnamed(result: Result) -> bool:
    """Whether its name is only the number of its line."""
    return result.name == f"line {result.line}"


def is_from_command(result: Result | Assumption) -> bool:
    """Whether it was given by `-e`, and so has no file."""
    return result.file.startswith("<-e")


def place(result: Result | Assumption) -> str:
    """`policy.prop:3`, or which `-e` it was."""
    return result.file.strip("<>") if is_from_command(result) else f"{result.file}:{result.line}"


def title(result: Result) -> str:
    """Its name, or for a `-e` without one, the start of what was typed."""
    if not (is_from_command(result) and is_unnamed(result)):
        return result.name
    return result.text if len(result.text) <= _LONGEST else result.text[:_LONGEST] + "..."


def passes(result: Result, report: Report) -> bool:
    """Whether this result lets the gate pass."""
    return result.verdict == "holds" and not (result.vacuous and report.strict)


def by_urgency(report: Report) -> list[Result]:
    """The results, with those that need attention first."""
    return sorted(report.results, key=lambda r: (_URGENCY.index(standing(r)), not r.warnings))


def urgency(report: Report) -> int:
    """A key that puts failed reports first, and those that pass last."""
    return (1, 3, 0).index(report.exit_status)


def totals(reports: Sequence[Report]) -> str:
    """`3 hold (1 vacuous), 2 violated`."""
    results = [(result, report) for report in reports for result in report.results]
    count = Counter("holds" if passes(*each) else standing(each[0]) for each in results)
    said = f"{count['holds']} {'holds' if count['holds'] == 1 else 'hold'}"
    if tolerated := sum(result.vacuous and not report.strict for result, report in results):
        said += f" ({tolerated} vacuous)"
    if count["vacuous"]:
        said += f", {count['vacuous']} vacuous, which fails without {flags.no_strict}"
    return said + "".join(f", {count[v]} {v}" for v in ("violated", "unknown") if count[v])


def notes(result: Result, report: Report) -> list[str]:
    """What to say beside a result's name."""
    said = [counted(result.instances, "instance")] if result.instances > 1 else []
    if result.kind == "cover":
        shown = "the model does it" if report.network else "the rules allow it"
        said.append(f"cover: {shown}" if result.verdict == "holds" else "cover")
    return said


def remarks(result: Result) -> Iterator[Field]:
    """All that follows a result's counterexamples."""
    if result.impact:
        yield "data", impact_text(result.impact)
    if result.explanation:
        yield "needs", explanation_text(result.explanation)
    if result.reason:
        yield "reason", [result.reason]
    for warning in result.warnings:
        yield "warning", [warning]


def origins(report: Report) -> list[tuple[str, Origin]]:
    """Each file that the verdicts rest on, after what it is."""
    files = dict.fromkeys(Origin(file.path, file.sha256) for file in report.files)
    listed = [
        ("rulebook", report.rulebook.origin),
        ("selector weights", report.network),
        *(("properties", origin) for origin in files),
        ("data", report.data),
    ]
    return [(label, origin) for label, origin in listed if origin]


def assumptions(report: Report) -> list[tuple[Assumption, str]]:
    """Each assumption, and a clause to add if it was found to be unneeded."""
    stated = dict.fromkeys(each for file in report.files for each in file.assumptions)
    return [(a, ", which no property that holds needs" * (a in report.unneeded)) for a in stated]


def guard_counts(rulebook: Rulebook) -> dict[str, int]:
    """How many guards there are of each kind. The -1 of a `never` rule only serves the others."""
    rules = (rule for task in rulebook.tasks for rule in task.rules if not rule.never)
    return {
        "vetoes": sum(len(task.vetoes) for task in rulebook.tasks),
        "priority_rules": sum(rule.priority != 0 for rule in rules),
        "class_sets": len(rulebook.classes),
    }


def guards_text(rulebook: Rulebook) -> str:
    """`2 vetoes, 1 priority rule`, or nothing."""
    vetoes, ranked, classes = guard_counts(rulebook).values()
    said = [f"{vetoes:,} veto{'es' * (vetoes > 1)}"] * (vetoes > 0)
    said += [
        counted(n, noun) for n, noun in ((ranked, "priority rule"), (classes, "class set")) if n
    ]
    return ", ".join(said)


def freedom(rulebook: Rulebook) -> str:
    """`free` without guards, `idle` if no choice of the selector's changes a task, or `guarded`."""

    def is_settled(unit: Unit) -> bool:
        if len(unit) == 1:
            open_to_it = [rule for rule in unit[0].rules if rule.priority == 0]
            return len(open_to_it) == 1 or all(rule.never for rule in open_to_it)
        ranks = {
            (rule.priority, task.name) for task in unit for rule in task.rules if not rule.never
        }
        return len(ranks) == len(dict(ranks))

    if not rulebook.guarded:
        return "free"
    return "idle" if all(map(is_settled, rulebook.units)) else "guarded"


def conditions(report: Report) -> Iterator[str]:
    """How the check was run. These sentences, like `limits`, hold no text of the user's."""
    yield _SELECTORS[report.selector if report.network else freedom(report.rulebook)]
    if guards := guards_text(report.rulebook):
        yield f"The model is taken to enforce the rulebook's guards: {guards}."
    if not report.groups:
        yield "The rulebook's groups were ignored."
    elif groups := report.rulebook.groups:
        yield f"The model is taken to enforce the rulebook's {counted(len(groups), 'group')}."
    vacuity = "fails" if report.strict else "is only a warning"
    yield f"The engine was {report.engine}. A vacuous property {vacuity}."


def limits(report: Report) -> Iterator[str]:
    """What the verdicts do not show."""
    if report.rulebook.caveat:
        yield report.rulebook.caveat
    if report.errors is None:
        yield _CONCEPTS_AS_GIVEN
    else:
        yield (
            "Properties are read on the true concepts, and decisions follow perceived ones "
            f"with up to {counted(report.errors, 'error')}. How often errors occur is not shown."
        )
    if any(result.kind == "cover" for result in report.results):
        yield _COVERS[report.selector]


def distinct(names: Iterable[str]) -> Iterator[str]:
    """Names with a number after each repeat, for readers that keep one test of each name."""
    taken: set[str] = set()
    for name in names:
        unique, number = name, 1
        while unique in taken:
            unique = f"{name} ({(number := number + 1)})"
        taken.add(unique)
        yield unique
