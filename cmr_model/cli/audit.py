"""`cmr-model audit`."""

from __future__ import annotations

import json
import warnings
from collections.abc import Iterable, Iterator
from itertools import compress
from pathlib import Path
from typing import TYPE_CHECKING

import click

from cmr_model.cli import options, sections
from cmr_model.cli.options import PATH, Options, bundle, many, one
from cmr_model.cli.own_code import build_own_encoder
from cmr_model.cli.reporting import say, warn
from cmr_model.core.errors import require_audit_extra
from cmr_model.research.audit.settings import METHODS, AuditSettings, require_limit
from cmr_verify.cli.toolkit import Sectioned
from cmr_verify.toolkit import counted, some_of

if TYPE_CHECKING:
    from cmr_model import Audit

_STATUS = {"not refuted": 0, "violated": 1, "unknown": 3}


@click.command(cls=Sectioned, sections=sections.AUDIT)
@click.argument("run", type=PATH, metavar="DIR")
@click.argument("data", type=PATH)
@click.option("--max-lipschitz", type=float, help="Exit with status 1 if a pair exceeds this.")
@click.option("--picture", type=PATH, metavar="FILE", help="Draw the worst pairs: png, svg, pdf.")
@bundle(
    "settings",
    many("--method methods", "NAME", f"{', '.join(METHODS)} or all. By default the model's own."),
    one("--samples", "N", "How many inputs to search around, up to a million.  [default: 20]", int),
    one(
        "--epsilon",
        "R",
        "How far to search. Radii and noise: 0.001 to a million.  [default: 0.1 × √features]",
        float,
    ),
    one(
        "--discrete-epsilon", "R", "For other rows.  [default: ε, or the median gap if more]", float
    ),
    one("--noise", "SIGMA", "Of the Gaussian noise on each feature.  [default: 0.05]", float),
    one(
        "--calls", "N", "Explanations for one search: 10 to 10,000.  [default: 200; lime: 40]", int
    ),
    click.Option(["--black-box"], is_flag=True, help="Use Bayesian optimisation for every method."),
    one("--seed", "N", "Fixes the inputs sampled and the searches.  [default: 1]", int),
)
@click.option("--held-out", is_flag=True, help="Only the rows that training held out.")
@options.output_format
@options.layout
@options.own_encoder
def audit(
    run: Path,
    data: Path,
    max_lipschitz: float | None,
    picture: Path | None,
    settings: Options,
    held_out: bool,
    output_format: str,
    layout: Options,
    encoder_from: str | None,
) -> int:
    """Search around inputs of DATA for unstable explanations of the run in DIR.

    The estimates are lower bounds, never proofs. DATA is a file, or the folder of the run's recipe.
    """
    AuditSettings(**settings)
    if max_lipschitz is not None:
        require_limit(max_lipschitz)
    if picture:
        require_audit_extra("--picture", "matplotlib")
        from cmr_model.research.audit import pictures

        pictures.require_format(picture)

    from cmr_model import load, measure_stability
    from cmr_model.api.rows import chosen_rows

    model = load(run, build_own_encoder(encoder_from))
    found = measure_stability(model, chosen_rows(model, data, layout, held_out)[0], **settings)
    if output_format == "json":
        say(json.dumps(found.to_json(max_lipschitz)))
    else:
        say(*_in_words(found, max_lipschitz))
    if picture:
        with warnings.catch_warnings(record=True, action="default") as caught:
            pictures.draw(found, picture)
        if any("missing from" in str(each.message) for each in caught or ()):
            warn("the font lacks letters of some names; an .svg picture leaves them to its viewer")
    elif output_format == "text":
        say("--picture FILE draws the worst pairs", err=True)
    return 0 if max_lipschitz is None else _STATUS[found.verdict(max_lipschitz)]


def _in_words(found: Audit, limit: float | None) -> Iterator[str]:
    from cmr_model.research.audit.report import CAVEAT, SEARCHES, nearest

    total = len(found.rows)
    yield f"Around {counted(total, 'input')}, with distances in {found.unit}."
    for each in found.methods:
        yield f"\n{each.method}: lower bounds on the local Lipschitz constant"
        scopes = (
            f"{each.search} within {found.epsilon:.3g}",
            f"other rows within {found.discrete_epsilon:.3g}",
            f"Gaussian, σ = {found.settings.noise:g}",
        )
        for name, scope in zip(SEARCHES, scopes, strict=True):
            pairs = getattr(each, name)
            figures = _figures((pair.ratio for pair in pairs), "max")
            yield f"  {name:<14}{figures:<34}{scope}{_share({p.row for p in pairs}, total)}"
        if each.faithfulness:
            yield f"  {'faithfulness':<14}{_figures(each.faithfulness, 'min'):<34}a correlation"
        if pair := each.worst:
            about = f" for {pair.task}" if pair.task else ""
            where = f"row {pair.row} and an input {pair.distance:.3g} from it"
            within = f"of those within {found.epsilon:.3g}"
            yield f"  {'worst pair':<14}{pair.ratio:.3g}{about}, {within}: {where}"
        if each.method == "relevances" and pair and pair.inputs[0].ndim > 1:
            yield "  An image can change and leave h as it was, so this ratio may have no bound."
    if found.flips:
        yield "\nleast change found that flips each; a smaller one may exist"
    for kind, flips in found.flips.items():
        figures = _figures((flip.distance for flip in flips), "min")
        flip = nearest(flips)
        example = f"row {flip.row}: {some_of(flip.changes, 2)}" if flip else ""
        if flip and not found.methods:  # the inputs are the concepts
            moved = compress(found.features, flip.inputs[0] != flip.inputs[1])
            example += f", by changing {some_of(list(moved), 3)}"
        yield f"  {kind:<14}{figures:<34}{example}{_share({f.row for f in flips}, total)}"
    yield f"\n{CAVEAT}"
    if limit is None:
        return
    for method, pair in found.violations(limit).items():
        yield f"VIOLATED  {method}: {pair.ratio:.6g} at row {pair.row} is above {limit:g}"
    if not found.methods:
        yield "unknown   this model's inputs are its concepts, so it has no Lipschitz constant"
    elif found.verdict(limit) == "unknown":
        yield "unknown   no Lipschitz constant could be estimated around some inputs"
    elif found.verdict(limit) == "not refuted":
        sought = f"no pair within {found.epsilon:.3g} and above {limit:g}"
        yield f"not refuted: {sought} was found; one may still exist"


def _figures(values: Iterable[float], end: str) -> str:
    from cmr_model.research.audit.report import spread

    found = spread(values)
    return f"median {found['median']:<9.3g} {end} {found[end]:.3g}" if found else "none found"


def _share(rows: set[int], total: int) -> str:
    return f" ({len(rows)} of the inputs)" if 0 < len(rows) < total else ""
