"""A rulebook with a second copy of its concepts: the true ones, beside those that it perceives."""

from collections.abc import Iterable
from dataclasses import replace

from cmr_verify.logic.formula import Formula, atom, substitute
from cmr_verify.rulebook.model import Group, Rulebook


class Perception:
    """In `rulebook`, rules read the concepts under their own names. Copies meet the groups."""

    def __init__(self, theory: Rulebook) -> None:
        names = [*theory.concepts, *(group.name for group in theory.groups)]
        taken, mark = {*theory.position, *names}, "'"
        while any(name + mark in taken for name in names):
            mark += "'"
        self.true_name = {concept: concept + mark for concept in theory.concepts}
        copies = (
            Group(
                g.name + mark,
                g.kind,
                tuple(c + mark for c in g.concepts),
                g.missing and g.missing + mark,
            )
            for g in theory.groups
        )
        self.rulebook = replace(
            theory,
            concepts=(*theory.concepts, *self.true_name.values()),
            groups=(*theory.groups, *copies),
            definitions={},  # A derived number may be misperceived like any other.
        )

    def on_truth(self, formulas: Iterable[Formula], concepts: Iterable[str]) -> list[Formula]:
        """Formulas, which must be free of `fires`, with these concepts read as they truly are."""
        copies = {atom(concept): atom(self.true_name[concept]) for concept in concepts}
        return [substitute(formula, copies) for formula in formulas]
