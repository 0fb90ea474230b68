"""What the notation of a statement means, for a reader who has never seen the language."""

import re
from collections.abc import Iterable, Sequence

from cmr_verify.checking.results import Report, Result
from cmr_verify.language.shorthands import Shorthand
from cmr_verify.logic.pairs import CROSSING, TRENDS, group_of_item, operands
from cmr_verify.reports.words import brief
from cmr_verify.rulebook.model import Rulebook
from cmr_verify.rulebook.names import format_name

# An example, what it means, and a pattern for all the spellings that call for it.
_SYMBOLS = (
    ("A -> B", "If A, then B. It demands nothing where A is false.", r"(?<!<)[-=]>|[→⇒]"),
    ("A & B", "A and B", r"[&∧]"),
    ("A | B", "A or B, or both", r"[|∨]"),
    ("!A", "Not A. It may also be written ~A.", r"!(?!=)|[~¬]"),
    ("A <-> B", "A and B are both true, or both false.", r"<[-=]>|[↔⇔]"),
    ("A ^ B", "A or B, but not both", r"[\^⊕]|\bxor\b"),
    ("x == a", "x has the value a.", r"=="),
    ("x != a", "x does not have the value a. A blank does not have it either.", r"!="),
    ("x >= 5", "x is 5 or more. A blank is neither above nor below any number.", r">="),
    ("x <= 5", "x is 5 or less. A blank is neither above nor below any number.", r"<=(?!>)"),
    ("x in [a, b]", "x is a or b.", r"\bin\s*\["),
    ("missing(x)", "x is blank.", r"\bmissing\s*\("),
    ("group(x)", "All the values of x", r"\bgroup\s*\("),
    ("given A: B", "B is demanded only of inputs that meet A.", r"^given\b"),
    ("forall x in S: A", "A is true for every x in S. Each x is one instance.", r"\bforall\b|∀"),
    ("exists x in S: A", "A is true for at least one x in S.", r"\bexists\b|∃"),
    ("d_{x}", "The name with the value of x put in", r"\{"),
    ("at_most(2, A, B, C)", "No more than 2 of these are true.", r"\bat_most\s*\("),
    ("at_least(2, A, B, C)", "2 or more of these are true.", r"\bat_least\s*\("),
    ("exactly(2, A, B, C)", "2 of these are true, and no more.", r"\bexactly\s*\("),
    ("any(A, B)", "At least one of these is true.", r"\bany\s*\("),
    ("all(A, B)", "All of these are true.", r"\ball\s*\("),
    ("selected(y, 2)", "The model picks rule 2 to decide y.", r"\bselected\s*\("),
    ("fires(y, 2)", "The conditions of rule 2 of y are met, picked or not.", r"\bfires\s*\("),
)
_IN_QUOTES = (
    '"job=clerk"',
    "One name, in quotes because of its characters. This one is true where job is clerk.",
)
_QUOTED = re.compile(r'"(?:[^"\\]|\\.)*"')


def symbols(report: Report, *more: str) -> list[tuple[str, str]]:
    """Each symbol that the `report`'s statements or `more` texts use, with its meaning."""
    assumptions = (each for file in report.files for each in file.assumptions)
    written = [each.text for each in report.results] + [each.text for each in assumptions]
    written += [each.text for each in shorthands(report)]
    text, quoted = _QUOTED.subn('""', "\n".join([*written, *more]))
    used = (entry for entry in _SYMBOLS if re.search(entry[2], text, re.IGNORECASE | re.MULTILINE))
    return [(example, meaning) for example, meaning, _ in used] + [_IN_QUOTES] * bool(quoted)


def shorthands(report: Report) -> list[Shorthand]:
    """Every name that the `report`'s files define."""
    return list(dict.fromkeys(each for file in report.files for each in file.shorthands))


def demand(result: Result, rulebook: Rulebook) -> str | None:
    """What a cover, or a property of two inputs, asks of the `rulebook`'s model, in words."""
    if result.kind == "cover":
        return "This must be possible: at least one input must be able to make it true."
    if (relation := result.relation) is None:
        return None
    subject, concepts = operands(relation)
    outcome, items = brief(subject), _items(concepts, rulebook)
    if relation.op in TRENDS:
        turn = "true to false" if relation.op == "increasing" else "false to true"
        said = f"{_rise(concepts, items[0], relation.label == CROSSING, rulebook)}, with all else "
        said += f"the same, must never turn {outcome} from {turn}."
    elif relation.op == "independent":
        said = f"Two inputs that differ only in {_listed(items)} must get the same answer for "
        said += f"{outcome}. Other facts that go along with these may still change it."
    else:
        said = f"No rule or veto behind {outcome} may depend on {_listed(items)}. "
        said += "This does not cover the choice among the rules."
    if result.text.lower().startswith("given"):
        said += " Both inputs must meet the condition after given."
    if result.instances > 1:
        said += f" That is the first of its {result.instances:,} instances."
    return said


def _rise(concepts: Sequence[str], item: str, is_crossing: bool, rulebook: Rulebook) -> str:
    group = group_of_item(concepts[0], rulebook)
    if group and group.kind == "ordered" and set(group.concepts) <= {*concepts} and not is_crossing:
        return f"Raising {item}"
    return f"Making {' or '.join(map(format_name, concepts))} true"


def _items(concepts: Sequence[str], rulebook: Rulebook) -> list[str]:
    """A group that is listed whole goes by its name."""
    listed, names = set(concepts), []
    for concept in concepts:
        group = group_of_item(concept, rulebook)
        names.append(group.name if group and listed.issuperset(group.concepts) else concept)
    return list(map(format_name, dict.fromkeys(names)))


def _listed(items: Iterable[str]) -> str:
    *first, last = items
    return f"{', '.join(first)} or {last}" if first else last
