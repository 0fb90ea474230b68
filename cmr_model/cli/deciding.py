"""`cmr-model predict` and `cmr-model evaluate`."""

import json
from collections import Counter
from dataclasses import asdict
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

import click
import numpy as np

from cmr_model.cli import options
from cmr_model.cli.options import PATH, Options
from cmr_model.cli.reporting import details, say, summary, warn
from cmr_model.model.runs import require_replaceable
from cmr_verify import InputError
from cmr_verify.toolkit import VERSION_COLUMN, column_of, some_of, write_trace


def load_model(run: Path, deciding: Options, ruled: Options | None = None, **loading: Any) -> Any:
    """The model, if it can decide as the options ask. `ruled` has more that need rules."""
    from cmr_model.api.kinds import KINDS, load

    model = load(run, device=deciding.get("device", "cpu"), **loading)
    used = {"set": deciding.get("set"), "true-concepts": deciding["true_concepts"]}
    used |= ruled or {}
    names = [name for name in used if used[name]]
    if names and not has_rules(model):
        title = KINDS[model.kind].title
        raise InputError(f"--{names[0]} is not for {title}: it has no rules or labelled concepts")
    return model


def has_rules(model: Any) -> bool:
    """Whether it is a `RuleModel`."""
    from cmr_model.model.rule_model import RuleModel

    return isinstance(model, RuleModel)


def overriding(examples: Any, path: Path, deciding: Options) -> Options:
    """The keyword, if any, that `--set` or `--true-concepts` gives `predict` and `evaluate`."""
    settings = deciding.get("set", ())
    if len(set(settings)) > len(dict(settings)):
        raise InputError("--set makes a concept both true and false")
    if not deciding["true_concepts"]:
        return {"set_concepts": dict(settings)} if settings else {}
    if settings:
        raise InputError("--set and --true-concepts cannot be combined")
    if np.isnan(np.asarray(examples.concepts)).all():
        raise InputError(f"--true-concepts: {path} has no concept labels")
    return {"set_concepts": examples.concepts}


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
@options.own_encoder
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
    from cmr_model.api.rows import chunks
    from cmr_model.cli.writers import WRITERS

    if trace:
        if trace.exists() and data.exists() and trace.samefile(data):
            raise InputError(f"--trace would overwrite the input, {data}")
        require_replaceable(trace, VERSION_COLUMN, "--trace", "trace")
    if fixed and reasons is False:
        raise InputError("--fixed limits the changes that reasons propose: drop --no-reasons")
    ruled = {"trace": trace, "reasons": reasons, "fixed": fixed}
    model = load_model(
        run, deciding, ruled, encoder=options.build_own_encoder(encoder_from), **requirement
    )
    explains = has_rules(model) and (bool(fixed) or form != "csv" if reasons is None else reasons)
    writer = WRITERS[form](
        model, id_column, partial(model.explain, fixed=fixed) if explains else None
    )
    counts, traced, overrides = Counter[str](), [], {}
    wanted = {"every_column": bool(trace), "every_row": form != "text"}
    for part in chunks(model, data, layout, deciding["held_out"], id_column, **wanted):
        said = None
        if part.rows is not None:
            overrides = overriding(part.rows, data, deciding)
            said = model.predict(part.rows, **overrides)
            counts.update(_counted(said), unseen=len(part.rows.raw.unseen))
            if trace:
                traced.append((said, part.rows.raw))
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


def _write_trace(trace: Path, model: Any, traced: list[tuple[Any, Any]], overridden: bool) -> None:
    """With the raw numbers that a required file compares between cuts, if they decided."""
    proof = model.current_proof()
    files = proof.files if proof and not overridden else ()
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
@options.own_encoder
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
    from cmr_model.api.rows import chosen_rows, is_training_data
    from cmr_model.core.predictions import group_lines, rates_by
    from cmr_model.data.files import groups_beside
    from cmr_model.data.table import Layout

    model = load_model(run, deciding, encoder=options.build_own_encoder(encoder_from))
    examples, left_out = chosen_rows(model, data, layout, deciding["held_out"], labelled=True)
    overrides = overriding(examples, data, deciding)
    evaluation, groups = model.evaluate(examples, **overrides).leaving_out(left_out), None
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
    if is_training_data(model, data) and not deciding["held_out"]:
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
