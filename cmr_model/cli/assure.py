"""`cmr-model assure` and `cmr-model calibrate`."""

import json
from pathlib import Path

import click

from cmr_model.cli import options, sections
from cmr_model.cli.options import PATH, Options, bundle, many, one
from cmr_model.cli.own_code import build_own_encoder
from cmr_model.cli.reporting import say
from cmr_model.core.outputs import require_replaceable
from cmr_verify import InputError
from cmr_verify.cli.toolkit import Sectioned
from cmr_verify.toolkit import write_atomically

_rows = bundle(
    "rows",
    one(
        "--cluster",
        "COLUMN",
        "Count one row for each value of this column, such as a customer's id. With none, count "
        "every row.",
    ),
    click.Option(["--held-out"], is_flag=True, help="Only the rows that training held out."),
    one("--device", None, "Where to run.  [default: cpu]", click.Choice(["auto", "cpu", "cuda"])),
)
_asked = bundle(
    "asked",
    one("--confidence", "C", "The confidence of each bound.  [default: 0.95]", float),
    one("--max-failure-rate", "R", "Exit with status 1 if a bound is above this.", float),
    one("--epsilon", "E", "Also prove it for every input within E; pixels are 0 to 1.", float),
    one("--queries", "DIR", "With --epsilon: write the questions as ONNX and VNN-LIB.", PATH),
    many("--by", "COLUMN", "Give the rate of each decision by this column."),
    one("--timeout", "SECONDS", "For the proof of each statement.", click.FloatRange(min=0)),
)
_levels = bundle(
    "asked",
    one("--level", "A", "The chance of missing a group's true value.  [default: 0.01]", float),
    one("--share", "S", "Use a random share of the rows, and leave the rest to assure.", float),
)


@click.command(cls=Sectioned, sections=sections.ASSURE)
@click.argument("run", type=PATH, metavar="DIR")
@click.argument("data", type=PATH)
@click.argument("properties", type=PATH, nargs=-1)
@_asked
@click.option("--report", metavar="html=FILE", help="Also write the model document.")
@options.output_format
@_rows
@options.layout
@options.own_encoder
def assure(
    run: Path,
    data: Path,
    properties: tuple[Path, ...],
    asked: Options,
    report: str | None,
    output_format: str,
    rows: Options,
    layout: Options,
    encoder_from: str | None,
) -> int:
    """Prove each property of the run in DIR, and bound how often it fails on the rows of DATA.

    DATA is a labelled file, or its recipe's folder for the test set. Rows that served in training
    are left out. PROPERTIES are files beside those that the run enforces.
    """
    from cmr_model import api
    from cmr_model.assurance.text import lines

    encoder = build_own_encoder(encoder_from)
    page = None if report is None else _vacated(report)
    found = api.assure(run, data, *properties, encoder=encoder, **asked, **rows, **layout)
    if page:
        write_atomically(page, found.to_html())
    if output_format == "json":
        say(json.dumps(found.to_json(), indent=2))
    else:
        say(*lines(found, with_groups="by" in asked))
    say(*(f"failed: {gate}" for gate in found.failed), err=True)
    return 0 if found.ok else 1


def _vacated(report: str) -> Path:
    """The page's file. An earlier page goes at once, so that it cannot pass for this one."""
    from cmr_model.assurance.document import START

    kind, _, name = report.partition("=")
    if kind != "html" or not name:
        raise InputError(f"--report takes html=FILE, not {report}")
    require_replaceable(path := Path(name), START, "--report", "assurance report")
    path.unlink(missing_ok=True)
    return path


@click.command(cls=Sectioned, sections=sections.CALIBRATE)
@click.argument("run", type=PATH, metavar="DIR")
@click.argument("data", type=PATH)
@_levels
@_rows
@options.layout
@options.own_encoder
def calibrate(
    run: Path, data: Path, asked: Options, rows: Options, layout: Options, encoder_from: str | None
) -> None:
    """Store in DIR which concept values are plausible, so that decisions are safe or flagged.

    DATA has labelled rows that serve for nothing else.
    """
    from cmr_model import api
    from cmr_model.model.runs import CALIBRATION

    encoder = build_own_encoder(encoder_from)
    found = api.calibrate(run, data, encoder=encoder, **asked, **rows, **layout)
    facts = {"rows": f"{found.rows:,}", "level": found.level, "calibration": run / CALIBRATION}
    say(*(f"{name:<21}{value}" for name, value in facts.items()))
