"""Properties as they are read on one row: on its true concepts, and the model's own decisions."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

from cmr_model.assurance.worlds import factors_of
from cmr_verify import Formula, Rulebook
from cmr_verify.toolkit import (
    TRUE,
    Factor,
    PropertyFile,
    Scope,
    Statement,
    conjunction,
    disjunction,
    theory_for,
    without_fires,
)


@dataclass(frozen=True)
class Requirement:
    """A property of one input. Its formulas are free of `fires`."""

    statement: Statement
    theory: Rulebook  # with the thresholds that its comparisons add
    assumed: Formula
    fails: Formula  # the assumptions hold, and some instance does not
    passes: Formula  # the assumptions, some premise and every instance hold
    factors: tuple[Factor, ...]  # of the model's own concepts: those that it reads

    @classmethod
    def of(cls, statement: Statement, file: PropertyFile, rulebook: Rulebook) -> Self:
        """One statement, under the assumptions of its file and its own."""
        theory = theory_for([*file.assumptions, statement], rulebook)
        claims = list(statement.instances.formulas)
        given = conjunction(each.formula for each in (*file.assumptions, *statement.given))
        supposed = disjunction(dict.fromkeys(map(_applies, claims)))
        assumed, applies, holds = (
            without_fires(formula, theory) for formula in (given, supposed, conjunction(claims))
        )
        read = factors_of(Scope([assumed, holds], theory).direct, theory)
        own = (name for factor in read for name in factor.members if name not in theory.added)
        factors = tuple(factors_of(own, rulebook))
        return cls(statement, theory, assumed, assumed & ~holds, assumed & applies & holds, factors)


def _applies(claim: Formula) -> Formula:
    """Where some premise is true. Claims that `&` joins count as a `forall`'s instances do."""
    if claim.op == "and":
        return disjunction(map(_applies, claim.args))
    return claim.args[0] & _applies(claim.args[1]) if claim.op == "implies" else TRUE


def requirements_of(files: Iterable[PropertyFile], rulebook: Rulebook) -> list[Requirement]:
    """One row cannot break a cover, or a property of two inputs."""
    return [
        Requirement.of(statement, file, rulebook)
        for file in files
        for statement in file.checks
        if statement.kind == "property" and not statement.relates_two_inputs
    ]
