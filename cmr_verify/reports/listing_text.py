"""A rulebook as the text that `show` prints for people, and that `import` reads again."""

from collections.abc import Iterator, Sequence
from itertools import groupby

from cmr_verify.errors import harmless
from cmr_verify.language.rules import declarations
from cmr_verify.reports.clauses import outcome_text
from cmr_verify.reports.listing import Line, Listing, listings
from cmr_verify.rulebook.model import Rulebook
from cmr_verify.rulebook.names import readable_name
from cmr_verify.rulebook.numbers import column_of, decimal_text, missing_name, special_codes


def listing_text(rulebook: Rulebook) -> str:
    """The rules of a `rulebook`, and below them the declarations that importing needs."""
    lines = list(listing_lines(rulebook, listings(rulebook)))
    if declared := list(declarations(rulebook)):
        lines += ["", "# The inputs and the classes, which import needs. --full shows everything."]
    return "\n".join([*lines, *declared]) + "\n"


def listing_lines(rulebook: Rulebook, shown: Sequence[Listing]) -> Iterator[str]:
    """A legend, the `rulebook`'s derived numbers, and the listings that are `shown`."""
    head = [f"# {sentence}" for sentence in legend(rulebook, shown)]
    head += [f"number {readable_name(n)} = {each}" for n, each in rulebook.definitions.items()]
    yield from head
    for at, listing in enumerate(shown):
        yield from [""] * bool(at or head)
        is_set, title = len(listing.tasks) > 1, listing.title
        yield f"decide {readable_name(title) if is_set else f'whether {outcome_text(title)}'}"
        labels = [_ids_text(line.ids) for line in listing.lines]
        width = min(max(map(len, labels)), 9)
        for label, line in zip(labels, listing.lines, strict=True):
            remark = f"  # {said}" if (said := line_remark(line)) else ""
            indent = "  " * (line.kind == "may")
            yield f"{label:{width}}{' ' * bool(width)}{indent}{line.text}{remark}"


def legend(rulebook: Rulebook, shown: Sequence[Listing]) -> list[str]:
    """The sentences that a reader of the listings that are `shown` of a `rulebook` needs."""
    lines = [line for listing in shown for line in listing.lines]
    kinds, said = {line.kind for line in lines}, []
    if kinds - {"choice", "may"}:
        said.append("Read each list from the top. The first line that applies decides.")
    of_classes = (line for listing in shown if listing.tasks[1:] for line in listing.lines)
    if rules_out := any(line.kind == "never" for line in of_classes):
        said.append(
            'Among classes, a "never" line only rules its class out: read on, and pass over '
            "the lines that give that class."
        )
    choosing = {len(listing.tasks) > 1 for listing in shown if not listing.is_list}
    if "may" in kinds:
        said += _about_choices(rulebook, choosing)
    said += _about_blanks(rulebook)
    if on := next((listing.measured_on for listing in shown if listing.measured_on), None):
        said.append(
            f"Figures are of the {harmless(on)}: the share that a line decides"
            f"{' or rules a class out for' * rules_out}, "
            "and how often their label agrees."
        )
    return said


def _about_choices(rulebook: Rulebook, among_classes: set[bool]) -> Iterator[str]:
    if rulebook.has_classifier:
        yield 'Where the classifier chooses, the "may say" lines are the answers that it can give.'
        return
    yield 'The selector is a network that picks one "may say" line for each input, in no order.'
    if True in among_classes:
        yield "Among classes, it picks a line that applies."
    if False in among_classes:
        yield "For a yes or no, it can pick a line that does not apply, and then the answer is no."


def _about_blanks(rulebook: Rulebook) -> Iterator[str]:
    read = frozenset[str]().union(*(task.concepts for task in rulebook.tasks))
    columns = {column for column in map(column_of, read) if column}
    derived = [each for name, each in rulebook.definitions.items() if name in columns]
    columns.update(*(definition.columns for definition in derived))
    if any(missing_name(column) in rulebook.position for column in columns):
        yield 'Of a missing value, only "is missing", "!=" and "not in" are true.'
        if derived:
            yield "A derived number is missing where one of its columns is."
    flags = (c for c in rulebook.concepts if c in read and missing_name(c) in rulebook.position)
    if flag := next(flags, None):
        yield f'A missing yes or no counts as no, so "not {readable_name(flag)}" is true of it.'
    for name, number in rulebook.numbers.items():
        if name in columns and number.missing and (codes := special_codes(name, rulebook.concepts)):
            listed = ", ".join(map(decimal_text, codes))
            yield f"In {readable_name(name)}, these are codes and count as missing: {listed}."


def line_remark(line: Line) -> str:
    """The requirement and the figures of a `line`: `for minors; 1.2% of rows, 99% right`."""
    figures = []
    if line.tally and line.share is not None:
        rows = line.tally.rows
        few = f"{rows or 'no'} row{'s' * (rows != 1)}"
        figures.append(few if line.share < 0.001 else f"{percent_text(line.share, 1)} of rows")
    if line.precision is not None:
        figures.append(f"{percent_text(line.precision, 0)} right")
    parts = [line.requirement and f"for {line.requirement}", ", ".join(figures)]
    return "; ".join(filter(None, parts))


def percent_text(share: float, places: int) -> str:
    """A `share` with so many decimal `places`. Only all is 100%, and only none is 0%."""
    step = 10 ** -(places + 2)
    return f"{min(max(share, step), 1 - step) if 0 < share < 1 else share:.{places}%}"


def _ids_text(ids: Sequence[int]) -> str:
    """Rising ids, such as `[1, 3..5]`."""
    runs = ([n for _, n in run] for _, run in groupby(enumerate(ids), lambda e: e[1] - e[0]))
    texts = [f"{run[0]}..{run[-1]}" if run[1:] else str(run[0]) for run in runs]
    return f"[{', '.join(texts)}]" if texts else ""
