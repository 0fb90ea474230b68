"""Guards around a logistic regression on CEBaB's embeddings.

The regression is fitted on `train_inclusive`, with its strength chosen on `dev`, and judged on
`test`. Reviews of three stars, or with no majority, are left out. The concepts are learned from the
same embeddings, by the default encoder of `--text`.
"""

import json
import warnings
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd
from common import Figures, Results, parser
from sklearn.linear_model import LogisticRegression

from cmr_model import assure, train
from cmr_model.core.embedding import DEFAULTS
from cmr_model.encoders.pretrained import Pretrained
from cmr_verify import certify, validate

ASPECTS = ["food", "ambiance", "service", "noise"]
OPINIONS = {"unknown": "unknown", "Negative": "bad", "Positive": "good"}
POLICY = """
let positive = "verdict=positive"
property both_bad: food == bad & service == bad -> !positive
property both_good: food == good & service == good -> positive
"""


def reviews(path: Path) -> pd.DataFrame:
    found = pd.DataFrame(json.loads(path.read_text("utf-8")))
    found = found[found.review_majority.isin(["1", "2", "4", "5"])]
    table = pd.DataFrame({each: found[f"{each}_aspect_majority"].map(OPINIONS) for each in ASPECTS})
    verdicts = found.review_majority.gt("3").map({True: "positive", False: "negative"})
    return table.assign(review=found.description, verdict=verdicts)


def scored(data_dir: Path) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The training and the test reviews, with the regression's probability as `p`."""
    tables = [reviews(data_dir / f"cebab/{n}.json") for n in ("train_inclusive", "dev", "test")]
    encoder = Pretrained("text", DEFAULTS["text"])
    inputs = [encoder.embed(table.review.tolist()) for table in tables]
    candidates = (LogisticRegression(C=10.0**power, max_iter=2000) for power in range(-2, 3))
    fitted = (each.fit(inputs[0], tables[0].verdict) for each in candidates)
    best = max(fitted, key=lambda each: each.score(inputs[1], tables[1].verdict))
    rows, test = (tables[at].assign(p=best.predict_proba(inputs[at])[:, 1]) for at in (0, 2))
    return rows, test


def measure(rows: pd.DataFrame, test: pd.DataFrame, seed: int, scratch: Path) -> Figures:
    (policy := scratch / "reviews.prop").write_text(POLICY)
    columns = {"text": "review", "concepts": ASPECTS, "scores": "p", "positive": "positive"}
    run = {"enforce": policy, "out": scratch / "run", "seed": seed, "device": "cpu"}
    model = train(rows, "verdict", test_fraction=0, **columns, **run)
    checked = scratch / "proof", scratch / "run/rulebook.json", policy
    rates = assure(model, test).results
    return {
        "the regression": 100 * ((test.p > 0.5) == (test.verdict == "positive")).mean(),
        "with guards": 100 * model.evaluate(test).accuracy,
        "certified": int(certify(*checked).ok and validate(*checked).ok),
        "rows with a premise": sum(each.rows for each in rates),
        "failures": sum(each.failures for each in rates),
        "failures without guards": sum(each.unguarded_failures for each in rates),
    }


def main() -> None:
    args = parser(__doc__).parse_args()
    warnings.simplefilter("ignore")
    tables, results = scored(args.data_dir), Results("guarded")
    for seed in args.seeds:
        with TemporaryDirectory() as scratch:
            results.add("logistic regression", seed, measure(*tables, seed, Path(scratch)))
    results.show()


if __name__ == "__main__":
    main()
