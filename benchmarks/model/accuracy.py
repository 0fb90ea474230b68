"""Train a recipe on each seed; score it on its test data and check its property file."""

import time
from pathlib import Path
from typing import Any

from common import ROOT, Figures, Results, bodies, parser

from cmr_model import Reasoner
from cmr_model.core.problem import Problem
from cmr_model.research.recipes.catalogue import RECIPE_NAMES, prepare_recipe
from cmr_verify import check

_DIGITS = frozenset("0123456789")
_PARITY_RULES = {(("even", "odd")[int(d) % 2], frozenset(d), _DIGITS - {d}) for d in _DIGITS}


def measure(problem: Problem, properties: Path, **settings: Any) -> Figures:
    assert problem.test is not None
    start = time.process_time()
    model = Reasoner.for_problem(problem, **settings).fit(problem.train, problem.validation)
    seconds = time.process_time() - start
    scores, report = model.evaluate(problem.test), check(model.rulebook, properties)
    figures = {
        "accuracy": 100 * scores.accuracy,
        "rules-only accuracy": 100 * scores.rules_only_accuracy,
        "rules": len(bodies(model.rulebook)),
        "statements that fail": sum(result.verdict != "holds" for result in report.results),
        "CPU seconds": seconds,
    }
    if scores.concept_accuracy is not None:
        figures["concept accuracy"] = 100 * scores.concept_accuracy
    if problem.vocabulary.tasks == ("even", "odd"):
        figures["true rules"] = len(bodies(model.rulebook) & _PARITY_RULES)
    return figures


def main() -> None:
    options = parser(__doc__)
    options.add_argument("recipe", choices=RECIPE_NAMES)
    args = options.parse_args()
    properties = ROOT / "properties" / f"{args.recipe.replace('-', '_')}.prop"
    results = Results(args.recipe)
    for seed in args.seeds:
        problem = prepare_recipe(args.recipe, args.data_dir, seed)
        results.add("CMR", seed, measure(problem, properties, seed=seed))
        if args.recipe == "cebab":
            figures = measure(problem, properties, seed=seed, selector="concepts")
            results.add("CMR, selecting on concepts", seed, figures)
    results.show()


if __name__ == "__main__":
    main()
