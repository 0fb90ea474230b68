"""`cmr-model predict`."""

from __future__ import annotations

from collections import Counter
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from cmr_model.cli import options, own_encoder
from cmr_model.cli.deciding import has_rules, load_model, overriding
from cmr_model.cli.options import PATH, Options
from cmr_model.cli.reporting import say, warn
from cmr_model.model.replacing import require_replaceable
from cmr_verify import InputError
from cmr_verify.toolkit import VERSION_COLUMN, column_of, some_of, write_trace

if TYPE_CHECKING:
    from cmr_model import Predictions
    from cmr_model.core.samples import Raw


@click.command()
@click.argument("run", type=PATH, metavar="DIR")
@click.argument("data", type=PATH, metavar="INPUT")
@click.option("--trace", type=PATH, metavar="FILE.csv", help="Also write a trace for the verifier.")
@click.option("--format", "form", type=click.Choice(["text", "json", "csv"]), default="text")
@click.option("--id", "id_column", metavar="COLUMN", help="Carry this column to the output.")
@click.option(
    "--reasons/--no-reasons",
    default=None,
    help="Say why, and what would change it.  [default: yes, but for csv]",
)
@click.option("--fixed", metavar="COLUMN", multiple=True, help="Propose no change to this.")
@options.requirement
@options.deciding
@options.layout
@own_encoder.option
def predict(
    run: Path,
    data: Path,
    trace: Path | None,
    form: str,
    id_column: str | None,
    reasons: bool | None,
    fixed: tuple[str, ...],
    requirement: Options,
    deciding: Options,
    layout: Options,
    encoder_from: str | None,
) -> int:
    """Decide on each row of INPUT with the run in DIR, and give the reason or the relevances.

    A row that cannot be read is named, the others are decided, and the exit status is 2.
    """
    from cmr_model.cli.decisions import WRITERS
    from cmr_model.model.streaming import parts

    if trace:
        if trace.exists() and data.exists() and trace.samefile(data):
            raise InputError(f"--trace would overwrite the input, {data}")
        require_replaceable(trace, VERSION_COLUMN, "--trace", "trace")
    if fixed and reasons is False:
        raise InputError("--fixed limits the changes that reasons propose: drop --no-reasons")
    ruled = {"trace": trace, "reasons": reasons, "fixed": fixed}
    model = load_model(run, deciding, ruled, encoder=own_encoder.build(encoder_from), **requirement)
    explains = has_rules(model) and (bool(fixed) or form != "csv" if reasons is None else reasons)
    writer = WRITERS[form](model, id_column, model._explainer(fixed) if explains else None)
    counts, traced, overrides = Counter[str](), [], {}
    wanted = {"every_column": bool(trace), "every_row": form != "text"}
    for part in parts(model, data, layout, deciding["held_out"], id_column, **wanted):
        said = None
        if part.rows is not None:
            overrides = overriding(part.rows, data, deciding)
            said = model.predict(part.rows, **overrides)
            counts.update(_counted(said), unseen=len(part.rows.raw.unseen))
            traced += [(said, part.rows.raw)] * bool(trace)
        writer.write(part, said)
        counts["undecided"] += len(part.undecided)
        say(*(f"error: {data}, row {n}, {why}" for n, why in part.undecided.items()), err=True)
    writer.close()
    if trace and traced:
        _write_trace(trace, model, traced, bool(overrides))
    _conclude(model, counts)
    return 2 if counts["undecided"] else 0


def _counted(said: Any) -> dict[str, int]:
    failed, safe = getattr(said, "failed_assumptions", None), getattr(said, "safe", None)
    return {
        "decided": len(said),
        "outside": sum(map(bool, failed or ())),
        "flagged": 0 if safe is None else int((~safe).sum()),
    }


def _conclude(model: Any, counts: Counter[str]) -> None:
    def share(kind: str, more: int = 0) -> str:
        return f"{counts[kind]:,} of {counts['decided'] + more:,}"

    if has_rules(model) and model.proof is not None:
        warn(*dict.fromkeys(note for result in model.proof.results for note in result.warnings))
    if counts["outside"]:
        fact = f"an assumption fails on {share('outside')} decisions"
        unseen = "; a required column's unseen category counts as that" * bool(counts["unseen"])
        warn(f"{fact}, and the proof says nothing of those{unseen}")
    if counts["flagged"]:
        warn(f"{share('flagged')} decisions are flagged as not safe")
    if counts["undecided"]:
        fact = f"no decision on {share('undecided', counts['undecided'])} rows"
        say(f"{fact}; correct them, or pass --skip-row", err=True)


def _write_trace(
    trace: Path, model: Any, traced: list[tuple[Predictions, Raw]], overridden: bool
) -> None:
    """With the raw numbers that a required file compares between cuts, if they decided."""
    files = model._proof.files if model._proof and not overridden else ()
    statements = (each for file in files for each in (*file.assumptions, *file.checks))
    parts = (part for each in statements for part in (each, *each.given))
    compared = {column_of(name) for part in parts for name in part.thresholds}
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
