"""`cmr-model export` and `cmr-model compare`."""

import json
from pathlib import Path

import click

from cmr_model.cli import options, sections
from cmr_model.cli.options import PATH, Options
from cmr_model.cli.own_code import build_own_encoder
from cmr_model.cli.reporting import say
from cmr_verify import InputError
from cmr_verify.cli.toolkit import Sectioned


@click.command(cls=Sectioned, sections=sections.EXPORT)
@click.argument("run", type=PATH, metavar="DIR")
@click.option("--output", type=PATH, metavar="FILE", help="The file to write: .onnx or .sql.")
@click.option("--check", type=PATH, metavar="FILE", help="Compare this file with the run.")
@click.option(
    "--mark-undecided",
    is_flag=True,
    help="Mark a row that gets no decision in a `decided` output, rather than stop.",
)
@click.option(
    "--dialect", metavar="duckdb|postgres|sqlite|spark", help="The database that runs the query."
)
@click.option("--table", metavar="NAME", help="The table or view that the query reads.")
@click.option("--id", "id_column", metavar="COLUMN", help="Carry this column to its result.")
@options.requirement
@click.option("--data", type=PATH, help="Compare decisions on this file, or recipe's folder.")
@click.option("--held-out", is_flag=True, help="Only the rows that training held out.")
@options.layout
@options.own_encoder
def export(
    run: Path,
    output: Path | None,
    check: Path | None,
    mark_undecided: bool,
    dialect: str | None,
    table: str | None,
    id_column: str | None,
    requirement: Options,
    data: Path | None,
    held_out: bool,
    layout: Options,
    encoder_from: str | None,
) -> int:
    """Write the run in DIR as one ONNX file or SQL query, or confirm that a file is that run."""
    from cmr_model import api

    if (output is None) == (check is None):
        raise InputError("give either --output FILE to write, or --check FILE to compare")
    given: Options = {
        "data": data,
        "held_out": held_out,
        "encoder": build_own_encoder(encoder_from),
    }
    given |= {**requirement, **layout}
    kind: Options = {"dialect": dialect, "table": table, "id": id_column}
    kind["mark_undecided"] = mark_undecided
    if output:
        shipment = api.export(run, output, **kind, **given)
    elif used := [name.replace("_", "-") for name in kind if kind[name]]:
        raise InputError(f"--{used[0]} goes with --output; --check sees what kind a file is")
    else:
        shipment = api.check_export(run, check or "", **given)
    say(*shipment.lines())
    if output and not shipment.ok:
        say(f"{output} is not written", err=True)
    return 0 if shipment.ok else 1


@click.command(cls=Sectioned, sections=sections.COMPARE)
@click.argument("old", type=PATH)
@click.argument("new", type=PATH)
@click.argument("data", type=PATH)
@options.by
@click.option("--held-out", is_flag=True, help="Only the rows that both trainings held out.")
@options.output_format
@options.layout
@options.own_encoder
def compare(
    old: Path,
    new: Path,
    data: Path,
    by: str | None,
    held_out: bool,
    output_format: str,
    layout: Options,
    encoder_from: str | None,
) -> int:
    """Show which decisions on DATA change from the run in OLD to that in NEW, and why."""
    from cmr_model.api import comparing, kinds

    models = (kinds.rule_model(run, build_own_encoder(encoder_from)) for run in (old, new))
    found = comparing.compare(next(models), next(models), data, by=by, held_out=held_out, **layout)
    say(*found.lines() if output_format == "text" else [json.dumps(found.to_json(), indent=2)])
    return 0
