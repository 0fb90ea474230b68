"""`cmr-model predict` and `cmr-model evaluate`."""

import json
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import asdict
from functools import partial
from itertools import chain, compress
from pathlib import Path
from typing import Any

import click
import numpy as np

from cmr_model.cli import options, sections
from cmr_model.cli.options import PATH, Options
from cmr_model.cli.reporting import details, say, summary, warn
from cmr_model.core import flags
from cmr_model.core.group_rates import group_lines, rates_by
from cmr_model.core.group_ratios import (
    Ratios,
    decision_names,
    ratios_by,
    require_decision,
    require_ratio,
)
from cmr_model.core.labels import model_labelled_note
from cmr_model.core.outputs import require_replaceable
from cmr_verify import InputError
from cmr_verify.cli.toolkit import VERSION_COLUMN, Sectioned, write_trace
from cmr_verify.toolkit import some_of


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
    model = load_model(
        run, deciding, ruled, encoder=options.build_own_encoder(encoder_from), **requirement
    )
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
                part, said = _decided(model, part, overrides)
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


def _decided(model: Any, part: Any, overrides: Options) -> tuple[Any, Any]:
    """The part with only the rows that get a decision, and those decisions if there are any."""
    if not has_rules(model):
        return part, model.predict(part.rows)
    attempt = model.attempt(part.rows, **overrides)
    if attempt.refused:
        undecided = dict(sorted({**part.undecided, **attempt.undecided}.items()))
        part = part._replace(rows=part.rows.take(attempt.decided), undecided=undecided)
    return part, attempt.given() if attempt.decided.any() else None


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


_SHARE = click.FloatRange(0, 1)


@click.command(cls=Sectioned, sections=sections.EVALUATE)
@click.argument("run", type=PATH, metavar="DIR")
@click.argument("data", type=PATH)
@click.option("--min-accuracy", type=_SHARE, help="Exit with status 1 below this accuracy.")
@click.option(
    "--min-recall", type=_SHARE, help="Exit with status 1 if any class's recall is below this."
)
@click.option("--min-concept-recall", type=_SHARE, help="The same for every predicted concept.")
@click.option(
    "--min-ratio",
    metavar="DECISION=RATIO",
    multiple=True,
    help="With --by: exit with status 1 unless, by the 95% interval, every group gets this "
    "decision at least RATIO times as often as any other.",
)
@click.option(
    "--allow-missing-labels",
    is_flag=True,
    help="Judge by the rows that have a label and a group, rather than fail.",
)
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
    min_ratio: tuple[str, ...],
    allow_missing_labels: bool,
    by: str | None,
    output_format: str,
    deciding: Options,
    layout: Options,
    encoder_from: str | None,
) -> int:
    """Score the run in DIR on DATA: a labelled file, or its recipe's folder for the test set."""
    from cmr_model.api.rows import Chunk, chosen_rows, is_training_data
    from cmr_model.data.files import groups_beside
    from cmr_model.data.layout import Layout

    if min_ratio and by is None:
        raise InputError("--min-ratio needs groups to compare", "add --by COLUMN, such as --by sex")
    model = load_model(run, deciding, encoder=options.build_own_encoder(encoder_from))
    least_ratios, data = _least_ratios(model, min_ratio), model.listed(data, layout)
    is_own, held_out = is_training_data(model, data), deciding["held_out"]
    bars = min_accuracy, min_recall, min_concept_recall, *least_ratios.values()
    is_gate = any(each is not None for each in bars)
    if is_own and is_gate and not model.source["test_rows"]:
        fact = "a gate needs rows that the model has not seen, and training held out none of these"
        raise InputError(fact, "use another file")
    held_out = held_out or (is_own and is_gate)
    examples, left_out = chosen_rows(model, data, layout, held_out, labelled=True)
    overrides = overriding(examples, data, deciding)
    evaluation = model.evaluate(examples, **overrides).leaving_out(left_out)
    warnings = evaluation.warnings()
    failed = evaluation.shortfalls(
        min_accuracy,
        min_recall,
        allow_missing_labels=allow_missing_labels,
        min_concept_recall=min_concept_recall,
    )
    by_group, group_text = {}, []
    if by is not None:

        def groups_of(rows: Any) -> list[Any]:
            return groups_beside(data, by, Layout(**layout), np.asarray(rows, np.int64), flags.by)

        part, said = _decided(model, Chunk(examples, {}), overrides)
        groups = () if said is None else rates_by(groups_of(said.rows), said)
        # A rate needs no label, and it is often the refused who have none.
        parts = _all_decided(model, data, layout, deciding) if left_out else [(part, said)]
        ratios = _ratios(model, parts, groups_of, allow_missing_labels)
        warnings += ratios.warnings()
        failed += ratios.shortfalls(least_ratios)
        if least_ratios and is_own:
            every_row = model.rows_to_train_on(data, Layout(**layout)).rows
            failed += _groups_not_held_out(groups_of(every_row), np.isin(every_row, examples.rows))
        by_group = {"by": by, "groups": list(map(asdict, groups)), "ratios": asdict(ratios)}
        group_text = [*group_lines(by, groups), *ratios.lines()]
    if is_own and not held_out:
        warnings.append("the model was trained on rows of this file; --held-out leaves them out")
    elif is_own and not deciding["held_out"]:
        warnings.append(
            f"this is the training file: only its {len(examples):,} held-out rows count"
        )
    if output_format == "json":
        head = {"format": "cmr-evaluation", "version": 1, "ok": not failed}
        report = {**head, "failed": failed, "warnings": warnings, **asdict(evaluation)}
        say(json.dumps(report | by_group, indent=2))
    else:
        rulebook = model.rulebook if has_rules(model) else None
        say(*summary(evaluation), *details(evaluation, rulebook), *group_text)
    warn(*warnings)
    say(*(f"failed: {gate}" for gate in failed), err=True)
    return 1 if failed else 0


def _least_ratios(model: Any, given: Iterable[str]) -> dict[str, float]:
    """The bar that `--min-ratio` sets for each decision, which is named as `--cost` names one."""
    found: dict[str, float] = {}
    for text in given:
        name, _, number = text.rpartition("=")
        try:
            least = float(number) if name.strip() else None
        except ValueError:
            least = None
        if least is None:
            fact = f'--min-ratio is written DECISION=RATIO, not "{text}"'
            raise InputError(fact, f"such as {model.vocabulary.tasks[0]}=0.8")
        try:
            ((task, _),) = model.reader.costs_by_task(((name.strip(), least),))
        except InputError as error:
            fact = f'--min-ratio "{name}" is a value of several targets'
            raise InputError(fact, "write COLUMN=VALUE=RATIO") from error
        decision = require_decision(task, decision_names(model.vocabulary))
        if decision in found:
            raise InputError(f"--min-ratio is given twice for {decision}")
        found[decision] = require_ratio(least)
    return found


def _all_decided(
    model: Any, data: Path, layout: Options, deciding: Options
) -> Iterator[tuple[Any, Any]]:
    """As `_decided`, for each chunk of a table, whatever its targets hold."""
    from cmr_model.api.rows import chunks

    for part in chunks(model, data, layout, False, None, every_column=False, every_row=True):
        if part.rows is None:
            yield part, None
        else:
            yield _decided(model, part, overriding(part.rows, data, deciding))


def _ratios(
    model: Any,
    parts: Iterable[tuple[Any, Any]],
    groups_of: Callable[[Any], list[Any]],
    ignore_blank: bool,
) -> Ratios:
    """Over every row of the `parts`, which are as `_decided` gives them."""
    decided, undecided = list[int](), list[int]()
    tasks = [np.zeros((0, len(model.vocabulary.tasks)), bool)]
    for part, said in parts:
        undecided += part.undecided
        if said is not None:
            decided += said.rows.tolist()
            tasks.append(said.tasks)
    values = groups_of(decided + undecided)  # at once, so that a value has one spelling
    given, refused = values[: len(decided)], values[len(decided) :]
    return ratios_by(given, model.vocabulary, np.vstack(tasks), refused, ignore_blank)


def _groups_not_held_out(values: list[Any], held_out: Iterable[bool]) -> list[str]:
    """A failure if some group of the training file has no row among those that a gate judges."""
    judged = {None, "", *compress(values, held_out)}
    unjudged = [value for value in dict.fromkeys(values) if value not in judged]
    return [f"ratio is unknown for {some_of(unjudged, 5)}: no row was held out"] * bool(unjudged)
