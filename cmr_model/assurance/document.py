"""The model document: one HTML file that needs no network and runs no script. See page/."""

from collections import Counter
from functools import partial

import numpy as np

from cmr_model.assurance import judging, words
from cmr_model.assurance.cases import case
from cmr_model.assurance.findings import Entry, Findings
from cmr_model.assurance.rates import interval
from cmr_model.assurance.record import Breaks
from cmr_model.core.group_ratios import DecisionRatios, GroupRatio
from cmr_verify.toolkit import (
    counterexample_fields,
    hazard_text,
    listings,
    outcome_text,
    render_page,
)

START = "<!DOCTYPE html>\n<!-- cmr-assurance -->"


def render(found: Findings) -> str:
    """The page of what `assure` has `found`."""
    standings = judging.standings(found)
    names = Counter(each.entry.proof.name for each in standings)
    page = render_page(
        __package__,
        "document.html",
        found=found,
        standings=standings,
        headline=judging.headline(found, standings),
        judging=judging,
        words=words,
        listings=listings(found.proof.rulebook, found.measured),
        anchors={
            each.entry.proof.name: f"requirement-{each.number}"
            for each in standings
            if names[each.entry.proof.name] == 1
        },
        accuracy_interval=_accuracy_interval(found),
        commonest=_commonest(found),
        widest_gap=_widest_gap(found),
        decision_text=partial(_decision_text, found),
        breaks_of=partial(_breaks_of, found),
        case=partial(case, found),
        counterexample_fields=counterexample_fields,
        hazard_text=hazard_text,
    )
    return f"{START}\n{page}"


def _accuracy_interval(found: Findings) -> tuple[float, float] | None:
    if (scores := found.evaluation) is None:
        return None
    return interval(round(scores.accuracy * scores.examples), scores.examples, found.confidence)


def _commonest(found: Findings) -> float | None:
    """The accuracy of always giving the commonest labels, if every row has all of its own."""
    if np.isnan(found.labels).any():
        return None
    return float(np.unique(found.labels, axis=0, return_counts=True)[1].max() / len(found.labels))


def _decision_text(found: Findings, decision: str) -> str:
    """A task, or `!` and a task, as the rules spell it."""
    is_task = decision in found.predictions.vocabulary.tasks
    return outcome_text(decision if is_task else decision[1:], is_task)


def _widest_gap(found: Findings) -> tuple[str, DecisionRatios, GroupRatio] | None:
    """The group that most surely gets some decision less often than another, if any does."""
    gaps = [
        (column, decision, group)
        for column, ratios, _ in found.groups
        for decision in ratios.decisions
        for group in decision.groups
        if group.high is not None and group.high < 1
    ]
    return min(gaps, key=lambda gap: gap[2].high or 0, default=None)


def _breaks_of(found: Findings, entry: Entry) -> Breaks | None:
    """Training knew a statement by its name, which another file may have too."""
    comparison, name = found.training.comparison, entry.proof.name
    namesakes = [e for e in found.entries if e.context.is_enforced and e.proof.name == name]
    if comparison is None or not entry.context.is_enforced or namesakes[1:]:
        return None
    return next((each for each in comparison.breaks if each.name == name), None)
