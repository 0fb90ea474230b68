"""The options and the output that are particular to a self-explaining network."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

import click

from cmr_model.cli.options import bundle, one
from cmr_verify.toolkit import some_of

if TYPE_CHECKING:
    from cmr_model import Explanations, SelfExplainer

_SHOWN = 8  # concepts of a decision, in text

building = bundle(
    "senn_settings",
    one("--penalty", "LAMBDA", "SENN: weight of the gradient penalty.", float),
    one("--scaling", None, "SENN: how inputs are scaled.", click.Choice(["standard", "range"])),
    one(
        "--network",
        None,
        "SENN on images: from 16 x 16 lenet (default), from 32 x 32 vgg.",
        click.Choice(["lenet", "vgg"]),
    ),
    one("--learned-concepts", "N", "SENN on images: the size of the code.  [default: 10]", int),
    one(
        "--reconstruction",
        "W",
        "SENN on images: weight of the decoder's error.  [default: 1]",
        float,
    ),
    one(
        "--sparsity", "XI", "SENN on images: weight of the code's L1 norm.  [default: 2e-5]", float
    ),
    one("--shift", "PIXELS", "SENN on images: move training images by up to this.", int),
    click.Option(["--mirror/--no-mirror"], default=None, help="SENN on images: flip half of them."),
)


def entries(said: Explanations) -> Iterator[dict[str, Any]]:
    """Each decision with its relevances, for JSON."""
    tasks = said.vocabulary.tasks
    for at, decided in enumerate(said.tasks):
        yield {
            "tasks": dict(zip(tasks, decided.tolist(), strict=True)),
            "scores": dict(zip(tasks, said.scores[at].tolist(), strict=True)),
            "values": said.concepts[at].tolist(),
            "relevances": dict(zip(tasks, said.relevances[at].tolist(), strict=True)),
        }


def in_words(
    model: SelfExplainer, said: Explanations, titles: Sequence[str], first: bool
) -> Iterator[str]:
    """The same as text. The `first` part says what the concepts look like."""
    if first and model.prototypes:
        yield "The run's prototypes.png shows each concept on a line, by these training rows:"
        for name, (high, low) in zip(said.names, model.prototypes.rows.tolist(), strict=True):
            yield f"  {name}: highest on {some_of(high)}; lowest on {some_of(low)}"
    names, width, terms = said.vocabulary, max(map(len, said.names)), said.contributions
    for at, decided in enumerate(said.tasks):
        for task in decided.nonzero()[0] if names.exclusive else range(len(decided)):
            verdict = "" if names.exclusive else f": {'yes' if decided[task] else 'no'}"
            chance = f"probability {said.scores[at, task]:.3f}"
            yield f"{titles[at]}: {names.tasks[task]}{verdict} ({chance})"
            yield f"  {'':{width}}  relevance ×   value = contribution"
            order = (-abs(terms[at, task])).argsort(stable=True)
            for i in order[:_SHOWN]:
                product = f"{said.relevances[at, task, i]:+9.3f} × {said.concepts[at, i]:+7.3f}"
                yield f"  {said.names[i]:{width}}  {product} = {terms[at, task, i] + 0:+.3f}"
            if len(rest := order[_SHOWN:]):
                yield f"  {f'{len(rest)} more':{width + 21}} = {terms[at, task, rest].sum():+.3f}"
