"""What a run records of the concept labels that it was trained on, and how reports say it."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

from cmr_verify.toolkit import column_of, some_of

COUNTS, MODEL_LABELLED = "concept_labels", "model_labelled"  # keys of a run's provenance


def label_facts(provenance: Mapping[str, Any]) -> dict[str, str]:
    """How many training rows had a label of each concept, if the `provenance` says."""
    facts, guessed = {}, provenance.get(MODEL_LABELLED, {})
    if counts := provenance.get(COUNTS):
        facts["real concept labels"] = _by_column(counts)
    if guessed.get("rows"):
        facts["model-labelled"] = f"{_by_column(guessed['rows'])}, by {guessed['by']}"
    return facts


def _by_column(counts: Mapping[str, int]) -> str:
    if len(counts) > 1 and len(set(counts.values())) == 1:
        return f"{max(counts.values()):,} for each of {some_of(counts, 3)}"
    rarest_first = sorted(counts, key=lambda name: counts[name])
    return some_of((f"{name} {counts[name]:,}" for name in rarest_first), 20)


def model_labelled_note(concepts: Sequence[str], measured: Collection[str] = ()) -> str:
    """What a report says of model-labelled `concepts`. It has real labels of the `measured`."""

    def columns(names: Sequence[str]) -> str:
        return some_of(dict.fromkeys(column_of(name) or name for name in names))

    fact = f"the concepts of {columns(concepts)} were model-labelled in training"
    if not (unmeasured := [name for name in concepts if name not in measured]):
        return f"{fact}; the figures here rest on real labels alone"
    which = (
        "their accuracy" if len(unmeasured) == len(concepts) else f"that of {columns(unmeasured)}"
    )
    return f"{fact}, and {which} is unmeasured here: give `evaluate` or `assure` real labels"
