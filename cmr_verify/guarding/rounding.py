"""Constants between cuts. A guard reads only the cuts, so it must be right all the way between."""

from collections.abc import Iterator
from itertools import groupby

from cmr_verify.logic.cnf import conjuncts
from cmr_verify.logic.formula import (
    FALSE,
    TRUE,
    Formula,
    atom,
    conjunction,
    disjunction,
    parts,
    substitute,
)
from cmr_verify.rulebook.model import Group, Rulebook

_Case = dict[Formula, Formula]


def rounded(formula: Formula, theory: Rulebook) -> Formula:
    """Over the real cuts, true where the formula is true wherever between them its numbers lie."""
    added = [p.label for p in parts([formula]) if p.op == "name" and p.label in theory.added]
    for group in dict.fromkeys(theory.group_of[name] for name in added):
        formula = _in_every_case(formula, list(_cases(group, set(added), theory)))
    return formula


def _cases(group: Group, used: set[str], theory: Rulebook) -> Iterator[_Case]:
    """For each place between two cuts, what the added thresholds are in terms of those cuts.

    A number lies in one range, so one case can stand for a place in each of them.
    """
    chain = [name for name in group.concepts if name in used or name not in theory.added]
    ranges: list[tuple[Formula, list[str], Formula]] = []
    below = ~atom(group.missing) if group.missing else TRUE
    between: list[str] = []
    for is_added, run in groupby(chain, theory.added.__contains__):
        names = list(run)
        if is_added:
            between = names
        else:
            ranges.append((below, between, atom(names[0])))
            below, between = atom(names[-1]), []
    ranges.append((below, between, FALSE))
    for reached in range(1 + max(len(names) for _, names, _ in ranges)):
        yield {
            atom(name): low if place < reached else high
            for low, names, high in ranges
            for place, name in enumerate(names)
        }


def _in_every_case(formula: Formula, cases: list[_Case]) -> Formula:
    """Only the smallest parts are copied for each case, or many numbers would multiply."""
    required = []
    for part, value in conjuncts(formula):
        ways = [~way if sign else way for way, sign in conjuncts(~part if value else part)]
        touched = [way for way in ways if not cases[0].keys().isdisjoint(parts([way]))]
        if len(touched) == 1 < len(ways):
            always = _in_every_case(touched[0], cases)
        else:
            always = conjunction(substitute(disjunction(touched), dict(case)) for case in cases)
        required.append(disjunction([always, *(way for way in ways if way not in touched)]))
    return conjunction(required)
