"""Witnesses about imported trees as rows, which can be put to the model in its own library."""

from dataclasses import replace

from cmr_verify.checking.results import Result, Witness
from cmr_verify.rulebook.model import Rulebook
from cmr_verify.trees.values import example

_NO_ROW = "no row of float64 numbers was found in the witness's ranges, which may be too narrow"


def with_rows(result: Result, rulebook: Rulebook) -> Result:
    """The result, with a value for each feature in each of its witnesses."""

    def filled(witness: Witness | None) -> Witness | None:
        if witness is None:
            return None
        row = example(
            rulebook.with_thresholds(witness.thresholds), witness.decision.concepts, witness.values
        )
        return replace(witness, row=row, other=filled(witness.other))

    first = filled(result.witness)
    further = tuple(replace(each, witness=filled(each.witness)) for each in result.further)
    result = replace(result, witness=first, further=further)
    is_rowless = first and (first.row is None or (first.other and first.other.row is None))
    return result.warned(_NO_ROW) if is_rowless else result
