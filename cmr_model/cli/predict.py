"""`cmr-model predict`."""

from __future__ import annotations

import json
import math
from collections.abc import Iterator
from dataclasses import asdict, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from cmr_model.cli import options, own_encoder, senn
from cmr_model.cli.deciding import has_rules, load_model, overriding
from cmr_model.cli.options import PATH, Options
from cmr_model.cli.reporting import say, warn
from cmr_model.runtime.replacing import require_replaceable
from cmr_verify import InputError, Report, Rulebook
from cmr_verify.cli.toolkit import facts_text, report_document
from cmr_verify.toolkit import (
    VERSION_COLUMN,
    Decision,
    column_of,
    format_rule,
    format_veto,
    some_of,
    write_trace,
)

if TYPE_CHECKING:
    from cmr_model import Predictions
    from cmr_model.core.samples import Raw


@click.command()
@click.argument("run", type=PATH, metavar="DIR")
@click.argument("data", type=PATH, metavar="INPUT")
@click.option("--trace", type=PATH, metavar="FILE.csv", help="Also write a trace for the verifier.")
@options.output_format
@options.requirement
@options.deciding
@options.layout
@own_encoder.option
def predict(
    run: Path,
    data: Path,
    trace: Path | None,
    output_format: str,
    requirement: Options,
    deciding: Options,
    layout: Options,
    encoder_from: str | None,
) -> int:
    """Decide on each row of INPUT with the run in DIR, and give the rule or the relevances.

    A row that cannot be read is named, the others are decided, and the exit status is 2.
    """
    from cmr_model.runtime import sources

    if trace:
        if trace.exists() and data.exists() and trace.samefile(data):
            raise InputError(f"--trace would overwrite the input, {data}")
        require_replaceable(trace, VERSION_COLUMN, "--trace", "trace")
    encoder = own_encoder.build(encoder_from)
    model = load_model(run, deciding, trace, encoder=encoder, **requirement)
    examples, undecided = sources.decidable(model, data, layout, deciding["held_out"])
    overrides = overriding(examples, data, deciding)
    predictions = model.predict(examples, **overrides)
    listed = [{"row": row, "reason": reason} for row, reason in undecided.items()]
    more = {"undecided": listed} if listed else {}
    if has_rules(model):
        if trace:
            _write_trace(trace, model, predictions, examples.raw, bool(overrides))
        _show(model, predictions, output_format, more)
    else:
        senn.show_explanations(model, predictions, output_format, more)
    if undecided:
        share = f"{len(undecided):,} of {len(undecided) + len(examples):,}"
        say(*(f"error: {data}, row {row}, {why}" for row, why in undecided.items()), err=True)
        say(f"no decision on {share} rows; correct them, or pass --skip-row", err=True)
    return 2 if undecided else 0


def _write_trace(
    trace: Path, model: Any, predictions: Predictions, raw: Raw, overridden: bool
) -> None:
    """With the raw numbers that a required file compares between cuts, if they decided."""
    files = model._proof.files if model._proof and not overridden else ()
    statements = (each for file in files for each in (*file.assumptions, *file.checks))
    parts = (part for each in statements for part in (each, *each.given))
    compared = {column_of(name) for part in parts for name in part.thresholds}
    numbers = {name: raw.numbers[name].tolist() for name in raw.numbers if name in compared}
    write_trace(trace, model.rulebook, predictions.decisions(), numbers)
    if unread := [name for name, rows in raw.unread.items() if rows.any()]:
        warn(f"the trace has made-up values where the input has none, for {some_of(unread, 5)}")


def _show(model: Any, predictions: Predictions, output_format: str, more: Options) -> None:
    """The concepts of columns that no decision rests on are left out."""
    rulebook, proof, needed = model.rulebook, model.proof, model._needed()
    shown = predictions
    if needed is not None:
        kept = [name in needed for name in predictions.vocabulary.concepts]
        shown = replace(predictions, concepts=predictions.concepts & kept)
    if model._concepts_given:
        shown = replace(shown, concept_probabilities=None)
    if output_format == "text":
        _show_text(shown, rulebook)
    else:
        _show_json(shown, rulebook, proof, more)
    if proof is not None:
        warn(*dict.fromkeys(note for result in proof.results for note in result.warnings))
        if outside := int((~predictions.proved).sum()):
            share = f"{outside:,} of {len(predictions):,}"
            warn(f"an assumption fails on {share} decisions, and the proof says nothing of those")
    if predictions.safe is not None and (flagged := int((~predictions.safe).sum())):
        warn(f"{flagged:,} of {len(predictions):,} decisions are flagged as not safe")


def _show_text(predictions: Predictions, rulebook: Rulebook) -> None:
    exclusive, failed = predictions.vocabulary.exclusive, predictions.failed_assumptions
    for at, decision in enumerate(predictions.decisions()):
        say(*_explain(int(predictions.rows[at]), decision, rulebook, exclusive))
        if predictions.probability is not None and (
            decision.true - decision.concepts or not exclusive
        ):
            say(f"  probability: {min(predictions.probability[at], 0.99):.0%}")
        for each in failed[at] if failed else ():
            say(f"  NOT PROVED: the assumption {each.name} ({each.file}:{each.line}) fails here")
        if predictions.safe is not None and not predictions.safe[at]:
            say("  FLAGGED: the calibration does not show that it is safe")


def _show_json(
    predictions: Predictions, rulebook: Rulebook, proof: Report | None, more: Options
) -> None:
    rows = zip(
        predictions.rows.tolist(), predictions.decisions(), predictions.classes(), strict=True
    )
    entries = [
        {
            "row": row,
            **({"class": name} if predictions.vocabulary.exclusive else {}),
            "concepts": rulebook.in_order(decision.concepts),
            "selected": decision.selected,
            "tasks": decision.tasks,
        }
        for row, decision, name in rows
    ]
    if predictions.probability is not None:
        chances = zip(predictions.probability.tolist(), predictions.scores.tolist(), strict=True)
        for entry, (sure, scores) in zip(entries, chances, strict=True):
            by_task = zip(predictions.vocabulary.tasks, scores, strict=True)
            entry["probability"] = round(sure, 6)
            entry["probabilities"] = {task: round(score, 6) for task, score in by_task}
    if predictions.concept_probabilities is not None:
        rounded = predictions.concept_probabilities.astype(float).round(6).tolist()
        for entry, row in zip(entries, rounded, strict=True):
            entry["concept_probabilities"] = dict(zip(rulebook.concepts, row, strict=True))
    if predictions.safe is not None:
        for entry, safe in zip(entries, predictions.safe.tolist(), strict=True):
            entry["safe"] = safe
    head: dict[str, object] = {"format": "cmr-predictions", "version": 1, **more}
    if proof is not None:
        head["proof"] = report_document(proof)
        for entry, failed in zip(entries, predictions.failed_assumptions or (), strict=True):
            entry.update(proved=not failed, failed_assumptions=list(map(asdict, failed)))
    lines = ",\n".join(map(json.dumps, entries))
    say(f'{json.dumps(head)[:-1]}, "decisions": [\n{lines}\n]}}')


def _explain(row: int, decision: Decision, rulebook: Rulebook, exclusive: bool) -> Iterator[str]:
    true = [task for task, value in decision.tasks.items() if value]
    if not exclusive:
        verdict = ", ".join(f"{t}: {'yes' if t in true else 'no'}" for t in decision.tasks)
    elif len(true) == 1:
        verdict = true[0]
    else:
        verdict = f"no decision: {'several classes are' if true else 'no class is'} true"
    yield f"row {row}: {verdict}"
    yield f"  concepts: {', '.join(_true_concepts(decision, rulebook)) or 'none is true'}"
    chosen = {task.name: task.rule_by_id[decision.selected[task.name]] for task in rulebook.tasks}
    to_beat = min((chosen[task].priority for task in true), default=-math.inf)
    for task in rulebook.tasks:
        name, rule = task.name, chosen[task.name]
        if exclusive and name not in true and not task.vetoes:
            continue
        firing = [each for each in task.rules if each.fires(decision.true)]
        if veto := next((each for each in task.vetoes if each.fires(decision.true)), None):
            if not exclusive or any(each.priority >= to_beat for each in firing):
                yield f"  ruled out: {format_veto(name, veto, rulebook.groups)}"
        elif name in true or not exclusive:
            outcome = "fires" if name in true else "does not fire"
            plain = f"  rule {rule.id} {outcome}: {format_rule(name, rule, rulebook.groups)}"
            yield f"  no rule of {name} fires" if rule.never and not firing else plain


def _true_concepts(decision: Decision, rulebook: Rulebook) -> Iterator[str]:
    """With the thresholds of one quantity as a range."""
    for concept in rulebook.in_order(decision.concepts):
        group = rulebook.group_of.get(concept)
        if group is None or group.kind != "ordered":
            yield concept
        elif concept == group.concepts[0]:
            yield facts_text({name: name in decision.concepts for name in group.concepts}, rulebook)
