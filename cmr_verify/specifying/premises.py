"""What a proof takes for granted of a row. A row that does not meet it must get no decision."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from itertools import product
from math import prod
from typing import Any, NamedTuple

from numpy.typing import NDArray

from cmr_verify import flags
from cmr_verify.encoding.theory import without_fires
from cmr_verify.errors import UnknownError
from cmr_verify.language.properties import PropertyFile, Statement
from cmr_verify.logic.formula import FALSE, TRUE, Formula, atom, conjunction, substitute
from cmr_verify.logic.ranges import MOST_PLACINGS, somewhere
from cmr_verify.logic.scope import Scope
from cmr_verify.logic.selecting import Mask, packed, unpacked
from cmr_verify.logic.tables import Inputs
from cmr_verify.rulebook.model import Rulebook
from cmr_verify.rulebook.numbers import Number, column_of, missing_name
from cmr_verify.specifying.requirements import Decided, Requirement, decision_of, requirements_of


class Condition(NamedTuple):
    """An assumption as a program can test it, and what to say where it is false."""

    formula: Formula  # of concepts, tasks, `selected`, and thresholds of the raw numbers
    reason: str


class Premises:
    """Of some property files that were read about a rulebook."""

    def __init__(self, files: Sequence[PropertyFile], rulebook: Rulebook) -> None:
        self.files, self.rulebook = files, rulebook
        self.assumptions = [each for file in files for each in file.assumptions]

    def require_testable(self) -> None:
        """Refuse an assumption with arithmetic that the model does not compute for a row."""
        for each in self.assumptions:
            if lacking := set(map(column_of, each.thresholds)) - self.rulebook.numbers.keys():
                fact = f"the model does not compute {min(map(str, lacking))}, and cannot test this"
                raise each.source.error(each.at, fact, f"train on a table with {flags.enforce}")

    @cached_property
    def requirements(self) -> list[Requirement]:
        """The properties that one row can break."""
        return requirements_of(self.files, self.rulebook)

    @cached_property
    def concepts(self) -> frozenset[str]:
        """Those that the assumptions and the properties of one input speak of."""
        checks = (each for file in self.files for each in file.checks)
        of_one = (e for e in checks if e.kind == "property" and not e.relates_two_inputs)
        return self._named([*self.assumptions, *of_one])

    @cached_property
    def named(self) -> frozenset[str]:
        """The concepts that any statement speaks of."""
        checks = (each for file in self.files for each in file.checks)
        return self._named([*self.assumptions, *checks])

    def passing_over_blanks(self) -> dict[str, list[str]]:
        """By the concept of a column's blank, the requirements that say nothing of it.

        They compare the column, and their file nowhere says what a blank is to bring about.
        """
        found: dict[str, list[str]] = {}
        for file in self.files:
            for each in file.checks:
                if each.kind == "property" and not each.relates_two_inputs:
                    named = {column_of(c) or c for c in self._named([each])} - file.blanks_named
                    for flag in map(missing_name, named):
                        found.setdefault(flag, []).append(each.name)
        return {name: found[name] for name in self.rulebook.concepts if name in found}

    @cached_property
    def compared_numbers(self) -> frozenset[str]:
        """The numbers that some statement compares between their cuts."""
        statements = (each for file in self.files for each in (*file.assumptions, *file.checks))
        parts = (part for each in statements for part in (each, *each.given))
        return frozenset(str(column_of(name)) for part in parts for name in part.thresholds)

    def failing(
        self, concepts: Mask, said: Decided, numbers: Mapping[str, NDArray[Any]]
    ) -> Iterator[tuple[Mask, str]]:
        """For each assumption, the rows on which it is false or may be, and what to say of them.

        Args:
            concepts: `[rows, concepts]`, in the order of the rulebook.
            said: The decisions on those rows.
            numbers: The raw numbers that are known, for a comparison between two cuts. Without
                its number, an assumption must be true throughout the row's range.
        """
        rulebook, size = self.rulebook, len(concepts)
        tables = {name: packed(concepts[:, rulebook.position[name]]) for name in self.assumed}

        def chosen(part: Formula) -> int:
            return packed(decision_of(part, said, rulebook))

        for each in self.assumptions:
            inputs = Inputs(rulebook.with_thresholds(each.thresholds), tables, size)
            yield unpacked(somewhere(~each.formula, inputs, chosen, numbers), size), _reason(each)

    def conditions(self, known: Collection[str]) -> Iterator[Condition]:
        """The same tests as formulas, where the raw numbers of these names are `known`."""
        for each in self.assumptions:
            theory = self.rulebook.with_thresholds(each.thresholds)
            formula = without_fires(each.formula, theory)
            unknown = {str(column_of(name)) for name in each.thresholds}.difference(known)
            choices = [_placings(theory.numbers[name], theory.added) for name in sorted(unknown)]
            if prod(map(len, choices)) > MOST_PLACINGS:
                fact = f"{each.name} splits a row into more than {MOST_PLACINGS:,} cases"
                raise UnknownError(fact, "split the statement, or compare at the cuts")
            cases = (
                substitute(formula, {name: value for part in case for name, value in part.items()})
                for case in product(*choices)
            )
            yield Condition(conjunction(cases), _reason(each))

    @cached_property
    def assumed(self) -> frozenset[str]:
        """The concepts that the assumptions speak of."""
        return self._named(self.assumptions)

    def _named(self, statements: Iterable[Statement]) -> frozenset[str]:
        """A comparison between two cuts stands for all cuts of its number and its columns."""
        rulebook, names = self.rulebook, set[str]()
        for part in (part for each in statements for part in (each, *each.given)):
            theory = rulebook.with_thresholds(part.thresholds)
            direct = Scope([part.formula], theory).direct
            numbers = {str(column_of(name)) for name in part.thresholds}
            for number in theory.definitions.keys() & set(map(column_of, direct)):
                numbers.update(theory.definitions[number].columns)
            names.update(direct, *(theory.numbers[number].cuts for number in numbers))
        return frozenset(names.intersection(rulebook.concepts))


def _reason(assumption: Statement) -> str:
    """It names no folder, since an exported file holds it."""
    file = assumption.source.name.rpartition("/")[2]
    return f"the assumption {assumption.name} ({file}:{assumption.line}) is not met"


def _placings(number: Number, added: frozenset[str]) -> list[dict[Formula, Formula]]:
    """In the k-th, a number reaches the first k of the `added` thresholds within its range."""
    bands: list[list[str]] = [[]]
    edges = [TRUE]  # Band i lies between the edges i and i + 1.
    for name in number.cuts:
        if name in added:
            bands[-1].append(name)
        else:
            bands.append([])
            edges.append(atom(name))
    edges.append(FALSE)
    return [
        {
            atom(name): edges[i] if rank < k else edges[i + 1]
            for i, band in enumerate(bands)
            for rank, name in enumerate(band)
        }
        for k in range(max(map(len, bands)) + 1)
    ]
