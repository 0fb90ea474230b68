"""CEBaB's first task: accuracy against the number of rules and of concepts, and a tree's rules.

These are the paper's figures 6, 3 (there on CelebA) and 5. The encoder was fine-tuned on all twelve
concepts and serves every run. The plot goes to docs/images/cebab.png.
"""

from dataclasses import replace
from typing import Any

import matplotlib.pyplot as plt
from common import ROOT, Results, mean_and_error, parser
from competitors import Bottleneck, accuracy, best_tree, fitted
from matplotlib.axes import Axes

from cmr_model import Reasoner
from cmr_model.core.problem import EncoderSpec, Problem
from cmr_model.research.recipes.catalogue import prepare_recipe
from cmr_model.research.recipes.mnist import keep

TASK = "negative"
RULES = (1, 2, 3, 5, 10, 15, 25)
CONCEPTS = (1, 3, 6, 9, 12)
TREE_BARS = {
    "tree": "CBM + tree, 6 concepts",
    "tree's rules\nin CMR": "tree's rules, 0 learned",
    "and up to 15\nlearned rules": "tree's rules, 15 learned",
    "CMR\nalone": "CMR, 6 concepts",
}


def first_concepts(problem: Problem, count: int) -> Problem:
    assert problem.encoder is not None
    encoder = EncoderSpec("mlp", {**problem.encoder.options, "concepts": count})
    return replace(keep(problem, problem.vocabulary.concepts[:count], [TASK]), encoder=encoder)


def cmr(problem: Problem, tree: Any = None, **settings: Any) -> dict[str, float]:
    assert problem.test is not None
    model = Reasoner.for_problem(problem, **settings)
    if tree is not None:
        model.add_tree(tree, TASK)
    scores = model.fit(problem.train, problem.validation).evaluate(problem.test)
    return {"accuracy": 100 * scores.accuracy, "rules only": 100 * scores.rules_only_accuracy}


def run(whole: Problem, seed: int, results: Results) -> None:
    for rules in RULES:
        figures = cmr(first_concepts(whole, 12), seed=seed, rules=rules)
        results.add(f"CMR, {rules} rules", seed, figures)
    for count in CONCEPTS:
        problem = first_concepts(whole, count)
        training, validation, (concepts, tasks) = map(
            fitted(Bottleneck, problem, seed).labelled,
            (problem.train, problem.validation, problem.test),
        )
        tree = best_tree(training, validation, seed)
        figures = {"accuracy": accuracy(tree.predict(concepts), tasks)}
        results.add(f"CBM + tree, {count} concepts", seed, figures)
        results.add(f"CMR, {count} concepts", seed, cmr(problem, seed=seed))
        for rules in (0, 15) if count == 6 else ():
            figures = cmr(problem, tree, seed=seed, rules=rules)
            results.add(f"tree's rules, {rules} learned", seed, figures)


def plot(results: Results) -> None:
    def draw(axes: Axes, x: Any, rows: list[str], **style: Any) -> None:
        runs = ([run["accuracy"] for run in results.rows[row].values()] for row in rows)
        means, errors = zip(*map(mean_and_error, runs), strict=True)
        axes.errorbar(x, means, errors, marker="o", capsize=3, **style)
        axes.grid(axis="y", alpha=0.3)

    figure, (rules, concepts, tree) = plt.subplots(
        1, 3, figsize=(12, 3.6), sharey=True, layout="constrained"
    )
    draw(rules, RULES, [f"CMR, {count} rules" for count in RULES])
    rules.set(title="Number of rules", xlabel="most rules allowed", ylabel="test accuracy (%)")
    for name in ("CMR", "CBM + tree"):
        draw(concepts, CONCEPTS, [f"{name}, {count} concepts" for count in CONCEPTS], label=name)
    concepts.set(title="Number of concepts", xlabel="concepts kept", xticks=CONCEPTS)
    concepts.legend(loc="lower right")
    draw(tree, list(TREE_BARS), list(TREE_BARS.values()), linestyle="none")
    tree.set(title="A decision tree's rules (6 concepts)", xmargin=0.15)
    figure.savefig(ROOT / "docs" / "images" / "cebab.png", dpi=100)


def main() -> None:
    args = parser(__doc__).parse_args()
    results = Results("ablations")
    for seed in args.seeds:
        run(prepare_recipe("cebab", args.data_dir, seed), seed, results)
    results.show()
    plot(results)


if __name__ == "__main__":
    main()
