"""`cmr-model evaluate`."""

import json
from collections.abc import Callable, Iterable, Iterator
from dataclasses import asdict
from itertools import compress
from pathlib import Path
from typing import Any

import click
import numpy as np

from cmr_model.cli import options, sections
from cmr_model.cli.deciding import decided_part, has_rules, load_model, overriding
from cmr_model.cli.options import PATH, Options
from cmr_model.cli.own_code import build_own_encoder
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
from cmr_verify import InputError
from cmr_verify.cli.toolkit import Sectioned
from cmr_verify.toolkit import some_of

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
    from cmr_model.api.fresh import unused_rows
    from cmr_model.api.rows import Chunk, chosen_rows, is_training_data
    from cmr_model.data.files import groups_beside
    from cmr_model.data.layout import Layout

    if min_ratio and by is None:
        raise InputError("--min-ratio needs groups to compare", "add --by COLUMN, such as --by sex")
    model = load_model(run, deciding, encoder=build_own_encoder(encoder_from))
    least_ratios, data = _least_ratios(model, min_ratio), model.listed(data, layout)
    is_own, held_out = is_training_data(model, data), deciding["held_out"]
    bars = min_accuracy, min_recall, min_concept_recall, *least_ratios.values()
    is_gate = any(each is not None for each in bars)
    if is_own and is_gate and not model.source["test_rows"]:
        fact = "a gate needs rows that the model has not seen, and training held out none of these"
        raise InputError(fact, "use another file")
    held_out = held_out or (is_own and is_gate)
    examples, left_out = chosen_rows(model, data, layout, held_out, labelled=True)
    served: list[str] = []
    if has_rules(model) and (held_out or not is_own):
        unused = unused_rows(model, examples, served)
        if is_gate and not unused.any():
            raise InputError(f"no row is left: {served[0]}", "use other rows")
        if is_gate and not unused.all():
            examples = examples.take(np.flatnonzero(unused))
        elif not unused.all():
            served = [f"{(~unused).sum():,} of these rows served in training; a gate omits them"]
    overrides = overriding(examples, data, deciding)
    evaluation = model.evaluate(examples, **overrides).leaving_out(left_out)
    warnings = [*evaluation.warnings(), *served]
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

        part, said = decided_part(model, Chunk(examples, {}), overrides)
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
    """As `decided_part`, for each chunk of a table, whatever its targets hold."""
    from cmr_model.api.rows import chunks

    for part in chunks(model, data, layout, False, None, every_column=False, every_row=True):
        if part.rows is None:
            yield part, None
        else:
            yield decided_part(model, part, overriding(part.rows, data, deciding))


def _ratios(
    model: Any,
    parts: Iterable[tuple[Any, Any]],
    groups_of: Callable[[Any], list[Any]],
    ignore_blank: bool,
) -> Ratios:
    """Over every row of the `parts`, which are as `decided_part` gives them."""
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
