"""MNIST+ under perturbation: the ordinary model beside one trained with --robust 0.1."""

import time
import warnings
from pathlib import Path

import matplotlib.pyplot as plt
from common import ROOT, Results, parser

from cmr_model import Assurance, assure, load, train
from cmr_model.research.recipes.catalogue import prepare_recipe

EPSILON = 0.1
CURVE = (0.002, 0.01, 0.03, 0.06, 0.1, 0.12, 0.15)
CURVE_ROWS = 300
PROPERTIES = ROOT / "examples/mnist_add/right_sum.prop"


def main() -> None:
    options = parser(__doc__)
    options.add_argument("--runs", type=Path, required=True, help="runs found here are used")
    options.set_defaults(seeds=[1])
    args = options.parse_args()
    results, (figure, axes) = Results("robust"), plt.subplots(figsize=(6, 3.4))
    warnings.simplefilter("ignore")
    for seed in args.seeds:
        test = prepare_recipe("mnist-add", args.data_dir, seed).test
        for name, robust in (("robust", EPSILON), ("ordinary", None)):
            if not (run := args.runs / f"{name}-{seed}").exists():
                train("mnist-add", data_dir=args.data_dir, seed=seed, robust=robust, out=run)
            model, start = load(run), time.perf_counter()
            found = assure(model, test, PROPERTIES, epsilon=EPSILON)
            figures = {
                "seconds": time.perf_counter() - start,
                "accuracy": 100 * found.evaluation.accuracy,
            }
            results.add(name, seed, figures | shares(found))
            if seed == args.seeds[0]:
                few = test.take(range(CURVE_ROWS))
                curve = [shares(assure(model, few, PROPERTIES, epsilon=each)) for each in CURVE]
                proved, left = [c["proved"] for c in curve], [100 - c["broken"] for c in curve]
                (line,) = axes.plot(CURVE, proved, "o-", label=f"{name}: proved")
                axes.plot(CURVE, left, ":", color=line.get_color(), label=f"{name}: not broken")
    axes.set(xlabel="ε, with pixels from 0 to 1", ylabel="% of test pairs")
    axes.legend(fontsize=8, loc="lower left", bbox_to_anchor=(0.2, 0.1))
    figure.savefig(ROOT / "docs/images/robust.png", dpi=110, bbox_inches="tight")
    results.show()


def shares(found: Assurance) -> dict[str, float]:
    verdicts = found.robustness.decision
    statuses = ("proved", "broken", "unknown")
    return {name: 100 * getattr(verdicts, name) / verdicts.rows for name in statuses}


if __name__ == "__main__":
    main()
