"""Misperceptions in words."""

from collections.abc import Iterator, Sequence

from cmr_verify.checking.results import Hazard, Misperception
from cmr_verify.reports.words import bindings_text, counted, facts_text, input_text, why_false
from cmr_verify.rulebook.model import Rulebook
from cmr_verify.rulebook.names import readable_name

_MOST = 20
_MOST_WITNESSES = 3


def error_text(error: Misperception, rulebook: Rulebook) -> str:
    """`pedestrian missed`, `"shape=octagon" taken for "shape=circle"`."""
    group = rulebook.group_of.get(error.concepts[0])
    if group and group.kind == "ordered":
        sides = ({c: c in side for c in error.concepts} for side in (error.true, error.perceived))
        return " taken for ".join(facts_text(values, rulebook) for values in sides)
    true, perceived = ("".join(map(readable_name, side)) for side in (error.true, error.perceived))
    if true and perceived:
        return f"{true} taken for {perceived}"
    return f"{true} missed" if true else f"{perceived} falsely seen"


def hazard_text(hazard: Hazard, rulebook: Rulebook) -> str:
    """All of a hazard's errors."""
    errors = " and ".join(error_text(error, rulebook) for error in hazard.errors)
    return errors or "none is needed: it fails with every concept perceived rightly"


def hazard_lines(hazards: Sequence[Hazard], rulebook: Rulebook) -> Iterator[str]:
    """The first hazards, and the witnesses of the very first."""
    for place, hazard in enumerate(hazards[:_MOST]):
        yield hazard_text(hazard, rulebook)
        if hazard.errors and place < _MOST_WITNESSES:
            theory = rulebook.with_thresholds(hazard.witness.thresholds)
            decision = hazard.witness.decision
            yield f"    truly {input_text(decision.concepts, theory.concepts, theory)}"
            instance = f"for {bindings_text(hazard.bindings)}: " * bool(hazard.bindings)
            yield f"    {instance}{why_false(hazard.instance, theory, decision)}"
    if more := hazards[_MOST:]:
        yield f"and {counted(len(more), 'more hazard')}: see the JSON"
