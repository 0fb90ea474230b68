"""What the commands print: results on standard output, warnings on standard error."""

import shlex
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import click

from cmr_model.core.errors import Note
from cmr_model.core.evaluation import Evaluation, Scores
from cmr_model.core.progress import is_main_process
from cmr_verify import Rulebook
from cmr_verify.toolkit import (
    clauses_of,
    condition_text,
    counted,
    harmless,
    listing_lines,
    listings,
    outcome_text,
)

_MOST_LISTS, _MOST_LINES = 10, 60  # that `train` prints, and of each list


def say(*lines: str, err: bool = False) -> None:
    """Print lines, once however many processes there are."""
    if lines and is_main_process():
        click.echo(harmless("\n".join(lines)), err=err)


def warn(*notes: str) -> None:
    """Print warnings."""
    say(*(f"warning: {note}" for note in notes), err=True)


@contextmanager
def printing_notes() -> Iterator[None]:
    """Print each `Note` as it is made. Other warnings go their usual way."""
    usual = warnings.showwarning

    def show(message: Warning | str, category: type[Warning], *rest: Any, **named: Any) -> None:
        warn(str(message)) if category is Note else usual(message, category, *rest, **named)

    with warnings.catch_warnings(action="always", category=Note):
        warnings.showwarning = show
        yield


def rule_lines(rulebook: Rulebook, folder: Path) -> list[str]:
    """The lines that decide, and an empty one. A long choice of a network is left to `show`."""
    shown, hidden = [], 0
    for listing in listings(rulebook):
        lines = [line for line in listing.lines if line.kind != "may"]
        if any(line.kind != "choice" for line in lines):
            if not rulebook.has_classifier and len(listing.lines) <= _MOST_LINES:
                lines = list(listing.lines)
            elif not rulebook.has_classifier:
                hidden += len(listing.lines) - len(lines)
            shown.append(listing._replace(lines=tuple(lines[:_MOST_LINES])))
            hidden += len(lines[_MOST_LINES:])
    hidden += sum(len(listing.lines) for listing in shown[_MOST_LISTS:])
    if not shown:
        return []
    from cmr_model.model.runs import RULEBOOK  # It is slow to import.

    path = shlex.quote(str(folder / RULEBOOK))
    more = [f"… {counted(hidden, 'line')} left out: see cmr-verify show {path}"] * bool(hidden)
    return [*listing_lines(rulebook, shown[:_MOST_LISTS]), *more, ""]


def summary(evaluation: Scores, what: str = "examples") -> list[str]:
    """The figures of all tasks together."""
    figures = {what: f"{evaluation.examples:,}", "accuracy": _percent(evaluation.accuracy)}
    if isinstance(evaluation, Evaluation) and evaluation.rules_only_accuracy is not None:
        figures["rules-only accuracy"] = _percent(evaluation.rules_only_accuracy)
    figures["AUC"] = _percent(evaluation.auc)
    if rarest := [task.positives for task in evaluation.tasks if task.auc is not None]:
        least = min(*rarest, *(evaluation.examples - count for count in rarest))
        figures["AUC"] += f", with {counted(least, 'row')} in the rarest class"
    if isinstance(evaluation, Evaluation) and evaluation.concept_accuracy is not None:
        labels, rows = evaluation.concept_labels, evaluation.concept_examples
        basis = f"of {counted(labels, 'label')} in {counted(rows, 'row')}"
        figures["concept accuracy"] = f"{_percent(evaluation.concept_accuracy)} {basis}"
    if isinstance(evaluation, Evaluation) and evaluation.undecided:
        figures["no decision"] = f"{evaluation.undecided:,}"
    if isinstance(evaluation, Evaluation) and evaluation.no_class is not None:
        several = evaluation.several_classes
        figures["abstentions"] = f"{evaluation.no_class:,} with no class, {several:,} with several"
    return [f"{name:<21}{value}" for name, value in figures.items()]


def details(evaluation: Scores, rulebook: Rulebook | None) -> Iterator[str]:
    """The figures of each concept, each task and each rule."""
    concepts = evaluation.concepts if isinstance(evaluation, Evaluation) else ()
    yield from [""] * bool(concepts)
    for each in concepts:
        yield (
            f"concept {each.name}: {each.positives:,} positive, recall {_percent(each.recall)}, "
            f"precision {_percent(each.precision)} of {each.predicted:,} predicted"
        )
    for score in evaluation.tasks:
        yield (
            f"\n{score.name}: {score.positives:,} positive, recall {_percent(score.recall)}, "
            f"precision {_percent(score.precision)} of {score.predicted:,} predicted, "
            f"AUC {_percent(score.auc)}"
        )
        if rulebook is None:
            continue
        task = rulebook.task(score.name)
        for rule, use in zip(task.rules, score.rules, strict=True):
            condition = condition_text([frozenset(clauses_of(rule, rulebook))])
            when = f" when {condition}" * bool(condition)
            yield f"  [{rule.id}] {outcome_text(task.name, not rule.never)}{when}"
            line = f"      selected {use.selected:,}, said yes {use.fired:,}"
            if use.fired:
                rows = ", ".join(map(str, use.rows))
                line += f", precision {_percent(use.precision)}, for example rows {rows}"
            yield line


def _percent(value: float | None) -> str:
    return "undefined" if value is None else f"{value:.2%}"
