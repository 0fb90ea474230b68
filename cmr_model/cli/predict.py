"""`cmr-model predict`."""

from collections import Counter
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

import click

from cmr_model.cli import options, sections
from cmr_model.cli.deciding import decided_part, has_rules, load_model, overriding
from cmr_model.cli.options import PATH, Options
from cmr_model.cli.own_code import build_own_encoder
from cmr_model.cli.reporting import say, warn
from cmr_model.core.labels import model_labelled_note
from cmr_model.core.outputs import require_replaceable
from cmr_verify import InputError
from cmr_verify.cli.toolkit import VERSION_COLUMN, Sectioned, write_trace
from cmr_verify.toolkit import some_of


@click.command(cls=Sectioned, sections=sections.PREDICT)
@click.argument("run", type=PATH, metavar="DIR")
@click.argument("data", type=PATH, metavar="[INPUT]", required=False)
@click.option("--text", "texts", multiple=True, help="Decide on this text, in place of INPUT.")
@click.option(
    "--trace",
    type=PATH,
    metavar="FILE.csv",
    help="Also record the decisions, for cmr-verify conform or check --data.",
)
@click.option(
    "--format",
    "form",
    type=click.Choice(["text", "json", "csv"]),
    help="How to print the decisions.  [default: text]",
)
@click.option("--output", type=PATH, metavar="FILE", help="Write a .csv or .parquet file.")
@click.option("--id", "id_column", metavar="COLUMN", help="Carry this column to the output.")
@click.option(
    "--reasons/--no-reasons",
    default=None,
    help="Say why, and what would change it.  [default: yes, but for csv]",
)
@click.option(
    "--fixed",
    metavar="COLUMN",
    multiple=True,
    help="A column that reasons must not suggest changing.",
)
@options.requirement
@options.deciding
@options.layout
@options.own_encoder
def predict(
    run: Path,
    data: Path | None,
    texts: tuple[str, ...],
    trace: Path | None,
    form: str | None,
    output: Path | None,
    id_column: str | None,
    reasons: bool | None,
    fixed: tuple[str, ...],
    requirement: Options,
    deciding: Options,
    layout: Options,
    encoder_from: str | None,
) -> int:
    """Decide on each row of INPUT with the run in DIR, and say why.

    INPUT is a table, an .npz file or, for a model of images, an image or a folder of them.

    A row that cannot be read, or that the model's proof does not cover, gets no decision. It is
    named, the others are decided, and the exit status is 2.
    """
    from cmr_model.api.rows import chunks
    from cmr_model.cli.inputs import to_decide
    from cmr_model.cli.table_writers import Csv, writer_for
    from cmr_model.cli.writers import Json, Text

    if output and form not in (None, "csv" if output.suffix.lower() == ".csv" else None):
        raise InputError(f"--output writes a table, and --format asks for {form}", "drop --format")
    _require_apart(data, trace, output)
    form = "csv" if output else form or "text"
    writers: dict[str, Any] = {"text": Text, "json": Json, "csv": Csv}
    make_writer = partial(writer_for(output), path=output) if output else writers[form]
    if trace:
        require_replaceable(trace, VERSION_COLUMN, "--trace", "trace")
    if fixed and reasons is False:
        raise InputError("--fixed limits the changes that reasons propose: drop --no-reasons")
    ruled = {"trace": trace, "reasons": reasons, "fixed": fixed}
    model = load_model(run, deciding, ruled, encoder=build_own_encoder(encoder_from), **requirement)
    rows, data, id_column = to_decide(model, data, texts, id_column, layout)
    explains = has_rules(model) and (bool(fixed) or form != "csv" if reasons is None else reasons)
    explain = partial(model.explain, fixed=fixed) if explains else None
    counts, traced, overrides = Counter[str](), [], {}
    wanted = {"every_column": bool(trace), "every_row": form != "text"}
    with make_writer(model, id_column, explain) as writer:
        for part in chunks(model, rows, layout, deciding["held_out"], id_column, **wanted):
            said = None
            if part.rows is not None:
                overrides = overriding(part.rows, data, deciding)
                part, said = decided_part(model, part, overrides)
            if said is not None:
                safe = getattr(said, "safe", None)
                counts.update(decided=len(said), flagged=0 if safe is None else int((~safe).sum()))
                if trace:
                    traced.append((said, part.rows.raw))
            writer.write(part, said)
            counts["undecided"] += len(part.undecided)
            say(*(f"error: {data}, row {n}, {why}" for n, why in part.undecided.items()), err=True)
    if trace and traced:
        _write_trace(trace, model, traced, bool(overrides))
    _conclude(model, counts)
    return 2 if counts["undecided"] else 0


def _require_apart(data: Path | None, trace: Path | None, output: Path | None) -> None:
    for option, path in {"--trace": trace, "--output": output}.items():
        if path and path.exists() and data and data.exists() and path.samefile(data):
            raise InputError(f"{option} would overwrite the input, {data}")
    if (
        data
        and output
        and output.suffix.lower() == ".parquet"
        and data.resolve() in output.resolve().parents
    ):
        raise InputError(f"--output would become a part of the input, {data}")
    if trace and output and trace.resolve() == output.resolve():
        raise InputError("--trace and --output name the same file")


def _conclude(model: Any, counts: Counter[str]) -> None:
    proof = model.current_proof() if has_rules(model) else None
    results = (result for report in (proof.reports if proof else ()) for result in report.results)
    warn(*dict.fromkeys(note for result in results for note in result.warnings))
    if guessed := getattr(model, "model_labelled", ()):
        warn(model_labelled_note(guessed))
    if counts["flagged"]:
        warn(f"{counts['flagged']:,} of {counts['decided']:,} decisions are flagged as not safe")
    if undecided := counts["undecided"]:
        fact = f"no decision on {undecided:,} of {counts['decided'] + undecided:,} rows"
        say(f"{fact}; correct them, or pass --skip-row", err=True)


def _write_trace(trace: Path, model: Any, traced: list[tuple[Any, Any]], overridden: bool) -> None:
    """With the raw numbers that a required file compares between cuts, if they decided."""
    proof = model.current_proof()
    checks = proof.checks if proof and not overridden else ()
    compared = {name for each in checks for name in each.premises.compared_numbers}
    raws = [raw for _, raw in traced]
    numbers = {
        name: [number for raw in raws for number in raw.numbers[name].tolist()]
        for name in raws[0].numbers
        if name in compared and all(name in raw.numbers for raw in raws)
    }
    decisions = chain.from_iterable(said.decisions() for said, _ in traced)
    write_trace(trace, model.rulebook, decisions, numbers)
    if unread := {name: 0 for raw in raws for name, rows in raw.unread.items() if rows.any()}:
        warn(f"the trace has made-up values where the input has none, for {some_of(unread, 5)}")
