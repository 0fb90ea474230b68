"""Texts and images through the general `train`, as files that a user might have.

--data-dir is the folder that media_data.py has written. Every setting was chosen on validation
rows. The regression is the one that `train` prints, on the same embeddings. A failure is a test row
whose real labels and decision break a requirement.
"""

import tempfile
import time
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from common import ROOT, Figures, Results, parser
from media_data import ASPECTS, with_few_labels
from sklearn.metrics import f1_score

from cmr_model import train
from cmr_model.api.rows import chosen_rows
from cmr_verify import certify, validate

EXAMPLES = ROOT / "examples"
REVIEWS = {"target": "verdict", "text": "review", "concepts": ASPECTS}
LARGER_LABELLER = "MoritzLaurer/deberta-v3-base-zeroshot-v2.0"
SIGNS = {"target": "sign", "image": "file", "concepts": "shape,colour,content", "cluster": "track"}
CELLS = {"target": "label", "image": "file", "concepts": "cell_*,nucle*,chrom*,cyto*,granul*"}
SETTINGS = {
    "signs": SIGNS,
    "signs-tuned": {**SIGNS, "fine_tune": True, "image_size": 64, "epochs": 12},
    "cells": {
        **CELLS,
        "fine_tune": True,
        "image_size": 96,
        "epochs": 7,
        "augment": "flip,turn,shift",
    },
}


def measure(data: Any, properties: Path, **options: Any) -> Figures:
    """Train on the `data` with these `properties` and `options`, and judge its test rows."""
    with tempfile.TemporaryDirectory() as scratch:
        start, run = time.perf_counter(), Path(scratch, "run")
        model = train(data, **options, split="split", enforce=properties, baseline=True, out=run)
        seconds = time.perf_counter() - start
        checked = Path(scratch, "proof"), run / "rulebook.json", properties
        certified = certify(*checked).ok and validate(*checked).ok
    rules = [r for task in model.rulebook.tasks for r in task.rules if not (r.never or r.priority)]
    figures = {
        "accuracy": 100 * model.held_out.accuracy,
        "the regression": 100 * model.alternative.theirs.accuracy,
        "rules only": 100 * model.held_out.rules_only_accuracy,
        "concepts": 100 * model.held_out.concept_accuracy,
        "macro-F1": macro_f1(model, chosen_rows(model, data, {}, held_out=True)[0]),
        "reads the embedding": int(model.settings.selector == "both"),
        "learned rules": len(rules),
        "most literals": max(len(rule.positive + rule.negative) for rule in rules),
        "certified": int(certified),
        "seconds": seconds,
    }
    for name, rows, ours, theirs in model.alternative.breaks:
        figures |= {f"{name}: rows": rows, f"{name}: ours": ours, f"{name}: theirs": theirs}
    return figures


def macro_f1(model: Any, rows: Any) -> float:
    """The mean over the columns of concepts of the mean F1 of their values, in percent."""
    said, labels = model.predict(rows).concepts, np.asarray(rows.concepts)
    scores = []
    for column in model.reader.schema.labels("concept"):
        at = list(map(model.vocabulary.concept, column.names))
        known = ~np.isnan(labels[:, at[0]])
        values = (each[known][:, at] @ np.arange(1, len(at) + 1) for each in (labels, said))
        scores.append(f1_score(*values, average="macro"))
    return 100 * float(np.mean(scores))


def main() -> None:
    options = parser(__doc__)
    options.add_argument("case", choices=["reviews", *SETTINGS])
    args = options.parse_args()
    warnings.simplefilter("ignore")
    results, name = Results(f"media-{args.case}"), args.case.removesuffix("-tuned")
    properties = EXAMPLES / name / f"{name}.prop"
    for seed in args.seeds:
        if name != "reviews":
            table = args.data_dir / name / f"{name}.csv"
            results.add(
                args.case, seed, measure(table, properties, **SETTINGS[args.case], seed=seed)
            )
            continue
        table = pd.read_csv(args.data_dir / "reviews.csv")
        results.add("all labels", seed, measure(table, properties, **REVIEWS, seed=seed))
        described = {"descriptions": EXAMPLES / "reviews" / "aspects.toml"}
        for rows, title, more in (
            (200, ", and descriptions", described),
            (50, ", and descriptions", described),
            (0, ", and descriptions", described),
            (0, ", and the larger labeller", {**described, "labeller": LARGER_LABELLER}),
            (50, "", {}),
        ):
            few = with_few_labels(table, rows, seed)
            figures = measure(few, properties, **REVIEWS, **more, seed=seed)
            results.add(f"{rows} labelled rows{title}", seed, figures)
    results.show()


if __name__ == "__main__":
    main()
