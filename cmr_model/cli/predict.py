"""`cmr-model predict`."""

import json
from collections.abc import Iterator
from pathlib import Path

import click

from cmr_model.cli import options, sources
from cmr_model.cli.options import PATH, Options
from cmr_model.cli.reporting import say
from cmr_verify import InputError, Rulebook
from cmr_verify.language.rules import format_rule
from cmr_verify.reports.words import facts_text
from cmr_verify.rulebook.model import Decision
from cmr_verify.traces import write_trace


@click.command()
@click.argument("run", type=PATH, metavar="DIR")
@click.argument("data", type=PATH, metavar="INPUT")
@click.option("--trace", type=PATH, metavar="FILE.csv", help="Also write a trace for the verifier.")
@options.output_format
@options.deciding
@options.layout
def predict(
    run: Path,
    data: Path,
    trace: Path | None,
    output_format: str,
    deciding: Options,
    layout: Options,
) -> None:
    """Decide on each row of INPUT with the run in DIR, and give the concepts and the rule."""
    if trace and trace.exists() and data.exists() and trace.samefile(data):
        raise InputError(f"--trace would overwrite the input, {data}")
    reasoner, examples, known = sources.prepare_decisions(run, data, layout, deciding)
    predictions, rulebook = reasoner.predict(examples, known), reasoner.rulebook
    exclusive = reasoner.vocabulary.exclusive
    if trace:
        write_trace(trace, rulebook, predictions.decisions())
    rows = zip(predictions.rows.tolist(), predictions.decisions(), strict=True)
    if output_format == "text":
        for row, decision in rows:
            say(*_explain(row, decision, rulebook, exclusive))
        return
    entries = [
        {
            "row": row,
            **({"class": name} if exclusive else {}),
            "concepts": rulebook.in_order(decision.concepts),
            "selected": decision.selected,
            "tasks": decision.tasks,
        }
        for (row, decision), name in zip(rows, predictions.classes(), strict=True)
    ]
    lines = ",\n".join(map(json.dumps, entries))
    say(f'{{"format": "cmr-predictions", "version": 1, "decisions": [\n{lines}\n]}}')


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
    for task in true if exclusive else decision.tasks:
        rule = rulebook.task(task).rule_by_id[decision.selected[task]]
        outcome = "fires" if task in true else "does not fire"
        yield f"  rule {rule.id} {outcome}: {format_rule(task, rule, rulebook.groups)}"


def _true_concepts(decision: Decision, rulebook: Rulebook) -> Iterator[str]:
    """With the thresholds of one quantity as a range."""
    for concept in rulebook.in_order(decision.concepts):
        group = rulebook.group_of.get(concept)
        if group is None or group.kind != "ordered":
            yield concept
        elif concept == group.concepts[0]:
            yield facts_text({name: name in decision.concepts for name in group.concepts}, rulebook)
