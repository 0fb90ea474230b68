"""Test accuracy of the paper's baselines on a recipe."""

from common import Results, parser
from competitors import CEM, DCR, BlackBox, Bottleneck, accuracy, fitted, heads, network_accuracy

from cmr_model.research.recipes.catalogue import prepare_recipe


def main() -> None:
    options = parser(__doc__)
    options.add_argument("recipe", choices=["mnist-add-incomplete", "cebab"])
    args = options.parse_args()
    results = Results(f"baselines-{args.recipe}")
    for seed in args.seeds:
        problem = prepare_recipe(args.recipe, args.data_dir, seed)
        assert problem.test is not None
        bottleneck = fitted(Bottleneck, problem, seed)
        training, validation, (concepts, tasks) = map(
            bottleneck.labelled, (problem.train, problem.validation, problem.test)
        )
        for name, head in heads(training, validation, seed):
            results.add(name, seed, {"accuracy": accuracy(head.predict(concepts), tasks)})
        for name, kind in {"CEM": CEM, "DCR": DCR, "Black box": BlackBox}.items():
            network = fitted(kind, problem, seed)
            results.add(name, seed, {"accuracy": network_accuracy(network, problem.test)})
    results.show()


if __name__ == "__main__":
    main()
