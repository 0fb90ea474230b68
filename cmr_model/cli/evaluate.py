"""`cmr-model evaluate`."""

import json
from dataclasses import asdict
from pathlib import Path

import click

from cmr_model.cli import options, own_encoder
from cmr_model.cli.deciding import has_rules, load_model, overriding
from cmr_model.cli.options import PATH, Options
from cmr_model.cli.reporting import details, say, summary, warn

_SHARE = click.FloatRange(0, 1)


@click.command()
@click.argument("run", type=PATH, metavar="DIR")
@click.argument("data", type=PATH)
@click.option("--min-accuracy", type=_SHARE, help="Exit with status 1 below this accuracy.")
@click.option("--min-recall", type=_SHARE, help="Exit with status 1 if any task's is below this.")
@click.option("--min-concept-recall", type=_SHARE, help="The same for every predicted concept.")
@click.option("--allow-missing-labels", is_flag=True, help="Gates judge by the labels there are.")
@options.by
@options.output_format
@options.deciding
@options.layout
@own_encoder.option
def evaluate(
    run: Path,
    data: Path,
    min_accuracy: float | None,
    min_recall: float | None,
    min_concept_recall: float | None,
    allow_missing_labels: bool,
    by: str | None,
    output_format: str,
    deciding: Options,
    layout: Options,
    encoder_from: str | None,
) -> int:
    """Score the run in DIR on DATA: a labelled file, or its recipe's folder for the test set."""
    from cmr_model.core.groups import group_lines, rates_by
    from cmr_model.data.files import groups_beside
    from cmr_model.data.table import Layout
    from cmr_model.model import sources
    from cmr_model.model.base import with_left_out

    model = load_model(run, deciding, encoder=own_encoder.build(encoder_from))
    examples, left_out = sources.chosen(model, data, layout, deciding["held_out"], labelled=True)
    overrides = overriding(examples, data, deciding)
    evaluation, groups = with_left_out(model.evaluate(examples, **overrides), left_out), None
    if by is not None:
        said = model.predict(examples, **overrides)
        groups = rates_by(groups_beside(data, by, Layout(**layout), said.rows, "--by"), said)
    warnings = evaluation.warnings()
    failed = evaluation.shortfalls(
        min_accuracy,
        min_recall,
        allow_missing_labels=allow_missing_labels,
        min_concept_recall=min_concept_recall,
    )
    if sources.is_training_data(model, data) and not deciding["held_out"]:
        warnings.append("the model was trained on rows of this file; --held-out leaves them out")
    if output_format == "json":
        head = {"format": "cmr-evaluation", "version": 1, "ok": not failed}
        report = {**head, "failed": failed, "warnings": warnings, **asdict(evaluation)}
        report |= {"by": by, "groups": list(map(asdict, groups))} if groups else {}
        say(json.dumps(report, indent=2))
    else:
        rulebook = model.rulebook if has_rules(model) else None
        say(*summary(evaluation), *details(evaluation, rulebook))
        say(*group_lines(str(by), groups) if groups else ())
    warn(*warnings)
    say(*(f"failed: {gate}" for gate in failed), err=True)
    return 1 if failed else 0
